package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// window is about how many offers a job's tasks are dealt over: enough that a
// service does not land on one host, and few enough to need few ACCEPT calls.
const window = 32

// progress is what a queue remembers during one pass.
type progress struct {
	pass                       uint64 // its serial number
	placed, nextRack, nextStop int
	noBetter                   bool // no agent is to be expected in place of a last resort
	stops                      []stop
	spreads                    []*spread // all that count its job's tasks
}

// choice is a place for a task. Its offer is nil if there is none.
type choice struct {
	offer    *offer
	executor *sharedExecutor // one that has a free slot there, or nil
	score    score
	task     *state.Task
	local    bool // the task is known to prefer the host
}

func (c choice) beats(o choice) bool { return c.offer != nil && (o.offer == nil || c.score < o.score) }

func (ps *pass) scored(q *queue, o *offer, e *sharedExecutor) choice {
	return choice{offer: o, executor: e, score: q.spread.score(o.agent) + q.class.penalty(o.agent, ps.now)}
}

// choose finds a queue's next task and its place.
func (ps *pass) choose(q *queue) choice {
	if q.progress.pass != ps.serial {
		// Jobs start at different racks, or the odd tasks of all would go to the same ones.
		if q.progress = (progress{pass: ps.serial, nextRack: int(q.serial % 1024), spreads: ps.spreads[spreadKey(q.StageKey)]}); q.locality != nil {
			q.progress.stops = slices.Clone(q.locality.stops)
		}
	}
	if q.nominated != "" { // its own nomination does not count against it
		ps.count(q.spread, q.head(), -1)
		defer ps.count(q.spread, q.head(), 1)
	}
	if c := ps.chooseLocal(q); c.offer != nil || q.hostsFirst {
		return c
	}
	t := q.firstUnbound(ps.now)
	if t == nil {
		return choice{}
	}
	best := ps.bestExecutor(q)
	for _, a := range q.own {
		if c := ps.chooseOn(q, a); c.beats(best) {
			best = c
		}
	}
	// Once its own room is offered, a nominated task waits for no more even place: its instance is down.
	patient := q.patient(t, ps.now) && (best.offer == nil || q.nominated == "" || q.stage.Patience == job.Forever)
	best = ps.bestOffer(q, best)
	if best.offer == nil || !best.score.even() && patient || best.score&onLastResort != 0 && ps.expectsBetter(q, t) {
		return choice{}
	}
	best.task, best.executor = t, cmp.Or(best.executor, best.offer.executorFor(q))
	return best
}

// chooseOn finds a place on one agent. A hold does not keep a task out of its own room.
func (ps *pass) chooseOn(q *queue, a *agent) choice {
	c, offers, own := q.class, a.offers[ps.source], slices.Contains(q.own, a)
	if ps.freed != nil && ps.freed.agent == a {
		offers = []*offer{ps.freed}
	}
	for _, o := range offers {
		e := o.executorFor(q)
		fits := e != nil || ps.suits(c, o) || own && c.mayUse(a) && c.takesRole(o) && resource.Merge(o.pool, o.kept[q.head().ID]).Fits(c.whole)
		if fits && !q.spread.taken(a) {
			return ps.scored(q, o, e)
		}
	}
	return choice{}
}

// bestOffer goes round the racks for an offer that beats the best place so far.
func (ps *pass) bestOffer(q *queue, best choice) choice {
	if best.offer != nil && best.score == 0 {
		return best
	}
	racks, s := ps.offeredRacks(q.class), q.spread
	width := min(max(len(racks), 1), window)
	depth := (window + width - 1) / width
	// Without a rule of spread, each job starts at the same offer, so that small jobs share a few.
	first, nth := q.progress.placed%width, q.progress.placed/width%depth
	if s != nil {
		first, nth = q.progress.nextRack, 0
	}
	for i := 0; i < len(racks) && (best.offer == nil || best.score > 0); i++ {
		var o *offer
		switch r := racks[(first+i)%len(racks)]; {
		case best.offer != nil && best.score <= s.rackScore(r):
		case s == nil || s.byHost():
			o = ps.pick(q.class, s, r, nth)
		default:
			o = ps.pick(q.class, nil, r, int(s.racks[r.index].load)%max(depth, 2))
		}
		if o != nil {
			if c := ps.scored(q, o, nil); c.beats(best) {
				best, q.progress.nextRack = c, first+i+1
			}
		}
	}
	return best
}

// offerWait is how long a task waits for another offer before it takes a last resort.
const offerWait = 5 * time.Second

