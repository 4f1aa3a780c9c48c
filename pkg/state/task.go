package state

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// TaskState is where a task is in its life. The numbers are stored.
type TaskState uint8

// The task states. Those from Finished on are final.
const (
	Pending TaskState = iota
	Launching
	Running
	Killing // out of the endpoint list; the KILL goes at KillAt. Never taken back
	Unreachable
	Finished
	Failed
	Killed
	Lost
)

var taskStateNames = []string{"pending", "launching", "running", "killing", "unreachable", "finished", "failed", "killed", "lost"}

func (s TaskState) String() string { return taskStateNames[s] }

// TaskStateNames lists the states' names in order.
func TaskStateNames() []string { return slices.Clone(taskStateNames) }

// ParseTaskState is the inverse of String.
func ParseTaskState(name string) (TaskState, bool) {
	i := slices.Index(taskStateNames, name)
	return TaskState(max(i, 0)), i >= 0
}

// Ended reports whether the state is final.
func (s TaskState) Ended() bool { return s >= Finished }

// Placed reports whether a task in this state may be using an agent.
func (s TaskState) Placed() bool { return s != Pending && !s.Ended() }

// Health is the last result of a task's health check. The numbers are stored.
type Health uint8

// The health values.
const (
	Unchecked Health = iota // the task has no check
	Awaited                 // it has one, with no result yet
	Healthy
	Unhealthy
)

// Cause is why Berth moves or kills a task. The numbers are stored.
type Cause uint8

// The causes.
const (
	NoCause Cause = iota
	ByDeploy
	ByDecommission
	ByRebalance
	ByUnreachable
	ByHealth
	ByScale
	ByStop
	ByOperator
	ByDeadline
	ByTimeout
	ByCancel    // its move was called off
	ByDrainStop // its host is drained, and it cannot move
)

var causeNames = []string{"", "deploy", "decommission", "rebalance", "unreachable", "unhealthy", "scale", "stop", "operator", "deadline", "timeout", "cancelled", "drain"}

func (c Cause) String() string { return causeNames[c] }

// Task is one launch of one instance, from the moment that it waits.
type Task struct {
	ID      TaskID
	Version int32 // of the job's spec, or UnknownVersion
	Round   int32 // the run's Round when the task was made

	State  TaskState
	Health Health
	Cause  Cause
	// Recovery marks a task that replaces one that failed or was lost. It goes ahead of new work.
	Recovery bool
	// Released marks a task that no longer holds its slot: another took over, or the slot was given up.
	Released bool
	// Begun is set once an executor has reported on a batch task, or has had a service's task running. After that it cannot count as never started.
	Begun bool
	// Local is set if the task was placed on one of its preferred hosts.
	Local bool
	// Unproven marks a service's task that has yet to stay ready for deploy.min_healthy. Until then no budget counts on it.
	Unproven bool
	// Gated marks a pending task that may not be placed while an earlier process of its instance runs.
	Gated bool
	// WasHealthy is set when a task that passed its check first fails it.
	WasHealthy bool
	// MayLive marks a task that was given up while its agent could not be reached. Its record is the reason to kill it if it returns.
	MayLive bool
	// System marks a task of a system job. It has its Host while it is pending too, and is Released while that is out of service.
	System bool
	// Reservation is the UID of the reservation that the task uses or, while pending, waits for. It is zero for none, or for a new one.
	Reservation uint32

	Retries  int32 // used by earlier attempts
	Failures int32 // in a row before this task; sets its backoff
	Losses   int32 // launches in a row before this one that Mesos lost or dropped
	// FailedChecks counts the health checks that have failed in a row. LastCheck is a hash of the
	// update that told of the latest, because Mesos repeats an update until it is acknowledged.
	FailedChecks int32
	LastCheck    uint32

	// Nominated is the agent whose room is kept for this pending task, because a working task was stopped for it.
	// It passes from attempt to attempt until one has proven itself. A pending task that is Pinned can go nowhere else.
	Nominated string
	// Fingerprint is what Mesos holds for a task of UnknownVersion, so that it is recognized if its spec is submitted again.
	Fingerprint string

	Need     resource.Amounts
	Agent    string
	Host     string
	Rack     string
	Ports    []uint16 // on the host, in the spec's order
	Executor string   // empty unless shared
	Message  string   // why it ended; while pending, why its predecessor did
	Group    *Group   // nil without sidecars

	CreatedAt   Time
	NotBefore   Time // the end of its backoff
	LaunchedAt  Time
	StartedAt   Time
	ChangedAt   Time // the last change of State or Health; so, the end of an ended task
	KillAt      Time
	SignalledAt Time // when Mesos confirmed that its kill_grace had begun
}

// Ready reports whether the task runs and passes its health check, if it has one.
func (t *Task) Ready() bool {
	return t.State == Running && (t.Health == Unchecked || t.Health == Healthy)
}

// Pinned reports whether the task can run on one host only.
func (t *Task) Pinned() bool { return t.System || t.Reservation != 0 }

