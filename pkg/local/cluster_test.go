package local

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

func simulated(t *testing.T) (*Cluster, *scheduler) {
	c := start(t, Config{Agents: 1, Simulate: true})
	return c, subscribe(t, c, nil)
}

// serving returns a simulated cluster on which the task "t" runs, and the offer that it was launched on.
func serving(t *testing.T) (*Cluster, *scheduler, *pb.Offer) {
	c, s := simulated(t)
	offer := s.launch(shellTask("t", "./server"))
	s.expect("t", starting, running)
	return c, s, offer
}

func TestDefaultAgentsAreDealtOverRacksWithTheirOwnPorts(t *testing.T) {
	var got []string
	for _, a := range start(t, Config{Agents: 4, Simulate: true}).ask(t, pb.MasterCall_GET_AGENTS).GetAgents.Agents {
		info := a.AgentInfo
		got = append(got, fmt.Sprintln(info.GetHostname(), info.Attributes[0].Text.GetValue(), info.Resources[0].Scalar.GetValue(),
			info.Resources[1].Scalar.GetValue(), info.Resources[3].Ranges.Range[0].GetBegin()))
	}
	want := []string{"agent-1 r1 16 65536 20000\n", "agent-2 r2 16 65536 21000\n", "agent-3 r3 16 65536 22000\n", "agent-4 r1 16 65536 23000\n"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestBadConfigurationsAreRefusedByName(t *testing.T) {
	for want, config := range map[string]Config{
		"not a loopback address": {Listen: "localhost"},
		"not one IPv4 address":   {Listen: "0.0.0.0:0", AllowPlaintext: true},
		"must not be negative":   {Racks: -1},
		"more than the limit":    {Agents: 1 << 30},
		"no room for":            {FirstPort: 65000},
		"already has an agent":   {Hosts: []Agent{{Host: "a"}, {Host: "a"}}},
		"host name":              {Hosts: []Agent{{}}},
		"'cpus' is invalid":      {Hosts: []Agent{{Host: "a", Resources: "cpus:many"}}},
		"is not name:value":      {Hosts: []Agent{{Host: "a", Attributes: "ssd"}}},
	} {
		if _, err := Start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := (Config{Listen: "0.0.0.0:0"}).complete(); err == nil {
		t.Error("an address that is not loopback passed")
	}
}

func TestEveryRouteNeedsTheSecret(t *testing.T) {
	c, s := oneAgent(t)
	agent := agentURL(s.offer())
	for _, url := range []string{
		c.URL() + "/api/v1/scheduler", c.URL() + "/master/api/v1", c.URL() + "/health",
		agent + "/api/v1", agent + "/files/read", agent + "/api/v1/executor",
	} {
		principal, secret := c.Credentials()
		for _, credentials := range [][2]string{{}, {principal, ""}, {principal, secret + "x"}, {"other", secret}} {
			request := protobufRequest(url, &pb.MasterCall{Type: pb.MasterCall_GET_MASTER.Enum()})
			if credentials[0] != "" {
				request.SetBasicAuth(credentials[0], credentials[1])
			}
			if status, _ := statusAndBody(must(testClient.Do(request))); status != http.StatusUnauthorized {
				t.Errorf("%s as %q: %d", url, credentials[0], status)
			}
		}
	}
}

func TestJSONHasLargeIntegersAsNumbers(t *testing.T) {
	c := start(t, Config{Simulate: true, Hosts: []Agent{{Host: "a", Attributes: `odd:,"end":"1"`}}})
	request := must(http.NewRequest(http.MethodPost, c.URL()+"/api/v1", strings.NewReader(`{"type":"GET_AGENTS"}`)))
	request.Header.Set("Content-Type", "application/json")
	_, body := statusAndBody(c.do(request))
	for _, want := range []string{`{"begin":20000,"end":20999}`, `,\"end\":\"1\"`} {
		if !strings.Contains(strings.ReplaceAll(string(body), " ", ""), want) {
			t.Errorf("no %s in %s", want, body)
		}
	}
}

func TestSimulatedTasksEndAsTheirCommandsWould(t *testing.T) {
	_, s := simulated(t)
	checked, limited := shellTask("checked", "./server"), shellTask("limited", "sleep 1000")
	checked.HealthCheck = &pb.HealthCheck{Command: &pb.CommandInfo{Value: new("false")}}
	limited.MaxCompletionTime = &pb.DurationInfo{Nanoseconds: new(int64(1))}
	offer := s.offer()
	s.accept(offer, s.groupOf("e", shellTask("slot-1", "true")), s.groupOf("e", shellTask("slot-2", "true")),
		launchOf(checked, limited, shellTask("true", "true"), shellTask("false", "false"), shellTask("exit", "exit 3"), shellTask("sleep", "sleep 0.01")))
	for id, end := range map[string]pb.TaskState{
		"true": finished, "false": failed, "exit": failed, "sleep": finished, "limited": failed, "slot-1": finished, "slot-2": finished,
	} {
		s.expect(id, starting, running, end)
	}
	if !s.expect("checked", starting, running, running).GetHealthy() {
		t.Error("a checked task is not healthy")
	}
	s.kill("checked")
	s.expect("checked", wasKilled)
	if got := s.cluster.Counts(); got.Launches != 8 || got.Acknowledgements != 25 || got.Live+got.Running+got.Unacknowledged != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestAnUpdateIsRepeatedUntilItIsAcknowledged(t *testing.T) {
	s := subscribe(t, start(t, Config{Agents: 1, Simulate: true, UpdateRetry: time.Millisecond}), nil)
	s.launch(shellTask("t", "true"))
	first := s.update("t")
	for range 3 {
		if again := s.update("t"); !bytes.Equal(again.Uuid, first.Uuid) {
			t.Fatalf("got %v after %v", again, first)
		}
	}
}

func TestARestartedClusterKeepsAgentIDsAndItsOldTasksAreGone(t *testing.T) {
	config := Config{Agents: 2, Simulate: true, Dir: t.TempDir()}
	c := start(t, config)
	s, before := subscribe(t, c, nil), c.Agents()
	offer := s.launch(shellTask("t", "./server"))
	check(t, c.Close())
	config.Agents = 1
	c = start(t, config)
	if after := c.Agents(); !slices.Equal(after, before[:1]) {
		t.Fatalf("got %v after %v", after, before)
	}
	s = subscribe(t, c, s.id)
	s.reconcile("t", offer.AgentId)
	s.reconcile("t", &pb.AgentID{Value: &before[1].ID})
	s.expect("t", pb.TaskState_TASK_GONE, pb.TaskState_TASK_GONE_BY_OPERATOR)
}

func TestTasksLiveThroughAMasterRestart(t *testing.T) {
	c, s, offer := serving(t)
	c.StopMaster()
	for range s.events { // until the stream breaks
	}
	if status, _ := statusAndBody(c.do(protobufRequest(c.URL()+"/api/v1", &pb.MasterCall{}))); status != http.StatusServiceUnavailable {
		t.Errorf("a stopped master answered %d", status)
	}
	c.RestartMaster(time.Hour)
	if agents := c.ask(t, pb.MasterCall_GET_AGENTS).GetAgents; len(agents.Agents) != 0 || len(agents.RecoveredAgents) != 1 {
		t.Errorf("got %v", agents)
	}
	c.RestartMaster(0)
	s = subscribe(t, c, s.id)
	s.offer()
	s.reconcile("t", offer.AgentId)
	s.expect("t", running)
}

func TestAPartitionedAgentReturnsWithItsTasksAndAKilledOneWithout(t *testing.T) {
	c, s, _ := serving(t)
	check(t, errors.Join(c.Partition("agent-1"), c.Reconnect("agent-1"), c.KillAgent("agent-1")))
	s.expect("t", pb.TaskState_TASK_UNREACHABLE, running, pb.TaskState_TASK_UNREACHABLE)
	if task := c.Tasks()[0]; task.Live || task.Reachable {
		t.Errorf("got %+v", task)
	}
	old := c.Agents()[0].ID
	id := must(c.ReplaceAgent("agent-1"))
	s.next(func(e *pb.SchedulerEvent) bool { return e.Offers != nil && e.Offers.Offers[0].AgentId.GetValue() == id })
	check(t, c.MarkGone(old))
	s.expect("t", pb.TaskState_TASK_GONE_BY_OPERATOR)
	if got, want := c.Agents(), []AgentStatus{{id, "agent-1", "r1", true}}; id == old || !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if c.Partition("agent-9") == nil {
		t.Error("an unknown agent was partitioned")
	}
}

func TestFaultsThatEndATaskGiveTheirReason(t *testing.T) {
	for want, fault := range map[pb.TaskStatus_Reason]func(*Cluster) error{
		pb.TaskStatus_REASON_CONTAINER_PREEMPTED:         func(c *Cluster) error { return c.RevokeTask("t") },
		pb.TaskStatus_REASON_CONTAINER_LIMITATION_MEMORY: func(c *Cluster) error { return c.ExhaustMemory("t") },
		pb.TaskStatus_REASON_AGENT_DRAINING:              func(c *Cluster) error { return c.Drain("agent-1") },
		pb.TaskStatus_REASON_AGENT_REMOVED:               func(c *Cluster) error { _, err := c.ReplaceAgent("agent-1"); return err },
	} {
		c, s, _ := serving(t)
		check(t, fault(c))
		if status := s.update("t"); status.GetReason() != want || !terminal(status.GetState()) || c.Counts().Live != 0 {
			t.Errorf("got %v, want %v", status, want)
		}
	}
}

func TestAMaintenanceWindowBringsAnInverseOfferUntilItIsRemoved(t *testing.T) {
	c, s, _ := serving(t)
	begin := time.Now().Add(time.Hour)
	check(t, c.ScheduleMaintenance("agent-1", begin, time.Minute))
	inverse := s.next(ofType(pb.SchedulerEvent_INVERSE_OFFERS)).InverseOffers.InverseOffers[0]
	if got := inverse.Unavailability.Start.GetNanoseconds(); got != begin.UnixNano() {
		t.Errorf("it starts at %d", got)
	}
	check(t, c.ScheduleMaintenance("agent-1", time.Time{}, 0))
	s.next(ofType(pb.SchedulerEvent_RESCIND_INVERSE_OFFER))
	if windows := c.ask(t, pb.MasterCall_GET_MAINTENANCE_SCHEDULE).GetMaintenanceSchedule.Schedule.Windows; len(windows) != 0 {
		t.Errorf("got %v", windows)
	}
}

func TestADroppedCallIsObservedAndHasNoEffect(t *testing.T) {
	c, s, _ := serving(t)
	calls := make(chan Call, 2)
	c.Observe(func(call Call) { calls <- call })
	c.DropCalls(pb.SchedulerCall_KILL, 1)
	for _, live := range []int{1, 0} {
		s.kill("t")
		if call := <-calls; call.Dropped != (live == 1) || call.Message.Kill == nil || c.Counts().Live != live {
			t.Errorf("got %+v with %+v", call, c.Counts())
		}
	}
}

func TestASilencedStreamLosesEventsThatTheNextOneGets(t *testing.T) {
	c, s, _ := serving(t)
	c.SilenceStreams()
	s.kill("t")
	subscribe(t, c, s.id).expect("t", wasKilled)
	check(t, c.Close())
	for event := range s.events {
		if event.Offers == nil {
			t.Errorf("the silenced stream carried %v", event)
		}
	}
}

func TestAnIdleClusterHasNothingToDoButHeartbeats(t *testing.T) {
	c, s, _ := serving(t)
	s.call(pb.SchedulerCall_SUPPRESS, &pb.SchedulerCall{})
	eventually(t, "one alarm is left", func() (idle bool) {
		c.locked(func() { idle = c.agenda.alarms.Len() == 1 && len(c.changed) == 0 })
		return idle
	})
}
