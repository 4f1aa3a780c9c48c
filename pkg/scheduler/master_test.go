package scheduler_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// master answers the core's calls at once. A task starts and passes its check, unless its command says otherwise:
// "crash" exits at once and "flaky" after 2 s; "sick" fails every check; "mute" gets no result from its check;
// "hang" never gets past its fetch; and "vanish" is lost. Where the map behave names the command, it counts as that other.
type master struct {
	agents     []*machine
	byID       map[string]*machine
	processes  map[string]*process
	finished   []protocol.OwnTask // that the master remembers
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
	// slowDelivery leaves it to the test to say that a launch has been answered.
	slowDelivery bool
	// stopTime is how long a killed process takes to end by itself.
	stopTime time.Duration
	behave   map[string]string
	now      time.Time
	timers   agenda.Agenda[*func(), int64]
	updates  uint32
	// sidecars holds the agent of each that runs, by ID. They end only when they are told to.
	sidecars map[string]string
	// refuse names the operation on volumes that fails: "reserve", "create" or "release".
	refuse string
}

type machine struct {
	state.Agent
	used              resource.Amounts
	offered, filtered bool
	lost, recovered   bool
	reserved          []state.Reserved
}

type process struct {
	task        *state.Task
	on          *machine
	health      state.Health
	dying       bool
	stage       *job.Stage
	staging     bool
	fingerprint string
}

func (p *process) listed() protocol.OwnTask {
	return protocol.OwnTask{
		TaskRef: protocol.RefOf(p.task), ID: p.task.ID, Fingerprint: p.fingerprint, Need: p.task.Need, Ports: p.task.Ports, Checked: p.stage.Checked(),
		Reservation: p.task.Reservation,
	}
}

func newMaster() *master {
	return &master{byID: map[string]*machine{}, processes: map[string]*process{}, behave: map[string]string{}, sidecars: map[string]string{}}
}

// after does something to a process later, if it still runs and is not being killed.
func (m *master) after(d time.Duration, p *process, do func()) {
	dying := p.dying
	m.timers.Set(new(func() {
		if m.processes[p.task.ID.String()] == p && p.dying == dying && !p.on.lost {
			do()
		}
	}), m.now.Add(d).UnixNano())
}

func (m *master) uuid() []byte {
	m.updates++
	return binary.BigEndian.AppendUint32(nil, m.updates)
}

// sicken has a process fail every check from now on.
func (m *master) sicken(p *process) {
	m.report(p, state.Unhealthy)
	m.after(time.Duration(p.stage.Health.Interval), p, func() { m.sicken(p) })
}

func (m *master) join(id, host, rack string) {
	total := resource.Amounts{CPUs: 4 * resource.Unit, Mem: 4096 * resource.Unit, Disk: 100 * resource.Unit}
	m.agents = append(m.agents, &machine{Agent: state.Agent{ID: id, Host: host, Rack: rack, Total: total, Ports: resource.PortSet{{First: 1000, Last: 1999}}}})
	m.byID[id] = m.agents[len(m.agents)-1]
}

