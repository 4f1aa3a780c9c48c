package scheduler_test

import (
	"maps"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// backUp returns the function that restores the store as it is now.
func (w *world) backUp() (restore func()) {
	backup := maps.Clone(w.stored)
	return func() {
		w.stored = maps.Clone(backup)
		w.lead(scheduler.Term{Restored: true})
		w.pass(time.Minute)
	}
}

func (w *world) resume() {
	w.Helper()
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.pass(time.Hour)
}

func (w *world) runningVersions(name string) (versions []int32) {
	for _, task := range w.tasks(name, state.Running) {
		versions = append(versions, task.Version)
	}
	return versions
}

const (
	firstWeb  = "name: web, instances: 2, env: {MODE: one}, health: {command: 'true'}"
	secondWeb = "name: web, instances: 2, env: {MODE: two}, resources: {cpus: 0.5, mem: 100}"
)

// restoredBehindADeploy has a store that knows one spec, and a Mesos that runs another.
func restoredBehindADeploy(t *testing.T, known, running string) *world {
	w := newWorld(t, "r1", "r2")
	w.put(known)
	restore := w.backUp()
	w.put(running)
	w.pass(time.Hour)
	restore()
	w.want("versions", w.runningVersions("web"), []int32{state.UnknownVersion, state.UnknownVersion})
	w.want("ready tasks", w.counts("web").Healthy, 2)
	return w
}

func TestTasksOfAVersionThatTheBackupLacksMoveWithinTheBudget(t *testing.T) {
	w := restoredBehindADeploy(t, firstWeb, secondWeb)
	w.want("their cpus", w.tasks("web", state.Running)[0].Need, w.spec(secondWeb).Stages()[0].Need)
	held := w.ask(scheduler.Query{Overview: true}).Overview.OnResume
	w.want("launches and kills on resume", []int{held[0].Launch, len(held[0].Kill)}, "[2 2]")

	w.keepServing("web", 2)
	w.resume()
	w.want("versions", w.runningVersions("web"), "[1 1]")
	w.want("processes of the first spec", len(w.processesOf("web", func(p *process) bool { return p.stage.Env["MODE"] == "one" })), 2)
	w.want("processes", w.alive("web"), 2)
}

func TestTasksOfAnUnknownVersionAreKeptIfTheirSpecIsSubmittedAgain(t *testing.T) {
	for known, running := range map[string]string{firstWeb: secondWeb, secondWeb: firstWeb} {
		w := restoredBehindADeploy(t, known, running)
		launches, kills := w.launches, w.kills
		w.failover()
		w.put(running)
		w.want("what a resume would do", w.ask(scheduler.Query{Overview: true}).Overview.OnResume, "[]")
		w.resume()
		w.want("versions", w.runningVersions("web"), "[2 2]")
		w.want("launches, kills and deploy", []any{w.launches, w.kills, w.state.Job("web").Deploy.State}, []any{launches, kills, state.Deployed})
	}
}

func TestAnAdoptedTaskIsGivenTheKeptVersionThatItRuns(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(firstWeb)
	w.put(secondWeb)
	w.pass(time.Hour)
	restore := w.backUp()
	w.put(firstWeb)
	w.pass(time.Hour)
	restore()
	w.want("versions", w.runningVersions("web"), "[1 1]")
}

func TestARestoredStoreIsNotResumedBeforeTheMasterHasListedItsTasks(t *testing.T) {
	w := newWorld(t, "r1")
	restore := w.backUp()
	w.drop = func(call protocol.Call) bool { _, survey := call.(protocol.Survey); return survey }
	restore()
	w.want("refused", w.try(scheduler.Command{Brake: &scheduler.SetBrake{}}).Refusal != nil, true)
	w.drop = nil
	w.pass(time.Minute)
	w.resume()
	w.want("brake", w.braked(), false)
}

func TestBatchTasksThatTheMasterRemembersAsFinishedDoNotRunAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, instances: 10")
	restore := w.backUp() // four run, and six wait
	for range 3 {
		w.exitAll("work", protocol.Finished)
		w.pass(time.Minute)
	}
	w.want("job and launches", []any{w.progress("work"), w.launches}, []any{state.JobFinished, 10})
	w.finished = w.finished[1:9]

	restore()
	counts := w.counts("work")
	w.want("finished and pending", []int32{counts.Finished, counts.Pending}, "[8 2]")
	w.resume()
	w.exitAll("work", protocol.Finished)
	w.pass(time.Minute)
	w.want("job and launches", []any{w.progress("work"), w.launches}, []any{state.JobFinished, 12})
}

func TestAWorkflowAndAQueuedRunThatFinishedSinceTheBackupDoNotRunAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: flow, kind: workflow, schedule: '0 0 1 6 *', overlap: queue, steps: [{name: map, instances: 2}, {name: merge, needs: [map]}]")
	w.act(scheduler.Trigger, "flow")
	w.act(scheduler.Trigger, "flow")
	restore := w.backUp()
	for range 4 {
		w.exitAll("flow", protocol.Finished)
		w.pass(time.Minute)
	}
	restore()
	w.resume()
	w.want("runs and launches", []any{w.runStates("flow"), w.launches}, "[[finished finished] 6]")
}

func TestTheResultOfALostRunIsNotTakenForThatOfALaterRunWithItsNumber(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, schedule: '0 0 1 6 *'")
	restore := w.backUp()
	w.act(scheduler.Trigger, "work")
	w.exitAll("work", protocol.Finished)
	restore()
	w.resume()

	w.do(machines(scheduler.Freeze, host("h1")))
	w.act(scheduler.Trigger, "work")
	w.backUp()()
	w.want("runs", w.runStates("work"), "[running]")
	w.want("finished tasks", w.counts("work").Finished, 0)
}

func TestADrainCountsTheStraysOnItsHostsUntilTheyHaveEnded(t *testing.T) {
	w := newWorld(t, "r1")
	restore := w.backUp()
	w.put("name: later")
	stray := w.tasks("later")[0].ID.String()
	restore()
	w.resume()

	w.do(machines(scheduler.Decommission, rack("r1")))
	w.pass(time.Hour)
	foreign := w.state.FindAgent("h1").Foreign
	w.want("strays", []any{foreign.Strays, foreign.StrayIDs}, []any{1, []string{stray}})
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: stray}})
	w.pass(time.Minute)
	w.want("strays", w.state.FindAgent("h1").Foreign.Strays, 0)
}

func TestARunThatBeganAfterTheBackupIsSeenThroughAndNoOtherRunsBesideIt(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: flow, kind: workflow, schedule: '0 0 1 1 *', command: run, steps: [{name: extract}, {name: load, needs: [extract]}, {name: report, needs: [load]}]")
	restore := w.backUp()
	w.act(scheduler.Trigger, "flow")
	w.exitAll("flow", protocol.Finished)
	w.pass(time.Second)
	restore()
	w.resume()
	w.want("the next run's number", w.act(scheduler.Trigger, "flow").Run, 2)
	w.want("runs, launches and kills", []any{w.runStates("flow"), w.launches, w.kills}, "[[running queued] 2 0]")
	w.exitAll("flow", protocol.Finished)
	w.pass(time.Second)
	w.want("runs and launches once its task has ended", []any{w.runStates("flow"), w.launches}, "[[stopped running] 3]")
}
