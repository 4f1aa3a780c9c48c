package scheduler

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Command is one request to change something. Exactly one of its pointers is set.
// It is plain JSON, so that a standby can forward it.
type Command struct {
	// ID makes a command that is sent again take effect once.
	ID     string `json:"id"`
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`

	Put     *PutJob         `json:"put,omitempty"`
	Job     *JobAction      `json:"job,omitempty"`
	Kill    *KillTask       `json:"kill,omitempty"`
	Machine *MachineAction  `json:"machine,omitempty"`
	Destroy *DestroyVolumes `json:"destroy,omitempty"`
	Brake   *SetBrake       `json:"brake,omitempty"`
	Depose  *Depose         `json:"depose,omitempty"`
}

// IsEvent lets a command stand among the core's inputs.
func (*Command) IsEvent() {}

// PutJob creates or updates a job.
type PutJob struct {
	Spec *job.Spec `json:"spec"` // normalized
	// IfMatch, if set, must be the job's Tag; or "*", which any existing job matches.
	IfMatch string `json:"if_match,omitempty"`

	prepared *state.Content
}

// Prepare does the work that grows with a command's size. Called before the command is queued, it spares the loop that work.
func (c *Command) Prepare() {
	if c.Put != nil && c.Put.Spec != nil && c.Put.prepared == nil {
		c.Put.prepared = state.NewContent(c.Put.Spec)
	}
}

// JobVerb is something to do to a job.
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
	Delete    JobVerb = "delete"
	Trigger   JobVerb = "trigger"
	Retry     JobVerb = "retry"
)

// JobAction acts on an existing job.
type JobAction struct {
	Name      string  `json:"name"`
	Verb      JobVerb `json:"verb"`
	IfMatch   string  `json:"if_match,omitempty"`
	Instances int32   `json:"instances,omitempty"` // for Scale
	Relative  bool    `json:"relative,omitempty"`  // for Scale: Instances is added to the count
	Version   int32   `json:"version,omitempty"`   // for Rollback; zero is the latest that differs
	Run       int32   `json:"run,omitempty"`       // for Retry; zero is the current run
	Latest    bool    `json:"latest,omitempty"`    // for Retry: go on with the job's current version, not the run's
}

// KillTask kills one task. A service replaces it; batch work does not.
type KillTask struct {
	ID string `json:"id"`
}

// MachineVerb is something to do to hosts or racks.
type MachineVerb string

// The machine verbs.
const (
	Decommission MachineVerb = "decommission"
	Freeze       MachineVerb = "freeze"
	Activate     MachineVerb = "activate"
	MarkGone     MachineVerb = "gone"
	Forget       MachineVerb = "forget"
)

// MachineAction acts on all of its targets, or on none. A host may be named by an agent's ID.
type MachineAction struct {
	Verb    MachineVerb    `json:"verb"`
	Targets []state.Target `json:"targets"`
	// IfMatch, if set, must be the MachineTag of every target.
	IfMatch string `json:"if_match,omitempty"`

	// The rest is for Decommission.
	Deadline       time.Duration `json:"deadline,omitempty"`
	KillAtDeadline bool          `json:"kill_at_deadline,omitempty"`
	Forget         bool          `json:"forget,omitempty"`
	// Volumes, if empty, leaves the policy of a drain that is under way as it is.
	Volumes state.VolumePolicy `json:"volumes,omitempty"`
}

// DestroyVolumes deletes the data of all of these persistent volumes, or of none, and gives back what is reserved with them.
type DestroyVolumes struct {
	Volumes []string `json:"volumes"` // IDs
}

// SetBrake pauses or resumes.
type SetBrake struct {
	On bool `json:"on"`
	// IfMatch, if set, must be the BrakeTag.
	IfMatch string `json:"if_match,omitempty"`
}

// Depose records that a leader is about to resign or crash on request. The outcome's Tag is the Term that was
// first named with the command's ID, so that a request which is sent again ends no later term.
type Depose struct {
	Leader string `json:"leader"`
	Term   string `json:"term"`
	Crash  bool   `json:"crash,omitempty"`
}

// Reply answers a command.
type Reply struct {
	ID      string        `json:"id"`
	Outcome state.Outcome `json:"outcome"`
	Refusal *Refusal      `json:"refusal,omitempty"`
}

// RefusalKind sorts refusals as HTTP does.
type RefusalKind string

// The kinds of refusal.
const (
	NotFound RefusalKind = "not_found"
	BadInput RefusalKind = "bad_input"
	Conflict RefusalKind = "conflict"
	Stale    RefusalKind = "stale" // IfMatch failed
	Full     RefusalKind = "full"
)

// Refusal is a command or query that changed nothing, with the cause.
type Refusal struct {
	Kind    RefusalKind `json:"kind"`
	Message string      `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

func refuse(kind RefusalKind, format string, args ...any) *Refusal {
	return &Refusal{kind, fmt.Sprintf(format, args...)}
}
