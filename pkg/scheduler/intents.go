package scheduler

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

func (c *Core) setIntent(intent *state.Intent) {
	c.put(intent)
	c.intentChanged(intent.Target)
}

func (c *Core) deleteIntent(intent *state.Intent) {
	c.delete(intent)
	c.intentChanged(intent.Target)
}

// intentChanged has everything on a host or rack looked at again.
func (c *Core) intentChanged(target state.Target) {
	c.placer.AgentsChanged()
	c.machines.due = c.now
	for agent := range c.state.AgentsOf(target) {
		for task := range c.state.AgentTasks(agent.ID) {
			c.stir(task.ID.Job)
			if task.State != state.Killing && c.overdue(task) {
				c.dueTasks.by(task.ID, c.now)
			}
		}
	}
}

// beginDrain returns a new decommission, and has other frameworks' tasks there counted.
func (c *Core) beginDrain(target state.Target, actor, reason string) *state.Intent {
	c.countForeignNow()
	return &state.Intent{Target: target, Want: state.Decommission, Actor: actor, Reason: reason, Since: c.now, Tasks: c.state.UsageOf(target).Tasks}
}

func (c *Core) countForeignNow() {
	c.machines.round++ // a count that is under way began too early
	c.machines.surveyAt = c.now
}

func (c *Core) markSurveyed() {
	for _, intent := range slices.Collect(c.state.Intents()) {
		if intent.Want == state.Decommission && !intent.Surveyed {
			next := *intent
			next.Surveyed = true
			c.put(&next)
			c.journal.seal()
		}
	}
}

func (c *Core) noteTaskEnded(task *state.Task) {
	if c.state.Usage(task.Agent).Tasks == 0 && c.state.Governing(task.Host, task.Rack) != nil {
		c.machines.due = c.now
	}
}

func (c *Core) tendMachines() {
	m := &c.machines
	if c.now < m.due {
		return
	}
	if c.now >= m.windowsDue {
		c.followMaintenance()
	}
	if m.lossesChanged {
		m.lossesChanged = false
		c.weighLosses()
	}
	m.due = m.windowsDue
	for _, intent := range slices.Collect(c.state.Intents()) {
		if intent.Want == state.Decommission {
			c.tendDrain(intent)
			c.journal.seal()
		}
	}
}

func (c *Core) tendDrain(intent *state.Intent) {
	next := *intent
	if intent.EmptiedAt != 0 {
		if intent.Forget && c.whyKept(intent.Target) == "" {
			c.logTarget(intent.Target, "forget", "is gone, and forgotten as its decommission asked", intent.Actor, intent.Reason)
			c.forgetTarget(intent.Target)
		}
		return
	}
	switch left := c.state.UsageOf(intent.Target).Tasks; {
	case left == 0:
		next.EmptiedAt, next.Expired = c.now, intent.Expired && intent.KillAtDeadline
		if c.now > c.machines.countedAt.Add(quickCount) {
			// An old drain is counted seldom, and this is when someone may cut the power.
			next.Surveyed = false
			c.countForeignNow()
		}
		c.logTarget(intent.Target, "decommissioned", "holds none of Berth's tasks", intent.Actor, intent.Reason)
		c.put(&next)
		c.machines.due = c.now
	case intent.Deadline == 0 || intent.Expired:
	case c.now < intent.Deadline:
		c.machines.due = min(c.machines.due, intent.Deadline)
	default:
		next.Expired = true
		outcome := "the drain has failed"
		if intent.KillAtDeadline {
			outcome = "what is left is killed"
		}
		c.logTarget(intent.Target, "deadline", fmt.Sprintf("has %s left at its deadline: %s", counted(left, "task", "tasks"), outcome), intent.Actor, intent.Reason)
		c.setIntent(&next)
	}
}

// whyKept says what stands against forgetting a host or rack, if anything does.
func (c *Core) whyKept(target state.Target) string {
	for agent := range c.state.AgentsOf(target) {
		if agent.Liveness == state.Alive {
			return fmt.Sprintf("%s is still registered with Mesos: stop its agent first", agent.Host)
		}
		if n := c.state.Usage(agent.ID).Tasks; n > 0 {
			return fmt.Sprintf("%s on %s may still be running: confirm its death with `berth agent gone %s` first", counted(n, "task", "tasks"), agent.Host, agent.Host)
		}
	}
	return ""
}

func (c *Core) forgetTarget(target state.Target) {
	targets := []state.Target{target}
	for _, agent := range slices.Collect(c.state.AgentsOf(target)) {
		c.deleteAgent(agent)
		c.journal.seal()
		if c.state.FindAgent(agent.Host) == nil {
			targets = append(targets, state.Target{Scope: state.HostScope, Name: agent.Host})
		}
	}
	for _, t := range targets {
		if intent := c.state.Intent(t); intent != nil {
			c.deleteIntent(intent)
			c.journal.seal()
		}
	}
}

func (c *Core) logTarget(target state.Target, what, message, actor, reason string) {
	e := state.Event{Type: "agent." + what, Host: target.Name, Message: "host " + target.Name + " " + message, Actor: actor, Reason: reason}
	if target.Scope == state.RackScope {
		e.Type, e.Host, e.Rack, e.Message = "rack."+what, "", target.Name, "rack "+target.Name+" "+message
	}
	c.log(e)
}
