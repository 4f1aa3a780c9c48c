package scheduler_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestAFailoverKeepsPendingAndRecoveryTasksAsTheyAre(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: flaky, command: crash")
	w.pass(10 * time.Second)
	w.put("name: work, kind: batch, instances: 6")
	var before, after []state.Task
	for task := range w.state.TasksFrom(state.TaskID{}) {
		before = append(before, *task)
	}
	w.failover()
	for task := range w.state.TasksFrom(state.TaskID{}) {
		after = append(after, *task)
	}
	w.want("tasks", after, before)
	w.want("kills", w.kills, 0)
}

func TestARecoveryTaskGoesAheadOfOlderNewWork(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 4")
	w.put("name: work, kind: batch, instances: 2")
	w.dropOnce(protocol.Revive{})
	w.exit(w.tasks("web")[0], protocol.Lost, protocol.AgentFault)
	w.pass(time.Second)
	w.want("processes", []int{w.alive("web"), w.alive("work")}, "[4 0]")
}

func TestALaunchThatWasCommittedAndNeverSentRunsOnceAsTheSameAttempt(t *testing.T) {
	w := newWorld(t, "r1")
	w.dropOnce(protocol.Launch{})
	w.put("name: work, kind: batch, retries: 0")
	w.want("launching", w.counts("work").Launching, 1)
	w.failover()
	w.pass(time.Second)
	w.want("launches and attempt", []any{w.launches, w.tasks("work", state.Running)[0].ID.Attempt}, "[1 1]")
}

func TestALostAcceptAndALostReconciliationAreAskedAboutAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.pass(time.Minute)
	w.dropOnce(protocol.Launch{}, protocol.Reconcile{})
	w.put("name: work, kind: batch")
	w.pass(3 * time.Second)
	w.want("launches after the first question", w.launches, 0)
	w.pass(time.Minute)
	w.want("launches", w.launches, 1)
}

func TestACommandThatIsSentAgainAfterAFailoverTakesEffectOnce(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, schedule: '@yearly'")
	trigger := scheduler.Command{ID: "once", Job: &scheduler.JobAction{Name: "work", Verb: scheduler.Trigger}}
	first := w.do(trigger)
	w.failover()
	w.want("outcome", w.do(trigger), first)
	w.want("runs", w.runStates("work"), "[running]")
}

func TestAgentsThatANewMasterListsAsRecoveredAreNotDeadAndNothingMovesBlind(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2, placement: {agents: optimistic}")
	w.agent("a1").recovered = true
	w.failover()
	w.do(machines(scheduler.Decommission, host("h2")))
	w.pass(80 * time.Second)
	w.wantWaiting("web", placement.Budget, "until Mesos has confirmed")
	w.want("host and kills", []any{w.hostState("h1"), w.kills}, "[unheard 0]")
	w.agent("a1").recovered = false
	w.pass(2 * time.Minute)
	w.want("drained host", w.hostState("h2"), state.Decommissioned)
}

func TestKillingATaskThatMesosDoesNotKnowEndsItAndTheKillsStop(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, retries: 3")
	clear(w.processes)
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: w.tasks("work")[0].ID.String()}})
	w.pass(time.Hour)
	w.want("killed tasks, kills and launches", []int{len(w.tasks("work", state.Killed)), w.kills, w.launches}, "[1 1 1]")
}

func TestALostKillIsSentAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	w.dropOnce(protocol.Kill{})
	w.act(scheduler.Stop, "web")
	w.want("processes", w.alive("web"), 1)
	w.pass(time.Minute)
	w.want("processes", w.alive("web"), 0)
}

func TestEarlierStatesAndRefusalsOfARunningTaskChangeNothing(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	task := w.tasks("web")[0]
	for _, phase := range []protocol.Phase{protocol.Staging, protocol.Starting, protocol.Invalid, protocol.Dropped} {
		w.emit(&protocol.Update{Task: task.ID.String(), Agent: task.Agent, Phase: phase})
	}
	w.pass(time.Second)
	w.want("tasks", w.tasks("web"), []*state.Task{task})
}

func TestTasksStoredWithoutAFrameworkIDStopTheLeader(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	delete(w.stored, "control")
	if _, err := scheduler.New(scheduler.Config{}, w.load(), scheduler.Term{}, w.now); err == nil || !strings.Contains(err.Error(), "--framework-id") {
		t.Fatalf("got %v, want an error that names the setting", err)
	}
}

func TestADamagedRecordStopsOnlyItsOwnJobUntilThatIsDeleted(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: hurt")
	key := "task/" + w.tasks("hurt")[0].ID.String()
	w.stored[key] = []byte("nonsense")
	w.failover()
	w.put("name: web")
	w.wantWaiting("hurt", placement.Damaged, key)
	w.want("processes", []int{w.alive("hurt"), w.alive("web")}, "[1 1]")
	w.act(scheduler.Delete, "hurt")
	w.pass(time.Minute)
	w.want("processes and record", []any{w.alive("hurt"), w.stored[key]}, "[0 []]")
}

func TestARestoredStoreAdoptsWhatItFindsAndTouchesNothingUntilResume(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2")
	backup := maps.Clone(w.stored)
	w.exit(w.tasks("web")[0], protocol.Failed, protocol.Other)
	w.put("name: web, instances: 3")
	w.put("name: later")
	launches := w.launches

	w.stored = backup
	w.lead(scheduler.Term{Restored: true})
	w.pass(time.Hour)
	overview := w.ask(scheduler.Query{Overview: true}).Overview
	w.want("launches, kills and adopted", []int{w.launches, w.kills, int(w.counts("web").Running)}, []int{launches, 0, 3})
	w.want("strays, and kills on resume", []int{len(overview.Strays), len(overview.OnResume[0].Kill)}, "[1 1]")

	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.pass(time.Hour)
	w.want("launches and processes", []int{w.launches, w.alive("web"), w.alive("later")}, []int{launches, 2, 1})
}

func TestATimeoutStillComesAfterALeaderWhoseClockWasAhead(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, timeout: 1m")
	w.now = w.now.Add(-24 * time.Hour)
	w.failover()
	w.pass(2 * time.Minute)
	w.want("job", w.progress("work"), state.JobFailed)
}

func TestTheEventLogIsBoundedAndNamesTheActor(t *testing.T) {
	w := newWorld(t, "r1")
	for i := range 10_100 {
		cmd := machines([]scheduler.MachineVerb{scheduler.Freeze, scheduler.Activate}[i%2], host("h1"))
		cmd.ID, cmd.Actor, cmd.Reason = time.Duration(i).String(), "operator", "a test"
		w.emit(&cmd)
	}
	w.pass(0)
	events := slices.Collect(w.state.Events(0))
	last := events[len(events)-1]
	w.want("events and the last", []any{len(events), last.Type, last.Actor, last.Reason}, "[10000 agent.activate operator a test]")
}
