package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Mesos does not remember a KILL, so it is sent again this long after the task's grace has run out.
const killRepeat = 5 * time.Second

// dueAt returns when a task next needs attention without any news of it.
func (c *Core) dueAt(t *tracked, task *state.Task) state.Time {
	switch {
	case !task.State.Placed():
		return state.Never
	case task.State == state.Killing:
		return task.KillAt
	case c.overdue(task):
		return c.now
	case task.State == state.Unreachable && !task.Released:
		return task.ChangedAt.After(c.settings(t, task).ReplaceAfter)
	case task.State == state.Running && task.Batch():
		return task.StartedAt.After(c.stageOf(t, task).Timeout)
	}
	return state.Never
}

// overdue reports whether an operator's deadline says to kill a task.
func (c *Core) overdue(task *state.Task) bool {
	intent := c.state.Governing(task.Host, task.Rack)
	return intent != nil && intent.Expired && intent.KillAtDeadline
}

func (c *Core) tendTasks() {
	for c.hasRoom() {
		id, due := c.dueTasks.pop(c.now)
		if !due {
			return
		}
		t, task := c.track(id.Job), c.state.Task(id)
		if t == nil || task == nil {
			continue
		}
		if at := c.dueAt(t, task); at > c.now {
			c.dueTasks.set(id, at)
		} else {
			c.tend(t, task)
			c.journal.seal()
		}
	}
}

func (c *Core) tend(t *tracked, task *state.Task) {
	brake := c.state.Control().Brake
	askedFor := task.State == state.Killing && task.Cause == state.ByOperator && brake.Is(state.ManualPause)
	switch {
	case c.stream == 0 || c.coldStart.holding || c.paused() && !askedFor:
		c.parked = append(c.parked, task.ID)
	case task.State == state.Killing:
		c.kill(t, task)
	case c.overdue(task):
		c.evict(t, task, state.ByDeadline)
	case task.State == state.Running:
		c.retire(t, task, state.ByTimeout)
	case brake != nil:
		c.parked = append(c.parked, task.ID)
	case !c.reconciled(t):
		// It may have returned while nobody was listening.
		c.dueTasks.set(task.ID, c.now.Add(250*time.Millisecond))
	case task.Batch() || !c.wanted(task):
		next := *task
		c.end(t, task, &next, givenUp)
	default:
		c.replace(t, task, state.ByUnreachable)
	}
}

func (c *Core) kill(t *tracked, task *state.Task) {
	c.allowance-- // a call is work too
	wait := c.stageOf(t, task).KillGrace
	if wait > job.Duration(time.Minute) {
		wait = job.Duration(time.Minute)
	}
	c.dueTasks.set(task.ID, c.now.After(wait).Add(killRepeat))
	// A KILL that overtook the ACCEPT would be answered GONE, and the task would then start.
	if !c.reconciler.inFlight[task.ID] {
		c.call(Kill{TaskRef: refOf(task)})
	}
}

func refOf(task *state.Task) TaskRef { return TaskRef{Task: task.ID.String(), Agent: task.Agent} }

// unpark gives another turn to everything that a brake or the lack of a stream held.
func (c *Core) unpark() {
	for _, id := range c.parked {
		c.dueTasks.by(id, c.now)
	}
	c.parked = nil
}
