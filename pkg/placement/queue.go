package placement

import (
	"cmp"
	"iter"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// queueKey tells the queues of one group apart.
type queueKey struct {
	run, version int32
	need         resource.Amounts
	recovery     bool
	ownHosts     bool // each task's input names its preferred hosts
}

// queue holds the pending tasks of one stage that are alike.
type queue struct {
	// These give its rank.
	shape      *shape
	hostsFirst bool // it goes ahead of tasks that can run anywhere, but only to its preferred hosts
	turn       uint64
	born       state.Time
	number     uint64

	queueKey
	stage  *job.Stage
	group  *group
	owner  *owner
	tasks  *line
	wishes *wishes // nil if no host is preferred

	waitlists    []waitlist // while it is blocked
	wakeAt       state.Time
	expectsUntil state.Time // see expectsBetter
	servedAt     state.Time // when it was last served, or last given a chance to be
	search       *search    // during a pass

	inQueues, inChanged, inTimers, inAwake, inBlocked, inOwner int
}

// before gives the order of placement.
func (q *queue) before(o *queue) bool {
	if q.shape != o.shape {
		if c := q.shape.compareRank(o.shape); c != 0 {
			return c < 0
		}
	}
	switch {
	case q.hostsFirst != o.hostsFirst:
		return q.hostsFirst
	case q.turn != o.turn:
		return q.turn < o.turn
	case (q.wishes == nil) != (o.wishes == nil):
		return q.wishes != nil
	}
	if q.shape != o.shape {
		if c := q.shape.compareSize(o.shape); c != 0 {
			return c < 0
		}
	}
	return cmp.Or(cmp.Compare(q.born, o.born), cmp.Compare(q.number, o.number)) < 0
}

func (q *queue) parked() bool { return q.inAwake == 0 && q.inBlocked == 0 }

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

// groupKey names the tasks that are balanced against each other: a job's, or a step's, in all versions and runs.
type groupKey struct {
	job  state.JobKey
	step int32
}

type group struct {
	groupKey
	queues    []*queue
	tally     *tally            // nil until a queue needs it
	executors []*sharedExecutor // during a pass
}

// owner is a job with pending tasks.
type owner struct {
	queues   roster[*queue]
	turn     uint64 // the round in which it is next served
	lastTurn uint64 // the latest that any of its queues was given
}

func groupOf(t *state.Task) groupKey { return groupKey{t.ID.Job, t.ID.Step} }

func inputHosts(t *state.Task, stage *job.Stage) []string {
	if int(t.ID.Instance) < len(stage.Inputs) {
		return stage.Inputs[t.ID.Instance].PreferHosts
	}
	return nil
}

func queueKeyOf(t *state.Task, stage *job.Stage) queueKey {
	return queueKey{t.ID.Run, t.Version, t.Need, t.Recovery, len(inputHosts(t, stage)) > 0}
}

// queueOf returns the queue in which a pending task belongs, or nil.
func (g *group) queueOf(t *state.Task) *queue {
	for _, q := range g.queues {
		if q.queueKey == queueKeyOf(t, q.stage) {
			return q
		}
	}
	return nil
}

func (p *Placer) enqueue(t *state.Task, stage *job.Stage) *queue {
	g := p.groups[groupOf(t)]
	if g == nil {
		g = &group{groupKey: groupOf(t)}
		p.groups[g.groupKey] = g
	}
	q := g.queueOf(t)
	if q == nil {
		q = p.addQueue(g, t, stage)
	}
	q.tasks.Load(t)
	if q.ownHosts {
		p.addWish(q, t)
	}
	p.changed.add(q)
	p.changes++
	return q
}

func (p *Placer) addQueue(g *group, t *state.Task, stage *job.Stage) *queue {
	key := keyOf(stage, t.Need, t.Recovery)
	s := p.shapes[key]
	if s == nil {
		s = newShape(key, stage)
		p.shapes[key] = s
	}
	s.users++
	o := p.jobs[g.job]
	if o == nil {
		// A newcomer joins the next round, so that a stream of them cannot keep this one from ending.
		o = &owner{turn: p.round + 1, queues: roster[*queue]{position: func(q *queue) *int { return &q.inOwner }}}
		p.jobs[g.job] = o
	}
	p.made++
	q := &queue{queueKey: queueKeyOf(t, stage), shape: s, turn: o.turn, born: since(t), number: p.made, stage: stage, group: g, owner: o, tasks: newLine()}
	q.wishes = p.newWishes(q)
	g.queues = append(g.queues, q)
	o.queues.add(q)
	p.queues.add(q)
	return q
}

// dequeue removes a task, unless Place has done so.
func (p *Placer) dequeue(t *state.Task) {
	g := p.groups[groupOf(t)]
	if g == nil {
		return
	}
	switch q := g.queueOf(t); {
	case q == nil || !p.remove(q, t):
	case q.tasks.Len() == 0:
		p.dropQueue(q)
	default:
		p.changed.add(q)
	}
}

func (p *Placer) remove(q *queue, t *state.Task) bool {
	switch head, _ := q.tasks.Min(); {
	case head == t:
		q.tasks.PopMin()
	case head == nil || waitedLonger(t, head):
		return false
	default:
		if _, found := q.tasks.Delete(t); !found {
			return false
		}
	}
	if q.ownHosts {
		p.removeWish(q, t)
	}
	return true
}

func (p *Placer) dropQueue(q *queue) {
	p.park(q)
	p.queues.remove(q)
	p.changed.remove(q)
	p.timers.remove(q)
	if q.shape.users--; q.shape.users == 0 {
		delete(p.shapes, q.shape.shapeKey)
	}
	if q.owner.queues.remove(q); q.owner.queues.Len() == 0 {
		delete(p.jobs, q.group.job)
	}
	q.group.queues = slices.DeleteFunc(q.group.queues, func(o *queue) bool { return o == q })
	p.dropIfIdle(q.group)
}

// worthKeeping is the number of placed tasks from which a tally is kept while nothing waits, rather than made again.
const worthKeeping = 256

func (p *Placer) dropIfIdle(g *group) {
	if len(g.queues) == 0 && (g.tally == nil || g.tally.placed < worthKeeping) {
		delete(p.groups, g.groupKey)
	}
}
