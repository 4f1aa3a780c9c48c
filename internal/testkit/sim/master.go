package sim

import (
	"fmt"
	"net/http"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// recoveryTimeout is how long a new master waits for an agent, unless the agent is one that it never gives up.
const recoveryTimeout = 15 * time.Second

var racks = []string{"r1", "r2", "r3"}

// master models a Mesos master with one checkpointing, partition-aware framework.
type master struct {
	*world
	hosts  []*host  // those in service
	agents []*agent // every ID there has been
	byID   map[string]*agent
	// processes holds every task that the master ever accepted.
	processes map[string]*process

	upAt       time.Duration // the end of its latest outage
	restarts   int
	dropsUntil time.Duration // it drops every launch until then
	surveyTime time.Duration // how long it takes to list its agents

	framework    *pb.FrameworkInfo
	subscriber   *connection
	suppressed   bool
	offers       map[string]*offer // all that were ever made
	allocating   bool
	partMessages map[part]*pb.Resource
}

type host struct {
	name, rack, zone, ip string
	// total is as the master has it, and checkpointed as the host's agent does.
	total, checkpointed holdings
	agent               *agent
	window              *pb.Unavailability
}

func newMaster(w *world) *master {
	m := &master{world: w, byID: map[string]*agent{}, processes: map[string]*process{}, offers: map[string]*offer{}, partMessages: map[part]*pb.Resource{}}
	// Only from ten agents on is the loss of many at once held back.
	for i := range pick(w, 6, 6, 6, 6, 7, 12) {
		m.hosts = append(m.hosts, m.newHost(racks[i%len(racks)]))
	}
	return m
}

func (m *master) newHost(rack string) *host {
	n := len(m.agents) + 1
	h := &host{name: fmt.Sprint("h", n), rack: rack, zone: fmt.Sprint("z", n%2), ip: fmt.Sprint("192.0.2.", n)}
	h.total.ports = pick[uint32](m.world, 0xffff, 0xf0f0f5)
	cpus, mem := pick[resource.Milli](m.world, 0, 300, 1000), pick[resource.Milli](m.world, 0, 100)*resource.Unit
	h.total.amounts = [...]resource.Milli{4000 - cpus, cpus, 2000, mem, hostMem - mem, 1000 * resource.Unit}
	h.checkpointed = h.total
	m.addAgent(h)
	return h
}

func (m *master) down() bool { return m.now < m.upAt }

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

func decodeCall(request []byte) *pb.SchedulerCall {
	call := &pb.SchedulerCall{}
	return must(call, call.UnmarshalVT(request))
}

// subscribe lets the last subscriber win, and returns the first record of its stream.
// Filters outlive a stream that is replaced while it is open.
func (m *master) subscribe(c *connection, request []byte) []byte {
	info := decodeCall(request).GetSubscribe().GetFrameworkInfo()
	if m.framework != nil && m.framework.Id.GetValue() != info.Id.GetValue() {
		m.fail("P2", "a second framework subscribes")
	}
	if m.subscriber != nil {
		m.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_ERROR.Enum(), Error: &pb.SchedulerEvent_Error{Message: new("Framework failed over")}})
	}
	m.endStream()
	m.framework, m.subscriber, m.suppressed = info, c, false
	for _, a := range m.agents {
		a.resendUpdates()
	}
	m.allocateSoon()
	return must((&pb.SchedulerEvent{Type: pb.SchedulerEvent_SUBSCRIBED.Enum(), Subscribed: &pb.SchedulerEvent_Subscribed{FrameworkId: info.Id}}).MarshalVT())
}

func (m *master) disconnect(c *connection) {
	if m.subscriber == c {
		m.endStream()
		m.clearFilters()
	}
}

// endStream kills the offers without rescinding them.
func (m *master) endStream() {
	if m.subscriber != nil {
		m.subscriber.hangUp()
	}
	m.subscriber = nil
	for _, a := range m.agents {
		a.offers, a.inverseOffer = nil, ""
	}
}

// restart forgets everything but the list of agents.
func (m *master) restart(outage time.Duration) {
	m.disconnect(m.subscriber)
	m.upAt = max(m.upAt, m.now+outage)
	m.restarts++
	for _, a := range m.agents {
		if a.state == registered {
			a.state = recovered
		}
	}
	restarts := m.restarts
	m.after(m.upAt-m.now, func() {
		if m.restarts != restarts {
			return
		}
		m.log("master", "is back")
		for _, a := range m.agents {
			m.after(m.upTo(maxReregistration), a.register)
			a.timeOut(recoveryTimeout)
		}
	})
}

