package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A cluster is large from this many agents.
	largeCluster = 10
	// Agents that are lost within this time of each other are lost at once.
	lossWindow = 10 * time.Minute
)

// paused reports whether all launches and kills are held.
func (c *Core) paused() bool {
	brake := c.state.Control().Brake
	return brake != nil && brake.Cause != state.MassLoss
}

// weighLosses holds replacements when so much vanishes at once that the network is the likelier cause.
func (c *Core) weighLosses() {
	control := c.state.Control()
	if c.paused() {
		return
	}
	since := c.now.Add(-lossWindow)
	if control.Brake != nil {
		since = control.Brake.Since.Add(-lossWindow)
	}
	alive, lost, racks := 0, 0, map[string]bool{}
	for agent := range c.state.Agents("") {
		switch {
		case agent.Liveness == state.Alive:
			alive++
		case agent.Liveness != state.Missing || agent.Since < since || agent.Since <= control.ResumedAt:
		case c.state.FindAgent(agent.Host) != agent || c.retired(agent):
		default:
			lost++
			racks[agent.Rack] = true
		}
	}
	mass := alive+lost >= largeCluster && len(racks) > 1 && float64(lost) > c.config.LossShare*float64(alive+lost)
	switch {
	case mass && control.Brake == nil:
		reason := fmt.Sprintf("%d of %d agents, in %d racks, were lost at once", lost, alive+lost, len(racks))
		c.setBrake(&state.Brake{Cause: state.MassLoss, Reason: reason, Since: c.now})
		c.log(state.Event{Type: "brake.mass_loss", Message: "unreachable tasks are not replaced until the agents return or `berth resume`", Reason: reason})
	case !mass && control.Brake != nil:
		c.log(state.Event{Type: "brake.released", Message: "enough agents have returned"})
		c.setBrake(nil)
	}
	c.journal.seal()
}

// retired reports whether an agent's loss was planned.
func (c *Core) retired(agent *state.Agent) bool {
	intent := c.state.Governing(agent.Host, agent.Rack)
	return intent != nil && intent.Want == state.Decommission && c.state.Usage(agent.ID).Tasks == 0
}

func (c *Core) setBrake(brake *state.Brake) {
	if brake == nil {
		// Deadlines move before the brake is off, so that no crash in between fails a deploy.
		for _, j := range slices.Collect(c.state.AllJobs()) {
			if j.Deploy.Active() {
				next := *j
				next.Deploy = c.extendDeploy(j)
				c.put(&next)
				c.journal.seal()
			}
			if t := c.jobs[j.Key]; t != nil && t.unsettled {
				c.stir(j.Key)
			}
		}
		c.unpark()
	}
	control := *c.state.Control()
	control.Brake = brake
	c.put(&control)
}

func (c *Core) applyBrake(cmd *Command) (state.Outcome, *Refusal) {
	brake := c.state.Control().Brake
	switch {
	case cmd.Brake.On && !c.paused():
		c.setBrake(&state.Brake{Cause: state.ManualPause, Actor: cmd.Actor, Reason: cmd.Reason, Since: c.now})
		c.logCommand(cmd, state.Event{Type: "brake.pause", Message: "nothing is launched or killed until `berth resume`"})
	case cmd.Brake.On || brake == nil:
		return state.Outcome{}, nil
	case brake.Is(state.Restored) && c.stream == 0:
		return state.Outcome{}, refuse(Conflict, "the restored store has not been compared with Mesos yet: %s", c.disconnected)
	default:
		c.setBrake(nil)
		// The operator has seen the losses so far.
		control := *c.state.Control()
		control.ResumedAt = c.now
		c.put(&control)
		c.logCommand(cmd, state.Event{Type: "brake.resume", Message: "launches and kills go on"})
	}
	return state.Outcome{Changed: true}, nil
}
