package api

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const testSuffix = ".example.test"

// memory is a Backend around the real core. It commits at once, its clock moves only when told,
// and its Mesos runs whatever is launched.
type memory struct {
	backend.Backend // for sessions, which only the dashboard has

	mu      sync.Mutex
	core    *scheduler.Core
	now     time.Time
	stored  *state.State
	changed chan struct{}

	agents  []protocol.SurveyedAgent
	offered map[string]string // agents by outstanding offer
	offers  int
	output  map[string]string // by task ID and file

	term             int
	problems         []backend.Problem
	asked            []scheduler.Query
	noLeader, noEtcd bool
	refusesRelease   bool
}

// newMemory has two racks of two agents, each with 4 cpus, 4 GiB and a disk of 10 GiB.
func newMemory(t testing.TB) *memory {
	m := &memory{now: time.Now(), changed: make(chan struct{}), offered: map[string]string{}, output: map[string]string{}}
	for i := 1; i <= 4; i++ {
		m.agents = append(m.agents, protocol.SurveyedAgent{Agent: state.Agent{
			ID: fmt.Sprint("S", i), Host: fmt.Sprint("agent-", i, testSuffix), Rack: fmt.Sprint("r", (i+1)/2), IP: fmt.Sprint("127.0.0.", i),
			Total: resource.Amounts{CPUs: 4 * resource.Unit, Mem: 4096 * resource.Unit, Disk: 10240 * resource.Unit}, Ports: resource.PortSet{{First: 1000, Last: 60000}},
		}})
	}
	var err error
	m.core, err = scheduler.New(scheduler.Config{HostSuffix: testSuffix, Roles: []string{"berth"}, Principal: "berth"}, state.New(), scheduler.Term{Leader: "a", Random: rand.NewChaCha8([32]byte{})}, m.now)
	if err != nil {
		t.Fatal(err)
	}
	m.pass(time.Second)
	return m
}

