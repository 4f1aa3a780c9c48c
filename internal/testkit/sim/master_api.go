package sim

import (
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// answer is the master's operator API. A question that it does not model gets an empty list.
func (m *master) answer(question pb.MasterCall_Type) (*pb.MasterResponse, error) {
	if m.down() {
		return nil, errNoMaster
	}
	answer := &pb.MasterResponse{Type: pb.MasterResponse_Type(pb.MasterResponse_Type_value[question.String()]).Enum()}
	switch question {
	case pb.MasterCall_GET_AGENTS:
		answer.GetAgents = m.listAgents()
	case pb.MasterCall_GET_TASKS:
		answer.GetTasks = m.listTasks()
	case pb.MasterCall_GET_MAINTENANCE_SCHEDULE:
		answer.GetMaintenanceSchedule = &pb.MasterResponse_GetMaintenanceSchedule{Schedule: m.schedule()}
	case pb.MasterCall_GET_FRAMEWORKS:
		answer.GetFrameworks = &pb.MasterResponse_GetFrameworks{}
		if m.framework != nil {
			answer.GetFrameworks.Frameworks = []*pb.MasterResponse_GetFrameworks_Framework{{FrameworkInfo: m.framework}}
		}
	}
	return answer, nil
}

func (m *master) listAgents() *pb.MasterResponse_GetAgents {
	list := &pb.MasterResponse_GetAgents{}
	for _, a := range m.agents {
		switch a.state {
		case recovered:
			list.RecoveredAgents = append(list.RecoveredAgents, a.info)
		case registered:
			list.Agents = append(list.Agents, &pb.MasterResponse_GetAgents_Agent{
				AgentInfo: a.info, Pid: new("slave(1)@" + a.host.ip + ":5051"), Active: new(!a.inactive), Deactivated: new(a.draining),
				TotalResources: m.holdingMessages(a.host.total, nil), AllocatedResources: m.holdingMessages(a.used, allocation),
			})
		}
	}
	return list
}

func (m *master) listTasks() *pb.MasterResponse_GetTasks {
	list := &pb.MasterResponse_GetTasks{}
	for _, a := range m.agents {
		for _, p := range a.tasks {
			if m.listed(p.id) == p {
				list.Tasks = append(list.Tasks, &pb.Task{
					Name: p.info.Name, TaskId: p.info.TaskId, FrameworkId: m.framework.Id, AgentId: a.info.Id, State: new(p.forwarded.state),
					Resources: p.info.Resources, Labels: p.info.Labels, Discovery: p.info.Discovery, HealthCheck: p.info.HealthCheck,
				})
			}
		}
	}
	return list
}

func (m *master) schedule() *pb.MaintenanceSchedule {
	schedule := &pb.MaintenanceSchedule{}
	for _, h := range m.hosts {
		if h.window != nil {
			schedule.Windows = append(schedule.Windows, &pb.MaintenanceWindow{MachineIds: []*pb.MachineID{{Hostname: &h.name, Ip: &h.ip}}, Unavailability: h.window})
		}
	}
	return schedule
}
