package mesos

import (
	"fmt"
	"net"
	"slices"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxForeignNames is how many of other frameworks' tasks are named for each agent.
const maxForeignNames = 10

// machine is how a maintenance schedule names an agent. Mesos needs both parts to match.
type machine struct{ host, ip string }

// survey lists the master's agents.
func (c *Config) survey(ask Ask, scheme string) (protocol.Surveyed, error) {
	list, err := listAgents(ask)
	if err != nil {
		return protocol.Surveyed{}, err
	}
	return c.readAgents(list, scheme)
}

// agentList is what a master says of its agents.
type agentList struct {
	*pb.MasterResponse_GetAgents
	windows map[machine]state.Window
	region  string // the master's own; asked for only if an agent has one
}

func listAgents(ask Ask) (list agentList, err error) {
	if list.windows, err = maintenance(ask); err != nil {
		return list, err
	}
	answer, err := ask(pb.MasterCall_GET_AGENTS)
	if list.MasterResponse_GetAgents = answer.GetGetAgents(); slices.ContainsFunc(list.GetAgents(), list.remote) {
		answer, err = ask(pb.MasterCall_GET_MASTER)
		list.region = region(answer.GetGetMaster().GetMasterInfo().GetDomain())
	}
	return list, err
}

func region(domain *pb.DomainInfo) string { return domain.GetFaultDomain().GetRegion().GetName() }

// remote reports whether the agent is in another region than the master. Mesos offers such an agent only to frameworks
// that are REGION_AWARE. Berth is not, since any task could then land far from its data.
func (l agentList) remote(agent *pb.MasterResponse_GetAgents_Agent) bool {
	own := region(agent.GetAgentInfo().GetDomain())
	return own != "" && own != l.region
}

func (c *Config) readAgents(list agentList, scheme string) (surveyed protocol.Surveyed, err error) {
	for _, listed := range list.GetAgents() {
		agent, err := c.surveyedAgent(listed, scheme, list.remote(listed))
		if err != nil {
			return protocol.Surveyed{}, fmt.Errorf("agent %q: %w", listed.GetAgentInfo().GetHostname(), err)
		}
		agent.Maintenance = list.windows[machine{strings.ToLower(agent.Host), agent.IP}]
		surveyed.Agents = append(surveyed.Agents, agent)
	}
	for _, info := range list.GetRecoveredAgents() {
		surveyed.Recovered = append(surveyed.Recovered, info.GetId().GetValue())
	}
	return surveyed, nil
}

func maintenance(ask Ask) (map[machine]state.Window, error) {
	answer, err := ask(pb.MasterCall_GET_MAINTENANCE_SCHEDULE)
	windows := map[machine]state.Window{}
	for _, w := range answer.GetGetMaintenanceSchedule().GetSchedule().GetWindows() {
		for _, id := range w.GetMachineIds() {
			windows[machine{strings.ToLower(id.GetHostname()), id.GetIp()}] = window(w.GetUnavailability())
		}
	}
	return windows, err
}

// surveyedAgent counts only the resources that Berth can be offered, which on a remote agent are none.
func (c *Config) surveyedAgent(listed *pb.MasterResponse_GetAgents_Agent, scheme string, remote bool) (protocol.SurveyedAgent, error) {
	info := listed.GetAgentInfo()
	_, address, _ := strings.Cut(listed.GetPid(), "@")
	ip, port, _ := net.SplitHostPort(address) // without an address the agent still runs tasks
	described, err := c.describe(info.GetId().GetValue(), info.GetHostname(), info.GetAttributes(), endpoint{scheme, ip, port})
	if err != nil {
		return protocol.SurveyedAgent{}, err
	}
	agent := protocol.SurveyedAgent{Agent: described}
	agent.Deactivated = listed.GetDeactivated() || listed.GetDrainInfo() != nil
	if remote {
		return agent, nil
	}
	total, err := c.usable(listed.GetTotalResources())
	if err != nil {
		return agent, err
	}
	agent.Total, agent.Revocable, agent.Ports = total.Amounts(false), total.Amounts(true), total.PortSet()
	allocated, err := c.usable(listed.GetAllocatedResources())
	agent.Allocated = allocated.Amounts(false)
	return agent, err
}

// usable returns the parts that the framework's roles can be offered.
func (c *Config) usable(resources []*pb.Resource) (pool resource.Pool, err error) {
	for _, r := range resources {
		part, usable, err := readPart(r)
		if err != nil {
			return nil, err
		}
		if usable && c.mayUse(reservedFor(r)) {
			pool = append(pool, part)
		}
	}
	return pool, nil
}

// mayUse reports whether a reservation is offered to one of the roles. A role is offered its ancestors' reservations.
func (c *Config) mayUse(owner string) bool {
	return owner == anyRole || slices.ContainsFunc(c.Roles, func(role string) bool {
		return role == owner || strings.HasPrefix(role, owner+"/")
	})
}

// surveyTasks adds what was asked for of the master's task list. Self is this framework's ID.
func surveyTasks(ask Ask, self string, asked protocol.Survey, surveyed *protocol.Surveyed) error {
	var others map[string]*pb.FrameworkInfo
	if asked.WithTasks {
		all, err := frameworks(ask)
		if err != nil {
			return err
		}
		others = all
		delete(others, self)
	}
	if len(others) == 0 && !asked.WithOwn {
		return nil // the task list is the master's dearest answer
	}
	tasks, messages, err := tasksOf(ask)
	foreign, own := map[string][]string{}, map[string][]protocol.OwnTask{}
	for i, t := range tasks {
		switch {
		case t.Framework == self && asked.WithOwn && t.State == pb.TaskState_TASK_FINISHED.String():
			surveyed.Finished = append(surveyed.Finished, t.own(messages[i]))
		case t.Ended:
		case t.Framework != self && asked.WithTasks:
			foreign[t.Agent] = append(foreign[t.Agent], clip(others[t.Framework].GetName()+"/"+t.Name))
		case t.Framework == self && asked.WithOwn:
			own[t.Agent] = append(own[t.Agent], t.own(messages[i]))
		}
	}
	for i := range surveyed.Agents {
		agent := &surveyed.Agents[i]
		agent.Own = own[agent.ID]
		if names := foreign[agent.ID]; len(names) > 0 {
			slices.Sort(names) // so that the same tasks give the same record
			agent.Foreign = state.Foreign{Count: len(names), Names: slices.Clone(names[:min(len(names), maxForeignNames)])}
		}
	}
	return err
}

func (t *Task) own(listed *pb.Task) protocol.OwnTask {
	own := protocol.OwnTask{
		TaskRef: protocol.TaskRef{Task: clip(t.ID), Agent: t.Agent}, Ports: t.Ports,
		Fingerprint: fingerprintOf(listed.GetLabels()), Checked: listed.GetHealthCheck() != nil,
	}
	if id, err := state.ParseTaskID(t.ID); err == nil {
		own.ID = id
	}
	var pool resource.Pool
	for _, r := range listed.GetResources() {
		if part, usable, _ := readPart(r); usable { // a malformed part is not usable
			pool = append(pool, part)
		}
	}
	own.Need = pool.Amounts(false).Plus(pool.Amounts(true))
	return own
}
