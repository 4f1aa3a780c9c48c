package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	reconcileBatch  = 1000
	reconcilePace   = 100 * time.Millisecond // between full batches
	reconcilePeriod = 15 * time.Minute
	firstRepeat     = 2 * time.Second
	maxRepeat       = time.Minute
)

// reconciler asks Mesos about every placed task, job by job, and asks again about those that get no answer.
// It lasts for one stream.
type reconciler struct {
	// inFlight holds the tasks whose ACCEPT may still arrive.
	inFlight map[state.TaskID]bool
	// The jobs that this round has yet to ask about. The urgent ones wait to launch again or to kill.
	urgent, routine []state.JobKey
	inRound         bool
	batchAt         state.Time
	roundAt         state.Time
	// implicitAt is when to ask for all that the master knows, which finds the tasks that the store lacks.
	implicitAt state.Time
	repeats    agenda[*repeat]
	// recovered counts the agents that a new master has not heard from, and returning says that they have become fewer.
	recovered int
	returning bool
}

// repeat is a list of tasks to ask about, if by then they are still in doubt.
type repeat struct {
	tasks []state.TaskID
	wait  time.Duration
}

// jobInquiry is how far the reconciler has come with one job.
type jobInquiry struct {
	stream     Stream
	asked      bool // every task, at least once on this stream
	hurried    bool
	resume     state.TaskID // where a job larger than a batch goes on
	unanswered map[state.TaskID]bool
}

func (r *reconciler) next() state.Time {
	if r.inRound || len(r.urgent) > 0 {
		return min(r.batchAt, r.repeats.next())
	}
	return min(r.roundAt, r.implicitAt, r.repeats.next())
}

func (c *Core) inquiry(t *tracked) *jobInquiry {
	if t.inquiry.stream != c.stream {
		t.inquiry = jobInquiry{stream: c.stream}
	}
	return &t.inquiry
}

func (c *Core) beginRound() {
	r := &c.reconciler
	r.inRound, r.routine, r.implicitAt = true, nil, state.Never
	for j := range c.state.AllJobs() {
		if counts := c.liveCounts(j); counts.Launching > 0 {
			r.urgent = append(r.urgent, j.Key)
		} else {
			r.routine = append(r.routine, j.Key)
		}
	}
}

// reconciled reports whether Mesos has spoken of each of a job's tasks on this stream.
// If not, the job goes to the front, and is stirred once it is so.
func (c *Core) reconciled(t *tracked) bool {
	inquiry := c.inquiry(t)
	if c.stream != 0 && !inquiry.asked && !inquiry.hurried {
		inquiry.hurried = true
		c.reconciler.urgent = append(c.reconciler.urgent, t.key)
	}
	return c.stream != 0 && inquiry.asked && len(inquiry.unanswered) == 0
}

func (c *Core) answered(t *tracked, id state.TaskID) {
	if inquiry := c.inquiry(t); inquiry.unanswered[id] {
		delete(inquiry.unanswered, id)
		if len(inquiry.unanswered) == 0 {
			inquiry.unanswered = nil
			c.stirIfWaiting(t)
		}
	}
}

func (c *Core) stirIfWaiting(t *tracked) {
	if t.unsettled && t.inquiry.asked && len(t.inquiry.unanswered) == 0 {
		c.stir(t.key)
	}
}

func (c *Core) doubt(t *tracked, id state.TaskID) {
	inquiry := c.inquiry(t)
	if inquiry.unanswered == nil {
		inquiry.unanswered = map[state.TaskID]bool{}
	}
	inquiry.unanswered[id] = true
}

// askAboutAgent has an agent's tasks reconciled, because the updates that should come with its loss or return can be dropped.
func (c *Core) askAboutAgent(agent string) {
	if c.stream == 0 {
		return
	}
	var ids []state.TaskID
	for task := range c.state.AgentTasks(agent) {
		ids = append(ids, task.ID)
	}
	for _, id := range ids {
		if t := c.track(id.Job); t != nil {
			c.doubt(t, id)
		}
	}
	c.reconciler.repeats.set(&repeat{ids, firstRepeat}, c.now)
}

func (c *Core) askForAllSoon() {
	c.reconciler.implicitAt = min(c.reconciler.implicitAt, c.now.Add(firstRepeat))
}

