package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Within this time, a tenth of a service is killed as unhealthy at most. When every
// check fails at once the cause is seldom in the tasks, and restarting them all makes it worse.
const (
	unhealthyPace     = 10 * time.Second
	maxUnhealthyKills = 20
)

// cullUnhealthy replaces tasks whose check has failed as often as their spec allows.
func (c *Core) cullUnhealthy(t *tracked, r *roster) {
	allowed := min(max(int(r.job.Instances)/10, 1), maxUnhealthyKills) - r.recentlySick
	for _, s := range r.slots {
		task := s.holder
		if task.State != state.Running || task.Health != state.Unhealthy || c.state.Task(task.ID) != task {
			continue
		}
		if at := unhealthyLimit(task, c.stageOf(t, task)); at > c.now {
			r.wake = min(r.wake, at)
		} else if allowed > 0 {
			allowed--
			c.log(state.Event{Type: "task.unhealthy", Message: "replacing a task that fails its health check", Job: t.key.Name, Task: task.ID.String(), Host: task.Host, Rack: task.Rack})
			c.evict(t, task, state.ByHealth)
			c.journal.seal()
		}
	}
}

// unhealthyLimit returns when an unhealthy task has missed its last chance. Time, unlike a count of updates, survives their repetition.
func unhealthyLimit(task *state.Task, stage *job.Stage) state.Time {
	return task.ChangedAt.After(stage.Health.Interval * job.Duration(stage.Health.Failures-1))
}
