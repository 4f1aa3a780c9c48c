package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 5 * time.Minute
	// A task that ran this long before it failed starts a new series of failures.
	steadyRun = time.Minute

	// A job with more tasks to make than this makes them when offers are at hand, or after fillWait,
	// because a task that is made and placed in one batch is written once.
	eagerFill = 32
	fillWait  = 100 * time.Millisecond
)

// setTask is the one way to make, change or delete a task. Either record may be nil.
func (c *Core) setTask(t *tracked, old, next *state.Task) {
	if old != nil && old.State == state.Pending {
		c.journal.dropDraft(old)
	}
	if next == nil {
		c.delete(old)
		c.dueTasks.set(old.ID, state.Never)
		if !old.State.Ended() {
			c.placer.Observe(old, nil, c.stageOf(t, old))
		}
		return
	}
	if old == nil || old.State != next.State || old.Health != next.Health {
		next.ChangedAt = c.now
	}
	c.put(next)
	c.dueTasks.set(next.ID, c.dueAt(t, next))
	if old != nil && old.Version != next.Version {
		c.placer.Observe(old, nil, c.stageOf(t, old))
		c.placer.Observe(nil, next, c.stageOf(t, next))
	} else if old == nil || !old.State.Ended() {
		c.placer.Observe(old, next, c.stageOf(t, next))
	}

	ended := next.State.Ended()
	if ended && next.Released && (old == nil || !old.State.Ended() || !old.Released) {
		t.spent = append(t.spent, next.ID)
	}
	if ended {
		c.answered(t, next.ID)
		c.noteTaskEnded(next)
		if next.State == state.Finished && next.Batch() {
			c.noteTaskFinished(t, next)
		}
	}
	if t.unsettled || ended || next.Health == state.Unhealthy || next.State == state.Unreachable {
		c.stir(t.key)
	}
}

// newTask returns a pending task that is not stored yet.
func (c *Core) newTask(slot state.Slot, attempt int32, version *state.Version) *state.Task {
	return &state.Task{
		ID:        state.TaskID{Slot: slot, Attempt: attempt, Launch: c.newUUID()},
		Version:   version.Number,
		Need:      version.Stages[slot.Step].Need,
		CreatedAt: c.now,
	}
}

// inSlot returns the task that holds a slot, or nil, and the highest attempt there.
func (c *Core) inSlot(slot state.Slot) (holder *state.Task, attempts int32) {
	for task := range c.state.SlotTasks(slot) {
		if attempts = task.ID.Attempt; !task.Released {
			holder = task
		}
	}
	return holder, attempts
}

// successor returns the next attempt in a task's slot, not stored yet.
func (c *Core) successor(old *state.Task) *state.Task {
	key := old.ID.Job
	_, attempts := c.inSlot(old.ID.Slot)
	if !old.Batch() {
		return c.newTask(old.ID.Slot, attempts+1, c.state.Version(key, c.state.JobByKey(key).Version))
	}
	run := c.state.Run(key, old.ID.Run)
	next := c.newTask(old.ID.Slot, attempts+1, c.state.Version(key, run.Version))
	next.Need, next.Retries, next.Round = old.Need, old.Retries, run.Round
	return next
}

// backOff delays a successor by how often its slot has failed in a row. A new spec starts afresh.
func (c *Core) backOff(next, failed *state.Task) {
	if !c.isCurrent(failed, c.state.Version(next.ID.Job, next.Version)) {
		return
	}
	next.Failures = failed.Failures + 1
	if failed.StartedAt != 0 && failed.Health != state.Unhealthy && c.now.Since(failed.StartedAt) >= steadyRun {
		next.Failures = 1
	}
	next.NotBefore = c.now.Add(min(firstBackoff<<min(next.Failures-1, 20), maxBackoff))
}

// wanted reports whether a task's slot should be filled again when the task ends.
func (c *Core) wanted(task *state.Task) bool {
	j := c.state.JobByKey(task.ID.Job)
	if task.Released || j.Stopped || j.Deleted {
		return false
	}
	if !task.Batch() {
		return true
	}
	run := c.state.Run(j.Key, task.ID.Run)
	return run != nil && run.State == state.RunRunning
}

