package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func drainBy(deadline time.Duration, kill bool, target state.Target) scheduler.Command {
	cmd := machines(scheduler.Decommission, target)
	cmd.Machine.Deadline, cmd.Machine.KillAtDeadline = deadline, kill
	return cmd
}

func TestARackDrainsReplacementFirstAsItsPreviewSaid(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put("name: web, instances: 6, placement: {rack_sensitive: true}, " + checked)
	moves := w.ask(scheduler.Query{Drain: []state.Target{rack("r1")}}).Drain
	if len(moves) != 2 || moves[0].ToRack == moves[1].ToRack || moves[0].Why != nil || moves[1].Why != nil {
		t.Fatalf("preview: %+v", moves)
	}
	w.failover()
	w.keepServing("web", 6)
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.pass(10 * time.Second)
	w.want("rack", w.state.Rack("r1").State, state.Decommissioned)
	w.want("racks", w.byRack("web"), "map[r2:3 r3:3]")
	w.want("a repeat changes something", w.do(machines(scheduler.Decommission, rack("r1"))).Changed, false)
}

func TestADecommissionedHostStaysOutOfServiceUnderANewAgentID(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, unreachable: {replace_after: 0s}")
	w.do(machines(scheduler.Decommission, host("h1")))
	w.cut("a1")
	w.pass(time.Second)
	w.want("state when lost", w.hostState("h1"), state.Dead)
	w.join("a2", "h1", "r1")
	w.pass(time.Minute)
	w.want("state on return", w.hostState("h1"), state.Decommissioned)
	w.wantWaiting("web", placement.AgentDecommissioning, "")
	w.do(machines(scheduler.Activate, host("h1")))
	w.want("agent of the task", w.tasks("web", state.Running)[0].Agent, "a2")
}

func TestARackIsNotDeadWhileOneOfItsAgentsDrains(t *testing.T) {
	w := newWorld(t, "r1", "r1")
	w.do(machines(scheduler.Decommission, host("h1")))
	w.cut("a2")
	w.pass(time.Second)
	w.want("with one agent left", w.state.Rack("r1").State, state.Active)
	w.cut("a1")
	w.pass(time.Second)
	w.want("with none", w.state.Rack("r1").State, state.Dead)
}

func TestAnAgentWhoseLossWasNotAnnouncedIsDeadAfterTheNextSurvey(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	w.agent("a1").lost = true
	w.join("a2", "h1", "r1")
	w.pass(31 * time.Second)
	w.want("old ID", w.state.AgentState(w.state.Agent("a1")), state.Dead)
	w.want("host", w.hostState("h1"), state.Active)
	w.want("unreachable tasks", w.counts("web").Unreachable, 1)
}

func TestActivatingARackLeavesItsFrozenHostFrozen(t *testing.T) {
	w := newWorld(t, "r1", "r1")
	w.do(machines(scheduler.Freeze, host("h1")))
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.do(machines(scheduler.Activate, rack("r1")))
	w.want("hosts", []state.MachineState{w.hostState("h1"), w.hostState("h2")}, "[frozen active]")
}

func TestWithNoRoomElsewhereTheTaskStaysTheDrainSaysWhyAndActivateCancels(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: filler, resources: {cpus: 4, mem: 100}, placement: {racks: [r2]}")
	w.put("name: web")
	w.keepServing("web", 1)
	w.do(machines(scheduler.Decommission, host("h1")))
	w.pass(time.Hour)
	blocker := w.ask(scheduler.Query{Blocked: []state.Target{host("h1")}}).Blocked[0][0]
	w.want("blocker", []any{blocker.Job, blocker.Reason}, "[web INSUFFICIENT_CPUS]")
	w.want("host", w.hostState("h1"), state.Decommissioning)
	w.do(machines(scheduler.Activate, host("h1")))
	w.want("live tasks", w.counts("web").Live(), 1)
	w.want("launches and kills", []int{w.launches, w.kills}, "[2 0]")
}

func TestTwoDrainsAndADeployShareOneBudget(t *testing.T) {
	w := newWorld(t, "r1", "r1", "r1", "r1")
	const rest = "placement: {agents: optimistic}, budget: {max_unavailable: 1, max_surge: 0}, " + checked
	w.put("name: web, instances: 4, " + rest)
	w.keepServing("web", 3)
	w.put("name: web, command: serve-2, " + rest)
	w.do(machines(scheduler.Decommission, host("h3"), host("h4")))
	w.pass(2 * time.Minute)
	w.want("deploy and hosts", []any{w.state.Job("web").Deploy.State, w.hostState("h3"), w.hostState("h4")}, "[deployed decommissioned decommissioned]")
}

func TestADeadlineThatPassesDuringAFailoverStillActs(t *testing.T) {
	for kill, want := range map[bool]string{true: "[0 false]", false: "[1 true]"} {
		w := newWorld(t, "r1")
		w.put("name: web")
		w.do(drainBy(time.Minute, kill, host("h1")))
		w.now = w.now.Add(2 * time.Minute)
		w.failover()
		w.pass(time.Second)
		w.want("processes, and whether the drain failed", []any{w.alive("web"), w.state.Intent(host("h1")).Failed()}, want)
	}
}

func TestABatchTaskThatADeadlineKillsRerunsWithoutUsingARetry(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: flow, kind: workflow, resources: {cpus: 1, mem: 100}, steps: [{name: a, command: work}, {name: b, command: work, needs: [a]}]")
	w.do(drainBy(time.Minute, true, host(w.tasks("flow")[0].Host)))
	w.want("kills before the deadline", w.kills, 0)
	w.pass(2 * time.Minute)
	running := w.tasks("flow", state.Running)
	w.want("running, step, attempt and retries", []any{len(running), running[0].ID.Step, running[0].ID.Attempt, running[0].Retries}, "[1 0 2 0]")
}

