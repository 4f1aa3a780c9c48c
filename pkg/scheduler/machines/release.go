package machines

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// releaseRepeat is how soon a release is tried again. One that Mesos refuses must not use up every offer of its agent.
const releaseRepeat = 10 * time.Second

// releases follows the reservations that hold more than is wanted. Mesos takes resources back only through an offer of them.
type releases struct {
	counted bool // pending is up to date
	pending int  // on agents that are alive
	changes uint64
	triedAt map[state.ReservationID]state.Time
}

func hasExcess(r *state.Reservation) bool {
	return r.Phase == state.Destroying || r.Kept() && !r.Missing && !r.Wanted.Covers(r.Amounts)
}

// OffersWanted reports whether something waits to be released. The number grows whenever more does.
func (m *Machines) OffersWanted() (wanted bool, changes uint64) {
	x := &m.releases
	if !x.counted {
		x.counted, x.pending = true, 0
		for r := range m.state.Reservations(state.ReservationID{}) {
			if !hasExcess(r) {
				delete(x.triedAt, r.ID)
			} else if agent := m.state.Agent(r.Agent); agent != nil && agent.Liveness == state.Alive {
				x.pending++
			}
		}
	}
	return x.pending > 0, x.changes
}

// Release gives back what an offer holds of such reservations, and reports whether that has used the offer up.
func (m *Machines) Release(o *protocol.Offer) bool {
	call := protocol.Release{Offer: o.ID, Agent: o.Agent}
	for _, offered := range o.Reserved {
		r := m.state.Reservation(offered.ID)
		if r != nil && r.Phase == state.Destroyed {
			r = r.In(state.Destroying, m.now())
			m.applier.Put(r)
		}
		switch {
		case r == nil && len(offered.Named()) > 0:
			m.adoptReserved(offered, m.state.Agent(o.Agent))
			m.survey.soon()
		case r == nil || r.Agent != o.Agent || r.Missing && offered.HasAll(r.Volumes):
			m.survey.soon()
		case hasExcess(r) && m.now() >= m.releases.triedAt[r.ID].Add(releaseRepeat):
			if excess := excessOf(r, offered); len(excess.Volumes) > 0 || excess.Amounts != (resource.Amounts{}) {
				call.Reserved = append(call.Reserved, excess)
			}
		}
	}
	if call.Reserved == nil || !m.applier.Call(call) {
		return false
	}
	for _, excess := range call.Reserved {
		next := *m.state.Reservation(excess.ID)
		next.Amounts, m.releases.triedAt[excess.ID] = next.Amounts.Minus(excess.Amounts), m.now()
		m.applier.Put(&next)
	}
	m.survey.at = min(m.survey.at, m.now().Add(surveyGap))
	return true
}

// excessOf returns the share of what is offered that a reservation should not have. It names no volume that the record does not.
func excessOf(r *state.Reservation, offered state.Reserved) state.Reserved {
	if r.Kept() {
		offered.Amounts, offered.Volumes = offered.Amounts.Min(r.Amounts.Minus(r.Wanted)), nil
	}
	offered.Volumes = slices.DeleteFunc(slices.Clone(offered.Volumes), func(v state.Volume) bool { return v.Name != "" && !slices.Contains(r.Volumes, v) })
	return offered
}
