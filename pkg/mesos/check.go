package mesos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// Report is what Check found.
type Report struct {
	Master, Version string
	Agents, Racks   int
	// Frameworks are the IDs that Mesos has under this framework's name.
	Frameworks []string
	// Warnings are sentences on what does not stop Berth but is probably not meant.
	Warnings []string
}

func (r *Report) warn(when bool, format string, args ...any) {
	if when {
		r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
	}
}

// Check tests the settings against the cluster. It changes nothing, so it cannot test the ACLs for subscribing and launching.
func (c *Client) Check(ctx context.Context) (Report, error) {
	leader, info, err := c.findLeader(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Master: leader.String(), Version: info.GetVersion()}
	c.checkFollowers(ctx, leader, &report)
	if report.Frameworks, err = c.config.namesakes(c.asker(ctx, leader)); err != nil {
		return report, fmt.Errorf("%s: %w", report.Master, err)
	}
	surveyed, err := c.config.survey(c.asker(ctx, leader), leader.Scheme)
	if err != nil {
		return report, fmt.Errorf("%s: %w", report.Master, err)
	}
	c.checkAgents(ctx, surveyed.Agents, &report)
	return report, nil
}

// checkFollowers names the configured masters that would be of no use after a failover.
func (c *Client) checkFollowers(ctx context.Context, leader url.URL, report *Report) {
	for _, master := range c.masters {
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
