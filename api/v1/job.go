package v1

import (
	"fmt"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
)

// JobState is the state of a job or of a step.
type JobState string

// The job states.
const (
	JobPending  JobState = "pending"
	JobRunning  JobState = "running"
	JobFinished JobState = "finished"
	JobFailed   JobState = "failed"
	JobStopped  JobState = "stopped"
	// JobSuspended is a service that is scaled to 0.
	JobSuspended JobState = "suspended"
)

// JobQuery selects jobs.
type JobQuery struct {
	Page
	Prefix      string   `query:"prefix" doc:"Only jobs whose names start with this."`
	Kind        job.Kind `query:"kind" enum:"service,system,batch,workflow"`
	State       JobState `query:"state" enum:"pending,running,finished,failed,stopped,suspended"`
	Search      string   `query:"search" maxLength:"300" doc:"Only jobs whose names hold each of these words, in any case."`
	BelowBudget bool     `query:"below_budget" doc:"Only services with fewer healthy instances than their budgets allow."`
	Brief       bool     `query:"brief" doc:"Leave out the specs."`
}

// Job is a job with its progress. For batch work, State and Counts are those of the current run.
type Job struct {
	Name      string    `json:"name"`
	Kind      job.Kind  `json:"kind"`
	State     JobState  `json:"state" enum:"pending,running,finished,failed,stopped,suspended"`
	Spec      *job.Spec `json:"spec,omitempty"`
	Version   int       `json:"version"`
	Tag       string    `json:"tag" doc:"The ETag, for If-Match."`
	Instances int       `json:"instances" doc:"For a workflow, the sum over its steps. For a system job, the hosts in service that it may use."`
	Counts    Counts    `json:"counts"`
	InService *Counts   `json:"in_service,omitempty" doc:"Of a system job: counts without the tasks that run on hosts which are out of service."`
	// Waiting is empty in the answer to a write, and when WaitingUnknown is set.
	Waiting        []Waiting `json:"waiting"`
	WaitingUnknown bool      `json:"waiting_unknown,omitempty" doc:"The leader did not say in time why tasks wait."`
	BelowBudget    bool      `json:"below_budget,omitempty" doc:"Fewer instances are healthy than the budget allows."`
	SetAside       string    `json:"set_aside,omitempty" doc:"Why planning the job failed, and the way on. While it is present, the job's tasks are left as they are."`
	Moving         int       `json:"moving,omitempty" doc:"Tasks of a service that a drain or a rebalance has yet to replace."`
	Deploy         *Deploy   `json:"deploy,omitempty" doc:"The latest; absent while a service has its first version."`
	Run            int       `json:"run,omitempty" doc:"The number of the current run."`
	RunInstances   int       `json:"run_instances,omitempty" doc:"The instances of that run, which keeps its count when the job's is changed."`
	Restarts       int64     `json:"restarts" doc:"Attempts that followed a failure or a loss, since the job was created."`
	LastFailure    *Failure  `json:"last_failure,omitempty" doc:"The latest attempt that failed and is still stored. Left out of lists."`
	NextRun        time.Time `json:"next_run,omitzero"`
	TimeZone       string    `json:"time_zone,omitempty" doc:"Of the schedule, if the job names one."`
	Locality       *Locality `json:"locality,omitempty" doc:"Present if the job prefers hosts."`
	CreatedAt      time.Time `json:"created_at,omitzero"`
	UpdatedAt      time.Time `json:"updated_at,omitzero"`
}

// InstanceCounts returns the counts that stand against Instances.
func (j Job) InstanceCounts() Counts {
	if j.InService != nil {
		return *j.InService
	}
	return j.Counts
}

// FailedAttempt returns the attempt whose log most likely tells what is wrong with the job, or nil.
func (j Job) FailedAttempt() *Failure {
	if d := j.Deploy; d != nil && d.Failure != nil && (d.State != RolledBack || j.LastFailure == nil || j.LastFailure.At.Before(d.Failure.At)) {
		return d.Failure
	}
	return j.LastFailure
}

// Failure is an attempt that failed, was lost, or was killed as unhealthy.
type Failure struct {
	Task    string    `json:"task"`
	Run     int       `json:"run,omitempty"`
	Host    string    `json:"host,omitempty"`
	At      time.Time `json:"at"`
	Message string    `json:"message"`
	Sidecar string    `json:"sidecar,omitempty" doc:"The sidecar that was the cause, if one was."`
}

