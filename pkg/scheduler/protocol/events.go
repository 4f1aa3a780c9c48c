// Package protocol holds what the core hears from Mesos and says to it, free of any wire format.
package protocol

import (
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Event is an input of the core: news from Mesos, or a command.
type Event interface{ IsEvent() }

func (Subscribed) IsEvent()     {}
func (Disconnected) IsEvent()   {}
func (Offered) IsEvent()        {}
func (Rescinded) IsEvent()      {}
func (InverseOffered) IsEvent() {}
func (AgentLost) IsEvent()      {}
func (Delivered) IsEvent()      {}
func (*Update) IsEvent()        {}
func (Surveyed) IsEvent()       {}

// Stream numbers the subscriptions of one leader, from 1. Zero is none.
type Stream uint64

// Subscribed opens a stream. The Mesos events that follow belong to it.
type Subscribed struct{ Stream Stream }

// Disconnected ends the stream, and with it every offer.
type Disconnected struct{ Cause string }

// Offered brings offers.
type Offered struct{ Offers []Offer }

// Offer is an offer with what it tells of its agent: everything up to Attributes, and Maintenance.
type Offer struct {
	placement.Offer
	From state.Agent
}

// Rescinded takes an offer back.
type Rescinded struct{ Offer string }

// InverseOffered asks Berth to leave an agent for maintenance.
type InverseOffered struct {
	ID     string
	Agent  string
	Window state.Window
}

// AgentLost says that the master has lost an agent.
type AgentLost struct{ Agent string }

// Delivered says that the master has answered a Launch, so that no later call can overtake it.
// A Launch with any other end must end the stream.
type Delivered struct{ Tasks []state.TaskID }

// Phase is a task's state in Mesos.
type Phase uint8

// The phases.
const (
	Staging Phase = iota
	Starting
	Running
	Killing
	Unreachable
	Unknown
	Finished
	Failed
	Invalid // TASK_ERROR, or a launch that could not be put together
	Killed
	Dropped
	Gone
	GoneByOperator
	Lost
)

// Ended reports whether the phase is final.
func (p Phase) Ended() bool { return p >= Finished }

// Alive reports whether the phase shows that the task's process may run, on an agent that Mesos can reach.
func (p Phase) Alive() bool { return p <= Killing }

// Because holds those reasons of an update that change what Berth does.
type Because uint8

// The reasons.
const (
	Other          Because = iota
	Reconciliation         // an answer to Reconcile or Kill
	InvalidOffers
	OutOfMemory
	Preempted
	AgentFault // the agent was removed, restarted, drained or disconnected
)

// Update is the status of a task's main process, or of one of its sidecars.
type Update struct {
	Task    string
	Agent   string
	Phase   Phase
	Because Because
	Message string
	Health  state.Health // Unchecked if the update says nothing of it
	UUID    []byte       // nil if it needs no acknowledgement
}

// Surveyed is the master's list of agents.
type Surveyed struct {
	Agents []SurveyedAgent
	// Recovered are the IDs of agents that a new master knows of and has not heard from.
	Recovered []string
	// WithTasks says that other frameworks' tasks were counted.
	WithTasks bool
	// WithOwn says that Berth's own tasks were listed: the live ones with their agents, and those that the master remembers as Finished.
	WithOwn  bool
	Finished []OwnTask
	// Quotas holds the limit of each of the framework's roles that has one.
	Quotas []placement.Quota
	// Round is that of the Survey that asked.
	Round uint64
}

// SurveyedAgent is a registered agent, with every field but Liveness and Since.
type SurveyedAgent struct {
	state.Agent
	// Total includes what Berth has reserved, with its volumes on the root disk. Allocated is the share of it that any framework uses, without those volumes.
	Allocated resource.Amounts
	Reserved  []state.Reserved // by Berth's framework
	Own       []OwnTask
}

// OwnTask is the master's record of a task of Berth's framework, with its sidecars counted in.
type OwnTask struct {
	TaskRef
	ID          state.TaskID // zero if Berth did not name it
	Fingerprint string
	Need        resource.Amounts
	Ports       []uint16 // on the host, in the spec's order
	Checked     bool     // it has a health check
	Reservation uint32   // as in state.Task
}
