package mesos_test

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const plainJob = `{name: web, command: serve, resources: {cpus: 1, mem: 64}}`

func on(kind pb.SchedulerCall_Type, answer func(http.ResponseWriter)) *drivertest.Master {
	return &drivertest.Master{Intercept: func(w http.ResponseWriter, r drivertest.Request) bool {
		if r.GetType() == kind {
			answer(w)
		}
		return r.GetType() == kind
	}}
}

// start returns a subscribed framework, and leaves the master's list of calls empty.
func start(t testing.TB, script *drivertest.Master) (*drivertest.Framework, *drivertest.Master) {
	m := drivertest.NewMaster(t, script)
	f := drivertest.Start(t, m.Config())
	m.Next()
	return f, m
}

func acknowledgements(n int) []protocol.Call {
	calls := make([]protocol.Call, n)
	for i := range calls {
		calls[i] = protocol.Acknowledge{TaskRef: protocol.TaskRef{Task: strconv.Itoa(i), Agent: "a"}, UUID: make([]byte, 16)}
	}
	return calls
}

func TestALaunchIsDeliveredOnceTheMasterHasAnswered(t *testing.T) {
	f, m := start(t, &drivertest.Master{})
	launch := sample(t, plainJob, 2)
	f.Call(launch)
	if tasks := drivertest.Next[protocol.Delivered](f).Tasks; len(tasks) != 2 || tasks[1] != launch.Tasks[1].Task.ID {
		t.Errorf("delivered %v", tasks)
	}
	if filters := m.Next().GetAccept().GetFilters(); filters.GetRefuseSeconds() != 0 {
		t.Errorf("the leftovers are filtered by %v", filters)
	}
}

func TestAShutdownNamesItsExecutorAndAgent(t *testing.T) {
	f, m := start(t, &drivertest.Master{})
	f.Call(protocol.Shutdown{Executor: "e", Agent: "a"})
	call := m.Next()
	if s := call.GetShutdown(); call.GetType() != pb.SchedulerCall_SHUTDOWN || s.GetExecutorId().GetValue() != "e" || s.GetAgentId().GetValue() != "a" {
		t.Errorf("got %v", call)
	}
}

func TestALaunchThatMayNotHaveArrivedEndsTheStream(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"no answer":      func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"a proxy's 502":  func(w http.ResponseWriter) { w.WriteHeader(502) },
		"not the leader": func(w http.ResponseWriter) { w.WriteHeader(307) },
		"not subscribed": func(w http.ResponseWriter) { http.Error(w, "Framework is not subscribed", http.StatusForbidden) },
		"a new master":   func(w http.ResponseWriter) { http.Error(w, "Framework cannot be found", 400) },
		"a stale stream": func(w http.ResponseWriter) {
			http.Error(w, "The stream ID 'x' included in this request didn't match", 400)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := start(t, on(pb.SchedulerCall_ACCEPT, answer))
			f.Call(sample(t, plainJob, 1))
			drivertest.Next[protocol.Disconnected](f)
			drivertest.Next[protocol.Subscribed](f)
			if others := f.Untaken(); len(others) > 0 {
				t.Errorf("the core also heard %v", others)
			}
		})
	}
}

func TestALaunchThatIsRefusedOutrightFailsItsTasksAndReturnsItsOffers(t *testing.T) {
	f, m := start(t, on(pb.SchedulerCall_ACCEPT, func(w http.ResponseWriter) { http.Error(w, "Missing required fields: name", 400) }))
	launch := sample(t, plainJob, 2)
	f.Call(launch)
	for i := range launch.Tasks {
		contains(t, f.Await(launch.Tasks[i].Task, protocol.Invalid).Message, "Missing required fields: name")
	}
	drivertest.Next[protocol.Delivered](f)
	if call := m.Next(); len(call.GetDecline().GetOfferIds()) != 1 || call.Header.Get("Mesos-Stream-Id") != "stream-1" {
		t.Errorf("then came %v", call.SchedulerCall)
	}
}

func TestCallsDecidedOnAnEndedStreamAreDropped(t *testing.T) {
	f, m := start(t, &drivertest.Master{})
	m.Emit(errorEvent("Framework failed over"))
	drivertest.Next[protocol.Subscribed](f)
	m.Next()
	f.Send(1, []protocol.Call{protocol.Suppress{}})
	f.Send(2, []protocol.Call{protocol.Revive{}})
	if kind := m.Next().GetType(); kind != pb.SchedulerCall_REVIVE {
		t.Errorf("the master got %v", kind)
	}
}

func TestCallsThatSetAndClearFiltersKeepTheirOrder(t *testing.T) {
	f, m := start(t, &drivertest.Master{})
	const rounds = 50
	for i := range rounds {
		f.Call(protocol.Decline{Offers: []string{"o"}, Refuse: time.Duration(i) * time.Second}, protocol.Suppress{})
		f.Call(protocol.Revive{})
	}
	for i := range rounds {
		decline, suppress, revive := m.Next(), m.Next(), m.Next()
		if decline.GetDecline().GetFilters().GetRefuseSeconds() != float64(i) || suppress.GetType() != pb.SchedulerCall_SUPPRESS || revive.GetType() != pb.SchedulerCall_REVIVE {
			t.Fatalf("round %d was %v, %v, %v", i, decline.SchedulerCall, suppress.GetType(), revive.GetType())
		}
	}
}

