package mesos

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// inverseOfferFilter spaces out inverse offers, which the master repeats however they are answered.
const inverseOfferFilter = time.Minute

// encoder turns one batch of the core's calls into messages. What it remembers, secrets included, ends with the batch.
type encoder struct {
	config    *Config
	framework *pb.FrameworkID
	// reject is told of each task that cannot be put together.
	reject func(*state.Task, error)

	blueprints map[*job.Stage]*blueprint
	claims     claims
}

func (e *encoder) encode(call protocol.Call) *pb.SchedulerCall {
	out := &pb.SchedulerCall{FrameworkId: e.framework}
	switch call := call.(type) {
	case protocol.Launch:
		return e.accept(call.Offers, e.operations(&call))
	case protocol.Release:
		var operations []*pb.Operation
		for i := range call.Reserved {
			operations = append(operations, e.reservation(&call.Reserved[i]).release()...)
		}
		return e.accept([]string{call.Offer}, operations)
	case protocol.Decline:
		out.Type = pb.SchedulerCall_DECLINE.Enum()
		out.Decline = &pb.SchedulerCall_Decline{OfferIds: offerIDs(call.Offers...), Filters: filter(call.Refuse)}
	case protocol.Suppress:
		out.Type = pb.SchedulerCall_SUPPRESS.Enum()
	case protocol.Revive:
		out.Type = pb.SchedulerCall_REVIVE.Enum()
	case protocol.Kill:
		out.Type = pb.SchedulerCall_KILL.Enum()
		out.Kill = &pb.SchedulerCall_Kill{TaskId: taskID(call.Task), AgentId: agentID(call.Agent)}
	case protocol.Shutdown:
		out.Type = pb.SchedulerCall_SHUTDOWN.Enum()
		out.Shutdown = &pb.SchedulerCall_Shutdown{ExecutorId: &pb.ExecutorID{Value: &call.Executor}, AgentId: &pb.AgentID{Value: &call.Agent}}
	case protocol.Acknowledge:
		out.Type = pb.SchedulerCall_ACKNOWLEDGE.Enum()
		out.Acknowledge = &pb.SchedulerCall_Acknowledge{TaskId: taskID(call.Task), AgentId: &pb.AgentID{Value: new(call.Agent)}, Uuid: call.UUID}
	case protocol.Reconcile:
		out.Type, out.Reconcile = pb.SchedulerCall_RECONCILE.Enum(), &pb.SchedulerCall_Reconcile{}
		for _, ref := range call.Tasks {
			out.Reconcile.Tasks = append(out.Reconcile.Tasks, &pb.SchedulerCall_Reconcile_Task{TaskId: taskID(ref.Task), AgentId: agentID(ref.Agent)})
		}
	case protocol.AnswerInverse:
		answerInverse(out, call)
	default:
		panic(fmt.Sprintf("mesos: %T is not a call of the scheduler API", call))
	}
	return out
}

func (e *encoder) accept(offers []string, operations []*pb.Operation) *pb.SchedulerCall {
	if len(operations) == 0 {
		return e.encode(protocol.Decline{Offers: offers})
	}
	return &pb.SchedulerCall{
		FrameworkId: e.framework, Type: pb.SchedulerCall_ACCEPT.Enum(),
		Accept: &pb.SchedulerCall_Accept{OfferIds: offerIDs(offers...), Operations: operations, Filters: filter(0)},
	}
}

func answerInverse(out *pb.SchedulerCall, answer protocol.AnswerInverse) {
	ids, filters := offerIDs(answer.ID), filter(inverseOfferFilter)
	if answer.Accept {
		out.Type = pb.SchedulerCall_ACCEPT_INVERSE_OFFERS.Enum()
		out.AcceptInverseOffers = &pb.SchedulerCall_AcceptInverseOffers{InverseOfferIds: ids, Filters: filters}
	} else {
		out.Type = pb.SchedulerCall_DECLINE_INVERSE_OFFERS.Enum()
		out.DeclineInverseOffers = &pb.SchedulerCall_DeclineInverseOffers{InverseOfferIds: ids, Filters: filters}
	}
}

func filter(refuse time.Duration) *pb.Filters {
	return &pb.Filters{RefuseSeconds: new(refuse.Seconds())}
}

func offerIDs(ids ...string) []*pb.OfferID {
	out := make([]*pb.OfferID, len(ids))
	for i := range ids {
		out[i] = &pb.OfferID{Value: &ids[i]}
	}
	return out
}

func taskID(id string) *pb.TaskID { return &pb.TaskID{Value: &id} }

// agentID leaves an unknown agent out, because Mesos ignores a kill that names the wrong one.
func agentID(id string) *pb.AgentID {
	if id == "" {
		return nil
	}
	return &pb.AgentID{Value: &id}
}
