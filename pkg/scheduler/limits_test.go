package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestACommandForManyHostsFitsOneCommitOrIsRefused(t *testing.T) {
	w := newWorld(t, slices.Repeat([]string{"r1"}, scheduler.MaxTargets)...)
	cmd := machines(scheduler.Decommission)
	for i := range scheduler.MaxTargets {
		cmd.Machine.Targets = append(cmd.Machine.Targets, host(fmt.Sprint("h", i+1)))
	}
	cmd.Reason = strings.Repeat("電", 1000)
	w.want("refusal and host", []any{w.try(cmd).Refusal.Kind, w.hostState("h1")}, "[bad_input active]")
	cmd.Reason = strings.Repeat("x", 1000)
	w.do(cmd)
	w.want("host", w.hostState("h1"), state.Decommissioned)
}

func TestAnOldDrainCountsOtherFrameworksTasksAgainWhenItEmpties(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch")
	w.do(machines(scheduler.Decommission, host("h1")))
	w.pass(time.Hour + time.Minute)
	w.agent("a1").Foreign.Count = 1
	w.exitAll("work", protocol.Finished)
	w.pass(0)
	w.want("other tasks", w.state.Agent("a1").Foreign.Count, 1)
}

func TestAJobThatFitsNowhereStoresFewTasksWhateverItsCount(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: huge, instances: 1000000, resources: {cpus: 64, mem: 1}")
	w.want("pending and stored tasks", []int32{w.counts("huge").Pending, w.state.TotalCounts().Records()}, "[1000000 10000]")
	w.wantWaiting("huge", placement.InsufficientCPUs, "")
	w.wantWaiting("huge", placement.Backlog, "as these are placed")
}

func TestAJobLargerThanItsBacklogStartsWholeOnceItHasRoom(t *testing.T) {
	w := newWorld(t, "r1")
	w.do(machines(scheduler.Freeze, host("h1")))
	w.put("name: work, kind: batch, instances: 10500, resources: {cpus: 0.001, mem: 1}")
	for i := range 4 {
		w.join(fmt.Sprint("b", i), fmt.Sprint("new", i), "r2")
	}
	w.pass(time.Minute)
	w.want("running", w.counts("work").Running, 10_500)
}

func TestAStepThatFitsNowhereDoesNotUseUpItsWorkflowsBacklog(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: flow, kind: workflow, command: run, resources: {cpus: 1, mem: 1}, steps: [{name: stuck, instances: 11000, resources: {cpus: 64, mem: 1}}, {name: small, instances: 3}]")
	w.pass(time.Minute)
	w.want("running", w.counts("flow").Running, 3)
}

func TestANearlyFullStoreKeepsItsRoomForRunningWorkAndForDeleting(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 2")
	w.put("name: large, instances: 100, resources: {cpus: 0.001, mem: 1}")
	w.act(scheduler.Stop, "large")
	w.core.SetSpace(0, "etcd is near its quota")

	scale := func(n int32) scheduler.Command {
		return scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Scale, Instances: n}}
	}
	w.want("scaling up", w.try(scale(3)).Refusal.Kind, scheduler.Full)
	w.act(scheduler.Start, "large")
	w.wantWaiting("large", placement.StoreFull, "etcd is near its quota")
	w.exitAll("web", protocol.Failed)
	w.pass(time.Minute)
	w.want("web and large", []int{w.alive("web"), w.alive("large")}, "[2 0]")
	w.do(scale(1))
	w.act(scheduler.Delete, "web")
	w.want("jobs", w.state.JobCount(), 1)

	w.core.SetSpace(0, "")
	w.pass(time.Second)
	w.want("large once there is room", w.alive("large"), 100)
}

func TestOneTokensLargeSpecsCannotUseUpTheReplicasMemory(t *testing.T) {
	w := newWorld(t, "r1")
	steps := make([]string, 20_000)
	for i := range steps {
		steps[i] = fmt.Sprintf("{name: s%d}", i)
	}
	large := w.spec("name: flow, kind: workflow, schedule: '0 0 1 1 *', command: run, steps: [" + strings.Join(steps, ",") + "]")
	put := func(name, actor string, change func(*job.Spec)) *scheduler.Refusal {
		spec := *large
		spec.Name = name
		change(&spec)
		return w.try(scheduler.Command{Actor: actor, Put: &scheduler.PutJob{Spec: &spec}}).Refusal
	}
	var refusal *scheduler.Refusal
	for n := 0; refusal == nil && n < 10; n++ {
		refusal = put(fmt.Sprint("flow-", n), "team-a", func(*job.Spec) {})
	}
	if refusal == nil || refusal.Kind != scheduler.Full || !strings.Contains(refusal.Message, "the limit is 192") {
		t.Fatalf("the refusal is %v", refusal)
	}
	for day := 2; day < 6; day++ {
		if refusal := put("flow-0", "team-a", func(s *job.Spec) { s.Schedule = fmt.Sprintf("0 0 %d 1 *", day) }); refusal != nil {
			t.Fatalf("a job that exists cannot be changed: %v", refusal)
		}
	}
	w.want("versions kept", len(slices.Collect(w.state.Versions(w.state.Job("flow-0").Key))) <= 3, true)
	w.want("another token's refusal", put("other", "team-b", func(*job.Spec) {}), (*scheduler.Refusal)(nil))
}

func TestASmallStoreTakesOnlyAsManyTasksAsItHasRoomFor(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.core.SetSpace(1536*1000, "")
	w.put("name: stuck, instances: 1000000, resources: {cpus: 64, mem: 1}")
	w.put("name: first, instances: 1000000, resources: {cpus: 0.001, mem: 1}")
	w.put("name: second, instances: 100, resources: {cpus: 0.001, mem: 1}")
	w.put("name: small, instances: 3")
	w.wantWaiting("second", placement.StoreFull, "room for 1000 tasks")
	w.want("tasks are within a backlog of the limit, and small runs", []any{w.state.TotalCounts().Live() < 1100, w.alive("small")}, "[true 3]")
	w.act(scheduler.Delete, "first")
	w.want("second, once there is room", w.alive("second"), 100)
}

func TestManyRunsOfManyStepsShareTheirJobsBacklog(t *testing.T) {
	w := newWorld(t, "r1")
	w.core.SetSpace(1536*20*100, "") // a backlog of 100
	steps := make([]string, 150)
	for i := range steps {
		steps[i] = fmt.Sprintf("{name: s%d}", i)
	}
	w.put("name: flow, kind: workflow, schedule: '0 0 1 1 *', overlap: allow, command: run, resources: {cpus: 8, mem: 1}, steps: [" + strings.Join(steps, ",") + "]")
	for range 5 {
		w.act(scheduler.Trigger, "flow")
	}
	w.want("pending", w.state.TotalCounts().Pending, 200)
	w.join("large", "large", "r1")
	w.agent("large").Total.CPUs *= 10_000
	w.pass(time.Minute)
	w.want("running once there is room", w.alive("flow"), 750)
}

func TestInputsThatWaitForTheirHostsDoNotHoldUpThoseThatCanRun(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.core.SetSpace(1536*20*100, "") // a backlog of 100
	w.do(machines(scheduler.Freeze, host("h1")))
	inputs := strings.Repeat("{value: a, prefer_hosts: [h1]}, ", 300) + "{value: b, prefer_hosts: [h2]}"
	w.put("name: map, kind: batch, placement: {patience: forever}, inputs: [" + inputs + "]")
	w.want("running", w.alive("map"), 1)
}