func TestAnUnreachableServiceTaskThatReturnsLeavesOneCopy(t *testing.T) {
	for _, away := range []time.Duration{time.Minute, 3 * time.Minute} {
		w := newWorld(t, "r1", "r2")
		w.put("name: web")
		agent := w.tasks("web")[0].Agent
		w.cut(agent)
		w.pass(away)
		w.want("replaced", w.launches == 2, away > 2*time.Minute)
		w.failover()
		w.mend(agent)
		w.pass(time.Minute)
		w.want("processes and running tasks", []int{w.alive("web"), int(w.counts("web").Running)}, "[1 1]")
	}
}

func TestAnUnreachableBatchTaskGetsNoSecondCopyUntilItIsKnownGone(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: work, kind: batch")
	task := w.tasks("work")[0]
	w.cut(task.Agent)
	w.pass(24 * time.Hour)
	w.wantWaiting("work", placement.Unreachable, "berth agent gone")
	w.mend(task.Agent)
	w.pass(time.Second)
	w.want("launches and running", []int{w.launches, int(w.counts("work").Running)}, "[1 1]")
	w.cut(task.Agent)
	w.pass(time.Second)
	w.do(machines(scheduler.MarkGone, host(task.Host)))
	w.want("attempt", w.tasks("work", state.Running)[0].ID.Attempt, 2)
	w.do(machines(scheduler.Forget, host(task.Host)))
	w.want("agents", w.state.AgentCount(), 1)
}

func TestTasksLostWithTheirAgentGetNoBackoff(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web")
	for range 5 {
		w.exit(w.tasks("web", state.Running)[0], protocol.Lost, protocol.AgentFault)
		w.pass(250 * time.Millisecond)
	}
	task := w.tasks("web", state.Running)[0]
	w.want("attempt, recovery and failures", []any{task.ID.Attempt, task.Recovery, task.Failures}, "[6 true 0]")
}

func TestMassLossHoldsReplacementsButTheLossOfOneRackDoesNot(t *testing.T) {
	w := newWorld(t, "r1", "r1", "r1", "r1", "r2", "r2", "r2", "r3", "r3", "r3")
	w.put("name: web, instances: 10, placement: {agents: optimistic, patience: 0s}")
	for i := 1; i <= 4; i++ {
		w.cut(fmt.Sprint("a", i))
	}
	w.pass(time.Second)
	w.want("brake after one rack", w.state.Control().Brake, nil)
	w.cut("a5")
	w.pass(time.Hour)
	w.wantWaiting("web", placement.Paused, "5 of 10 agents")
	w.want("launches while held", w.launches, 10)
	w.mend("a5")
	w.pass(time.Minute)
	w.want("running after one returned", w.counts("web").Running, 10)
}

func TestPauseHoldsLaunchesAndKillsUntilResume(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: old")
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{On: true}})
	w.put("name: new")
	w.act(scheduler.Stop, "old")
	w.failover()
	w.pass(time.Hour)
	w.wantWaiting("new", placement.Paused, "berth resume")
	w.want("processes", []int{w.alive("old"), w.alive("new")}, "[1 0]")
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.want("processes", []int{w.alive("old"), w.alive("new")}, "[0 1]")
}

func TestAHostIsDrainedAheadOfItsMaintenanceWindowAndUsedAgainAfterIt(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web")
	task := w.tasks("web")[0]
	window := state.Window{Start: state.At(w.now.Add(time.Hour)), End: state.At(w.now.Add(2 * time.Hour))}
	w.agent(task.Agent).Maintenance = window
	w.keepServing("web", 1)
	w.emit(protocol.InverseOffered{ID: "i", Agent: task.Agent, Window: window})
	for _, want := range []string{"[active []]", "[decommissioned [{i true}]]"} {
		w.pass(20 * time.Minute)
		w.want("host and answers", []any{w.hostState(task.Host), w.inverse}, want)
	}
	w.pass(2 * time.Hour)
	w.want("host", w.hostState(task.Host), state.Active)
}

func TestADrainCountsOtherFrameworksTasksAndCanForgetItsHost(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.agent("a1").Foreign = state.Foreign{Count: 2}
	cmd := machines(scheduler.Decommission, host("h1"))
	cmd.Machine.Forget = true
	w.do(cmd)
	w.want("counted, and the count", []any{w.state.Intent(host("h1")).Surveyed, w.state.Agent("a1").Foreign.Count}, "[true 2]")
	w.cut("a1")
	w.pass(time.Second)
	w.want("agent and intent", []any{w.state.Agent("a1"), w.state.Intent(host("h1"))}, "[<nil> <nil>]")
}

func TestASecondOperatorIsToldWhatACommandReplacesAndLeaves(t *testing.T) {
	w := newWorld(t, "r1", "r1")
	w.put("name: web")
	w.do(machines(scheduler.Freeze, host("h2")))
	drain := func(actor string, kill bool) string {
		cmd := machines(scheduler.Decommission, rack("r1"))
		cmd.Actor, cmd.Machine.Deadline, cmd.Machine.KillAtDeadline = actor, time.Hour, kill
		return w.do(cmd).Note
	}
	w.want("the first", drain("alice", true), "")
	w.want("the second", drain("bob", false), "rack r1 is under the decommission of rack r1 by alice already; it now has a deadline of 1h, and what is left then stays: "+
		"this replaces the deadline of alice, at which what was left would have been killed")
	w.want("the activation", w.do(machines(scheduler.Activate, rack("r1"))).Note,
		"in rack r1, 1 host stays out of service, such as h2, which is under the freeze of host h2 by operator: this cancels its decommission by alice")
}
