package scheduler_test

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// master answers the core's calls at once. Tasks start, unless their command is "crash"; "sick" fails its check.
type master struct {
	agents     []*machine
	processes  map[string]*process
	events     []protocol.Event
	suppressed bool
	offers     int
	launches   int
	kills      int
	inverse    []protocol.AnswerInverse
	// drop loses the calls for which it is true.
	drop func(protocol.Call) bool
	// slowExit leaves killed processes alive until the test ends them.
	slowExit bool
}

type machine struct {
	state.Agent
	used              resource.Amounts
	offered, filtered bool
	lost, recovered   bool
}

type process struct {
	task   *state.Task
	on     *machine
	health state.Health
	dying  bool
}

func newMaster() *master { return &master{processes: map[string]*process{}} }

func (m *master) join(id, host, rack string) {
	total := resource.Amounts{CPUs: 4 * resource.Unit, Mem: 4096 * resource.Unit, Disk: 100 * resource.Unit}
	m.agents = append(m.agents, &machine{Agent: state.Agent{ID: id, Host: host, Rack: rack, Total: total, Ports: resource.PortSet{{First: 1000, Last: 1999}}}})
}

func (m *master) agent(id string) *machine {
	return m.agents[slices.IndexFunc(m.agents, func(a *machine) bool { return a.ID == id })]
}

func (m *master) emit(e protocol.Event) { m.events = append(m.events, e) }

func (m *master) resubscribe(stream protocol.Stream) {
	m.events, m.suppressed = []protocol.Event{protocol.Subscribed{Stream: stream}}, false
	for _, a := range m.agents {
		a.offered = false
	}
}

// drain returns the events so far, with an offer of whatever is free.
func (m *master) drain() []protocol.Event {
	var offers []protocol.Offer
	for _, a := range m.agents {
		if free := a.Total.Minus(a.used); !m.suppressed && !a.offered && !a.filtered && !a.lost && free.CPUs > 0 {
			m.offers++
			a.offered = true
			pool := resource.Pool{
				{Kind: resource.CPUs, Amount: free.CPUs}, {Kind: resource.Mem, Amount: free.Mem},
				{Kind: resource.Disk, Amount: free.Disk}, {Kind: resource.Ports, Ports: a.Ports},
			}
			offers = append(offers, protocol.Offer{Offer: placement.Offer{ID: a.ID, Agent: a.ID, Role: "*", Pool: pool}, From: a.Agent})
		}
	}
	if len(offers) > 0 {
		m.emit(protocol.Offered{Offers: offers})
	}
	events := m.events
	m.events = nil
	return events
}

func (m *master) handle(call protocol.Call) {
	dropped := m.drop != nil && m.drop(call)
	if launch, ok := call.(protocol.Launch); ok {
		m.launch(launch, dropped)
	}
	if dropped {
		return
	}
	switch call := call.(type) {
	case protocol.Decline:
		for _, id := range call.Offers {
			m.agent(id).offered, m.agent(id).filtered = false, true
		}
	case protocol.Suppress:
		m.suppressed = true
	case protocol.Revive:
		m.suppressed = false
		for _, a := range m.agents {
			a.filtered = false
		}
	case protocol.Kill:
		m.kills++
		if p := m.processes[call.Task]; p == nil || p.on.lost {
			m.answer(call.TaskRef)
		} else if p.dying = true; !m.slowExit {
			m.exit(p.task, protocol.Killed, protocol.Other)
		}
	case protocol.Reconcile:
		m.reconcile(call.Tasks)
	case protocol.AnswerInverse:
		m.inverse = append(m.inverse, call)
	case protocol.Survey:
		m.survey(call)
	}
}

func (m *master) launch(call protocol.Launch, dropped bool) {
	on := m.agent(call.Agent.ID)
	on.offered = false
	var delivered protocol.Delivered
	for _, a := range call.Tasks {
		if delivered.Tasks = append(delivered.Tasks, a.Task.ID); dropped {
			continue
		}
		m.launches++
		p := &process{task: a.Task, on: on}
		m.processes[a.Task.ID.String()], on.used = p, on.used.Plus(a.Task.Need)
		switch {
		case a.Stage.Command == "crash":
			m.exit(a.Task, protocol.Failed, protocol.Other)
		case a.Stage.Command == "sick":
			m.report(p, state.Unhealthy)
		case a.Stage.Health != nil:
			m.report(p, state.Healthy)
		default:
			m.report(p, state.Unchecked)
		}
	}
	m.emit(delivered)
}

