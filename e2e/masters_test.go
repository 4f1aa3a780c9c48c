package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

func TestAFrozenStandbyMasterDoesNotSlowBerthsFailover(t *testing.T) {
	e := startEnsemble(t, ensembleOptions{replicas: 2})
	if e.leader() == 0 {
		e.killMaster(0)
		e.elect(0)
		e.startMaster(0)
	}
	e.submit(e.idle("service", 3))
	service := e.settled("service", 3)
	e.freezeMaster(0)
	leader, err := e.Leader(e.ctx())
	e.check(err)

	killed := time.Now()
	leader.Kill()
	e.submit(e.batch("next", 1, ""))

	e.awaitStart("next", "Berth's leader was killed", killed, 9*time.Second)
	e.expectUntouched(service)
}

func TestAFrozenLeadingMasterIsReportedAndLeftOnceAnotherLeads(t *testing.T) {
	for name, zooKeeper := range map[string]bool{"listed": false, "zk": true} {
		t.Run(name, func(t *testing.T) {
			if zooKeeper && !mesostest.Available() {
				t.Skip("needs real Mesos, since the local cluster's masters are not in ZooKeeper")
			}
			e := startEnsemble(t, ensembleOptions{zooKeeper: zooKeeper})
			e.submit(e.idle("service", 3))
			service := e.settled("service", 3)

			frozen, at := e.leader(), time.Now()
			e.freezeMaster(frozen)
			e.submit(e.batch("meanwhile", 1, ""))
			e.await("the status says so", func() error {
				status, _ := e.try("", "status")
				return cmp.Or(mentions(status, "not connected"), mentions(status, e.urls[frozen]+" has stopped answering"))
			})
			t.Logf("measured: the status said so %v after the freeze", time.Since(at))
			next := e.elect(frozen)
			elected := time.Now()
			t.Logf("measured: Mesos had a new leader %v after the freeze", elected.Sub(at))

			e.awaitStart("meanwhile", "the election", elected, 15*time.Second)
			e.expect("the status names the new master", equal(e.status().Mesos.Master, e.urls[next]))
			e.expectUntouched(service)
			e.expectEachOnce("meanwhile", 1)
			e.expect("no password is shown", equal(strings.Contains(e.replicaLogs()+e.berth("status", "--json"), zooKeeperPassword), false))
		})
	}
}

func TestUnderTLSTheLeadingMasterIsKilledAndFrozenAndNoTaskIsTouched(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		e := startEnsemble(t, ensembleOptions{zooKeeper: true, tls: true})
		e.submit(e.idle("service", 3))
		service := e.settled("service", 3)

		for round, fail := range []func(int){e.killMaster, e.freezeMaster, e.killMaster} {
			failed, job := e.leader(), fmt.Sprint("meanwhile-", round)
			fail(failed)
			e.submit(e.batch(job, 1, "echo it ran"))
			next := e.elect(failed)
			e.awaitStart(job, "the election", time.Now(), 15*time.Second)
			e.expect("the status names the new master", equal(e.status().Mesos.Master, e.urls[next]))
			e.awaitJob(job, v1.JobFinished)
			e.expect("its output can be read", mentions(e.berth("logs", job), "it ran"))
			e.expectUntouched(service)
			e.killMaster(failed)
			e.startMaster(failed)
		}
	})
}

// cutPower takes away the leading master together with agent-3, and returns once Berth has not heard from that agent.
func (e *ensemble) cutPower() {
	e.t.Helper()
	master := e.leader()
	e.freezeMaster(master) // a machine without power closes no connection
	e.powerOff(3)
	e.elect(master)
	elected := time.Now()
	e.await("agent-3 is not shown as active", func() error { return equal(e.agent("agent-3").State == v1.Active, false) })
	e.t.Logf("measured: agent-3 was %s %v after the election", e.agent("agent-3").State, time.Since(elected))
}

func (w *world) endpointHosts(job string) map[string]int {
	w.t.Helper()
	endpoints, err := w.api.Endpoints(w.ctx(), job)
	w.check(err)
	hosts := map[string]int{}
	for _, endpoint := range endpoints.Items {
		hosts[endpoint.Host]++
	}
	return hosts
}

