package state

import (
	"cmp"

	"github.com/berth-scheduler/berth/pkg/job"
)

// JobState is the state that users see of a job, or of a step.
type JobState string

// The job states.
const (
	JobPending  JobState = "pending"
	JobRunning  JobState = "running"
	JobFinished JobState = "finished"
	JobFailed   JobState = "failed"
	JobStopped  JobState = "stopped"
	// JobSuspended is a service that has no instances.
	JobSuspended JobState = "suspended"
)

// CurrentRun returns the run that speaks for a job: the newest active one, or else the newest that started. It may be nil.
func (s *Reader) CurrentRun(key JobKey) *Run {
	var current *Run
	for r := range s.Runs(key) {
		if r.State.Active() || r.StartedAt != 0 && (current == nil || !current.State.Active()) {
			current = r
		}
	}
	return current
}

// JobProgress returns a job's state and counts; for batch work, those of its current run.
// Instances that are due and have no record yet count as pending, and so does a job that is between two runs.
func (s *Reader) JobProgress(j *Job) (JobState, Counts) {
	progress, counts := JobPending, Counts{}
	if !j.Kind.Finishes() {
		counts = s.RunCounts(j.Key, 0)
		if !j.Stopped {
			counts.Pending += max(j.Instances-counts.Holders, 0)
		}
		if j.Instances == 0 && j.Kind == job.Service {
			progress = JobSuspended
		} else if counts.Running > 0 {
			progress = JobRunning
		}
	} else if r := s.ShownRun(j.Key); r != nil {
		if progress, counts = s.RunProgress(r); r.State == RunStopping && (s.nextRun(r) != nil || r.Resume) {
			progress = JobPending
		}
	}
	if j.Stopped {
		progress = JobStopped
	}
	return progress, counts
}

// ShownRun returns the run whose counts JobProgress gives: the current one or, once that has ended, one that is queued. It may be nil.
func (s *Reader) ShownRun(key JobKey) *Run {
	r := s.CurrentRun(key)
	if r != nil && r.State.Ended() {
		return cmp.Or(s.nextRun(r), r)
	}
	return r
}

// nextRun returns the queued run that follows this one, or nil.
func (s *Reader) nextRun(current *Run) *Run {
	for r := range s.Runs(current.Job) {
		if r.State == RunQueued {
			return r
		}
	}
	return nil
}

// RunProgress returns a run's state, in a job's terms, and its counts.
func (s *Reader) RunProgress(r *Run) (JobState, Counts) {
	counts := s.RunCounts(r.Job, r.Number)
	if r.Final != nil {
		counts = *r.Final
	}
	switch r.State {
	case RunFinished:
		return JobFinished, counts
	case RunFailed:
		return JobFailed, counts
	case RunStopping, RunStopped, RunSkipped:
		return JobStopped, counts
	}
	counts.Pending += max(r.Instances-counts.Holders, 0)
	if r.State != RunQueued && (counts.Launched > 0 || counts.Retried > 0) {
		return JobRunning, counts
	}
	return JobPending, counts
}

// StepProgress returns the state and counts of one stage of a run. Once the run's tasks are
// pruned, only the steps of a finished run are still known.
func (s *Reader) StepProgress(r *Run, step int32, stage *job.Stage) (JobState, Counts) {
	counts := s.StageCounts(StageKey{r.Job, r.Number, step})
	if r.Final != nil && r.State == RunFinished {
		counts = Counts{Finished: r.Size(stage)}
	}
	switch {
	case counts.Finished >= r.Size(stage):
		return JobFinished, counts
	case counts.Live() == 0 && (counts.Failed > 0 || counts.Holders > counts.Finished && r.State != RunStopping && r.State != RunStopped):
		return JobFailed, counts
	case r.State.Ended() || r.State == RunStopping:
		return JobStopped, counts
	case counts.Launched > 0:
		return JobRunning, counts
	}
	return JobPending, counts
}