// Counts tallies tasks. Healthy, Unhealthy and Unheard are parts of Running; a task without a health check counts as healthy.
type Counts struct {
	Pending     int `json:"pending"`
	Launching   int `json:"launching"`
	Running     int `json:"running"`
	Healthy     int `json:"healthy"`
	Unhealthy   int `json:"unhealthy"`
	Unheard     int `json:"unheard" doc:"Running on unheard agents, so that their health is not known."`
	Killing     int `json:"killing"`
	Unreachable int `json:"unreachable"`
	Finished    int `json:"finished"`
	Failed      int `json:"failed"`
	Killed      int `json:"killed"`
	Lost        int `json:"lost"`
	Retried     int `json:"retried" doc:"Batch attempts that another followed."`
}

// Locality is the share of placed tasks that got one of their preferred hosts.
type Locality struct {
	Local  int     `json:"local"`
	Placed int     `json:"placed"`
	Share  float64 `json:"share" minimum:"0" maximum:"1"`
}

// DeployState is how far a deploy has come.
type DeployState string

// The deploy states.
const (
	Deploying    DeployState = "deploying"
	DeployCanary DeployState = "canary" // its canaries are proven, and the rest wait for its promotion
	Deployed     DeployState = "deployed"
	RollingBack  DeployState = "rolling_back"
	RolledBack   DeployState = "rolled_back"
	DeployPaused DeployState = "paused" // it failed, and outdated tasks stay
)

// Deploy is a service's change from one version to another.
type Deploy struct {
	State     DeployState `json:"state" enum:"deploying,canary,deployed,rolling_back,rolled_back,paused"`
	From      int         `json:"from"`
	To        int         `json:"to" doc:"During and after a rollback, still the version that failed."`
	Updated   int         `json:"updated" doc:"Healthy tasks of the wanted version. Counted until the deploy is over."`
	Outdated  int         `json:"outdated" doc:"Live tasks of other versions. Counted until the deploy is over."`
	Proven    int         `json:"proven" doc:"Instances that stayed healthy for min_healthy."`
	Keep      int         `json:"keep,omitempty" doc:"The count before a deploy that lowers it. That many instances stay until the new ones are proven."`
	Canaries  int         `json:"canaries,omitempty" doc:"How many instances get the new version before it is promoted. Absent after that."`
	PromoteAt time.Time   `json:"promote_at,omitzero" doc:"When promote_after promotes the canaries, unless one fails. Absent if they wait for a person."`
	Aborted   bool        `json:"aborted,omitempty" doc:"Somebody asked for the rollback."`
	Message   string      `json:"message,omitempty"`
	Failure   *Failure    `json:"failure,omitempty" doc:"Of a deploy that failed: the latest stored attempt of its version that failed or never became healthy. Left out of lists."`
	StartedAt time.Time   `json:"started_at,omitzero"`
	Deadline  time.Time   `json:"deadline,omitzero"`
}

// JobResult answers a write to a job.
type JobResult struct {
	Job
	Changed    bool        `json:"changed"`
	Created    bool        `json:"created"`
	StartedRun int         `json:"started_run,omitempty" doc:"The run that this request started or continued."`
	Note       string      `json:"note,omitempty" doc:"A sentence that whoever asked should read, such as the way on from a paused deploy."`
	Preview    *JobPreview `json:"preview,omitempty" doc:"Present for a dry run."`
}

// JobPreview is what storing a spec, or an action on a job, would do.
type JobPreview struct {
	Diff           []Change        `json:"diff"`
	Start          int             `json:"start" doc:"Tasks that would start."`
	Stop           int             `json:"stop" doc:"Tasks that would stop."`
	Fits           bool            `json:"fits" doc:"Every task would have room, and no secret is missing."`
	Unfit          []Waiting       `json:"unfit"`
	MissingSecrets []MissingSecret `json:"missing_secrets,omitempty" doc:"Those that the replica which answered cannot read."`
	Moves          []Move          `json:"moves,omitempty" doc:"For a rebalance."`
}

// MissingSecret is a secret without which a job's tasks cannot start.
type MissingSecret struct {
	Name   string `json:"name"`
	Detail string `json:"detail" doc:"A sentence that names the secret and the cause."`
}

