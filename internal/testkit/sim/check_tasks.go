package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// checkTask checks one committed change of a task. old is nil for a new one.
func (c *checker) checkTask(old *state.Task, change state.Change) {
	task := change.Record.(*state.Task)
	id := task.ID.String()
	if change.Delete {
		if old != nil && old.State.Placed() {
			c.fail("P2", "%s is deleted while it may run", id)
		}
		return
	}
	if c.tasks[id] == nil {
		c.tasksIn[task.ID.Slot] = append(c.tasksIn[task.ID.Slot], id)
	}
	c.tasks[id] = task
	c.checkSlot(task.ID.Slot)
	p := c.master.processes[id]
	if task.Ready() && (p == nil || p.anyMember(func(m *process) bool { return !m.everServed && !m.finished() })) {
		c.fail("P10", "%s is stored as ready, and has never served", id)
	}
	switch {
	case old == nil || old.State == state.Pending:
		c.checkWaiting(old, task)
	case old.State.Ended() && task.State != old.State, old.State == state.Killing && task.State != state.Killing && !task.State.Ended():
		c.fail("P2", "%s goes from %s back to %s", id, old.State, task.State)
	case !old.State.Ended() && task.State.Ended():
		c.checkEnd(id, task)
	case !old.Leaving() && task.Leaving() && !task.State.Ended() && (!task.System || task.State == state.Killing):
		c.checkDeparture(id, task)
	}
	if task.System && old != nil && old.State.Placed() {
		c.checkSystemTask(old, task)
	}
	chosen := isMove(task.Cause) || task.Cause == state.ByScale || task.Cause == state.ByDrainStop && !task.System
	if old != nil && old.Ready() && task.State == state.Killing && chosen && p.killedBy == noReason && !p.endsByItself() {
		c.checkChosenKill(old, task)
	}
}

// endsByItself reports whether a task with sidecars has lost one of its processes.
func (p *process) endsByItself() bool {
	return p.sidecars != nil && p.anyMember(func(m *process) bool { return m.ended || m.forgotten || m.killedBy != noReason })
}

func (c *checker) checkSlot(slot state.Slot) {
	holders := 0
	for task := range c.state.SlotTasks(slot) {
		if !task.Released {
			holders++
		}
	}
	if holders > 1 {
		c.fail("P2", "%d tasks hold instance %d of %s", holders, slot.Instance, slot.Job.Name)
	}
}

// checkWaiting checks a task that is or was pending.
func (c *checker) checkWaiting(old, task *state.Task) {
	if old != nil {
		// Times that a fast clock has left behind are moved back.
		moved := func(from, to state.Time) bool { return to > from || from.Since(to) > 2*c.clockError }
		if moved(old.CreatedAt, task.CreatedAt) || old.Retries != task.Retries || old.Version == task.Version && moved(old.NotBefore, task.NotBefore) {
			c.fail("P2", "%s loses its place, retries or delay", task.ID)
		}
	}
	if task.State != state.Launching {
		return
	}
	c.coverage["launches"]++
	if task.LaunchedAt < task.NotBefore {
		c.fail("P2", "%s is launched before its backoff ends", task.ID)
	}
	if c.state.Control().Brake.Is(state.ManualPause) {
		c.fail("hold", "%s is stored as launched while Berth is paused", task.ID)
	}
	if host := c.master.byID[task.Agent].host; c.closed(host) {
		c.fail("P5", "%s is launched on %s, which is frozen or being decommissioned", task.ID, host.name)
	}
	if c.Features {
		c.checkRules(task)
	}
	if !task.Batch() && !c.restored {
		c.checkNotFailed(task)
	}
}

// checkEnd checks a stored end against the true one.
func (c *checker) checkEnd(id string, task *state.Task) {
	p, launch := c.master.processes[id], c.launches[id]
	failed := p != nil && p.anyMember(func(m *process) bool {
		return m.latest.state == pb.TaskState_TASK_FAILED || m.finished() && m.sidecar != "" && !task.Batch()
	}) || launch != nil && launch.refused
	switch {
	case task.State == state.Finished && (p == nil || !p.finished()):
		c.fail("P3", "%s is stored as finished, and has not", id)
	case task.State == state.Failed && task.Cause != state.ByTimeout && !failed:
		c.fail("P3", "%s is stored as failed, and has not", id)
	case p == nil || c.mayGiveUp(p, task):
	case p.anyMember(func(m *process) bool { return !m.ended && !m.forgotten }) && !p.agent.retired && (!p.ended || !p.agent.mayBeGivenUp()):
		c.fail("P2", "%s is stored as %s, and lives", id, task.State)
	case task.Batch() && p.finished() && task.State != state.Finished && !p.agent.retired:
		c.fail("P3", "%s has finished, and is stored as %s", id, task.State)
	}
}

