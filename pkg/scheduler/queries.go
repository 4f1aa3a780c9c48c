package scheduler

import (
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Query asks for what only the leader knows. Any of its parts may be combined. It is plain JSON.
type Query struct {
	Waiting  []string           `json:"waiting,omitempty"` // jobs whose waits are to be explained
	Blocked  []state.Target     `json:"blocked,omitempty"` // drains whose blockers are to be listed
	Drain    []state.Target     `json:"drain,omitempty"`   // preview decommissioning these together
	Volumes  state.VolumePolicy `json:"volumes,omitempty"` // of that decommission
	Put      *job.Spec          `json:"put,omitempty"`     // preview storing this normalized spec
	Job      *JobAction         `json:"job,omitempty"`     // preview this action; the answer is in Put
	Overview bool               `json:"overview,omitempty"`
	Brief    bool               `json:"brief,omitempty"` // leave OnResume out of the overview
}

// Answer has one part for each part of the query.
type Answer struct {
	Waiting   map[string][]placement.Waiting `json:"waiting,omitempty"`
	Blocked   [][]Blocker                    `json:"blocked,omitempty"` // in the query's order
	Drain     []Move                         `json:"drain,omitempty"`
	DrainNote string                         `json:"drain_note,omitempty"` // as in the command's outcome
	Put       *PutPreview                    `json:"put,omitempty"`
	Overview  *Overview                      `json:"overview,omitempty"`
	Refusal   *Refusal                       `json:"refusal,omitempty"`
}

// Blocker is a job whose tasks keep a drain from ending.
type Blocker struct {
	Job string `json:"job"`
	placement.Waiting
}

// Move is what a drain would do with one task.
type Move struct {
	Task     string `json:"task"`
	Job      string `json:"job"`
	FromHost string `json:"from_host"`
	ToHost   string `json:"to_host,omitempty"`
	ToRack   string `json:"to_rack,omitempty"`
	// Finishes marks a batch task, which is left to end.
	Finishes bool `json:"finishes,omitempty"`
	// Stops marks a task that is stopped and not moved: a system job's, or one that stays with its volumes.
	Stops bool `json:"stops,omitempty"`
	// Abandons marks a task whose replacement starts on empty volumes.
	Abandons bool `json:"abandons,omitempty"`
	// Why is set if the replacement would not fit.
	Why *placement.Waiting `json:"why,omitempty"`
}

// PutPreview is what storing a spec, or an action on a job, would do.
type PutPreview struct {
	Created bool                `json:"created"`
	Changed bool                `json:"changed"`
	Start   int                 `json:"start"` // tasks
	Stop    int                 `json:"stop"`
	Unfit   []placement.Waiting `json:"unfit,omitempty"` // empty if everything fits
	Moves   []Move              `json:"moves,omitempty"` // for a rebalance
	Note    string              `json:"note,omitempty"`  // as in the command's outcome
}

// Overview is the leader's view of Mesos.
type Overview struct {
	Subscribed bool               `json:"subscribed"`
	Cause      string             `json:"cause,omitempty"` // of the last disconnection, while not subscribed
	Offers     int                `json:"offers"`
	Suppressed bool               `json:"suppressed"`
	Unanswered int                `json:"unanswered"` // jobs with tasks that are not yet reconciled
	Strays     []protocol.TaskRef `json:"strays,omitempty"`
	// Waiting names the jobs that have a step to take, such as a move, and may not take it yet for a cause of their own.
	Waiting []string `json:"waiting,omitempty"`
	// OnResume is set while launches and kills are held.
	OnResume []Held `json:"on_resume,omitempty"`
}

// Held is what resuming would do to one job.
type Held struct {
	Job    string   `json:"job"`
	Launch int      `json:"launch"`
	Kill   []string `json:"kill,omitempty"` // task IDs
}
