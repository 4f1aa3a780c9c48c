package placement

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Room is kept back in two ways: a nomination keeps one task's share of an agent, and a hold keeps a whole agent.

func (p *Placer) isNominee(t *state.Task) bool {
	list, _ := p.nominations.Get(t.Nominated)
	return slices.ContainsFunc(list, func(c Candidate) bool { return c.Task.ID == t.ID })
}

// nominate keeps a pending task's room, unless a snapshot has already told of it.
func (p *Placer) nominate(t *state.Task, stage *job.Stage) {
	if t.Nominated != "" && !p.isNominee(t) {
		list, _ := p.nominations.Get(t.Nominated)
		p.nominations.Set(t.Nominated, append(slices.Clip(list), Candidate{t, stage}))
		p.recount(t, t.Nominated, 1)
		p.nomineeCount++
	}
}

func (p *Placer) withdraw(t *state.Task) {
	if t.Nominated != "" && p.isNominee(t) {
		if list, _ := p.nominations.Delete(t.Nominated); len(list) > 1 {
			p.nominations.Set(t.Nominated, slices.DeleteFunc(slices.Clone(list), func(c Candidate) bool { return c.Task.ID == t.ID }))
		}
		p.recount(t, t.Nominated, -1)
		p.changes, p.nomineeCount = p.changes+1, p.nomineeCount-1
	}
}

// nominee is a nomination that counts, with what its predecessor on the agent has yet to give back.
type nominee struct {
	Candidate
	request      resource.Request
	awaited      resource.Amounts
	awaitedPorts []uint16
}

// requestOf returns what a pending task needs beyond any reservation that it has.
func (p *Placer) requestOf(c *class, t *state.Task) resource.Request {
	request := c.whole
	if r := p.state.ReservationOf(t); r != nil {
		request.Amounts = request.Amounts.Minus(r.Amounts)
	}
	return request
}

// nominees returns the nominated tasks that may use their agent, as they will be after the end of a task, which may be nil.
func (p *Placer) nominees(agentID string, ended *state.Task) (found []nominee) {
	list, _ := p.nominations.Get(agentID)
	for _, candidate := range list {
		c := p.classOf(candidate.Task, candidate.Stage)
		n := nominee{Candidate: candidate, request: p.requestOf(c, candidate.Task)}
		for t := range p.state.SlotTasks(n.Task.ID.Slot) {
			if t.State.Placed() && t.Leaving() && t.Agent == agentID && (ended == nil || t.ID != ended.ID) {
				if freed, revocable := p.freedBy(t); revocable == c.revocable {
					n.awaited, n.awaitedPorts = freed, t.Ports
				}
			}
		}
		if a := p.agentByID[agentID]; a != nil && c.mayUse(a) {
			found = append(found, n)
		}
	}
	return found
}

// keepRoom takes out of a new offer what the nominated tasks need, beyond what their predecessors will give back.
// The offer is one for after the end of a task, which may be nil.
func (p *Placer) keepRoom(o *offer, ended *state.Task) {
	nominees := p.nominees(o.agent.ID, ended)
	if nominees == nil {
		return
	}
	// Mesos may offer a task's room before it tells of its end. So what is offered beyond
	// the estimate may be a predecessor's, and cannot be awaited a second time.
	free, expected, freePorts := o.free, o.free, o.pool.PortSet()
	if !o.estimated {
		expected = p.estimate(o.agent, nil).free
	}
	nominees = p.withoutHopeless(nominees, o, ended)
	// Fixed ports go first, or one could be kept for a task that takes any port.
	o.kept = make(map[state.TaskID]resource.Pool, len(nominees))
	var fixed []uint16
	for _, n := range nominees {
		ports := slices.DeleteFunc(slices.Clone(n.request.Ports), func(port uint16) bool { return port == 0 })
		o.kept[n.Task.ID], _ = o.take(resource.Request{Revocable: n.request.Revocable, Ports: ports})
		fixed = append(fixed, ports...)
	}
	for _, n := range nominees {
		r := n.request
		r.Amounts = r.Amounts.Minus(n.awaited.Minus(free.of(r.Revocable).Minus(*expected.of(r.Revocable))))
		awaited := slices.DeleteFunc(slices.Clone(n.awaitedPorts), func(port uint16) bool { return slices.Contains(fixed, port) || freePorts.Contains(port) })
		r.Ports = slices.DeleteFunc(slices.Clone(r.Ports), func(port uint16) bool { return port != 0 })
		r.Ports = r.Ports[min(len(awaited), len(r.Ports)):]
		taken, _ := o.take(r)
		o.kept[n.Task.ID] = append(o.kept[n.Task.ID], taken...)
	}
}

// withoutHopeless leaves out the pinned tasks that do not fit their agent. They may wait for ever, and would keep all
// that comes free there from everybody. If the end of the agent's batch tasks would make room for one, no more of those start.
func (p *Placer) withoutHopeless(nominees []nominee, o *offer, ended *state.Task) []nominee {
	room := o
	if !o.estimated {
		room = p.estimate(o.agent, ended)
	}
	var taken resource.Amounts
	return slices.DeleteFunc(nominees, func(n nominee) bool {
		need := taken.Plus(n.request.Amounts.Minus(n.awaited))
		free := room.free.of(n.request.Revocable).Max(*o.free.of(n.request.Revocable))
		if !n.Task.Pinned() || free.Covers(need) && (n.awaitedPorts != nil || room.pool.HasPorts(n.request) || o.pool.HasPorts(n.request)) {
			taken = need
			return false
		}
		o.barsBatch = o.barsBatch || !free.Covers(need) && free.Plus(p.state.Usage(o.agent.ID).Batch).Covers(need)
		return true
	})
}

