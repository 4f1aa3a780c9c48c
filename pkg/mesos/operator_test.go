package mesos_test

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// operate makes an operator's call, written in JSON.
func operate(t *testing.T, config mesos.Config, call string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, config.Masters[0]+"/api/v1", strings.NewReader(call))
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(config.Principal, config.Secret)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	if response.Body.Close(); response.StatusCode >= 300 {
		t.Fatalf("%s: %s", call, response.Status)
	}
}

func TestAMaintenanceWindowReadsTheSameFromEverySource(t *testing.T) {
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		launch := f.Run(sleeper, 1)
		task := launch.Tasks[0].Task
		f.Await(task, protocol.Running)
		operate(t, config, fmt.Sprintf(`{"type": "UPDATE_MAINTENANCE_SCHEDULE", "update_maintenance_schedule": {"schedule": {"windows": [{
			"machine_ids": [{"hostname": "agent-1", "ip": %q}],
			"unavailability": {"start": {"nanoseconds": 4000000000000000000}, "duration": {"nanoseconds": 5000000000}}}]}}}`, launch.Agent.IP))
		window := state.Window{Start: 4_000_000_000_000, End: 4_000_000_005_000}
		inverse := drivertest.Next[protocol.InverseOffered](f)
		same(t, protocol.InverseOffered{ID: inverse.ID, Agent: task.Agent, Window: window}, inverse)
		same(t, window, survey(f).Agents[0].Maintenance)
		f.Call(protocol.AnswerInverse{ID: inverse.ID, Accept: true})
		f.Offer(func(o protocol.Offer) bool { return o.From.Maintenance == window })
	})
}

func TestATeardownStopsTheDriver(t *testing.T) {
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		operate(t, config, fmt.Sprintf(`{"type": "TEARDOWN", "teardown": {"framework_id": {"value": %q}}}`, f.ID))
		if err := awaitFailure(t, f); !errors.Is(err, mesos.ErrRemoved) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAMasterTakesEveryCallOfABurst(t *testing.T) {
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		agent := f.Offer().Agent
		const burst = 500
		calls := acknowledgements(burst)
		for i := range burst {
			calls = append(calls, protocol.Kill{TaskRef: protocol.TaskRef{Task: strconv.Itoa(i), Agent: agent}})
		}
		f.Call(calls...)
		answered := map[string]bool{}
		for range burst {
			answered[drivertest.Next[*protocol.Update](f).Task] = true
		}
		if len(answered) != burst || f.Status().Problem != "" {
			t.Errorf("%d kills were answered; status %+v", len(answered), f.Status())
		}
	})
}
