package mesos

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// machine is how a maintenance schedule names an agent. Mesos needs both parts to match.
type machine struct{ host, ip string }

// survey lists the master's agents.
func (c *Config) survey(ask Ask, framework, scheme string) (protocol.Surveyed, error) {
	list, err := listAgents(ask)
	if err != nil {
		return protocol.Surveyed{}, err
	}
	return c.readAgents(list, framework, scheme)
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

func (c *Config) readAgents(list agentList, framework, scheme string) (surveyed protocol.Surveyed, err error) {
	for _, listed := range list.GetAgents() {
		agent, err := c.surveyedAgent(listed, framework, scheme, list.remote(listed))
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
func (c *Config) surveyedAgent(listed *pb.MasterResponse_GetAgents_Agent, framework, scheme string, remote bool) (protocol.SurveyedAgent, error) {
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
	total, held, err := c.usable(listed.GetTotalResources(), framework)
	if err != nil {
		return agent, err
	}
	agent.Total, agent.Revocable, agent.Ports = total.Amounts(false), total.Amounts(true), total.PortSet()
	agent.Reserved, agent.Disks = held.reserved, held.disks
	for i := range held.reserved {
		amounts, disks := held.reserved[i].Footprint()
		agent.Total, agent.Disks = agent.Total.Plus(amounts), agent.Disks.Plus(disks...)
	}
	// The master's order changes as it splits and joins resources, and the record must not.
	slices.SortFunc(agent.Disks, func(a, b resource.DiskSpace) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Root, b.Root))
	})
	allocated, held, err := c.usable(listed.GetAllocatedResources(), framework)
	agent.Allocated = allocated.Amounts(false)
	for _, r := range held.reserved {
		agent.Allocated = agent.Allocated.Plus(r.Amounts)
	}
	return agent, err
}

// usable returns the parts that the framework's roles can be offered, and apart from those its disks and reservations.
func (c *Config) usable(resources []*pb.Resource, framework string) (pool resource.Pool, held holdings, err error) {
	for _, r := range resources {
		part, usable, err := readPart(r)
		if err != nil {
			return nil, held, err
		}
		if !usable {
			held.add(r, framework)
		} else if c.mayUse(reservedFor(r)) {
			pool = append(pool, part)
		}
	}
	return pool, held, nil
}

// mayUse reports whether a reservation is offered to one of the roles. A role is offered its ancestors' reservations.
func (c *Config) mayUse(owner string) bool {
	return owner == anyRole || slices.ContainsFunc(c.Roles, func(role string) bool {
		return role == owner || strings.HasPrefix(role, owner+"/")
	})
}