func (m *master) agent(id string) *machine {
	return m.byID[id]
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
	for do, due := m.timers.Pop(m.now.UnixNano()); due; do, due = m.timers.Pop(m.now.UnixNano()) {
		(*do)()
	}
	var offers []protocol.Offer
	for _, a := range m.agents {
		if m.suppressed || a.offered || a.filtered || a.lost {
			continue
		}
		if free, disks, idle := m.free(a); free.CPUs > 0 || idle != nil {
			m.offers++
			a.offered = true
			pool := resource.Pool{
				{Kind: resource.CPUs, Amount: free.CPUs}, {Kind: resource.Mem, Amount: free.Mem},
				{Kind: resource.Disk, Amount: free.Disk}, {Kind: resource.Ports, Ports: a.Ports},
			}
			offers = append(offers, protocol.Offer{Offer: placement.Offer{ID: a.ID, Agent: a.ID, Role: "berth", Pool: pool, Disks: disks, Reserved: idle}, From: a.Agent})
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
	case protocol.Release:
		m.release(call)
	case protocol.Suppress:
		m.suppressed = true
	case protocol.Revive:
		m.suppressed = false
		for _, a := range m.agents {
			a.filtered = false
		}
	case protocol.Kill:
		m.kills++
		if agent, runs := m.sidecars[call.Task]; runs && !m.agent(agent).lost {
			m.exitSidecar(call.Task, protocol.Killed)
		} else if p := m.processes[call.Task]; p == nil || p.on.lost {
			m.answer(call.TaskRef)
		} else if p.dying = true; m.stopTime > 0 {
			m.emit(&protocol.Update{Task: call.Task, Agent: p.on.ID, Phase: protocol.Killing, UUID: m.uuid()})
			m.after(m.stopTime, p, func() { m.exit(p.task, protocol.Killed, protocol.Other) })
		} else if !m.slowExit {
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
		if a.Reserving != nil && !m.reserve(on, a.Reserving) {
			m.emit(&protocol.Update{Task: a.Task.ID.String(), Agent: on.ID, Phase: protocol.Invalid, Message: "it uses more than was offered"})
			continue
		}
		m.launches++
		p := &process{task: a.Task, on: on, stage: a.Stage, fingerprint: state.Fingerprint(call.FingerprintKey, a.Stage, call.ScheduledAt[a.Task.ID.StageKey])}
		m.processes[a.Task.ID.String()], on.used = p, on.used.Plus(unreservedNeed(a.Task))
		m.startSidecars(p)
		m.start(p, cmp.Or(m.behave[a.Stage.Command], a.Stage.Command))
	}
	if !m.slowDelivery {
		m.emit(delivered)
	}
}

func (m *master) start(p *process, command string) {
	switch {
	case command == "crash":
		m.exit(p.task, protocol.Failed, protocol.Other)
	case command == "vanish":
		m.exit(p.task, protocol.Lost, protocol.Other)
	case command == "hang":
		p.staging = true
	case command == "sick":
		m.sicken(p)
	case p.stage.Health != nil && command != "mute":
		m.report(p, state.Healthy)
	default:
		m.report(p, state.Unchecked)
	}
	if command == "flaky" {
		m.after(2*time.Second, p, func() { m.exit(p.task, protocol.Failed, protocol.Other) })
	}
}

func (m *master) report(p *process, health state.Health) {
	p.health = health
	m.emit(&protocol.Update{Task: p.task.ID.String(), Agent: p.on.ID, Phase: protocol.Running, Health: health, UUID: m.uuid()})
}

func (m *master) exit(task *state.Task, phase protocol.Phase, because protocol.Because) {
	id := task.ID.String()
	p := m.processes[id]
	if delete(m.processes, id); phase == protocol.Finished {
		m.finished = append(m.finished, p.listed())
	}
	p.on.used, p.on.filtered = p.on.used.Minus(unreservedNeed(task)), false
	m.emit(&protocol.Update{Task: id, Agent: p.on.ID, Phase: phase, Because: because, Message: "its process ended", UUID: m.uuid()})
}

func (m *master) reconcile(refs []protocol.TaskRef) {
	if len(refs) == 0 {
		for _, p := range m.processesOf("", func(p *process) bool { return !p.on.lost }) {
			refs = append(refs, protocol.TaskRef{Task: p.task.ID.String(), Agent: p.on.ID})
		}
		for _, id := range slices.Sorted(maps.Keys(m.sidecars)) {
			refs = append(refs, protocol.TaskRef{Task: id, Agent: m.sidecars[id]})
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
	case m.sidecars[ref.Task] != "":
		update.Phase = protocol.Running
	case p != nil && p.staging:
		update.Phase = protocol.Staging
	case p != nil && p.dying && m.stopTime > 0:
		update.Phase = protocol.Killing
	case p != nil:
		update.Phase, update.Health = protocol.Running, p.health
	}
	m.emit(update)
}

func (m *master) survey(call protocol.Survey) {
	answer := protocol.Surveyed{Round: call.Round, WithTasks: call.WithTasks, WithOwn: call.WithOwn}
	own := map[*machine][]protocol.OwnTask{}
	if call.WithOwn {
		answer.Finished = m.finished
		for _, p := range m.processesOf("", nil) {
			own[p.on] = append(own[p.on], p.listed())
		}
	}
	for _, a := range m.agents {
		if a.recovered {
			answer.Recovered = append(answer.Recovered, a.ID)
		} else if !a.lost {
			answer.Agents = append(answer.Agents, protocol.SurveyedAgent{Agent: a.Agent, Allocated: m.allocated(a), Own: own[a], Reserved: slices.Clone(a.reserved)})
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
