package sim

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

var racks = []string{"r1", "r2", "r3"}

// master models a Mesos master with one checkpointing, partition-aware framework.
type master struct {
	*world
	hosts  []*host
	agents []*agent // every ID there has been
	byID   map[string]*agent
	// processes holds every task that the master ever accepted.
	processes map[string]*process

	down       bool
	restarts   int
	stream     *stream
	suppressed bool
	offers     map[string]*offer // all that were ever made
	allocating bool
}

type host struct {
	name, rack string
	total      goods
	agent      *agent
	window     state.Window
}

func newMaster(w *world) *master {
	m := &master{world: w, byID: map[string]*agent{}, processes: map[string]*process{}, offers: map[string]*offer{}}
	// Only from ten agents on is the loss of many at once held back.
	for i := range pick(w, 6, 6, 6, 6, 7, 12) {
		h := &host{name: fmt.Sprintf("h%d", i+1), rack: racks[i%len(racks)], total: goods{ports: pick[uint32](w, 0xffff, 0xf0f0f5)}}
		cpus, mem := pick[resource.Milli](w, 0, 300, 1000), pick[resource.Milli](w, 0, 100)*resource.Unit
		h.total.amounts = [...]resource.Milli{4000 - cpus, cpus, 2000, mem, 4096*resource.Unit - mem, 1000 * resource.Unit}
		m.hosts = append(m.hosts, h)
		m.addAgent(h)
	}
	return m
}

// running yields the processes that truly run.
func (m *master) running(yield func(*process) bool) {
	for _, a := range m.agents {
		for _, p := range a.tasks {
			if p.alive() && !yield(p) {
				return
			}
		}
	}
}

// subscribe lets the last subscriber win. Filters outlive a stream that is replaced while it is open.
func (m *master) subscribe(s *stream) {
	m.endStream()
	m.stream, m.suppressed = s, false
	for _, a := range m.agents {
		for _, p := range a.tasks {
			p.forward()
		}
	}
	m.allocateSoon()
}

func (m *master) disconnect(s *stream) {
	if m.stream == s {
		m.endStream()
		m.clearFilters()
	}
}

// endStream kills the offers without rescinding them.
func (m *master) endStream() {
	if s := m.stream; s != nil {
		m.inOrder(&s.events, s.close)
	}
	m.stream = nil
	for _, a := range m.agents {
		a.offers = nil
	}
}

// restart forgets everything but the list of agents.
func (m *master) restart() {
	if m.down {
		return
	}
	m.disconnect(m.stream)
	m.down = true
	m.restarts++
	for _, a := range m.agents {
		if a.standing == registered {
			a.standing = recovered
		}
	}
	m.after(m.upTo(3*time.Second), func() {
		m.log("master", "is back")
		m.down = false
		for _, a := range m.agents {
			m.after(m.upTo(8*time.Second), a.register)
			a.timeOut(15 * time.Second)
		}
	})
}

func (m *master) tell(event protocol.Event) {
	if m.stream != nil {
		m.stream.emit(&m.stream.events, event)
	}
}

// mention tells what nobody sends again if it is lost.
func (m *master) mention(event protocol.Event) {
	if !m.happens(newsLost) {
		m.tell(event)
	}
}

func (m *master) handle(call protocol.Call) {
	switch call := call.(type) {
	case protocol.Launch:
		m.accept(call)
	case protocol.Decline:
		m.decline(call)
	case protocol.Suppress:
		m.suppressed = true
	default:
		if !m.happens(callLost) {
			m.handleLosable(call)
		}
	}
}

func (m *master) handleLosable(call protocol.Call) {
	switch call := call.(type) {
	case protocol.Revive:
		m.suppressed = false
		m.clearFilters()
		m.allocateSoon()
	case protocol.Kill:
		if p := m.listed(call.Task); p != nil {
			p.agent.relay(func() { p.kill(protocol.Other) })
		} else {
			m.reconcileOne(call.TaskRef)
		}
	case protocol.Acknowledge:
		if p := m.listed(call.Task); p != nil {
			p.agent.relay(func() { p.acknowledge(call.UUID) })
		}
	case protocol.Reconcile:
		m.reconcile(call.Tasks)
	case protocol.Survey:
		m.stream.emit(&m.stream.answers, m.survey(call))
	}
}

// listed returns a task that the master knows on a registered agent, or nil.
func (m *master) listed(id string) *process {
	if p := m.processes[id]; p != nil && !p.forgotten && p.agent.standing == registered {
		return p
	}
	return nil
}

func (m *master) reconcile(tasks []protocol.TaskRef) {
	for _, ref := range tasks {
		m.reconcileOne(ref)
	}
	if len(tasks) > 0 {
		return
	}
	for _, a := range m.agents {
		for _, p := range a.tasks {
			if a.standing == registered {
				m.reconcileOne(protocol.TaskRef{Task: p.id, Agent: a.id})
			}
		}
	}
}

func (m *master) reconcileOne(ref protocol.TaskRef) {
	answer := protocol.Update{Task: ref.Task, Agent: ref.Agent, Because: protocol.Reconciliation}
	switch p, a := m.listed(ref.Task), m.byID[ref.Agent]; {
	case p != nil:
		answer.Phase, answer.Health = p.forwarded.Phase, p.forwarded.Health
	case a == nil || a.standing == removed:
		answer.Phase = protocol.Unknown
	case a.standing == recovered:
		return
	case a.standing == unreachable:
		answer.Phase = protocol.Unreachable
	default:
		answer.Phase = protocol.Gone
	}
	m.mention(&answer)
}

func (m *master) survey(call protocol.Survey) protocol.Surveyed {
	list := protocol.Surveyed{Round: call.Round, WithTasks: call.WithTasks, Agents: make([]protocol.SurveyedAgent, 0, len(m.hosts))}
	for _, a := range m.agents {
		switch a.standing {
		case recovered:
			list.Recovered = append(list.Recovered, a.id)
		case registered:
			found, total := protocol.SurveyedAgent{Agent: a.describe(), Allocated: a.used().sum(false)}, a.host.total
			found.Total, found.Revocable, found.Ports = total.sum(false), total.sum(true), total.portSet()
			list.Agents = append(list.Agents, found)
		}
	}
	if call.WithPorts {
		list.Ports = m.portsOfTasks()
	}
	return list
}

func (a *agent) describe() state.Agent {
	return state.Agent{ID: a.id, Host: a.host.name, Rack: a.host.rack, Deactivated: a.draining, Maintenance: a.host.window}
}
