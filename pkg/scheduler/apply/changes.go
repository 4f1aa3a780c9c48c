package apply

import (
	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// This file says, for each kind of record, what its change concerns.

func (a *Applier) changeTask(task *state.Task, deleted, fills bool) {
	j := a.load(task.ID.Job)
	if task.State == state.Pending && task.ID.Launch == uuid.Nil {
		task.ID.Launch = a.NewUUID()
	}
	old, now := a.state.ApplyTask(task, deleted), task
	if deleted && old == nil {
		return // two parts of one plan may prune the same task
	}
	if deleted {
		now = nil
	} else if old == nil || old.State != now.State || old.Health != now.Health {
		now.ChangedAt = a.now
	}
	if old != nil && old.State == state.Pending {
		a.journal.dropDraft(old)
	}
	a.journal.add(state.Change{Record: task, Delete: deleted})
	if old != nil && old.State.Placed() && task.State.Ended() {
		a.tallyDrains(task)
	}
	j.index.TaskChanged(a.State(), old, now, fills)
	switch {
	case old != nil && old.State.Ended():
	case j.view.Job.SetAside != "":
		a.placer.Observe(old, now, nil)
	case old != nil && now != nil && old.Version != now.Version:
		a.placer.Observe(old, nil, j.view.Stage(old))
		a.placer.Observe(nil, now, j.view.Stage(now))
	default:
		a.placer.Observe(old, now, j.view.Stage(task))
	}
	a.observer.Changed(recordOf(old), recordOf(now))
	if a.systemJobs.Len() > 0 {
		a.replanSystemTasks(j, old, now)
	}
	if j.view.ShiftsStandbys(old, now) {
		a.beginSweep(j)
	}
	if fills && !j.view.Job.Deploy.Active() || j.queues == nil && j.view.MerelyStarts(old, now) {
		return
	}
	a.replan(task.ID.Slot)
	a.replanJob(j)
	if old != nil && !old.State.Ended() && (now == nil || now.State.Ended()) {
		a.RoomChanged()
		if namesake := a.state.Job(task.ID.Job.Name); j.view.Job.Deleted && namesake != nil {
			a.replan(jobSlot(namesake.Key))
		}
	}
}

// tallyDrains counts the end of a placed task for the drains over its host, unless it has moved.
// No plan reads those counts, so nothing is told of the change.
func (a *Applier) tallyDrains(task *state.Task) {
	for _, intent := range a.state.IntentsOver(task.Host, task.Rack) {
		if intent == nil || intent.Want != state.Decommission || intent.EmptiedAt != 0 || task.Moved() {
			continue
		}
		next := *intent
		if task.Cause == state.ByDeadline && task.State != state.Finished {
			next.Killed++
		} else if task.Cause == state.ByDrainStop {
			next.Stopped++
		} else {
			next.Ended++
		}
		a.write(state.Change{Record: &next})
	}
}

// recordOf keeps a nil pointer from becoming a record that is not nil.
func recordOf[R any, P interface {
	*R
	state.Record
}](record P) state.Record {
	if record == nil {
		return nil
	}
	return record
}

func (a *Applier) change(c state.Change) {
	var old state.Record
	switch record := c.Record.(type) {
	case *state.Job:
		old = recordOf(a.changeJob(record, c))
	case *state.Run:
		old = recordOf(a.changeRun(record, c))
	case *state.Reservation:
		old = recordOf(a.changeReservation(record, c))
	case *state.Agent:
		before := a.state.Agent(record.ID)
		old = recordOf(before)
		a.write(c)
		a.machinesChanged()
		if c.Delete || before == nil || before.Liveness != record.Liveness || before.Since != record.Since {
			a.Lift(plan.AgentReturn)
			a.replanAgent(record.ID)
		}
	case *state.Intent:
		before, after := a.state.Intent(record.Target), record
		old = recordOf(before)
		if a.write(c); c.Delete {
			after = nil
		}
		a.machinesChanged()
		if before.Drains() != after.Drains() || before.Overdue() != after.Overdue() || before.Drains() && before.Volumes != after.Volumes {
			for agent := range a.state.AgentsOf(record.Target) {
				a.replanAgent(agent.ID)
			}
		}
	case *state.Control:
		before := a.state.Control()
		old = before
		if a.write(c); before.Brake != record.Brake {
			a.holdsChanged()
		}
	case *state.Damage:
		a.write(c)
		a.damaged = a.state.DamagedJobs()
	default:
		a.write(c)
	}
	if c.Delete {
		a.observer.Changed(old, nil)
	} else {
		a.observer.Changed(old, c.Record)
	}
}

func (a *Applier) machinesChanged() {
	a.placer.AgentsChanged()
	a.hostsChanged()
	a.RoomChanged()
}

func (a *Applier) replanAgent(id string) {
	for task := range a.state.AgentTasks(id) {
		a.replan(task.ID.Slot)
	}
	for r := range a.state.AgentReservations(id) {
		a.replanOwner(r)
	}
}

func (a *Applier) changeJob(now *state.Job, c state.Change) (old *state.Job) {
	old = a.state.JobByKey(now.Key)
	a.write(c)
	j := a.jobs[now.Key]
	switch {
	case c.Delete:
		a.unload(j)
		return old
	case j == nil:
		a.load(now.Key)
		return old
	case (old.SetAside == "") != (now.SetAside == ""):
		// Its pending tasks are known to the placer only while it is not set aside, and its index may be what failed.
		a.observePending(now.Key, func(task *state.Task) { a.placer.Observe(task, nil, nil) })
		a.unload(j)
		a.load(now.Key)
		return old
	case old.Revision != now.Revision:
		j.index.JobChanged()
	}
	if j.view.Job = now; old.Version != now.Version {
		j.view.Current = a.state.Version(now.Key, now.Version)
	}
	if old.Version != now.Version || len(old.Failed) != len(now.Failed) || old.Deploy.OnCanaries() != now.Deploy.OnCanaries() {
		a.readHosts(j)
	}
	if plan.ConcernsInstances(old, now, a.state.RunCounts(now.Key, 0)) || j.view.ConcernsVolumes(old) {
		a.beginSweep(j)
	}
	a.replanJob(j)
	return old
}

func (a *Applier) changeRun(now *state.Run, c state.Change) (old *state.Run) {
	old = a.state.Run(now.Job, now.Number)
	a.write(c)
	if j := a.jobs[now.Job]; j != nil {
		a.guard(now.Job, func() { j.index.RunChanged(a.State(), now) })
		a.history.observe(a.State(), now)
		if old != nil && now.State.Active() && (old.State != now.State || old.Version != now.Version) {
			a.beginSweep(j)
		}
		a.replanJob(j)
	}
	return old
}
