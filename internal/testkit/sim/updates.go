package sim

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	resendAfter = 10 * time.Second
	// noReason leaves the reason out. Mesos's own zero is one that the model does not use.
	noReason pb.TaskStatus_Reason = 0
)

// status is one update of a task. The zero value is TASK_STARTING.
type status struct {
	state  pb.TaskState
	reason pb.TaskStatus_Reason
	health state.Health
	uuid   []byte
}

func (s status) event(task, agent string) *pb.SchedulerEvent {
	message := &pb.TaskStatus{TaskId: &pb.TaskID{Value: &task}, State: &s.state, Uuid: s.uuid}
	if agent != "" {
		message.AgentId = &pb.AgentID{Value: &agent}
	}
	if s.reason != noReason {
		message.Reason = &s.reason
	}
	if s.health != state.Unchecked {
		message.Healthy = new(s.health == state.Healthy)
	}
	return &pb.SchedulerEvent{Type: pb.SchedulerEvent_UPDATE.Enum(), Update: &pb.SchedulerEvent_Update{Status: message}}
}

// byAgent reports whether the task ended for what happened to its agent.
func (s status) byAgent() bool {
	return s.reason == pb.TaskStatus_REASON_AGENT_RESTARTED || s.reason == pb.TaskStatus_REASON_AGENT_DRAINING
}

// report queues an update behind those that wait for their acknowledgement.
func (p *process) report(s status) {
	s.uuid = strconv.AppendInt(nil, int64(p.nextSerial()), 10)
	p.log(p.agent.id, "notes", p.id, s)
	p.latest = s
	if p.unacknowledged = append(p.unacknowledged, s); len(p.unacknowledged) == 1 {
		p.resend()
	}
}

// resend sends the oldest update until it is acknowledged. While it cannot arrive, the model waits for a
// subscription or a registration instead, so that a long outage costs nothing.
func (p *process) resend() {
	p.events.Delete(p.resendTimer)
	if len(p.unacknowledged) > 0 && p.agent.connected() && p.master.subscriber != nil {
		p.forward()
		p.resendTimer = p.after(resendAfter, p.resend)
	} else if len(p.unacknowledged) > 0 && p.agent.connected() {
		p.forwarded = p.unacknowledged[0]
	}
}

func (p *process) forward() {
	if len(p.unacknowledged) == 0 || !p.agent.connected() || p.happens(updateLost) {
		return
	}
	p.forwarded = p.unacknowledged[0]
	if p.master.send(p.forwarded.event(p.id, p.agent.id)); p.happens(updateRepeated) {
		p.after(p.latency(), p.forward)
	}
}

func (p *process) acknowledge(uuid []byte) {
	if len(p.unacknowledged) == 0 || !bytes.Equal(p.unacknowledged[0].uuid, uuid) {
		return
	}
	p.unacknowledged = p.unacknowledged[1:]
	p.resend()
	switch {
	case len(p.unacknowledged) > 0:
	case p.ended:
		p.forget()
	case p.checksSuspended:
		p.checksSuspended = false
		p.checkAgain()
	}
}

func (p *process) forget() {
	p.forgotten = true
	if i := slices.Index(p.agent.tasks, p); i >= 0 {
		p.agent.tasks = slices.Delete(p.agent.tasks, i, i+1)
	}
}
