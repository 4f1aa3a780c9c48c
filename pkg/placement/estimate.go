package placement

import (
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// books holds what is needed beside state.Usage to estimate what is free on an agent that sends no offer.
type books struct {
	others    resource.Amounts
	executors map[string]runningExecutor
	revocable resource.Amounts // what revocable tasks hold
	grown     bool             // an offer held more than the agent's record

	estimated, portsCounted bool
	free                    room
	freePorts               resource.PortSet
}

type runningExecutor struct {
	tasks     int
	need      resource.Amounts
	revocable bool
}

// SetOthers reports what is in use on an agent beyond state.Usage: by other frameworks,
// and by Berth's own shared executors, which the placer follows by itself.
func (p *Placer) SetOthers(agent string, used resource.Amounts) {
	n := p.node(agent)
	for _, e := range n.executors {
		if !e.revocable {
			used = used.Minus(e.need)
		}
	}
	if n.others != used {
		n.others, n.estimated = used, false
		p.stamp++
	}
}

// account adds a placed task to its agent's books, or with -1 removes it.
func (p *Placer) account(t *state.Task, stage *job.Stage, sign int) {
	if p.nodes[t.Agent] == nil && p.state.Agent(t.Agent) == nil {
		return
	}
	p.stamp++
	n := p.node(t.Agent)
	n.estimated = false
	n.book(t, stage, sign)
}

func (b *books) book(t *state.Task, stage *job.Stage, sign int) {
	switch {
	case stage == nil || !stage.Revocable:
	case sign > 0:
		b.revocable = b.revocable.Plus(t.Need)
	default:
		b.revocable = b.revocable.Minus(t.Need)
	}
	if t.Executor == "" {
		return
	}
	e := b.executors[t.Executor]
	if e.tasks += sign; e.tasks <= 0 {
		delete(b.executors, t.Executor)
		return
	}
	if stage != nil && stage.Executor != nil {
		e.need, e.revocable = stage.Executor.Resources.Amounts(), stage.Revocable
	}
	if b.executors == nil {
		b.executors = map[string]runningExecutor{}
	}
	b.executors[t.Executor] = e
}

// unused returns the pool that an agent should have left beside tasks that hold this much.
func (b *books) unused(a *state.Agent, tasks resource.Amounts, ports resource.PortSet) resource.Pool {
	used, lent := tasks.Plus(b.others), b.revocable
	for _, e := range b.executors {
		if used = used.Plus(e.need); e.revocable {
			lent = lent.Plus(e.need)
		}
	}
	for _, kind := range resource.Scalars {
		if kind != resource.CPUs && a.Revocable.Of(kind) == 0 {
			lent = lent.With(kind, 0)
		}
	}
	return resource.NewPool(a.Total.Minus(used.Minus(lent)), a.Revocable.Minus(lent), ports)
}

// estimate returns what should be free on an agent.
func (p *Placer) estimate(n *node) *room {
	if !n.estimated {
		n.free = roomIn(n.unused(n.agent, p.state.Usage(n.agent.ID).Total, nil))
		n.estimated, n.portsCounted = true, false
	}
	return &n.free
}

// estimatePorts returns the ports of an agent that none of Berth's tasks holds.
func (p *Placer) estimatePorts(n *node) resource.PortSet {
	if p.estimate(n); !n.portsCounted {
		n.freePorts, n.portsCounted = p.unusedPorts(n, nil), true
	}
	return n.freePorts
}

func (p *Placer) unusedPorts(n *node, freed map[state.TaskID]bool) resource.PortSet {
	var used []uint16
	for t := range p.state.AgentTasks(n.agent.ID) {
		if len(t.Ports) > 0 && !freed[t.ID] {
			used = append(used, t.Ports...)
		}
	}
	return n.ports.Without(used)
}
