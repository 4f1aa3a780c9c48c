package view

import (
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

func (v View) deploy(j *state.Job) *v1.Deploy {
	d := j.Deploy
	if d == nil {
		return nil
	}
	item := &v1.Deploy{
		State: v1.DeployState(d.State), From: int(d.From), To: int(d.To), Proven: int(d.Proven), Keep: int(d.Keep),
		Aborted: v.aborted(j), Message: d.Message, StartedAt: instant(d.StartedAt), Deadline: instant(d.Deadline),
	}
	wanted := v.State.Version(j.Key, j.Version)
	if wanted == nil || !d.Active() && d.State != state.DeployHeld {
		return item
	}
	all, updated := v.State.RunCounts(j.Key, 0), v.State.GenerationCounts(wanted)
	item.Updated, item.Outdated = int(healthy(j, updated)), int(all.Live()-updated.Live())
	if j.Kind == job.System { // a task on a host that is out of service follows when the host returns
		item.Outdated = int(all.Holders - updated.Holders)
	}
	if d.OnCanaries() {
		item.Canaries = int(min(d.Canaries, j.Instances))
	}
	if d.AwaitsPromotion() {
		item.State, item.Deadline = v1.DeployCanary, time.Time{}
		if after := wanted.Spec.Deploy.PromoteAfter; after != nil {
			item.PromoteAt = instant(d.HeldAt.After(*after))
		}
	}
	return item
}

// aborted reports whether somebody asked for a deploy's rollback. The version that an automatic one makes has no actor.
func (v View) aborted(j *state.Job) bool {
	d := j.Deploy
	if d == nil || d.State != state.RollingBack && d.State != state.RolledBack {
		return false
	}
	back := v.State.Version(j.Key, d.To+1)
	return back != nil && back.Actor != ""
}
