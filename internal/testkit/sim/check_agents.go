package sim

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// unheardLimit is how long Berth waits for an agent that a new master has not heard from.
	unheardLimit = 90 * time.Second
	// surveyPeriod is the longest time between two of the core's questions about agents.
	surveyPeriod = 30 * time.Second
)

// checkAgent checks that no agent is given up that has been there all along, whatever happened to the masters.
func (c *checker) checkAgent(stored *state.Agent) {
	a := c.master.byID[stored.ID]
	if stored.Liveness != state.Alive && !a.mayBeGivenUp() {
		// A time that is corrected within a term can use up the agent's time to register.
		a.lostToClock = c.slack() > unheardLimit/4-maxReregistration-2*maxLatency-maxFreeze
	}
	if stored.Liveness != state.Alive && !a.mayBeGivenUp() {
		c.fail("P2", "agent %s is stored as %s, and was never cut off", a.id, stored.Liveness)
	}
	if stored.Liveness == state.Missing && a.state == recovered {
		c.coverage["agents given up while among the recovered"]++
	}
}

// mayBeGivenUp reports whether Berth can have had a reason to take the agent for lost.
func (a *agent) mayBeGivenUp() bool { return a.outages > 0 || a.lostToClock }

// checkUnheard checks, in the calm phase, that Berth does not go on counting an agent as alive of which nobody hears.
func (c *checker) checkUnheard() {
	for _, a := range c.master.agents {
		stored := c.state.Agent(a.id)
		if a.cutOff && stored != nil && stored.Liveness == state.Alive && c.now > c.calmAt()+unheardLimit+2*surveyPeriod {
			c.fail("P10", "agent %s is stored as alive, and nobody has heard from it for minutes", a.id)
		}
	}
}

func (c *checker) checkIntent(old *state.Intent, change state.Change, commanded bool) {
	intent := change.Record.(*state.Intent)
	if !commanded && intent.Target.Scope != state.MaintenanceScope && (old == nil || change.Delete || old.Want != intent.Want) {
		c.fail("P5", "what is wanted of %s changes without a command", intent.Target)
	}
	if change.Delete || intent.EmptiedAt == 0 || old != nil && old.EmptiedAt != 0 {
		return
	}
	c.coverage["drains finished"]++
	for p := range c.master.running {
		if p.agent.host.within(intent.Target) && !c.tasks[p.main].State.Ended() {
			c.fail("P10", "%s counts as empty, and runs %s", intent.Target, p.id)
		}
	}
}

func (h *host) within(target state.Target) bool {
	return target.Name == h.name || target.Scope == state.RackScope && target.Name == h.rack
}

// closed reports whether a stored intent keeps new tasks off the host.
func (c *checker) closed(h *host) bool {
	for intent := range c.state.Intents() {
		if h.within(intent.Target) {
			return true
		}
	}
	return false
}
