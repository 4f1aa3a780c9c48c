package sim

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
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

func (m *master) tell(event scheduler.Event) {
	if m.stream != nil {
		m.stream.emit(&m.stream.events, event)
	}
}

// mention tells what nobody sends again if it is lost.
func (m *master) mention(event scheduler.Event) {
	if !m.happens(newsLost) {
		m.tell(event)
	}
}

func (m *master) handle(call scheduler.Call) {
	switch call := call.(type) {
	case scheduler.Launch:
		m.accept(call)
	case scheduler.Decline:
		m.decline(call)
	case scheduler.Suppress:
		m.suppressed = true
	default:
		if !m.happens(callLost) {
			m.handleLosable(call)
		}
	}
}

func (m *master) handleLosable(call scheduler.Call) {
	switch call := call.(type) {
	case scheduler.Revive:
		m.suppressed = false
		m.clearFilters()
		m.allocateSoon()
	case scheduler.Kill:
		if p := m.listed(call.Task); p != nil {
			p.agent.relay(func() { p.kill(scheduler.Other) })
		} else {
			m.reconcileOne(call.TaskRef)
		}
	case scheduler.Acknowledge:
		if p := m.listed(call.Task); p != nil {
			p.agent.relay(func() { p.acknowledge(call.UUID) })
		}
	case scheduler.Reconcile:
		m.reconcile(call.Tasks)
	case scheduler.Survey:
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

func (m *master) reconcile(tasks []scheduler.TaskRef) {
	for _, ref := range tasks {
		m.reconcileOne(ref)
	}
	if len(tasks) > 0 {
		return
	}
	for _, a := range m.agents {
		for _, p := range a.tasks {
			if a.standing == registered {
				m.reconcileOne(scheduler.TaskRef{Task: p.id, Agent: a.id})
			}
		}
	}
}

func (m *master) reconcileOne(ref scheduler.TaskRef) {
	answer := scheduler.Update{Task: ref.Task, Agent: ref.Agent, Because: scheduler.Reconciliation}
	switch p, a := m.listed(ref.Task), m.byID[ref.Agent]; {
	case p != nil:
		answer.Phase, answer.Health = p.forwarded.Phase, p.forwarded.Health
	case a == nil || a.standing == removed:
		answer.Phase = scheduler.Unknown
	case a.standing == recovered:
		return
	case a.standing == unreachable:
		answer.Phase = scheduler.Unreachable
	default:
		answer.Phase = scheduler.Gone
	}
	m.mention(&answer)
}

func (m *master) survey(call scheduler.Survey) scheduler.Surveyed {
	list := scheduler.Surveyed{Round: call.Round, WithTasks: call.WithTasks, Agents: make([]scheduler.SurveyedAgent, 0, len(m.hosts))}
	for _, a := range m.agents {
		switch a.standing {
		case recovered:
			list.Recovered = append(list.Recovered, a.id)
		case registered:
			found, total := scheduler.SurveyedAgent{Agent: a.describe(), Allocated: a.used().sum(false)}, a.host.total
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
