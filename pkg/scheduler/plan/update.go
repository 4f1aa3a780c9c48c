package plan

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	maxMessageBytes = 1000
	firstBackoff    = 500 * time.Millisecond
	maxBackoff      = 5 * time.Minute
	// steadyRun is how long a task must run to start a new series of failures and losses.
	steadyRun = time.Minute
	// This many launches in a row may be lost without a backoff, because an agent's loss is no job's fault.
	freeLosses = 5
)

// Update returns the step that stores news from Mesos of a placed task. It is empty if the news changes nothing.
func Update(v *View, task *state.Task, u *protocol.Update) (step Step) {
	if task.Group != nil {
		step = newPlanner(v).updateGroup(task, u)
	} else if _, sidecar := state.CutMember(u.Task); sidecar != "" {
		return step // of a version that the store lacks
	} else if !u.Phase.Alive() {
		step = newPlanner(v).updateWhole(task, u)
	} else if next := v.advanced(task, u); !sameProgress(&next, task) {
		step = Put(new(next))
	}
	if r := v.State.ReservationOf(task); r != nil && !r.Confirmed && u.Phase == protocol.Running {
		confirmed := *r
		confirmed.Confirmed = true
		step.Put(&confirmed)
	}
	return step
}

// updateWhole takes news that a task has ended or cannot be reached.
func (p *planner) updateWhole(task *state.Task, u *protocol.Update) Step {
	switch {
	case u.Phase.Ended():
		if p.conclusive(task, u) {
			e := endingOf(task, u)
			if r := p.State.ReservationOf(task); r != nil && !r.Confirmed && u.Phase == protocol.Invalid {
				e.message = clip(fmt.Sprintf("Mesos may have refused to make its volumes: the principal %s needs the ACLs reserve_resources and create_volumes for the role %s: %s", r.Principal, r.Role, e.message))
			}
			return p.end(p.instance(task.ID.Slot), task, e)
		}
	case task.State == state.Killing:
		if u.Phase == protocol.Unknown || !p.awaitsEnd(task) {
			return p.end(p.instance(task.ID.Slot), task, givenUp)
		}
	case task.State != state.Unreachable:
		next := *task
		next.State = state.Unreachable
		return Put(&next)
	}
	return Step{}
}

// conclusive reports whether an update with a final phase is enough to end a task.
func (p *planner) conclusive(task *state.Task, u *protocol.Update) bool {
	switch {
	case u.UUID != nil:
		return true
	case u.Phase == protocol.Invalid || u.Phase == protocol.Dropped:
		// A launch that Mesos refuses says nothing of a task that runs under the same ID.
		return !task.Begun
	case u.Phase == protocol.Failed:
		// The master repeats a failure without its reason, which decides whether a retry is used. The agent's own update follows.
		return !p.policy.runsOnce()
	}
	return true
}

// advanced applies news that a task is alive. Mesos can repeat earlier states; they change nothing.
func (v *View) advanced(task *state.Task, u *protocol.Update) state.Task {
	next := *task
	// A service may repeat an attempt, so the mere start of its task is not worth a write.
	next.Begun = task.Begun || u.Phase != protocol.Staging && (u.Phase != protocol.Starting || task.Batch())
	switch {
	case u.Phase == protocol.Killing:
		// Somebody else may be killing it, as Mesos's own drain does.
		next.State, next.KillAt, next.SignalledAt = state.Killing, cmp.Or(task.KillAt, v.Now), cmp.Or(task.SignalledAt, v.Now)
	case task.State == state.Killing:
	case u.Phase == protocol.Running:
		next.State, next.StartedAt = state.Running, cmp.Or(task.StartedAt, v.Now)
		if next.Health != state.Unchecked {
			noteHealth(&next, &v.Stage(task).Template, u)
		}
	case task.StartedAt != 0:
		next.State = state.Running
	default:
		next.State = state.Launching
	}
	return next
}

func sameProgress(a, b *state.Task) bool {
	return a.State == b.State && a.Health == b.Health && a.Begun == b.Begun && a.FailedChecks == b.FailedChecks && a.SignalledAt == b.SignalledAt
}

// noteHealth counts failed checks. An agent sends one update for each; the master's answers only repeat the last.
func noteHealth(task *state.Task, spec *job.Template, u *protocol.Update) {
	if task.Health == state.Unchecked || u.Health == state.Unchecked || task.Health == state.Healthy && u.Health == state.Healthy {
		return
	}
	check := crc32.ChecksumIEEE(u.UUID)
	task.WasHealthy = task.WasHealthy || task.Health == state.Healthy
	switch task.Health = u.Health; {
	case u.Health == state.Healthy:
		task.FailedChecks, task.LastCheck, task.Message = 0, 0, ""
	case u.UUID != nil && check != task.LastCheck && spec.Health != nil && int(task.FailedChecks) < spec.Health.Failures:
		task.FailedChecks, task.LastCheck = task.FailedChecks+1, check
		task.Message = clip(spec.DescribeFailedCheck(task.Ports, u.Message))
	}
}

