package machines

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// setAgent stores an agent, and logs its arrival, loss or return. old may be nil.
func (m *Machines) setAgent(old *state.Agent, next state.Agent) {
	step := plan.Put(&next)
	if old == nil || old.Liveness != next.Liveness {
		what := "returned"
		if old == nil {
			what = "joined"
		} else if next.Liveness == state.Missing {
			what = "lost"
		}
		next.Since = m.now()
		step.Put(&state.Event{Type: "agent." + what, Host: next.Host, Rack: next.Rack, Message: fmt.Sprintf("agent %s on %s: %s", next.ID, next.Host, what)})
	}
	m.applier.Apply(step)
}

// setFromStream stores what the stream tells of an agent, which is newer than any survey under way.
func (m *Machines) setFromStream(old *state.Agent, next state.Agent) {
	m.survey.news[next.ID] = m.survey.round
	m.setAgent(old, next)
}

// Offered learns of an agent from its offer.
func (m *Machines) Offered(o *protocol.Offer) {
	old := m.state.Agent(o.Agent)
	if old != nil && old.Liveness == state.Alive && !old.Unheard() && !old.Deactivated && old.Maintenance == o.From.Maintenance {
		return
	}
	next := o.From
	if old != nil {
		next = *old
	} else {
		// An offer shows only what is free. The survey has the totals.
		next.Total, next.Revocable, next.Ports, next.Disks = o.Pool.Amounts(false), o.Pool.Amounts(true), o.Pool.PortSet(), o.Disks
		m.survey.soon()
	}
	next.Liveness, next.UnheardSince, next.Deactivated, next.Maintenance = state.Alive, 0, false, o.From.Maintenance
	m.setFromStream(old, next)
}

// InverseOffered learns of a maintenance window.
func (m *Machines) InverseOffered(e protocol.InverseOffered) {
	if old := m.state.Agent(e.Agent); old != nil && old.Maintenance != e.Window {
		next := *old
		next.Maintenance = e.Window
		m.setFromStream(old, next)
	}
}

// Lost says that the master has given an agent up.
func (m *Machines) Lost(id string) {
	if old := m.state.Agent(id); old != nil && old.Liveness == state.Alive {
		next := *old
		next.Liveness, next.UnheardSince = state.Missing, 0
		m.setFromStream(old, next)
	}
}

// Updated learns what the status of a placed task tells of its agent.
func (m *Machines) Updated(task *state.Task, u *protocol.Update) {
	switch {
	case u.Phase == protocol.Unreachable:
		m.Lost(task.Agent)
	case u.Phase == protocol.Killed && u.Because == protocol.AgentFault:
		m.survey.soon() // Mesos is draining the agent, which only a survey shows
	case !u.Phase.Alive():
	case m.state.Control().Brake.Is(state.Restored):
		m.survey.soon() // it may be adopted, and lack its ports
	default:
		if agent := m.state.Agent(task.Agent); agent == nil || agent.Liveness != state.Alive || agent.Unheard() {
			m.survey.soon()
		}
	}
}
