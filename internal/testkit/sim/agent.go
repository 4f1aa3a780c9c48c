package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const pingTimeout = 5 * time.Second

// standing is what the master thinks of an agent.
type standing uint8

const (
	registered standing = iota
	recovered           // a restarted master has not heard from it
	unreachable
	removed
)

// agent is one agent ID of a host.
type agent struct {
	*world
	id       string
	host     *host
	standing standing
	inactive bool // the master has seen its connection break
	draining bool // by Mesos itself
	offers   []*offer
	filters  []filter
	tasks    []*process // until their end is acknowledged
	orders   lane
	sessions int // an order reaches only the registration that it was sent to

	cutOff  bool
	outages int
	retired bool // its host has another ID now, and its processes are dead
}

func (m *master) addAgent(h *host) {
	h.agent = &agent{world: m.world, id: "a" + strconv.Itoa(len(m.agents)+1), host: h}
	m.agents, m.byID[h.agent.id] = append(m.agents, h.agent), h.agent
	m.allocateSoon()
}

func (a *agent) connected() bool { return !a.cutOff && a.standing == registered }

// used counts an executor once, for as long as one of its tasks holds resources.
func (a *agent) used() (sum goods) {
	var executors []*placement.Executor
	for _, p := range a.tasks {
		if p.ended {
			continue
		}
		sum = sum.plus(p.goods)
		if p.Executor != nil && !slices.Contains(executors, p.Executor) {
			executors, sum = append(executors, p.Executor), sum.plus(a.goodsOf(p.Executor.Takes))
		}
	}
	return sum
}

// relay carries an order from the master, which does not remember it.
func (a *agent) relay(do func()) {
	if session := a.sessions; a.connected() {
		a.inOrder(&a.orders, func() {
			if a.connected() && a.sessions == session {
				do()
			}
		})
	}
}

func (a *agent) launch(assignment placement.Assignment) {
	p := &process{Assignment: assignment, world: a.world, id: assignment.Task.ID.String(), agent: a, goods: a.goodsOf(assignment.Takes)}
	switch earlier := a.master.processes[p.id]; {
	case earlier == nil:
	case !a.ledger.rewound:
		a.fail("P2", "%s is launched twice", p.id)
	case !earlier.forgotten && earlier.agent.standing != removed:
		a.master.mention(&protocol.Update{Task: p.id, Agent: a.id, Phase: protocol.Invalid})
		return
	}
	a.tasks, a.master.processes[p.id] = append(a.tasks, p), p
	a.relay(p.arrive)
}

// drain is Mesos's own: it kills the agent's tasks, and offers nothing of it for a while.
func (a *agent) drain(duration time.Duration) {
	a.draining = true
	a.rescindOffers()
	for _, p := range a.tasks {
		a.relay(func() { p.kill(protocol.AgentFault) })
	}
	a.after(duration, func() {
		a.draining = false
		a.master.allocateSoon()
	})
}

// planMaintenance gives the host a window, which runs out or is taken off the schedule.
func (h *host) planMaintenance(duration time.Duration) {
	w := h.agent.world
	now := state.At(w.epoch.Add(w.now))
	h.window = state.Window{Start: now, End: pick(w, now.Add(duration), state.Never)}
	h.agent.rescindOffers()
	w.master.mention(protocol.InverseOffered{ID: "inverse", Agent: h.agent.id, Window: h.window})
	w.master.allocateSoon()
	if h.window.End == state.Never {
		w.after(duration, func() { h.window = state.Window{} })
	}
}

// lose cuts the agent off for a while. The fault says how it comes back.
func (a *agent) lose(how fault, outage time.Duration) {
	if a.cutOff {
		return
	}
	a.log(a.id, "on", a.host.name, "is cut off for", outage)
	a.cutOff = true
	a.outages++
	if a.inactive = a.chance(0.5); a.inactive {
		a.rescindOffers()
	}
	a.timeOut(pingTimeout)
	if how != agentCutOff {
		for _, p := range a.tasks {
			p.end(protocol.Failed, protocol.AgentFault)
		}
	}
	a.after(outage, func() {
		if how == agentReplaced {
			a.retire()
		} else {
			a.cutOff = false
			a.register()
		}
	})
}

// timeOut has the master give up on the agent unless it hears from it in time.
func (a *agent) timeOut(wait time.Duration) {
	outages, restarts := a.outages, a.master.restarts
	a.after(wait, func() {
		if a.cutOff && a.outages == outages && a.master.restarts == restarts && !a.master.down && a.standing <= recovered {
			a.drop(unreachable, protocol.Unreachable)
		}
	})
}

func (a *agent) drop(to standing, phase protocol.Phase) {
	a.log("master", "loses", a.id)
	a.rescindOffers()
	if a.standing == registered {
		for _, p := range a.tasks {
			a.master.mention(&protocol.Update{Task: p.id, Agent: a.id, Phase: phase, Because: protocol.AgentFault})
		}
	}
	a.standing = to
	a.master.mention(protocol.AgentLost{Agent: a.id})
}

// retire gives the host a new agent. At the same address, that makes the master remove the old one.
func (a *agent) retire() {
	if a.master.down {
		a.after(time.Second, a.retire)
		return
	}
	if a.standing == registered && a.chance(0.5) {
		a.drop(removed, protocol.Lost)
	}
	a.retired = true
	a.master.addAgent(a.host)
	a.log(a.host.agent.id, "takes over", a.host.name)
}

// register tells the master which tasks the agent has.
func (a *agent) register() {
	if a.cutOff || a.master.down {
		return
	}
	a.log(a.id, "registers")
	was := a.standing
	a.standing, a.inactive = registered, false
	a.sessions++
	for _, p := range slices.Clone(a.tasks) {
		switch {
		case p.arrived && was == unreachable:
			// This is the latest state, so the updates that are still queued go backwards.
			a.master.mention(&protocol.Update{Task: p.id, Agent: a.id, Phase: p.latest.Phase, Health: p.latest.Health})
		case !p.arrived:
			if p.forget(); was == registered {
				a.master.mention(&protocol.Update{Task: p.id, Agent: a.id, Phase: protocol.Dropped, Because: protocol.Reconciliation})
			}
		}
		p.forward()
	}
	a.master.allocateSoon()
}