func clip(message string) string {
	if len(message) > maxMessageBytes {
		return strings.ToValidUTF8(message[:maxMessageBytes], "")
	}
	return message
}

// ending is how a task ended, and what that calls for.
type ending struct {
	state    state.TaskState
	followUp followUp
	message  string
}

// The numbers of followUp are stored, for the members of a group.
type followUp uint8

const (
	done    followUp = iota // it exited or was killed for good; a service starts again all the same
	retry                   // it failed: back off, and batch work uses a retry
	grow                    // it ran out of memory
	rerun                   // not its fault: the next attempt, for free
	requeue                 // it never started: the same attempt
	refused                 // it never started, for a cause in the job: the same attempt, after a backoff
)

var givenUp = ending{state.Lost, rerun, "given up while its agent could not be reached; it is killed if it returns"}

func endingOf(task *state.Task, u *protocol.Update) ending {
	e := ending{state.Lost, rerun, clip(u.Message)}
	switch {
	case u.Phase == protocol.Finished:
		e.state, e.followUp = state.Finished, done
	case u.Phase == protocol.Gone && u.Because == protocol.Reconciliation && !task.Begun, u.Phase == protocol.Dropped && u.Because != protocol.Other:
		e.followUp = requeue
	case u.Phase == protocol.Dropped:
		e.followUp = refused
	case u.Because == protocol.Preempted || u.Because == protocol.AgentFault:
	case u.Phase == protocol.Killed:
		e.state = state.Killed
	case u.Because == protocol.OutOfMemory:
		e.state, e.followUp = state.Failed, grow
	case u.Phase == protocol.Failed || u.Phase == protocol.Invalid:
		e.state, e.followUp = state.Failed, retry
	}
	return e
}

// end stores a task's end and, in the same step, whatever takes its place.
func (p *planner) end(in *instance, task *state.Task, e ending) Step {
	next := *task
	next.MayLive = e == givenUp
	if task.State == state.Killing && task.Cause != state.NoCause {
		e = p.endingOfKill(task, e)
	}
	next.State, next.Message = e.state, e.message
	step := Put(&next)
	if !task.Released && !p.ending() {
		if successor := p.policy.successor(p, in, &next, e); successor != nil {
			next.Released = true
			if step.Put(successor); successor.ID.Attempt > task.ID.Attempt && task.Cause != state.ByDeadline {
				p.countRestart(&step, task)
			}
		}
	}
	// Only a result keeps its slot.
	next.Released = next.Released || !p.policy.runsOnce()
	if e.state == state.Failed || e.state == state.Lost && e.followUp == rerun {
		step.Put(taskEvent("task."+e.state.String(), e.message, &next))
	}
	return step
}

// endingOfKill judges the end of a task that Berth was killing by the cause of the kill, not by its exit.
func (p *planner) endingOfKill(task *state.Task, e ending) ending {
	timeout := p.Stage(task).Timeout
	switch {
	case p.policy.runsOnce() && e.state == state.Finished:
		return e
	case task.Cause == state.ByTimeout && task.StartedAt == 0:
		return ending{state.Failed, retry, fmt.Sprintf("it did not start within its timeout of %s", timeout)}
	case task.Cause == state.ByTimeout:
		return ending{state.Failed, retry, fmt.Sprintf("it ran past its timeout of %s", timeout)}
	case task.Cause == state.ByHealth && e != givenUp:
		e.state, e.message = state.Killed, clip("killed: unhealthy: "+task.Message)
	case e != givenUp:
		e.state, e.message = state.Killed, "killed: "+task.Cause.String()
	}
	if task.Cause != state.ByDeadline {
		e.followUp = done
	} else if e.followUp != requeue {
		e.followUp = rerun
	}
	return e
}

// follow makes next the successor of an ended task: its place in the queue, its attempt and its backoff.
func (v *View) follow(next, ended *state.Task, e ending) *state.Task {
	next.Recovery, next.Message = true, ended.Message
	if e.followUp == requeue || e.followUp == refused {
		next.ID.Attempt, next.Recovery, next.CreatedAt = ended.ID.Attempt, ended.Recovery, ended.CreatedAt
	}
	if !v.matches(ended, v.version(next.Version)) {
		return next // a new spec starts afresh
	}
	if ended.StartedAt == 0 || ended.Unproven || v.Now.Since(ended.StartedAt) < steadyRun {
		next.Failures, next.Losses = ended.Failures, ended.Losses
	}
	if e.followUp == rerun || e.followUp == requeue {
		next.Losses++
		next.NotBefore = v.backOff(next.Losses - freeLosses)
	} else {
		next.Failures++
		next.NotBefore = v.backOff(next.Failures)
	}
	return next
}

// backOff returns when to try again after this many failures in a row, and zero for none.
func (v *View) backOff(failures int32) state.Time {
	if failures <= 0 {
		return 0
	}
	return v.Now.Add(min(firstBackoff<<min(failures-1, 20), maxBackoff))
}