// ReservationID completes the task's Reservation.
func (t *Task) ReservationID() ReservationID {
	return ReservationID{t.ID.Job.Name, t.ID.Instance, t.Reservation}
}

// Available reports whether a service's budget may count on the task.
func (t *Task) Available() bool { return t.Ready() && !t.Unproven }

// Leaving reports whether a placed task is on its way out, so that balance ignores it.
func (t *Task) Leaving() bool { return t.Released || t.State == Killing || t.Cause == ByRebalance }

// EndedBadly reports whether the task failed, was lost or was killed as unhealthy; or, in a service, ended although Berth did not ask.
func (t *Task) EndedBadly() bool {
	unasked := t.State.Ended() && t.Cause == NoCause && (!t.Batch() || t.State != Finished)
	return unasked || t.State == Failed || t.State == Lost || t.State == Killed && t.Cause == ByHealth
}

// Moved reports whether a task gave way to a replacement that Berth chose to make.
func (t *Task) Moved() bool {
	return t.Released && (t.Cause == ByDecommission || t.Cause == ByDeploy || t.Cause == ByRebalance)
}

// Batch reports whether the task belongs to a run, and so ends by itself.
func (t *Task) Batch() bool { return t.ID.Run > 0 }

// Counts tallies tasks. A batch attempt that was followed by another counts only as Retried.
type Counts struct {
	Pending     int32 `json:"pending,omitempty"`
	Launching   int32 `json:"launching,omitempty"`
	Running     int32 `json:"running,omitempty"`
	Healthy     int32 `json:"healthy,omitempty"` // see Task.Ready
	Unhealthy   int32 `json:"unhealthy,omitempty"`
	Killing     int32 `json:"killing,omitempty"`
	Unreachable int32 `json:"unreachable,omitempty"`
	Finished    int32 `json:"finished,omitempty"`
	Failed      int32 `json:"failed,omitempty"`
	Killed      int32 `json:"killed,omitempty"`
	Lost        int32 `json:"lost,omitempty"`
	Retried     int32 `json:"retried,omitempty"`
	Holders     int32 `json:"holders,omitempty"`  // tasks that are not Released
	Launched    int32 `json:"launched,omitempty"` // holders that were placed
	Local       int32 `json:"local,omitempty"`    // holders that were placed on a preferred host

	// The rest count only live tasks, so a run that has ended stores none of them.
	Available int32 `json:"-"` // see Task.Available
	Proven    int32 `json:"-"` // holders that are available
	Serving   int32 `json:"-"` // holders that are ready
	Former    int32 `json:"-"` // released tasks that nothing has begun to end
	Untried   int32 `json:"-"` // pending holders that follow no failure
	Stranded  int32 `json:"-"` // unreachable holders
}

// Placed counts the tasks that may be using an agent.
func (c Counts) Placed() int32 { return c.Launching + c.Running + c.Killing + c.Unreachable }

// Live counts the tasks that have not ended.
func (c Counts) Live() int32 { return c.Pending + c.Placed() }

// Records counts every task.
func (c Counts) Records() int32 {
	return c.Live() + c.Finished + c.Failed + c.Killed + c.Lost + c.Retried
}

// Plus returns the sum.
func (c Counts) Plus(o Counts) Counts {
	return Counts{
		c.Pending + o.Pending, c.Launching + o.Launching, c.Running + o.Running, c.Healthy + o.Healthy,
		c.Unhealthy + o.Unhealthy, c.Killing + o.Killing, c.Unreachable + o.Unreachable, c.Finished + o.Finished,
		c.Failed + o.Failed, c.Killed + o.Killed, c.Lost + o.Lost, c.Retried + o.Retried,
		c.Holders + o.Holders, c.Launched + o.Launched, c.Local + o.Local,
		c.Available + o.Available, c.Proven + o.Proven, c.Serving + o.Serving, c.Former + o.Former, c.Untried + o.Untried, c.Stranded + o.Stranded,
	}
}

func (c *Counts) add(t *Task, n int32) {
	if t == nil {
		return
	}
	if t.Released && t.Batch() && t.State.Ended() {
		c.Retried += n
		return
	}
	*[...]*int32{&c.Pending, &c.Launching, &c.Running, &c.Killing, &c.Unreachable, &c.Finished, &c.Failed, &c.Killed, &c.Lost}[t.State] += n
	if t.Ready() {
		c.Healthy += n
	} else if t.State == Running && t.Health == Unhealthy {
		c.Unhealthy += n
	}
	if t.Available() {
		c.Available += n
	}
	if t.Released && t.State.Placed() && t.State != Killing {
		c.Former += n
	}
	if t.Released {
		return
	}
	if c.Holders += n; t.Ready() {
		c.Serving += n
	}
	switch {
	case t.Available():
		c.Proven += n
	case t.State == Pending && t.Failures == 0:
		c.Untried += n
	case t.State == Unreachable:
		c.Stranded += n
	}
	if t.LaunchedAt != 0 {
		c.Launched += n
	}
	if t.Local {
		c.Local += n
	}
}
