package plan

import (
	"fmt"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/state"
)

// An instance with persistent volumes is an instance of a service whose every task is pinned to its current reservation.
// Every version of a job has the same volumes, since a change of them is refused.

func (v *View) hasVolumes() bool {
	return v.Current != nil && v.Current.Stages[0].HasPersistentVolumes()
}

// ConcernsVolumes reports whether a change of the job's record ends a deploy, so that its reservations may shrink.
func (v *View) ConcernsVolumes(old *state.Job) bool {
	return v.hasVolumes() && old.Deploy != nil && v.Job.Deploy != nil && old.Deploy.State != v.Job.Deploy.State
}

// pin ties a pending task to its instance's volumes. Without any, or if a drain abandons them, it is free and its launch makes new ones.
func (v *View) pin(task *state.Task) {
	if r := v.State.CurrentReservation(task.ID.Job.Name, task.ID.Instance); r != nil && !v.State.Forfeited(r) {
		task.Reservation, task.Nominated = r.ID.UID, r.Agent
	} else if task.Reservation != 0 {
		task.Reservation, task.Nominated = 0, ""
	}
}

// leftBehind reports whether a placed task's instance can start without that task's host: its volumes are on another agent by now, or are given up.
func (v *View) leftBehind(task *state.Task) bool {
	r := v.State.ReservationOf(task)
	return r != nil && (r.Agent != task.Agent || !r.Kept() || v.State.Forfeited(r))
}

// reclaim makes the reservation that a holder runs on its instance's current one, as it may not be after a restore or a
// move that was called off, and of the holder's size once no deploy is under way. It reports whether it has made that step.
func (p *planner) reclaim(holder *state.Task) bool {
	r := p.State.ReservationOf(holder)
	if !r.Kept() || holder.State != state.Running {
		return false
	}
	next, step := *r, Step{}
	if other := p.State.CurrentReservation(r.ID.Job, r.ID.Instance); other != r {
		if next = *r.In(state.Current, p.Now); other != nil {
			step.Put(other.In(state.Abandoned, p.Now))
		}
	}
	next.Wanted = p.Stage(holder).WithExecutor(holder.Need)
	if p.Job.Deploy.Active() || p.deployPaused() {
		next.Wanted = next.Wanted.Max(r.Wanted) // the version before may have to return
	}
	if next.Phase != r.Phase || next.Wanted != r.Wanted {
		step.Put(&next)
		p.do(step)
	}
	return len(p.Steps) > 0
}

// staysWithVolumes reports whether a drain cannot move a task to another host.
func (v *View) staysWithVolumes(task *state.Task) bool {
	r := v.State.ReservationOf(task)
	return r.Kept() && !v.State.Forfeited(r)
}

// stopInPlace stops a task for a drain, if the operator has asked for that. It stops none of a job's unless
// the budget can spare all that the drain covers, because the rest would hold the drain while those are down.
func (p *planner) stopInPlace(in *instance, version *state.Version) {
	old, b := in.holder, p.budget()
	asked := p.State.VolumePolicy(old.Host, old.Rack) == state.StopInPlace
	if p.may(asked && p.pinnedUnder(p.intent(old), b.count-b.floor) <= b.count-b.floor, Volumes, old) &&
		p.mayChoose(old) && p.may(b.Holders <= b.count && p.sparesEarly(b, old), Turn, old) {
		p.stop(old, Put(p.retired(released(old, state.ByDrainStop), state.ByDrainStop), p.replacement(in, version)))
	}
}

// pinnedUnder counts the instances whose volumes a drain covers, and stops once they are more than enough.
func (v *View) pinnedUnder(drain *state.Intent, enough int32) (n int32) {
	count := v.budget().count
	for r := range v.State.JobReservations(v.Job.Key.Name) {
		if n > enough || r.ID.Instance >= count {
			break
		} else if r.Phase == state.Current && (r.Host == drain.Target.Name && drain.Target.Scope != state.RackScope || r.Rack == drain.Target.Name && drain.Target.Scope == state.RackScope) {
			n++
		}
	}
	return n
}

// awaitsHost reports whether an instance can take no new task, because the host of its volumes is lost or closed.
func (v *View) awaitsHost() bool {
	for r := range v.State.JobReservations(v.Job.Key.Name) {
		agent := v.State.Agent(r.Agent)
		open := agent != nil && agent.Liveness == state.Alive && !agent.Unheard() && !agent.Deactivated && !r.Missing && v.State.Governing(r.Host, r.Rack) == nil
		if !open && r.Phase == state.Current && r.ID.Instance < v.Job.Instances && !v.State.Forfeited(r) {
			return true
		}
	}
	return false
}

func (v *View) describeVolumes(tasks []*state.Task) string {
	first, b := tasks[0], v.budget()
	subject := plural.Of(len(tasks), "task stays with its persistent volumes", "tasks stay with their persistent volumes")
	if v.State.VolumePolicy(first.Host, first.Rack) == state.StopInPlace {
		return fmt.Sprintf("%s, because %d instances would be down together and the budget allows %d: drain fewer hosts at a time, or set budget.max_unavailable to %[2]d",
			subject, v.pinnedUnder(v.intent(first), b.count), b.count-b.floor)
	}
	return subject + ": decommission with `--volumes stop` to stop in place until `activate`, or with `--volumes abandon` to start empty elsewhere"
}
