package e2e

import (
	"cmp"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

func TestEveryInstanceRunsOnceThroughThreeLeaderKills(t *testing.T) {
	w := start(t, 3)
	framework := w.status().FrameworkID
	w.submit(w.idle("service", 3))
	service := w.settled("service", 3)

	// Nine tasks fit at once. Every 16 starts pass one gate, so the batch cannot end before the last kill.
	const instances, wave = 60, 16
	gated := `wave=$(($(wc -l < "$WORK/starts") / 16))` + "\n" + untilOpen("$wave")
	w.submit(w.batch("work", instances, gated, fields{"resources": fields{"cpus": 1, "mem": 32}}))
	for kill := range 3 {
		w.open(kill)
		w.await("the batch is in full flow", func() error { return atLeast(len(w.starts("")), kill*wave+wave-1) })
		w.killLeader()
	}
	w.open(3)
	w.awaitJob("work", v1.JobFinished)

	w.expectEachOnce("work", instances)
	w.expect("Berth counts each once", equal(w.job("work").Counts.Finished, instances))
	w.expect("the master ran each once", equal(w.masterStates("work"), map[string]int{"TASK_FINISHED": instances}))
	w.expectUntouched(service)
	w.expect("there is one framework", equal(w.frameworks(), []string{framework}))
}

// outlast checks that an outage touches no service, and loses no result of a task that ends during it.
func (w *world) outlast(begin, end func()) {
	framework := w.status().FrameworkID
	w.submit(w.idle("service", 3))
	service := w.settled("service", 3)
	// One of these fits on each agent, so three wait through the outage.
	w.submit(w.batch("work", 6, untilOpen("outage"), fields{"resources": fields{"cpus": 3, "mem": 32}}))
	w.await("three tasks run", func() error {
		return cmp.Or(equal(w.job("work").Counts.Running, 3), equal(len(w.living("work")), 3))
	})

	begin()
	w.open("outage")
	w.await("those tasks have ended", func() error { return equal(w.living("work"), nil) })
	w.expect("nothing starts during the outage", equal(len(w.starts("work")), 3))
	end()

	w.awaitJob("work", v1.JobFinished)
	w.expectEachOnce("work", 6)
	w.expectUntouched(service)
	w.expect("there is one framework", equal(w.frameworks(), []string{framework}))
	w.await("status has no complaint", func() error { return equal(w.status().Problems, nil) })
}

func (w *world) awaitProblem(subject string) {
	w.t.Helper()
	w.await("status names the problem", func() error { return mentions(strings.Join(w.status().Problems, "\n"), subject) })
}

func TestKillingEveryReplicaTouchesNoTask(t *testing.T) {
	w := start(t, 3)
	w.outlast(w.killReplicas, w.startReplicas)
}

func TestAnOutageOfMesosIsReportedAndTouchesNoTask(t *testing.T) {
	w := start(t, 2)
	w.outlast(func() {
		w.stopMaster()
		w.awaitProblem("Mesos")
		w.submit(w.batch("accepted-meanwhile", 1, ""))
	}, w.startMaster)
	w.awaitJob("accepted-meanwhile", v1.JobFinished)
	w.expectEachOnce("accepted-meanwhile", 1)
}

func TestAnOutageOfEtcdIsReportedAndTouchesNoTask(t *testing.T) {
	w := start(t, 2)
	w.outlast(func() {
		w.Etcd.StopMember(0)
		w.awaitProblem("etcd")
	}, func() { w.check(w.Etcd.StartMember(0)) })
}
