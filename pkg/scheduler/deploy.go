package scheduler

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A deploy fails early once one of its instances has failed this often in a row.
const deployFailures = 3

// beginDeploy returns the deploy that takes a service from its version to a new one.
func (c *Core) beginDeploy(j *state.Job, next *state.Version) *state.Deploy {
	d := &state.Deploy{State: state.Deploying, From: j.Version, To: next.Number, StartedAt: c.now, Deadline: c.now.After(next.Spec.Deploy.Deadline)}
	if old := j.Deploy; old != nil && (old.State == state.Deploying || old.State == state.DeployHeld) {
		// The version in between never proved itself, so it is nothing to return to.
		d.From = old.From
		if c.state.Version(j.Key, j.Version).Generation == next.Generation && old.State == state.Deploying {
			d.StartedAt = old.StartedAt
		}
	}
	return d
}

// judgeDeploy notes a deploy's progress, end or failure. It reports whether the roster is out of date after that.
func (c *Core) judgeDeploy(j *state.Job, r *roster) bool {
	if !j.Deploy.Active() {
		return false
	}
	d, next := *j.Deploy, *j
	next.Deploy = &d
	done, crashing := r.deployProgress()
	brake := c.state.Control().Brake
	switch {
	case done == len(r.slots) && r.outdated() == 0:
		if d.State == state.RollingBack {
			d.State = state.RolledBack
		} else {
			d.State = state.Deployed
		}
		d.Proven = int32(done)
		c.logJob(j, "deploy."+string(d.State), fmt.Sprintf("%s version %d", counted(done, "instance runs", "instances run"), j.Version))
	case int32(done) > d.Proven:
		d.Proven, d.Deadline = int32(done), c.now.After(r.version.Spec.Deploy.Deadline)
		c.put(&next)
		c.stir(j.Key)
		return false
	case crashing != nil && d.State == state.Deploying:
		c.failDeploy(&next, r, fmt.Sprintf("instance %d failed %d times in a row: %s", crashing.ID.Instance, crashing.Failures, crashing.Message))
	case c.now >= d.Deadline && brake == nil:
		c.failDeploy(&next, r, fmt.Sprintf("no further instance proved healthy within %s; %d of %d had",
			time.Duration(r.version.Spec.Deploy.Deadline), done, len(r.slots)))
	default:
		if brake == nil {
			r.wake = min(r.wake, d.Deadline)
		}
		return false
	}
	c.put(&next)
	c.stir(j.Key)
	return true
}

func (r *roster) deployProgress() (done int, crashing *state.Task) {
	for _, s := range r.slots {
		if !r.core.isCurrent(s.holder, r.version) {
			continue
		}
		if r.isProven(s.holder) {
			done++
		} else if s.holder.Failures >= deployFailures && s.holder.State == state.Pending {
			crashing = s.holder
		}
	}
	return done, crashing
}

// outdated counts the tasks of other versions that still serve.
func (r *roster) outdated() (n int) {
	for _, s := range r.slots {
		for _, old := range s.former {
			if !r.core.isCurrent(old, r.version) {
				n++
			}
		}
	}
	return n
}

func (c *Core) failDeploy(j *state.Job, r *roster, why string) {
	d := j.Deploy
	from := c.state.Version(j.Key, d.From)
	d.Message = why
	if d.State == state.RollingBack || r.version.Spec.Deploy.OnFailure != job.Rollback || from == nil || from.Generation == r.version.Generation {
		d.State = state.DeployHeld
		c.logJob(j, "deploy.paused", why)
		return
	}
	back := c.addVersion(j, from.Spec, from.Generation, fmt.Sprintf("automatic rollback to %d", from.Number), "")
	j.Version, j.Revision, j.UpdatedAt = back.Number, j.Revision+1, c.now
	d.State, d.Proven, d.StartedAt, d.Deadline = state.RollingBack, 0, c.now, c.now.After(back.Spec.Deploy.Deadline)
	c.logJob(j, "deploy.rolling_back", fmt.Sprintf("version %d failed, and version %d returns: %s", d.To, from.Number, why))
}

// extendDeploy gives a deploy its whole deadline again, after a time in which it could not go on.
func (c *Core) extendDeploy(j *state.Job) *state.Deploy {
	version := c.state.Version(j.Key, j.Version)
	if !j.Deploy.Active() || version == nil {
		return j.Deploy
	}
	d := *j.Deploy
	d.Deadline = c.now.After(version.Spec.Deploy.Deadline)
	return &d
}
