package mesos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	probeTimeout    = 2 * time.Second
	operatorTimeout = time.Minute
)

// askMaster makes one call of a master's operator API.
func (c *Client) askMaster(ctx context.Context, master url.URL, question pb.MasterCall_Type) (*pb.MasterResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, operatorTimeout)
	defer cancel()
	answer := &pb.MasterResponse{}
	if err := c.exchange(ctx, master.String(), &pb.MasterCall{Type: &question}, answer); err != nil {
		return nil, fmt.Errorf("%v: %w", question, err)
	}
	// An empty answer must not pass for an empty cluster.
	if answer.GetType().String() != question.String() {
		return nil, fmt.Errorf("%v: the answer is of type %v", question, answer.GetType())
	}
	return answer, nil
}

// findLeader asks a cheap question, so that a frozen master costs little time.
func (c *Client) findLeader(ctx context.Context) (leader url.URL, info *pb.MasterInfo, err error) {
	err = c.onLeader(ctx, func(master url.URL) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		answer, err := c.askMaster(ctx, master, pb.MasterCall_GET_MASTER)
		leader, info = master, answer.GetGetMaster().GetMasterInfo()
		return err
	})
	return leader, info, err
}

// Probe returns nil if this process can reach the leading master.
func (c *Client) Probe(ctx context.Context) error {
	_, _, err := c.findLeader(ctx)
	return err
}

// namesakes returns the IDs of the frameworks that bear this one's name.
func (c *Client) namesakes(ctx context.Context, master url.URL) ([]string, error) {
	answer, err := c.askMaster(ctx, master, pb.MasterCall_GET_FRAMEWORKS)
	var ids []string
	for _, framework := range answer.GetGetFrameworks().GetFrameworks() {
		if info := framework.GetFrameworkInfo(); info.GetName() == c.config.Name {
			ids = append(ids, info.GetId().GetValue())
		}
	}
	return ids, err
}

// Report is what Check found.
type Report struct {
	Master, Version string
	Agents, Racks   int
	// Frameworks are the IDs that Mesos has under this framework's name.
	Frameworks []string
	// Warnings are sentences on what works but is probably not meant.
	Warnings []string
}

// Check tests the settings against the cluster. It changes nothing, so it cannot test the ACLs for subscribing and launching.
func (c *Client) Check(ctx context.Context) (Report, error) {
	if err := checkSecrets(c.config.SecretsDir); err != nil {
		return Report{}, err
	}
	leader, info, err := c.findLeader(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Master: leader.String(), Version: info.GetVersion(), Warnings: c.checkFollowers(ctx, leader)}
	if report.Frameworks, err = c.namesakes(ctx, leader); err != nil {
		return report, fmt.Errorf("%s: %w", report.Master, err)
	}
	surveyed, err := c.survey(ctx, leader)
	if err != nil {
		return report, fmt.Errorf("%s: %w", report.Master, err)
	}
	racks := map[string]bool{}
	var unracked, usable int
	for _, agent := range surveyed.Agents {
		racks[agent.Rack] = true
		if len(agent.Attributes[c.config.RackAttribute]) == 0 {
			unracked++
		}
		if agent.Total.CPUs > 0 {
			usable++
		}
	}
	report.Agents, report.Racks = len(surveyed.Agents), len(racks)
	warn := func(when bool, format string, args ...any) {
		if when {
			report.Warnings = append(report.Warnings, fmt.Sprintf(format, args...))
		}
	}
	warn(report.Agents == 0, "the master has no agents")
	warn(report.Agents > 0 && usable == 0, "no agent has cpus that the roles %s can be offered", strings.Join(c.config.Roles, ", "))
	warn(unracked > 0, "%d of %d agents lack the attribute %q, and count as rack %q", unracked, report.Agents, c.config.RackAttribute, c.config.DefaultRack)
	return report, nil
}

// checkFollowers names the configured masters that would be of no use after a failover.
func (c *Client) checkFollowers(ctx context.Context, leader url.URL) (warnings []string) {
	for _, master := range c.masters {
		if master == leader {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		_, err := c.askMaster(ctx, master, pb.MasterCall_GET_MASTER)
		cancel()
		if r, ok := errors.AsType[*refusal](err); err != nil && (!ok || r.location == "") {
			warnings = append(warnings, fmt.Sprintf("master %s: %v", master.String(), err))
		}
	}
	return warnings
}

// Task is the master's own record of a task.
type Task struct {
	ID, Name, Framework, Agent string
	// State is Mesos's name for it, such as TASK_RUNNING.
	State string
	Ended bool
}

// Tasks lists every framework's tasks, with the ended ones that the master still remembers.
func (c *Client) Tasks(ctx context.Context) ([]Task, error) {
	leader, _, err := c.findLeader(ctx)
	if err != nil {
		return nil, err
	}
	return c.tasksOf(ctx, leader)
}

func (c *Client) tasksOf(ctx context.Context, master url.URL) ([]Task, error) {
	answer, err := c.askMaster(ctx, master, pb.MasterCall_GET_TASKS)
	if err != nil {
		return nil, err
	}
	list := answer.GetGetTasks()
	live := slices.Concat(list.GetPendingTasks(), list.GetTasks(), list.GetUnreachableTasks())
	tasks := make([]Task, 0, len(live)+len(list.GetCompletedTasks()))
	for i, t := range append(live, list.GetCompletedTasks()...) {
		tasks = append(tasks, Task{
			ID: t.GetTaskId().GetValue(), Name: t.GetName(), Framework: t.GetFrameworkId().GetValue(), Agent: t.GetAgentId().GetValue(),
			State: t.GetState().String(), Ended: i >= len(live) || ended(t.GetState()),
		})
	}
	return tasks, nil
}
