package sim

import (
	"slices"
	"strconv"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

type offer struct {
	id    string
	agent *agent
	holdings
	spent bool // a launch has named it
}

// filter hides an agent's resources for as long as no more than these are free.
type filter struct {
	holdings
	until time.Duration
}

func (m *master) clearFilters() {
	for _, a := range m.agents {
		a.filters, a.inverseFilter = nil, 0
	}
}

func (m *master) allocateSoon() {
	if !m.allocating {
		m.allocating = true
		m.after(m.upTo(pick(m.world, 10*time.Millisecond, time.Second)), m.allocate)
	}
}

func (m *master) allocate() {
	if m.allocating = false; m.subscriber == nil {
		return
	}
	for _, a := range m.agents {
		a.makeInverseOffer()
	}
	if m.suppressed {
		return
	}
	var offers []*pb.Offer
	for _, i := range m.random.Perm(len(m.agents)) {
		if o := m.agents[i].makeOffer(); o != nil {
			offers = append(offers, o)
		}
	}
	for len(offers) > 0 {
		n := pick(m.world, len(offers), len(offers), 1+m.random.IntN(len(offers)))
		m.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_OFFERS.Enum(), Offers: &pb.SchedulerEvent_Offers{Offers: offers[:n]}})
		offers = offers[n:]
	}
}

func (a *agent) makeOffer() *pb.Offer {
	if a.state != registered || a.inactive || a.draining {
		return nil
	}
	free := a.host.total
	free.take(a.used)
	for _, o := range a.offers {
		free.take(o.holdings)
	}
	a.filters = slices.DeleteFunc(a.filters, func(f filter) bool { return f.until <= a.now })
	if free.empty() || slices.ContainsFunc(a.filters, func(f filter) bool { return f.covers(free) }) {
		return nil
	}
	o := &offer{id: "o" + strconv.Itoa(len(a.master.offers)), agent: a, holdings: free}
	a.offers, a.master.offers[o.id] = append(a.offers, o), o
	return &pb.Offer{
		Id: &pb.OfferID{Value: &o.id}, FrameworkId: a.master.framework.Id, AgentId: a.info.Id, Hostname: a.info.Hostname, Url: a.url,
		Attributes: a.info.Attributes, Resources: a.master.holdingMessages(free, allocation), AllocationInfo: allocation, Unavailability: a.host.window,
	}
}

func (a *agent) rescindOffers() {
	for _, o := range a.offers {
		a.master.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_RESCIND.Enum(), Rescind: &pb.SchedulerEvent_Rescind{OfferId: &pb.OfferID{Value: &o.id}}})
	}
	if a.inverseOffer != "" {
		rescind := &pb.SchedulerEvent_RescindInverseOffer{InverseOfferId: &pb.OfferID{Value: &a.inverseOffer}}
		a.master.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_RESCIND_INVERSE_OFFER.Enum(), RescindInverseOffer: rescind})
	}
	a.offers, a.inverseOffer = nil, ""
}

// makeInverseOffer asks for an agent that has a maintenance window, and on which the framework holds something.
func (a *agent) makeInverseOffer() {
	if a.host.window == nil || a.state != registered || a.inverseOffer != "" || a.now < a.inverseFilter || a.used.empty() {
		return
	}
	a.inverseOffer = "i" + strconv.Itoa(a.nextSerial())
	a.checker.inverseOffers[a.inverseOffer] = a
	inverse := &pb.InverseOffer{Id: &pb.OfferID{Value: &a.inverseOffer}, FrameworkId: a.master.framework.Id, AgentId: a.info.Id, Unavailability: a.host.window}
	a.master.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_INVERSE_OFFERS.Enum(), InverseOffers: &pb.SchedulerEvent_InverseOffers{InverseOffers: []*pb.InverseOffer{inverse}}})
}

func (m *master) answerInverse(ids []*pb.OfferID, filters *pb.Filters) {
	for _, id := range ids {
		if a := m.checker.inverseOffers[id.GetValue()]; a.inverseOffer == id.GetValue() {
			a.inverseOffer, a.inverseFilter = "", m.now+duration(filters.GetRefuseSeconds())
			m.after(a.inverseFilter-m.now, m.allocateSoon)
		}
	}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// useUp ends an offer, and returns it if it was outstanding.
func (m *master) useUp(id *pb.OfferID) *offer {
	o := m.offers[id.GetValue()]
	at := slices.Index(o.agent.offers, o)
	if at < 0 {
		return nil
	}
	o.agent.offers = slices.Delete(o.agent.offers, at, at+1)
	m.allocateSoon()
	return o
}

func (m *master) decline(call *pb.SchedulerCall_Decline) {
	refuse := duration(call.Filters.GetRefuseSeconds())
	for _, id := range call.OfferIds {
		if o := m.useUp(id); o != nil {
			o.agent.filters = append(o.agent.filters, filter{o.holdings, m.now + refuse})
		}
	}
	m.after(refuse, m.allocateSoon)
}
