package scheduler_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// byCommand counts the processes of a job that run each command.
func (w *world) byCommand(name string) map[string]int {
	counts := map[string]int{}
	for _, p := range w.processesOf(name, nil) {
		counts[p.stage.Command]++
	}
	return counts
}

func (w *world) running(name, command string) *state.Task {
	return w.processesOf(name, func(p *process) bool { return p.stage.Command == command })[0].task
}

// withCanaries has six instances of "old", two of which have been replaced by canaries of "new".
func withCanaries(t *testing.T, deploy string) *world {
	w := newWorld(t, "r1", "r2", "r3", "r4")
	w.put("name: web, instances: 6, command: old")
	next := "name: web, command: new, deploy: {canary: 25%" + deploy + "}"
	preview := w.ask(scheduler.Query{Put: w.spec(next)}).Put
	w.want("the preview", []any{preview.Start, preview.Stop, preview.Unfit, preview.Note}, "[6 6 [] the deploy holds after 2 canaries, until it is promoted]")
	w.put(next)
	w.pass(time.Minute)
	w.want("canaries", []any{w.byCommand("web"), w.state.Job("web").Deploy.AwaitsPromotion()}, "[map[new:2 old:4] true]")
	return w
}

func TestCanariesKeepTheirNumberUntilTheyArePromoted(t *testing.T) {
	w := withCanaries(t, "")
	for _, step := range []struct {
		do   func()
		want string
	}{
		{func() { w.outage(time.Hour) }, "map[new:2 old:4]"},
		{func() { w.exitAll("web", protocol.Failed) }, "map[new:2 old:4]"},
		{func() { w.do(machines(scheduler.Decommission, host(w.running("web", "new").Host))) }, "map[new:2 old:4]"},
		{func() { w.do(machines(scheduler.Decommission, host(w.running("web", "old").Host))) }, "map[new:2 old:4]"},
		{func() { w.scale("web", 3) }, "map[new:2 old:1]"},
		{func() { w.scale("web", 7) }, "map[new:2 old:5]"},
		{func() { w.put("name: web, command: newer, deploy: {canary: 2}") }, "map[newer:2 old:5]"},
		{func() { w.put("name: web, command: newer, deploy: {canary: 3}") }, "map[newer:3 old:4]"},
	} {
		step.do()
		w.pass(time.Hour)
		w.want("versions", w.byCommand("web"), step.want)
		w.wantWaiting("web", placement.Canary, "berth job promote web")
	}
	w.keepServing("web", 7)
	w.act(scheduler.Promote, "web")
	w.pass(time.Minute)
	w.want("promoted", []any{w.byCommand("web"), w.state.Job("web").Deploy.State}, "[map[newer:7] deployed]")
	w.wantRefused(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Promote}}, "no canary")
	w.wantRefused(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Abort}}, "no unfinished deploy")
}

func TestAnAbortOrAFailureReplacesOnlyTheCanaries(t *testing.T) {
	for name, end := range map[string]func(*world){
		"abort":    func(w *world) { w.act(scheduler.Abort, "web") },
		"rollback": func(w *world) { w.act(scheduler.Rollback, "web") },
		"failure": func(w *world) {
			w.behave["new"] = "crash"
			w.exit(w.running("web", "new"), protocol.Failed, protocol.Other)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withCanaries(t, "")
			untouched := w.processesOf("web", func(p *process) bool { return p.stage.Command == "old" })
			end(w)
			w.pass(time.Minute)
			w.want("afterwards", []any{w.byCommand("web"), w.state.Job("web").Deploy.Active()}, "[map[old:6] false]")
			w.want("an old task was touched", slices.ContainsFunc(untouched, func(p *process) bool { return p.dying }), false)
		})
	}
}

func TestCanariesArePromotedOnceNoneHasFailedForPromoteAfter(t *testing.T) {
	w := withCanaries(t, ", promote_after: 10m")
	w.pass(8 * time.Minute)
	w.exit(w.running("web", "new"), protocol.Failed, protocol.Other)
	w.failover()
	w.pass(8 * time.Minute)
	w.want("after a failure", w.byCommand("web"), "map[new:2 old:4]")
	w.pass(3 * time.Minute)
	w.want("in the end", w.byCommand("web"), "map[new:6]")
}

func TestNoCanaryTriesARestartOrARollback(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 3, command: old, deploy: {canary: 1}")
	w.put("name: web, command: new")
	for _, verb := range []scheduler.JobVerb{scheduler.Rollback, scheduler.Restart} {
		w.pass(time.Minute)
		w.act(verb, "web")
		w.pass(time.Minute)
		w.want(string(verb), []any{w.byCommand("web"), w.state.Job("web").Deploy.State}, "[map[old:3] deployed]")
	}
}

func TestSystemJobsAndVolumesHaveCanariesToo(t *testing.T) {
	for _, fields := range []string{"name: it, kind: system", "name: it, instances: 3, volumes: [{name: data, size: 10}]"} {
		w := newWorld(t, "r1", "r2", "r3")
		w.put(fields + ", command: old")
		places := w.places("it")
		w.put(fields + ", command: new, deploy: {canary: 1}")
		w.pass(time.Hour)
		w.want(fields, w.byCommand("it"), "map[new:1 old:2]")
		w.act(scheduler.Promote, "it")
		w.pass(time.Minute)
		w.want(fields, []any{w.byCommand("it"), w.places("it")}, []any{"map[new:3]", places})
	}
}
