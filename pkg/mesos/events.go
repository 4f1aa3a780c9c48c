package mesos

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxText bounds a text from Mesos that is stored. A failed fetch puts the fetcher's whole log in its message.
const maxText = 1024

// decodeEvent returns an ERROR event as an error, since the master ends the stream after one.
func decodeEvent(record []byte, framework string) (*pb.SchedulerEvent, error) {
	event := &pb.SchedulerEvent{}
	if err := event.UnmarshalVT(record); err != nil {
		return nil, fmt.Errorf("an event of %d bytes is malformed: %w", len(record), err)
	}
	if event.GetType() != pb.SchedulerEvent_ERROR {
		return event, nil
	}
	text := event.GetError().GetMessage()
	if strings.Contains(text, "Framework has been removed") || strings.HasSuffix(text, "Framework removed") {
		return nil, fmt.Errorf("%w (%s), by a teardown or after its failover timeout, and has killed its tasks. "+
			"Mesos never takes the ID back: start Berth on an empty etcd prefix and submit the jobs again", ErrRemoved, framework)
	}
	if strings.Contains(text, "Changing framework's principal") {
		return nil, errors.New("the master knows this framework under another principal; " + principalAdvice)
	}
	return nil, fmt.Errorf("the master says %q", clip(cutQuotes(text)))
}

// translator turns the events of one stream into the core's.
type translator struct {
	config            *Config
	framework, scheme string
	origins           origins
	emit              func(protocol.Event)
	emitUpdate        func(*protocol.Update, *pb.TaskStatus)
	// decline hands back an offer that cannot be read, which would otherwise stay held.
	decline func(offer string)
}

// translate emits what is sound in an event, and returns an error for what is not.
func (t *translator) translate(event *pb.SchedulerEvent) error {
	switch event.GetType() {
	case pb.SchedulerEvent_OFFERS:
		return t.offers(event.GetOffers().GetOffers())
	case pb.SchedulerEvent_UPDATE:
		update, err := readUpdate(event.GetUpdate().GetStatus())
		if err != nil {
			return err
		}
		update.Message = t.config.censorStatus(update.Message, event.Update.Status)
		t.emitUpdate(update, event.Update.Status)
	case pb.SchedulerEvent_RESCIND:
		if event.Rescind == nil {
			return errors.New("it names no offer")
		}
		t.emit(protocol.Rescinded{Offer: event.Rescind.GetOfferId().GetValue()})
	case pb.SchedulerEvent_INVERSE_OFFERS:
		for _, o := range event.GetInverseOffers().GetInverseOffers() {
			t.emit(protocol.InverseOffered{ID: o.GetId().GetValue(), Agent: o.GetAgentId().GetValue(), Window: window(o.GetUnavailability())})
		}
	case pb.SchedulerEvent_FAILURE:
		failure := event.GetFailure()
		if failure.GetAgentId().GetValue() == "" {
			return errors.New("it names no agent")
		}
		if failure.ExecutorId == nil { // an executor's tasks get updates of their own
			t.emit(protocol.AgentLost{Agent: failure.AgentId.GetValue()})
		}
	}
	return nil
}

func (t *translator) offers(offers []*pb.Offer) error {
	offered := protocol.Offered{Offers: make([]protocol.Offer, 0, len(offers))}
	var problems []error
	for _, o := range offers {
		offer, err := t.offer(o)
		if err != nil {
			problems = append(problems, fmt.Errorf("offer %q of host %q: %w", o.GetId().GetValue(), o.GetHostname(), err))
			t.decline(o.GetId().GetValue())
			continue
		}
		offered.Offers = append(offered.Offers, offer)
	}
	if len(offered.Offers) > 0 {
		t.emit(offered)
	}
	return errors.Join(problems...)
}

func (t *translator) offer(o *pb.Offer) (protocol.Offer, error) {
	address := o.GetUrl().GetAddress()
	at := endpoint{t.scheme, address.GetIp(), strconv.Itoa(int(address.GetPort()))}
	agent, err := t.config.describe(o.GetAgentId().GetValue(), o.GetHostname(), o.GetAttributes(), at)
	if err != nil {
		return protocol.Offer{}, err
	}
	agent.Maintenance = window(o.GetUnavailability())
	pool := make(resource.Pool, 0, len(o.Resources))
	var held holdings
	for _, r := range o.Resources {
		part, usable, err := readPart(r)
		if usable {
			part.Origin, err = t.origins.take(r)
			pool = append(pool, part)
		} else {
			held.add(r, t.framework)
		}
		if err != nil {
			return protocol.Offer{}, err
		}
	}
	role := t.config.Roles[0]
	if o.AllocationInfo != nil {
		role = o.AllocationInfo.GetRole()
	}
	// A role is offered its ancestors' reservations too, but only their own role can add to them.
	reserved := slices.DeleteFunc(held.reserved, func(r state.Reserved) bool { return r.Role != role && slices.Contains(t.config.Roles, r.Role) })
	offer := placement.Offer{ID: o.GetId().GetValue(), Agent: agent.ID, Role: role, Pool: pool, Disks: held.disks, Reserved: reserved}
	return protocol.Offer{Offer: offer, From: agent}, nil
}

