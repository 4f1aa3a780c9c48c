package scheduler_test

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// crowd starts a job in r1 alone, and then opens the other racks.
func (w *world) crowd(fields string, others ...state.Target) {
	w.Helper()
	w.do(machines(scheduler.Freeze, others...))
	w.put(fields)
	w.do(machines(scheduler.Activate, others...))
}

// commands counts a job's running tasks by their command.
func (w *world) commandsOf(name string) map[string]int {
	counts := map[string]int{}
	for _, p := range w.processesOf(name, nil) {
		counts[p.stage.Command]++
	}
	return counts
}

func (w *world) wantRefusal(cmd scheduler.Command, words string) {
	w.Helper()
	if refusal := w.try(cmd).Refusal; refusal == nil || !strings.Contains(refusal.Message, words) {
		w.Fatalf("got %v, want a refusal with %q", refusal, words)
	}
}

func TestNoCauseTradesAWorkingTaskForOneThatFailsSoonAfterItsCheck(t *testing.T) {
	for cause, cmd := range map[string]scheduler.Command{
		"drain":     machines(scheduler.Decommission, rack("r1")),
		"restart":   {Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Restart}},
		"rebalance": {Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Rebalance}},
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t, "r1", "r2", "r3")
			w.crowd("name: web, instances: 4, placement: {rack_sensitive: true}, "+checked, rack("r2"), rack("r3"))
			before := w.processesOf("web", nil)
			w.behave["serve"] = "flaky"
			w.do(cmd)
			w.pass(time.Minute)
			w.failover()
			w.pass(time.Hour)
			w.want("the first processes", w.processesOf("web", func(p *process) bool { return p.task.ID.Attempt == 1 }), before)
		})
	}
}

func TestATaskIsNotStoppedForAReplacementThatHasNoRoom(t *testing.T) {
	for _, budget := range []string{"{max_unavailable: 1, max_surge: 0}", "{max_unavailable: 1, max_surge: 1}"} {
		w := newWorld(t, "r1", "r2")
		w.put("name: web, placement: {racks: [r1]}, budget: " + budget)
		move := w.ask(scheduler.Query{Drain: []state.Target{rack("r1")}}).Drain[0]
		w.do(machines(scheduler.Decommission, rack("r1")))
		w.pass(time.Hour)
		blocker := w.ask(scheduler.Query{Blocked: []state.Target{rack("r1")}}).Blocked[0][0]
		w.want("kills, and the reasons foreseen and given", []any{w.kills, move.Why.Reason, blocker.Reason}, "[0 RACK_DECOMMISSIONING RACK_DECOMMISSIONING]")
		w.join("a3", "h3", "r1")
		w.do(machines(scheduler.Decommission, host("h1")))
		w.do(machines(scheduler.Activate, rack("r1")))
		w.pass(time.Minute)
		w.want("host once there is room", w.tasks("web", state.Running)[0].Host, "h3")
	}
}

func TestTwoMovesDoNotCountOnTheSameRoom(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	const first = "budget: {max_unavailable: 100%, max_surge: 0}"
	w.put("name: filler, resources: {cpus: 3, mem: 100}, placement: {racks: [r2]}")
	w.crowd("name: a, instances: 2, "+first, rack("r2"))
	w.crowd("name: b, instances: 2, "+first, rack("r2"))
	w.stopTime = 4 * time.Second
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.put("name: newcomer, priority: 1000")
	w.pass(time.Hour)
	w.want("kills, and processes", []int{w.kills, w.alive("a") + w.alive("b"), w.alive("newcomer")}, "[1 4 0]")
}

func TestAPausedDeployStartsOnlyTheVersionThatWorks(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 3")
	broken := "name: web, command: serve-2, deploy: {on_failure: pause}"
	w.behave["serve-2"] = "crash"
	w.put(broken)
	w.pass(time.Minute)
	w.want("deploy", w.state.Job("web").Deploy.State, state.DeployHeld)
	w.always = func() {
		w.want("tasks of the failed version", w.state.VersionCounts(w.state.Job("web").Key, 2).Live(), 0)
	}
	w.exitAll("web", protocol.Failed)
	w.pass(time.Minute)
	w.failover()
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.do(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Scale, Instances: 4}})
	w.pass(time.Minute)
	w.want("commands and racks", []any{w.commandsOf("web"), w.byRack("web")}, "[map[serve:4] map[r2:4]]")

	w.wantWaiting("web", placement.DeployPaused, "`berth job restart web`")
	again := w.put(broken)
	w.want("changed, and the way on named", []bool{again.Changed, strings.Contains(again.Note, "`berth job restart web`")}, "[false true]")
	delete(w.behave, "serve-2")
	w.do(machines(scheduler.Activate, rack("r1")))
	w.act(scheduler.Restart, "web")
	w.pass(time.Minute)
	w.want("commands", w.commandsOf("web"), "map[serve-2:4]")
}