// release takes a service's task out of its slot, and leaves it running.
func (c *Core) release(t *tracked, task *state.Task, cause state.Cause) *state.Task {
	released := *task
	released.Released, released.Cause = true, cause
	c.setTask(t, task, &released)
	return &released
}

// replace gives a service's slot to a new task, and leaves the old one running.
func (c *Core) replace(t *tracked, task *state.Task, cause state.Cause) *state.Task {
	next := c.successor(task)
	next.Recovery = cause == state.ByUnreachable || cause == state.ByHealth
	if cause == state.ByHealth {
		next.Message = "its health check failed"
		c.backOff(next, task)
	}
	released := c.release(t, task, cause)
	c.setTask(t, nil, next)
	return released
}

// evict retires a task, and starts a service's replacement at once. Batch work waits for the task's end.
func (c *Core) evict(t *tracked, task *state.Task, cause state.Cause) {
	switch {
	case task.Batch():
		c.retire(t, task, cause)
	case c.wanted(task):
		c.retire(t, c.replace(t, task, cause), cause)
	default:
		c.retire(t, c.release(t, task, cause), cause)
	}
}

// dismiss retires a service's task, and gives its slot up.
func (c *Core) dismiss(t *tracked, task *state.Task, cause state.Cause) {
	if task.State == state.Pending {
		c.setTask(t, task, nil)
		return
	}
	if !task.Released {
		task = c.release(t, task, cause)
	}
	c.retire(t, task, cause)
}

// retire sets a live task on its way to being killed.
func (c *Core) retire(t *tracked, task *state.Task, cause state.Cause) {
	if task.State == state.Killing {
		return
	}
	next := *task
	next.State, next.Cause, next.KillAt = state.Killing, cause, c.now
	switch {
	case task.State == state.Pending:
		next.State, next.Message = state.Killed, "killed before its launch"
	case task.State == state.Unreachable && !rerunsAfterKill(&next):
		c.end(t, task, &next, givenUp)
		return
	case task.Ready() && !task.Batch() && len(task.Ports) > 0:
		if v := c.state.Version(t.key, c.state.JobByKey(t.key).Version); v != nil {
			next.KillAt = c.now.After(*v.Spec.DrainDelay)
		}
	}
	c.setTask(t, task, &next)
}

// rerunsAfterKill reports whether another batch attempt may follow a kill. The two must not overlap,
// so such a task is not given up while it cannot be reached.
func rerunsAfterKill(task *state.Task) bool {
	return task.Batch() && task.Cause != state.ByOperator
}

// fillQuota returns how many of a job's missing tasks to make now.
func (c *Core) fillQuota(t *tracked, missing int32) int32 {
	if offers, _ := c.placer.Held(); missing <= eagerFill || offers > 0 || t.fillBy != 0 && c.now >= t.fillBy {
		return min(missing, stepChanges/2, int32(max(c.allowance-c.journal.size, eagerFill)))
	}
	quota := int32(0)
	if t.fillBy == 0 {
		// One task is enough to have offers asked for.
		t.fillBy, quota = c.now.Add(fillWait), 1
		c.offers.awaitedBy = append(c.offers.awaitedBy, t.key)
	}
	return quota
}

// fillAgain arranges the next turn of a job that still has tasks to make.
func (c *Core) fillAgain(t *tracked) {
	if offers, _ := c.placer.Held(); offers > 0 || t.fillBy == 0 {
		c.stir(t.key)
	} else {
		c.dueJobs.by(t.key, t.fillBy)
	}
}

// draft stores a task that its job's record implies, so that nothing is lost if it is never committed.
func (c *Core) draft(t *tracked, task *state.Task) {
	c.journal.seal()
	c.setTask(t, nil, task)
	c.journal.sealDraft(task)
}

// settings returns the stage whose waiting times apply to a task: the current one, where that describes the same work.
func (c *Core) settings(t *tracked, task *state.Task) *job.Stage {
	current := c.state.Version(t.key, c.state.JobByKey(t.key).Version)
	if current != nil && (!task.Batch() || c.isCurrent(task, current)) {
		return current.Stages[task.ID.Step]
	}
	return c.stageOf(t, task)
}
