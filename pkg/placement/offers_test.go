package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

func poolOf(amounts resource.Amounts) resource.Pool {
	return resource.NewPool(amounts, resource.Amounts{}, nil)
}

func TestOffersArePooledByAgentAndRole(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, large)
	named := stageOf(size(2, 100), job.Placement{})
	named.Role = "web"
	w.submit("web", 2, named)
	w.offerPool("h0", "web", poolOf(size(1, 100)))
	w.offerPool("h0", "other", poolOf(size(4, 400)))
	w.expect(len(w.place()), 0)
	w.offerPool("h0", "web", poolOf(size(1, 100)))
	l := w.place()[0]
	w.expect([]any{l.Role, l.Offers, len(l.Tasks)}, "[web [o1 o3] 1]")
	w.expectWhy("web", NoOffers, "1 agent is offered to role other, and the job needs role web")
	w.submit("any", 1, small(job.Placement{}))
	w.expect(w.place()[0].Role, "other")
}

func TestRescindedAndReleasedOffersAreNotUsed(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, large)
	for range 4 {
		w.offerPool("h0", "*", poolOf(size(1, 100)))
		w.wait(time.Second)
	}
	w.Rescind("o2")
	w.Rescind("unknown")
	w.expect(w.Release(start+1000), "[o1]")
	w.expect(fmt.Sprint(w.Held()), fmt.Sprint(2, start+2000))
	w.submit("web", 4, small(job.Placement{}))
	l := w.place()[0]
	w.expect([]any{l.Offers, len(l.Tasks)}, "[[o3 o4] 2]")
	w.expect(w.Release(state.Never), "[]")
}

func TestAHeldOfferIsUsedOnlyWhileItsAgentIsOpen(t *testing.T) {
	for name, shut := range map[string]func(*world){
		"frozen":      func(w *world) { w.want(state.HostScope, "h0", state.Freeze) },
		"rack":        func(w *world) { w.want(state.RackScope, "r0", state.Decommission) },
		"maintenance": func(w *world) { w.want(state.MaintenanceScope, "h0", state.Decommission) },
		"missing":     func(w *world) { w.agent("h0", "r0", large, func(a *state.Agent) { a.Liveness = state.Missing }) },
		"deactivated": func(w *world) { w.agent("h0", "r0", large, func(a *state.Agent) { a.Deactivated = true }) },
		"forgotten":   func(w *world) { w.s.Apply(state.Change{Record: w.s.Agent("h0"), Delete: true}); w.AgentsChanged() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.fleet(1, 1, large)
			w.cycle()
			shut(w)
			w.submit("web", 1, small(job.Placement{}))
			w.expect(len(w.place()), 0)
			before := w.Demand(w.now)
			w.expect(before.Waiting, true)
			for intent := range w.s.Snapshot().Intents() {
				w.s.Apply(state.Change{Record: intent, Delete: true})
			}
			w.fleet(1, 1, large)
			w.expect(w.Demand(w.now).Changes > before.Changes, true)
			w.expect(len(w.place()), 1)
		})
	}
}

func TestAnOfferOutranksAnAgentsRecord(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(0.5, 50))
	w.submit("web", 1, small(job.Placement{}))
	w.expect(w.Explain(key("web"), w.now)[0].Reason, InsufficientCPUs)
	w.offerPool("h0", "*", poolOf(large))
	w.expect(len(w.place()), 1)
}

func withExecutor(stage *job.Stage, slots int, overhead resource.Amounts) *job.Stage {
	stage.Executor = &job.Executor{Slots: slots, Resources: job.Resources{CPUs: job.Count(overhead.CPUs), Mem: job.Size(overhead.Mem), Disk: job.Size(overhead.Disk)}}
	return stage
}

// sharing counts the tasks of each executor, in the order of the launches.
func sharing(launches []Launch) []int {
	var counts []int
	index := map[string]int{}
	for _, l := range launches {
		for _, a := range l.Tasks {
			if _, known := index[a.Executor.ID]; !known {
				index[a.Executor.ID], counts = len(counts), append(counts, 0)
			}
			counts[index[a.Executor.ID]]++
		}
	}
	return counts
}

func TestAnExecutorsOverheadIsPaidOnce(t *testing.T) {
	for mem, want := range map[int]string{399: "[]", 400: "[1]", 600: "[2]"} {
		w := newWorld(t)
		w.fleet(1, 1, size(2, mem))
		w.submit("map", 5, withExecutor(stageOf(size(1, 200), job.Placement{}), 8, size(0, 200)), batch)
		w.expect(sharing(w.cycle()), want)
	}
}

func TestAnExecutorHasItsOwnDiskAndPorts(t *testing.T) {
	w := newWorld(t)
	w.agent("diskless", "r", large)
	w.agent("h", "r", large.With(resource.Disk, 10*resource.Unit))
	stage := withExecutor(small(job.Placement{}), 2, resource.Amounts{Disk: 10 * resource.Unit})
	stage.Ports, stage.Executor.Ports = job.Ports{{Host: 31000}}, job.Ports{{}}
	w.submit("map", 2, stage, batch)
	launches := w.cycle()
	a := launches[0].Tasks[0]
	w.expect([]any{w.where("map"), a.Ports, a.Executor.Ports, a.Executor.Takes.Amounts(false)}, "[[0@h] [31000] [31001] 10 MiB disk]")
	w.expect(a.Executor.ID, "shared."+a.Task.ID.String())
}

func TestExecutorsAreFilledBeforeMoreAreStarted(t *testing.T) {
	for want, stage := range map[string]*job.Stage{
		"[8 4]":   small(job.Placement{}),
		"[4 4 4]": small(rackSensitive),
		"[5 7]":   withInputs(small(job.Placement{}), []string{"h1"}, []string{"h2"}, []string{"h1"}, nil, nil, nil, []string{"h2"}, []string{"h2"}, []string{"h2"}, []string{"h2"}, []string{"h2"}, []string{"h2"}),
	} {
		w := newWorld(t)
		w.fleet(9, 3, large)
		w.submit("map", 12, withExecutor(stage, 8, size(0.1, 32)), batch)
		w.expect(sharing(w.cycle()), want)
	}
}
