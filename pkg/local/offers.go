package local

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	// A framework can start on the first offers of a large cluster while the rest are being made.
	offersPerEvent = 128
	// An offer must have at least one of these.
	minMilliCPUs = 10
	minMilliMem  = 32_000
)

// bidder is a role of a connected framework that wants offers.
type bidder struct {
	framework *framework
	role      string
}

type offer struct {
	bidder
	id        string
	agent     *agent
	resources ledger.Bag
}

// filter hides an agent from a bidder while it has no more to offer than was refused.
type filter struct {
	bidder
	refused ledger.Bag
	expiry  *alarm
}

func (c *Cluster) listBidders() {
	c.bidders = nil
	for _, f := range sortedFrameworks(c.frameworks) {
		for _, role := range rolesOf(f.info) {
			if f.stream != nil && !f.suppressed[role] {
				c.bidders = append(c.bidders, bidder{f, role})
			}
		}
	}
}

// touch has the agent looked at in the next allocation.
func (c *Cluster) touch(a *agent) {
	if !a.changed {
		a.changed = true
		c.changed = append(c.changed, a)
	}
	if c.allocation == nil {
		c.allocation = c.agenda.after(c.config.AllocationDelay, c.allocateChanged)
	}
}

func (c *Cluster) allocateChanged() {
	c.agenda.cancel(c.allocation)
	changed := c.changed
	c.changed, c.allocation = nil, nil
	for _, a := range changed {
		a.changed = false
	}
	c.allocate(changed)
}

func (c *Cluster) allocateAll() { c.allocate(c.agents) }

// allocate offers what the agents have free. Bidders take turns to go first.
func (c *Cluster) allocate(agents []*agent) {
	batches := map[*framework][]*pb.Offer{}
	for _, a := range agents {
		if !a.active() {
			continue
		}
		first := a.turn
		for i := range c.bidders {
			b := c.bidders[(first+i)%len(c.bidders)]
			o := c.makeOffer(a, b)
			if o == nil {
				continue
			}
			a.turn = first + 1
			batch := append(batches[b.framework], c.offerMessage(o))
			if len(batch) == offersPerEvent {
				sendOffers(b.framework, batch)
				batch = batch[:0]
			}
			batches[b.framework] = batch
		}
	}
	for f, batch := range batches {
		sendOffers(f, batch)
	}
	c.makeInverseOffers(agents)
}

func sendOffers(f *framework, offers []*pb.Offer) {
	if len(offers) > 0 {
		f.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_OFFERS.Enum(), Offers: &pb.SchedulerEvent_Offers{Offers: offers}})
	}
}

func (c *Cluster) makeOffer(a *agent, b bidder) *offer {
	info := b.framework.info
	if len(a.free) == 0 || a.hasGPUs && !can(info, pb.FrameworkInfo_Capability_GPU_RESOURCES) {
		return nil
	}
	open := a.free.OpenTo(b.role, can(info, pb.FrameworkInfo_Capability_REVOCABLE_RESOURCES))
	if open = c.withinLimits(b.role, open); open.Milli("cpus") < minMilliCPUs && open.Milli("mem") < minMilliMem {
		return nil
	}
	if slices.ContainsFunc(a.filters, func(f *filter) bool { return f.bidder == b && f.refused.Contains(open) }) {
		return nil
	}
	o := &offer{bidder: b, id: c.newID("O"), agent: a, resources: open}
	a.free.Remove(open)
	a.offers = append(a.offers, o)
	c.offers[o.id] = o
	return o
}

func (c *Cluster) offerMessage(o *offer) *pb.Offer {
	a, f := o.agent, o.framework
	message := &pb.Offer{
		Id:             &pb.OfferID{Value: &o.id},
		FrameworkId:    f.info.Id,
		AgentId:        a.info.Id,
		Hostname:       a.info.Hostname,
		Url:            a.url,
		Attributes:     a.info.Attributes,
		Unavailability: a.window,
	}
	if can(f.info, pb.FrameworkInfo_Capability_MULTI_ROLE) {
		message.AllocationInfo = &pb.Resource_AllocationInfo{Role: &o.role}
	}
	message.Resources = c.writer.Resources(o.resources, f.format(message.AllocationInfo.GetRole()))
	for _, e := range a.executors {
		if e.framework == f {
			message.ExecutorIds = append(message.ExecutorIds, e.info.ExecutorId)
		}
	}
	return message
}

