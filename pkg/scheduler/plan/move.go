package plan

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// This file is the one routine that moves an instance, whatever the cause. A working task is given up
// only for a replacement that has proven itself or, within max_unavailable, one that has room.

const rebalanceSkipped = "job.rebalance_skipped"

// versionOf returns the version that an instance should have.
func (v *View) versionOf(in *instance) *state.Version {
	wanted, d := v.Wanted(0), v.Job.Deploy
	if d.OnCanaries() {
		return v.canaryVersion(in, 0)
	}
	if d.Active() && d.Keep > v.Job.Instances && in.holder != nil && !v.matches(in.holder, wanted) &&
		v.State.GenerationCounts(wanted).Holders >= v.Job.Instances {
		// Enough instances have the new version. This one only stands by until they have proven it.
		own := in.holder.Version
		if v.failed(own) {
			own = d.From
		}
		return cmp.Or(v.version(own), wanted)
	}
	return wanted
}

// ShiftsStandbys reports whether a change of a task makes the instances with the new version just enough, or one too few.
// That changes the version that each of the others should have.
func (v *View) ShiftsStandbys(old, now *state.Task) bool {
	if d := v.Job.Deploy; d.OnCanaries() && v.Current != nil {
		return v.shiftsCanaries(old, now)
	} else if !d.Active() || d.Keep <= v.Job.Instances || v.Current == nil {
		return false
	}
	updated := func(t *state.Task) bool { return t != nil && !t.Released && v.matches(t, v.Wanted(0)) }
	lacking := v.Job.Instances - v.State.GenerationCounts(v.Wanted(0)).Holders
	return updated(old) != updated(now) && (updated(old) && lacking == 1 || updated(now) && lacking == 0)
}

// causeToMove returns why a task should give way to one of this version, if it should.
func (v *View) causeToMove(task *state.Task, version *state.Version) state.Cause {
	switch {
	case !task.State.Placed() || task.State == state.Killing:
		return state.NoCause
	case task.Reservation != 0 && v.State.ReservationOf(task) != nil && !v.State.ReservationOf(task).Kept():
		return state.ByOperator // who had its volumes destroyed while it could not be reached
	case v.intent(task).Drains():
		return state.ByDecommission
	case !v.matches(task, version) && (!v.deployPaused() || task.Unproven && !task.Ready() && v.failed(task.Version)):
		// A paused deploy leaves every task that works as it is.
		return state.ByDeploy
	case task.Cause == state.ByRebalance:
		return state.ByRebalance
	}
	return state.NoCause
}

func (v *View) deployPaused() bool {
	return v.Job.Deploy != nil && v.Job.Deploy.State == state.DeployHeld
}

// beginMove starts the replacement first where the surge allows, and else stops the old task first.
// A task that serves nobody need not wait for the surge.
func (p *planner) beginMove(in *instance, cause state.Cause, version *state.Version) {
	old, b := in.holder, p.budget()
	if cause == state.ByDecommission && p.staysWithVolumes(old) {
		p.stopInPlace(in, version)
		return
	}
	if !p.mayChoose(old) || !p.may(b.Holders <= b.count, Turn, old) {
		return
	}
	// Without a surge, headroom belongs to instances that have no task yet.
	next, surges := p.replacement(in, version), b.headroom() > 0 && !b.exclusive()
	early := p.sparesEarly(b, old) && (!surges || !p.Works(old))
	if cause == state.ByRebalance && (surges || early) && !p.evens(next, old) {
		stays := *old
		stays.Cause = state.NoCause
		p.do(Put(&stays, taskEvent(rebalanceSkipped, "a task stays, because its move would no longer make the service more even", old)))
		return
	}
	var room string
	if early {
		room = p.nominate(next, old)
	}
	switch {
	case room != "":
		next.Gated, next.Nominated = true, room
		p.stop(old, Put(p.retired(released(old, cause), cause), next))
	case surges:
		next.Gated, next.Nominated = false, ""
		p.do(Put(released(old, cause), next))
	case early:
		p.wait(Room, old)
	default:
		p.wait(Turn, old)
	}
}

