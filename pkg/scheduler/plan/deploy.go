package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A deploy fails early once one of its instances has failed this often in a row.
	deployFailures = 3
	// The time that counts toward a deadline is stored in ticks of a twentieth of it, within these bounds.
	// A failover can forget the last tick, and never adds one.
	minTick, maxTick = 250 * time.Millisecond, 10 * time.Second
)

// beginDeploy starts the deploy that takes a service from one version to the edit's.
func (e *Edit) beginDeploy(before *state.Version) {
	limit, old, counts := e.version.Spec.Deploy.Deadline, e.Job.Deploy, e.State.RunCounts(e.Job.Key, 0)
	d := &state.Deploy{
		State: state.Deploying, From: before.Number, To: e.version.Number, Keep: min(e.Job.Instances, counts.Placed()),
		Serving: counts.Healthy, StartedAt: e.Now, CountedAt: e.Now, Deadline: e.Now.After(limit),
	}
	if e.hasVolumes() && d.Keep > 0 {
		d.Keep = min(e.Job.Instances, counts.Holders) // a scale-down would take the highest numbers, and not those that wait
	}
	switch same := before.Generation == e.version.Generation; {
	case same && old.Active():
		// Only settings changed, so the deploy goes on, with the time that it has used.
		*d = *old
		d.Deadline = old.Deadline.After(limit - before.Spec.Deploy.Deadline)
		if d.Proven = min(old.Proven, e.Next.Instances); old.State == state.Deploying {
			d.To = e.version.Number
		}
		if e.Next.Instances != e.Job.Instances {
			d.Keep = 0
		}
		e.reviseCanaries(d, before)
	case same && e.failed(before.Number):
		// Only settings changed, which names no failed version, so the deploy stays paused.
		*d = *old
		d.To, e.Next.Failed = e.version.Number, append(slices.Clip(e.Next.Failed), e.version.Number)
	case old.Unfinished():
		// The version in between never proved itself, so it is nothing to return to.
		d.From, d.Keep = old.From, max(old.Keep, d.Keep)
		e.planCanaries(d)
	case same:
		d.State, d.Keep, d.Proven = state.Deployed, 0, min(d.Serving, e.Next.Instances)
	default:
		e.planCanaries(d)
	}
	if e.Job.Kind == job.System {
		d.Keep = 0 // its count is not the deploy's to lower
	}
	e.Next.Deploy = d
}

// judgeDeploy notes a deploy's progress, its end, or the time that it has used.
func (p *planner) judgeDeploy(b budget) {
	j, d := *p.Job, *p.Job.Deploy
	j.Deploy = &d
	updated := p.State.GenerationCounts(p.Current)
	outdated := b.Live() - b.Killing - (updated.Live() - updated.Killing)
	if j.Kind == job.System {
		outdated = b.Holders - updated.Holders // a task on a host that is out of service follows when the host returns
	}
	// Instances that lack room are not the version's fault, if it serves as many as were served before.
	untried := updated.Untried
	if p.awaits(Backlog) || p.awaits(StoreRoom) {
		untried += b.wanted - b.Holders
	}
	lackRoom := updated.Proven >= max(min(d.Serving, j.Instances), 1) && updated.Proven+untried >= j.Instances
	limit := time.Duration(p.Current.Spec.Deploy.Deadline)
	tick := min(max(limit/20, minTick), maxTick)
	// A system job's version that allows no host at all would end every task, so it runs into its deadline.
	hostless := j.Kind == job.System && len(p.Index.hosts.allowed) == 0 && b.Former > 0 && d.State == state.Deploying
	switch {
	case j.Instances == 0 && p.Current.Instances > 0 && d.State == state.Deploying && !hostless:
		// Scaled to nothing, the version can neither prove itself nor fail.
	case d.OnCanaries() && j.Instances > 0 && p.judgeCanaries(updated):
	case outdated == 0 && !hostless && (updated.Proven >= j.Instances || lackRoom):
		d.State, d.Proven, d.Keep, d.Canaries = state.Deployed, updated.Proven, 0, 0
		if p.Job.Deploy.State != state.Deploying {
			d.State = state.RolledBack
		}
		p.do(Put(&j, p.event("deploy."+string(d.State), fmt.Sprintf("%s version %d", plural.Of(d.Proven, "instance runs", "instances run"), j.Version))))
	case d.State == state.DeployHeld:
	case updated.Proven >= j.Instances && d.Keep > j.Instances:
		d.Keep = 0
		p.do(Put(&j))
	case updated.Proven > d.Proven:
		d.Proven, d.CountedAt, d.Deadline = updated.Proven, p.Now, p.Now.Add(limit)
		p.do(Put(&j))
	case p.ActiveSince == state.Never || !p.may(p.State.Control().Brake == nil, Held, nil):
	case p.due(min(d.CountedAt.Add(tick), d.Deadline)):
		left := min(d.Deadline.Since(d.CountedAt), limit)
		// A tick that comes late shows that the leader stood still. Nor can Berth act
		// while it waits for an agent to return, or for nothing but a task's grace to end, be that of a deleted namesake.
		blocked := b.Stranded > 0 || p.awaits(EarlierProcess) && b.Live() == 0 || b.Killing > 0 && updated.Holders-updated.Proven <= updated.Untried ||
			p.hasVolumes() && p.awaitsHost()
		if used := p.Now.Since(max(d.CountedAt, p.ActiveSince, p.ReconciledAt)); used <= 2*tick && !blocked {
			left -= used
		}
		if d.CountedAt, d.Deadline = p.Now, p.Now.Add(left); left > 0 {
			p.do(Put(&j))
		} else if hostless {
			p.failDeploy("its placement allows no host")
		} else {
			p.failDeploy(fmt.Sprintf("no further instance proved healthy within %s; %d of %d had", job.Duration(limit), updated.Proven, j.Instances))
		}
	}
}

