package scheduler

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// MaxTargets is the most hosts and racks in one command, so that it fits one commit.
	MaxTargets = 500
	// maxTargetText bounds the stored text of such a command, for the same reason.
	maxTargetText = 1 << 20
)

// Resolve returns the host or rack that a name stands for. A host may be named by an agent's ID, or without the common suffix.
func Resolve(s *state.State, target state.Target, hostSuffix string) (state.Target, *Refusal) {
	if target.Scope == state.RackScope {
		if s.Rack(target.Name) == nil {
			return target, refuse(NotFound, "there is no rack %q: `berth rack list` shows them", target.Name)
		}
		return target, nil
	}
	for _, name := range []string{target.Name, target.Name + hostSuffix, target.Name + "." + strings.TrimPrefix(hostSuffix, ".")} {
		host := state.Target{Scope: state.HostScope, Name: name}
		if agent := s.FindAgent(name); agent != nil {
			host.Name = agent.Host
			return host, nil
		}
		if s.Intent(host) != nil {
			return host, nil
		}
	}
	return target, refuse(NotFound, "there is no agent or host %q: `berth agent list` shows them", target.Name)
}

func (c *Core) resolveAll(named []state.Target) ([]state.Target, *Refusal) {
	if len(named) == 0 || len(named) > MaxTargets {
		return nil, refuse(BadInput, "name between 1 and %d hosts or racks, not %d", MaxTargets, len(named))
	}
	var targets []state.Target
	for _, name := range named {
		target, refusal := Resolve(c.state, name, c.config.HostSuffix)
		if refusal != nil {
			return nil, refusal
		}
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets, nil
}

func (c *Core) actOnMachines(cmd *Command) (state.Outcome, *Refusal) {
	targets, refusal := c.resolveAll(cmd.Machine.Targets)
	if refusal != nil {
		return state.Outcome{}, refusal
	}
	if storedText(cmd, targets) > maxTargetText {
		return state.Outcome{}, refuse(BadInput, "the reason is too long to keep for each of %d hosts or racks: shorten it, or name fewer", len(targets))
	}
	var act func(*Command, state.Target) bool
	switch cmd.Machine.Verb {
	case Decommission:
		act = c.decommission
	case Freeze:
		act = c.freeze
	case Activate:
		act = c.activate
	case MarkGone:
		return c.confirmDeaths(cmd)
	case Forget:
		return c.forgetAll(cmd, targets)
	default:
		return state.Outcome{}, refuse(BadInput, "%q is not something to do to a host or rack", cmd.Machine.Verb)
	}
	var outcome state.Outcome
	for _, target := range targets {
		outcome.Changed = act(cmd, target) || outcome.Changed
	}
	return outcome, nil
}

// storedText returns how many bytes of a command's own text are stored: an intent and an event each hold it for every target.
func storedText(cmd *Command, targets []state.Target) (size int) {
	for _, target := range targets {
		text, _ := json.Marshal(cmd.Actor + cmd.Reason + target.Name + target.Name) // a string always encodes
		size += 2 * len(text)
	}
	return size
}

// decommission starts a drain. Repeated, it changes only what it names, and starts a failed drain again.
func (c *Core) decommission(cmd *Command, target state.Target) bool {
	action, old := cmd.Machine, c.state.Intent(target)
	var next state.Intent
	if old != nil && old.Want == state.Decommission && !old.Failed() {
		next = *old
	} else {
		next = *c.beginDrain(target, cmd.Actor, cmd.Reason)
	}
	if action.Deadline > 0 && next.EmptiedAt == 0 {
		next.Deadline, next.KillAtDeadline, next.Expired = c.now.Add(action.Deadline), action.KillAtDeadline, false
	}
	next.Forget = next.Forget || action.Forget
	changed := old == nil || *old != next
	if changed {
		c.logTarget(target, "decommission", "takes no tasks, and those on it move", cmd.Actor, cmd.Reason)
	}
	// Whoever asks again may be about to cut the power, and other frameworks may have come since the last count.
	next.Surveyed = false
	c.countForeignNow()
	c.setIntent(&next)
	return changed
}

func (c *Core) freeze(cmd *Command, target state.Target) bool {
	if old := c.state.Intent(target); old != nil && old.Want == state.Freeze {
		return false
	}
	c.logTarget(target, "freeze", "keeps its tasks and takes no new ones", cmd.Actor, cmd.Reason)
	c.setIntent(&state.Intent{Target: target, Want: state.Freeze, Actor: cmd.Actor, Reason: cmd.Reason, Since: c.now})
	return true
}

func (c *Core) activate(cmd *Command, target state.Target) bool {
	old := c.state.Intent(target)
	if old != nil {
		c.logTarget(target, "activate", "is back in service", cmd.Actor, cmd.Reason)
		c.deleteIntent(old)
	}
	return old != nil
}

func (c *Core) forgetAll(cmd *Command, targets []state.Target) (state.Outcome, *Refusal) {
	for _, target := range targets {
		if why := c.whyKept(target); why != "" {
			return state.Outcome{}, refuse(Conflict, "%s cannot be forgotten: %s", target, why)
		}
	}
	for _, target := range targets {
		c.logTarget(target, "forget", "is forgotten", cmd.Actor, cmd.Reason)
		c.forgetTarget(target)
	}
	return state.Outcome{Changed: true}, nil
}

// confirmDeaths ends the tasks of agents that an operator knows to be dead. A host stands for its lost agents.
func (c *Core) confirmDeaths(cmd *Command) (state.Outcome, *Refusal) {
	var dead []*state.Agent
	for _, named := range cmd.Machine.Targets {
		target, _ := Resolve(c.state, named, c.config.HostSuffix)
		agents := slices.Collect(c.state.AgentsOf(target))
		if one := c.state.Agent(named.Name); one != nil {
			agents = []*state.Agent{one}
		}
		agents = slices.DeleteFunc(agents, func(a *state.Agent) bool { return a.Liveness == state.Alive })
		if len(agents) == 0 {
			return state.Outcome{}, refuse(Conflict, "%s is registered with Mesos, so its tasks may be running: decommission it, or stop its agent first", target)
		}
		dead = append(dead, agents...)
	}
	var outcome state.Outcome
	for _, agent := range dead {
		if agent = c.state.Agent(agent.ID); agent.Liveness != state.Gone {
			c.bury(cmd, agent)
			outcome.Changed = true
		}
	}
	return outcome, nil
}

// bury marks the agent last, so that a command cut short by a crash is finished when it is sent again.
func (c *Core) bury(cmd *Command, agent *state.Agent) {
	for _, task := range slices.Collect(c.state.AgentTasks(agent.ID)) {
		if t := c.track(task.ID.Job); t != nil {
			next := *task
			c.end(t, task, &next, ending{state.Lost, rerun, "its agent was confirmed gone"})
			c.journal.seal()
		}
	}
	gone := *agent
	gone.Liveness = state.Gone
	c.setAgent(agent, &gone)
	c.logTarget(state.Target{Scope: state.HostScope, Name: agent.Host}, "gone", "is confirmed dead as agent "+agent.ID, cmd.Actor, cmd.Reason)
	c.journal.seal()
}
