package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

type offer struct {
	id    string
	agent *agent
	goods goods
	spent bool // a launch has named it
}

// filter hides an agent's resources for as long as no more than these are free.
type filter struct {
	goods goods
	until time.Duration
}

func (m *master) clearFilters() {
	for _, a := range m.agents {
		a.filters = nil
	}
}

func (m *master) allocateSoon() {
	if !m.allocating {
		m.allocating = true
		m.after(m.upTo(pick(m.world, 10*time.Millisecond, time.Second)), m.allocate)
	}
}

func (m *master) allocate() {
	if m.allocating = false; m.stream == nil || m.suppressed {
		return
	}
	var offers []protocol.Offer
	for _, i := range m.random.Perm(len(m.agents)) {
		if o := m.agents[i].makeOffer(); o != nil {
			m.offers[o.id] = o
			offers = append(offers, protocol.Offer{Offer: placement.Offer{ID: o.id, Agent: o.agent.id, Role: "berth", Pool: o.goods.pool()}, From: o.agent.describe()})
		}
	}
	for len(offers) > 0 {
		n := pick(m.world, len(offers), len(offers), 1+m.random.IntN(len(offers)))
		m.tell(protocol.Offered{Offers: offers[:n]})
		offers = offers[n:]
	}
}

func (a *agent) makeOffer() *offer {
	if a.standing != registered || a.inactive || a.draining {
		return nil
	}
	free := a.host.total.minus(a.used())
	for _, o := range a.offers {
		free = free.minus(o.goods)
	}
	if free == (goods{}) || slices.ContainsFunc(a.filters, func(f filter) bool { return f.until > a.now && f.goods.covers(free) }) {
		return nil
	}
	o := &offer{id: "o" + strconv.Itoa(len(a.master.offers)), agent: a, goods: free}
	a.offers = append(a.offers, o)
	return o
}

func (a *agent) rescindOffers() {
	for _, o := range a.offers {
		a.master.tell(protocol.Rescinded{Offer: o.id})
	}
	a.offers = nil
}

// useUp ends an offer, and returns it if it was outstanding.
func (m *master) useUp(id string) *offer {
	o := m.offers[id]
	at := slices.Index(o.agent.offers, o)
	if at < 0 {
		return nil
	}
	o.agent.offers = slices.Delete(o.agent.offers, at, at+1)
	m.allocateSoon()
	return o
}

func (m *master) decline(call protocol.Decline) {
	for _, id := range call.Offers {
		if o := m.useUp(id); o != nil {
			o.agent.filters = append(o.agent.filters, filter{o.goods, m.now + call.Refuse})
		}
	}
	m.after(call.Refuse, m.allocateSoon)
}

// accept uses the offers up even if the launch is then lost or refused.
func (m *master) accept(call protocol.Launch) {
	valid := true
	for _, id := range call.Offers {
		valid = m.useUp(id) != nil && valid
	}
	if m.happens(callLost) {
		return
	}
	a := m.byID[call.Agent.ID]
	for _, assignment := range call.Tasks {
		if valid {
			a.launch(assignment)
		} else {
			m.coverage["launches on dead offers"]++
			m.mention(&protocol.Update{Task: assignment.Task.ID.String(), Agent: a.id, Phase: protocol.Dropped, Because: protocol.InvalidOffers})
		}
	}
}