// expectsBetter reports whether a task should pass over a last resort, because another agent should have room
// and has yet to be offered. The offers of last resorts are the ones left over after each pass, and would get most work.
func (ps *pass) expectsBetter(q *queue, t *state.Task) bool {
	c, until := q.class, since(t).Add(offerWait)
	if ps.source == estimated || q.progress.noBetter || ps.now >= until {
		return false
	}
	for _, a := range ps.agents {
		if ps.effort++; len(a.offers[offered]) == 0 && c.penalty(a, ps.now) == 0 && c.mayUse(a) && !q.spread.taken(a) && q.spread.score(a).even() {
			if ps.relist(estimated); a.ID == q.nominated || ps.suits(c, a.offers[estimated][0]) {
				q.waitsUntil = until
				ps.timers.By(q, until)
				return true
			}
		}
	}
	q.progress.noBetter = true
	return false
}

// offerIndex holds the offers that suited a class or a spread when they were last tried, for one rack and source.
// An offer only shrinks, and is replaced when the load of its host falls, so none that was dropped needs another look.
type offerIndex struct {
	read, compactions int // how far the rack's log has been read
	// buckets[2*n] holds the offers of hosts with load n, and buckets[2*n+1] those that are a last resort.
	// An offer may be in too low a bucket until it is next tried. The buckets before first are empty.
	buckets [][]*offer
	first   int
}

// suits reports whether an offer can take one more task of a class.
func (ps *pass) suits(c *class, o *offer) bool {
	return !o.gone && o.fits(&c.whole) && c.takesRole(o) && c.mayUse(o.agent) && !ps.hold.bars(c, o.agent)
}

// bucketOf returns -1 for an offer that does not suit. The spread is nil unless its rules concern hosts.
func (ps *pass) bucketOf(c *class, s *spread, o *offer) (bucket int) {
	if !ps.suits(c, o) || s.taken(o.agent) {
		return -1
	}
	if s != nil && s.agents == job.Optimistic {
		bucket = 2 * int(s.hosts[o.agent.host].load)
	}
	return bucket + int(c.penalty(o.agent, ps.now))
}

func (x *offerIndex) file(o *offer, bucket int) {
	if bucket >= 0 {
		x.buckets = append(x.buckets, make([][]*offer, max(bucket+1-len(x.buckets), 0))...)
		x.buckets[bucket], x.first = append(x.buckets[bucket], o), min(x.first, bucket)
	}
}

// pick returns the nth of a rack's best offers, counting round if there are fewer, or nil.
// It reads no more of the log than it must.
func (ps *pass) pick(c *class, s *spread, r *rack, nth int) *offer {
	index, log, ideal := &c.offers[ps.source], &r.offers[ps.source], 0
	if ps.effort++; len(log.offers) == log.gone || !c.fits(&log.most) {
		return nil
	}
	if s != nil {
		if index = &s.offers[ps.source]; s.agents == job.Optimistic {
			ideal = 2 * int(s.racks[r.index].hostLevels.least)
		}
	}
	if *index == nil {
		*index = make([]offerIndex, len(ps.racks))
	}
	x := &(*index)[r.index]
	if x.compactions != log.compactions {
		*x = offerIndex{compactions: log.compactions}
	}
	for {
		for ; x.read < len(log.offers) && (ideal >= len(x.buckets) || len(x.buckets[ideal]) <= nth); x.read++ {
			ps.effort += 2
			x.file(log.offers[x.read], ps.bucketOf(c, s, log.offers[x.read]))
		}
		for x.first < len(x.buckets) && len(x.buckets[x.first]) == 0 {
			x.first++
		}
		if x.first == len(x.buckets) {
			return nil
		}
		best := x.buckets[x.first]
		i := nth % len(best)
		o := best[i]
		bucket := ps.bucketOf(c, s, o)
		if 0 <= bucket && bucket <= x.first {
			return o
		}
		best[i], x.buckets[x.first] = best[len(best)-1], best[:len(best)-1]
		x.file(o, bucket)
	}
}

// offeredRacks returns the racks in which a class may find an offer. They start at another rack in each pass.
// If there are any, the first has one that suits.
func (ps *pass) offeredRacks(c *class) []*rack {
	spent := func(r *rack) bool { return ps.pick(c, nil, r, 0) == nil }
	if c.pass != ps.serial && c.racks != nil {
		c.pass, c.offered = ps.serial, c.offered[:0]
		for i := range c.racks {
			if r := c.racks[(ps.rotation+i)%len(c.racks)]; !spent(r) {
				c.offered = append(c.offered, r)
			}
		}
	}
	for len(c.offered) > 0 && spent(c.offered[0]) {
		c.offered = c.offered[1:]
	}
	return c.offered
}
