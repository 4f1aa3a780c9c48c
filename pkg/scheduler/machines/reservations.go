package machines

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Mesos tells nobody whether RESERVE, CREATE, DESTROY or UNRESERVE worked, a pair of them may half succeed, and an agent that
// restarts can undo one that the master has applied. So Berth counts on none. Every reservation carries its ID in a label,
// and each survey brings the records in line with what the master lists. What has no record gets one, and its data is kept.

// destroyedKept is how long a volume that comes back is destroyed again. After that it is kept, like any that has no record.
const destroyedKept = deadAgentKept

// VolumeEvent returns the log entry for something that happens to a reservation's volumes.
func VolumeEvent(r *state.Reservation, what, message string) *state.Event {
	return &state.Event{
		Type: "volume." + what, Job: r.ID.Job, Host: r.Host, Rack: r.Rack,
		Message: fmt.Sprintf("the volumes of instance %d on %s %s", r.ID.Instance, r.Host, message),
	}
}

// reservationChanged makes the surveys that are under way out of date for a reservation.
func (m *Machines) reservationChanged(id state.ReservationID) {
	m.survey.reservationNews[id] = m.survey.round
}

func (m *Machines) outdatedFor(round uint64, id state.ReservationID) bool {
	changedIn, changed := m.survey.reservationNews[id]
	return changed && changedIn >= round
}

func (m *Machines) noteReservations(round uint64, agent *protocol.SurveyedAgent) {
	if len(agent.Reserved) == 0 && !m.state.HasReservations() {
		return
	}
	listed := make(map[state.ReservationID]bool, len(agent.Reserved))
	for _, found := range agent.Reserved {
		if listed[found.ID] = true; !m.outdatedFor(round, found.ID) {
			m.noteReserved(found, &agent.Agent)
		}
	}
	for _, r := range slices.Collect(m.state.AgentReservations(agent.ID)) {
		if !listed[r.ID] && !m.outdatedFor(round, r.ID) && m.state.UserOf(r) == nil {
			m.noteNotReserved(r)
		}
	}
	m.inheritReservations(round, &agent.Agent)
}

// inheritReservations gives a host's new agent the records that are left on its dead ones, since it has whatever the host still does.
func (m *Machines) inheritReservations(round uint64, agent *state.Agent) {
	for _, earlier := range slices.Collect(m.state.AgentsOf(state.Target{Scope: state.HostScope, Name: agent.Host})) {
		for _, r := range slices.Collect(m.state.AgentReservations(earlier.ID)) {
			if earlier.Liveness != state.Alive && !m.outdatedFor(round, r.ID) && m.state.FindAgent(agent.Host).ID == agent.ID {
				next := *r
				next.Agent, next.Rack = agent.ID, agent.Rack
				m.applier.Put(&next)
				m.survey.soon()
			}
		}
	}
}

func (m *Machines) noteReserved(found state.Reserved, agent *state.Agent) {
	old := m.state.Reservation(found.ID)
	if old == nil || old.Volumes == nil && len(found.Named()) > 0 {
		m.adoptReserved(found, agent)
		return
	}
	next, step := *old, plan.Step{}
	next.Agent, next.Host, next.Rack, next.Amounts, next.Missing = agent.ID, agent.Host, agent.Rack, found.Amounts, false
	switch {
	case old.Phase == state.Destroyed:
		next = *next.In(state.Destroying, m.now())
	case !old.Kept() || found.HasAll(old.Volumes) || m.state.UserOf(old) != nil:
	case !old.Confirmed: // the CREATE failed, and what is left holds no data
		next = *next.In(state.Destroying, m.now())
		next.Volumes = nil
	case !old.Missing:
		step.Put(VolumeEvent(old, "missing", "are no longer there"))
		fallthrough
	default:
		next.Missing = true
	}
	if !reflect.DeepEqual(&next, old) {
		step.Put(&next)
		m.applier.Apply(step)
	}
}

// adoptReserved stores a reservation that has no record, as after a restore. Of an instance's reservations, the latest is current.
func (m *Machines) adoptReserved(found state.Reserved, agent *state.Agent) {
	r := &state.Reservation{Reserved: found, Agent: agent.ID, Host: agent.Host, Rack: agent.Rack, Confirmed: true}
	if r.Volumes = found.Named(); len(r.Volumes) == 0 {
		r.Volumes, r.Confirmed = nil, false
		m.applier.Put(r.In(state.Destroying, m.now()))
		return
	}
	step, phase := plan.Put(VolumeEvent(r, "adopted", "were not in the store, and are kept")), state.Current
	if rival := m.state.CurrentReservation(r.ID.Job, r.ID.Instance); rival != nil && rival.Label >= r.Label {
		phase = state.Abandoned
	} else if rival != nil {
		step.Put(rival.In(state.Abandoned, m.now()))
	}
	step.Put(r.In(phase, m.now()))
	m.applier.Apply(step)
}

// noteNotReserved follows a reservation of which its registered agent has nothing.
func (m *Machines) noteNotReserved(r *state.Reservation) {
	switch {
	case r.Phase == state.Destroyed:
	case r.Phase == state.Destroying && r.Volumes != nil:
		m.applier.Put(r.In(state.Destroyed, m.now()), VolumeEvent(r, "destroyed", "are destroyed"))
	case !r.Confirmed:
		m.applier.Apply(plan.Delete(r))
	case !r.Missing:
		next := *r
		next.Missing = true
		m.applier.Put(&next, VolumeEvent(r, "missing", "are no longer there"))
	}
}

// pruneReservations ends the records of what is destroyed, or was to be on an agent whose death is confirmed.
func (m *Machines) pruneReservations() {
	for _, r := range slices.Collect(m.state.Reservations(state.ReservationID{})) {
		agent := m.state.Agent(r.Agent)
		gone := agent == nil || agent.Liveness == state.Gone
		switch {
		case r.Phase == state.Destroyed && m.now() >= r.Since.Add(destroyedKept), r.Volumes == nil && gone:
			m.applier.Apply(plan.Delete(r))
		case r.Phase == state.Destroying && gone:
			m.applier.Put(r.In(state.Destroyed, m.now()), VolumeEvent(r, "destroyed", "are written off, because that host is gone"))
		}
	}
}
