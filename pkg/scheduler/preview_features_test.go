package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// drawFeatures returns the fields that all versions of a job have in common.
func drawFeatures(t *rapid.T, name string) string {
	one := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	instances := fmt.Sprint("instances: ", rapid.IntRange(1, 4).Draw(t, "instances"))
	rules := ", placement: {rules: [" + one("rules", "", "{attribute: rack, spread: true}", "{attribute: rack, max_per: 2}", "{attribute: host, unlike: h2}") + "]}"
	return "name: " + name + ", " + one("kind", instances+rules, instances+rules+", volumes: [{name: data, size: 30}]", "kind: system") +
		one("budget", "", ", budget: {max_unavailable: 2}") + ", deploy: {deadline: 1000h" + one("canary", "", ", canary: 1, promote_after: 1s") + "}"
}

func drawVersion(t *rapid.T, features, command string) string {
	return fmt.Sprintf("%s, command: %s, resources: {cpus: %s, mem: 100}", features, command, rapid.SampledFrom([]string{"0.5", "1", "2"}).Draw(t, "cpus"))
}

// drawFeaturedWorld returns a cluster at rest, and the features of its job "a".
func drawFeaturedWorld(tb testing.TB, t *rapid.T) (w *world, features string) {
	w = newWorld(rapidTB{tb, t}, []string{"r1", "r2", "r1", "r3"}[:rapid.IntRange(2, 4).Draw(t, "agents")]...)
	for _, name := range []string{"c", "b", "a"}[rapid.IntRange(0, 2).Draw(t, "jobs"):] {
		features = drawFeatures(t, name)
		w.put(drawVersion(t, features, "serve"))
	}
	if w.pass(time.Minute); w.state.TotalCounts().Pending > 0 {
		t.Skip("which of the tasks that compete for too little room gets it depends on the order of offers")
	}
	return w, features
}

func TestAPreviewOfADeployAgreesWithItWhateverItsFeatures(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w, features := drawFeaturedWorld(t, rt)
		spec := w.spec(drawVersion(rt, features, "serve-2"))
		preview := w.ask(scheduler.Query{Put: spec}).Put
		started, stopped := w.settle("a", scheduler.Command{Put: &scheduler.PutJob{Spec: spec}})
		j := w.state.Job("a")
		whole := !j.Deploy.Active() && w.counts("a").Healthy == j.Instances
		if w.want(fmt.Sprintf("whether it came to pass, with %+v", preview), whole, len(preview.Unfit) == 0); whole {
			w.want("starts and stops", []int{started, stopped}, []int{preview.Start, preview.Stop})
		}
	})
}

func TestAPreviewOfADrainAgreesWithItWhateverItsFeatures(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w, _ := drawFeaturedWorld(t, rt)
		cmd := machines(scheduler.Decommission, rapid.SampledFrom([]state.Target{rack("r1"), rack("r2"), host("h1")}).Draw(rt, "target"))
		cmd.Machine.Volumes = rapid.SampledFrom([]state.VolumePolicy{"", state.StopInPlace, state.AbandonVolumes}).Draw(rt, "volumes")
		moves, volumes := w.ask(scheduler.Query{Drain: cmd.Machine.Targets, Volumes: cmd.Machine.Volumes}).Drain, len(w.volumes())
		w.settle("", cmd)
		fits := !slices.ContainsFunc(moves, func(m scheduler.Move) bool { return m.Why != nil })
		if w.want("whether it emptied", w.state.UsageOf(cmd.Machine.Targets[0]).Tasks == 0, fits); fits {
			abandoned := slices.DeleteFunc(moves, func(m scheduler.Move) bool { return !m.Abandons })
			w.want("new volumes", len(w.volumes())-volumes, len(abandoned))
		}
	})
}