// consume ends an offer, and leaves its resources to the caller.
func (c *Cluster) consume(o *offer) {
	delete(c.offers, o.id)
	o.agent.offers = slices.DeleteFunc(o.agent.offers, func(other *offer) bool { return other == o })
}

func (c *Cluster) release(a *agent, resources ledger.Bag) {
	a.free.Add(resources)
	c.touch(a)
	if len(c.limits) > 0 { // the room under a limit is good on any agent
		for _, other := range c.agents {
			c.touch(other)
		}
	}
}

func (c *Cluster) withdraw(o *offer) {
	c.consume(o)
	c.release(o.agent, o.resources)
}

func (c *Cluster) rescind(o *offer) {
	c.withdraw(o)
	o.framework.send(&pb.SchedulerEvent{
		Type:    pb.SchedulerEvent_RESCIND.Enum(),
		Rescind: &pb.SchedulerEvent_Rescind{OfferId: &pb.OfferID{Value: &o.id}},
	})
}

func (c *Cluster) rescindAll(a *agent) {
	for len(a.offers) > 0 {
		c.rescind(a.offers[0])
	}
	c.rescindInverseOffers(a)
}

func (c *Cluster) decline(f *framework, call *pb.SchedulerCall_Decline) {
	for _, id := range call.OfferIds {
		if o := c.offers[id.GetValue()]; o != nil && o.framework == f {
			c.consume(o)
			c.refuse(o, call.Filters)
		}
	}
}

// refuse frees what is left of a consumed offer, behind a filter.
func (c *Cluster) refuse(o *offer, filters *pb.Filters) {
	a, wait := o.agent, refusalTime(filters)
	c.release(a, o.resources)
	if wait == 0 || len(o.resources) == 0 {
		return
	}
	added := &filter{bidder: o.bidder, refused: o.resources}
	added.expiry = c.agenda.after(wait, func() {
		c.dropFilters(a, func(f *filter) bool { return f == added })
		c.touch(a)
	})
	c.dropFilters(a, func(f *filter) bool {
		return f.bidder == added.bidder && f.expiry.at <= added.expiry.at && added.refused.Contains(f.refused)
	})
	a.filters = append(a.filters, added)
}

func refusalTime(filters *pb.Filters) time.Duration {
	if s := filters.GetRefuseSeconds(); s >= 0 {
		return seconds(s)
	}
	return seconds(pb.Default_Filters_RefuseSeconds)
}

func (c *Cluster) dropFilters(a *agent, match func(*filter) bool) {
	a.filters = slices.DeleteFunc(a.filters, func(f *filter) bool {
		if !match(f) {
			return false
		}
		c.agenda.cancel(f.expiry)
		return true
	})
}

// clearFilters clears those of the given roles; no roles means all.
func (c *Cluster) clearFilters(f *framework, roles []string) {
	for _, a := range c.agents {
		c.dropFilters(a, func(old *filter) bool {
			return old.framework == f && (len(roles) == 0 || slices.Contains(roles, old.role))
		})
	}
}

// setSuppressed applies to all roles if none is given. Like Mesos, it ignores a call that names a foreign role.
func (c *Cluster) setSuppressed(f *framework, roles []string, suppressed bool) bool {
	own := rolesOf(f.info)
	if slices.ContainsFunc(roles, func(role string) bool { return !slices.Contains(own, role) }) {
		return false
	}
	for _, role := range own {
		if len(roles) == 0 || slices.Contains(roles, role) {
			f.suppressed[role] = suppressed
		}
	}
	c.listBidders()
	return true
}

func (c *Cluster) revive(f *framework, roles []string) {
	if c.setSuppressed(f, roles, false) {
		c.clearFilters(f, roles)
		c.allocateAll()
	}
}
