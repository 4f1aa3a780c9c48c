package drill

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

const alwaysTested = "P1 P2 P3 P7 P8 P11 "

// alsoTested lists what each drill is there to test, beyond what all do.
var alsoTested = map[string]string{
	"handover": "P4", "leader-freeze": "P4", "etcd-partition": "P4", "mesos-partition": "P4",
	"agent-loss": "P5", "poison-job": "P9", "decommission-failover": "P5 P6",
}

func expectAllHeld(t *testing.T, config Config, drills []Drill) {
	report, err := Run(t.Context(), config, drills, func(r Result) { expectHeld(t, r, alwaysTested+"P10 "+alsoTested[r.Name]) })
	must(t, err)
	if !report.Passed || len(report.Drills) != len(drills) {
		t.Errorf("passed is %v after %d of %d drills", report.Passed, len(report.Drills), len(drills))
	}
}

func TestEveryDrillHoldsThePromisesThatItTests(t *testing.T) {
	t.Parallel()
	expectAllHeld(t, Config{}, slices.DeleteFunc(All(), func(d Drill) bool { return d.Name == "poison-job" }))
}

// The race detector makes a plan that never ends take ten times as long to reach its limit, which is about as long as a
// leader may stall. The election's timings are stretched to match.
func TestPoisonedJobsAreSetAsideWithoutATakeover(t *testing.T) {
	t.Parallel()
	drills, err := Select(All(), []string{"poison-job"})
	must(t, err)
	expectAllHeld(t, Config{Settings: []string{"time-scale=10"}}, drills)
}

func TestTheLeaderDrillsAndAMasterRestartPassOnRealMesos(t *testing.T) {
	const principal, secret = "berth", "not-a-real-secret"
	cluster := mesostest.Start(t, mesostest.Options{Agents: racks, Resources: agentResources, Principal: principal, Secret: secret})
	drills, err := Select(All(), strings.Fields("handover leader-crash leader-freeze etcd-partition mesos-partition all-replicas-down etcd-rollback master-failover rolling-restart"))
	must(t, err)
	expectAllHeld(t, Config{
		// Without ZooKeeper, agents take about 10 s to find a restarted master, which is more than the drills' own limit.
		Settings: []string{"unheard-limit=90s"},
		mesos:    devcluster.Mesos{URLs: []string{cluster.URL()}, Principal: principal, Secret: secret}, stopMaster: cluster.Master.Kill, startMaster: cluster.Master.Start,
	}, drills)
}

func TestASoakJudgesItsFaultsAndSamplesSizes(t *testing.T) {
	report, err := Soak(t.Context(), Config{}, 3, func(r Result, _ Sample) { expectHeld(t, r, alwaysTested) })
	must(t, err)
	if v := report.Drills[0].Verdicts[9]; v.Outcome != NotTested {
		t.Errorf("the soak waited for the status: %+v", v)
	}
	if s := report.Samples[0]; s.Faults != 3 || s.HeapMiB == 0 || s.Goroutines == 0 || s.EtcdKeys == 0 || s.EtcdMiB == 0 {
		t.Errorf("the sample is %+v", s)
	}
}

// The instruments must see real harm too, not only doctored evidence.
func TestRealHarmFailsTheDrillAndAnInterruptedOneLeavesNothing(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	harm := func(ctx context.Context, t *trial) error {
		for id := range serving(t.before) {
			if _, err := t.api.KillTask(ctx, id, v1.Note{}); err != nil {
				return err
			}
		}
		if _, err := t.put(ctx, "unasked", "kind: batch\n"+marking); err != nil {
			return err
		}
		_, err := t.marks.awaitJob(ctx, "unasked")
		return err
	}
	var processes []int
	hang := func(ctx context.Context, t *trial) error {
		for _, replica := range t.Replicas {
			processes = append(processes, replica.PID())
		}
		return freeze.apply(ctx, t.rig, t.Replicas[0], func(context.Context) error { interrupt(); return ctx.Err() })
	}
	report, err := Run(ctx, Config{}, []Drill{{Name: "harm", run: harm}, {Name: "hang", run: hang}}, func(Result) {})
	if !errors.Is(err, context.Canceled) || report.Passed || len(report.Drills) != 1 {
		t.Fatalf("the report is %+v, and the error %v", report, err)
	}
	if got := violated(report.Drills[0].Verdicts); !strings.HasPrefix(got, "P1 P2") || len(report.Drills[0].Logs) != replicas {
		t.Errorf("violated are %q: %+v", got, report.Drills[0])
	}
	for _, pid := range processes {
		if syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d is left", pid)
		}
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("%v are left: %v", left, err)
	}
}

func TestTheMedianOfAnEvenCountLiesBetweenTheMiddleTwo(t *testing.T) {
	m := Measurement{Times: []Millis{900, 10, 120, 90}}
	if m.summarize(); m.Least != 10 || m.Median != 105 || m.Most != 900 {
		t.Errorf("the summary is %+v", m)
	}
}

func TestThePageKeepsTextAsTextAndNeedsNoOtherFile(t *testing.T) {
	const hostile = `<script src="x">`
	verdicts := untested("")
	verdicts[0].violate("%s", hostile)
	report := Report{
		Cluster: hostile, Measurements: []Measurement{{Name: "handover"}}, Samples: []Sample{{}},
		Drills: []Result{{Error: hostile, Verdicts: verdicts, Logs: map[string]string{"a": hostile}, Live: &LiveFacts{Actor: hostile}}},
	}
	var page strings.Builder
	must(t, report.WriteHTML(&page))
	if text := page.String(); strings.Count(text, "&lt;script") != 5 || strings.Contains(text, "<script") || strings.Contains(text, "<link") {
		t.Errorf("the page is:\n%s", text)
	}
}