// continueMove ends a move that has begun: with the former task's end or, if the move has lost its point, the holder's.
func (p *planner) continueMove(in *instance, former []*state.Task, version *state.Version) {
	holder, b := in.holder, p.budget()
	if !p.mayChoose(former[0]) {
		return
	}
	cause := p.causeToMove(holder, version)
	if cause == state.ByDecommission && p.staysWithVolumes(holder) {
		cause = state.NoCause // that is decided once the former tasks have gone
	}
	unwanted := p.failed(holder.Version) && !p.matches(holder, version)
	for _, old := range former {
		why := p.causeToMove(old, version)
		// Evenness is not worth a replacement that keeps failing.
		stays := why == state.NoCause || why == state.ByRebalance && holder.Failures >= deployFailures ||
			why == state.ByDecommission && p.staysWithVolumes(old) && holder.State == state.Pending
		if stays && old.Ready() && (cause != state.NoCause || unwanted || !holder.Ready()) {
			if p.may(b.spares(holder), Retirement, holder) {
				back := *old
				back.Released, back.Cause = false, state.NoCause
				step := p.dismiss(Step{}, holder, state.ByCancel)
				if step.Put(&back); why == state.ByRebalance {
					step.Put(taskEvent(rebalanceSkipped, "a task stays, because its replacement keeps failing: "+holder.Message, old))
				}
				p.do(step)
			}
			return
		}
	}
	// A holder that serves alone is a working task, whatever its version. It gets a move of its own once the former tasks have gone.
	alone := holder.Ready() && !slices.ContainsFunc(former, (*state.Task).Ready)
	if (unwanted && !alone || cause != state.NoCause && !holder.Ready()) && holder.State != state.Unreachable && holder.State != state.Killing {
		// The replacement itself must be replaced, before it takes over.
		if p.may(b.spares(holder), Retirement, holder) {
			next, cause := p.replacement(in, version), cmp.Or(cause, state.ByCancel)
			next.Gated = true
			p.do(Put(p.retired(released(holder, cause), cause), next))
		}
		return
	}
	for _, old := range former {
		if len(p.Steps) == 0 {
			p.retireFormer(in, old, p.causeToMove(old, version), b)
		}
	}
}

func (p *planner) retireFormer(in *instance, old *state.Task, cause state.Cause, b budget) {
	holder := in.holder
	step := Put(p.retired(old, cmp.Or(cause, old.Cause, state.ByCancel)))
	// A replacement that has failed once must prove itself first, unless it cannot start before.
	promising := (holder.Failures == 0 || holder.Gated) && holder.State < state.Killing && holder.Health != state.Unhealthy
	switch {
	case holder.Available():
		if p.may(b.spares(old), Retirement, old) {
			p.do(step)
		}
	case !promising || old.State == state.Unreachable || p.Works(old) && (cause == state.NoCause || b.floor == b.count):
		p.wait(Replacement, old)
	case !p.may(p.sparesEarly(b, old), Retirement, old):
	case holder.State != state.Pending:
		p.stop(old, step)
	default:
		next := *holder
		if next.Nominated = p.nominate(holder, old); p.may(next.Nominated != "", Room, old) {
			step.Put(&next)
			p.stop(old, step)
		}
	}
}

// evens reports whether a rebalance still has a better place for a task, which may have closed or filled since the command.
func (v *View) evens(next, old *state.Task) bool {
	to, from, balance := v.findRoom(next, old).Agent, v.State.Agent(old.Agent), v.Stage(next).Placement.Balance()
	return to != nil && from != nil && to.Host != old.Host && (balance.SpreadHosts ||
		slices.ContainsFunc(balance.Spreads(), func(name string) bool { return placement.ValueOf(to, name) != placement.ValueOf(from, name) }))
}

// nominate returns the agent that would take a replacement once the old task has ended, or "".
func (v *View) nominate(next, old *state.Task) string {
	if agent := v.findRoom(next, old).Agent; agent != nil && !v.failed(next.Version) {
		return agent.ID
	}
	return ""
}

func (v *View) findRoom(next, leaving *state.Task) placement.Forecast {
	return v.Placer.FindRoom(placement.Candidate{Task: next, Stage: v.Stage(next)}, leaving, v.Now)
}

// replacement returns the next task of a service's instance, not stored yet. It is gated if it may not run beside the holder or a released task.
func (v *View) replacement(in *instance, version *state.Version) *state.Task {
	next := v.NewTask(in.slot, in.attempts+1, version)
	switch next.Unproven = true; {
	case in.holder == nil || next.Reservation != 0 || in.holder.Reservation != 0:
	case next.System:
		next.Host, next.Nominated = in.holder.Host, cmp.Or(in.holder.Agent, in.holder.Nominated)
	default:
		next.Nominated = in.holder.Nominated
	}
	next.Gated = v.budget().exclusive() && (in.reachable() || in.holder != nil && in.holder.State.Placed() && in.holder.State != state.Unreachable)
	return next
}

// reachable reports whether a released task's process runs on an agent that Mesos can reach.
func (in *instance) reachable() bool { return in.has(state.Launching, state.Running, state.Killing) }

// released returns a task taken out of its slot, and still running.
func released(task *state.Task, cause state.Cause) *state.Task {
	next := *task
	if next.Released = true; task.State != state.Killing {
		next.Cause = cause
	}
	return &next
}

// dismiss adds to a step the end of a service's task that nothing replaces.
func (p *planner) dismiss(step Step, task *state.Task, cause state.Cause) Step {
	if task.State == state.Pending {
		step.Delete(task)
	} else {
		step.Put(p.retired(released(task, cause), cause))
	}
	return step
}
