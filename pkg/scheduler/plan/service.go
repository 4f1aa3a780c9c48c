package plan

import (
	"math"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// service keeps a number of instances running, and moves them within a budget.
type service struct{}

func (service) runsOnce() bool { return false }

func (service) planJob(p *planner) {
	if p.ending() {
		return
	}
	b := p.budget()
	if missing := b.wanted - b.Holders; missing > 0 {
		p.grow(missing, b)
	} else if b.Holders > b.count && p.mayChoose(nil) {
		p.shrink(b.count)
	}
	p.superviseDeploy(b)
}

// superviseDeploy judges a deploy once the job has the instances that it can have.
func (p *planner) superviseDeploy(b budget) {
	p.due(p.pacedUntil())
	if p.deployPaused() {
		p.wait(DeployPaused, nil)
	}
	// A rollback that has stalled may still come to its end.
	if len(p.Steps) == 0 && (p.Job.Deploy.Active() || p.deployPaused() && !p.failed(p.Job.Version)) && p.mayChoose(nil) {
		p.judgeDeploy(b)
	}
}

func (p *planner) grow(missing int32, b budget) {
	if b.exclusive() {
		// A new instance may stand for one that is still stopping under another number, or in a deleted job of this name.
		if room := b.headroom() - p.namesakeTasks(); !p.may(room >= missing, EarlierProcess, nil) {
			missing = room
		}
	}
	p.fill(state.StageKey{Job: p.Job.Key}, math.MaxInt32, missing, p.firstTasks())
}

// namesakeTasks counts the placed tasks of deleted jobs that had this one's name.
func (v *View) namesakeTasks() (placed int32) {
	for other := range v.State.Namesakes(v.Job.Key.Name) {
		if other.Deleted {
			placed += v.State.JobCounts(other).Placed()
		}
	}
	return placed
}

// firstTasks returns what makes the tasks of vacant instances, in one plan.
func (v *View) firstTasks() func(*instance) *state.Task {
	version, exclusive, canaries := v.Wanted(0), v.budget().exclusive(), int32(0)
	return func(in *instance) *state.Task {
		if v.Job.Deploy.OnCanaries() {
			if version = v.canaryVersion(in, canaries); version == v.Current {
				canaries++
			}
		}
		task := v.NewTask(in.slot, in.attempts+1, version)
		// Only a new job's first tasks count at once, since there is none that they could be traded for.
		task.Unproven, task.Gated = v.Job.Revision > 1, exclusive && in.reachable()
		return task
	}
}

func (service) planInstance(p *planner, in *instance) {
	holder, former := in.holder, in.former()
	if holder == nil || p.ending() {
		// Under a pause a task stays in the endpoints too, so that the stop can still be taken back.
		held := p.State.Control().Brake.Pauses() && holder != nil && (holder.State != state.Pending || len(former) > 0)
		if step := p.dismissAll(in, state.ByStop); len(step.Changes) > 0 && p.may(!held, Held, holder) {
			p.do(step)
		}
		return
	}
	version := p.versionOf(in)
	for _, task := range append(former, holder) {
		if p.State.Fits(task.ID, task.Fingerprint, version) {
			// It was adopted with an unknown version, and its spec has since been submitted again.
			known := *task
			known.Version, known.Fingerprint = version.Number, ""
			p.do(Put(&known))
			return
		}
	}
	if holder.State == state.Pending && p.revisePending(in, version) || p.prove(holder) || p.reclaim(holder) {
		return
	}
	for _, old := range former {
		if p.prove(old) {
			return
		}
	}
	if len(former) > 0 {
		p.continueMove(in, former, version)
	} else if cause := p.causeToMove(holder, version); cause != state.NoCause && holder.State != state.Unreachable {
		p.beginMove(in, cause, version)
	}
	if len(p.Steps) == 0 && p.sick(holder) && p.mayChoose(holder) {
		step := p.policy.evict(p, in, holder, state.ByHealth)
		step.Put(taskEvent("task.unhealthy", "replacing a task that fails its health check: "+holder.Message, holder))
		p.stop(holder, step)
	}
}

// sick reports whether a task has failed as many checks in a row as its spec allows.
func (v *View) sick(task *state.Task) bool {
	if task.State != state.Running || task.Health != state.Unhealthy {
		return false
	}
	if task.Group != nil {
		return v.sickMember(task)
	}
	check := v.Stage(task).Health
	return check != nil && int(task.FailedChecks) >= check.Failures
}

// dismissAll returns the step that gives an instance up.
func (p *planner) dismissAll(in *instance, cause state.Cause) (step Step) {
	for _, task := range in.former() {
		step = p.dismiss(step, task, cause)
	}
	if in.holder != nil {
		step = p.dismiss(step, in.holder, cause)
	}
	return step
}

// revisePending keeps a pending task on its instance's version and host, and gated for as long as it must be.
// It reports whether it has made a step.
func (p *planner) revisePending(in *instance, version *state.Version) bool {
	old := in.holder
	next := *old
	next.Version = version.Number
	next.Gated = old.Gated && in.has(state.Killing) || in.reachable() && p.budget().exclusive()
	if !p.matches(old, version) {
		next.Need, next.Unproven, next.Failures, next.Losses, next.NotBefore = version.Stages[0].Need, true, 0, 0, 0
	}
	if next.System {
		next.Nominated = p.Index.hosts.allowed[next.Host].Agent
	} else if p.hasVolumes() {
		p.pin(&next)
	}
	switch d := p.Job.Deploy; {
	case next.Version != old.Version || next.Gated != old.Gated || next.Nominated != old.Nominated || next.Reservation != old.Reservation:
		p.do(Put(&next))
	case d != nil && d.State == state.Deploying && old.Failures >= deployFailures && old.ChangedAt >= d.StartedAt && p.matches(old, p.Current):
		p.failDeploy(crashLoop(old))
	case old.Gated:
		p.wait(EarlierProcess, old)
	}
	return len(p.Steps) > 0
}

// prove notes that a task has been ready for long enough, and reports whether it has made that step.
func (p *planner) prove(task *state.Task) bool {
	if !task.Unproven || !task.Ready() || !p.due(task.ChangedAt.After(*p.Current.Spec.Deploy.MinHealthy)) || !p.mayChoose(task) {
		return false
	}
	next := *task
	next.Unproven, next.Nominated = false, ""
	p.do(Put(&next))
	return true
}

func (service) successor(p *planner, in *instance, ended *state.Task, e ending) *state.Task {
	next := p.follow(p.replacement(in, p.versionOf(in)), ended, e)
	next.Gated = next.Gated && in.reachable()
	return next
}

func (service) evict(p *planner, in *instance, task *state.Task, cause state.Cause) Step {
	step := Put(p.retired(released(task, cause), cause))
	if task.Released || p.ending() {
		return step
	}
	next := p.replacement(in, p.versionOf(in))
	if step.Put(next); cause == state.ByHealth {
		p.follow(next, task, ending{followUp: retry})
		p.countRestart(&step, task)
	}
	return step
}

// replaceLost leaves the unreachable task in place: if it returns in time, it is kept.
func (service) replaceLost(p *planner, in *instance) Step {
	if p.ending() {
		return p.dismissAll(in, state.ByStop)
	}
	next := p.replacement(in, p.versionOf(in))
	next.Recovery = true
	step := Put(released(in.holder, state.ByUnreachable), next)
	p.countRestart(&step, in.holder)
	return step
}

// count is the job's own unless the spec gives one, so that an update undoes no scaling.
func (service) count(v *View, spec *job.Spec) int32 {
	if spec.Instances == nil && v.Current != nil {
		return v.Job.Instances
	}
	return int32(spec.Stages()[0].Instances)
}

func (service) revised(e *Edit, before *state.Version) {
	switch {
	case before == nil:
	case before != e.version:
		e.beginDeploy(before)
	case e.Next.Deploy.Unfinished() || e.Next.Deploy.Active():
		// The operator has named the count, so no other is kept.
		d := *e.Next.Deploy
		d.Keep, d.Proven = 0, min(d.Proven, e.Next.Instances)
		e.Next.Deploy = &d
	}
}

func (service) started(*Edit) {}
