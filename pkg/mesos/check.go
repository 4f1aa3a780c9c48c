package mesos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const (
	probeTimeout = 2 * time.Second
	// principalAdvice follows a statement that the principals differ.
	principalAdvice = "Mesos refuses to change it, so go back to the earlier --mesos-principal, or follow \"Changing the principal\" in docs/mesos.md"
)

// checkVersion refuses a Mesos before 1.5, whose agents do not serve a task's output under its ID, and whose master
// answers too vaguely about a lost launch for it to be replaced. A version that cannot be read passes.
func checkVersion(version string) error {
	var major, minor int
	if read, _ := fmt.Sscanf(version, "%d.%d", &major, &minor); read == 2 && slices.Compare([]int{major, minor}, []int{1, 5}) < 0 {
		return fmt.Errorf("it runs Mesos %s, and Berth needs 1.5 or later", version)
	}
	return nil
}

// Report is what Check found.
type Report struct {
	Master, Version string
	Agents, Racks   int
	// PathDisks and MountDisks count those of the agents that have room for new volumes.
	PathDisks, MountDisks int
	// Frameworks are the IDs that Mesos has under this framework's name.
	Frameworks []string
	// Warnings are sentences on what does not stop Berth but is probably not meant.
	Warnings []string

	principal  string
	frameworks map[string]*pb.FrameworkInfo
}

// CheckPrincipal returns an error if Mesos would refuse the configured principal for each of these frameworks that it has.
func (r *Report) CheckPrincipal(ids []string) (err error) {
	describe := func(principal string) string {
		if principal == "" {
			return "no principal"
		}
		return fmt.Sprintf("the principal %q", principal)
	}
	for _, id := range ids {
		switch info := r.frameworks[id]; {
		case info == nil:
		case info.GetPrincipal() == r.principal:
			return nil
		default:
			err = fmt.Errorf("framework %s has %s, and these settings give %s; %s", id, describe(info.GetPrincipal()), describe(r.principal), principalAdvice)
		}
	}
	return err
}

func (r *Report) warn(when bool, format string, args ...any) {
	if when {
		r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
	}
}

// Check tests the settings against the cluster. It changes nothing, so it cannot test the ACLs for subscribing, launching and reserving.
func (c *Client) Check(ctx context.Context) (Report, error) {
	leader, info, err := c.findLeader(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Master: leader.String(), Version: info.GetVersion(), principal: c.config.Principal}
	c.checkFollowers(ctx, leader, &report)
	if err := c.checkLeader(ctx, leader, &report); err != nil {
		return report, fmt.Errorf("%s: %w", report.Master, err)
	}
	return report, nil
}

func (c *Client) checkLeader(ctx context.Context, leader url.URL, report *Report) (err error) {
	if err := checkVersion(report.Version); err != nil {
		return err
	}
	if report.frameworks, err = frameworks(c.asker(ctx, leader)); err != nil {
		return err
	}
	report.Frameworks = c.config.namesakes(report.frameworks)
	list, err := listAgents(c.asker(ctx, leader))
	if err != nil {
		return err
	}
	surveyed, err := c.config.readAgents(list, "", leader.Scheme)
	if err != nil {
		return err
	}
	remote, old := 0, 0
	for _, agent := range list.GetAgents() {
		if list.remote(agent) {
			remote++
		}
		if checkVersion(agent.GetVersion()) != nil {
			old++
		}
	}
	report.warn(remote > 0, "%d of %d agents are outside the master's region %q: Berth does not use them, or count them as room", remote, len(surveyed.Agents), list.region)
	report.warn(old > 0, "%d of %d agents run a Mesos before 1.5, so their tasks' output cannot be read", old, len(surveyed.Agents))
	c.checkAgents(ctx, surveyed.Agents, report)
	c.checkRoles(ctx, leader, report)
	return nil
}

// checkRoles looks for roles whose reservations the master would hide. It lists every role that a framework has, unless its
// ACLs forbid that, so nothing can be told of a role before the first subscription.
func (c *Client) checkRoles(ctx context.Context, leader url.URL, report *Report) {
	listed, err := c.listRoles(ctx, leader)
	for _, role := range c.config.Roles {
		subscribed := slices.ContainsFunc(report.Frameworks, func(id string) bool { return slices.Contains(report.frameworks[id].GetRoles(), role) })
		shown := slices.ContainsFunc(listed, func(r listedRole) bool { return r.Name == role })
		report.warn(err == nil && role != anyRole && subscribed && !shown,
			"the master hides the role %s: give the principal the ACL view_roles for it, or Berth takes its persistent volumes for missing", role)
	}
}

// checkFollowers names the known masters that would be of no use after a failover.
func (c *Client) checkFollowers(ctx context.Context, leader url.URL, report *Report) {
	for _, master := range c.masters.known() {
		if master != leader {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			_, err := c.askMaster(ctx, master, pb.MasterCall_GET_MASTER)
			cancel()
			report.warn(err != nil && !refusedWith(err, http.StatusTemporaryRedirect), "master %s: %v", master.String(), err)
		}
	}
}

func (c *Client) checkAgents(ctx context.Context, agents []protocol.SurveyedAgent, report *Report) {
	if len(agents) == 0 {
		report.warn(true, "the master has no agents")
		return
	}
	racks := map[string]bool{}
	unracked, usable := 0, false
	for _, agent := range agents {
		racks[agent.Rack] = true
		for _, disk := range agent.Disks {
			if disk.Kind == resource.MountDisk {
				report.MountDisks++
			} else {
				report.PathDisks++
			}
		}
		usable = usable || agent.Total.CPUs > 0
		if len(agent.Attributes[c.config.RackAttribute]) == 0 {
			unracked++
		}
	}
	report.Agents, report.Racks = len(agents), len(racks)
	report.warn(!usable, "no agent has cpus that the roles %s can be offered", strings.Join(c.config.Roles, ", "))
	report.warn(unracked > 0, "%d of %d agents lack the attribute %q, and count as rack %q", unracked, len(agents), c.config.RackAttribute, c.config.DefaultRack)

	// An agent that says it lacks a file has been reached, and has taken the credentials.
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := c.readFile(ctx, &agents[0].Agent, "/frameworks/none/executors/none/runs/latest/stdout", 0, 0)
	report.warn(err != nil && !errors.Is(err, ErrNoLog), "tasks' output cannot be read: %v", err)
}