func TestAFailedDeployKeepsAndRestoresTheCount(t *testing.T) {
	const small, large = ", resources: {cpus: 0.5, mem: 100}", ", resources: {cpus: 2, mem: 100}"
	w := newWorld(t, "r1", "r2", "r3")
	w.put("name: web, instances: 6" + small)
	w.keepServing("web", 6)
	w.put("name: web, instances: 2, command: flaky" + large)
	w.pass(time.Minute)
	w.want("after the rollback", []any{w.state.Job("web").Instances, w.commandsOf("web"), w.kills}, "[6 map[serve:6] 0]")

	w.keepServing("web", 2)
	launches := w.launches
	w.put("name: web, instances: 2, command: serve-2" + large)
	w.pass(time.Minute)
	w.want("after a sound deploy", []any{w.commandsOf("web"), w.launches - launches, w.state.Job("web").Deploy.State}, "[map[serve-2:2] 2 deployed]")
	w.want("note", w.act(scheduler.Rollback, "web").Note, "the count goes back from 2 to 6 instances too")
	w.pass(time.Minute)
	w.want("after a rollback by hand", w.commandsOf("web"), "map[serve:6]")
}

func TestARollbackKeepsACountThatWasScaledSince(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2")
	w.put("name: web, instances: 3, command: serve-2")
	w.pass(time.Minute)
	w.do(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Scale, Instances: 5}})
	w.act(scheduler.Rollback, "web")
	w.pass(time.Minute)
	w.want("commands", w.commandsOf("web"), "map[serve:5]")
}

func TestARollbackReturnsToAFailedVersionOnlyByName(t *testing.T) {
	w := newWorld(t, "r1")
	for _, command := range []string{"serve", "serve-2", "crash"} {
		w.put("name: web, command: " + command)
		w.pass(time.Minute)
	}
	w.act(scheduler.Restart, "web")
	w.pass(time.Minute)
	w.wantRefusal(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Rollback}}, "version 3 of web failed, and is undone already")
	w.do(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Rollback, Version: 3}})
	w.want("command", w.state.Spec(w.state.Job("web")).Command, "crash")
}

func TestARollbackUndoesARestartThatIsPaused(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, deploy: {on_failure: pause}")
	w.behave["serve"] = "crash"
	w.act(scheduler.Restart, "web")
	w.pass(time.Minute)
	w.want("changed", w.act(scheduler.Rollback, "web").Changed, true)
	w.want("deploy and kills", []any{w.state.Job("web").Deploy.State, w.kills}, "[deployed 0]")
}

func TestATaskThatServesNobodyMayMove(t *testing.T) {
	for _, command := range []string{"mute", "sick", "hang"} {
		w := newWorld(t, "r1", "r2")
		w.crowd("name: web, instances: 3, command: "+command+", health: {command: check, grace: 1h, failures: 10000}", rack("r2"))
		w.do(machines(scheduler.Decommission, rack("r1")))
		w.pass(time.Minute)
		w.want(command, []any{w.hostState("h1"), w.alive("web")}, "[decommissioned 3]")
	}
}

func TestInstancesThatNeverHadRoomDoNotFailADeploy(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	const rest = ", instances: 5, placement: {agents: separate}, budget: {max_unavailable: 3}"
	w.put("name: web" + rest)
	w.keepServing("web", 2)
	w.put("name: web, command: serve-2" + rest)
	w.pass(time.Hour)
	w.want("deploy and commands", []any{w.state.Job("web").Deploy.State, w.commandsOf("web")}, "[deployed map[serve-2:3]]")
}

func TestAVersionThatServesFewerThanBeforeFails(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 4")
	w.put("name: web, resources: {cpus: 2, mem: 100}")
	w.exitAll("web", protocol.Failed)
	w.pass(11 * time.Minute)
	w.want("deploy", w.state.Job("web").Deploy.To, 2)
	w.want("failed", w.state.Job("web").Failed, "[2]")
}

