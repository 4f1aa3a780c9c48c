package view

import (
	"iter"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// RunHistory sums up the kept runs of a job.
type RunHistory struct {
	// Last is the run that finished, failed or was replaced last, or nil. One that was otherwise stopped, or skipped, has no result.
	Last        *state.Run
	SucceededAt state.Time

	failures        int // in a row, up to the newest run with a result
	replaced        int // likewise: the runs that the next scheduled time has stopped
	newestStart     state.Time
	newestScheduled *state.Run
	heldUp          *state.Run // the oldest that is scheduled and still queued
}

func (v View) runHistory(j *state.Job) RunHistory {
	h := RunHistory{SucceededAt: j.SucceededAt}
	var stopped *state.Run // the latest that started, if it was stopped
	for r := range v.State.Runs(j.Key) {
		if stopped != nil && stopped.StartedAt < r.ScheduledAt && r.ScheduledAt <= stopped.EndedAt && v.replaces(r) {
			h.Last, h.replaced, stopped = stopped, h.replaced+1, nil
		}
		if r.State == state.RunStopped && r.StartedAt != 0 {
			stopped = r
		}
		if h.newestStart = max(h.newestStart, r.StartedAt); r.ScheduledAt != 0 {
			if h.newestScheduled = r; h.heldUp == nil && r.State == state.RunQueued && r.StartedAt == 0 {
				h.heldUp = r
			}
		}
		switch r.State {
		case state.RunFinished:
			h.failures, h.replaced, h.SucceededAt = 0, 0, max(h.SucceededAt, r.EndedAt)
		case state.RunFailed:
			h.failures, h.replaced = h.failures+1, 0
		default:
			continue
		}
		if h.Last == nil || r.EndedAt >= h.Last.EndedAt {
			h.Last = r
		}
	}
	return h
}

// replaces reports whether a scheduled run stops those that are still active at its time.
func (v View) replaces(r *state.Run) bool {
	version := v.State.Version(r.Job, r.Version)
	return version != nil && version.Spec.Overlap == job.Replace
}

// JobFigures is what a team can alert on for one job.
type JobFigures struct {
	Name string
	Kind job.Kind
	// Wanted is zero while the job is stopped. For batch work it and Healthy are of the current run, while that lasts.
	Wanted, Healthy int
	Restarts        int64
	NextRun         state.Time
	RunHistory
}

// JobFigures yields first the jobs that run or are scheduled, and then the others, so that a reader who stops early loses the least.
func (v View) JobFigures() iter.Seq[JobFigures] {
	return func(yield func(JobFigures) bool) {
		unheard := map[state.JobKey]int{}
		for t := range where(v.unheardTasks(), func(t *state.Task) bool { return t.Ready() && (!t.System || !t.Released) }) {
			unheard[t.ID.Job]++
		}
		var resting []*state.Job
		for j := range v.jobsAfter("", "") {
			if j.Stopped || j.Kind.Finishes() && v.State.JobCounts(j).Live() == 0 && NextTick(v.State, j) == state.Never {
				resting = append(resting, j)
			} else if !yield(v.jobFigures(j, unheard[j.Key])) {
				return
			}
		}
		for _, j := range resting {
			if !yield(v.jobFigures(j, unheard[j.Key])) {
				return
			}
		}
	}
}

func (v View) jobFigures(j *state.Job, unheard int) JobFigures {
	progress, tally := v.State.JobProgress(j)
	f := JobFigures{
		Name: j.Key.Name, Kind: j.Kind, Healthy: max(int(healthy(j, tally))-unheard, 0), Restarts: j.Restarts, NextRun: NextTick(v.State, j), RunHistory: v.runHistory(j),
	}
	if run := v.State.ShownRun(j.Key); run != nil && !run.State.Ended() && progress != state.JobStopped {
		f.Wanted = v.instancesOf(run)
	} else if !j.Kind.Finishes() && !j.Stopped {
		f.Wanted = int(j.Instances)
	}
	return f
}
