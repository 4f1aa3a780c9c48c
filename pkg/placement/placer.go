package placement

import (
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Placer holds the waiting tasks and the offers, and matches them.
//
// Like tasks of one stage wait in a queue, and the queues that fit the same offers share a shape.
// A queue is parked while no offer could help it, blocked while its own rules refuse the held
// offers, and otherwise awake. A shape is looked at only when it has been stirred by news.
type Placer struct {
	state *state.State
	cluster
	stock

	jobs   map[state.JobKey]*owner
	groups map[groupKey]*group
	shapes map[shapeKey]*shape

	queues  roster[*queue]
	changed roster[*queue] // to be sorted into parked and awake again
	timers  ranking[*queue]
	wanting roster[*shape] // with a queue that is not parked
	stirred roster[*shape]
	guard   guard

	round    uint64 // the latest turn that was served
	made     uint64 // counts the queues
	changes  uint64
	stamp    uint64 // grows with whatever could change an explanation
	findings findings
	trial    *trial // nil in the real placer
}

// Demand says whether offers are wanted, and when to place again.
type Demand struct {
	// Waiting is set if a task is past its backoff and some open agent could take it, given room.
	Waiting bool
	// Changes grows whenever offers that were declined may have become useful.
	Changes uint64
	// More is set if Place stopped at its limit, or has news to look at.
	More bool
	// Wake is the next backoff, patience or starvation deadline, or Never.
	Wake state.Time
}

// New returns a placer that reads s, which its owner changes in place between calls.
// It knows of no task until Observe tells it. The suffix may be left out of preferred hosts.
func New(s *state.State, hostSuffix string) *Placer {
	return &Placer{
		state:   s,
		cluster: newCluster(hostSuffix),
		stock:   stock{offers: map[string]*heldOffer{}},
		jobs:    map[state.JobKey]*owner{},
		groups:  map[groupKey]*group{},
		shapes:  map[shapeKey]*shape{},
		queues:  roster[*queue]{position: func(q *queue) *int { return &q.inQueues }},
		changed: roster[*queue]{position: func(q *queue) *int { return &q.inChanged }},
		timers:  newRanking(func(q *queue) *int { return &q.inTimers }, func(a, b *queue) bool { return a.wakeAt < b.wakeAt }),
		wanting: roster[*shape]{position: func(s *shape) *int { return &s.inWanting }},
		stirred: roster[*shape]{position: func(s *shape) *int { return &s.inStirred }},
		guard:   guard{reviewAt: state.Never},
	}
}

// Observe reports a change of a task, after it was applied to the state. Either record may be nil.
func (p *Placer) Observe(old, now *state.Task, stage *job.Stage) {
	if old != nil && old.State == state.Pending {
		p.dequeue(old)
	}
	if now != nil && now.State == state.Pending && stage != nil {
		p.enqueue(now, stage)
	}
	was, is := old != nil && old.State.Placed(), now != nil && now.State.Placed()
	moved := was != is || was && (old.Agent != now.Agent || old.Need != now.Need)
	if was && moved {
		p.account(old, stage, -1)
	}
	if is && moved {
		p.account(now, stage, 1)
	}
	if moved || was && old.Leaving() != now.Leaving() {
		p.recount(old, now)
	}
}

// Demand says what the placer wants at this time.
func (p *Placer) Demand(now state.Time) Demand {
	p.update(now)
	d := Demand{Waiting: p.wanting.Len() > 0, Changes: p.changes, Wake: state.Never}
	d.More = len(p.offers) > 0 && p.stirred.Len() > 0
	if d.Waiting {
		d.Wake = p.guard.reviewAt
	}
	if p.timers.Len() > 0 {
		d.Wake = min(d.Wake, p.timers.top().wakeAt)
	}
	return d
}

// update takes in what has happened since the last call.
func (p *Placer) update(now state.Time) {
	p.refresh()
	for p.timers.Len() > 0 && p.timers.top().wakeAt <= now {
		q := p.timers.top()
		p.timers.remove(q)
		p.changed.add(q)
		p.changes++
	}
	p.sortChanged(now)
	if now >= p.guard.reviewAt {
		p.review(now)
		p.sortChanged(now)
	}
	p.shelve(now)
}

// reconsider makes every queue look at every held offer again.
func (p *Placer) reconsider() {
	p.changes++
	p.stamp++
	for _, q := range p.queues.items {
		q.shape.seen = 0
		p.changed.add(q)
	}
}

// sortChanged parks or wakes each queue that has news.
func (p *Placer) sortChanged(now state.Time) {
	for p.changed.Len() > 0 {
		q := p.changed.Pop().(*queue)
		p.prepare(q)
		p.setTimer(q, now)
		if ready(q.tasks, now) == nil || p.hopeless(q) {
			p.park(q)
			continue
		}
		p.wake(q)
		p.guard.expect(q)
	}
}

// prepare brings what a queue knows of agents and placed tasks up to date.
func (p *Placer) prepare(q *queue) {
	p.survey(q.shape)
	if q.balanced() {
		p.count(q)
	}
	if q.wishes != nil {
		p.checkWishes(q)
	}
}

// hopeless reports whether no offer could place a task of the queue until an agent or a placed task changes.
func (p *Placer) hopeless(q *queue) bool {
	return len(q.shape.racks) == 0 || q.hostsTaken() || q.wishes != nil && q.stage.Patience == job.Forever && !q.wishes.anyUsable()
}

func (p *Placer) park(q *queue) {
	s := q.shape
	s.awake.remove(q)
	q.unblock()
	if s.awake.Len() == 0 {
		p.stirred.remove(s)
		if s.blocked.Len() == 0 {
			p.wanting.remove(s)
		}
	}
	if p.guard.queue == q {
		p.guard.reviewAt = 0
	}
}

func (p *Placer) wake(q *queue) {
	s := q.shape
	q.hostsFirst = q.wishes != nil
	q.unblock()
	s.awake.add(q)
	p.wanting.add(s)
	p.stirred.add(s)
}

// setTimer notes when a backoff or a wait of the queue next ends.
func (p *Placer) setTimer(q *queue, now state.Time) {
	q.wakeAt = state.Never
	for t := range q.delayed(now) {
		q.wakeAt = since(t)
		break
	}
	if head := ready(q.tasks, now); head != nil && (q.balanced() || q.wishes != nil) && q.patient(head, now) {
		q.wakeAt = min(q.wakeAt, since(head).After(q.stage.Patience))
	}
	if q.expectsUntil > now {
		q.wakeAt = min(q.wakeAt, q.expectsUntil)
	}
	if q.wakeAt == state.Never {
		p.timers.remove(q)
	} else {
		p.timers.add(q)
	}
}