func crashLoop(next *state.Task) string {
	return fmt.Sprintf("instance %d failed %d times in a row: %s", next.ID.Instance, next.Failures, next.Message)
}

// failDeploy rolls back or pauses, as the spec asks.
func (p *planner) failDeploy(why string) {
	e := p.Edit("")
	e.GiveUp(why, p.Current.Spec.Deploy.OnFailure)
	p.do(e.Done())
}

// CanReturn reports whether a deploy is unfinished, and has other tasks to go back to.
func (v *View) CanReturn() bool {
	if !v.Job.Deploy.Unfinished() {
		return false
	}
	from := v.version(v.Job.Deploy.From)
	return from != nil && from.Generation != v.Current.Generation
}

// GiveUp marks the deploy's versions as failed, and rolls back if that is asked for and possible. Otherwise it pauses.
func (e *Edit) GiveUp(why string, then job.OnFailure) {
	d := *e.Job.Deploy
	e.Next.Deploy, d.Message = &d, why
	from := e.View.version(d.From)
	for v := range e.State.Versions(e.Job.Key) {
		if d.State == state.Deploying && v.Number > d.From && !e.failed(v.Number) && (from == nil || v.Generation != from.Generation) {
			e.Next.Failed = append(slices.Clip(e.Next.Failed), v.Number)
		}
	}
	if then != job.Rollback || !e.CanReturn() {
		d.State = state.DeployHeld
		e.Put(e.event("deploy.paused", why))
		return
	}
	origin, verb := fmt.Sprintf("automatic rollback to %d", from.Number), "failed"
	if e.actor != "" {
		origin, verb = fmt.Sprintf("abort, and rollback to %d", from.Number), "is aborted"
	}
	e.addVersion(from.Content, e.CountAt(from), from.Generation, origin)
	d.State, d.Proven, d.Keep, d.Canaries, d.HeldAt = state.RollingBack, 0, 0, 0, 0
	d.StartedAt, d.CountedAt, d.Deadline = e.Now, e.Now, e.Now.After(from.Spec.Deploy.Deadline)
	e.Put(e.event("deploy.rolling_back", fmt.Sprintf("version %d %s, and version %d returns: %s", d.To, verb, from.Number, why)))
}

// CountAt returns the count that a rollback to a version restores: it undoes
// the changes that came with later versions, as far back as nobody has scaled since.
func (v *View) CountAt(target *state.Version) int32 {
	count := v.Job.Instances
	for number := v.Job.Version; number > target.Number; number-- {
		later := v.version(number)
		if later == nil || later.Instances != count {
			break
		}
		count = later.PreviousInstances
	}
	return count
}

// WayOn tells an operator what to do about a job that is set aside, or a paused deploy. It is empty otherwise.
func (v *View) WayOn() string {
	if v.Job.Idle() {
		return v.Job.DescribeSetAside()
	} else if !v.deployPaused() {
		return ""
	} else if !v.failed(v.Job.Version) {
		return fmt.Sprintf("the return to version %d has stalled and is paused: `berth job rollback %s` tries it again", v.Job.Deploy.From, v.Job.Key.Name)
	}
	return fmt.Sprintf("the deploy of version %d failed and is paused: `berth job restart %s` tries it again, and `berth job rollback %[2]s` returns to version %d",
		v.Job.Version, v.Job.Key.Name, v.Job.Deploy.From)
}
