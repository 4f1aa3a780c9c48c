package state

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/job"
)

// Job is what is wanted of a job now. Its specs are in its versions.
type Job struct {
	Key  JobKey   `json:"key"`
	Kind job.Kind `json:"kind"`
	// Revision grows with each change of version, count or Stopped, for conditional updates.
	Revision int64 `json:"revision"`
	Version  int32 `json:"version"`
	// Instances is, for a system job, the number of hosts in service that it may use.
	Instances int32 `json:"instances"`
	Stopped   bool  `json:"stopped,omitempty"`
	// Deleted hides the job. The record stays while a task of it may be alive, as the reason to kill that task.
	Deleted   bool    `json:"deleted,omitempty"`
	CreatedAt Time    `json:"created_at"`
	UpdatedAt Time    `json:"updated_at"`
	Deploy    *Deploy `json:"deploy,omitempty"` // the latest; nil while a service has its first version
	LastRun   int32   `json:"last_run,omitempty"`
	LastTick  Time    `json:"last_tick,omitempty"` // scheduled times up to this one are dealt with
	// Ran holds spans that cover every scheduled time that had a run or was skipped, in order. Whatever a leader's clock does, those do not run again.
	Ran []Window `json:"ran,omitempty"`
	// Failed lists the kept versions whose deploy failed. Berth starts none of them again unless somebody names it.
	Failed []int32 `json:"failed,omitempty"`
	// SetAside says how planning the job failed. While it is set, no leader plans more than the job's end.
	SetAside string `json:"set_aside,omitempty"`
	// HealthKills holds the times of the latest kills of unhealthy tasks, which are paced.
	HealthKills []Time `json:"health_kills,omitempty"`

	// The rest is only reported. No decision depends on it.

	// Restarts counts the attempts that followed a failure or a loss.
	Restarts int64 `json:"restarts,omitempty"`
	// Missed says that the time at LastTick passed while Berth could not start runs.
	Missed bool `json:"missed,omitempty"`
	// SucceededAt is the end of the latest finished run, once that has left the history.
	SucceededAt Time `json:"succeeded_at,omitempty"`
}

// Idle reports whether the job is set aside and its tasks are still wanted, so that they are left as they are.
func (j *Job) Idle() bool { return j.SetAside != "" && !j.Stopped && !j.Deleted }

// DescribeSetAside gives the cause, and the way on.
func (j *Job) DescribeSetAside() string {
	return fmt.Sprintf("%s is set aside, and its tasks are left as they are, because %s: submit it again to try once more, or stop or delete it", j.Key.Name, j.SetAside)
}

// DeployState is how far a deploy has come.
type DeployState string

// The deploy states.
const (
	Deploying   DeployState = "deploying"
	Deployed    DeployState = "deployed"
	RollingBack DeployState = "rolling_back"
	RolledBack  DeployState = "rolled_back"
	DeployHeld  DeployState = "paused" // it failed, and outdated tasks stay
)

// Deploy is a service's change from one version to another.
type Deploy struct {
	State     DeployState `json:"state"`
	From      int32       `json:"from"`
	To        int32       `json:"to"` // during a rollback, still the version that failed
	StartedAt Time        `json:"started_at"`
	// Deadline holds if Berth can act from CountedAt on. Both move on together over time in which it could not.
	Deadline  Time `json:"deadline"`
	CountedAt Time `json:"counted_at,omitempty"`
	// Keep is the count before a deploy that lowers it. That many instances stay until the new ones have proven themselves.
	Keep int32 `json:"keep,omitempty"`
	// Serving is how many instances were ready at the start. A version that serves as many has not failed for lack of room.
	Serving int32  `json:"serving,omitempty"`
	Proven  int32  `json:"proven,omitempty"` // the most instances that have proven healthy on the wanted version
	Message string `json:"message,omitempty"`

	// Canaries is how many instances may have the new version. It is zero once that is promoted, and without canaries.
	Canaries int32 `json:"canaries,omitempty"`
	// FirstCanary is the first of the versions since From that only canaries have had.
	FirstCanary int32 `json:"first_canary,omitempty"`
	// HeldAt is when the canaries had proven themselves, or when one last failed after that.
	HeldAt Time `json:"held_at,omitempty"`
}