// Change is one field that differs between two specs. A side that lacks the field is empty.
type Change struct {
	Path string `json:"path"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

// JobVerb is something to do to a job, and the last part of its route.
type JobVerb string

// The job verbs.
const (
	Scale     JobVerb = "scale"
	Restart   JobVerb = "restart"
	Rebalance JobVerb = "rebalance"
	Rollback  JobVerb = "rollback"
	Promote   JobVerb = "promote"
	Abort     JobVerb = "abort"
	Stop      JobVerb = "stop"
	Start     JobVerb = "start"
	Trigger   JobVerb = "trigger"
	Retry     JobVerb = "retry"
)

// HasDryRun reports whether the verb's route takes dry_run.
func (v JobVerb) HasDryRun() bool {
	return v == Scale || v == Restart || v == Rebalance || v == Rollback || v == Promote || v == Abort
}

// ScaleRequest is the body of scale.
type ScaleRequest struct {
	Note
	Instances int  `json:"instances" minimum:"-1000000" maximum:"1000000"`
	Relative  bool `json:"relative,omitempty" doc:"Add instances to the job's count. Only then may it be negative."`
}

// ParseScale reads a count as people type it: 6, or +2 or -2 for a change.
func ParseScale(text string) (ScaleRequest, error) {
	n, err := strconv.Atoi(text)
	if err != nil || max(n, -n) > job.MaxInstances {
		return ScaleRequest{}, fmt.Errorf("%.40q is neither a count from 0 to %d nor a change such as +2 or -2", text, job.MaxInstances)
	}
	return ScaleRequest{Instances: n, Relative: text[0] == '+' || text[0] == '-'}, nil
}

// RollbackRequest is the body of rollback.
type RollbackRequest struct {
	Note
	Version int `json:"version,omitempty" minimum:"0" maximum:"2147483647" doc:"Default: the latest version that differs from the current one."`
}

// RetryRequest is the body of retry.
type RetryRequest struct {
	Note
	Run    int  `json:"run,omitempty" minimum:"0" maximum:"2147483647" doc:"Default: the current run."`
	Latest bool `json:"latest,omitempty" doc:"Go on with the job's current version, and not with the one that the run began with."`
}

// Version is one spec in a job's history.
type Version struct {
	Number            int       `json:"number"`
	Current           bool      `json:"current"`
	Failed            bool      `json:"failed,omitempty" doc:"Its deploy failed. It is started again only when somebody names it."`
	Origin            string    `json:"origin" doc:"What made it, such as an update or a rollback."`
	Actor             string    `json:"actor,omitempty"`
	CreatedAt         time.Time `json:"created_at,omitzero"`
	Instances         int       `json:"instances,omitempty" doc:"The job's count as this version set it. Versions of format 1 have neither count."`
	PreviousInstances int       `json:"previous_instances,omitempty" doc:"The count before it."`
	Diff              []Change  `json:"diff" doc:"From the kept version before it, with any change of the count."`
	Spec              *job.Spec `json:"spec,omitempty" doc:"Left out of lists."`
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

// Run is one execution of a batch job or workflow.
type Run struct {
	Number        int       `json:"number"`
	Version       int       `json:"version"`
	State         RunState  `json:"state" enum:"queued,running,stopping,finished,failed,stopped,skipped"`
	Counts        Counts    `json:"counts"`
	Locality      *Locality `json:"locality,omitempty"`
	Steps         []RunStep `json:"steps,omitempty" doc:"Of a workflow."`
	Actor         string    `json:"actor,omitempty"`
	Message       string    `json:"message,omitempty"`
	ScheduledAt   time.Time `json:"scheduled_at,omitzero"`
	TriggeredAt   time.Time `json:"triggered_at,omitzero" doc:"When somebody asked for it."`
	SkippedTimes  int       `json:"skipped_times,omitempty" doc:"How many scheduled times in a row a skipped run stands for."`
	LastSkippedAt time.Time `json:"last_skipped_at,omitzero" doc:"The last of those times; scheduled_at is the first."`
	StartedAt     time.Time `json:"started_at,omitzero"`
	EndedAt       time.Time `json:"ended_at,omitzero"`
}

// RunStep is the progress of one step in one run.
type RunStep struct {
	Name      string   `json:"name"`
	Needs     []string `json:"needs,omitempty"`
	State     JobState `json:"state" enum:"pending,running,finished,failed,stopped"`
	Instances int      `json:"instances"`
	Counts    Counts   `json:"counts"`
}
