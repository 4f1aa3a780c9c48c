package scheduler

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// A dead agent with no tasks is forgotten after this time, unless it alone shows an operator's intent.
const deadAgentKept = 7 * 24 * time.Hour

// machines is the working state for agents, racks and intents.
type machines struct {
	due state.Time // of the next look at intents and the brake
	// windowsDue and lossesChanged guard the passes over all agents.
	windowsDue    state.Time
	lossesChanged bool

	surveyAt  state.Time
	round     uint64
	countedAt state.Time
	// askedAt is when the latest survey was asked for.
	askedAt state.Time
	// news holds the round in which the stream last changed an agent. A survey asked before that is out of date for it.
	news map[string]uint64
}

func newMachines() machines { return machines{lossesChanged: true, news: map[string]uint64{}} }

func (c *Core) setAgent(old, next *state.Agent) {
	if old == nil || old.Liveness != next.Liveness {
		next.Since = c.now
		c.logLiveness(old, next)
	}
	c.put(next)
	c.placer.AgentsChanged()
	if c.changesWindow(old, next) {
		c.machines.windowsDue, c.machines.due = c.now, c.now
	}
	if old == nil && c.state.Control().Brake.Is(state.MassLoss) {
		// It may be a lost host, back under a new ID.
		c.machines.lossesChanged, c.machines.due = true, c.now
	}
	if old != nil && old.Liveness != next.Liveness {
		c.machines.lossesChanged, c.machines.due = true, c.now
		c.askAboutAgent(next.ID)
		if next.Liveness == state.Alive {
			// It may bring back tasks that were given up.
			c.askForAllSoon()
		}
	}
}

// changesWindow reports whether a host's maintenance window may have changed. That is the window of the agent that stands for the host.
func (c *Core) changesWindow(old, next *state.Agent) bool {
	if old != nil && old.Liveness == next.Liveness {
		return old.Maintenance != next.Maintenance
	}
	return next.Maintenance != (state.Window{}) || c.state.Intent(state.Target{Scope: state.MaintenanceScope, Name: next.Host}) != nil
}

func (c *Core) logLiveness(old, next *state.Agent) {
	what := "returned"
	switch {
	case next.Liveness == state.Gone:
		return // its command is logged, with the actor
	case old == nil:
		what = "joined"
	case next.Liveness == state.Missing:
		what = "lost"
	}
	c.log(state.Event{Type: "agent." + what, Host: next.Host, Rack: next.Rack, Message: fmt.Sprintf("agent %s on %s: %s", next.ID, next.Host, what)})
}

func (c *Core) deleteAgent(agent *state.Agent) {
	c.delete(agent)
	c.placer.AgentsChanged()
	c.machines.lossesChanged, c.machines.windowsDue, c.machines.due = true, c.now, c.now
}

func (c *Core) learnFromOffer(o *Offer) {
	old := c.state.Agent(o.Agent)
	if old != nil && old.Liveness == state.Alive && !old.Deactivated && old.Maintenance == o.From.Maintenance {
		return
	}
	next := o.From
	if old != nil {
		next = *old
	} else {
		// An offer shows only what is free. The survey has the totals.
		next.Total, next.Revocable, next.Ports = o.Pool.Amounts(false), o.Pool.Amounts(true), o.Pool.PortSet()
		c.surveySoon()
	}
	next.Liveness, next.Deactivated, next.Maintenance = state.Alive, false, o.From.Maintenance
	c.machines.news[o.Agent] = c.machines.round
	c.setAgent(old, &next)
}

func (c *Core) onAgentLost(e AgentLost) { c.markMissing(e.Agent) }

func (c *Core) markMissing(id string) {
	if old := c.state.Agent(id); old != nil && old.Liveness == state.Alive {
		next := *old
		next.Liveness = state.Missing
		c.machines.news[id] = c.machines.round
		c.setAgent(old, &next)
	}
}

// noteAgentHeard checks on a dead agent that one of its tasks speaks for.
func (c *Core) noteAgentHeard(id string) {
	if agent := c.state.Agent(id); agent == nil || agent.Liveness != state.Alive {
		c.surveySoon()
	}
}
