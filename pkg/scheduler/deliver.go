package scheduler

import "github.com/berth-scheduler/berth/pkg/scheduler/protocol"

type (
	Event          = protocol.Event
	Stream         = protocol.Stream
	Subscribed     = protocol.Subscribed
	Disconnected   = protocol.Disconnected
	Offered        = protocol.Offered
	Offer          = protocol.Offer
	Rescinded      = protocol.Rescinded
	InverseOffered = protocol.InverseOffered
	AgentLost      = protocol.AgentLost
	Delivered      = protocol.Delivered
	Phase          = protocol.Phase
	Because        = protocol.Because
	Update         = protocol.Update
	Surveyed       = protocol.Surveyed
	SurveyedAgent  = protocol.SurveyedAgent
	Call           = protocol.Call
	Connect        = protocol.Connect
	Launch         = protocol.Launch
	Decline        = protocol.Decline
	Suppress       = protocol.Suppress
	Revive         = protocol.Revive
	TaskRef        = protocol.TaskRef
	Kill           = protocol.Kill
	Shutdown       = protocol.Shutdown
	Acknowledge    = protocol.Acknowledge
	Reconcile      = protocol.Reconcile
	AnswerInverse  = protocol.AnswerInverse
	Survey         = protocol.Survey
)

const (
	Staging        = protocol.Staging
	Starting       = protocol.Starting
	Running        = protocol.Running
	Killing        = protocol.Killing
	Unreachable    = protocol.Unreachable
	Unknown        = protocol.Unknown
	Finished       = protocol.Finished
	Failed         = protocol.Failed
	Invalid        = protocol.Invalid
	Killed         = protocol.Killed
	Dropped        = protocol.Dropped
	Gone           = protocol.Gone
	GoneByOperator = protocol.GoneByOperator
	Lost           = protocol.Lost
	Other          = protocol.Other
	Reconciliation = protocol.Reconciliation
	InvalidOffers  = protocol.InvalidOffers
	OutOfMemory    = protocol.OutOfMemory
	Preempted      = protocol.Preempted
	AgentFault     = protocol.AgentFault
)

// IsEvent lets a command stand among the core's inputs.
func (*Command) IsEvent() {}

func (c *Core) deliver(event Event) {
	switch e := event.(type) {
	case *Command:
		e.deliver(c)
	case Subscribed:
		c.onSubscribed(e)
	case Disconnected:
		c.onDisconnected(e)
	case Offered:
		c.onOffered(e)
	case Rescinded:
		c.onRescinded(e)
	case InverseOffered:
		c.onInverseOffered(e)
	case AgentLost:
		c.onAgentLost(e)
	case Delivered:
		c.onDelivered(e)
	case *Update:
		c.onUpdate(e)
	case Surveyed:
		c.onSurveyed(e)
	}
}
