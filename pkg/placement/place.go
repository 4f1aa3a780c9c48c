package placement

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// pass is one search for places, at one time and on one source.
type pass struct {
	*Placer
	serial   uint64
	now      state.Time
	source   source
	rotation int
	freed    *offer // for FindRoom: it stands for the estimate of the leaving task's agent

	placed    int
	used      []*offer
	counted   []counted
	executors map[*job.Stage][]*sharedExecutor
}

func (p *Placer) newPass(from source, now state.Time) *pass {
	p.passes++
	return &pass{Placer: p, serial: p.passes, now: now, source: from, rotation: int(p.round % 1024), executors: map[*job.Stage][]*sharedExecutor{}}
}

// Place assigns pending tasks to held offers, about limit at most. The caller must report
// each one's launch to Observe before it asks anything else.
func (p *Placer) Place(now state.Time, limit int) []Launch { return p.place(offered, now, limit) }

// PlaceOnEstimates is Place as if every open agent offered all that should be free, within the roles' quotas.
// It is for previews, on a placer from a Snapshot. Its launches name no offers.
func (p *Placer) PlaceOnEstimates(now state.Time, limit int) []Launch {
	return p.place(estimated, now, limit)
}

func (p *Placer) place(from source, now state.Time, limit int) (launches []Launch) {
	if p.source != from {
		p.source = from
		p.invalidate()
	}
	if p.update(now); !p.hasWork() || p.HasFailures() || p.behindSince != 0 && now < p.behindSince.Add(orderWait) {
		return nil
	}
	ps := p.newPass(from, now)
	if !p.guard(func() { ps.run(limit) }) {
		for _, o := range ps.used {
			for _, a := range o.tasks {
				p.enqueue(a.Task, a.Stage)
			}
		}
		return nil
	}
	for _, o := range ps.used {
		launches = append(launches, Launch{Agent: o.agent.Agent, Role: o.role, Offers: p.useUp(o), Tasks: o.tasks})
		o.tasks, o.executors = nil, nil
	}
	for _, l := range ps.counted {
		p.countLaunch(l, -1) // Observe counts it for good
	}
	return launches
}

// run serves the active queues of the runnable classes in their order.
func (ps *pass) run(limit int) {
	heads := newTree((*queue).before) // the first queue of each class
	for _, c := range ps.runnable {
		c.runnable = false
		if q, ok := c.active.Min(); ok {
			heads.Set(q)
		}
	}
	ps.runnable = ps.runnable[:0]
	effort := ps.effortLimit()
	// Launches have their own limit, so only the search for them counts as effort.
	spent := func() bool { return ps.placed >= limit || ps.effort-ps.placed*queueEffort*4 >= effort }
	for heads.Len() > 0 && !spent() {
		q, _ := heads.PopMin()
		ps.serving = q
		rival, _ := heads.Min()
		// A class without offers drops out. Its queues stay active until an offer is announced.
		for c := q.class; q != nil && (c.nominated || len(ps.offeredRacks(c)) > 0); q, _ = c.active.Min() {
			if spent() || rival != nil && rival.before(q) {
				heads.Load(q)
				break
			}
			ps.step(q)
		}
	}
	ps.interrupted = heads.Len() > 0 && ps.placed < limit
	for q := range heads.Scan {
		ps.markRunnable(q.class)
	}
}

// hostsFirstFor is how long tasks go ahead of other jobs on the hosts that they prefer.
// Without a bound, a long queue for every host would end the fair turns.
const hostsFirstFor = 30 * time.Second

// fewQueues is how many queues a job may have for their order by size to be exact.
const fewQueues = 16

// step serves a queue whose turn it is, or else moves it back or blocks it.
func (ps *pass) step(q *queue) {
	head, j := ready(q.tasks, ps.now), q.job
	if ps.serving, ps.effort = q, ps.effort+queueEffort; head == nil {
		ps.setStatus(q, idle)
		return
	}
	if q.turn < j.turn {
		// Another queue has used the job's turn. The many queues of a large workflow get one
		// turn each, since moving them all back at every turn would take quadratic time.
		if j.lastTurn = max(j.turn, j.lastTurn+1); len(j.queues) <= fewQueues {
			j.lastTurn = j.turn
		}
		q.reorder(j.lastTurn, q.hostsFirst)
		return
	}
	var c choice
	if ps.withinQuota(q) && (!q.hostsFirst || ps.now < since(head).Add(hostsFirstFor)) {
		c = ps.choose(q)
	}
	switch before := ps.placed; {
	case c.offer != nil:
		if ps.assign(q, c); q.stage.Executor != nil {
			ps.fillExecutors(q)
		}
		ps.round = max(ps.round, q.turn)
		j.turn = ps.round + uint64(ps.placed-before)
		q.reorder(j.turn, q.hostsFirst)
	case q.hostsFirst:
		q.reorder(q.turn, false)
	default:
		ps.block(q, ps.now)
	}
}

// reorder moves the first active queue of a class back.
func (q *queue) reorder(turn uint64, hostsFirst bool) {
	if active := q.class.active; active.Len() > 1 {
		active.PopMin()
		defer active.Load(q)
	}
	q.turn, q.hostsFirst = turn, hostsFirst
}