func TestAnAgentThatDiesWithTheLeadingMasterIsGivenUpAfterTheUnheardLimit(t *testing.T) {
	limit := 2 * time.Second
	if mesostest.Available() {
		limit = 20 * time.Second // the other agents must be back by then
	}
	e := startEnsemble(t, ensembleOptions{zooKeeper: true, flags: []string{fmt.Sprint("--unheard-limit=", limit)}})
	e.submit(e.idle("service", 3, fields{"ports": 1, "unreachable": fields{"replace_after": "100ms"}}))
	survivors := slices.DeleteFunc(e.settled("service", 3), func(s started) bool { return s.host == "agent-3" })

	e.cutPower()
	unheard := time.Now()
	e.awaitAgent("agent-3", v1.Dead)
	t.Logf("measured: with a limit of %v, agent-3 was dead after %v", limit, time.Since(unheard))
	e.expect("its task is out of the endpoints", equal(e.endpointHosts("service")["agent-3"], 0))
	e.await("its task is replaced", func() error { return equal(len(e.starts("service")), 4) })
	e.expect("the others run on", equal(e.settled("service", 3)[:2], survivors))

	e.boot(3)
	e.awaitAgent("agent-3", v1.Active)
	e.settled("service", 3)
	e.expect("one task was started again", equal(len(e.starts("service")), 4))
}

func TestWhileAnAgentIsUnheardBerthSaysSoAndOtherWorkGoesOn(t *testing.T) {
	e := startEnsemble(t, ensembleOptions{zooKeeper: true, flags: []string{"--unheard-limit=1h"}})
	e.submit(e.idle("service", 3, quickMoves))
	e.settled("service", 3)
	e.submit(e.batch("work", 1, `[ "$BERTH_HOST" != agent-3 ] || exec sleep 3600`, fields{"placement": fields{"prefer_hosts": []string{"agent-3"}}}))
	e.await("the batch task runs", func() error {
		return cmp.Or(equal(e.job("work").Counts.Running, 1), equal(e.hosts("work"), []string{"agent-3"}))
	})
	e.submit(e.idle("elsewhere", 1, quickMoves, fields{"placement": fields{"racks": []string{"r1", "r2"}}}))
	e.settled("elsewhere", 1)

	e.cutPower()
	e.awaitAgent("agent-3", v1.Unheard)
	e.await("only the tasks that live are healthy", func() error { return equal(e.job("service").Counts.Healthy, 2) })
	e.expect("the status asks for attention", mentions(e.berth("status"), "Needs attention"))
	e.berth("job", "restart", "elsewhere", "--wait")
	e.expect("another job was restarted", equal(len(e.starts("elsewhere")), 2))

	e.berth("agent", "gone", "agent-3")
	e.awaitJob("work", v1.JobFinished)
	e.expect("the batch task ran once more", equal(len(e.starts("work")), 2))
	e.awaitMovedOff("agent-3", "service", 3)
	e.berth("rack", "decommission", "r1", "--wait")
}

func TestABatchTaskThatARebootTakesRunsAgainWithoutARetry(t *testing.T) {
	e := startEnsemble(t, ensembleOptions{})
	e.submit(e.batch("work", 1, untilOpen("booted"), inRack("r1"), fields{"retries": 0}))
	e.submit(e.batch("grouped", 1, untilOpen("booted"), inRack("r1"), fields{"retries": 0, "executor": fields{"slots": 2}}))
	e.await("the tasks run", func() error {
		return cmp.Or(equal(e.job("work").Counts.Running+e.job("grouped").Counts.Running, 2), equal(len(e.living("")), 2))
	})

	e.powerOff(1)
	e.await("their processes are gone", func() error { return equal(len(e.living("")), 0) })
	e.open("booted")
	e.boot(1)

	for _, job := range []string{"work", "grouped"} {
		e.awaitJob(job, v1.JobFinished)
		e.expect(job+" ran twice", equal(len(e.starts(job)), 2))
	}
}
