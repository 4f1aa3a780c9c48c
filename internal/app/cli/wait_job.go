package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

// jobWatch follows what one write to a job set going. It keeps result.Job up to date.
type jobWatch struct {
	*session
	result *v1.JobResult
	first  v1.Job // as the write left it

	mostHealthy  int
	moving       int // tasks, when last seen
	progressedAt time.Time
	steadySince  time.Time
	failed       int // tasks, at that time
}

// A jobGoal judges the job as it was last seen.
type jobGoal func(context.Context, *jobWatch) (screen.Step, bool, error)

// working is the goal of a service with its version and count, or of a run that has finished.
func working(ctx context.Context, w *jobWatch) (screen.Step, bool, error) {
	if !w.first.Kind.Finishes() {
		return w.service(ctx)
	}
	return w.run(ctx)
}

func (s *session) watchJob(result *v1.JobResult, goal jobGoal) watcher {
	w := &jobWatch{session: s, result: result, first: result.Job, progressedAt: time.Now()}
	return func(ctx context.Context) (screen.Step, bool, error) {
		latest, err := s.api.JobBrief(ctx, result.Name)
		if err != nil {
			w.progressedAt = time.Now() // an outage is no time in which the job could have come on
			return screen.Step{}, false, err
		}
		result.Job = latest
		result.Spec = w.first.Spec
		if latest.SetAside != "" {
			return screen.Step{}, false, errors.New(latest.SetAside)
		}
		return goal(ctx, w)
	}
}

// stopped is the goal of a job without tasks.
func stopped(_ context.Context, w *jobWatch) (screen.Step, bool, error) {
	j := w.result.Job
	if j.State != v1.JobStopped {
		return screen.Step{}, false, fmt.Errorf("%s has been started again", j.Name)
	}
	if left := liveTasks(j.Counts); left > 0 {
		return screen.Step{Summary: fmt.Sprintf("%s: %s left", j.Name, wording.Count(left, "task")), Details: obstacles(j)}, false, nil
	}
	return screen.Step{Summary: j.Name + " is stopped, and has no task left"}, true, nil
}

func (w *jobWatch) run(ctx context.Context) (screen.Step, bool, error) {
	j, number := w.result.Job, w.result.StartedRun
	if number == 0 && !j.NextRun.IsZero() {
		return screen.Step{Summary: j.Name + " is scheduled; its next run is at " + wording.InZone(j.NextRun, j.TimeZone)}, true, nil
	}
	number = cmp.Or(number, w.first.Run, j.Run)
	run := v1.Run{State: v1.RunRunning, Counts: j.Counts}
	// A run lists every step, so it is fetched only when the job does not speak for it.
	if j.Run != number || j.State != v1.JobRunning {
		var err error
		if run, err = w.api.Run(ctx, j.Name, number); err != nil {
			return screen.Step{}, false, err
		}
	}
	name := fmt.Sprintf("%s run %d", j.Name, number)
	switch run.State {
	case v1.RunFinished:
		return screen.Step{Summary: name + " finished: " + tallyTasks(run.Counts)}, true, nil
	case v1.RunFailed, v1.RunStopped, v1.RunSkipped:
		j.Run = number // a retried run is not the latest
		return screen.Step{}, false, fmt.Errorf("%s %s%s%s", name, run.State, wording.Labelled(": ", run.Message), w.lastFailure(ctx, j))
	case v1.RunQueued:
		return screen.Step{Summary: name + " is queued behind another run"}, false, nil
	}
	return screen.Step{Summary: name + ": " + tallyTasks(run.Counts), Done: run.Counts.Finished, Total: cmp.Or(j.RunInstances, j.Instances), Details: obstacles(j)}, false, nil
}