func TestWithoutSurgeTwoProcessesOfAnInstanceNeverRunAtOnce(t *testing.T) {
	const spec = "name: web, budget: {max_unavailable: 1, max_surge: 0}, " + checked
	scale := func(w *world, n int32) {
		w.do(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Scale, Instances: n}})
	}
	for name, end := range map[string]func(*world){
		"a failed check": func(w *world) { w.sicken(w.processesOf("web", nil)[0]) },
		"task kill": func(w *world) {
			w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: w.tasks("web", state.Running)[0].ID.String()}})
		},
		"stop and start":   func(w *world) { w.act(scheduler.Stop, "web"); w.act(scheduler.Start, "web") },
		"scale to 0 and 1": func(w *world) { scale(w, 0); scale(w, 1) },
		"delete and run":   func(w *world) { w.act(scheduler.Delete, "web"); w.put(spec) },
		"restart":          func(w *world) { w.act(scheduler.Restart, "web") },
		"a drain's deadline": func(w *world) {
			drain := machines(scheduler.Decommission, host(w.tasks("web", state.Running)[0].Host))
			drain.Machine.Deadline, drain.Machine.KillAtDeadline = time.Millisecond, true
			w.do(drain)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "r1", "r2")
			w.put(spec)
			w.stopTime = 4 * time.Second
			w.always = func() { w.want("more than one process", w.alive("web") > 1, false) }
			end(w)
			w.failover()
			w.pass(time.Minute)
			w.want("launches and processes", []int{w.launches, w.alive("web")}, "[2 1]")
		})
	}
}

func TestAPreviewNamesTheBudgetThatADeployNeeds(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	const rest = ", instances: 3, placement: {agents: separate}"
	w.put("name: web" + rest)
	unfit := w.ask(scheduler.Query{Put: w.spec("name: web, command: serve-2" + rest)}).Put.Unfit
	if len(unfit) == 0 || !strings.Contains(unfit[len(unfit)-1].Detail, "budget.max_unavailable to 1") {
		t.Fatalf("the preview says %+v", unfit)
	}
	w.want("with that budget", w.ask(scheduler.Query{Put: w.spec("name: web, command: serve-2, budget: {max_unavailable: 1}" + rest)}).Put, &scheduler.PutPreview{Changed: true, Start: 3, Stop: 3})
}

func TestOneRebalanceEvensRacksAndHosts(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3", "r1", "r2", "r3")
	w.crowd("name: web, instances: 12, resources: {cpus: 0.5, mem: 100}, placement: {rack_sensitive: true, agents: optimistic}",
		host("h3"), host("h4"), host("h5"), host("h6"))
	w.act(scheduler.Rebalance, "web")
	w.pass(5 * time.Minute)
	hosts := map[string]int{}
	for _, task := range w.tasks("web", state.Running) {
		hosts[task.Host]++
	}
	w.want("hosts and kills", []any{hosts, w.kills}, "[map[h1:2 h2:2 h3:2 h4:2 h5:2 h6:2] 8]")
}

func TestARebalanceThatCanImproveNothingDisturbsNothing(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: filler, resources: {cpus: 4, mem: 100}, placement: {racks: [r2]}")
	w.crowd("name: web, instances: 3, placement: {rack_sensitive: true}", rack("r2"))
	w.want("changed", w.act(scheduler.Rebalance, "web").Changed, false)
	w.pass(time.Hour)
	w.want("launches", w.launches, 4)
}

func TestADrainGoesAheadOfALongDeploy(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put("name: web, instances: 30, resources: {cpus: 0.1, mem: 10}, placement: {rack_sensitive: true}")
	w.put("name: web, command: serve-2, resources: {cpus: 0.1, mem: 10}, placement: {rack_sensitive: true}")
	w.do(machines(scheduler.Decommission, rack("r3")))
	w.pass(70 * time.Second)
	w.want("host and deploy", []any{w.hostState("h3"), w.state.Job("web").Deploy.State}, "[decommissioned deploying]")
}

func TestOnlyVersionsThatNothingUsesArePruned(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	for i := range 40 {
		w.put("name: web, priority: " + strings.Repeat("1", 1+i%2))
	}
	key, kept := w.state.Job("web").Key, 0
	for range w.state.Versions(key) {
		kept++
	}
	w.want("versions, and whether the running task's is among them", []any{kept, w.state.Version(key, 1) != nil}, "[22 true]")
}

func TestWithoutSurgeAnInstanceWaitsForItsOwnEarlierProcess(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2, budget: {max_unavailable: 1, max_surge: 0}")
	old := w.tasks("web")
	w.slowExit = true
	w.act(scheduler.Stop, "web")
	w.act(scheduler.Start, "web")
	w.exit(old[1], protocol.Killed, protocol.Other)
	w.pass(time.Second)
	w.want("processes of instance 0", len(w.processesOf("web", func(p *process) bool { return p.task.ID.Instance == 0 })), 1)
	w.wantWaiting("web", placement.Budget, "earlier process")
}

