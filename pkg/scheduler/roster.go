package scheduler

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// roster is a service's live tasks by slot, with the sums that its budget is judged by.
type roster struct {
	core    *Core
	job     *state.Job
	version *state.Version
	slots   []slot
	// orphans have lost their replacement while the job was stopped, and their slot has not been filled again.
	orphans []*state.Task

	floor   int // the fewest ready tasks that a chosen kill may leave
	ceiling int // the most live tasks that a move may make
	live    int
	ready   int
	proven  int // ready, and during a deploy for long enough

	troubled     bool // some task should move, is moving or is unhealthy
	recentlySick int  // tasks killed as unhealthy within the pace
	wake         state.Time
}

// slot is one instance: the task that holds it, and those that still serve until it is ready.
type slot struct {
	holder *state.Task
	former []*state.Task
}

func (c *Core) rosterOf(j *state.Job, version *state.Version) *roster {
	count := int(j.Instances)
	unavailable, surge := version.Spec.Budget.Resolve(count)
	r := &roster{core: c, job: j, version: version, floor: count - unavailable, ceiling: count + surge, wake: state.Never}
	r.slots = make([]slot, 0, count)
	var current slot
	instance := int32(-1)
	flush := func() {
		if current.holder != nil {
			r.slots = append(r.slots, current)
		} else {
			r.orphans = append(r.orphans, current.former...)
		}
		current = slot{}
	}
	for task := range c.state.JobTasks(j.Key) {
		if task.ID.Instance != instance {
			flush()
			instance = task.ID.Instance
		}
		r.tally(task)
		switch {
		case task.State.Ended():
		case !task.Released:
			current.holder = task
			r.troubled = r.troubled || task.Health == state.Unhealthy || r.urge(task) != state.NoCause
		case task.State != state.Killing:
			current.former, r.troubled = append(current.former, task), true
		}
	}
	flush()
	return r
}

func (r *roster) tally(task *state.Task) {
	if paceEnd := task.KillAt.Add(unhealthyPace); task.Cause == state.ByHealth && paceEnd > r.core.now {
		r.recentlySick++
		r.wake = min(r.wake, paceEnd)
	}
	if !task.State.Ended() && task.State != state.Unreachable {
		r.live++
	}
	if !task.Ready() {
		return
	}
	r.ready++
	if at := r.provenAt(task); at <= r.core.now {
		r.proven++
	} else {
		r.wake = min(r.wake, at)
	}
}

func (r *roster) unsettled() bool {
	return r.troubled || r.job.Deploy.Active() || len(r.slots) != int(r.job.Instances)
}

// provenAt returns when a ready task starts to count for the budget.
func (r *roster) provenAt(task *state.Task) state.Time {
	if r.job.Deploy.Active() && task.CreatedAt >= r.job.Deploy.StartedAt && r.core.isCurrent(task, r.version) {
		return task.ChangedAt.After(*r.version.Spec.Deploy.MinHealthy)
	}
	return 0
}

func (r *roster) isProven(task *state.Task) bool {
	return task.Ready() && r.provenAt(task) <= r.core.now
}

// urge returns why a task should move, if it should.
func (r *roster) urge(task *state.Task) state.Cause {
	if !task.State.Placed() || task.State == state.Killing {
		return state.NoCause
	}
	if intent := r.core.state.Governing(task.Host, task.Rack); intent != nil && intent.Want == state.Decommission && !intent.Failed() {
		return state.ByDecommission
	}
	if r.job.Deploy.Active() && !r.core.isCurrent(task, r.version) {
		return state.ByDeploy
	}
	if task.Cause == state.ByRebalance {
		return state.ByRebalance
	}
	return state.NoCause
}

// affords reports whether the budget lets a task of this slot be killed.
func (r *roster) affords(s slot, task *state.Task) bool {
	switch {
	case r.isProven(task):
		return r.proven > r.floor
	case task.Ready():
		return r.ready > r.floor
	}
	// It serves nobody as far as Berth knows, but its next update may be on its way.
	return r.proven >= r.floor || s.holder.Ready() || slices.ContainsFunc(s.former, (*state.Task).Ready)
}

// spend takes a task that is about to be killed out of the sums. It stays live until it ends.
func (r *roster) spend(task *state.Task) {
	if r.isProven(task) {
		r.proven--
	}
	if task.Ready() {
		r.ready--
	}
}

// surplus returns the slots to give up so that the rest are the healthiest, and as even as the job asks.
func (r *roster) surplus() []slot {
	type ranked struct {
		slot
		unfit, inRack, onHost int
	}
	all := make([]ranked, len(r.slots))
	for i, s := range r.slots {
		all[i] = ranked{slot: s, unfit: r.unfitness(s)}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.unfit, b.unfit) })
	rules := r.version.Stages[0].Placement
	if rules.Agents == job.Optimistic {
		hosts := map[string]int{}
		for i := range all {
			hosts[all[i].holder.Host]++
			all[i].onHost = hosts[all[i].holder.Host]
		}
		slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(a.unfit-b.unfit, a.onHost-b.onHost) })
	}
	if rules.RackSensitive {
		racks := map[string]int{}
		for i := range all {
			racks[all[i].holder.Rack]++
			all[i].inRack = racks[all[i].holder.Rack]
		}
		slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(a.unfit-b.unfit, a.inRack-b.inRack) })
	}
	var surplus []slot
	for _, s := range all[r.job.Instances:] {
		surplus = append(surplus, s.slot)
	}
	return surplus
}

// unfitness ranks a slot for keeping: zero is best.
func (r *roster) unfitness(s slot) int {
	task := s.holder
	switch {
	case !task.Ready() && slices.ContainsFunc(s.former, (*state.Task).Ready), task.Ready() && r.urge(task) != state.NoCause:
		return 1
	case task.Ready():
		return 0
	case task.State == state.Launching || task.State == state.Running && task.Health == state.Awaited:
		return 2
	}
	return 3
}
