package machines

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A cluster is large from this many agents.
	largeCluster = 10
	// Agents that are lost within this time of each other are lost at once.
	lossWindow = 10 * time.Minute
)

// weighLosses holds replacements when so much vanishes at once that the network is the likelier cause.
func (m *Machines) weighLosses() {
	control := *m.state.Control()
	since := m.now().Add(-lossWindow)
	if control.Brake.Pauses() {
		return
	} else if control.Brake != nil {
		since = control.Brake.Since.Add(-lossWindow)
	}
	alive, lost, racks := 0, 0, map[string]bool{}
	for agent := range m.state.Agents("") {
		switch {
		case agent.Liveness == state.Alive:
			alive++
		case agent.Liveness != state.Missing || agent.Since < since || agent.Since <= control.ResumedAt:
		case m.state.FindAgent(agent.Host) != agent || m.retired(agent):
		default:
			lost++
			racks[agent.Rack] = true
		}
	}
	mass := alive+lost >= largeCluster && len(racks) > 1 && float64(lost) > m.config.LossShare*float64(alive+lost)
	switch {
	case mass && control.Brake == nil:
		reason := fmt.Sprintf("%d of %d agents, in %d racks, were lost at once", lost, alive+lost, len(racks))
		control.Brake = &state.Brake{Cause: state.MassLoss, Reason: reason, Since: m.now()}
		m.applier.Put(&control, &state.Event{Type: "brake.mass_loss", Message: "unreachable tasks are not replaced until the agents return or `berth resume`", Reason: reason})
	case !mass && control.Brake != nil:
		control.Brake = nil
		m.applier.Put(&control, &state.Event{Type: "brake.released", Message: "enough agents have returned"})
	}
}

// retired reports whether an agent's loss was planned.
func (m *Machines) retired(agent *state.Agent) bool {
	intent := m.state.Governing(agent.Host, agent.Rack)
	return intent != nil && intent.Want == state.Decommission && m.state.Usage(agent.ID).Tasks == 0
}
