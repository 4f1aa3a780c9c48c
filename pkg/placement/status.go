package placement

import "github.com/berth-scheduler/berth/pkg/state"

// status says where a queue is kept.
type status uint8

const (
	idle    status = iota // nowhere, since no task is past its backoff
	active                // in its class's order
	blocked               // on waitlists
)

// waitlist is the blocked queues that one kind of news could help. Waking only marks them, so order does not matter.
type waitlist map[*queue]struct{}

func (q *queue) join(list *waitlist) {
	if *list == nil {
		*list = waitlist{}
	}
	(*list)[q], q.waitlists = struct{}{}, append(q.waitlists, *list)
}

func (p *Placer) wake(list waitlist) {
	for q := range list {
		p.setStatus(q, idle)
		p.recheck(q)
	}
}

// recheck has the next update reschedule a queue.
func (p *Placer) recheck(q *queue) {
	if !q.changed {
		q.changed, p.changed = true, append(p.changed, q)
	}
}

func (p *Placer) setStatus(q *queue, next status) {
	if q.status != idle {
		p.waiting--
	}
	if q.status == active {
		q.class.active.Delete(q)
	}
	for _, list := range q.waitlists {
		delete(list, q)
	}
	if q.status, q.waitlists = next, q.waitlists[:0]; next != idle {
		p.waiting++
	}
	if next == active {
		q.class.active.Load(q)
		p.markRunnable(q.class)
	}
}

func (p *Placer) markRunnable(c *class) {
	if !c.runnable {
		c.runnable, p.runnable = true, append(p.runnable, c)
	}
}

// reschedule gives a changed queue its status and its timer, or drops it if it is empty.
func (p *Placer) reschedule(q *queue, now state.Time) {
	q.changed = false
	p.setStatus(q, idle)
	p.timers.Remove(q)
	if q.tasks.Len() == 0 {
		delete(p.queues, q.queueKey)
		if delete(q.job.queues, q); len(q.job.queues) == 0 {
			delete(p.jobs, q.Job)
		}
		return
	}
	p.prepare(q)
	for t := range q.delayed(now) {
		p.timers.Set(q, since(t))
		break
	}
	if head := ready(q.tasks, now); head != nil {
		if q.hostsFirst = q.locality != nil; q.hostsFirst || q.spread != nil {
			p.setTimer(q, since(head).After(q.stage.Patience), now)
		}
		p.setTimer(q, q.waitsUntil, now)
		p.setStatus(q, active)
		p.planReview(q)
	}
}

func (p *Placer) setTimer(q *queue, at, now state.Time) {
	if now < at && at != state.Never {
		p.timers.By(q, at)
	}
}

// block sets aside a queue whose own rules refuse every offer. If it waits for certain hosts
// or racks, offers from elsewhere cost it nothing.
func (p *Placer) block(q *queue, now state.Time) {
	p.setStatus(q, blocked)
	if q.spread != nil && (!q.pinned || q.spread.hasLimits()) {
		q.join(&q.spread.waiters)
	}
	if p.source == estimated && len(p.quotas) > 0 {
		q.join(&p.quotaWaiters)
	}
	switch t := q.firstUnbound(now); {
	case q.pinned:
		if a := p.agentByID[q.nominated]; a != nil {
			q.join(&a.host.waiters)
		}
	case t == nil:
		for _, s := range q.locality.stops {
			q.join(&s.agent.host.waiters)
		}
	case q.spread != nil && len(q.spread.levels) > 0 && q.patient(t, now) && q.nominated == "":
		for _, r := range q.spread.lightestRacks() {
			q.join(&r.waiters)
		}
	default:
		q.join(&q.class.waiters)
	}
}

// announce tells the classes of new offers, of which none holds more than this.
func (p *Placer) announce(most room) {
	for _, c := range p.feasible {
		if c.fits(&most) && len(c.waiters)+c.active.Len() > 0 {
			p.wake(c.waiters)
			p.markRunnable(c)
		}
	}
}
