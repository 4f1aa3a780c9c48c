package scheduler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

func (w *world) scale(name string, count int32) state.Outcome {
	w.Helper()
	return w.do(scheduler.Command{Job: &scheduler.JobAction{Name: name, Verb: scheduler.Scale, Instances: count}})
}

func TestAChangeOfSettingsLeavesAFailedDeployPaused(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 3")
	const broken = "name: web, command: crash, deploy: {on_failure: pause}"
	w.put(broken)
	w.pass(time.Minute)
	launches := w.launches
	note := w.put(broken + ", budget: {max_unavailable: 1, max_surge: 0}").Note
	w.pass(time.Minute)
	w.want("launches, kills, and the way on named", []any{w.launches - launches, w.kills, strings.Contains(note, "job restart")}, "[0 0 true]")
}

func TestAPausedDeployKeepsTheCountOfTheVersionBefore(t *testing.T) {
	for before, after := range map[int]int{6: 2, 1: 4} {
		w := newWorld(t, "r1", "r2")
		w.put(fmt.Sprint("name: web, instances: ", before))
		w.put(fmt.Sprint("name: web, command: crash, deploy: {on_failure: pause}, instances: ", after))
		w.pass(time.Minute)
		w.want("commands", w.commandsOf("web"), map[string]int{"serve": before})
		w.act(scheduler.Stop, "web")
		w.act(scheduler.Start, "web")
		w.want("commands after a stop and start", w.commandsOf("web"), map[string]int{"serve": before})
	}
}

func TestARollbackThatStalledEndsOnceItsCauseIsMended(t *testing.T) {
	w := newWorld(t, "r1")
	const rest = ", instances: 2, budget: {max_unavailable: 1, max_surge: 0}, deploy: {deadline: 10s}"
	w.put("name: web" + rest)
	w.behave["serve"] = "crash"
	w.put("name: web, command: crash" + rest)
	w.pass(30 * time.Second)
	w.wantWaiting("web", placement.DeployPaused, "the return to version 1 has stalled")
	w.want("a rollback's preview", w.ask(scheduler.Query{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Rollback}}).Put.Changed, true)
	delete(w.behave, "serve")
	w.pass(10 * time.Minute)
	w.want("deploy", w.state.Job("web").Deploy.State, state.RolledBack)
}

func TestScalingToNothingProvesNoVersion(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 3")
	w.put("name: web, command: flaky")
	w.scale("web", 0)
	w.pass(time.Hour)
	w.scale("web", 3)
	w.pass(time.Minute)
	w.want("deploy and commands", []any{w.state.Job("web").Deploy.State, w.commandsOf("web")}, "[rolled_back map[serve:3]]")
}

func TestAFailedVersionDoesNotLiftTheBanOnOverlap(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, budget: {max_unavailable: 1, max_surge: 0}")
	w.put("name: web, command: crash, deploy: {on_failure: pause}")
	w.pass(time.Minute)
	w.stopTime = 5 * time.Second
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: w.tasks("web", state.Running)[0].ID.String()}})
	w.want("processes", w.alive("web"), 1)
}

func TestAStopThatIsTakenBackWithinAPauseDisturbsNothing(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 2")
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{On: true}})
	w.act(scheduler.Stop, "web")
	w.want("tasks that resuming would kill", len(w.ask(scheduler.Query{Overview: true}).Overview.OnResume[0].Kill), 2)
	w.act(scheduler.Start, "web")
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.want("kills and healthy tasks", []int{w.kills, int(w.counts("web").Healthy)}, "[0 2]")
}

func TestThePreviewOfAResumeListsTheBatchTasksThatItKills(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: drained, kind: batch, placement: {racks: [r1]}")
	w.put("name: late, kind: batch, timeout: 1m, placement: {racks: [r2]}")
	w.put("name: sound, kind: batch, timeout: 1h, placement: {racks: [r2]}")
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{On: true}})
	drain := machines(scheduler.Decommission, rack("r1"))
	drain.Machine.Deadline, drain.Machine.KillAtDeadline = time.Second, true
	w.want("the note", w.do(drain).Note, "Berth is paused, and launches and kills nothing for this until `berth resume`")
	w.pass(2 * time.Minute)
	w.want("held", w.ask(scheduler.Query{Overview: true}).Overview.OnResume,
		[]scheduler.Held{{Job: "drained", Kill: []string{w.tasks("drained")[0].ID.String()}}, {Job: "late", Kill: []string{w.tasks("late")[0].ID.String()}}})
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.want("kills", w.kills, 2)
}
