package v1

import "time"

// MachineState is the state of an agent or rack.
type MachineState string

// The states of agents and racks.
const (
	Active          MachineState = "active"
	Frozen          MachineState = "frozen"
	Decommissioning MachineState = "decommissioning"
	Decommissioned  MachineState = "decommissioned"
	Deactivated     MachineState = "deactivated" // drained or deactivated in Mesos itself
	Unheard         MachineState = "unheard"     // a new Mesos master has not heard from it yet
	Dead            MachineState = "dead"
)

// AgentQuery selects agents.
type AgentQuery struct {
	Page
	Search string       `query:"search" maxLength:"300" doc:"Only agents whose hosts hold each of these words, in any case, or that have this ID or IP address."`
	Rack   string       `query:"rack"`
	State  MachineState `query:"state" enum:"active,frozen,decommissioning,decommissioned,deactivated,unheard,dead"`
}

// RackQuery selects racks.
type RackQuery struct {
	Page
	Search string       `query:"search" maxLength:"300" doc:"Only racks whose IDs hold each of these words, in any case."`
	State  MachineState `query:"state" enum:"active,frozen,decommissioning,decommissioned,deactivated,unheard,dead"`
}

// Agent is one registration of a host with Mesos.
type Agent struct {
	ID           string              `json:"id"`
	Host         string              `json:"host"`
	Rack         string              `json:"rack"`
	State        MachineState        `json:"state" enum:"active,frozen,decommissioning,decommissioned,deactivated,unheard,dead"`
	IP           string              `json:"ip,omitempty"`
	Attributes   map[string][]string `json:"attributes,omitempty"`
	Liveness     string              `json:"liveness,omitempty" enum:"alive,missing,gone" doc:"A missing agent may return; a gone one will not."`
	Since        time.Time           `json:"since,omitzero" doc:"Of liveness."`
	UnheardSince time.Time           `json:"unheard_since,omitzero" doc:"Since when a new Mesos master has not heard from it."`
	Deactivated  bool                `json:"deactivated,omitempty" doc:"Mesos itself offers nothing of the agent."`
	Maintenance  *Window             `json:"maintenance,omitempty"`
	Tasks        int                 `json:"tasks"`
	Total        Resources           `json:"total"`
	Used         Resources           `json:"used" doc:"By Berth's tasks, and by what is reserved with persistent volumes."`
	Disks        []Disk              `json:"disks,omitempty" doc:"Its path and mount disks, which only persistent volumes use."`
	Intent       *Intent             `json:"intent,omitempty" doc:"The host's own or its rack's, whichever asks more. It stays while the agent is dead."`
	Drain        *Drain              `json:"drain,omitempty"`
	Tag          string              `json:"tag,omitempty" doc:"Names the intents over the host, for if_match."`
}

// Disk is a PATH or MOUNT disk of an agent.
type Disk struct {
	Kind string  `json:"kind" enum:"path,mount"`
	Root string  `json:"root" doc:"Its directory on the host."`
	Size float64 `json:"size" doc:"MiB"`
}

// Window is a Mesos maintenance window.
type Window struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
}

// Rack sums up the agents that share a rack name.
type Rack struct {
	ID     string        `json:"id"`
	State  MachineState  `json:"state" enum:"active,frozen,decommissioning,decommissioned,deactivated,unheard,dead"`
	Agents MachineCounts `json:"agents"`
	Tasks  int           `json:"tasks"`
	Total  Resources     `json:"total" doc:"Of its live agents."`
	Used   Resources     `json:"used" doc:"By Berth's tasks and reservations on its live agents."`
	Intent *Intent       `json:"intent,omitempty" doc:"It stays while the rack is dead."`
	Drain  *Drain        `json:"drain,omitempty"`
	Tag    string        `json:"tag,omitempty" doc:"Names the rack's intent, for if_match."`
}

// MachineCounts tallies agents or racks by state.
type MachineCounts struct {
	Total           int `json:"total"`
	Active          int `json:"active"`
	Frozen          int `json:"frozen"`
	Decommissioning int `json:"decommissioning"`
	Decommissioned  int `json:"decommissioned"`
	Deactivated     int `json:"deactivated"`
	Unheard         int `json:"unheard"`
	Dead            int `json:"dead"`
}

// Intent is what an operator, or a maintenance window, wants of a host or rack.
type Intent struct {
	Want           MachineVerb  `json:"want" enum:"freeze,decommission"`
	Scope          string       `json:"scope" enum:"host,rack,maintenance"`
	Actor          string       `json:"actor,omitempty"`
	Reason         string       `json:"reason,omitempty"`
	Since          time.Time    `json:"since,omitzero"`
	Deadline       time.Time    `json:"deadline,omitzero"`
	OnDeadline     OnDeadline   `json:"on_deadline,omitempty" enum:"fail,kill"`
	DeadlineActor  string       `json:"deadline_actor,omitempty" doc:"Who set the deadline, if that is not the actor."`
	ForgetWhenGone bool         `json:"forget_when_gone,omitempty"`
	Volumes        VolumePolicy `json:"volumes,omitempty" enum:"wait,stop,abandon" doc:"Absent unless the operator has named one."`
}

