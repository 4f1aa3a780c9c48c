package scheduler

import (
	"reflect"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	surveyPeriod = 30 * time.Second
	// While a drain is young, other frameworks' tasks are counted this often; later, once in slowCount.
	quickCount = 3 * time.Second
	slowCount  = 5 * time.Minute
	youngDrain = 30 * time.Minute
)

func (c *Core) surveySoon() {
	c.machines.surveyAt = min(c.machines.surveyAt, c.machines.askedAt.Add(250*time.Millisecond))
}

func (c *Core) survey() {
	m := &c.machines
	if c.stream == 0 || c.now < m.surveyAt {
		return
	}
	m.round++
	m.askedAt, m.surveyAt = c.now, c.now.Add(surveyPeriod)
	call := Survey{Round: m.round, WithPorts: c.state.Control().Brake.Is(state.Restored)}
	for intent := range c.state.Intents() {
		if intent.Want != state.Decommission {
			continue
		}
		call.WithTasks = call.WithTasks || c.now >= m.countedAt.Add(slowCount)
		if !intent.Surveyed || c.now < intent.Since.Add(youngDrain) && (intent.EmptiedAt == 0 || c.hasForeign(intent.Target)) {
			call.WithTasks, m.surveyAt = true, c.now.Add(quickCount)
		}
	}
	if call.WithTasks {
		m.countedAt = c.now
	}
	c.call(call)
}

func (c *Core) hasForeign(target state.Target) bool {
	for agent := range c.state.AgentsOf(target) {
		if agent.Foreign.Count > 0 {
			return true
		}
	}
	return false
}

func (c *Core) onSurveyed(e Surveyed) {
	listed := make(map[string]bool, len(e.Agents)+len(e.Recovered))
	for _, id := range e.Recovered {
		listed[id] = true
	}
	for i := range e.Agents {
		listed[e.Agents[i].ID] = true
		c.learnFromSurvey(&e, &e.Agents[i])
		c.journal.seal()
	}
	for _, agent := range slices.Collect(c.state.Agents("")) {
		if !listed[agent.ID] && !c.newerThan(e.Round, agent.ID) {
			c.noteAbsent(agent)
			c.journal.seal()
		}
	}
	for id, round := range c.machines.news {
		if round < e.Round {
			delete(c.machines.news, id)
		}
	}
	c.noteRecovered(len(e.Recovered))
	if len(e.Recovered) > 0 {
		c.machines.surveyAt = min(c.machines.surveyAt, c.now.Add(quickCount))
	}
	if e.WithTasks && e.Round == c.machines.round {
		c.markSurveyed()
	}
}

func (c *Core) newerThan(round uint64, agent string) bool {
	changedIn, changed := c.machines.news[agent]
	return changed && changedIn >= round
}

func (c *Core) learnFromSurvey(e *Surveyed, found *SurveyedAgent) {
	old, next := c.state.Agent(found.ID), found.Agent
	next.Liveness = state.Alive
	if old != nil {
		next.Since = old.Since
		if c.newerThan(e.Round, old.ID) {
			next.Liveness, next.Maintenance, next.Deactivated = old.Liveness, old.Maintenance, old.Deactivated
		}
		if !e.WithTasks {
			next.Foreign = old.Foreign
		}
	}
	if intent := c.state.Governing(next.Host, next.Rack); intent == nil || intent.Want != state.Decommission {
		next.Foreign = state.Foreign{}
	}
	if old == nil || !sameAgent(*old, next) {
		c.setAgent(old, &next)
	}
	c.placer.SetOthers(next.ID, found.Allocated.Minus(c.state.Usage(next.ID).Total))
	if e.Ports != nil {
		c.completeAdopted(&next, e.Ports)
	}
}

// sameAgent compares as the store would, to which empty and absent are the same.
func sameAgent(a, b state.Agent) bool {
	for _, agent := range []*state.Agent{&a, &b} {
		if len(agent.Attributes) == 0 {
			agent.Attributes = nil
		}
		if len(agent.Ports) == 0 {
			agent.Ports = nil
		}
	}
	return reflect.DeepEqual(a, b)
}

func (c *Core) noteAbsent(agent *state.Agent) {
	if agent.Liveness == state.Alive {
		next := *agent
		next.Liveness, next.Foreign = state.Missing, state.Foreign{}
		c.setAgent(agent, &next)
		return
	}
	showsIntent := c.state.Governing(agent.Host, agent.Rack) != nil && c.state.FindAgent(agent.Host) == agent
	if c.now >= agent.Since.Add(deadAgentKept) && c.state.Usage(agent.ID).Tasks == 0 && !showsIntent {
		c.deleteAgent(agent)
	}
}
