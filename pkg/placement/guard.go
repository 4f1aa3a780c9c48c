package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	starvedAfter = 30 * time.Second
	reviewEvery  = 5 * time.Second
	// shortestHold is how long an agent is held back at first. A hold lapses so that one endless batch task
	// cannot block the small ones for ever, and the next is longer so that the large task gets its turn.
	shortestHold = 10 * time.Minute
	// maxHopefuls bounds the queues for which one review walks over the agents.
	maxHopefuls = 32
)

// guard keeps a stream of small tasks from starving a large one: it holds back one agent until its batch tasks have ended.
type guard struct {
	queue      *queue // nil if nothing is held
	node       *node
	until      state.Time
	served     bool
	drained    bool // at the last review
	reviewAt   state.Time
	reviewedAt state.Time
	placedAt   state.Time // when any task was last placed
}

// bars reports whether an agent is held back from a shape.
func (g *guard) bars(s *shape, n *node) bool {
	if n != g.node {
		return false
	}
	starved := g.queue.shape
	return s.compareRank(starved) >= 0 && !s.whole.Amounts.Covers(starved.whole.Amounts)
}

func (q *queue) unservedSince() state.Time {
	head, _ := q.tasks.Min()
	return max(since(head), q.servedAt)
}

func (q *queue) starvedAt() state.Time { return q.unservedSince().Add(starvedAfter) }

// expect plans a review for when a queue will have starved.
func (g *guard) expect(q *queue) {
	g.reviewAt = min(g.reviewAt, max(q.starvedAt(), g.reviewedAt.Add(reviewEvery)))
}

// review ends a hold that has served or cannot, and starts one for the first starved queue that it would help.
func (p *Placer) review(now state.Time) {
	g := &p.guard
	if g.queue != nil {
		if p.holdIsUseful(now) {
			g.reviewAt = now.Add(reviewEvery)
			return
		}
		g.queue.servedAt = now
		g.queue, g.node = nil, nil
		p.reconsider()
	}
	g.reviewedAt, g.reviewAt = now, state.Never
	var starved []*queue
	for _, s := range p.wanting.items {
		for _, q := range slices.Concat(s.awake.items, s.blocked.items) {
			// A queue that nothing has overtaken merely waits.
			if g.expect(q); q.starvedAt() <= now && q.unservedSince() < g.placedAt {
				starved = append(starved, q)
			}
		}
	}
	if len(starved) > 0 {
		p.startHold(starved, now)
	}
}

func (p *Placer) holdIsUseful(now state.Time) bool {
	g := &p.guard
	if g.queue.parked() || g.served || now >= g.until || !p.wouldFit(g.queue, g.node, &level{queue: g.queue}, now) {
		return false
	}
	// An agent without batch tasks gets until the next review to send its offer.
	wasDrained := g.drained
	g.drained = !p.runsBatch(g.node)
	return !wasDrained || !g.drained
}

func (p *Placer) runsBatch(n *node) bool {
	return p.state.Usage(n.agent.ID).Batch != resource.Amounts{}
}

func (p *Placer) startHold(starved []*queue, now state.Time) {
	var busy []*node
	for _, n := range p.ordered {
		if n.open && p.runsBatch(n) {
			busy = append(busy, n)
		}
	}
	if busy == nil {
		return
	}
	slices.SortFunc(starved, func(a, b *queue) int {
		return cmp.Or(a.shape.compareRank(b.shape), cmp.Compare(a.starvedAt(), b.starvedAt()), a.shape.compareSize(b.shape), cmp.Compare(a.number, b.number))
	})
	for _, q := range starved[:min(len(starved), maxHopefuls)] {
		n := p.soonestFree(q, busy, now)
		if n == nil {
			q.servedAt = now // so that the next review reaches other queues
			continue
		}
		head, _ := q.tasks.Min()
		p.guard = guard{
			queue: q, node: n, until: now.Add(max(shortestHold, now.Since(since(head)))),
			placedAt: p.guard.placedAt, reviewedAt: now, reviewAt: now.Add(reviewEvery),
		}
		p.stamp++
		return
	}
}

// soonestFree returns the agent that would fit a queue's task and lacks the least for it now, or nil.
func (p *Placer) soonestFree(q *queue, busy []*node, now state.Time) *node {
	var best *node
	var least float64
	need, even := q.shape.whole.Amounts, &level{queue: q}
	for _, n := range busy {
		if !p.wouldFit(q, n, even, now) {
			continue
		}
		lacking, share := need.Minus(p.estimate(n).of(q.shape.revocable)), 0.0
		for _, kind := range resource.Scalars {
			share = max(share, float64(lacking.Of(kind))/float64(max(need.Of(kind), 1)))
		}
		if best == nil || share < least {
			best, least = n, share
		}
	}
	return best
}

// wouldFit reports whether an agent could take a queue's task once Berth's batch tasks there have ended.
func (p *Placer) wouldFit(q *queue, n *node, even *level, now state.Time) bool {
	s := q.shape
	if !s.mayUse(n) || q.taken(n) {
		return false
	}
	if head, _ := q.tasks.Min(); q.patient(head, now) && (!even.even(n) || q.roamer(now) == nil && !p.prefers(q, head, n)) {
		return false
	}
	usage := p.state.Usage(n.agent.ID)
	lasting := usage.Total.Minus(usage.Batch).Plus(n.others)
	return n.size.of(s.revocable).Minus(lasting).Covers(s.whole.Amounts)
}
