package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
)

// settleTime keeps a command that fails at once from passing as healthy for the moment in which it runs.
const settleTime = time.Second

// counted returns the job as it was last seen, with only the tasks that stand against its count.
func (w *jobWatch) counted() v1.Job {
	j := w.result.Job
	j.Counts = j.InstanceCounts()
	return j
}

func (w *jobWatch) service(ctx context.Context) (screen.Step, bool, error) {
	j := w.counted()
	step := screen.Step{Summary: j.Name + ": " + JobProgress(j), Done: j.Counts.Healthy, Total: j.Instances, Details: obstacles(j)}
	if j.State == v1.JobStopped {
		return step, false, fmt.Errorf("%s is stopped; `%s` starts it", j.Name, Typed("job start "+j.Name))
	}
	if err := w.setback(); err != nil {
		return step, false, fmt.Errorf("%w%s%s", err, wording.Labelled("\n", wayOn(j)), w.lastFailure(ctx, j))
	}
	if j.Kind == job.System && j.Instances == 0 && liveTasks(w.result.Counts) == 0 {
		return step, false, withoutHosts(j)
	}
	if d := j.Deploy; d != nil && d.State == v1.DeployCanary {
		if step.Summary, step.Done = j.Name+": "+wording.Deploy(j), d.Updated; !d.PromoteAt.IsZero() {
			w.progressedAt = time.Now()
			return step, false, nil
		} else if j.Counts.Healthy > j.Instances && j.Counts.Healthy == liveTasks(j.Counts) && j.Moving == 0 {
			// The instances that a lower count would drop stay until the promotion.
			return screen.Step{Summary: step.Summary + ": " + wayFromCanary(j)}, true, nil
		}
	} else if d != nil && d.State == v1.Deploying && j.Instances == 0 && j.Kind == job.System {
		return step, false, nil // it ends with its deadline, or goes on when a host is in service
	} else if d != nil && d.State == v1.Deploying && j.Instances == 0 && w.first.Instances > 0 {
		return step, false, fmt.Errorf("%s has been scaled to 0, and its deploy stands still until it has instances again", j.Name)
	} else if d != nil && (d.State == v1.Deploying && j.Instances > 0 || d.State == v1.RollingBack) {
		step.Summary, step.Done = j.Name+": "+wording.Deploy(j), d.Updated
		w.progressedAt = time.Now() // the deploy has a deadline of its own
		return step, false, nil
	}
	if j.Counts.Healthy > w.mostHealthy || j.Moving != w.moving || j.Counts.Killing > 0 && j.Counts.Healthy >= j.Instances {
		w.mostHealthy, w.moving, w.progressedAt = max(w.mostHealthy, j.Counts.Healthy), j.Moving, time.Now()
	}
	running := fmt.Sprintf("%s is running: version %d, %s", j.Name, j.Version, JobProgress(j))
	if way := wayFromCanary(j); way != "" {
		running = step.Summary + ": " + way // nothing more happens without a person
	}
	if w.steady() {
		return screen.Step{Summary: running}, true, nil
	}
	if done, err := w.deployedAsFarAsItFits(ctx); done || err != nil {
		return screen.Step{Summary: running + "; " + strings.Join(step.Details, "; ")}, done, err
	}
	if j.Moving > 0 {
		step.Summary += ", " + wording.Count(j.Moving, "task") + " yet to move"
	}
	if limit := time.Duration(w.first.Spec.Deploy.Deadline); time.Since(w.progressedAt) > limit {
		return step, false, fmt.Errorf("no further instance became healthy in %v; Berth keeps trying%s%s", limit, describe([]screen.Step{step}), w.lastFailure(ctx, j))
	}
	return step, false, nil
}

// withoutHosts fails the wait for a system job that has no host, once the leader has said that this is so. A new one has yet to count them.
func withoutHosts(j v1.Job) error {
	for _, reason := range j.Waiting {
		if placement.Reason(reason.Reason) == placement.RuleMismatch {
			return fmt.Errorf("%s has no task: %s; it gets one when a host matches", j.Name, screen.Clean(reason.Detail))
		}
	}
	return nil
}

