package placement

import (
	"encoding/binary"
	"maps"
	"math"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// trial is how a scratch placer's world differs from the state.
type trial struct {
	closed  map[state.Target]bool
	leaving map[state.TaskID]bool
	freed   bool
}

// closing returns an intent that stands for the closing of an agent, or nil.
func (t *trial) closing(a *state.Agent) *state.Intent {
	for _, target := range [...]state.Target{{Scope: state.HostScope, Name: a.Host}, {Scope: state.MaintenanceScope, Name: a.Host}, {Scope: state.RackScope, Name: a.Rack}} {
		if t.closed[target] {
			return &state.Intent{Target: target, Want: state.Decommission}
		}
	}
	return nil
}

// Try foresees where candidates would go once their patience is over, by placing them on what should
// be free. It returns one forecast for each, in order, and changes nothing.
func (p *Placer) Try(t Trial, now state.Time) []Forecast {
	const later = state.Never - 1
	scratch := p.scratch(t)
	// Each copy carries its index as its launch ID.
	tasks, queues := make([]state.Task, len(t.Tasks)), make([]*queue, len(t.Tasks))
	for i, c := range t.Tasks {
		tasks[i] = *c.Task
		tasks[i].CreatedAt, tasks[i].NotBefore = now, 0
		binary.BigEndian.PutUint32(tasks[i].ID.Launch[:], uint32(i))
		queues[i] = scratch.enqueue(&tasks[i], c.Stage)
	}
	scratch.sortChanged(now)
	scratch.shelve(now)
	forecasts := make([]Forecast, len(t.Tasks))
	if t.Apart {
		for i, q := range queues {
			forecasts[i].Agent = scratch.anyPlace(q, later)
		}
	} else {
		for _, l := range scratch.run(later, math.MaxInt).used {
			for _, a := range l.tasks {
				forecasts[binary.BigEndian.Uint32(a.Task.ID.Launch[:])].Agent = l.node.agent
			}
		}
	}
	why := map[*queue]Waiting{}
	for i, q := range queues {
		if forecasts[i].Agent != nil {
			continue
		}
		if _, known := why[q]; !known {
			why[q] = scratch.explainQueue(q, later)[0]
		}
		forecasts[i].Why = why[q]
	}
	return forecasts
}

// anyPlace returns an agent with room for a queue's first task, or nil if its rules refuse them all.
func (p *Placer) anyPlace(q *queue, now state.Time) *state.Agent {
	roomy := p.findingFor(q.shape).roomy
	if _, free := p.ownObstacles(q, roomy, now); free {
		return roomy[0].agent
	}
	return nil
}

// scratch returns an empty placer that holds a lot of the estimated free capacity of each open agent.
func (p *Placer) scratch(t Trial) *Placer {
	p.refresh()
	scratch := New(p.state, p.suffix)
	scratch.trial = &trial{closed: map[state.Target]bool{}, leaving: make(map[state.TaskID]bool, len(t.Leaving)), freed: t.Freed}
	for _, target := range t.Closed {
		scratch.trial.closed[target] = true
	}
	returned := map[string][]*state.Task{}
	for _, task := range t.Leaving {
		if scratch.trial.leaving[task.ID] = true; t.Freed && task.State.Placed() {
			returned[task.Agent] = append(returned[task.Agent], task)
		}
	}
	scratch.refresh()
	wantsPorts := false
	for _, c := range t.Tasks {
		wantsPorts = wantsPorts || len(wantedPorts(c.Stage)) > 0
	}
	for _, n := range scratch.ordered {
		if id := n.agent.ID; n.open {
			scratch.addLot(n, p.poolWithout(p.nodes[id], returned[id], wantsPorts)).anyRole = true
		}
	}
	return scratch
}

// poolWithout estimates what an agent would have free without some of its tasks.
func (p *Placer) poolWithout(n *node, tasks []*state.Task, withPorts bool) resource.Pool {
	b, used := n.books, p.state.Usage(n.agent.ID).Total
	b.executors = maps.Clone(b.executors)
	freed := make(map[state.TaskID]bool, len(tasks))
	for _, t := range tasks {
		b.book(t, p.state.Stage(t), -1)
		used, freed[t.ID] = used.Minus(t.Need), true
	}
	var ports resource.PortSet
	if withPorts {
		ports = p.unusedPorts(n, freed)
	}
	return b.unused(n.agent, used, ports)
}
