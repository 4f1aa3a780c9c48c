package placement

import (
	"cmp"
	"math"
	"slices"
)

// window is about how many lots a job's tasks are dealt round: enough that a
// service does not land on one host, and few enough to need few ACCEPT calls.
const window = 32

// hand is the lots that one shape can still use in this pass, rack by rack.
type hand struct {
	lanes      []lane
	lastResort int // how many of the lanes, at the end, hold agents that await maintenance
}

// lane is a shape's progress through one rack's lots.
type lane struct {
	rack       *rack
	lastResort bool
	window     []*lot // they fitted when last tried
	rest       []*lot // not yet tried
}

// handOf returns a shape's hand, which starts at another rack in each pass.
func (ps *pass) handOf(s *shape) *hand {
	if s.hand != nil {
		return s.hand
	}
	s.hand, ps.dealt = &hand{}, append(ps.dealt, s)
	for _, lastResort := range [...]bool{false, true} {
		for i := range s.racks {
			r := s.racks[(i+ps.rotation)%len(s.racks)].rack
			lots := &r.lots
			if lastResort {
				lots = &r.lastResort
			}
			if rest := unseen(lots, s.seen); len(rest) > 0 {
				s.hand.add(lane{rack: r, lastResort: lastResort, rest: rest}, len(s.racks))
			}
		}
	}
	return s.hand
}

func (h *hand) add(l lane, expected int) {
	if h.lanes == nil {
		h.lanes = make([]lane, 0, expected)
	}
	h.lanes = append(h.lanes, l)
	if l.lastResort {
		h.lastResort++
	}
}

func (h *hand) drop(i int) {
	if h.lanes[i].lastResort {
		h.lastResort--
	}
	h.lanes = slices.Delete(h.lanes, i, i+1)
}

// unseen returns the lots after a number, and trims those that are gone off the front.
func unseen(lots *[]*lot, seen uint64) []*lot {
	for len(*lots) > 0 && (*lots)[0].gone {
		*lots = (*lots)[1:]
	}
	if seen == 0 {
		return *lots
	}
	i, _ := slices.BinarySearchFunc(*lots, seen+1, func(l *lot, number uint64) int { return cmp.Compare(l.number, number) })
	return (*lots)[i:]
}

// suits reports whether a lot, of an open agent in a rack that the shape may use, can take one more of it.
func (ps *pass) suits(s *shape, l *lot) bool {
	return !l.gone && l.fits(&s.whole) && s.takesRole(l) && s.filter.hasAttributes(l.node.agent) && !ps.guard.bars(s, l.node)
}

// pick returns the lane's nth lot that suits a shape, counting round if there are fewer, or nil.
func (ps *pass) pick(s *shape, l *lane, nth int) *lot {
	for {
		for ; len(l.window) <= nth && len(l.rest) > 0; l.rest = l.rest[1:] {
			if ps.suits(s, l.rest[0]) {
				l.window = append(l.window, l.rest[0])
			}
		}
		if len(l.window) == 0 {
			return nil
		}
		i := nth % len(l.window)
		if l.window[i].fits(&s.whole) {
			return l.window[i]
		}
		l.window = slices.Delete(l.window, i, i+1)
	}
}

// exhausted reports whether no held lot suits a shape.
func (ps *pass) exhausted(s *shape) bool {
	h := ps.handOf(s)
	for len(h.lanes) > 0 && ps.pick(s, &h.lanes[0], 0) == nil {
		h.drop(0)
	}
	return len(h.lanes) == 0
}

// deal returns the lot for a job's nth task in this pass, or nil. Each job starts at the same lot,
// so that small jobs share a few.
func (ps *pass) deal(s *shape, nth int) *lot {
	for h := ps.handOf(s); len(h.lanes) > 0; {
		racks := min(cmp.Or(len(h.lanes)-h.lastResort, h.lastResort), window)
		if l := ps.pick(s, &h.lanes[nth%racks], nth/racks%depth(racks)); l != nil {
			return l
		}
		h.drop(nth % racks)
	}
	return nil
}

// depth is how many lots of each rack are in the window.
func depth(racks int) int { return (window + racks - 1) / racks }

// sweep is one queue's progress through a lane, for a queue that is spread over hosts.
type sweep struct {
	lots  []*lot
	next  int
	load  int32 // no host with room has less
	above int32 // the least load that was passed over
}

func newSweep(l *lane) sweep {
	lots := l.rest
	if len(l.window) > 0 {
		all := l.rack.lots
		if l.lastResort {
			all = l.rack.lastResort
		}
		lots = unseen(&all, l.window[0].number-1)
	}
	return sweep{lots: lots, above: math.MaxInt32}
}

// lightest returns a lot with room on the host that has the fewest of the queue's tasks, or nil.
func (ps *pass) lightest(q *queue, s *sweep) *lot {
	for {
		for ; s.next < len(s.lots); s.next++ {
			if l := s.lots[s.next]; ps.suits(q.shape, l) {
				load := q.hostLoad(l.node)
				if load <= s.load {
					return l
				}
				s.above = min(s.above, load)
			}
		}
		if q.separate() || s.above == math.MaxInt32 {
			return nil
		}
		s.next, s.load, s.above = 0, s.above, math.MaxInt32
	}
}