// mayGiveUp reports whether a task may be written off with no word of its end.
func (c *checker) mayGiveUp(p *process, task *state.Task) bool {
	allowed := !task.Batch() || p.stage.ReplaceAfter != job.Forever || task.Cause == state.ByOperator
	return allowed && p.agent.mayBeGivenUp()
}

// checkDeparture checks that something other than a failover or an outage calls for a task to be replaced or killed.
func (c *checker) checkDeparture(id string, task *state.Task) {
	c.coverage["departures: "+cmp.Or(task.Cause.String(), "killed by Mesos")]++
	if !c.calledFor(id, task) {
		c.fail("P2", "%s leaves, for the cause %q, which nothing calls for", id, task.Cause)
	}
	if isMove(task.Cause) && task.Cause != state.ByCancel && task.Released && c.state.Task(task.ID).State != state.Killing {
		c.checkSurge(task)
	}
}

func (c *checker) calledFor(id string, task *state.Task) bool {
	j, a, p := c.state.JobByKey(task.ID.Job), c.master.byID[task.Agent], c.master.processes[id]
	stage, written := c.state.Stage(task), c.operator.original(j.Key.Name)
	switch task.Cause {
	case state.NoCause:
		return p == nil && task.Group != nil || p.killedBy != noReason || p.endsByItself()
	case state.ByDeploy:
		return program(stage.Args) != c.programOf(j.Key, j.Version) || c.history(j.Key).failed[program(stage.Args)] || c.asked[request{scheduler.Restart, j.Key.Name}]
	case state.ByDecommission, state.ByDrainStop, state.ByDeadline:
		return slices.ContainsFunc(slices.Collect(c.state.Intents()), func(intent *state.Intent) bool {
			overdue := intent.KillAtDeadline && intent.Deadline.Since(state.At(c.trueTime())) <= c.slack()
			asked := task.Cause == state.ByDecommission && (task.Reservation == 0 || intent.Volumes == state.AbandonVolumes) ||
				task.Cause == state.ByDrainStop && (task.System || intent.Volumes == state.StopInPlace)
			return a.host.within(intent.Target) && intent.Want == state.Decommission && (asked || task.Cause == state.ByDeadline && overdue)
		})
	case state.ByRebalance:
		return c.asked[request{scheduler.Rebalance, j.Key.Name}]
	case state.ByUnreachable:
		return a.mayBeGivenUp() && (c.now-a.cutOffAt >= time.Duration(*written.Unreachable.ReplaceAfter)-c.slack() || c.freedFromHost(task, a))
	case state.ByHealth:
		return p.anyMember(func(m *process) bool { return m.mostFailedChecks >= written.Health.Failures })
	case state.ByScale:
		least, _ := c.counts(j)
		return max(c.history(j.Key).peak, j.Instances) > least
	case state.ByStop:
		return j.Stopped || j.Deleted || task.Batch() && c.state.Run(j.Key, task.ID.Run).State == state.RunStopping
	case state.ByOperator:
		return c.operator.killed[id] || c.destroyed[task.ReservationID().Volume("data")]
	case state.ByTimeout:
		return stage.Timeout != job.Forever && task.ChangedAt >= cmp.Or(task.StartedAt, task.LaunchedAt).After(stage.Timeout)
	case state.ByCancel:
		// A move is called off, or begun again: its old task must still be there.
		return slices.ContainsFunc(slices.Collect(c.state.SlotTasks(task.ID.Slot)), func(t *state.Task) bool { return t.ID.Attempt < task.ID.Attempt && t.State.Placed() })
	}
	return false
}

// freedFromHost reports whether a pinned task need not wait for its agent: its host is back under another ID, or its volumes are given up.
func (c *checker) freedFromHost(task *state.Task, a *agent) bool {
	return task.Pinned() && a.retired || task.Reservation != 0 && (c.destroyed[task.ReservationID().Volume("data")] || slices.ContainsFunc(c.abandoned, a.host.within))
}
