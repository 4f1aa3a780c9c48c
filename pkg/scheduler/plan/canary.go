package plan

import (
	"cmp"
	"fmt"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// No record marks an instance as a canary. The canaries are the instances whose holder has the new version,
// and any instance that is planned while there are too few becomes one. So their number holds through every move and failure.

// planCanaries gives a deploy that begins its canaries, if the spec asks for some and they would try anything new.
func (e *Edit) planCanaries(d *state.Deploy) {
	old, from := e.Job.Deploy, e.View.version(d.From)
	if e.Returns || from == nil || from.Spec.SameTasks(e.version.Spec) || e.State.RunCounts(e.Job.Key, 0).Placed() == 0 {
		return
	}
	if d.Canaries, d.FirstCanary = e.version.Spec.Deploy.Canaries(e.Next.Instances), e.version.Number; old.Unfinished() && old.Canaries > 0 {
		d.FirstCanary = old.FirstCanary
	}
}

// reviseCanaries follows a change of settings during a deploy.
func (e *Edit) reviseCanaries(d *state.Deploy, before *state.Version) {
	settings := e.version.Spec.Deploy
	if canaries := settings.Canaries(e.Next.Instances); d.OnCanaries() && canaries != before.Spec.Deploy.Canaries(e.Next.Instances) {
		d.Canaries, d.HeldAt, d.CountedAt, d.Deadline = canaries, 0, e.Now, e.Now.After(settings.Deadline)
	}
}

// canaryCount is how many canaries there should be.
func (v *View) canaryCount() int32 { return min(v.Job.Deploy.Canaries, v.Job.Instances) }

// supersededCanary reports whether a version was only ever a canary, and another has taken its place.
func (v *View) supersededCanary(version *state.Version) bool {
	d := v.Job.Deploy
	from := v.version(d.From)
	return version != nil && version.Number >= d.FirstCanary && version.Generation != v.Current.Generation && (from == nil || version.Generation != from.Generation)
}

// instancesIn counts the instances among some tasks, and those that have proven themselves. A system job's canary remains one while its host is out of service.
func (v *View) instancesIn(tasks state.Counts) (all, proven int32) {
	if v.Job.Kind == job.System {
		return tasks.Holders + tasks.Former, tasks.Available
	}
	return tasks.Holders, tasks.Proven
}

// canaries counts the instances with the new version, and those that are superseded canaries.
func (v *View) canaries() (current, superseded int32) {
	for version := range v.State.Versions(v.Job.Key) {
		if v.supersededCanary(version) {
			superseded += v.State.VersionCounts(version.Job, version.Number).Holders
		}
	}
	current, _ = v.instancesIn(v.State.GenerationCounts(v.Current))
	return current, superseded
}

// canaryVersion is versionOf until the promotion. made counts the canaries of this plan that are not stored yet.
// Superseded canaries are the first to become canaries again, so that no further instance leaves the old version.
func (v *View) canaryVersion(in *instance, made int32) *state.Version {
	var own *state.Version
	if in.holder != nil {
		own = v.version(in.holder.Version)
	}
	current, superseded := v.canaries()
	if v.supersededCanary(own) {
		own, superseded = nil, 0
	} else if in.holder != nil && !v.Works(in.holder) {
		superseded = 0 // while it is down, the budget may spare none of those
	}
	switch {
	case own != nil && own.Generation == v.Current.Generation, current+superseded+made < v.canaryCount():
		return v.Current
	case own != nil && !v.failed(own.Number):
		return own
	}
	return cmp.Or(v.version(v.Job.Deploy.From), v.Current)
}

// shiftsCanaries reports whether a change of a task makes the canaries just enough, or one too few.
func (v *View) shiftsCanaries(old, now *state.Task) bool {
	counts := func(t *state.Task) bool {
		return t != nil && (!t.Released && v.supersededCanary(v.version(t.Version)) ||
			(!t.Released || t.System && t.State.Placed() && t.State != state.Killing) && v.matches(t, v.Current))
	}
	if counts(old) == counts(now) && (!counts(old) || old.Version == now.Version) {
		return false
	}
	current, superseded := v.canaries()
	atEdge := func(n int32) bool { return n == v.canaryCount() || n == v.canaryCount()-1 }
	return atEdge(current) || atEdge(current+superseded)
}

// judgeCanaries notes that the canaries have proven themselves, and promotes them when that is due.
// It reports whether the deploy holds, and so uses none of its deadline.
func (p *planner) judgeCanaries(updated state.Counts) bool {
	j, d := *p.Job, *p.Job.Deploy
	j.Deploy = &d
	_, canaries := p.instancesIn(updated)
	proven, after := canaries >= p.canaryCount(), p.Current.Spec.Deploy.PromoteAfter
	switch {
	case d.HeldAt == 0 && !proven:
		return false
	case d.HeldAt == 0:
		d.HeldAt, d.Proven = p.Now, updated.Proven
		p.do(Put(&j, p.event("deploy.canary", fmt.Sprintf("%s version %d, and the rest wait for its promotion", plural.Of(canaries, "canary runs", "canaries run"), d.To))))
	case after != nil && proven && p.ActiveSince != state.Never && p.due(d.HeldAt.After(*after)) && p.may(p.State.Control().Brake == nil, Held, nil):
		e := p.Edit("")
		e.Promote()
		e.Put(p.event("deploy.promoted", fmt.Sprintf("version %d is promoted, because its canaries have run for %s", d.To, *after)))
		p.do(e.Done())
	default:
		p.wait(Promotion, nil)
	}
	return true
}

// Promote lets the other instances follow the canaries.
func (e *Edit) Promote() {
	d := *e.Job.Deploy
	d.Canaries, d.FirstCanary, d.HeldAt, d.CountedAt, d.Deadline = 0, 0, 0, e.Now, e.Now.After(e.Current.Spec.Deploy.Deadline)
	e.revise()
	e.Next.Deploy = &d
}

// countRestart has a step count the failure or loss of a task. A canary's starts the time until its promotion anew.
func (p *planner) countRestart(step *Step, task *state.Task) {
	p.amendJob(step, func(j *state.Job) {
		if j.Restarts++; j.Deploy.AwaitsPromotion() && p.Current != nil && p.matches(task, p.Current) {
			j.Deploy = new(*j.Deploy)
			j.Deploy.HeldAt = p.Now
		}
	})
}

func (v *View) describePromotion() string {
	d, name := v.Job.Deploy, v.Job.Key.Name
	_, proven := v.instancesIn(v.State.GenerationCounts(v.Current))
	detail := fmt.Sprintf("%d of %s version %d, and the rest wait: `berth job promote %s` goes on, and `berth job abort %[4]s` returns to version %d",
		proven, plural.Of(v.canaryCount(), "canary runs", "canaries run"), d.To, name, d.From)
	if after := v.Current.Spec.Deploy.PromoteAfter; after != nil && d.HeldAt.After(*after) > v.Now {
		detail += "; if none fails, it is promoted in " + v.until(d.HeldAt.After(*after))
	}
	return detail
}