// OnCanaries reports whether the new version has yet to be promoted. It accepts nil.
func (d *Deploy) OnCanaries() bool { return d != nil && d.State == Deploying && d.Canaries > 0 }

// AwaitsPromotion reports whether the canaries have proven themselves, and nothing more happens until then. It accepts nil.
func (d *Deploy) AwaitsPromotion() bool { return d.OnCanaries() && d.HeldAt != 0 }

// Active reports whether tasks are still being replaced. It accepts nil.
func (d *Deploy) Active() bool { return d != nil && (d.State == Deploying || d.State == RollingBack) }

// Unfinished reports whether the version that was to replace From has neither proven itself nor been undone. It accepts nil.
func (d *Deploy) Unfinished() bool {
	return d != nil && (d.State == Deploying || d.State == DeployHeld)
}

// Version is one spec of a job.
type Version struct {
	Job    JobKey `json:"job"`
	Number int32  `json:"number"`
	// Generation is equal for versions whose tasks are interchangeable.
	Generation int32     `json:"generation"`
	Spec       *job.Spec `json:"spec,omitempty"` // normalized; Job.Instances overrides its count
	Origin     string    `json:"origin"`
	Actor      string    `json:"actor,omitempty"`
	CreatedAt  Time      `json:"created_at"`
	// The job's count as this version set it, and before. A rollback undoes that change too. Both are zero in format 1.
	Instances         int32 `json:"instances,omitempty"`
	PreviousInstances int32 `json:"previous_instances,omitempty"`

	Stages  []*job.Stage `json:"-"`
	Content *Content     `json:"-"`
}

// RunState is how far a run has come.
type RunState string

// The run states.
const (
	RunQueued   RunState = "queued"
	RunRunning  RunState = "running"
	RunStopping RunState = "stopping"
	RunFinished RunState = "finished"
	RunFailed   RunState = "failed"
	RunStopped  RunState = "stopped"
	RunSkipped  RunState = "skipped"
)

// Active reports whether the run may have live tasks.
func (s RunState) Active() bool { return s == RunRunning || s == RunStopping }

// Ended reports whether the run will do nothing more by itself.
func (s RunState) Ended() bool { return s != RunQueued && !s.Active() }

// Run is one execution of a batch job or workflow.
type Run struct {
	Job       JobKey   `json:"job"`
	Number    int32    `json:"number"`
	Version   int32    `json:"version"`
	Instances int32    `json:"instances,omitempty"` // of a batch job
	State     RunState `json:"state"`
	// Round grows when an operator continues the run. Tasks that failed in an earlier round run again.
	Round int32 `json:"round,omitempty"`
	// Resume has a run that is stopping go on once its tasks have ended.
	Resume bool `json:"resume,omitempty"`
	// Adopted marks a run that began after the backup that the store comes from. What it had done is not known, so it starts nothing new.
	Adopted     bool   `json:"adopted,omitempty"`
	Actor       string `json:"actor,omitempty"`
	Message     string `json:"message,omitempty"`
	ScheduledAt Time   `json:"scheduled_at,omitempty"`
	TriggeredAt Time   `json:"triggered_at,omitempty"`
	// A skipped run also stands for the scheduled times that were skipped straight after it: how many, and the last.
	AlsoSkipped   int32 `json:"also_skipped,omitempty"`
	LastSkippedAt Time  `json:"last_skipped_at,omitempty"`
	StartedAt     Time  `json:"started_at,omitempty"`
	EndedAt       Time  `json:"ended_at,omitempty"`
	// Final holds the run's counts once its tasks are pruned.
	Final *Counts `json:"final,omitempty"`
}

// Size returns how many instances a stage has in this run.
func (r *Run) Size(stage *job.Stage) int32 {
	if stage.Name == "" {
		return r.Instances
	}
	return int32(stage.Instances)
}
