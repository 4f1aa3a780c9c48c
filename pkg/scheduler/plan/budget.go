package plan

import (
	"slices"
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

// budget answers, for every cause alike, whether a service's task may start or stop now.
type budget struct {
	state.Counts
	wanted  int32 // the instances that the service fills
	count   int32 // those that it keeps, which may be more while a deploy is unfinished
	floor   int32 // the fewest available tasks that a chosen kill may leave
	ceiling int32 // the most live tasks that a move may make
}

func (v *View) budget() budget {
	b := budget{Counts: v.State.RunCounts(v.Job.Key, 0), wanted: v.Job.Instances, count: v.Job.Instances}
	if v.Job.Kind == job.System { // only hosts in service count
		b.Available, b.Healthy = b.Proven, b.Serving
	}
	if d := v.Job.Deploy; v.failed(v.Job.Version) {
		// The version before comes with its own count. Further instances stay only for as long as they work.
		b.wanted = v.CountAt(v.Wanted(0))
		b.count = max(b.wanted, min(b.count, b.Proven))
	} else if d.Unfinished() {
		b.count = max(b.count, min(d.Keep, b.Holders))
	}
	unavailable, surge := v.Current.Spec.Budget.Resolve(int(b.count))
	if before := v.Wanted(0); before != v.Current {
		if u, s := before.Spec.Budget.Resolve(int(b.count)); s == 0 {
			unavailable, surge = u, 0 // its tasks were never meant to overlap, whatever the failed version says
		}
	}
	b.floor, b.ceiling = b.count-int32(unavailable), b.count+int32(surge)
	return b
}

// exclusive reports whether two processes of one instance may never run at once.
func (b budget) exclusive() bool { return b.ceiling == b.count }

// headroom is how many more tasks may live.
func (b budget) headroom() int32 { return b.ceiling - b.Live() + b.Unreachable }

// spares reports whether the service can do without a task.
func (b budget) spares(task *state.Task) bool {
	switch {
	case task.Available():
		return b.Available > b.floor
	case task.Ready():
		return b.Healthy > b.floor
	}
	return true
}

// sparesEarly reports whether a task may stop before a replacement has proven itself.
func (v *View) sparesEarly(b budget, task *state.Task) bool {
	return !v.Works(task) || b.floor < b.count && b.spares(task) && (task.Ready() || b.Available > b.floor)
}

// Works reports whether a task is ready, or had proven itself and has failed fewer checks since than its spec forgives.
func (v *View) Works(task *state.Task) bool {
	return task.Ready() || task.State == state.Running && task.WasHealthy && !task.Unproven && !v.sick(task)
}

// pacedUntil returns when the next unhealthy task may be killed.
func (v *View) pacedUntil() state.Time {
	allowed, kills := min(max(int(v.Job.Instances)/10, 1), maxUnhealthyKills), v.Job.HealthKills
	if len(kills) < allowed {
		return 0
	}
	return kills[len(kills)-allowed].Add(unhealthyPace)
}

// stop takes a step that kills a task, unless the task is unhealthy and the pace forbids it.
func (p *planner) stop(task *state.Task, step Step) {
	if task.State == state.Running && task.Health == state.Unhealthy {
		if !p.may(p.pacedUntil() <= p.Now, Pace, task) {
			return
		}
		p.amendJob(&step, func(j *state.Job) {
			j.HealthKills = append(slices.Clone(j.HealthKills[max(len(j.HealthKills)-maxUnhealthyKills+1, 0):]), p.Now)
		})
	}
	p.do(step)
}
