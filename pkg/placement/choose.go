package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// offerWait is how long a task waits for another offer before it takes an agent that awaits maintenance.
const offerWait = 5 * time.Second

// search is what a queue remembers during one pass.
type search struct {
	placed   int
	level    level
	nextLane int
	sweeps   []sweep // if it is spread over hosts
	stops    []stop
	nextStop int
	noBetter bool // no agent is to be expected in place of those that await maintenance
}

func (ps *pass) searchOf(q *queue) *search {
	if q.search != nil {
		return q.search
	}
	// Jobs start at different racks, or the odd tasks of all would go to the same ones.
	q.search = &search{level: level{queue: q}, nextLane: int(q.number % 1024)}
	ps.searched = append(ps.searched, q)
	if q.wishes != nil {
		q.search.stops = stopsOf(q)
	}
	if q.spreadOverHosts() {
		lanes := ps.handOf(q.shape).lanes
		q.search.sweeps = make([]sweep, len(lanes))
		for i := range lanes {
			q.search.sweeps[i] = newSweep(&lanes[i])
		}
	}
	return q.search
}

// spot is a place for a task, with the loads that rank it.
type spot struct {
	lot                *lot
	executor           *sharedExecutor // one that has a free slot there, or nil
	rackLoad, hostLoad int32
	crowded            bool // its host is ahead of others in its rack
}

func (q *queue) spotOn(l *lot, e *sharedExecutor) spot {
	// Where hosts are compared within racks, the loads of hosts in two racks say nothing of evenness.
	crowded := q.stage.Placement.RackSensitive && q.optimistic() && !q.search.level.hostEven(l.node)
	return spot{l, e, q.rackLoad(l.node.rack), q.hostLoad(l.node), crowded}
}

func (s spot) beats(o spot) bool {
	return o.lot == nil || cmp.Or(
		cmp.Compare(s.rackLoad, o.rackLoad), trueFirst(o.crowded, s.crowded),
		cmp.Compare(s.hostLoad, o.hostLoad), trueFirst(o.lot.lastResort, s.lot.lastResort),
	) < 0
}

// choice is a task with its spot. Its lot is nil if nothing can be placed.
type choice struct {
	spot
	task  *state.Task
	local bool
}

// choose finds a queue's next placement.
func (ps *pass) choose(q *queue) choice {
	if q.wishes != nil {
		if c := ps.chooseLocal(q); c.lot != nil || q.hostsFirst {
			return c
		}
	}
	t := q.roamer(ps.now)
	if t == nil {
		return choice{}
	}
	s := ps.searchOf(q)
	best := q.bestExecutor()
	switch {
	case q.balanced():
		best = ps.leastLoaded(q, best)
		if best.lot != nil && q.patient(t, ps.now) && !s.level.even(best.lot.node) {
			return choice{}
		}
	case best.lot == nil:
		best.lot = ps.deal(q.shape, s.placed)
	}
	if best.lot == nil || best.lot.lastResort && ps.expectsBetter(q, t) {
		return choice{}
	}
	if best.executor == nil {
		best.executor = best.lot.executorFor(q)
	}
	return choice{spot: best, task: t, local: ps.prefers(q, t, best.lot.node)}
}

// expectsBetter reports whether a task should pass over the agents that await maintenance, because another should
// have room and has yet to be offered. Their offers are the ones left over after each pass, and would get most work.
func (ps *pass) expectsBetter(q *queue, t *state.Task) bool {
	s, until := q.shape, since(t).Add(offerWait)
	if q.search.noBetter || ps.now >= until {
		return false
	}
	for n := range s.usable(nil) {
		if len(n.lots) == 0 && !n.awaitsMaintenance(ps.now) && s.couldFit(ps.estimate(n)) && q.search.level.even(n) {
			q.expectsUntil = until
			return true
		}
	}
	q.search.noBetter = true
	return false
}

func (p *Placer) prefers(q *queue, t *state.Task, n *node) bool {
	if q.wishes == nil {
		return false
	}
	name := p.shortName(n.agent.Host)
	return slices.ContainsFunc(q.preferred(t), func(host string) bool { return p.shortName(host) == name })
}

func (q *queue) preferred(t *state.Task) []string {
	if q.ownHosts {
		return inputHosts(t, q.stage)
	}
	return q.stage.Placement.PreferHosts
}

// leastLoaded returns the spot with room in the lightest rack, on the lightest host, unless best is as good.
func (ps *pass) leastLoaded(q *queue, best spot) spot {
	s, lanes := q.search, ps.handOf(q.shape).lanes
	count := len(lanes)
	if q.spreadOverHosts() {
		count = len(s.sweeps)
	}
	for i, first := 0, s.nextLane; i < count; i++ {
		if best.lot != nil && !best.lot.lastResort && s.level.surelyEven(best) {
			break
		}
		at := (first + i) % count
		var l *lot
		if q.spreadOverHosts() {
			l = ps.lightest(q, &s.sweeps[at])
		} else if load := q.rackLoad(lanes[at].rack); best.lot == nil || load <= best.rackLoad {
			l = ps.pick(q.shape, &lanes[at], int(load)%max(depth(count), 2))
		}
		if l == nil {
			continue
		}
		if found := q.spotOn(l, nil); found.beats(best) {
			best, s.nextLane = found, at+1
		}
	}
	return best
}