// withinQuota is always true of held offers, since Mesos offers nothing beyond a quota.
func (ps *pass) withinQuota(q *queue) bool {
	if ps.source == offered {
		return true
	}
	_, lacks := ps.roleFor(q)
	return lacks == nil
}

func (ps *pass) assign(q *queue, c choice) {
	o, request, free := c.offer, q.class.task, c.offer.free
	if o.estimated {
		o.role, _ = ps.roleFor(q)
	}
	if kept := o.kept[c.task.ID]; kept != nil {
		o.pool = resource.Merge(o.pool, kept)
	}
	a := Assignment{Task: c.task, Stage: q.stage, Local: c.local || ps.prefers(q, c.task, o.agent)}
	if q.class.reserves {
		a.Reserving = ps.reserve(q, o, c.task)
	}
	if q.stage.Executor != nil {
		if c.executor == nil {
			c.executor, request = ps.startExecutor(q, c)
		}
		c.executor.slots--
		a.Executor = &c.executor.Executor
	}
	if a.Takes, a.Ports = o.take(request); o.tasks == nil {
		ps.used = append(ps.used, o)
	}
	if o.tasks = append(o.tasks, a); o.free != free || a.Reserving != nil {
		ps.version++
	}
	ps.charge(charged(request.Amounts, request.Revocable), o.role)
	for _, s := range q.progress.spreads {
		ps.counted = append(ps.counted, counted{s, c.task, o.agent})
		ps.countLaunch(counted{s, c.task, o.agent}, 1)
	}
	ps.remove(q, c.task)
	ps.placed, ps.effort = ps.placed+1, ps.effort+5*len(a.Ports)
	q.progress.placed++
	if q.servedAt, ps.hold.placedAt = ps.now, ps.now; ps.hold.queue == q {
		ps.releaseHold(ps.now)
	}
	if a.Local && (c.executor == nil || c.executor.slots == 0) {
		q.progress.nextStop++
	}
}

// counted is a launch that a spread holds until the pass ends.
type counted struct {
	spread *spread
	task   *state.Task
	agent  *agent
}

// countLaunch counts a pending task as placed, in place of its nomination. With -1 it takes that back.
func (p *Placer) countLaunch(l counted, n int32) {
	l.spread.addOn(l.agent, n)
	p.count(l.spread, l.task, -n)
}

// sharedExecutor is an executor that this pass starts. Later passes never add to it: it may have exited by then.
type sharedExecutor struct {
	Executor
	offer *offer
	first *queue
	slots int // that are free
}

// admits reports whether a queue's next task can join the executor.
func (e *sharedExecutor) admits(q *queue) bool {
	return e.slots > 0 && e.first.stage == q.stage && e.first.StageKey == q.StageKey && e.offer.fits(&q.class.task) && !q.spread.taken(e.offer.agent)
}

func (o *offer) executorFor(q *queue) *sharedExecutor {
	if i := slices.IndexFunc(o.executors, func(e *sharedExecutor) bool { return e.admits(q) }); i >= 0 {
		return o.executors[i]
	}
	return nil
}

// bestExecutor returns the best place in one of the stage's latest executors, which are paid for.
func (ps *pass) bestExecutor(q *queue) (best choice) {
	if q.stage.Executor == nil {
		return best
	}
	latest := ps.executors[q.stage]
	for i, oldest := len(latest)-1, max(len(latest)-2*window, 0); i >= oldest && (best.offer == nil || best.score > 0); i-- {
		if e := latest[i]; e.admits(q) {
			if c := ps.scored(q, e.offer, e); c.beats(best) {
				best = c
			}
		} else if e.slots == 0 || e.first == q {
			latest = slices.Delete(latest, i, i+1)
		}
	}
	ps.executors[q.stage] = latest
	return best
}

// startExecutor pays for a new executor, and returns it with what its first task is to request.
func (ps *pass) startExecutor(q *queue, c choice) (*sharedExecutor, resource.Request) {
	o, task := c.offer, q.class.task
	// The ports are chosen together, so that neither takes a port that the other has fixed.
	ports := o.pool.ChoosePorts(q.class.whole)
	task.Ports, ports = ports[:len(task.Ports)], ports[len(task.Ports):]
	// Package mesos takes an ID that starts with "executor." for that of an earlier release.
	e := &sharedExecutor{Executor: Executor{ID: "shared." + c.task.ID.String()}, offer: o, first: q, slots: max(q.stage.Executor.Slots, 1)}
	e.Takes, e.Ports = o.take(resource.Request{Amounts: q.class.executor.Amounts, Revocable: task.Revocable, Ports: ports})
	ps.charge(charged(q.class.executor.Amounts, task.Revocable), o.role)
	o.executors, ps.executors[q.stage] = append(o.executors, e), append(ps.executors[q.stage], e)
	return e, task
}

// fillExecutors gives the free slots of a stage's executors to its waiting tasks, out of turn.
// By their next turn, other jobs could have taken the room.
func (ps *pass) fillExecutors(served *queue) {
	for i := 0; i < 4 && served.stage.Executor.Slots > 1; i++ {
		key := served.queueKey
		key.ownHosts, key.recovery = key.ownHosts != (i&1 != 0), key.recovery != (i&2 != 0)
		for q := ps.queues[key]; q != nil && q.tasks.Len() > 0 && ps.withinQuota(q); {
			c := ps.choose(q)
			if c.executor == nil {
				break
			}
			ps.assign(q, c)
		}
	}
}
