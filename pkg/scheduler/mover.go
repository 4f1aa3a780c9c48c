package scheduler

import (
	"cmp"
	"maps"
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

// move is the one routine that moves a service's tasks, whatever urges them, within one budget.
// It deals with a slot at most once; each change stirs the job, so the rest follows in the next step.
func (c *Core) move(t *tracked, r *roster) {
	var moving, staying []slot
	for _, s := range r.slots {
		if len(s.former) > 0 {
			moving = append(moving, s)
		} else if r.urge(s.holder) != state.NoCause && s.holder.State != state.Unreachable {
			staying = append(staying, s)
		}
	}
	// The budget goes first to moves that are complete, and moves start with tasks that serve nobody.
	moving = firstThose(moving, func(s slot) bool { return r.isProven(s.holder) })
	staying = firstThose(staying, func(s slot) bool { return !s.holder.Ready() })
	for _, s := range moving {
		if c.hasRoom() {
			c.continueMove(t, r, s)
			c.journal.seal()
		}
	}
	for _, s := range staying {
		if c.hasRoom() {
			c.startMove(t, r, s)
			c.journal.seal()
		}
	}
}

func firstThose(slots []slot, early func(slot) bool) []slot {
	var first, rest []slot
	for _, s := range slots {
		if early(s) {
			first = append(first, s)
		} else {
			rest = append(rest, s)
		}
	}
	return append(first, rest...)
}

// startMove starts the replacement first where the surge allows, and else kills first where the budget does.
func (c *Core) startMove(t *tracked, r *roster, s slot) {
	cause := r.urge(s.holder)
	switch {
	case r.live < r.ceiling:
		r.live++
		c.replace(t, s.holder, cause)
	case r.floor < int(r.job.Instances) && r.affords(s, s.holder):
		r.spend(s.holder)
		c.retire(t, s.holder, cause)
	}
}

func (c *Core) continueMove(t *tracked, r *roster, s slot) {
	holder := s.holder
	back := slices.IndexFunc(s.former, func(old *state.Task) bool { return old.Ready() && r.urge(old) == state.NoCause })
	switch misplaced := r.urge(holder) != state.NoCause; {
	case back >= 0 && (misplaced || !holder.Ready()):
		// The move was called off, or its task has returned.
		if r.affords(s, holder) {
			r.spend(holder)
			c.dismiss(t, holder, state.ByCancel)
			restored := *s.former[back]
			restored.Released, restored.Cause = false, state.NoCause
			c.setTask(t, s.former[back], &restored)
		}
	case misplaced && !holder.Ready() && holder.State != state.Unreachable && r.affords(s, holder):
		// The replacement itself should move, before it has served.
		c.retire(t, holder, r.urge(holder))
	default:
		for _, old := range s.former {
			// Before the replacement is proven, only max_unavailable lets the old task go.
			early := r.floor < int(r.job.Instances) && old.State != state.Unreachable && r.urge(old) != state.NoCause
			if (r.isProven(holder) || early) && r.affords(s, old) {
				r.spend(old)
				c.retire(t, old, cmp.Or(r.urge(old), old.Cause, state.ByCancel))
			}
		}
	}
}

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

// crowded returns the tasks that must move for a service to be even over racks and, if it asks for that, hosts.
func (c *Core) crowded(r *roster) []*state.Task {
	stage := r.version.Stages[0]
	racks, hosts := map[string][]*state.Task{}, map[string][]*state.Task{}
	for _, agent := range c.placer.Usable(stage) {
		racks[agent.Rack], hosts[agent.Host] = nil, nil
	}
	var moves []*state.Task
	if stage.Placement.RackSensitive {
		moves = r.excess(racks, func(task *state.Task) string { return task.Rack })
	}
	if len(moves) == 0 && stage.Placement.Agents == job.Optimistic {
		moves = r.excess(hosts, func(task *state.Task) string { return task.Host })
	}
	return moves
}

// excess deals the tasks into their places, and returns what each place has above an even share.
func (r *roster) excess(places map[string][]*state.Task, placeOf func(*state.Task) string) []*state.Task {
	total := 0
	for _, s := range r.slots {
		if there, usable := places[placeOf(s.holder)]; usable && s.holder.State.Placed() {
			places[placeOf(s.holder)] = append(there, s.holder)
			total++
		}
	}
	names := slices.Sorted(maps.Keys(places))
	slices.SortStableFunc(names, func(a, b string) int { return len(places[b]) - len(places[a]) })
	var moves []*state.Task
	for i, name := range names {
		share := total / len(names)
		if i < total%len(names) {
			share++
		}
		moves = append(moves, places[name][min(share, len(places[name])):]...)
	}
	return moves
}