// rebalanced is the goal of a service that no rebalance would improve. The core gives up a move whose replacement keeps failing.
func rebalanced(ctx context.Context, w *jobWatch) (screen.Step, bool, error) {
	step, done, err := w.service(ctx)
	if !done || err != nil {
		return step, done, err
	}
	again, err := w.api.PreviewJobAction(ctx, w.first.Name, v1.Rebalance)
	if err == nil && again.Changed {
		err = fmt.Errorf("%s is still uneven, with %s that could move: `%s` says whether moves were given up%s",
			again.Name, wording.Count(again.Preview.Stop, "task"), Typed("events --job "+again.Name), w.lastFailure(ctx, w.result.Job))
	}
	return step, err == nil, err
}

// setback returns what has put the wanted version out of reach.
func (w *jobWatch) setback() error {
	j, before, d := w.result.Job, w.first.Deploy, w.result.Deploy
	if d == nil {
		return nil
	}
	// A deploy keeps its version when it turns into a rollback.
	known := before != nil && before.To == d.To
	ours := d.To == w.first.Version || known && (before.State == v1.Deploying || before.State == v1.DeployCanary)
	switch {
	case !ours && !known:
		return fmt.Errorf("%s: version %d has replaced version %d meanwhile", j.Name, d.To, w.first.Version)
	case ours && d.State == v1.RolledBack && j.Instances != w.first.Instances:
		return fmt.Errorf("%s: %s; it has %s again", j.Name, wording.Deploy(j), wording.Count(j.Instances, "instance"))
	case ours && d.State == v1.RolledBack, d.State == v1.DeployPaused:
		return fmt.Errorf("%s: %s", j.Name, wording.Deploy(j))
	}
	return nil
}

// steady reports whether the service has its count, all healthy and none about to move. A new one must have had it for a moment.
func (w *jobWatch) steady() bool {
	j := w.counted()
	if j.Counts.Healthy != j.Instances || liveTasks(j.Counts)-j.Counts.Unreachable != j.Instances || j.Moving > 0 {
		w.steadySince = time.Time{}
		return false
	}
	if w.steadySince.IsZero() || w.failed != j.Counts.Failed {
		w.steadySince, w.failed = time.Now(), j.Counts.Failed
	}
	return j.Deploy != nil || time.Since(w.steadySince) >= min(settleTime, time.Duration(*w.first.Spec.Deploy.MinHealthy))
}

// deployedAsFarAsItFits reports whether the job's latest change was a deploy that is over, although some instances
// still lack room as they did before it. A change that asked for more instances has not succeeded until they run.
func (w *jobWatch) deployedAsFarAsItFits(ctx context.Context) (bool, error) {
	j, d, c := w.result.Job, w.result.Deploy, w.counted().Counts
	if d == nil || d.State != v1.Deployed || d.StartedAt.Before(w.first.UpdatedAt) || j.Moving > 0 {
		return false, nil
	}
	if c.Healthy == 0 || c.Healthy+c.Pending != j.Instances || liveTasks(c) != j.Instances || lackingRoom(j.Waiting) < c.Pending {
		return false, nil
	}
	version, err := w.api.Version(ctx, j.Name, j.Version)
	return err == nil && version.Instances <= version.PreviousInstances, err
}

// lackingRoom counts the tasks that no agent would take, as against those that wait for an offer, a backoff or their turn.
func lackingRoom(reasons []v1.Waiting) (tasks int) {
	for _, w := range reasons {
		switch placement.Reason(w.Reason) {
		case placement.AgentDecommissioning, placement.RackDecommissioning, placement.Frozen, placement.RackAffinity, placement.AttributeMismatch,
			placement.RackSaturated, placement.AgentSaturated, placement.RoleQuota, placement.RuleMismatch, placement.VolumePinned,
			placement.InsufficientCPUs, placement.InsufficientMem, placement.InsufficientDisk, placement.InsufficientGPUs, placement.InsufficientPorts:
			tasks += w.Tasks
		}
	}
	return tasks
}
