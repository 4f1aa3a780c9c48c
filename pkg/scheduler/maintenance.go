package scheduler

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// deliver accepts an inverse offer only once it is true that Berth has left. Mesos repeats them.
func (c *Core) onInverseOffered(e InverseOffered) {
	if old := c.state.Agent(e.Agent); old != nil && old.Maintenance != e.Window {
		next := *old
		next.Maintenance = e.Window
		c.machines.news[e.Agent] = c.machines.round
		c.setAgent(old, &next)
	}
	c.call(AnswerInverse{ID: e.ID, Accept: c.state.Usage(e.Agent).Tasks == 0})
}

// followMaintenance drains each host from shortly before its maintenance window until the window's end.
func (c *Core) followMaintenance() {
	due := state.Never
	closing := map[string]bool{}
	var opened []*state.Agent
	for agent := range c.state.Agents("") {
		window := agent.Maintenance
		if window == (state.Window{}) || c.now >= window.End || c.state.FindAgent(agent.Host) != agent {
			continue
		}
		if from := window.Start.Add(-c.config.MaintenanceLead); c.now < from {
			due = min(due, from)
			continue
		}
		due, closing[agent.Host] = min(due, window.End), true
		opened = append(opened, agent)
	}
	for _, agent := range opened {
		if target := (state.Target{Scope: state.MaintenanceScope, Name: agent.Host}); c.state.Intent(target) == nil {
			intent := c.beginDrain(target, "mesos", "maintenance from "+agent.Maintenance.Start.Std().Format(time.RFC3339))
			c.logTarget(target, "decommission", "is drained ahead of its maintenance window", intent.Actor, intent.Reason)
			c.setIntent(intent)
			c.journal.seal()
		}
	}
	for _, intent := range slices.Collect(c.state.Intents()) {
		if intent.Target.Scope == state.MaintenanceScope && !closing[intent.Target.Name] {
			c.logTarget(intent.Target, "activate", "has no maintenance window any more", intent.Actor, "")
			c.deleteIntent(intent)
			c.journal.seal()
		}
	}
	c.machines.windowsDue = due
}