// Drain is the progress of a decommission.
type Drain struct {
	Moved     int       `json:"moved" doc:"Like killed, stopped and ended, it is zero for an agent that drains as part of its rack."`
	Killed    int       `json:"killed" doc:"Tasks that the deadline killed."`
	Stopped   int       `json:"stopped" doc:"Tasks that cannot move, and were stopped: those of system jobs, and those that stay with their volumes."`
	Ended     int       `json:"ended" doc:"Tasks that finished, failed, were lost, or were stopped for another cause."`
	Remaining int       `json:"remaining"`
	Blocked   []Blocker `json:"blocked"`
	// BlockedUnknown says that Blocked is empty because the leader was not heard.
	BlockedUnknown bool    `json:"blocked_unknown,omitempty"`
	Failed         bool    `json:"failed" doc:"The deadline passed with tasks left, and they stay."`
	Foreign        Foreign `json:"foreign"`
	Strays         Strays  `json:"strays"`
	Empty          bool    `json:"empty" doc:"No task of any framework is left."`
}

// Gone counts the tasks that have left, in whatever way.
func (d *Drain) Gone() int { return d.Moved + d.Killed + d.Stopped + d.Ended }

// Foreign describes other frameworks' tasks.
type Foreign struct {
	Counted bool     `json:"counted" doc:"Until this is set, count says nothing."`
	Count   int      `json:"count"`
	Names   []string `json:"names,omitempty" doc:"Of the first few, as FRAMEWORK/TASK."`
}

// Strays describes the tasks of Berth's framework that the store does not count as live. They are counted with Foreign.
type Strays struct {
	Count int      `json:"count"`
	Tasks []string `json:"tasks,omitempty" doc:"IDs of the first few."`
}

// Blocker is a job whose tasks keep a drain from ending.
type Blocker struct {
	Job string `json:"job"`
	Waiting
}

// MachineVerb is something to do to agents or racks, and the last part of its route.
type MachineVerb string

// The machine verbs.
const (
	Decommission MachineVerb = "decommission"
	Freeze       MachineVerb = "freeze"
	Activate     MachineVerb = "activate"
	Gone         MachineVerb = "gone"
	Forget       MachineVerb = "forget"
)

// OnDeadline is what happens to a drain that runs out of time.
type OnDeadline string

// The deadline actions.
const (
	FailAtDeadline OnDeadline = "fail"
	KillAtDeadline OnDeadline = "kill"
)

// MachineOptions is the optional body of an action on an agent or rack. All but the reason and if_match is for decommission alone.
type MachineOptions struct {
	Note
	IfMatch        string       `json:"if_match,omitempty" doc:"The tag that the agent or rack must still have."`
	Deadline       string       `json:"deadline,omitempty" example:"30m" doc:"How long the drain may take."`
	OnDeadline     OnDeadline   `json:"on_deadline,omitempty" enum:"fail,kill" doc:"Default fail."`
	ForgetWhenGone bool         `json:"forget_when_gone,omitempty" doc:"Forget it once it is empty and no longer registered."`
	Volumes        VolumePolicy `json:"volumes,omitempty" enum:"wait,stop,abandon" doc:"What becomes of instances with persistent volumes. Default: wait, or what a drain that is under way has."`
	DryRun         bool         `json:"dry_run,omitempty" doc:"The same as the query parameter."`
}

// MachineRequest is the body of an action on several agents and racks, which acts on all or on none.
type MachineRequest struct {
	Agents []string `json:"agents,omitempty" maxItems:"500" doc:"Host names or agent IDs."`
	Racks  []string `json:"racks,omitempty" maxItems:"500"`
	MachineOptions
}

// MachineOutcome is what an action on agents or racks did.
type MachineOutcome struct {
	Changed bool          `json:"changed"`
	Note    string        `json:"note,omitempty" doc:"A sentence that whoever asked should read."`
	Preview *DrainPreview `json:"preview,omitempty" doc:"Present for a dry run."`
}

// MachineResult answers a MachineRequest. What has been forgotten is left out.
type MachineResult struct {
	Agents []Agent `json:"agents"`
	Racks  []Rack  `json:"racks"`
	MachineOutcome
}

// AgentResult answers an action on one agent. One that has been forgotten has only its name, and is dead.
type AgentResult struct {
	Agent
	MachineOutcome
}

// RackResult answers an action on one rack. One that has been forgotten has only its ID, and is dead.
type RackResult struct {
	Rack
	MachineOutcome
}

// DrainPreview is what a decommission would do.
type DrainPreview struct {
	Fits            bool   `json:"fits"`
	Moving          int    `json:"moving" doc:"Tasks whose replacements fit."`
	Finishing       int    `json:"finishing" doc:"Batch tasks, which are left to end."`
	Stopping        int    `json:"stopping" doc:"Tasks that would stop and not move."`
	Abandoning      int    `json:"abandoning" doc:"Of those moving, the ones whose replacements would start on empty volumes."`
	Unfit           int    `json:"unfit"`
	Pinned          int    `json:"pinned" doc:"Of the unfit, the ones that stay with their persistent volumes."`
	KillsAtDeadline bool   `json:"kills_at_deadline,omitempty" doc:"Whatever has not moved or finished by the deadline would be killed, and not stay."`
	Moves           []Move `json:"moves"`
}

// Move is what a drain or a rebalance would do with one task.
type Move struct {
	Task     string   `json:"task"`
	Job      string   `json:"job"`
	FromHost string   `json:"from_host"`
	ToHost   string   `json:"to_host,omitempty"`
	ToRack   string   `json:"to_rack,omitempty"`
	Finishes bool     `json:"finishes,omitempty"`
	Stops    bool     `json:"stops,omitempty" doc:"It stops and does not move: it is a system job's, or stays with its volumes."`
	Abandons bool     `json:"abandons,omitempty" doc:"Its replacement starts on empty volumes."`
	Why      *Waiting `json:"why,omitempty" doc:"Present if its replacement would not fit."`
}
