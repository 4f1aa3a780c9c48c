package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A scheduled time that is dealt with this late, as after a failover, is not yet missed.
	tickGrace = time.Minute
	// A job has at most this many runs that are active or queued.
	maxOpenRuns = 100
	// One step looks at this many scheduled times of a job.
	stepTicks = 1000
)

// fireSchedule deals with each scheduled time that has come, in one group with the note that it has.
// It returns the job as it then is.
func (c *Core) fireSchedule(j *state.Job) *state.Job {
	spec := c.state.Version(j.Key, j.Version).Spec
	if spec.Schedule == "" {
		return j
	}
	next := *j
	tick := nextTick(spec, j.LastTick)
	var missed int
	var firstMissed state.Time
	for n := 0; tick <= c.now && n < stepTicks && next.LastRun-j.LastRun < maxOpenRuns; n++ {
		following := nextTick(spec, tick)
		if c.stillRuns(spec, tick, following) {
			c.addRun(&next, c.runFor(j, spec, tick))
		} else if missed++; missed == 1 {
			firstMissed = tick
		}
		next.LastTick, tick = tick, following
	}
	c.dueJobs.by(j.Key, tick)
	if next.LastTick == j.LastTick {
		return j
	}
	if missed > 0 {
		c.logJob(j, "schedule.missed", fmt.Sprintf("%s %s passed while Berth could not start runs, with no catch-up",
			counted(missed, "scheduled time at", "scheduled times from"), firstMissed.Std().Format(time.RFC3339)))
	}
	c.put(&next)
	c.journal.seal()
	return &next
}

func nextTick(spec *job.Spec, after state.Time) state.Time {
	if at := spec.Next(after.Std()); !at.IsZero() {
		return state.At(at)
	}
	return state.Never
}

func (c *Core) stillRuns(spec *job.Spec, tick, following state.Time) bool {
	if brake := c.state.Control().Brake; brake.Is(state.Restored) && tick <= brake.Since {
		// It may have run after the backup was made.
		return false
	}
	return c.now <= tick.Add(tickGrace) || c.now <= tick.After(spec.CatchUp.Within) || spec.CatchUp.Latest && following > c.now
}

// runFor applies the job's overlap policy to one scheduled time. Times that are caught up together queue behind each other.
func (c *Core) runFor(j *state.Job, spec *job.Spec, tick state.Time) state.Run {
	run := state.Run{State: state.RunRunning, ScheduledAt: tick, Actor: "schedule"}
	open, overlapped := 0, int32(0)
	for other := range c.state.Runs(j.Key) {
		if !other.State.Ended() {
			open++
		}
		if other.State.Active() && other.StartedAt <= tick {
			overlapped = other.Number
		}
	}
	switch {
	case open == 0:
	case open >= maxOpenRuns:
		run.State, run.Message = state.RunSkipped, fmt.Sprintf("%d runs are already active or queued", open)
	case spec.Overlap == job.Skip && overlapped != 0:
		run.State, run.Message = state.RunSkipped, fmt.Sprintf("run %d was still active", overlapped)
	case spec.Overlap == job.Replace:
		c.replaceRuns(j)
		run.State = state.RunQueued
	case spec.Overlap != job.Allow:
		run.State = state.RunQueued
	}
	if run.State == state.RunSkipped {
		c.logJob(j, "run.skipped", fmt.Sprintf("%s: %s", tick.Std().Format(time.RFC3339), run.Message))
	}
	return run
}

// replaceRuns clears the way for a scheduled time. Earlier ones that are still queued go too, or every later run would be behind.
func (c *Core) replaceRuns(j *state.Job) {
	const why = "the next scheduled time replaced it"
	c.stopRuns(j.Key, why)
	for _, run := range slices.Collect(c.state.Runs(j.Key)) {
		if run.State == state.RunQueued && run.ScheduledAt != 0 {
			c.endRun(c.jobs[j.Key], j, run, state.RunSkipped, why)
		}
	}
}
