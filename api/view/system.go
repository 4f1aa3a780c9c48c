package view

import (
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A system job's instances are its hosts in service. Its task on any other host is released and runs on, and counts for no budget.

// healthy returns how many of some tasks of a job count toward its instances.
func healthy(j *state.Job, tally state.Counts) int32 {
	if j.Kind == job.System {
		return tally.Serving
	}
	return tally.Healthy
}

// inService returns a system job's counts without the tasks that run on hosts which are out of service. It is nil for other jobs.
func (v View) inService(j *state.Job, tally state.Counts) *v1.Counts {
	if j.Kind != job.System {
		return nil
	}
	c := counts(tally)
	for t := range v.State.JobTasks(j.Key) {
		switch {
		case !t.Released && v.unheard(t):
			countUnheard(&c, t)
		case t.Released && t.State == state.Launching:
			c.Launching--
		case t.Released && t.State == state.Running:
			if c.Running--; t.Ready() {
				c.Healthy--
			} else if t.Health == state.Unhealthy {
				c.Unhealthy--
			}
		}
	}
	return &c
}
