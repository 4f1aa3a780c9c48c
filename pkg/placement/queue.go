package placement

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// taskList holds pending tasks, the one that has waited longest first.
type taskList = btree.BTreeG[*state.Task]

// since is when a task began to wait, or will once its backoff is over.
func since(t *state.Task) state.Time { return max(t.CreatedAt, t.NotBefore) }

func waitedLonger(a, b *state.Task) bool {
	if since(a) != since(b) || a.CreatedAt != b.CreatedAt {
		return since(a) < since(b) || since(a) == since(b) && a.CreatedAt < b.CreatedAt
	}
	return a.ID.Compare(&b.ID) < 0
}

// ready returns the first task of a list if it is past its backoff, or else nil.
func ready(l *taskList, now state.Time) *state.Task {
	if t, ok := l.Min(); ok && since(t) <= now {
		return t
	}
	return nil
}

type queueKey struct {
	state.StageKey
	version   int32
	instance  int32 // zero unless nominated: such a task has room of its own, and so a queue of its own
	need      resource.Amounts
	recovery  bool
	ownHosts  bool // each task's input names its preferred hosts
	nominated string
	pinned    bool
}

func queueKeyOf(t *state.Task, stage *job.Stage) queueKey {
	key := queueKey{StageKey: t.ID.StageKey, version: t.Version, need: t.Need, recovery: t.Recovery, nominated: t.Nominated, pinned: t.Pinned()}
	key.ownHosts = stage != nil && len(inputHosts(t, stage)) > 0
	if t.Nominated != "" {
		key.instance = t.ID.Instance
	}
	return key
}

// queue holds the pending tasks of one stage that are alike. It may be empty until the next update.
type queue struct {
	queueCache
	// These give its order, with its class. While it is active, only reorder changes them.
	hostsFirst   bool // it goes ahead of tasks that can run anywhere, but only to its preferred hosts
	turn, serial uint64
	born         state.Time

	queueKey
	stage *job.Stage
	job   *jobTurn
	tasks *taskList

	changed    bool       // it is in Placer.changed
	waitsUntil state.Time // see expectsBetter
	servedAt   state.Time // when it was last served, or last given a chance to be
	progress   progress
}

// queueCache is what prepare derives and invalidate drops.
type queueCache struct {
	class     *class
	spread    *spread   // nil if the job has no rule of spread
	locality  *locality // nil if no host is preferred
	own       []*agent  // where its task has room that others do not see: kept for it, or freed for it
	status    status
	waitlists []waitlist // those that it is on, while it is blocked
}

// jobTurn is a job's place in the fair order.
type jobTurn struct {
	queues   map[*queue]struct{}
	turn     uint64 // the round in which it is next served
	lastTurn uint64 // the latest that any of its queues was given
}

// before gives the order of placement.
func (q *queue) before(o *queue) bool {
	switch {
	case q.class.rank != o.class.rank:
		return q.class.rank > o.class.rank
	case q.hostsFirst != o.hostsFirst:
		return q.hostsFirst
	case q.turn != o.turn:
		return q.turn < o.turn
	case (q.locality == nil) != (o.locality == nil):
		return q.locality != nil
	case q.class != o.class && q.class.whole.Amounts != o.class.whole.Amounts:
		return q.class.compareSize(o.class) < 0
	}
	return q.born < o.born || q.born == o.born && q.serial < o.serial
}

func (q *queue) head() *state.Task {
	t, _ := q.tasks.Min()
	return t
}

// patient reports whether a task still waits for evenness and for its preferred hosts.
func (q *queue) patient(t *state.Task, now state.Time) bool {
	return now < since(t).After(q.stage.Patience)
}

// delayed yields the tasks whose backoff is not over, soonest first.
func (q *queue) delayed(now state.Time) iter.Seq[*state.Task] {
	return func(yield func(*state.Task) bool) {
		if last, ok := q.tasks.Max(); ok && since(last) > now {
			q.tasks.Ascend(&state.Task{NotBefore: now + 1}, yield)
		}
	}
}

// queueOf may return nil. Like tasks come in bursts, so it tries the latest queue before it hashes the key.
func (p *Placer) queueOf(key queueKey) *queue {
	if p.latest == nil || !p.latest.changed || p.latest.queueKey != key {
		p.latest = p.queues[key]
	}
	return p.latest
}

func (p *Placer) enqueue(t *state.Task, stage *job.Stage) {
	key := queueKeyOf(t, stage)
	q := p.queueOf(key)
	if q == nil {
		j := p.jobs[t.ID.Job]
		if j == nil {
			// A newcomer joins the next round, so that a stream of them cannot keep this one from ending.
			j = &jobTurn{turn: p.round + 1, queues: map[*queue]struct{}{}}
			p.jobs[t.ID.Job] = j
		}
		p.made++
		q = &queue{queueKey: key, turn: j.turn, born: since(t), serial: p.made, stage: stage, job: j, tasks: newTree(waitedLonger)}
		p.queues[key], j.queues[q] = q, struct{}{}
	}
	q.tasks.Load(t)
	if q.ownHosts && q.locality != nil {
		p.eachList(q, t, (*taskList).Load)
	}
	p.recheck(q)
	p.changes++
}

// dequeue removes a task, unless a pass has done so.
func (p *Placer) dequeue(t *state.Task, stage *job.Stage) {
	key := queueKeyOf(t, stage)
	if q := p.queueOf(key); q != nil && q.tasks.Len() > 0 && !waitedLonger(t, q.head()) {
		p.remove(q, t)
	}
	if key.ownHosts = true; stage == nil && p.queues[key] != nil { // its version is gone, so it may be in either queue
		p.remove(p.queues[key], t)
	}
}

func (p *Placer) remove(q *queue, t *state.Task) {
	if q.head() == t {
		q.tasks.PopMin()
	} else {
		q.tasks.Delete(t)
	}
	if q.ownHosts && q.locality != nil {
		p.eachList(q, t, (*taskList).Delete)
	}
	p.recheck(q)
}

// prepare derives what a queue with tasks knows of the agents and of its job's placed tasks.
func (p *Placer) prepare(q *queue) {
	if q.class == nil {
		q.class = p.classOf(q.head(), q.stage)
		q.spread = p.spreadOf(q)
		if q.pinned {
			return
		}
		p.indexLocality(q)
		if a := p.agentByID[q.nominated]; a != nil {
			q.own = []*agent{a}
		}
	}
}
