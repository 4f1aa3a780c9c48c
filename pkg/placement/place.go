package placement

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// hostsFirstFor is how long tasks go ahead of other jobs on the hosts that they prefer.
	// Without a bound, a long queue for every host would end the fair turns.
	hostsFirstFor = 30 * time.Second
	// fewQueues is how many queues a job may have for their order by size to be exact.
	fewQueues = 16
)

// pass is one run through the stirred shapes.
type pass struct {
	*Placer
	now      state.Time
	rotation int
	order    ranking[*shape]
	placed   int

	used     []*lot
	dealt    []*shape
	searched []*queue
	counted  []counted
}

// counted is a placement that a tally holds until the pass ends. Observe then counts it for good.
type counted struct {
	tally *tally
	node  *node
}

// Place assigns waiting tasks to held offers, about limit at most. The caller must report
// each one's launch to Observe before it places again.
func (p *Placer) Place(now state.Time, limit int) []Launch {
	p.update(now)
	if len(p.offers) == 0 || p.stirred.Len() == 0 {
		return nil
	}
	ps := p.run(now, limit)
	for _, c := range ps.counted {
		c.tally.add(c.node.rack, c.node.agent.Host, -1, -1)
	}
	ps.tidy()
	var launches []Launch
	for _, l := range ps.used {
		launches = append(launches, Launch{Agent: l.node.agent, Role: l.role, Offers: p.useUp(l), Tasks: l.tasks})
		l.tasks, l.executors = nil, nil
	}
	return launches
}

func (p *Placer) run(now state.Time, limit int) *pass {
	ps := &pass{Placer: p, now: now, rotation: int(p.round % 1024)}
	ps.order = newRanking(func(s *shape) *int { return &s.inPass }, func(a, b *shape) bool { return a.awake.top().before(b.awake.top()) })
	for _, s := range p.stirred.items {
		ps.order.add(s)
	}
	for ps.order.Len() > 0 && ps.placed < limit {
		s := ps.order.top()
		if ps.exhausted(s) {
			s.seen = p.lastLot
		} else if ps.step(s.awake.top()); s.awake.Len() > 0 {
			ps.order.add(s)
			continue
		}
		ps.order.remove(s)
		p.stirred.remove(s)
	}
	return ps
}

// step serves the first queue, or else moves it back or blocks it.
func (ps *pass) step(q *queue) {
	s, head := q.shape, ready(q.tasks, ps.now)
	var c choice
	switch {
	case head == nil:
		ps.searchOf(q)
		ps.park(q)
		return
	case q.turn < q.owner.turn:
		q.postpone()
		s.awake.add(q)
		return
	case !q.hostsFirst || ps.now < since(head).Add(hostsFirstFor):
		c = ps.choose(q)
	}
	switch {
	case c.lot != nil:
		ps.serve(q, c)
	case q.hostsFirst:
		q.hostsFirst = false
		s.awake.add(q)
	default:
		q.block(ps.now)
	}
}

// postpone moves a queue back because another one has used its job's turn. The many queues of a
// large workflow get one turn each, since moving them all back at every turn would take quadratic time.
func (q *queue) postpone() {
	o := q.owner
	if q.turn = o.turn; o.queues.Len() > fewQueues {
		q.turn = max(o.turn, o.lastTurn+1)
		o.lastTurn = q.turn
	}
}

func (ps *pass) serve(q *queue, c choice) {
	ps.assign(q, c)
	tasks := 1
	if q.stage.Executor != nil {
		tasks += ps.fillExecutors(q)
	}
	ps.round = max(ps.round, q.turn)
	q.owner.turn = ps.round + uint64(tasks)
	if q.turn = q.owner.turn; q.tasks.Len() == 0 {
		ps.park(q)
	} else {
		q.shape.awake.add(q)
	}
}

func (ps *pass) assign(q *queue, c choice) {
	l, request := c.lot, q.shape.task
	a := Assignment{Task: c.task, Stage: q.stage, Local: c.local}
	if q.stage.Executor != nil {
		if c.executor == nil {
			c.executor, request = startExecutor(q, c)
		}
		c.executor.slots--
		a.Executor = &c.executor.Executor
	}
	a.Takes, a.Ports = l.take(request)
	if l.tasks == nil {
		ps.used = append(ps.used, l)
	}
	l.tasks = append(l.tasks, a)
	if t := q.group.tally; t != nil {
		t.add(l.node.rack, l.node.agent.Host, 1, 1)
		ps.counted = append(ps.counted, counted{t, l.node})
	}
	ps.remove(q, c.task)
	ps.placed++
	q.search.placed++
	q.servedAt, ps.guard.placedAt = ps.now, ps.now
	if c.local && (c.executor == nil || c.executor.slots == 0) {
		q.search.nextStop++
	}
}

// tidy drops what served only this pass, and the queues that it emptied.
func (ps *pass) tidy() {
	for _, s := range ps.order.items {
		s.inPass = 0
	}
	for _, s := range ps.dealt {
		s.hand = nil
	}
	for _, q := range ps.searched {
		if q.search.placed > 0 && ps.guard.queue == q {
			ps.guard.served, ps.guard.reviewAt = true, 0
		}
		q.search, q.group.executors = nil, nil
		if q.tasks.Len() == 0 {
			ps.dropQueue(q)
		} else if ps.setTimer(q, ps.now); ready(q.tasks, ps.now) == nil {
			ps.park(q)
		}
	}
}
