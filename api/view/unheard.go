package view

import (
	"iter"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// After a master's failover, the stored health of a task is only what was last heard until its agent has come back.
// The records keep it, since nothing should be restarted or lose its traffic yet. What is shown says that it is not known.

// unheard reports whether a task is thought to run on an agent that the master has not heard from.
func (v View) unheard(t *state.Task) bool {
	if t.State != state.Running {
		return false
	}
	a := v.State.Agent(t.Agent)
	return a != nil && a.Unheard()
}

// unheardTasks yields the token's tasks for which unheard holds.
func (v View) unheardTasks() iter.Seq[*state.Task] {
	return func(yield func(*state.Task) bool) {
		for a := range where(v.State.Agents(""), (*state.Agent).Unheard) {
			for t := range v.State.AgentTasks(a.ID) {
				if t.State == state.Running && v.Token.Covers(t.ID.Job.Name) && !yield(t) {
					return
				}
			}
		}
	}
}

// countUnheard moves a running task from the count of its last known health to that of the unheard.
func countUnheard(c *v1.Counts, t *state.Task) {
	c.Unheard++
	if t.Ready() {
		c.Healthy--
	} else if t.Health == state.Unhealthy {
		c.Unhealthy--
	}
}

// markUnheard corrects the counts of the items that describe these jobs.
func (v View) markUnheard(jobs []*state.Job, items []v1.Job) {
	running := 0
	for i := range items {
		running += items[i].Counts.Running
	}
	// The answer to each write comes through here, and must not cost a walk over a large cluster's agents.
	const agentsPerLookUp = 10
	if running*agentsPerLookUp < v.State.AgentCount() {
		for i, j := range jobs {
			v.markUnheardByTask(j, &items[i])
		}
		return
	}
	byKey := make(map[state.JobKey]*v1.Job, len(jobs))
	for i, j := range jobs {
		byKey[j.Key] = &items[i]
	}
	for t := range v.unheardTasks() {
		if item := byKey[t.ID.Job]; item != nil && item.Run == int(t.ID.Run) {
			countUnheard(&item.Counts, t)
		}
	}
}

func (v View) markUnheardByTask(j *state.Job, item *v1.Job) {
	if item.Counts.Running == 0 {
		return
	}
	for t := range where(v.State.RunTasks(j.Key, int32(item.Run)), v.unheard) {
		countUnheard(&item.Counts, t)
	}
}
