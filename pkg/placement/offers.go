package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// stock is the offers that are held.
type stock struct {
	offers   map[string]*heldOffer
	arrivals []*heldOffer // oldest first, with some that are gone
	lots     []*lot       // by number, with some that are gone
	goneLots int
	shelved  int    // how many of lots the racks know
	lastLot  uint64 // the latest number
	noticed  uint64 // the shapes were told of the lots up to this number
}

type heldOffer struct {
	Offer
	since state.Time
	lot   *lot // nil once it is gone
}

// lot is all the offers of one agent to one role. A lot never grows: another takes its place.
type lot struct {
	free    room
	gone    bool
	node    *node
	number  uint64
	role    string
	anyRole bool // in a trial
	offers  []*heldOffer
	pool    resource.Pool

	lastResort bool
	// During a pass:
	tasks     []Assignment
	executors []*sharedExecutor
}

func (l *lot) fits(r *resource.Request) bool {
	return l.free.of(r.Revocable).Covers(r.Amounts) && (len(r.Ports) == 0 || l.pool.HasPorts(*r))
}

func (l *lot) take(r resource.Request) (resource.Pool, []uint16) {
	taken, ports := l.pool.Take(r)
	l.free = roomIn(l.pool)
	return taken, ports
}

// AddOffer holds an offer, whose agent is in the state.
func (p *Placer) AddOffer(o Offer, now state.Time) {
	p.Rescind(o.ID)
	held, n := &heldOffer{Offer: o, since: now}, p.node(o.Agent)
	var pooled []*heldOffer
	if i := slices.IndexFunc(n.lots, func(l *lot) bool { return l.role == o.Role }); i >= 0 {
		pooled = n.lots[i].offers
		p.dropLot(n.lots[i])
	}
	p.poolOffers(n, append(pooled, held))
	p.offers[o.ID], p.arrivals = held, append(p.arrivals, held)
}

func (p *Placer) poolOffers(n *node, offers []*heldOffer) {
	pools := make([]resource.Pool, len(offers))
	for i, o := range offers {
		pools[i] = o.Pool
	}
	l := p.addLot(n, resource.Merge(pools...))
	l.role, l.offers = offers[0].Role, offers
	for _, o := range offers {
		o.lot = l
	}
	// An agent that was learned from one offer may be larger than its record says.
	if n.exceededBy(l) {
		n.grown, p.stale = true, true
	}
}

func (p *Placer) addLot(n *node, pool resource.Pool) *lot {
	p.lastLot++
	p.stamp++
	l := &lot{node: n, number: p.lastLot, pool: pool, free: roomIn(pool)}
	n.lots, p.lots = append(n.lots, l), append(p.lots, l)
	return l
}

func (p *Placer) dropLot(l *lot) {
	l.gone = true
	l.node.lots = slices.DeleteFunc(l.node.lots, func(o *lot) bool { return o == l })
	p.goneLots++
	p.stamp++
	if p.goneLots > len(p.lots)/2 {
		p.lots, p.goneLots = slices.DeleteFunc(p.lots, func(l *lot) bool { return l.gone }), 0
		p.arrivals = slices.DeleteFunc(p.arrivals, func(o *heldOffer) bool { return o.lot == nil })
		p.unshelve()
	}
}

// useUp drops a lot with its offers, and returns their IDs.
func (p *Placer) useUp(l *lot) []string {
	ids := make([]string, len(l.offers))
	for i, o := range l.offers {
		ids[i], o.lot = o.ID, nil
		delete(p.offers, o.ID)
	}
	p.dropLot(l)
	return ids
}

// Rescind drops an offer, if it is held.
func (p *Placer) Rescind(id string) {
	o := p.offers[id]
	if o == nil {
		return
	}
	l := o.lot
	o.lot = nil
	delete(p.offers, id)
	p.dropLot(l)
	if rest := slices.DeleteFunc(l.offers, func(other *heldOffer) bool { return other == o }); len(rest) > 0 {
		p.poolOffers(l.node, rest)
	}
}

// Release drops the offers that have been held since this time or longer, and returns their IDs.
func (p *Placer) Release(heldSince state.Time) []string {
	var ids []string
	for o := p.oldest(); o != nil && o.since <= heldSince; o = p.oldest() {
		ids = append(ids, o.ID)
		p.Rescind(o.ID)
	}
	return ids
}

// Held counts the held offers, and says when the oldest arrived: Never if there is none.
func (p *Placer) Held() (offers int, oldest state.Time) {
	if o := p.oldest(); o != nil {
		return len(p.offers), o.since
	}
	return 0, state.Never
}

func (s *stock) oldest() *heldOffer {
	for ; len(s.arrivals) > 0; s.arrivals = s.arrivals[1:] {
		if s.arrivals[0].lot != nil {
			return s.arrivals[0]
		}
	}
	return nil
}

func (p *Placer) unshelve() {
	p.shelved = 0
	for _, r := range p.racks {
		r.lots, r.lastResort = nil, nil
	}
}

// shelve hands the lots of open agents to their racks, and announces those that are new.
func (p *Placer) shelve(now state.Time) {
	var fresh []*lot
	for _, l := range p.lots[p.shelved:] {
		if l.gone || !l.node.open {
			continue
		}
		r := l.node.rack
		if l.lastResort = l.node.awaitsMaintenance(now); l.lastResort {
			r.lastResort = append(r.lastResort, l)
		} else {
			r.lots = append(r.lots, l)
		}
		if l.number > p.noticed {
			fresh = append(fresh, l)
		}
	}
	p.shelved, p.noticed = len(p.lots), p.lastLot
	if fresh != nil && p.wanting.Len() > 0 {
		p.announce(fresh)
	}
}

// announce stirs the shapes and wakes the queues that new lots may fit.
func (p *Placer) announce(lots []*lot) {
	var roomiest room
	byRack := map[*rack]room{}
	for _, l := range lots {
		roomiest = roomiest.max(l.free)
		p.notify(l.node.waitlist, &l.free)
		if r := l.node.rack; len(r.waitlist) > 0 {
			byRack[r] = byRack[r].max(l.free)
		}
	}
	for r, free := range byRack {
		p.notify(r.waitlist, &free)
	}
	for _, s := range p.wanting.items {
		if !s.couldFit(&roomiest) {
			continue
		}
		if p.notify(s.waitlist, &roomiest); s.awake.Len() > 0 {
			p.stirred.add(s)
		}
	}
}
