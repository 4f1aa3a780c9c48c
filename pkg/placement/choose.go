package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// window is about how many offers a job's tasks are dealt over: enough that a
// service does not land on one host, and few enough to need few ACCEPT calls.
const window = 32

// progress is what a queue remembers during one pass.
type progress struct {
	pass                                 uint64 // its serial number
	placed, nextRack, nextCell, nextStop int
	noBetter                             bool // no agent is to be expected in place of a last resort
	stops                                []stop
	spreads                              []*spread // all that count its job's tasks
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
	if q.spread != nil && ps.isNominee(q.head()) { // its own nomination does not count against it
		ps.count(q.spread, q.head(), -1)
		defer ps.count(q.spread, q.head(), 1)
	}
	if q.pinned {
		return ps.choosePinned(q)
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
	c, own := q.class, slices.Contains(q.own, a)
	for _, o := range ps.offersOn(a) {
		e := o.executorFor(q)
		fits := e != nil || ps.suits(c, o)
		if !fits && own && c.mayUse(a) && c.takesRole(o) {
			pool := o.poolFor(q.head())
			fits = pool.Fits(c.whole) && c.canReserve(pool, o)
		}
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
	if s == nil {
		// Each job starts at the same offer, so that small jobs share a few.
		first, nth := q.progress.placed%width, q.progress.placed/width%depth
		for i := 0; i < len(racks) && (best.offer == nil || best.score > 0); i++ {
			if o := ps.pick(q.class, nil, racks[(first+i)%len(racks)], nil, nth); o != nil {
				if c := ps.scored(q, o, nil); c.beats(best) {
					best = c
				}
			}
		}
		return best
	}
	first, firstCell := q.progress.nextRack, q.progress.nextCell
	for i := range racks {
		cells := s.cells[racks[(first+i)%len(racks)].index]
		for j := range cells {
			if c := ps.chooseIn(q, cells[(firstCell+j)%len(cells)], best, depth); c.beats(best) {
				best, q.progress.nextRack, q.progress.nextCell = c, first+i+1, firstCell+j+1
			}
			if best.offer != nil && best.score == 0 {
				return best
			}
		}
	}
	return best
}

// chooseIn finds a place in one cell, unless none there can beat the best so far.
func (ps *pass) chooseIn(q *queue, in *cell, best choice, depth int) choice {
	s, nth := q.spread, 0
	if best.offer != nil && best.score <= s.cellScore(in) || s.limitReached(in) >= 0 {
		return choice{}
	}
	if !s.byHost() {
		nth = int(s.loads[in.domain].load) % max(depth, 2)
	}
	if !s.hasOwnIndex() {
		s = nil
	}
	if o := ps.pick(q.class, s, in.rack, in, nth); o != nil {
		return ps.scored(q, o, nil)
	}
	return choice{}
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
