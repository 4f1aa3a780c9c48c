package mesos

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxForeignNames is how many of other frameworks' tasks are named for each agent.
const maxForeignNames = 10

// machine is how a maintenance schedule names an agent. Mesos needs both parts to match.
type machine struct{ host, ip string }

// survey lists the master's agents.
func (c *Client) survey(ctx context.Context, master url.URL) (scheduler.Surveyed, error) {
	var surveyed scheduler.Surveyed
	windows, err := c.maintenance(ctx, master)
	if err != nil {
		return surveyed, err
	}
	answer, err := c.askMaster(ctx, master, pb.MasterCall_GET_AGENTS)
	if err != nil {
		return surveyed, err
	}
	for _, listed := range answer.GetGetAgents().GetAgents() {
		agent, err := c.config.surveyedAgent(listed, master.Scheme)
		if err != nil {
			return scheduler.Surveyed{}, fmt.Errorf("agent %q: %w", listed.GetAgentInfo().GetHostname(), err)
		}
		agent.Maintenance = windows[machine{strings.ToLower(agent.Host), agent.IP}]
		surveyed.Agents = append(surveyed.Agents, agent)
	}
	for _, info := range answer.GetGetAgents().GetRecoveredAgents() {
		surveyed.Recovered = append(surveyed.Recovered, info.GetId().GetValue())
	}
	return surveyed, nil
}

func (c *Client) maintenance(ctx context.Context, master url.URL) (map[machine]state.Window, error) {
	answer, err := c.askMaster(ctx, master, pb.MasterCall_GET_MAINTENANCE_SCHEDULE)
	windows := map[machine]state.Window{}
	for _, w := range answer.GetGetMaintenanceSchedule().GetSchedule().GetWindows() {
		for _, id := range w.GetMachineIds() {
			windows[machine{strings.ToLower(id.GetHostname()), id.GetIp()}] = window(w.GetUnavailability())
		}
	}
	return windows, err
}

func (c *Config) surveyedAgent(listed *pb.MasterResponse_GetAgents_Agent, scheme string) (scheduler.SurveyedAgent, error) {
	info := listed.GetAgentInfo()
	_, address, _ := strings.Cut(listed.GetPid(), "@")
	ip, port, _ := net.SplitHostPort(address) // without an address the agent still runs tasks
	described, err := c.describe(info.GetId().GetValue(), info.GetHostname(), info.GetAttributes(), endpoint{scheme, ip, port})
	if err != nil {
		return scheduler.SurveyedAgent{}, err
	}
	agent := scheduler.SurveyedAgent{Agent: described}
	agent.Deactivated = listed.GetDeactivated() || listed.GetDrainInfo() != nil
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

// countForeign fills in the tasks that frameworks other than self have on each agent.
func (c *Client) countForeign(ctx context.Context, master url.URL, self string, agents []scheduler.SurveyedAgent) error {
	answer, err := c.askMaster(ctx, master, pb.MasterCall_GET_FRAMEWORKS)
	others := map[string]string{}
	for _, framework := range answer.GetGetFrameworks().GetFrameworks() {
		others[framework.GetFrameworkInfo().GetId().GetValue()] = framework.GetFrameworkInfo().GetName()
	}
	delete(others, self)
	if err != nil || len(others) == 0 {
		return err // the task list is the master's dearest answer
	}
	tasks, err := c.tasksOf(ctx, master)
	names := map[string][]string{}
	for _, t := range tasks {
		if t.Framework != self && !t.Ended {
			names[t.Agent] = append(names[t.Agent], clip(others[t.Framework]+"/"+t.Name))
		}
	}
	for i := range agents {
		if found := names[agents[i].ID]; len(found) > 0 {
			slices.Sort(found) // so that the same tasks give the same record
			agents[i].Foreign = state.Foreign{Count: len(found), Names: slices.Clone(found[:min(len(found), maxForeignNames)])}
		}
	}
	return err
}
