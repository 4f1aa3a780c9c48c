package placement

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// drawHistory returns a world after some random events. Its executors have no ports, of which estimates do not know.
func drawHistory(t *rapid.T) (*world, []*job.Stage) {
	w := newWorld(t)
	drawFleet(t, w)
	stages := rapid.SliceOfN(rapid.Custom(drawStage), 1, 4).Draw(t, "stages")
	for _, stage := range stages {
		if stage.Executor != nil {
			stage.Executor.Ports = nil
		}
	}
	for range 25 {
		drawAction(t, stages)(w)
		w.place()
	}
	return w, stages
}

func (w *world) placedTasks() []*state.Task {
	return slices.DeleteFunc(slices.Collect(w.s.TasksFrom(state.TaskID{})), func(t *state.Task) bool { return !t.State.Placed() })
}

// settle ends every wait and every hold.
func (w *world) settle() {
	for _, t := range w.pending() {
		w.end(t)
	}
	w.wait(time.Hour)
	w.Demand(w.now)
}

func TestFindRoomAgreesWithPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := drawHistory(t)
		w.cycle()
		w.settle()
		for _, old := range w.placedTasks() {
			c := w.successor(old)
			leaving := rapid.SampledFrom([]*state.Task{old, nil}).Draw(t, "leaving")
			forecast := w.FindRoom(c, leaving, w.now)
			w.expect(w.Check(), nil)
			if leaving != nil {
				w.end(leaving)
			}
			c.Task.ID.Attempt += 1000 // clear of the attempts that the history made
			wasEven := forecast.Agent != nil && w.ideal(c.Task, c.Stage, forecast.Agent)
			w.change(nil, c.Task)
			w.wait(patience)
			w.offer()
			launches := w.Place(w.now, 1)
			if w.expect(launches != nil, forecast.Agent != nil); launches != nil {
				w.expect(w.ideal(c.Task, c.Stage, launches[0].Agent), wasEven)
			} else {
				w.expect(forecast.Why.Reason == w.Explain(old.ID.Job, w.now)[0].Reason || leaving != nil, true)
			}
			w.launch(launches)
			w.settle()
		}
	})
}

func places(launches []Launch) (list []string) {
	for _, l := range launches {
		for _, a := range l.Tasks {
			list = append(list, fmt.Sprint(a.Task.ID, l.Agent.ID, a.Ports))
		}
	}
	return list
}

func TestASnapshotExplainsAndPlacesAsTheOriginalDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, stages := drawHistory(t)
		preview := w.fork()
		for name := range w.stages {
			w.expect(preview.Explain(key(name), w.now), w.Explain(key(name), w.now))
		}
		w.settle()
		preview, twin := w.fork(), w.fork()
		for i, stage := range stages {
			count := rapid.IntRange(1, 6).Draw(t, "count")
			preview.submit(fmt.Sprint("j", i), count, stage, func(t *state.Task) { t.ID.Run = int32(i % 2) })
			twin.submit(fmt.Sprint("j", i), count, stage, func(t *state.Task) { t.ID.Run = int32(i % 2) })
		}
		clear(twin.heldOn)
		w.expect(places(preview.placeOnEstimates()), places(twin.cycle()))

		// From here on it follows changes, and must miss no room.
		for range 15 {
			drawAction(t, stages)(preview)
			for preview.placeOnEstimates() != nil {
			}
			preview.expect(preview.Check(), nil)
			fresh := preview.fork()
			preview.expect(places(fresh.placeOnEstimates()), "[]")
		}
	})
}

func TestNominatedRoomIsNeverTaken(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, stages := drawHistory(t)
		w.cycle()
		w.settle()
		var nominees, killed []*state.Task
		for _, old := range w.placedTasks() {
			// Evenness that is a hard rule can turn against an agent whose room is kept.
			if c := w.successor(old); !old.Leaving() && w.s.Task(c.Task.ID) == nil && c.Stage.Patience != job.Forever {
				if f := w.FindRoom(c, old, w.now); f.Agent != nil {
					nominees, killed = append(nominees, w.killFor(old, f.Agent.ID)), append(killed, old)
				}
			}
		}
		for i, stage := range stages {
			rival := *stage
			rival.Priority = 2
			w.submit(fmt.Sprint("rival", i), 20, &rival)
			w.submit(fmt.Sprint("j", i), 3, stage, func(t *state.Task) { t.ID.Run = int32(i % 2) })
		}
		for _, old := range rapid.Permutation(killed).Draw(t, "order") {
			w.cycle()
			w.end(w.s.Task(old.ID))
			w.wait(patience)
			w.cycle()
			w.expect(w.Check(), nil)
		}
		for _, nominee := range nominees {
			w.ungate(nominee)
			w.wait(patience)
			w.cycle()
			w.expect(w.s.Task(nominee.ID).State, state.Launching)
		}
	})
}

func TestARebalanceEndsEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		for i := range someHosts {
			w.agent(fmt.Sprint("h", i), drawRack(t), size(100, 100_000))
		}
		rules := job.Placement{RackSensitive: rapid.Bool().Draw(t, "racks"), Agents: rapid.SampledFrom([]job.Spread{job.Greedy, job.Optimistic}).Draw(t, "agents")}
		w.crowd("web", rules, rapid.SliceOfN(rapid.IntRange(0, 7), someHosts, someHosts).Draw(t, "counts")...)
		even := func() bool {
			racks, hosts, all := w.countBy("web", rackOf), w.countBy("web", hostOf), w.usable(w.stages["web"])
			return !slices.ContainsFunc(all, func(a *state.Agent) bool {
				return slices.ContainsFunc(all, func(b *state.Agent) bool {
					compared := rules.Agents == job.Optimistic && (!rules.RackSensitive || a.Rack == b.Rack)
					return rules.RackSensitive && racks[a.Rack] > racks[b.Rack]+1 || compared && hosts[a.Host] > hosts[b.Host]+1
				})
			})
		}
		wasEven := even()
		w.expect(w.rebalance("web") == 0, wasEven)
		w.expect(even(), true)
	})
}
