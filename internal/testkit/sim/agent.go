package sim

import (
	"slices"
	"strconv"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const pingTimeout = 5 * time.Second

// agentState is what the master thinks of an agent.
type agentState uint8

const (
	registered agentState = iota
	recovered             // a restarted master has not heard from it
	unreachable
	removed
)

// agent is one agent ID of a host.
type agent struct {
	*world
	id    string
	host  *host
	info  *pb.AgentInfo
	url   *pb.URL
	state agentState

	inactive              bool // the master has seen its connection break
	draining, everDrained bool // by Mesos itself
	offers                []*offer
	filters               []filter
	inverseOffer          string // the ID of the outstanding one
	inverseFilter         time.Duration

	tasks         []*process // until their end is acknowledged
	executors     []*executor
	used          holdings
	messages      fifo
	registrations int // a message reaches only the registration that it was sent to

	cutOff  bool
	outages int
	// cutOffAt is when its first outage began.
	cutOffAt time.Duration
	// lostToClock says that Berth has given it up while a wrong clock was being corrected.
	lostToClock bool
	// staysRecovered keeps a master from ever marking it unreachable.
	staysRecovered bool
	retired        bool // another agent has taken its place, and its processes are dead
}

func (m *master) addAgent(h *host) {
	a := &agent{world: m.world, id: "a" + strconv.Itoa(len(m.agents)+1), host: h}
	rack := &pb.Attribute{Name: new("rack"), Type: pb.Value_TEXT.Enum(), Text: &pb.Value_Text{Value: &h.rack}}
	zone := &pb.Attribute{Name: new("zone"), Type: pb.Value_TEXT.Enum(), Text: &pb.Value_Text{Value: &h.zone}}
	a.reportTotal()
	a.info = &pb.AgentInfo{Id: &pb.AgentID{Value: &a.id}, Hostname: &h.name, Attributes: []*pb.Attribute{rack, zone}, Resources: h.total.messages(nil)}
	a.url = &pb.URL{Scheme: new("http"), Address: &pb.Address{Ip: &h.ip, Port: new(int32(5051))}}
	h.agent, m.agents, m.byID[a.id] = a, append(m.agents, a), a
	m.allocateSoon()
}

func (a *agent) connected() bool { return !a.cutOff && a.state == registered }

// relay carries a message from the master, which does not remember it.
func (a *agent) relay(do func()) {
	if registration := a.registrations; a.connected() {
		a.inOrder(&a.messages, func() {
			if a.connected() && a.registrations == registration {
				do()
			}
		})
	}
}

func (a *agent) launch(l launch) {
	switch earlier := a.master.processes[l.id]; {
	case earlier == nil:
	case !a.checker.restored:
		a.fail("P2", "%s is launched twice", l.id)
	case !earlier.forgotten && earlier.agent.state != removed:
		a.master.sendOnce(status{state: pb.TaskState_TASK_ERROR, reason: pb.TaskStatus_REASON_TASK_INVALID}.event(l.id, a.id))
		return
	}
	p := newProcess(a, l)
	a.tasks, a.master.processes[p.id] = append(a.tasks, p), p
	a.used.add(l.holdings)
	if main := a.master.processes[l.main]; l.sidecar != "" && main != nil {
		p.mainProcess, main.sidecars = main, append(main.sidecars, p)
	}
	if l.executor != nil {
		p.sharedExecutor = a.joinExecutor(l.executor)
	}
	a.relay(p.arrive)
}

func (a *agent) resendUpdates() {
	for _, p := range a.tasks {
		p.resend()
	}
}

// drain is Mesos's own: it kills the agent's tasks, and offers nothing of it for a while.
func (a *agent) drain(length time.Duration) {
	a.draining, a.everDrained = true, true
	a.rescindOffers()
	for _, p := range a.tasks {
		a.relay(func() { p.kill(pb.TaskStatus_REASON_AGENT_DRAINING) })
	}
	a.after(length, func() {
		a.draining = false
		a.master.allocateSoon()
	})
}

// planMaintenance gives the host a window, which runs out or is taken off the schedule.
func (h *host) planMaintenance(length time.Duration) {
	w := h.agent.world
	setWindow := func(window *pb.Unavailability) {
		h.window = window
		h.agent.rescindOffers()
		w.master.allocateSoon()
	}
	window := &pb.Unavailability{Start: &pb.TimeInfo{Nanoseconds: new(w.trueTime().UnixNano())}}
	if w.chance(0.5) {
		window.Duration = &pb.DurationInfo{Nanoseconds: new(int64(length))}
	} else {
		w.after(length, func() { setWindow(nil) })
	}
	setWindow(window)
}

// lose cuts the agent off for a while. The fault says how it comes back.
func (a *agent) lose(how fault, outage time.Duration) {
	if a.cutOff {
		return
	}
	a.log(a.id, "on", a.host.name, "is cut off for", outage)
	a.cutOff, a.staysRecovered = true, how == agentDiesWithMaster
	if a.outages++; a.outages == 1 {
		a.cutOffAt = a.now
	}
	if a.inactive = a.chance(0.5); a.inactive {
		a.rescindOffers()
	}
	a.timeOut(pingTimeout)
	if how != agentCutOff {
		for _, p := range a.tasks {
			p.end(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_AGENT_RESTARTED)
		}
		for _, e := range slices.Clone(a.executors) {
			a.removeExecutor(e)
		}
	}
	a.after(outage, func() {
		if how == agentReplaced || how == agentDiesWithMaster {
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
		if a.cutOff && a.outages == outages && a.master.restarts == restarts && !a.master.down() && a.state <= recovered && !a.staysRecovered {
			a.drop(unreachable, pb.TaskState_TASK_UNREACHABLE)
		}
	})
}

func (a *agent) drop(to agentState, tasks pb.TaskState) {
	a.log("master", "loses", a.id)
	a.rescindOffers()
	for _, p := range a.tasks {
		if a.state == registered {
			a.master.sendOnce(status{state: tasks, reason: pb.TaskStatus_REASON_AGENT_REMOVED}.event(p.id, a.id))
		}
	}
	a.state = to
	a.master.sendOnce(&pb.SchedulerEvent{Type: pb.SchedulerEvent_FAILURE.Enum(), Failure: &pb.SchedulerEvent_Failure{AgentId: a.info.Id}})
}

// retire puts another agent in its place. One at the same address may make the master remove the old one.
func (a *agent) retire() {
	m := a.master
	if m.down() {
		a.after(m.upAt-a.now, a.retire)
		return
	}
	if a.state == registered && a.chance(0.5) {
		a.drop(removed, pb.TaskState_TASK_LOST)
	}
	a.retired = true
	if i := slices.Index(m.hosts, a.host); a.staysRecovered && a.chance(0.5) {
		m.hosts[i] = m.newHost(a.host.rack)
	} else {
		m.addAgent(a.host)
	}
	a.log(m.agents[len(m.agents)-1].id, "takes the place of", a.id)
}

// register tells the master which tasks the agent has.
func (a *agent) register() {
	if a.cutOff || a.master.down() {
		return
	}
	a.log(a.id, "registers")
	was := a.state
	a.state, a.inactive = registered, false
	a.registrations++
	for _, p := range slices.Clone(a.tasks) {
		switch {
		case p.arrived && was == unreachable:
			// This is the latest state, so the updates that are still queued go backwards.
			a.master.sendOnce(status{state: p.latest.state, health: p.latest.health, reason: pb.TaskStatus_REASON_AGENT_REREGISTERED}.event(p.id, a.id))
		case !p.arrived:
			p.release()
			if p.forget(); was == registered {
				a.master.sendOnce(status{state: pb.TaskState_TASK_DROPPED, reason: pb.TaskStatus_REASON_RECONCILIATION}.event(p.id, a.id))
			}
		}
	}
	a.reportTotal()
	a.resendUpdates()
	a.master.allocateSoon()
}