func (m *master) report(p *process, health state.Health) {
	p.health = health
	m.emit(&protocol.Update{Task: p.task.ID.String(), Agent: p.on.ID, Phase: protocol.Running, Health: health, UUID: []byte{1}})
}

func (m *master) exit(task *state.Task, phase protocol.Phase, because protocol.Because) {
	id := task.ID.String()
	p := m.processes[id]
	delete(m.processes, id)
	p.on.used, p.on.filtered = p.on.used.Minus(task.Need), false
	m.emit(&protocol.Update{Task: id, Agent: p.on.ID, Phase: phase, Because: because, Message: fmt.Sprint("ended in phase ", phase), UUID: []byte{2}})
}

func (m *master) reconcile(refs []protocol.TaskRef) {
	if len(refs) == 0 {
		for _, p := range m.processesOf("", func(p *process) bool { return !p.on.lost }) {
			refs = append(refs, protocol.TaskRef{Task: p.task.ID.String(), Agent: p.on.ID})
		}
	}
	for _, ref := range refs {
		m.answer(ref)
	}
}

func (m *master) answer(ref protocol.TaskRef) {
	update := &protocol.Update{Task: ref.Task, Agent: ref.Agent, Phase: protocol.Gone, Because: protocol.Reconciliation}
	switch p := m.processes[ref.Task]; {
	case ref.Agent != "" && m.agent(ref.Agent).recovered:
		return
	case ref.Agent != "" && m.agent(ref.Agent).lost:
		update.Phase = protocol.Unreachable
	case p != nil:
		update.Phase, update.Health = protocol.Running, p.health
	}
	m.emit(update)
}

func (m *master) survey(call protocol.Survey) {
	answer := protocol.Surveyed{Round: call.Round, WithTasks: call.WithTasks}
	for _, a := range m.agents {
		if a.recovered {
			answer.Recovered = append(answer.Recovered, a.ID)
		} else if !a.lost {
			answer.Agents = append(answer.Agents, protocol.SurveyedAgent{Agent: a.Agent, Allocated: a.used})
		}
	}
	m.emit(answer)
}

// cut makes an agent unreachable. Its processes live on.
func (m *master) cut(id string) {
	a := m.agent(id)
	a.lost, a.offered = true, false
	m.emit(protocol.Rescinded{Offer: id})
	for _, p := range m.processesOf("", func(p *process) bool { return p.on == a }) {
		m.emit(&protocol.Update{Task: p.task.ID.String(), Agent: id, Phase: protocol.Unreachable})
	}
	m.emit(protocol.AgentLost{Agent: id})
}

func (m *master) mend(id string) {
	a := m.agent(id)
	a.lost = false
	for _, p := range m.processesOf("", func(p *process) bool { return p.on == a }) {
		m.report(p, p.health)
	}
}

// processesOf lists the processes of one job, or of all, that pass a filter, which may be nil.
func (m *master) processesOf(name string, filter func(*process) bool) (found []*process) {
	for _, id := range slices.Sorted(maps.Keys(m.processes)) {
		if p := m.processes[id]; (name == "" || p.task.ID.Job.Name == name) && (filter == nil || filter(p)) {
			found = append(found, p)
		}
	}
	return found
}

func (m *master) alive(name string) int { return len(m.processesOf(name, nil)) }

func (m *master) exitAll(name string, phase protocol.Phase) {
	for _, p := range m.processesOf(name, nil) {
		m.exit(p.task, phase, protocol.Other)
	}
}

// dropOnce loses the next call of each kind given.
func (m *master) dropOnce(kinds ...protocol.Call) {
	m.drop = func(call protocol.Call) bool {
		i := slices.IndexFunc(kinds, func(kind protocol.Call) bool { return fmt.Sprintf("%T", kind) == fmt.Sprintf("%T", call) })
		if i >= 0 {
			kinds = slices.Delete(kinds, i, i+1)
		}
		return i >= 0
	}
}