// noteRecovered asks for all tasks again after agents have registered with a new master, which knew nothing of theirs.
// That answer is large, so it waits until no more are coming.
func (c *Core) noteRecovered(count int) {
	r := &c.reconciler
	fewer := count < r.recovered
	if fewer && count == 0 || r.returning && !fewer {
		c.askForAllSoon()
	}
	r.recovered, r.returning = count, fewer && count > 0
}

func (c *Core) onDelivered(e Delivered) {
	for _, id := range e.Tasks {
		delete(c.reconciler.inFlight, id)
		if c.dueTasks.has(id) {
			c.dueTasks.by(id, c.now)
		}
	}
	c.askLater(e.Tasks...)
}

// askLater has tasks asked about for as long as they have not begun, or are in doubt.
func (c *Core) askLater(ids ...state.TaskID) {
	c.reconciler.repeats.set(&repeat{ids, 2 * firstRepeat}, c.now.Add(firstRepeat))
}

func (c *Core) reconcile() {
	r := &c.reconciler
	if c.stream == 0 {
		return
	}
	if !r.inRound && c.now >= r.roundAt {
		c.beginRound()
	}
	if c.now >= r.batchAt {
		c.askBatch()
	}
	if !r.inRound && c.now >= r.implicitAt {
		r.implicitAt = state.Never
		c.call(Reconcile{})
	}
	c.askAgain()
}

func (c *Core) askBatch() {
	r := &c.reconciler
	var ids []state.TaskID
	var refs []TaskRef
	for jobs := 0; len(ids) < reconcileBatch && jobs < reconcileBatch && len(r.urgent)+len(r.routine) > 0; jobs++ {
		queue := &r.urgent
		if len(r.urgent) == 0 {
			queue = &r.routine
		}
		if t := c.track((*queue)[0]); t == nil || c.askJob(t, &ids, &refs) {
			*queue = (*queue)[1:]
		}
	}
	if len(ids) > 0 {
		c.call(Reconcile{Tasks: refs})
		c.askLater(ids...)
		r.batchAt = c.now.Add(reconcilePace * time.Duration(len(ids)) / reconcileBatch)
	}
	if r.inRound && len(r.urgent)+len(r.routine) == 0 {
		r.inRound, r.roundAt, r.implicitAt = false, c.now.Add(reconcilePeriod), c.now.Add(firstRepeat)
	}
}

// askJob adds a job's placed tasks to a batch, and reports whether they all fitted.
func (c *Core) askJob(t *tracked, ids *[]state.TaskID, refs *[]TaskRef) bool {
	inquiry := c.inquiry(t)
	inquiry.resume.Job = t.key
	for task := range c.state.TasksFrom(inquiry.resume) {
		if task.ID.Job != t.key {
			break
		}
		if !task.State.Placed() || c.reconciler.inFlight[task.ID] {
			continue
		}
		if len(*ids) == reconcileBatch {
			inquiry.resume = task.ID
			return false
		}
		*ids, *refs = append(*ids, task.ID), append(*refs, refOf(task))
		if !inquiry.asked {
			c.doubt(t, task.ID)
		}
	}
	inquiry.asked, inquiry.resume = true, state.TaskID{}
	c.stirIfWaiting(t)
	return true
}

func (c *Core) askAgain() {
	for looked := 0; looked < reconcileBatch; {
		again, due := c.reconciler.repeats.pop(c.now)
		if !due {
			return
		}
		looked += len(again.tasks) + 1
		var left []state.TaskID
		var refs []TaskRef
		for _, id := range again.tasks {
			task := c.state.Task(id)
			if task == nil || !task.State.Placed() || c.jobs[id.Job] == nil {
				continue
			}
			if task.State == state.Launching && !task.Begun || c.inquiry(c.jobs[id.Job]).unanswered[id] {
				if left = append(left, id); !c.reconciler.inFlight[id] {
					refs = append(refs, refOf(task))
				}
			}
		}
		if len(refs) > 0 {
			c.call(Reconcile{Tasks: refs})
		}
		if len(left) > 0 {
			c.reconciler.repeats.set(&repeat{left, min(2*again.wait, maxRepeat)}, c.now.Add(again.wait))
		}
	}
}
