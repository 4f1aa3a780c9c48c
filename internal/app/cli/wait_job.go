package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/job"
)

// settleTime keeps a command that fails at once from passing as healthy for the moment in which it runs.
const settleTime = time.Second

// jobWatch follows what one write to a job set going. It keeps result.Job up to date.
type jobWatch struct {
	*session
	result *v1.JobResult
	first  v1.Job // as the write left it

	mostHealthy  int
	progressedAt time.Time
	steadySince  time.Time
	failed       int // tasks, at that time
}

// A jobGoal judges the job as it was last seen.
type jobGoal func(context.Context, *jobWatch) (screen.Step, bool, error)

// working is the goal of a service with its version and count, or of a run that has finished.
func working(ctx context.Context, w *jobWatch) (screen.Step, bool, error) {
	if w.first.Kind == job.Service {
		return w.service(ctx)
	}
	return w.run(ctx)
}

func (s *session) watchJob(result *v1.JobResult, goal jobGoal) watcher {
	w := &jobWatch{session: s, result: result, first: result.Job, progressedAt: time.Now()}
	return func(ctx context.Context) (screen.Step, bool, error) {
		latest, err := s.api.JobBrief(ctx, result.Name)
		if err != nil {
			return screen.Step{}, false, err
		}
		result.Job = latest
		result.Spec = w.first.Spec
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
		return screen.Step{Summary: fmt.Sprintf("%s: %s left", j.Name, Count(left, "task")), Details: obstacles(j)}, false, nil
	}
	return screen.Step{Summary: j.Name + " is stopped, and has no task left"}, true, nil
}

func (w *jobWatch) service(ctx context.Context) (screen.Step, bool, error) {
	j := w.result.Job
	step := screen.Step{Done: j.Counts.Healthy, Total: j.Instances, Details: obstacles(j)}
	step.Summary = fmt.Sprintf("%s: %d/%d healthy", j.Name, j.Counts.Healthy, j.Instances)
	if j.State == v1.JobStopped {
		return step, false, fmt.Errorf("%s is stopped; `%s` starts it", j.Name, Typed("job start "+j.Name))
	}
	if err := w.setback(); err != nil {
		return step, false, fmt.Errorf("%w%s", err, w.lastFailure(ctx, j))
	}
	if d := j.Deploy; d != nil && (d.State == v1.Deploying || d.State == v1.RollingBack) {
		step.Summary, step.Done = j.Name+": "+describeDeploy(j), d.Updated
		w.progressedAt = time.Now()
		return step, false, nil
	}
	if w.steady() {
		step.Summary = fmt.Sprintf("%s is running: version %d, %d/%d healthy", j.Name, j.Version, j.Counts.Healthy, j.Instances)
		return step, true, nil
	}
	if limit := w.deadline(); time.Since(w.progressedAt) > limit {
		return step, false, fmt.Errorf("no further instance became healthy in %v; Berth keeps trying%s%s", limit, describe([]screen.Step{step}), w.lastFailure(ctx, j))
	}
	return step, false, nil
}

// setback returns what has put the wanted version out of reach.
func (w *jobWatch) setback() error {
	j, before, d := w.result.Job, w.first.Deploy, w.result.Deploy
	if d == nil {
		return nil
	}
	known := before != nil && before.To == d.To && before.StartedAt.Equal(d.StartedAt)
	ours := d.To == w.first.Version || known && before.State == v1.Deploying
	switch {
	case ours && (d.State == v1.RolledBack || d.State == v1.DeployPaused):
		return fmt.Errorf("%s: %s", j.Name, describeDeploy(j))
	case !ours && !known:
		return fmt.Errorf("%s: version %d has replaced version %d meanwhile", j.Name, d.To, w.first.Version)
	}
	return nil
}

