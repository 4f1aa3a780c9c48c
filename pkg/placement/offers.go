package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// source is where the knowledge of free room comes from.
type source int

const (
	offered source = iota
	estimated
	sources
)

// heldOffer is an offer as it came. It never changes, so snapshots share it.
type heldOffer struct {
	Offer
	serial uint64
	since  state.Time
}

// offer is all that one agent offers to one role, or its estimate. It never grows: another takes its place.
type offer struct {
	free      room // in pool
	gone      bool
	estimated bool // it suits any role
	barsBatch bool // see withoutHopeless
	agent     *agent
	role      string
	pool      resource.Pool
	disks     resource.Disks
	reserved  []state.Reserved               // nil in an estimate
	kept      map[state.TaskID]resource.Pool // taken out of pool for nominated tasks

	// What a pass has put on it:
	tasks     []Assignment
	executors []*sharedExecutor
}

func (o *offer) fits(r *resource.Request) bool {
	return o.free.of(r.Revocable).Covers(r.Amounts) && (len(r.Ports) == 0 || o.pool.HasPorts(*r))
}

func (o *offer) take(r resource.Request) (resource.Pool, []uint16) {
	taken, ports := o.pool.Take(r)
	o.free = roomIn(o.pool)
	return taken, ports
}

func sameRoom(a, b *offer) bool {
	return a.role == b.role && a.free == b.free && slices.Equal(a.disks, b.disks) && slices.Equal(a.pool.PortSet(), b.pool.PortSet())
}

// offerLog is a rack's offers in the order in which they were listed, with some that are gone.
type offerLog struct {
	offers      []*offer
	gone        int
	most        room // covers each offer that is not gone
	compactions int  // each one voids the positions that readers have kept
}

// AddOffer holds an offer, whose agent is in the state.
func (p *Placer) AddOffer(o Offer, now state.Time) {
	p.Rescind(o.ID)
	p.arrived++
	h := &heldOffer{o, p.arrived, now}
	p.held[o.ID], p.heldOn[o.Agent] = h, append(p.heldOn[o.Agent], h)
	p.arrivals.Load(h.serial, h)
	p.touch(o.Agent)
}

// Rescind drops an offer, if it is held.
func (p *Placer) Rescind(id string) {
	h := p.held[id]
	if h == nil {
		return
	}
	delete(p.held, id)
	p.arrivals.Delete(h.serial)
	if p.heldOn[h.Agent] = slices.DeleteFunc(p.heldOn[h.Agent], func(o *heldOffer) bool { return o == h }); len(p.heldOn[h.Agent]) == 0 {
		delete(p.heldOn, h.Agent)
	}
	p.touch(h.Agent)
}

// Release drops the offers that have been held since this time or longer, and returns their IDs.
func (p *Placer) Release(heldSince state.Time) (ids []string) {
	for _, h, ok := p.arrivals.Min(); ok && h.since <= heldSince; _, h, ok = p.arrivals.Min() {
		ids = append(ids, h.ID)
		p.Rescind(h.ID)
	}
	return ids
}

// Held counts the held offers, and says when the oldest arrived: Never if there is none.
func (p *Placer) Held() (offers int, oldest state.Time) {
	if _, h, ok := p.arrivals.Min(); ok {
		return len(p.held), h.since
	}
	return 0, state.Never
}

// useUp drops the held offers that make up an offer, and returns their IDs.
func (p *Placer) useUp(o *offer) (ids []string) {
	for _, h := range slices.Clone(p.heldOn[o.agent.ID]) {
		if h.Role == o.role && !o.estimated {
			ids = append(ids, h.ID)
			p.Rescind(h.ID)
		}
	}
	p.touchHost(o.agent.host)
	return ids
}

// pooled merges an agent's held offers by role.
func (p *Placer) pooled(a *agent) (offers []*offer) {
	for _, h := range p.heldOn[a.ID] {
		i := slices.IndexFunc(offers, func(o *offer) bool { return o.role == h.Role })
		if i < 0 {
			i, offers = len(offers), append(offers, &offer{agent: a, role: h.Role})
		}
		offers[i].pool = resource.Merge(offers[i].pool, h.Pool)
		offers[i].free = roomIn(offers[i].pool)
		offers[i].disks, offers[i].reserved = offers[i].disks.Plus(h.Disks...), mergeReserved(offers[i].reserved, h.Reserved)
	}
	return offers
}

// relist replaces the offers of the touched agents, and wakes the queues that the new ones could help.
// It reports whether an agent has grown.
func (p *Placer) relist(from source) (grown bool) {
	for _, a := range p.touched[from] {
		log, before := &a.rack.offers[from], a.offers[from]
		log.retire(before)
		switch a.touched[from], a.offers[from] = false, nil; {
		case a.closed != eligible:
		case from == offered:
			a.offers[from] = p.pooled(a)
		default:
			a.offers[from] = []*offer{p.estimate(a, nil)}
		}
		for _, o := range a.offers[from] {
			grown = from == offered && a.grow(o) || grown
			log.most, log.offers = log.most.max(o.free), append(log.offers, o)
			if from == p.source {
				p.unannounced = p.unannounced.max(o.free)
				p.wake(a.host.waiters)
				p.wake(a.rack.waiters)
			}
			p.keepRoom(o, nil)
		}
		if !slices.EqualFunc(before, a.offers[from], sameRoom) {
			p.version++
		}
	}
	// Until a pass has come to its end, the classes that it has visited hear of nothing new, or it might never reach the last.
	if p.touched[from] = p.touched[from][:0]; from == p.source && p.unannounced != (room{}) && !p.interrupted {
		p.announce(p.unannounced)
		p.unannounced = room{}
	}
	return grown
}

func (l *offerLog) retire(offers []*offer) {
	for _, o := range offers {
		o.gone = true
	}
	if l.gone += len(offers); l.gone > max(len(l.offers)/2, window) { // a short log is not worth it
		l.offers, l.gone, l.compactions = slices.DeleteFunc(l.offers, func(o *offer) bool { return o.gone }), 0, l.compactions+1
	}
	if l.gone == len(l.offers) {
		l.most = room{}
	}
}
