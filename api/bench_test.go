package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// fixed is a backend that costs nothing, so that only this layer is measured.
type fixed struct{ *memory }

func (f fixed) Submit(context.Context, *scheduler.Command) (state.Outcome, *state.State, error) {
	return state.Outcome{Changed: true}, f.stored, nil
}

func (f fixed) Ask(context.Context, scheduler.Query) (scheduler.Answer, error) {
	return scheduler.Answer{}, nil
}

// largeCluster has 10,000 agents in 100 racks, and 1,000 services of 100 running tasks.
func largeCluster(b *testing.B) http.Handler {
	s, agents := state.New(), make([]*state.Agent, 10_000)
	put := func(r state.Record) { s.Apply(state.Change{Record: r}) }
	for i := range agents {
		agents[i] = &state.Agent{ID: uuid.NewString(), Host: fmt.Sprint("agent-", i), Rack: fmt.Sprint("r", i%100), IP: "127.0.0.1", Liveness: state.Alive}
		put(agents[i])
	}
	put(&state.Intent{Target: state.Target{Scope: state.RackScope, Name: "r1"}, Want: state.Decommission})
	for i := range 1000 {
		key := state.JobKey{Name: fmt.Sprint("job-", i), UID: 1}
		put(&state.Job{Key: key, Kind: job.Service, Version: 1, Instances: 100})
		put(state.NewVersion(state.Version{Job: key, Number: 1, Spec: must(job.ParseOne([]byte(web), key.Name))(b)}))
		put(&state.Event{Seq: uint64(i + 1), Type: "job.create", Job: key.Name})
		for n := range 100 {
			a := agents[(i*100+n)%len(agents)]
			id := state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: key}, Instance: int32(n)}, Attempt: 1, Launch: uuid.New()}
			put(&state.Task{ID: id, Version: 1, State: state.Running, Agent: a.ID, Host: a.Host, Rack: a.Rack, Ports: []uint16{31000, 31001}, CreatedAt: 1, StartedAt: 2})
		}
	}
	return New(service.New(fixed{&memory{stored: s}}, service.Config{Tokens: must(auth.New("secret", ""))(b)}))
}

// discard is a response that keeps only its status.
type discard struct{ httptest.ResponseRecorder }

func (*discard) Write(p []byte) (int, error) { return len(p), nil }

func measure(b *testing.B, handler http.Handler, method, path, body string) {
	b.ReportAllocs()
	for b.Loop() {
		request := must(http.NewRequest(method, path, strings.NewReader(body)))(b)
		request.Header = http.Header{"Authorization": {"Bearer secret"}, v1.IdempotencyHeader: {"key"}}
		response := &discard{}
		if handler.ServeHTTP(response, request); response.Code != http.StatusOK {
			b.Fatalf("HTTP %d", response.Code)
		}
	}
}

func BenchmarkLargeCluster(b *testing.B) {
	handler := largeCluster(b)
	for _, path := range strings.Fields(`/v1/jobs /v1/tasks /v1/tasks?limit=10000 /v1/tasks?state=failed /v1/tasks?job=job-999 /v1/tasks?rack=r7
		/v1/tasks?host=agent-7 /v1/tasks?host=agent-7&live=true /v1/tasks?prefix=job /v1/agents /v1/agents?limit=10000 /v1/agents?state=dead /v1/racks
		/v1/agents?limit=50 /v1/agents?search=777 /v1/jobs?search=Job-7 /v1/jobs?below_budget=true /v1/tasks?troubled=true /v1/event-log?rack=r7
		/v1/status /v1/event-log /v1/endpoints?job=job-999 /v1/endpoints?limit=1000 /v1/endpoints /v1/prometheus/targets /metrics`) {
		b.Run(path, func(b *testing.B) { measure(b, handler, http.MethodGet, path, "") })
	}
	b.Run("PUT", func(b *testing.B) {
		measure(b, handler, http.MethodPut, "/v1/jobs/job-1", `{"command": "serve", "instances": 1, "resources": {"cpus": 0.1, "mem": 64}}`)
	})
}