const starvedAfter, reviewEvery = 30 * time.Second, 5 * time.Second

// shortestHold is how long an agent is held back at first. A hold lapses so that one endless batch task
// cannot block the small ones for ever, and the next is longer so that the large task gets its turn.
const shortestHold = 10 * time.Minute

// maxReviewed bounds the queues for which one review walks over the agents.
const maxReviewed = 32

// hold keeps a stream of small tasks from starving a large one: it holds back one agent until its batch tasks have ended.
type hold struct {
	agent   string     // its ID; empty if none is held
	class   classKey   // of the starved task
	queue   *queue     // of that task; nil in a snapshot, where the hold can only lapse
	until   state.Time // Never if none is held
	drained bool       // the agent had no batch task at the last review

	reviewAt, reviewedAt, placedAt state.Time // the last is when any task was last placed
}

// bars reports whether an agent is held back from a class.
func (h *hold) bars(c *class, a *agent) bool {
	return h.agent != "" && a.ID == h.agent && c.rank <= h.class.rank && !c.whole.Amounts.Covers(h.class.need.Plus(h.class.overhead))
}

func (q *queue) unservedSince() state.Time { return max(since(q.head()), q.servedAt) }

// planReview plans a review for when a queue will have starved. A preview starts no hold: no stream of tasks goes on in it.
func (p *Placer) planReview(q *queue) {
	if h := &p.hold; p.source == offered && q.class.racks != nil {
		h.reviewAt = min(h.reviewAt, max(q.unservedSince().Add(starvedAfter), h.reviewedAt.Add(reviewEvery)))
	}
}

func (p *Placer) releaseHold(now state.Time) {
	if p.hold.queue != nil {
		p.hold.queue.servedAt = now
	}
	p.touch(p.hold.agent)
	p.hold.agent, p.hold.queue, p.hold.until = "", nil, state.Never
	p.changes++
}

// reviewHold ends a hold that cannot help, and starts one for the first starved queue that it would help.
func (p *Placer) reviewHold(now state.Time) {
	h := &p.hold
	h.reviewedAt, h.reviewAt = now, state.Never
	// An agent without batch tasks gets until the next review to send its offer.
	if a := p.agentByID[h.agent]; a != nil && h.queue != nil && h.queue.status != idle && now < h.until &&
		p.shortfall(h.queue, p.loadOf(a), now) <= 1 && (!h.drained || p.runsBatch(a)) {
		h.drained, h.reviewAt = !p.runsBatch(a), now.Add(reviewEvery)
		return
	}
	if h.agent != "" {
		p.releaseHold(now)
	}
	var starved []*queue
	for _, q := range p.queues {
		if q.status != idle && q.class.racks != nil && p.source == offered {
			// A queue that nothing has overtaken merely waits.
			if p.planReview(q); q.unservedSince().Add(starvedAfter) <= now && q.unservedSince() < h.placedAt && q.nominated == "" {
				starved = append(starved, q)
			}
		}
	}
	if starved != nil && slices.ContainsFunc(p.agents, p.runsBatch) {
		p.startHold(starved, now)
	}
}

func (p *Placer) runsBatch(a *agent) bool { return p.state.Usage(a.ID).Batch != resource.Amounts{} }

func (p *Placer) startHold(starved []*queue, now state.Time) {
	slices.SortFunc(starved, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(b.class.rank, a.class.rank), cmp.Compare(a.unservedSince(), b.unservedSince()), a.class.compareSize(b.class), cmp.Compare(a.serial, b.serial))
	})
	var busy []agentLoad
	for _, a := range p.agents {
		if load := p.loadOf(a); load.batch != (resource.Amounts{}) {
			busy = append(busy, load)
		}
	}
	h := &p.hold
	for _, q := range starved[:min(len(starved), maxReviewed)] {
		a, least := (*agent)(nil), math.Inf(1)
		for _, load := range busy {
			if share := p.shortfall(q, load, now); share < least {
				a, least = load.agent, share
			}
		}
		if least <= 1 {
			h.agent, h.class, h.queue, h.drained = a.ID, q.class.classKey, q, false
			h.until, h.reviewAt = now.Add(max(shortestHold, now.Since(since(q.head())))), now.Add(reviewEvery)
			p.touch(a.ID)
			return
		}
		q.servedAt = now // so that the next review reaches other queues
	}
}

// agentLoad divides what is in use on an agent: Berth's batch tasks will end, and the rest will not.
type agentLoad struct {
	*agent
	batch, lasting resource.Amounts
}

func (p *Placer) loadOf(a *agent) agentLoad {
	usage := p.state.Usage(a.ID)
	others, _ := p.others.Get(a.ID)
	return agentLoad{a, usage.Batch, usage.Total.Minus(usage.Batch).Plus(others)}
}

// shortfall returns the greatest share of a task's need that an agent lacks now. It is infinite
// unless the agent could take the task once Berth's batch tasks there have ended.
func (p *Placer) shortfall(q *queue, load agentLoad, now state.Time) (share float64) {
	c, a := q.class, load.agent
	need, lasting := c.whole.Amounts, a.size.of(c.revocable).Minus(load.lasting)
	if !lasting.Covers(need) || !c.mayUse(a) || q.spread.taken(a) ||
		q.patient(q.head(), now) && (!q.spread.score(a).even() || q.firstUnbound(now) == nil && !p.prefers(q, q.head(), a)) {
		return math.Inf(1)
	}
	for _, kind := range resource.Scalars {
		share = max(share, float64(need.Minus(lasting.Minus(load.batch)).Of(kind))/float64(max(need.Of(kind), 1)))
	}
	return share
}