// steady reports whether the service has its count, all healthy. A new one must have had it for a moment.
func (w *jobWatch) steady() bool {
	j := w.result.Job
	if j.Counts.Healthy > w.mostHealthy {
		w.mostHealthy, w.progressedAt = j.Counts.Healthy, time.Now()
	}
	if j.Counts.Healthy != j.Instances || liveTasks(j.Counts)-j.Counts.Unreachable != j.Instances {
		w.steadySince = time.Time{}
		return false
	}
	if w.steadySince.IsZero() || w.failed != j.Counts.Failed {
		w.steadySince, w.failed = time.Now(), j.Counts.Failed
	}
	return j.Deploy != nil || time.Since(w.steadySince) >= min(settleTime, time.Duration(*w.first.Spec.Deploy.MinHealthy))
}

func (w *jobWatch) deadline() time.Duration { return time.Duration(w.first.Spec.Deploy.Deadline) }

func (w *jobWatch) run(ctx context.Context) (screen.Step, bool, error) {
	j, number := w.result.Job, w.result.StartedRun
	if number == 0 && !j.NextRun.IsZero() {
		return screen.Step{Summary: j.Name + " is scheduled; its next run is at " + moment(j.NextRun)}, true, nil
	}
	number = cmp.Or(number, w.first.Run, j.Run)
	run := v1.Run{State: v1.RunRunning, Counts: j.Counts}
	// A run lists every step, so it is fetched only when the job does not speak for it.
	if j.Run != number || j.State != v1.JobPending && j.State != v1.JobRunning {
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
		return screen.Step{}, false, fmt.Errorf("%s %s%s%s", name, run.State, labelled(": ", run.Message), w.lastFailure(ctx, j))
	case v1.RunQueued:
		return screen.Step{Summary: name + " is queued behind an earlier run"}, false, nil
	}
	return screen.Step{Summary: name + ": " + tallyTasks(run.Counts), Done: run.Counts.Finished, Total: j.Instances, Details: obstacles(j)}, false, nil
}

// obstacles says what keeps a job from having all of its instances, a sentence each.
func obstacles(j v1.Job) []string {
	const most = 3
	sentences := pluck(j.Waiting[:min(len(j.Waiting), most)], why)
	if j.WaitingUnknown {
		sentences = append(sentences, "the leader did not say why tasks wait")
	}
	if j.Counts.Unhealthy > 0 {
		sentences = append(sentences, Count(j.Counts.Unhealthy, "task")+" failing the health check")
	}
	if awaited := j.Counts.Running - j.Counts.Healthy - j.Counts.Unhealthy; awaited > 0 {
		sentences = append(sentences, Count(awaited, "task")+" yet to pass the health check")
	}
	if j.Counts.Unreachable > 0 {
		sentences = append(sentences, Count(j.Counts.Unreachable, "task")+" on agents that cannot be reached")
	}
	return sentences
}

// lastFailure names a failed task of the job and how to read its output, as further lines; or nothing, if none is at hand.
func (s *session) lastFailure(ctx context.Context, j v1.Job) string {
	failed, err := s.api.Tasks(ctx, v1.TaskQuery{Job: j.Name, Run: j.Run, State: v1.TaskFailed})
	if err != nil || len(failed.Items) == 0 {
		return ""
	}
	task := slices.MaxFunc(failed.Items, func(a, b v1.Task) int { return a.EndedAt.Compare(b.EndedAt) })
	return fmt.Sprintf("\nThe last task to fail, on %s: %s\nIts output: `%s`",
		screen.Clean(task.Host), screen.Clean(task.Message), Typed("logs --stderr "+shortID(task.ID)))
}

func describeDeploy(j v1.Job) string {
	d := j.Deploy
	var text string
	switch d.State {
	case v1.Deploying:
		text = fmt.Sprintf("deploying version %d: %d/%d updated, %d outdated", d.To, d.Updated, j.Instances, d.Outdated)
	case v1.RollingBack:
		text = fmt.Sprintf("version %d failed, and is being rolled back", d.To)
	case v1.RolledBack:
		text = fmt.Sprintf("version %d failed, and was rolled back", d.To)
	case v1.DeployPaused:
		text = fmt.Sprintf("version %d failed, and its deploy is paused with %s", d.To, Count(d.Outdated, "outdated task"))
	default:
		return fmt.Sprintf("version %d is deployed", d.To)
	}
	return text + labelled(": ", d.Message)
}