var phases = map[pb.TaskState]protocol.Phase{
	pb.TaskState_TASK_STAGING:          protocol.Staging,
	pb.TaskState_TASK_STARTING:         protocol.Starting,
	pb.TaskState_TASK_RUNNING:          protocol.Running,
	pb.TaskState_TASK_KILLING:          protocol.Killing,
	pb.TaskState_TASK_UNREACHABLE:      protocol.Unreachable,
	pb.TaskState_TASK_UNKNOWN:          protocol.Unknown,
	pb.TaskState_TASK_FINISHED:         protocol.Finished,
	pb.TaskState_TASK_FAILED:           protocol.Failed,
	pb.TaskState_TASK_ERROR:            protocol.Invalid,
	pb.TaskState_TASK_KILLED:           protocol.Killed,
	pb.TaskState_TASK_DROPPED:          protocol.Dropped,
	pb.TaskState_TASK_GONE:             protocol.Gone,
	pb.TaskState_TASK_GONE_BY_OPERATOR: protocol.GoneByOperator,
	pb.TaskState_TASK_LOST:             protocol.Lost,
}

func ended(s pb.TaskState) bool { return phases[s] >= protocol.Finished }

var reasons = map[pb.TaskStatus_Reason]protocol.Because{
	pb.TaskStatus_REASON_RECONCILIATION:                  protocol.Reconciliation,
	pb.TaskStatus_REASON_INVALID_OFFERS:                  protocol.InvalidOffers,
	pb.TaskStatus_REASON_CONTAINER_LIMITATION_MEMORY:     protocol.OutOfMemory,
	pb.TaskStatus_REASON_CONTAINER_PREEMPTED:             protocol.Preempted,
	pb.TaskStatus_REASON_AGENT_DISCONNECTED:              protocol.AgentFault,
	pb.TaskStatus_REASON_AGENT_DRAINING:                  protocol.AgentFault,
	pb.TaskStatus_REASON_AGENT_REMOVED:                   protocol.AgentFault,
	pb.TaskStatus_REASON_AGENT_REMOVED_BY_OPERATOR:       protocol.AgentFault,
	pb.TaskStatus_REASON_AGENT_RESTARTED:                 protocol.AgentFault,
	pb.TaskStatus_REASON_AGENT_UNKNOWN:                   protocol.AgentFault,
	pb.TaskStatus_REASON_EXECUTOR_REREGISTRATION_TIMEOUT: protocol.AgentFault,
}

func readUpdate(status *pb.TaskStatus) (*protocol.Update, error) {
	task := status.GetTaskId().GetValue()
	if task == "" {
		return nil, errors.New("it names no task")
	}
	phase, known := phases[status.GetState()]
	if !known {
		return nil, fmt.Errorf("task %q is in the unknown state %d", task, status.GetState())
	}
	update := &protocol.Update{Task: task, Agent: status.GetAgentId().GetValue(), Phase: phase, Message: cutQuotes(status.GetMessage())}
	if status.Reason != nil {
		update.Because = reasons[*status.Reason]
	}
	if status.Healthy != nil {
		update.Health = state.Unhealthy
		if *status.Healthy {
			update.Health = state.Healthy
		}
	}
	if len(status.Uuid) > 0 {
		update.UUID = status.Uuid
	}
	if lostInReboot(status) {
		update.Because = protocol.AgentFault
		update.Message = "its agent came back without it, as after a reboot (" + update.Message + ")"
	}
	explainFailure(update)
	return update, nil
}

// lostInReboot recognizes an agent that has recovered a task from its checkpoints and found no trace of its container.
// No reason marks that. A plain "Executor terminated" does not count: the task may have ended its executor itself.
func lostInReboot(status *pb.TaskStatus) bool {
	return status.GetState() == pb.TaskState_TASK_FAILED && status.GetSource() == pb.TaskStatus_SOURCE_AGENT &&
		status.GetReason() == pb.TaskStatus_REASON_EXECUTOR_TERMINATED &&
		status.GetMessage() == "Abnormal executor termination: unknown container"
}

// clip keeps both ends of a long text, since a cause stands at either.
func clip(text string) string { return clipTo(text, maxText) }

func clipTo(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit/2] + " ... " + text[len(text)-limit/2:]
	}
	return validText(text)
}

// validText makes a text survive being stored as JSON unchanged.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
