package sim

import (
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

// operation is a conversion, the launch of one task, or that of a task group.
type operation struct {
	conversion
	launches []launch
}

// launch is one Mesos task of an ACCEPT.
type launch struct {
	id, main, sidecar string
	info              *pb.TaskInfo
	executor          *pb.ExecutorInfo // nil for a command task
	holdings
}

// readOperations returns the operations of an ACCEPT, and checks them against its offers.
func (m *master) readOperations(call *pb.SchedulerCall_Accept) (operations []operation) {
	read := func(info *pb.TaskInfo, executor *pb.ExecutorInfo) launch {
		main, sidecar := state.CutMember(info.TaskId.GetValue())
		return launch{info.TaskId.GetValue(), main, sidecar, info, executor, m.readHoldings(info.Resources)}
	}
	for _, message := range call.Operations {
		if c, ok := m.readConversion(message); ok {
			operations = append(operations, operation{conversion: c})
		}
		for _, info := range message.GetLaunch().GetTaskInfos() {
			operations = append(operations, operation{launches: []launch{read(info, info.Executor)}})
		}
		var group []launch
		for _, info := range message.GetLaunchGroup().GetTaskGroup().GetTasks() {
			group = append(group, read(info, message.LaunchGroup.Executor))
		}
		if group != nil {
			operations = append(operations, operation{launches: group})
		}
	}
	m.checker.checkAccept(call.OfferIds, operations)
	return operations
}

// accept uses the offers up even if the launch is then lost or dropped. A conversion that fails does so in silence.
func (m *master) accept(call *pb.SchedulerCall_Accept, operations []operation) {
	valid, a := true, m.offers[call.OfferIds[0].GetValue()].agent
	var left holdings
	for _, id := range call.OfferIds {
		left.add(m.offers[id.GetValue()].holdings)
		valid = m.useUp(id) != nil && valid
	}
	if m.happens(callLost) {
		return
	}
	for _, o := range operations {
		if o.launches != nil {
			m.launch(a, o.launches, &left, valid)
		} else if valid && left.covers(o.from) && !m.happens(operationFails) {
			left.take(o.from)
			left.add(o.to)
			a.convert(o.conversion)
		}
	}
}

func (m *master) launch(a *agent, launches []launch, left *holdings, valid bool) {
	var asked holdings
	if e := launches[0].executor; e != nil && a.findExecutor(e.ExecutorId.GetValue()) == nil {
		asked.reserved = m.readReserved(e.Resources)
	}
	for _, l := range launches {
		asked.add(l.holdings)
	}
	refusal := status{state: pb.TaskState_TASK_ERROR, reason: pb.TaskStatus_REASON_TASK_INVALID}
	switch {
	case !valid || m.now < m.dropsUntil:
		m.coverage["launches dropped"]++
		m.checker.noteDropped(launches[0].main)
		refusal = status{state: pb.TaskState_TASK_DROPPED, reason: pb.TaskStatus_REASON_INVALID_OFFERS}
	case !left.covers(asked):
		m.checker.noteRefused(launches)
	default:
		left.take(asked)
		for _, l := range launches {
			a.launch(l)
		}
		return
	}
	for _, l := range launches {
		m.sendOnce(refusal.event(l.id, a.id))
	}
}