func (m *master) send(event *pb.SchedulerEvent) {
	if m.subscriber != nil {
		m.subscriber.write(event)
	}
}

// sendOnce is for what nobody sends again if it is lost.
func (m *master) sendOnce(event *pb.SchedulerEvent) {
	if !m.happens(eventLost) {
		m.send(event)
	}
}

// call answers one request of the scheduler API. A call that it has accepted may still be lost.
func (m *master) call(from *connection, request []byte) response {
	call := decodeCall(request)
	var operations []operation
	if call.Accept != nil {
		operations = m.readOperations(call.Accept)
	}
	switch {
	case m.down():
		return response{}
	case m.subscriber != from:
		return response{http.StatusBadRequest, "The stream ID included in this request didn't match"}
	case call.FrameworkId.GetValue() != m.framework.Id.GetValue():
		m.fail("P2", "a call names another framework")
	case call.Accept != nil && m.happens(launchRefused):
		for _, o := range operations {
			m.checker.noteRefused(o.launches)
		}
		return response{http.StatusBadRequest, "Failed to validate scheduler::Call"}
	case call.Accept != nil:
		m.accept(call.Accept, operations)
	case call.Decline != nil:
		m.decline(call.Decline)
	case call.GetType() == pb.SchedulerCall_SUPPRESS:
		m.suppressed = true
	case !m.happens(callLost):
		m.handle(call)
	}
	return response{status: http.StatusAccepted}
}

func (m *master) handle(call *pb.SchedulerCall) {
	switch call.GetType() {
	case pb.SchedulerCall_REVIVE:
		m.suppressed = false
		m.clearFilters()
		m.allocateSoon()
	case pb.SchedulerCall_KILL:
		if p := m.listed(call.Kill.TaskId.GetValue()); p != nil {
			p.agent.relay(func() { p.kill(noReason) })
		} else {
			m.reconcileOne(call.Kill.TaskId.GetValue(), call.Kill.AgentId.GetValue())
		}
	case pb.SchedulerCall_SHUTDOWN:
		a := m.byID[call.Shutdown.AgentId.GetValue()]
		a.relay(func() { a.shutDown(call.Shutdown.ExecutorId.GetValue()) })
	case pb.SchedulerCall_ACKNOWLEDGE:
		if p := m.listed(call.Acknowledge.TaskId.GetValue()); p != nil && p.agent.id == call.Acknowledge.AgentId.GetValue() {
			p.agent.relay(func() { p.acknowledge(call.Acknowledge.Uuid) })
		}
	case pb.SchedulerCall_RECONCILE:
		m.reconcile(call.Reconcile.Tasks)
	case pb.SchedulerCall_ACCEPT_INVERSE_OFFERS:
		m.answerInverse(call.AcceptInverseOffers.InverseOfferIds, call.AcceptInverseOffers.Filters)
	case pb.SchedulerCall_DECLINE_INVERSE_OFFERS:
		m.answerInverse(call.DeclineInverseOffers.InverseOfferIds, call.DeclineInverseOffers.Filters)
	default:
		panic("the simulated master does not know " + call.GetType().String())
	}
}

// listed returns a task that the master knows on a registered agent, or nil.
func (m *master) listed(id string) *process {
	if p := m.processes[id]; p != nil && !p.forgotten && p.agent.state == registered {
		return p
	}
	return nil
}

func (m *master) reconcile(tasks []*pb.SchedulerCall_Reconcile_Task) {
	for _, task := range tasks {
		m.reconcileOne(task.TaskId.GetValue(), task.AgentId.GetValue())
	}
	if len(tasks) > 0 {
		return
	}
	for _, a := range m.agents {
		for _, p := range a.tasks {
			if a.state == registered && !p.forgotten {
				m.reconcileOne(p.id, a.id)
			}
		}
	}
}

func (m *master) reconcileOne(task, agent string) {
	answer := status{reason: pb.TaskStatus_REASON_RECONCILIATION}
	switch p, a := m.listed(task), m.byID[agent]; {
	case p != nil:
		answer.state, answer.health, agent = p.forwarded.state, p.forwarded.health, p.agent.id
	case a == nil || a.state == removed:
		answer.state = pb.TaskState_TASK_UNKNOWN
	case a.state == recovered:
		return
	case a.state == unreachable:
		answer.state = pb.TaskState_TASK_UNREACHABLE
	default:
		answer.state = pb.TaskState_TASK_GONE
	}
	m.sendOnce(answer.event(task, agent))
}