func (m *memory) with(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// pass delivers events, and then lets time go by.
func (m *memory) pass(d time.Duration, events ...protocol.Event) {
	m.with(func() {
		m.settle(events...)
		for end := m.now.Add(d); m.now.Before(end); m.settle() {
			m.now = m.now.Add(min(max(m.core.Wake(), time.Millisecond), end.Sub(m.now)))
		}
	})
}

func (m *memory) settle(events ...protocol.Event) (replies []scheduler.Reply) {
	for {
		m.core.Step(m.now, events)
		batch := m.core.Take()
		if batch == nil {
			return replies
		}
		close(m.changed)
		m.stored, m.changed, replies, events = batch.State, make(chan struct{}), append(replies, batch.Replies...), nil
		for _, call := range batch.Calls {
			events = append(events, m.mesos(call)...)
		}
	}
}

func (m *memory) mesos(call protocol.Call) (events []protocol.Event) {
	switch call := call.(type) {
	case protocol.Connect:
		return append(events, protocol.Subscribed{Stream: 1})
	case protocol.Survey:
		return append(events, protocol.Surveyed{Agents: slices.Clone(m.agents), WithTasks: call.WithTasks, WithOwn: call.WithOwn, Round: call.Round})
	case protocol.Revive:
		return append(events, m.offer())
	case protocol.Decline:
		m.withdraw(call.Offers)
	case protocol.Kill:
		return updates(m.stored, call.Task, call.Agent, protocol.Killed)
	case protocol.Release:
		m.withdraw([]string{call.Offer})
		for _, released := range call.Reserved {
			if !m.refusesRelease {
				m.unreserve(call.Agent, released)
			}
		}
	case protocol.Launch:
		m.withdraw(call.Offers)
		for _, a := range call.Tasks {
			if agent := m.agent(call.Agent.ID); a.Reserving != nil && a.Reserving.Create {
				agent.Reserved = append(slices.Clip(agent.Reserved), a.Reserving.Reserved)
			}
			events = append(events, protocol.Delivered{Tasks: []state.TaskID{a.Task.ID}})
			events = append(events, updates(m.stored, a.Task.ID.String(), call.Agent.ID, protocol.Running)...)
		}
	}
	return events
}

// updates tells of a task, and of each of its sidecars.
func updates(stored *state.State, task, agent string, phase protocol.Phase) []protocol.Event {
	events := []protocol.Event{&protocol.Update{Task: task, Agent: agent, Phase: phase}}
	main, _ := state.CutMember(task)
	if id, _ := state.ParseTaskID(main); stored.Task(id) != nil {
		for _, name := range stored.Task(id).Group.Names() {
			events = append(events, &protocol.Update{Task: id.Member(name), Agent: agent, Phase: phase})
		}
	}
	return events
}

func (m *memory) agent(id string) *protocol.SurveyedAgent {
	return &m.agents[slices.IndexFunc(m.agents, func(a protocol.SurveyedAgent) bool { return a.ID == id })]
}

func (m *memory) unreserve(agent string, released state.Reserved) {
	var left []state.Reserved
	for _, r := range m.agent(agent).Reserved {
		if r.ID == released.ID {
			r.Amounts = r.Amounts.Minus(released.Amounts)
		}
		if r.ID != released.ID || len(released.Volumes) == 0 {
			left = append(left, r)
		}
	}
	m.agent(agent).Reserved = left
}

// passWithOffers is pass for what waits for an offer that the core has asked for earlier.
func (m *memory) passWithOffers(d time.Duration) {
	var offered protocol.Offered
	m.with(func() { offered = m.offer() })
	m.pass(d, offered)
}

func (m *memory) withdraw(offers []string) {
	for _, id := range offers {
		delete(m.offered, id)
	}
}

func (m *memory) offer() (offered protocol.Offered) {
	busy := map[string]bool{}
	for _, agent := range m.offered {
		busy[agent] = true
	}
	for _, a := range m.agents {
		if m.offers++; !busy[a.ID] {
			first := uint16(1000 + 100*(m.offers%500))
			pool := resource.NewPool(a.Total.Minus(m.stored.Usage(a.ID).Total), resource.Amounts{}, resource.PortSet{{First: first, Last: first + 99}})
			id := fmt.Sprint("O", m.offers)
			m.offered[id] = a.ID
			idle := slices.DeleteFunc(slices.Clone(a.Reserved), func(r state.Reserved) bool {
				return m.stored.UserOf(&state.Reservation{Reserved: r, Agent: a.ID}) != nil
			})
			offered.Offers = append(offered.Offers, protocol.Offer{Offer: placement.Offer{ID: id, Agent: a.ID, Role: "berth", Pool: pool, Reserved: idle}, From: a.Agent})
		}
	}
	return offered
}

func (m *memory) Read(context.Context) (stored *state.State, err error) {
	m.with(func() {
		if stored = m.stored; m.noEtcd {
			stored, err = nil, fmt.Errorf("%w: etcd has no quorum", backend.ErrUnavailable)
		}
	})
	return stored, err
}

func (m *memory) Watch() (stored *state.State, changed <-chan struct{}) {
	m.with(func() { stored, changed = m.stored, m.changed })
	return stored, changed
}

func (m *memory) Submit(_ context.Context, command *scheduler.Command) (state.Outcome, *state.State, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	reply := m.settle(command)[0]
	if reply.Refusal != nil {
		return reply.Outcome, nil, reply.Refusal
	}
	return reply.Outcome, m.stored, nil
}

func (m *memory) Ask(ctx context.Context, query scheduler.Query) (answer scheduler.Answer, err error) {
	var silent bool
	m.with(func() { m.asked, answer, silent = append(m.asked, query), m.core.Snapshot().Answer(query), m.noLeader })
	if silent {
		<-ctx.Done()
		return scheduler.Answer{}, ctx.Err()
	}
	if answer.Refusal != nil {
		return answer, answer.Refusal
	}
	return answer, nil
}

func (m *memory) Status(context.Context) (status backend.Status) {
	status = backend.Status{
		Self: "a", Etcd: backend.EtcdStatus{Members: 3, Healthy: 3, Quorum: true, SizeBytes: 1 << 20, QuotaBytes: 2 << 30}, Mesos: backend.MesosStatus{Connected: true},
		Replicas: []backend.Replica{{ID: "a", URL: "http://a", PID: 1, Version: "1", CaughtUp: true}, {ID: "b", URL: "http://b", PID: 2, Version: "1", CaughtUp: true}},
	}
	m.with(func() { status.Leader, status.Problems = status.Replicas[m.term%2].ID, m.problems })
	return status
}

func (m *memory) Leader() (string, bool) { return "http://a", true }

func (m *memory) Ready() error {
	_, err := m.Read(context.Background())
	return err
}

func (m *memory) Depose(ctx context.Context, _ backend.Deposition) (previous, leader string, _ error) {
	previous = m.Status(ctx).Leader
	m.with(func() { m.term++ })
	return previous, m.Status(ctx).Leader, nil
}

func (m *memory) ForgetReplica(context.Context, string) error { return nil }

func (m *memory) Backup(_ context.Context, to io.Writer) error {
	if _, err := io.WriteString(to, "the store"); err != nil {
		return err
	}
	return m.Ready()
}

// ReadLog returns a few bytes at a time, as an agent may.
func (m *memory) ReadLog(_ context.Context, r mesos.LogRequest) (chunk mesos.LogChunk, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Task.Agent == "" {
		return chunk, mesos.ErrNoLog
	}
	text := m.output[r.Task.ID.Member(r.Sidecar)+r.File]
	chunk.Size = int64(len(text))
	if r.Offset < 0 {
		return mesos.LogChunk{Data: []byte(text), Size: chunk.Size}, nil
	}
	chunk.Offset = min(r.Offset, chunk.Size)
	chunk.Data = []byte(text[chunk.Offset:min(chunk.Offset+5, chunk.Size)])
	return chunk, nil
}