func TestStuckAcknowledgementsDelayNeitherLaunchesNorKills(t *testing.T) {
	stuck, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	arrived := sync.OnceFunc(func() { close(stuck) })
	f, m := start(t, on(pb.SchedulerCall_ACKNOWLEDGE, func(http.ResponseWriter) { arrived(); <-release }))
	f.Call(acknowledgements(1000)...)
	<-stuck
	f.Call(sample(t, plainJob, 1), protocol.Kill{TaskRef: protocol.TaskRef{Task: "t"}})
	if accept, kill := m.Next(), m.Next(); accept.Accept == nil || kill.Kill == nil || kill.Kill.AgentId != nil {
		t.Errorf("the master got %v and %v", accept.GetType(), kill.SchedulerCall)
	}
}

func TestEachCallArrivesOnceThroughAProxyThatClosesConnections(t *testing.T) {
	f, m := start(t, &drivertest.Master{Intercept: func(w http.ResponseWriter, r drivertest.Request) bool {
		if n, _ := strconv.Atoi(r.GetAcknowledge().GetTaskId().GetValue()); n%7 == 3 {
			w.Header().Set("Connection", "close")
		}
		return false
	}})
	// Few enough for the server to have read them all: closing with unread data resets a connection.
	const calls = 12
	f.Call(acknowledgements(calls)...)
	for i := range calls {
		if call := m.Next(); call.GetAcknowledge().GetTaskId().GetValue() != strconv.Itoa(i) {
			t.Fatalf("call %d was %v", i, call.SchedulerCall)
		}
	}
}

func TestAMalformedEventIsNamedAndChangesNothing(t *testing.T) {
	const offer = `{"type": "OFFERS", "offers": {"offers": [{"id": {"value": "bad"}, "framework_id": {"value": "f"}, "agent_id": {"value": "a"}, "hostname": "h", "resources": [`
	for cause, text := range map[string]string{
		"names no task":         `{"type": "UPDATE"}`,
		"names no offer":        `{"type": "RESCIND"}`,
		"names no agent":        `{"type": "FAILURE", "failure": {}}`,
		"amount of cpus is NaN": offer + `{"name": "cpus", "type": "SCALAR", "scalar": {"value": "NaN"}}]}]}}`,
		"[9-1] runs backwards":  offer + `{"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": 9, "end": 1}]}}]}]}}`,
	} {
		t.Run(cause, func(t *testing.T) {
			var log bytes.Buffer
			m := drivertest.NewMaster(t, &drivertest.Master{})
			config := m.Config()
			config.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
			f := drivertest.Start(t, config)
			m.Next()
			event := fromJSON(t, &pb.SchedulerEvent{}, text)
			m.Emit(event)
			m.Emit(fromJSON(t, &pb.SchedulerEvent{}, `{"type": "RESCIND", "rescind": {"offer_id": {"value": "next"}}}`))
			drivertest.Next[protocol.Rescinded](f)
			contains(t, log.String(), cause)
			if others := f.Untaken(); len(others) > 0 {
				t.Errorf("the core heard %v", others)
			}
			if event.Offers != nil && m.Next().GetDecline().GetOfferIds()[0].GetValue() != "bad" {
				t.Error("the offer was not handed back")
			}
		})
	}
}

func TestARecordThatIsNoEventEndsTheStream(t *testing.T) {
	f, m := start(t, &drivertest.Master{})
	m.EmitRecord([]byte(`{"type": "HEARTBEAT"}`))
	contains(t, drivertest.Next[protocol.Disconnected](f).Cause, "an event of 21 bytes is malformed")
	drivertest.Next[protocol.Subscribed](f)
}

// BenchmarkAcknowledge includes the work of a Go HTTP server that only decodes each call.
func BenchmarkAcknowledge(b *testing.B) {
	f, m := start(b, &drivertest.Master{})
	calls := acknowledgements(20_000)
	b.ReportAllocs()
	for b.Loop() {
		f.Call(calls...)
		for range calls {
			m.Next()
		}
	}
	b.ReportMetric(float64(b.N*len(calls))/b.Elapsed().Seconds(), "calls/s")
}

func TestLaunchesTooLargeToSendTogetherAllArrive(t *testing.T) {
	f, m := start(t, &drivertest.Master{})
	large := containerJob("command: " + strings.Repeat("x", 30_000))
	launches := []protocol.Call{sample(t, large, 20), sample(t, large, 21), sample(t, large, 22)}
	f.Call(launches...)
	for i := range launches {
		same(t, 20+i, len(taskInfos(m.Next())))
	}
	for _, tasks := range []int{41, 22} {
		same(t, tasks, len(drivertest.Next[protocol.Delivered](f).Tasks))
	}
}
