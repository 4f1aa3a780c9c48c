package scheduler_test

import (
	"maps"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestAFailureThatTheMasterRepeatsWithoutItsReasonUsesNoRetry(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, retries: 0")
	task := w.tasks("work")[0]
	w.emit(&protocol.Update{Task: task.ID.String(), Agent: task.Agent, Phase: protocol.Failed, Because: protocol.Reconciliation})
	w.exit(task, protocol.Failed, protocol.AgentFault)
	w.pass(time.Second)
	w.want("the job", w.progress("work"), state.JobRunning)
}

func TestAReplacementThatOnlyWaitsForAnOfferIsNotCalledImpossible(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web")
	w.drop = func(call protocol.Call) bool { return call == protocol.Revive{} }
	w.act(scheduler.Restart, "web")
	reasons := w.ask(scheduler.Query{Waiting: []string{"web"}}).Waiting["web"]
	w.want("the first reason", reasons[0].Reason, placement.NoOffers)
	w.want("the second", reasons[1].Detail,
		"1 task waits to move: the job has 1 of 1 healthy and must keep 1 (max_unavailable 0), and has 2 tasks of at most 2 (max_surge 1)")
}

func TestAHostThatReturnsFromMaintenanceUnderANewIDIsUsedAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.agent("a1").Maintenance = state.Window{Start: state.At(w.now), End: state.Never}
	w.pass(time.Minute)
	w.cut("a1")
	w.pass(time.Minute)
	w.join("a2", "h1", "r1")
	w.pass(time.Minute)
	w.want("host", w.hostState("h1"), state.Active)
}

func TestHostsThatReturnUnderNewIDsReleaseTheBrake(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3", "r1", "r2", "r3", "r1", "r2", "r3", "r1")
	w.cut("a1")
	w.cut("a2")
	w.cut("a3")
	w.pass(time.Minute)
	w.want("held", w.state.Control().Brake.Is(state.MassLoss), true)
	w.join("a11", "h1", "r1")
	w.pass(time.Minute)
	w.want("brake", w.state.Control().Brake, nil)
}

func TestTasksOnAnAgentThatRegistersLateWithANewMasterAreAdopted(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 0")
	backup := maps.Clone(w.stored)
	w.put("name: web, instances: 1")
	w.stored, w.agent("a1").recovered = backup, true
	w.lead(scheduler.Term{Restored: true})
	w.pass(time.Minute)
	w.agent("a1").recovered = false
	w.pass(time.Minute)
	w.want("running", w.counts("web").Running, 1)
}

func TestATaskThatIsAdoptedWhileStagingMayStillNeverStart(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 0")
	w.lead(scheduler.Term{Restored: true})
	id := state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: w.state.Job("web").Key}}, Attempt: 1}
	w.pass(time.Minute)
	w.emit(&protocol.Update{Task: id.String(), Agent: "a1", Phase: protocol.Staging, Because: protocol.Reconciliation})
	w.pass(0)
	w.want("adopted", w.counts("web").Launching, 1)
	w.pass(time.Minute)
	w.want("launching after the master has lost it", w.counts("web").Launching, 0)
}

func TestAnAgentThatMesosDrainsStopsCountingForTheSpreadAtOnce(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2, placement: {rack_sensitive: true}")
	task := w.tasks("web")[0]
	w.agent(task.Agent).Deactivated, w.agent(task.Agent).offered = true, true
	w.exit(task, protocol.Killed, protocol.AgentFault)
	w.pass(2 * time.Second)
	w.want("running", w.counts("web").Running, 2)
}

func TestATaskWhoseReplacementEndsDuringABriefStopIsNotLeftBehind(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, health: {command: ok}")
	w.put("name: web, health: {command: ok}, command: sick")
	act := func(verb scheduler.JobVerb) {
		w.emit(&scheduler.Command{ID: string(verb), Job: &scheduler.JobAction{Name: "web", Verb: verb}})
	}
	act(scheduler.Stop)
	w.exit(w.tasks("web")[1], protocol.Failed, protocol.Other)
	act(scheduler.Scale)
	act(scheduler.Start)
	w.pass(time.Minute)
	w.want("processes of a service with no instances", w.alive("web"), 0)
}

func TestRepeatingADecommissionCountsOtherFrameworksTasksAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.do(machines(scheduler.Decommission, host("h1")))
	w.pass(time.Minute)
	w.agent("a1").Foreign = state.Foreign{Count: 1}
	w.dropOnce(protocol.Survey{})
	w.want("changed", w.try(machines(scheduler.Decommission, host("h1"))).Outcome.Changed, false)
	w.want("counted before the master has answered", w.state.Intent(host("h1")).Surveyed, false)
	w.pass(5 * time.Second)
	w.want("counted, and the count", []any{w.state.Intent(host("h1")).Surveyed, w.state.Agent("a1").Foreign.Count}, "[true 1]")
}

func TestAPendingTaskKilledAsItsServiceStopsLeavesItsSlotFree(t *testing.T) {
	w := newWorld(t, "r1")
	w.do(machines(scheduler.Freeze, host("h1")))
	w.put("name: web")
	w.emit(&scheduler.Command{ID: "stop", Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Stop}})
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: w.tasks("web")[0].ID.String()}})
	w.do(machines(scheduler.Activate, host("h1")))
	w.act(scheduler.Start, "web")
	w.want("processes", w.alive("web"), 1)
}

func TestADrainThatWaitsForAKillOnALostAgentSaysSo(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web")
	task := w.tasks("web")[0]
	w.slowExit = true
	w.do(machines(scheduler.Decommission, host(task.Host)))
	w.pass(5 * time.Second)
	w.agent(task.Agent).recovered = true
	w.emit(protocol.AgentLost{Agent: task.Agent})
	w.pass(0)
	blockers := w.ask(scheduler.Query{Blocked: []state.Target{host(task.Host)}}).Blocked[0]
	if len(blockers) != 1 || blockers[0].Reason != "AGENT_UNREACHABLE" {
		t.Fatalf("blocked by %+v", blockers)
	}
}

func TestAKillThatWasLostWithItsAgentIsSentAgainSoonAfterItReturns(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: report, kind: batch, kill_grace: 300s")
	w.cut("a1")
	w.act(scheduler.Stop, "report")
	w.pass(10 * time.Second)
	w.mend("a1")
	w.pass(10 * time.Second)
	w.want("tasks that are left", w.counts("report").Live(), 0)
}
