package machines

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/internal/base/span"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Event returns the log entry for something that happens to a host or rack.
func Event(target state.Target, what, message, actor, reason string) *state.Event {
	e := &state.Event{Type: "agent." + what, Host: target.Name, Message: "host " + target.Name + " " + message, Actor: actor, Reason: reason}
	if target.Scope == state.RackScope {
		e.Type, e.Host, e.Rack, e.Message = "rack."+what, "", target.Name, "rack "+target.Name+" "+message
	}
	return e
}

// NewDrain returns a decommission that begins now.
func (m *Machines) NewDrain(target state.Target, actor, reason string) *state.Intent {
	return &state.Intent{Target: target, Want: state.Decommission, Actor: actor, Reason: reason, Since: m.now(), Tasks: m.state.UsageOf(target).Tasks}
}

// followDrain notes that a host or rack is empty, or that its deadline has passed.
func (m *Machines) followDrain(intent *state.Intent) {
	next, left := *intent, m.state.UsageOf(intent.Target).Tasks
	event := func(what, message string) *state.Event {
		return Event(intent.Target, what, message, intent.Actor, intent.Reason)
	}
	switch {
	case intent.EmptiedAt != 0:
		if intent.Forget && m.WhyKept(intent.Target) == "" {
			m.Forget(intent.Target)
			m.applier.Put(event("forget", "is gone, and forgotten as its decommission asked"))
		}
	case left == 0:
		// An old drain is counted seldom, and this is when someone may cut the power.
		next.EmptiedAt, next.Expired = m.now(), intent.Overdue()
		next.Surveyed = intent.Surveyed && m.now() <= m.survey.countedAt.Add(quickCount)
		m.applier.Put(&next, event("decommissioned", "holds none of Berth's tasks"))
	case intent.Deadline == 0 || intent.Expired:
	case m.now() < intent.Deadline:
		m.drainsAt = min(m.drainsAt, intent.Deadline)
	default:
		outcome := "the drain has failed"
		if next.Expired = true; intent.KillAtDeadline {
			outcome = "what is left is killed"
		}
		if intent.KillAtDeadline && m.state.Control().Brake.Pauses() {
			outcome += " at `berth resume`"
		}
		passed := event("deadline", fmt.Sprintf("has %s left at its deadline: %s", plural.Of(left, "task", "tasks"), outcome))
		if intent.DeadlineActor != "" {
			passed.Actor, passed.Reason = intent.DeadlineActor, ""
		}
		m.applier.Put(&next, passed)
	}
}

// WhyKept says what stands against forgetting a host or rack, if anything does.
func (m *Machines) WhyKept(target state.Target) string {
	for agent := range m.state.AgentsOf(target) {
		if why := WhyAgentKept(m.state, agent); why != "" {
			return why
		}
	}
	return ""
}

// WhyAgentKept says what stands against forgetting one agent's record, if anything does.
func WhyAgentKept(s *state.Reader, agent *state.Agent) string {
	switch n := s.Usage(agent.ID).Tasks; {
	case agent.Unheard():
		return fmt.Sprintf("Mesos has not heard from %s, and has not given it up: confirm its death with `berth agent gone %[1]s` first", agent.Host)
	case agent.Liveness == state.Alive:
		return agent.Host + " is registered with Mesos, and only what Mesos no longer has can be forgotten"
	case n > 0:
		return fmt.Sprintf("%s on %s may still be running: confirm its death with `berth agent gone %s` first", plural.Of(n, "task", "tasks"), agent.Host, s.NameOf(agent))
	}
	return ""
}

// Forget deletes the records of a host or rack. A rack may be too large for one group, so the intents go last.
func (m *Machines) Forget(target state.Target) {
	var targets []state.Target
	for _, agent := range slices.Collect(m.state.AgentsOf(target)) {
		if m.applier.Apply(plan.Delete(agent)); m.state.FindAgent(agent.Host) == nil {
			targets = append(targets, state.Target{Scope: state.HostScope, Name: agent.Host})
		}
	}
	for _, t := range append(targets, target) {
		if intent := m.state.Intent(t); intent != nil {
			m.applier.Apply(plan.Delete(intent))
		}
	}
}

func maintenanceOf(host string) state.Target {
	return state.Target{Scope: state.MaintenanceScope, Name: host}
}

// followMaintenance drains each host from shortly before its maintenance window until the window's end.
func (m *Machines) followMaintenance() {
	var steps []plan.Step
	closed := map[string]bool{}
	m.windowsAt = state.Never
	for agent := range m.state.Agents("") {
		window, target := agent.Maintenance, maintenanceOf(agent.Host)
		if window == (state.Window{}) || m.now() >= window.End || m.state.FindAgent(agent.Host) != agent {
			continue
		}
		if from := window.Start.Add(-m.config.MaintenanceLead); m.now() < from {
			m.windowsAt = min(m.windowsAt, from)
			continue
		}
		if m.windowsAt, closed[agent.Host] = min(m.windowsAt, window.End), true; m.state.Intent(target) == nil {
			drain := m.NewDrain(target, "mesos", "maintenance from "+span.Clock(window.Start.Std(), ""))
			steps = append(steps, plan.Put(drain, Event(target, "decommission", "is drained ahead of its maintenance window", drain.Actor, drain.Reason)))
		}
	}
	for intent := range m.state.Intents() {
		if intent.Target.Scope == state.MaintenanceScope && !closed[intent.Target.Name] {
			step := plan.Delete(intent)
			step.Put(Event(intent.Target, "activate", "has no maintenance window any more", intent.Actor, ""))
			steps = append(steps, step)
		}
	}
	for _, step := range steps {
		m.applier.Apply(step)
	}
}
