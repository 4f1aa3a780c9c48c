package state

import "github.com/berth-scheduler/berth/pkg/resource"

// Liveness is what is known of an agent's process.
type Liveness string

// The liveness values.
const (
	Alive   Liveness = "alive"
	Missing Liveness = "missing" // it may return, with its tasks
	Gone    Liveness = "gone"    // its death is confirmed
)

// Agent is one registration of a host with Mesos.
type Agent struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	Rack string `json:"rack"`
	IP   string `json:"ip,omitempty"`
	URL  string `json:"url,omitempty"` // the base of its HTTP API
	// Attributes holds each value as text. A name may have several.
	Attributes map[string][]string `json:"attributes,omitempty"`

	// Total, Revocable and Ports count only what Berth's roles can be offered.
	Total     resource.Amounts `json:"total"`
	Revocable resource.Amounts `json:"revocable,omitzero"`
	Ports     resource.PortSet `json:"ports,omitempty"`
	// Disks are the PATH and MOUNT disks that are unreserved, or reserved for Berth's volumes.
	Disks resource.Disks `json:"disks,omitempty"`

	Liveness Liveness `json:"liveness"`
	Since    Time     `json:"since"` // of Liveness
	// UnheardSince is set while a new master knows of the agent from its registry, and has not heard from it.
	UnheardSince Time `json:"unheard_since,omitempty"`
	// Deactivated is set while Mesos itself offers nothing of the agent, as during its own drain.
	Deactivated bool   `json:"deactivated,omitempty"`
	Maintenance Window `json:"maintenance,omitzero"`
	// Foreign is kept up to date only while the host is being decommissioned.
	Foreign Foreign `json:"foreign,omitzero"`
}

// Unheard reports whether the agent counts as alive only because a new master has not given it up yet.
func (a *Agent) Unheard() bool { return a.Liveness == Alive && a.UnheardSince != 0 }

// Window is a span of time, such as a maintenance window. The zero value is none.
type Window struct {
	Start Time `json:"start"`
	End   Time `json:"end"` // Never if open
}

// Foreign describes the tasks on an agent that Berth does not move: other frameworks', and its own strays.
type Foreign struct {
	Count int      `json:"count"`
	Names []string `json:"names,omitempty"` // of the first few, as FRAMEWORK/TASK
	// Strays counts the tasks of Berth's framework that the store does not count as live.
	Strays   int      `json:"strays,omitempty"`
	StrayIDs []string `json:"stray_ids,omitempty"` // of the first few
}

// Usage is what Berth's placed tasks hold on one agent.
type Usage struct {
	Tasks  int32
	System int32 // of the Tasks
	Total  resource.Amounts
	Batch  resource.Amounts // the share of Total that ends by itself
}

// Scope is what an intent applies to.
type Scope string

// The scopes.
const (
	HostScope Scope = "host"
	RackScope Scope = "rack"
	// MaintenanceScope is a host that Berth drains ahead of a Mesos maintenance window.
	// It stands apart so that it neither replaces nor outlives what the operator wants.
	MaintenanceScope Scope = "maintenance"
)

// Target names a host or a rack.
type Target struct {
	Scope Scope  `json:"scope"`
	Name  string `json:"name"`
}

func (t Target) String() string { return string(t.Scope) + " " + t.Name }

// Want is what an operator asks of a host or rack.
type Want string

// The wants. An active host or rack has no intent.
const (
	Freeze       Want = "freeze"
	Decommission Want = "decommission"
)

// Intent keeps new tasks off a host or rack, whatever agent IDs it has.
type Intent struct {
	Target Target `json:"target"`
	Want   Want   `json:"want"`
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`
	Since  Time   `json:"since"`

	// Tasks were placed there at the start. Those of them that have gone were killed at the deadline,
	// were stopped because they cannot move, ended in some other way, or else moved.
	Tasks   int32 `json:"tasks,omitempty"`
	Killed  int32 `json:"killed,omitempty"`
	Stopped int32 `json:"stopped,omitempty"`
	Ended   int32 `json:"ended,omitempty"`

	Volumes VolumePolicy `json:"volumes,omitempty"` // empty unless the operator has named one

	Deadline       Time   `json:"deadline,omitempty"`
	DeadlineSetAt  Time   `json:"deadline_set_at,omitempty"`
	DeadlineActor  string `json:"deadline_actor,omitempty"` // if it is not Actor
	KillAtDeadline bool   `json:"kill_at_deadline,omitempty"`
	Expired        bool   `json:"expired,omitempty"`    // the deadline passed with tasks left
	EmptiedAt      Time   `json:"emptied_at,omitempty"` // when Berth's last task there ended
	// Surveyed is set once other frameworks' tasks there have been counted.
	Surveyed bool `json:"surveyed,omitempty"`
	// Forget asks that the target be forgotten once it is empty and no longer registered.
	Forget bool `json:"forget,omitempty"`
}

// VolumePolicy is what a drain does with instances that have persistent volumes.
type VolumePolicy string

// The volume policies.
const (
	WaitForVolumes VolumePolicy = "wait"    // they stay, and the drain holds
	StopInPlace    VolumePolicy = "stop"    // they are down until the host is activated
	AbandonVolumes VolumePolicy = "abandon" // they start empty elsewhere
)

// Failed reports whether the drain ran out of time and has stopped moving tasks.
func (i *Intent) Failed() bool { return i.Expired && !i.KillAtDeadline }

// Drains reports whether tasks are to move away. It accepts nil.
func (i *Intent) Drains() bool { return i != nil && i.Want == Decommission && !i.Failed() }

// Overdue reports whether the operator's deadline says to kill what is left. It accepts nil.
func (i *Intent) Overdue() bool { return i != nil && i.Expired && i.KillAtDeadline }

// MachineState is the state that users see of an agent or rack.
type MachineState string

// The states of agents and racks.
const (
	Active          MachineState = "active"
	Frozen          MachineState = "frozen"
	Decommissioning MachineState = "decommissioning"
	Decommissioned  MachineState = "decommissioned"
	Deactivated     MachineState = "deactivated" // by Mesos's own operator API
	Unheard         MachineState = "unheard"
	Dead            MachineState = "dead"
)

// Rack sums up the agents that share a rack name.
type Rack struct {
	ID     string
	State  MachineState
	Intent *Intent
	Agents []*Agent // without those that are superseded
	// Total and Used are both of its live agents. Tasks also counts those that may still run on the others.
	Total, Used resource.Amounts
	Tasks       int32
}
