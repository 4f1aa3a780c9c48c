package scheduler

import (
	"fmt"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const maxMessageBytes = 1000

func (c *Core) onUpdate(u *Update) {
	id, err := state.ParseTaskID(u.Task)
	if err == nil && c.damaged[id.Job] != nil {
		// Unacknowledged, Mesos keeps the result until the job is mended.
		return
	}
	ref := TaskRef{Task: u.Task, Agent: u.Agent}
	var t *tracked
	var task *state.Task
	if err == nil {
		if t = c.track(id.Job); t != nil {
			task = c.state.Task(id)
		}
	}
	switch {
	case task == nil || task.State == state.Pending:
		c.updateStray(t, id, u)
	case task.State.Ended():
		c.updateEnded(t, task, u)
	default:
		c.answered(t, id)
		c.updatePlaced(t, task, u)
	}
	if task != nil && u.Phase.Ended() {
		c.noteVacated(t, task)
	}
	if u.UUID != nil {
		c.call(Acknowledge{TaskRef: ref, UUID: u.UUID})
	}
}

func (c *Core) updatePlaced(t *tracked, task *state.Task, u *Update) {
	if u.Phase == Killed && u.Because == AgentFault {
		// Mesos is draining the agent, which only a survey shows.
		c.surveySoon()
	}
	next := *task
	switch u.Phase {
	case Staging, Starting, Running, Killing:
		c.noteAgentHeard(task.Agent)
		c.advance(&next, u)
	case Unreachable, Unknown:
		if u.Phase == Unreachable {
			c.markMissing(task.Agent)
		}
		if task.State != state.Killing {
			next.State = state.Unreachable
		} else if u.Phase == Unknown || !rerunsAfterKill(task) {
			c.end(t, task, &next, givenUp)
			return
		}
	default:
		if conclusive(task, u) {
			c.end(t, task, &next, endingOf(task, u))
		}
		return
	}
	if next.State != task.State || next.Health != task.Health || next.Begun != task.Begun {
		c.setTask(t, task, &next)
	}
}

// conclusive reports whether an update with a final phase is enough to end a task.
func conclusive(task *state.Task, u *Update) bool {
	switch {
	case u.UUID != nil:
		return true
	case u.Phase == Invalid || u.Phase == Dropped:
		// A launch that Mesos refuses says nothing of a task that runs under the same ID.
		return !task.Begun
	case u.Phase == Failed:
		// The master repeats a failure without its reason, which decides whether a retry is used. The agent's own update follows.
		return !task.Batch()
	}
	return true
}

// advance applies news that a task is alive. Mesos can repeat earlier states; they change nothing.
func (c *Core) advance(task *state.Task, u *Update) {
	task.Begun = task.Begun || u.Phase != Staging
	if task.State == state.Killing {
		return
	}
	if u.Phase == Running && task.StartedAt == 0 {
		task.StartedAt = c.now
	}
	if u.Phase == Running && task.Health != state.Unchecked && u.Health != state.Unchecked {
		task.Health = u.Health
	}
	switch {
	case u.Phase == Killing:
		// Someone else is killing it, as Mesos's own drain does.
		task.State, task.KillAt = state.Killing, c.now
	case task.StartedAt != 0:
		task.State = state.Running
	default:
		task.State = state.Launching
	}
}

// sequel is what follows the end of a task whose slot is still wanted.
type sequel uint8

const (
	done      sequel = iota // batch work is over; a service starts again after a backoff
	retry                   // the task's own fault: backoff, and batch work uses a retry
	rerun                   // not the task's fault: at once, and for free
	requeue                 // it never started: the same attempt, at once
	requeueOn               // it never started, for a cause that may last: the same attempt, after a backoff
	grow                    // it ran out of memory
)

type ending struct {
	state   state.TaskState
	sequel  sequel
	message string
}

var givenUp = ending{state.Lost, rerun, "given up while its agent could not be reached; it is killed if it returns"}

func endingOf(task *state.Task, u *Update) ending {
	e := ending{state.Lost, rerun, u.Message}
	if len(e.message) > maxMessageBytes {
		e.message = strings.ToValidUTF8(e.message[:maxMessageBytes], "")
	}
	switch {
	case u.Phase == Finished:
		e.state, e.sequel = state.Finished, done
	case u.Phase == Gone && u.Because == Reconciliation && !task.Begun, u.Phase == Dropped && u.Because != Other:
		e.sequel = requeue
	case u.Phase == Dropped:
		e.sequel = requeueOn
	case u.Because == Preempted || u.Because == AgentFault:
	case u.Phase == Killed:
		e.state = state.Killed
	case u.Because == OutOfMemory:
		e.state, e.sequel = state.Failed, grow
	case u.Phase == Failed || u.Phase == Invalid:
		e.state, e.sequel = state.Failed, retry
	}
	return e
}

// end stores a task's end, and in the same group whatever takes its place. next is a copy of task.
func (c *Core) end(t *tracked, task, next *state.Task, e ending) {
	if next.State == state.Killing && next.Cause != state.NoCause {
		e = c.endingOfKill(t, next, e)
	}
	next.State, next.Message = e.state, e.message
	var follower *state.Task
	if c.wanted(next) {
		follower = c.follow(t, next, e.sequel)
	}
	next.Released = next.Released || follower != nil || !next.Batch()
	c.setTask(t, task, next)
	if follower != nil {
		c.setTask(t, nil, follower)
	}
	if (e.state == state.Failed || e.state == state.Lost && e.sequel == rerun) && c.now >= t.quietUntil {
		// One crashing job must not push everything else out of the log.
		t.quietUntil = c.now.Add(10 * time.Second)
		c.log(state.Event{Type: "task." + e.state.String(), Message: e.message, Job: t.key.Name, Task: next.ID.String(), Host: next.Host, Rack: next.Rack})
	}
}

// endingOfKill judges the end of a task that Berth was killing by the cause of the kill, not by its exit.
func (c *Core) endingOfKill(t *tracked, task *state.Task, e ending) ending {
	switch {
	case task.Batch() && e.state == state.Finished:
		return e
	case task.Cause == state.ByTimeout:
		return ending{state.Failed, retry, fmt.Sprintf("it ran past its timeout of %s", time.Duration(c.stageOf(t, task).Timeout))}
	case e != givenUp:
		e.state, e.message = state.Killed, "killed: "+task.Cause.String()
	}
	if task.Batch() && task.Cause != state.ByDeadline {
		e.sequel = done
	} else if e.sequel != requeue {
		e.sequel = rerun
	}
	return e
}

// follow returns the task that takes over an ended task's slot, or nil.
func (c *Core) follow(t *tracked, ended *state.Task, sequel sequel) *state.Task {
	if ended.Batch() && sequel == done {
		return nil
	}
	stage := c.stageOf(t, ended)
	next := c.successor(ended)
	next.Recovery, next.Message = true, ended.Message
	switch {
	case sequel == requeue || sequel == requeueOn:
		next.ID.Attempt, next.Recovery = ended.ID.Attempt, ended.Recovery
		next.CreatedAt, next.Failures = ended.CreatedAt, ended.Failures
		if sequel == requeueOn {
			c.backOff(next, ended)
		}
	case sequel == rerun:
		next.Recovery = ended.Cause == state.NoCause || ended.Batch()
	case sequel == grow && ended.Batch() && ended.Need.Mem < stage.MaxMem:
		next.Need.Mem = min(2*ended.Need.Mem, stage.MaxMem)
	case ended.Batch() && int(ended.Retries) >= stage.Retries:
		return nil
	default:
		if ended.Batch() {
			next.Retries++
		}
		c.backOff(next, ended)
	}
	return next
}
