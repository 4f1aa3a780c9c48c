package placement

import (
	"encoding/binary"
	"math"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Try foresees where candidates would go once their patience is over, by placing them on what should
// be free. It returns one forecast for each, in order, and changes nothing.
func (p *Placer) Try(t Trial, now state.Time) []Forecast {
	const later = state.Never - 1
	st := p.state.Snapshot()
	for _, target := range t.Closed {
		st.Apply(state.Change{Record: &state.Intent{Target: target, Want: state.Decommission}})
	}
	for _, task := range t.Leaving {
		released := *task
		released.Released = true
		st.Apply(state.Change{Record: &released, Delete: t.Freed})
	}
	scratch, forecasts := p.Snapshot().Placer(st), make([]Forecast, len(t.Tasks))
	if !t.Apart {
		for i, c := range t.Tasks {
			task := *c.Task
			task.CreatedAt, task.NotBefore = now, 0
			binary.BigEndian.PutUint32(task.ID.Launch[:], uint32(i))
			scratch.Observe(nil, &task, c.Stage)
		}
		for _, l := range scratch.PlaceOnEstimates(later, math.MaxInt) {
			for _, a := range l.Tasks {
				forecasts[binary.BigEndian.Uint32(a.Task.ID.Launch[:])].Agent = l.Agent
				task := *a.Task
				task.State, task.Agent, task.Host, task.Rack, task.Ports = state.Launching, l.Agent.ID, l.Agent.Host, l.Agent.Rack, a.Ports
				if a.Executor != nil {
					task.Executor = a.Executor.ID
				}
				st.Apply(state.Change{Record: &task})
				scratch.Observe(a.Task, &task, a.Stage)
			}
		}
	}
	for i, c := range t.Tasks {
		if forecasts[i].Agent == nil {
			forecasts[i] = scratch.FindRoom(c, nil, now)
		}
	}
	return forecasts
}

// Usable returns the open, live agents that meet a stage's affinity and attributes and are large enough.
func (p *Placer) Usable(stage *job.Stage) (agents []*state.Agent) {
	p.sync(offered)
	c := p.classOf(&state.Task{Need: stage.Need}, stage)
	for _, a := range p.agents {
		if c.mayUse(a) {
			agents = append(agents, a.Agent)
		}
	}
	return agents
}