func TestMaxUnavailableIsNotSpentOnAReplacementThatHasFailed(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.crowd("name: web", rack("r2"))
	w.behave["serve"] = "crash"
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.put("name: web, budget: {max_unavailable: 1}")
	w.pass(time.Minute)
	w.want("kills", w.kills, 0)
}

func TestARebalanceDropsAMoveWhosePlaceHasClosed(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.crowd("name: web, instances: 4, resources: {cpus: 0.5, mem: 100}, placement: {agents: optimistic}", rack("r2"))
	w.act(scheduler.Rebalance, "web")
	w.do(machines(scheduler.Freeze, rack("r2")))
	w.pass(time.Hour)
	w.want("kills", w.kills, 1)
}

func TestADrainThatAnotherInstanceHoldsUpIsForeseenAndSaysSo(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.crowd("name: web, instances: 3", rack("r2"))
	w.behave["serve"] = "crash"
	w.exit(w.tasks("web")[2], protocol.Failed, protocol.Other)
	w.pass(40 * time.Second)
	delete(w.behave, "serve")
	w.want("foreseen", w.ask(scheduler.Query{Drain: []state.Target{rack("r1")}}).Drain[0].Why.Reason, placement.Budget)
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.pass(6 * time.Second)
	if why := w.ask(scheduler.Query{Blocked: []state.Target{rack("r1")}}).Blocked[0][0]; !strings.Contains(why.Detail, "other instances are down") {
		t.Fatalf("blocked by %+v", why)
	}
}

func TestInstancesThatScalingAddsAreNotTradedForWorkingOnes(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.crowd("name: web, instances: 4, budget: {max_unavailable: 25%, max_surge: 50%}", rack("r2"), rack("r3"))
	w.behave["serve"] = "flaky"
	w.scale("web", 8)
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.pass(time.Minute)
	w.want("kills", w.kills, 0)
}

func TestAnAgentThatIsNotHeardFromIsNoRoomForAMove(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.crowd("name: web, budget: {max_unavailable: 1, max_surge: 0}", rack("r2"))
	w.agent("a2").recovered, w.agent("a2").lost = true, true
	w.withoutMesos(time.Second)
	w.want("foreseen to stay", w.ask(scheduler.Query{Drain: []state.Target{rack("r1")}}).Drain[0].Why != nil, true)
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.want("kills", w.kills, 0)
}

func TestAnInstanceKeepsItsRoomThroughAFailedDeployInPlace(t *testing.T) {
	w := newWorld(t, "r1")
	const rest = ", resources: {cpus: 3, mem: 100}, budget: {max_unavailable: 1, max_surge: 0}"
	w.put("name: web" + rest)
	w.put("name: other" + rest)
	w.put("name: web, command: flaky" + rest)
	w.pass(time.Minute)
	w.want("deploy and commands", []any{w.state.Job("web").Deploy.State, w.commandsOf("")}, "[rolled_back map[serve:1]]")
	w.want("web's processes", w.alive("web"), 1)
}

func TestAFailedCheckThatItsSpecForgivesDoesNotFreeATaskFromTheBudget(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 3, " + checked)
	old := w.processesOf("web", nil)
	w.put("name: web, command: mute, " + checked)
	for _, health := range []state.Health{state.Unhealthy, state.Healthy} {
		for _, p := range old {
			w.report(p, health)
		}
		w.pass(time.Minute)
	}
	w.want("kills", w.kills, 0)
}

func TestAReplacementWhoseInstanceIsDownDoesNotWaitOutItsPatience(t *testing.T) {
	for _, rule := range []string{"prefer_hosts: [h1, h2]", "rack_sensitive: true"} {
		w := newWorld(t, "r1", "r2", "r3")
		w.put("name: filler, resources: {cpus: 4, mem: 100}, placement: {racks: [r2]}")
		w.do(machines(scheduler.Freeze, rack("r2")))
		w.put("name: web, instances: 2, budget: {max_unavailable: 2, max_surge: 0}, placement: {patience: 10m, " + rule + "}")
		w.do(machines(scheduler.Activate, rack("r2")))
		w.do(machines(scheduler.Decommission, rack("r1")))
		w.want(rule, w.byRack("web"), "map[r3:2]")
	}
}
