package scheduler_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const shipper = "name: logs, kind: system"

func (w *world) hostsOf(name string) []string { return slices.Sorted(maps.Values(w.places(name))) }

func TestASystemJobFollowsTheHostsThatItsPlacementAllows(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	ruled := shipper + ", placement: {rules: [{attribute: rack, unlike: 'r[3-4]'}]}"
	w.want("the preview", w.ask(scheduler.Query{Put: w.spec(ruled)}).Put.Start, 2)
	w.put(ruled)
	w.join("a4", "h4", "r1")
	w.join("a5", "h5", "r4")
	w.pass(time.Minute)
	w.exitAll("logs", protocol.Failed)
	w.failover()
	w.pass(time.Minute)
	w.want("hosts", []any{w.hostsOf("logs"), w.state.Job("logs").Instances}, "[[h1 h2 h4] 3]")
	w.put(shipper + ", placement: {racks: [r2, r3]}")
	w.pass(time.Minute)
	w.want("with another placement", w.hostsOf("logs"), "[h2 h3]")
	w.wantRefused(scheduler.Command{Job: &scheduler.JobAction{Name: "logs", Verb: scheduler.Scale, Instances: 1}}, "is a system job")
	w.act(scheduler.Delete, "logs")
	w.want("left", w.alive("logs"), 0)
}

func TestASystemTaskComesBeforeOtherWorkOnANewOrFullHost(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, instances: 20, priority: 100")
	w.put(shipper)
	w.wantWaiting("logs", placement.InsufficientCPUs, "h1 lacks cpus: 1 cpu needed, 0 cpus free")
	w.join("a2", "h2", "r1")
	w.exit(w.tasks("work", state.Running)[0], protocol.Finished, protocol.Other)
	w.pass(time.Second)
	w.want("running", []any{w.hostsOf("logs"), w.alive("work")}, "[[h1 h2] 6]")
}

func TestASystemTaskThatCannotFitKeepsNoRoomFromOtherJobs(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 2")
	w.put(shipper + ", resources: {cpus: 3.5, mem: 100}")
	w.exit(w.processesOf("", nil)[0].task, protocol.Failed, protocol.Other)
	w.put("name: report, kind: batch")
	w.pass(time.Minute)
	w.want("running", []int{w.alive("web"), w.alive("report"), w.alive("logs")}, []int{2, 1, 0})
}

func TestAStreamOfSmallBatchTasksDoesNotStarveASystemTask(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, instances: 20")
	w.put(shipper + ", resources: {cpus: 2, mem: 100}")
	for range 2 {
		w.exit(w.tasks("work", state.Running)[0], protocol.Finished, protocol.Other)
		w.pass(5 * time.Second)
	}
	w.want("running", []int{w.alive("work"), w.alive("logs")}, []int{2, 1})
}

func TestASystemJobIsDeployedInPlaceWithinABudgetOfHostsInService(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3", "r4")
	w.put(shipper)
	w.cut("a4")
	w.do(machines(scheduler.Freeze, host("h3")))
	w.stopTime = time.Second
	w.keepServing("logs", 3) // with the one that cannot be reached
	w.put(shipper + ", env: {A: b}")
	w.pass(time.Minute)
	versions := func() (all []int32) {
		for _, task := range w.tasks("logs", state.Running) {
			all = append(all, task.Version)
		}
		return slices.Sorted(slices.Values(all))
	}
	w.want("deployed", []any{w.state.Job("logs").Deploy.State, versions()}, "[deployed [1 2 2]]")
	w.mend("a4")
	w.do(machines(scheduler.Activate, host("h3")))
	w.pass(time.Minute)
	w.want("when the hosts return", []any{w.hostsOf("logs"), versions()}, "[[h1 h2 h3 h4] [2 2 2 2]]")
}

func TestAFailedVersionOfASystemJobTakesNoHostAway(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put(shipper)
	w.keepServing("logs", 2)
	w.put(shipper + ", command: crash, placement: {racks: [r1]}")
	w.pass(time.Minute)
	w.want("afterwards", []any{w.state.Job("logs").Deploy.State, w.hostsOf("logs")}, "[rolled_back [h1 h2 h3]]")
}

func TestSystemTasksStopLastInADrainAndBlockNothing(t *testing.T) {
	w := newWorld(t, "r1", "r1")
	w.put(shipper)
	w.put("name: report, kind: batch")
	busy := w.tasks("report")[0]
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.failover()
	w.pass(time.Minute)
	blockers := w.ask(scheduler.Query{Blocked: []state.Target{rack("r1")}}).Blocked[0]
	w.want("while the batch task runs", []any{w.hostsOf("logs"), len(blockers), blockers[0].Job}, []any{[]string{busy.Host}, 1, "report"})
	w.exit(busy, protocol.Finished, protocol.Other)
	w.pass(time.Second)
	w.want("afterwards", []any{w.hostState(busy.Host), w.state.Intent(rack("r1")).Stopped}, []any{state.Decommissioned, 2})
	w.do(machines(scheduler.Activate, rack("r1")))
	w.want("activated", w.hostsOf("logs"), "[h1 h2]")
}

func TestAHostThatRegistersAnewGetsOneSystemTask(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(shipper)
	w.cut("a1")
	w.join("a3", "h1", "r1")
	w.pass(time.Minute)
	w.want("tasks", []any{w.hostsOf("logs"), w.counts("logs").Live()}, "[[h1 h2] 2]")
}

func TestARestoredStoreGivesNoHostASecondSystemTask(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(shipper)
	backup := maps.Clone(w.stored)
	for _, n := range []string{"3", "2"} {
		w.join("a"+n, "h"+n, "r1")
		w.pass(time.Minute)
	}
	w.stored = backup
	w.lead(scheduler.Term{Restored: true})
	w.pass(time.Minute)
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.pass(time.Minute)
	w.want("afterwards", []any{w.hostsOf("logs"), w.launches, w.kills}, "[[h1 h2 h3] 3 0]")
}

func TestASystemJobsOtherHostsWaitForThePromotion(t *testing.T) {
	for racks, want := range map[string]string{"r1, r2": "[map[new:1 old:1] [h1 h2 h3 h4]]", "r2": "[map[new:1 old:2] [h3 h4]]"} {
		w := newWorld(t, "r1", "r1", "r2", "r2")
		w.put(shipper + ", command: old, placement: {racks: [r1]}")
		w.put(shipper + ", command: new, deploy: {canary: 1}, placement: {racks: [" + racks + "]}")
		w.pass(time.Minute)
		w.want("held, with nothing pending", []any{w.state.Job("logs").Deploy.AwaitsPromotion(), w.counts("logs").Pending}, "[true 0]")
		before := w.byCommand("logs")
		w.act(scheduler.Promote, "logs")
		w.pass(time.Minute)
		w.want(racks, []any{before, w.hostsOf("logs")}, want)
	}
}

func TestAVersionOfASystemJobThatAllowsNoHostFailsAndTouchesNothing(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(shipper + ", placement: {rules: [{attribute: host, like: 'H.*'}]}")
	w.put(shipper + ", placement: {racks: [typo]}")
	w.pass(time.Hour)
	d := w.state.Job("logs").Deploy
	w.want("afterwards", []any{d.State, d.Message, w.hostsOf("logs"), w.kills}, "[rolled_back its placement allows no host [h1 h2] 0]")
}
