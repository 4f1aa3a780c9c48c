package placement

import "github.com/berth-scheduler/berth/pkg/state"

// waitlist is the blocked queues that a new lot on one agent, or in one rack, could help.
// Its order does not matter, because waking a queue only puts it into rankings.
type waitlist map[*queue]struct{}

func (q *queue) join(list *waitlist) {
	if *list == nil {
		*list = waitlist{}
	}
	(*list)[q] = struct{}{}
	q.waitlists = append(q.waitlists, *list)
}

// block sets aside a queue whose own rules refuse every held lot. If it waits for certain hosts
// or racks, it joins their waitlists, so that offers from elsewhere cost it nothing.
func (q *queue) block(now state.Time) {
	s := q.shape
	s.awake.remove(q)
	s.blocked.add(q)
	switch t := q.roamer(now); {
	case t == nil:
		for _, h := range q.wishes.hosts {
			for _, n := range h.nodes {
				q.join(&n.waitlist)
			}
		}
	case q.stage.Placement.RackSensitive && q.patient(t, now):
		for r := range q.lightestRacks() {
			q.join(&r.waitlist)
		}
	default:
		q.join(&s.waitlist)
	}
}

func (q *queue) unblock() {
	q.shape.blocked.remove(q)
	for _, list := range q.waitlists {
		delete(list, q)
	}
	q.waitlists = q.waitlists[:0]
}

// notify wakes the queues of a waitlist that could fit this much room.
func (p *Placer) notify(list waitlist, free *room) {
	for q := range list {
		if q.shape.couldFit(free) {
			p.wake(q)
		}
	}
}
