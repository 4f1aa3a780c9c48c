package view

import (
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Census counts the token's jobs and tasks, and all machines.
type Census struct {
	Jobs          v1.JobCounts
	JobsWaiting   int // those with pending tasks
	Canaries      int // deploys that wait to be promoted
	Tasks         v1.Counts
	Agents, Racks v1.MachineCounts
	// Used is held on live agents. Total adds to it only the room that a new task could have.
	Total, Used v1.Resources
	// Drains are the decommissions that still have tasks to move.
	Drains []*state.Intent

	racks []*state.Rack
}

func (v View) census() Census {
	c := Census{Tasks: counts(v.State.TotalCounts()), Drains: v.drains()}
	byState := map[state.JobState]*int{
		state.JobPending: &c.Jobs.Pending, state.JobRunning: &c.Jobs.Running, state.JobFinished: &c.Jobs.Finished,
		state.JobFailed: &c.Jobs.Failed, state.JobStopped: &c.Jobs.Stopped, state.JobSuspended: &c.Jobs.Suspended,
	}
	for j := range v.jobsAfter("", "") {
		progress, tally := v.State.JobProgress(j)
		if c.Jobs.Total++; tally.Pending > 0 {
			c.JobsWaiting++
		}
		if j.Deploy.AwaitsPromotion() && !j.Stopped {
			c.Canaries++
		}
		*byState[progress]++
	}
	if v.Token.Prefix != "" {
		c.Tasks = v.ownTasks()
	}
	for t := range v.unheardTasks() {
		countUnheard(&c.Tasks, t)
	}
	var total, used resource.Amounts
	for rack := range v.State.Racks() {
		countMachine(&c.Racks, rack.State)
		c.racks, used = append(c.racks, rack), used.Plus(v.usedIn(rack))
		for _, a := range rack.Agents {
			now := v.State.AgentState(a)
			if countMachine(&c.Agents, now); now == state.Active {
				total = total.Plus(a.Total)
			} else if a.Liveness == state.Alive {
				total = total.Plus(v.usedOn(a))
			}
		}
	}
	c.Total, c.Used = resources(total), resources(used)
	return c
}

func (v View) ownTasks() (sum v1.Counts) {
	for j := range v.jobsAfter("", "") {
		addCounts(&sum, v.State.RunCounts(j.Key, 0))
		for r := range v.State.Runs(j.Key) {
			addCounts(&sum, v.State.RunCounts(j.Key, r.Number))
		}
	}
	return sum
}
