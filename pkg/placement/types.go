package placement

import (
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Offer is what Mesos offers of one agent, to one role.
type Offer struct {
	ID    string
	Agent string
	Role  string
	// Pool is what any task can use. It leaves out the unreserved PATH and MOUNT disks, and what Berth has reserved.
	Pool     resource.Pool
	Disks    resource.Disks
	Reserved []state.Reserved
}

// Launch is the tasks placed on all the offers of one agent and role, which it uses up.
type Launch struct {
	Agent  *state.Agent
	Role   string
	Offers []string
	Tasks  []Assignment
}

// Assignment is one task with what it takes.
type Assignment struct {
	Task     *state.Task
	Stage    *job.Stage
	Takes    resource.Pool
	Ports    []uint16  // in the spec's order
	Local    bool      // the agent is one that the task prefers
	Executor *Executor // nil for a command task; the tasks that share one have the same pointer
	// Reserving is nil without persistent volumes. With it, the Takes of the task and its executor hold only ports.
	Reserving *Reserving
}

// Reserving is the reservation on which a task runs, as it will be, with the operations that must come before the launch.
type Reserving struct {
	// The applier completes the ID, Principal and Label of a new one.
	state.Reserved
	// Create says that the volumes' space is to be reserved too, and the volumes created.
	Create bool
	// Reserve is what is added. A launch takes nothing away, since an earlier version may have to return.
	Reserve resource.Amounts
}

// Executor is a shared executor with what it takes, apart from its tasks.
type Executor struct {
	ID    string
	Takes resource.Pool
	Ports []uint16
}

// Quota is the limit that Mesos sets on a role. Its allocator does not apply it to the roles below.
type Quota struct {
	Role string
	// Limited names the kinds that have a limit. The others are zero in Limit.
	Limited []resource.Kind
	Limit   resource.Amounts
	Used    resource.Amounts // by all frameworks, without what is only offered
}

// Reason is why a task waits.
type Reason string

// The reasons.
const (
	AgentDecommissioning Reason = "AGENT_DECOMMISSIONING"
	RackDecommissioning  Reason = "RACK_DECOMMISSIONING"
	Frozen               Reason = "FROZEN"
	RackAffinity         Reason = "RACK_AFFINITY_NOT_MATCHING"
	AttributeMismatch    Reason = "ATTRIBUTE_NOT_MATCHING"
	RackSaturated        Reason = "RACK_SATURATED"
	AgentSaturated       Reason = "AGENT_SATURATED"
	InsufficientCPUs     Reason = "INSUFFICIENT_CPUS"
	InsufficientMem      Reason = "INSUFFICIENT_MEM"
	InsufficientDisk     Reason = "INSUFFICIENT_DISK"
	InsufficientGPUs     Reason = "INSUFFICIENT_GPUS"
	InsufficientPorts    Reason = "INSUFFICIENT_PORTS"
	PreferredHosts       Reason = "PREFERRED_HOSTS"
	HeldBack             Reason = "HELD_FOR_LARGER_TASK"
	NoOffers             Reason = "NO_OFFERS"
	Backoff              Reason = "BACKOFF"
	Budget               Reason = "BUDGET"
	Paused               Reason = "PAUSED"
	Unreachable          Reason = "AGENT_UNREACHABLE"
	Finishing            Reason = "BATCH_RUNNING"
	Scheduled            Reason = "SCHEDULE"
	RoleQuota            Reason = "ROLE_QUOTA"
	Starting             Reason = "STARTING"
	DeployPaused         Reason = "DEPLOY_PAUSED"
	Damaged              Reason = "DAMAGED_RECORD"
	Backlog              Reason = "BACKLOG"
	StoreFull            Reason = "STORE_FULL"
	SetAside             Reason = "SET_ASIDE"
	VolumePinned         Reason = "VOLUME_PINNED"
	RuleMismatch         Reason = "RULE_NOT_MATCHING"
	Canary               Reason = "CANARY"
	StopsLast            Reason = "STOPS_LAST"
)

// Waiting explains why some tasks of a job wait.
type Waiting struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"` // a sentence with amounts
	Tasks  int    `json:"tasks"`
	Step   string `json:"step,omitempty"`
}

// Candidate is a pending task, which need not be stored, with its stage.
type Candidate struct {
	Task  *state.Task
	Stage *job.Stage
}

// Forecast is where a candidate would go, or why nowhere.
type Forecast struct {
	Agent *state.Agent // nil if it does not fit
	Why   Waiting
}

// Demand says whether offers are wanted, and when to place again.
type Demand struct {
	// Waiting is set if a task that is not gated is past its backoff, whether or not a known agent could take it.
	Waiting bool
	// Changes grows whenever offers that were declined may have become useful.
	Changes uint64
	// More is set if placing stopped at its limit, or has news to look at.
	More bool
	// Wake is the next backoff, patience or starvation deadline, or Never.
	Wake state.Time
}
