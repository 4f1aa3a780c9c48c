package sim

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/state"
)

// The bounds of one job's history, as the manual gives them.
const (
	keptVersions  = 20
	keptRuns      = 20 // and as many records of skipped times
	minSpentTasks = 20 // up to its number of instances
	maxSpentTasks = 200
)

// checkVersionsKept checks that no live task or run that has not ended lacks its version, and that versions stay bounded.
func (c *checker) checkVersionsKept(change state.Change) {
	switch record := change.Record.(type) {
	case *state.Task:
		task := c.state.Task(record.ID)
		if task == nil || task.State.Ended() || c.restored && task.State.Placed() && task.Version == state.UnknownVersion {
			return
		}
		if c.state.Version(task.ID.Job, task.Version) == nil {
			c.fail("history", "%s is stored without its version", task.ID)
		}
	case *state.Version:
		needed := c.neededVersions(record.Job)
		if change.Delete {
			c.coverage["versions pruned"]++
			if user := needed[record.Number]; user != "" {
				c.fail("history", "version %d of %s is pruned, and %s needs it", record.Number, record.Job.Name, user)
			}
			return
		}
		// Those that were needed a moment ago may wait for the next version.
		h := c.history(record.Job)
		h.mostNeeded = max(h.mostNeeded, len(needed)+c.countRuns(record.Job))
		versions := 0
		for range c.state.Versions(record.Job) {
			versions++
		}
		if versions > keptVersions+h.mostNeeded+1 {
			c.fail("history", "%s has %d versions, and at most %d were in use", record.Job.Name, versions, h.mostNeeded)
		}
	}
}

// neededVersions names one user of each version that must stay.
func (c *checker) neededVersions(key state.JobKey) map[int32]string {
	needed := map[int32]string{}
	if j := c.state.JobByKey(key); j != nil && !j.Deleted {
		needed[j.Version] = "the job"
		if j.Deploy.Active() {
			needed[j.Deploy.From] = "the deploy"
		}
	}
	for run := range c.state.Runs(key) {
		if !run.State.Ended() {
			needed[run.Version] = "a run"
		}
	}
	for task := range c.state.JobTasks(key) {
		if !task.State.Ended() {
			needed[task.Version] = "a live task"
		}
	}
	return needed
}

func (c *checker) countRuns(key state.JobKey) (runs int) {
	for range c.state.Runs(key) {
		runs++
	}
	return runs
}

// excessHistory describes what a job that is at rest keeps beyond its bounds, or returns "".
func (c *checker) excessHistory(j *state.Job) string {
	var ran, skipped, spent int
	for run := range c.state.Runs(j.Key) {
		if run.State == state.RunSkipped {
			skipped++
		} else {
			ran++
		}
	}
	// The record of a task that was given up stays for as long as its process may return, and keeps its run.
	awaited := 0
	for task := range c.state.JobTasks(j.Key) {
		if a := c.master.byID[task.Agent]; task.State == state.Lost && a.mayBeGivenUp() {
			awaited++
		} else if task.State.Ended() && task.Released {
			spent++
		}
	}
	switch {
	case j.Deleted && awaited == 0:
		return "is deleted, and keeps its records"
	case max(ran, skipped) > keptRuns+1+awaited:
		return fmt.Sprintf("keeps %d runs and %d skipped ones", ran, skipped)
	case spent > min(max(int(j.Instances), minSpentTasks), maxSpentTasks):
		return fmt.Sprintf("keeps %d ended tasks", spent)
	}
	return ""
}
