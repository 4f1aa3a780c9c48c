package sim

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// checkTask checks one committed change of a task. old is nil for a new one.
func (g *ledger) checkTask(old *state.Task, change state.Change) {
	task := change.Record.(*state.Task)
	id := task.ID.String()
	if change.Delete {
		if old != nil && old.State.Placed() {
			g.fail("P2", "%s is deleted while it may run", id)
		}
		return
	}
	g.tasks[id] = task
	g.checkSlot(task.ID.Slot)
	switch {
	case old == nil || old.State == state.Pending:
		g.checkWaiting(old, task)
	case old.State.Ended() && task.State != old.State, old.State == state.Killing && task.State != state.Killing && !task.State.Ended():
		g.fail("P2", "%s goes from %s back to %s", id, old.State, task.State)
	case !old.State.Ended() && task.State.Ended():
		g.checkEnd(id, task)
	case !old.Leaving() && task.Leaving() && !task.State.Ended():
		g.checkDeparture(id, task)
	}
	if old != nil && old.Ready() && task.State == state.Killing && (isMove(task.Cause) || task.Cause == state.ByScale) && !g.master.processes[id].dying {
		g.checkFloor(task)
	}
}

func isMove(cause state.Cause) bool {
	return cause == state.ByDeploy || cause == state.ByDecommission || cause == state.ByRebalance || cause == state.ByCancel
}

func (g *ledger) checkSlot(slot state.Slot) {
	holders := 0
	for task := range g.state.SlotTasks(slot) {
		if !task.Released {
			holders++
		}
	}
	if holders > 1 {
		g.fail("P2", "%d tasks hold instance %d of %s", holders, slot.Instance, slot.Job.Name)
	}
}

// checkWaiting checks a task that is or was pending.
func (g *ledger) checkWaiting(old, task *state.Task) {
	if old != nil && (old.CreatedAt != task.CreatedAt || old.Retries != task.Retries || old.Version == task.Version && old.NotBefore != task.NotBefore) {
		g.fail("P2", "%s loses its place, retries or delay", task.ID)
	}
	if task.State != state.Launching {
		return
	}
	g.coverage["launches"]++
	if task.LaunchedAt < task.NotBefore {
		g.fail("P2", "%s is launched before its backoff ends", task.ID)
	}
	if g.state.Control().Brake.Is(state.ManualPause) {
		g.fail("P1", "%s is launched during a pause", task.ID)
	}
	for intent := range g.state.Intents() {
		if g.master.byID[task.Agent].host.within(intent.Target) {
			g.fail("P5", "%s is launched on %s despite its %s", task.ID, intent.Target, intent.Want)
		}
	}
}

// checkEnd checks a stored end against the true one.
func (g *ledger) checkEnd(id string, task *state.Task) {
	p := g.master.processes[id]
	switch {
	case task.State == state.Finished && (p == nil || p.latest.Phase != protocol.Finished):
		g.fail("P3", "%s is stored as finished, and has not", id)
	case task.State == state.Failed && task.Cause != state.ByTimeout && (p == nil || p.latest.Phase != protocol.Failed):
		g.fail("P3", "%s is stored as failed, and has not", id)
	case p == nil || g.mayGiveUp(p, task):
	case !p.ended && !p.forgotten && !p.agent.retired:
		g.fail("P2", "%s is stored as %s, and lives", id, task.State)
	case task.Batch() && p.latest.Phase == protocol.Finished && task.State != state.Finished && !p.agent.retired:
		g.fail("P3", "%s has finished, and is stored as %s", id, task.State)
	}
}

// mayGiveUp reports whether a task may be written off with no word of its end.
func (g *ledger) mayGiveUp(p *process, task *state.Task) bool {
	allowed := !task.Batch() || p.Stage.ReplaceAfter != job.Forever || task.Cause == state.ByOperator
	return allowed && p.agent.outages > 0
}

// checkDeparture checks that something other than a failover calls for a task to be replaced or killed.
func (g *ledger) checkDeparture(id string, task *state.Task) {
	g.coverage["departures: "+cmp.Or(task.Cause.String(), "killed by Mesos")]++
	if !g.calledFor(id, task) {
		g.fail("P2", "%s leaves, for the cause %q, which nothing calls for", id, task.Cause)
	}
	if !isMove(task.Cause) || task.Cause == state.ByCancel || g.state.Task(task.ID).State == state.Killing {
		return
	}
	j := g.state.JobByKey(task.ID.Job)
	_, surge := g.operator.original(j.Key.Name).Budget.Resolve(int(j.Instances))
	live := 0
	for other := range g.state.JobTasks(j.Key) {
		if !other.State.Ended() && other.State != state.Unreachable {
			live++
		}
	}
	if live > int(j.Instances)+surge {
		g.fail("P6", "moving %s makes %d tasks, for %d instances and a surge of %d", id, live, j.Instances, surge)
	}
}

func (g *ledger) calledFor(id string, task *state.Task) bool {
	j, a, p := g.state.JobByKey(task.ID.Job), g.master.byID[task.Agent], g.master.processes[id]
	switch task.Cause {
	case state.NoCause:
		return p.killedBy == protocol.AgentFault
	case state.ByDeploy:
		return g.state.Stage(task).Command != g.state.Spec(j).Command || g.asked[request{scheduler.Restart, j.Key.Name}]
	case state.ByDecommission, state.ByDeadline:
		return slices.ContainsFunc(slices.Collect(g.state.Intents()), func(intent *state.Intent) bool {
			overdue := intent.KillAtDeadline && g.state.Task(task.ID).ChangedAt >= intent.Deadline
			return a.host.within(intent.Target) && intent.Want == state.Decommission && (task.Cause == state.ByDecommission || overdue)
		})
	case state.ByRebalance:
		return g.asked[request{scheduler.Rebalance, j.Key.Name}]
	case state.ByUnreachable:
		return a.outages > 0
	case state.ByHealth:
		return p.everSick
	case state.ByScale:
		return g.asked[request{scheduler.Scale, j.Key.Name}] || int(j.Instances) == *g.operator.original(j.Key.Name).Instances
	case state.ByStop:
		return j.Stopped || j.Deleted || task.Batch() && g.state.Run(j.Key, task.ID.Run).State == state.RunStopping
	case state.ByOperator:
		return g.asked[request{killVerb, id}]
	case state.ByTimeout:
		return task.ChangedAt >= task.StartedAt.After(p.Stage.Timeout)
	case state.ByCancel:
		return slices.ContainsFunc(slices.Collect(g.state.SlotTasks(task.ID.Slot)), (*state.Task).Ready)
	}
	return false
}

// checkFloor counts the processes that serve once a chosen kill is committed, against the budget as the operator wrote it.
// One that has stopped serving still counts if this leader has heard of it, and the bad news is yet to come.
func (g *ledger) checkFloor(victim *state.Task) {
	g.coverage["budgeted kills"]++
	j := g.state.JobByKey(victim.ID.Job)
	unavailable, _ := g.operator.original(j.Key.Name).Budget.Resolve(int(j.Instances))
	serving := 0
	for task := range g.state.JobTasks(j.Key) {
		if task.State.Ended() || task.State == state.Killing {
			continue
		}
		if p := g.master.processes[task.ID.String()]; p != nil && (p.serving() || p.everServed && task.Ready() && p.toldTerm >= g.writer.term) {
			serving++
		}
	}
	if serving < int(j.Instances)-unavailable {
		g.fail("P6", "killing %s (%s) leaves %d of %d instances serving, and %d may be unavailable", victim.ID, victim.Cause, serving, j.Instances, unavailable)
	}
}
