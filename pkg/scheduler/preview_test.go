package scheduler_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Every run tries the same cases, unless -rapid.seed names others.
func init() { _ = flag.Set("rapid.seed", "1") }

// rapidTB lets a world fail a property instead of the test.
type rapidTB struct {
	testing.TB
	t *rapid.T
}

func (r rapidTB) Fatal(args ...any)                 { r.t.Fatal(args...) }
func (r rapidTB) Fatalf(format string, args ...any) { r.t.Fatalf(format, args...) }

func drawService(t *rapid.T, name, command string) string {
	one := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	return fmt.Sprintf("name: %s, command: %s, instances: %d, resources: {cpus: %s, mem: 100}, deploy: {deadline: 1000h}, budget: {%s}, placement: {%s}",
		name, command, rapid.IntRange(1, 6).Draw(t, "instances"), one("cpus", "0.5", "1", "2"),
		one("budget", "", "max_surge: 50%", "max_unavailable: 1", "max_unavailable: 1, max_surge: 0", "max_unavailable: 3, max_surge: 0"),
		one("placement", "", "rack_sensitive: true", "agents: separate", "agents: optimistic, rack_sensitive: true", "racks: [r1]", "racks: [r1, r2], agents: optimistic"))
}

// drawWorld returns a cluster at rest, often uneven and often full.
func drawWorld(tb testing.TB, t *rapid.T) *world {
	racks := append([]string{"r1", "r2"}, rapid.SliceOfN(rapid.SampledFrom([]string{"r1", "r2", "r3"}), 0, 4).Draw(t, "racks")...)
	w := newWorld(rapidTB{tb, t}, racks...)
	if rapid.Bool().Draw(t, "uneven") {
		w.do(machines(scheduler.Freeze, rack("r2")))
	}
	for _, name := range []string{"a", "b", "c"}[:rapid.IntRange(1, 3).Draw(t, "services")] {
		w.put(drawService(t, name, "serve"))
	}
	w.pass(time.Minute)
	w.do(machines(scheduler.Activate, rack("r2")))
	w.pass(time.Minute)
	return w
}

// settle lets a command run its course, and returns the launches and kills of one job's tasks.
func (w *world) settle(name string, cmd scheduler.Command) (started, stopped int) {
	seen := map[*process]bool{}
	w.want("what the preview left to store or send", w.core.Take(), (*scheduler.Batch)(nil))
	w.always = func() {
		for _, p := range w.processesOf(name, nil) {
			seen[p] = true
		}
	}
	w.always()
	before := len(seen)
	w.do(cmd)
	w.pass(10 * time.Minute)
	return len(seen) - before, len(seen) - w.alive(name)
}

func (w *world) wantMoves(moves []scheduler.Move) {
	for _, move := range moves {
		if stays := w.processes[move.Task] != nil; stays != (move.Why != nil) {
			w.Fatalf("the preview said %+v, because %+v; whether the task stayed is %t", move, move.Why, stays)
		}
	}
}

func TestAPreviewOfADeployAgreesWithIt(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := drawWorld(t, rt)
		spec := w.spec(drawService(rt, "a", rapid.SampledFrom([]string{"serve", "serve-2"}).Draw(rt, "command")))
		preview := w.ask(scheduler.Query{Put: spec}).Put
		started, stopped := w.settle("a", scheduler.Command{Put: &scheduler.PutJob{Spec: spec}})
		j := w.state.Job("a")
		whole := !j.Deploy.Active() && w.counts("a").Healthy == j.Instances
		if preview.Changed {
			w.want(fmt.Sprintf("whether it came to pass, with %+v", preview), whole, len(preview.Unfit) == 0)
		}
		if whole || !preview.Changed {
			w.want("starts and stops", []int{started, stopped}, []int{preview.Start, preview.Stop})
		}
	})
}

func TestAPreviewOfADrainAgreesWithIt(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := drawWorld(t, rt)
		target := rapid.SampledFrom([]state.Target{rack("r1"), rack("r2"), host("h1"), host("h2")}).Draw(rt, "target")
		moves := w.ask(scheduler.Query{Drain: []state.Target{target}}).Drain
		w.want("tasks named", len(moves), w.state.UsageOf(target).Tasks)
		w.settle("", machines(scheduler.Decommission, target))
		fits := !slices.ContainsFunc(moves, func(m scheduler.Move) bool { return m.Why != nil })
		w.want("whether it emptied", w.state.UsageOf(target).Tasks == 0, fits)
		// Where services compete for too little room, which of them gets it depends on whose task starts first.
		if fits || moves[0].Job == moves[len(moves)-1].Job {
			w.wantMoves(moves)
		}
	})
}

func TestAPreviewOfARebalanceAgreesWithIt(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := drawWorld(t, rt)
		cmd := scheduler.Command{Job: &scheduler.JobAction{Name: "a", Verb: scheduler.Rebalance}}
		answer := w.ask(scheduler.Query{Job: cmd.Job})
		if answer.Refusal != nil {
			w.want("refusal", w.try(cmd).Refusal, answer.Refusal)
			return
		}
		_, stopped := w.settle("a", cmd)
		w.want("stops", stopped, answer.Put.Stop)
		w.wantMoves(answer.Put.Moves)
	})
}
