package mesos_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const sleeper = `{name: idle, command: exec sleep 600, resources: {cpus: 0.1, mem: 32}}`

func ref(task *state.Task) protocol.TaskRef {
	return protocol.TaskRef{Task: task.ID.String(), Agent: task.Agent}
}

func survey(f *drivertest.Framework) protocol.Surveyed {
	f.Call(protocol.Survey{WithTasks: true, Round: 7})
	return drivertest.Next(f, func(s protocol.Surveyed) bool { return s.WithTasks && s.Round == 7 })
}

func secretsDir(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, value := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(value), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestACommandTaskSeesItsSettingsAndItsOutputOutlivesIt(t *testing.T) {
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fetched") }))
	defer files.Close()
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		config.SecretsDir = secretsDir(t, map[string]string{"db": "hunter2\n"})
		f := drivertest.Start(t, config)
		launch := f.Run(fmt.Sprintf(`
name: show
kind: batch
args: [sh, -c, 'env; cat note; echo; echo "$0"; seq 100000; echo oops >&2', "two words"]
env: {MODE: "a 'b' $c", EMPTY: ""}
secrets: {PASSWORD: db}
jvm_options: -server -Xmx32m
fetch: [%s/note]
labels: {team: a}
inputs: [{value: part 0}]
ports: [{name: admin-http}]
resources: {cpus: 0.1, mem: 64}`, files.URL), 1)
		task, port := launch.Tasks[0].Task, launch.Tasks[0].Ports[0]
		f.Await(task, protocol.Finished)

		request := f.Stdout(launch, 0)
		output := f.Read(request)
		contains(t, "\n"+output[:8000], "\nMODE=a 'b' $c\n", "\nEMPTY=\n", "\nPASSWORD=hunter2\n", "\nJAVA_TOOL_OPTIONS=-server -Xmx32m\n", "\nfetched\ntwo words\n",
			"\nBERTH_INPUT=part 0\n", "\nBERTH_TASK_ID="+task.ID.String(), "\nBERTH_RACK=r1\n", "\nHOST=agent-1\n", fmt.Sprintf("\nPORT_ADMIN_HTTP=%d\n", port))
		if !strings.Contains(output, "\n99999\n100000\n") {
			t.Errorf("only %d bytes were read", len(output))
		}
		size := int64(len(output))
		for _, c := range []struct{ offset, limit, from, to int64 }{{-9, 0, size - 9, size}, {5, 3, 5, 8}, {-2 * size, 4, 0, 4}, {2 * size, 0, size, size}} {
			request.Offset, request.Limit = c.offset, c.limit
			if chunk, err := f.Client.ReadLog(t.Context(), request); err != nil || chunk.Offset != c.from || chunk.Size != size || string(chunk.Data) != output[c.from:c.to] {
				t.Errorf("%+v: got %q at %d, %v", c, chunk.Data, chunk.Offset, err)
			}
		}
		request.File, request.Offset = "stderr", 0
		contains(t, f.Read(request), "oops\n")
		task.ID.Attempt++
		if _, err := f.Client.ReadLog(t.Context(), request); !errors.Is(err, mesos.ErrNoLog) {
			t.Errorf("a task that never ran gave %v", err)
		}
	})
}

func TestHealthChecksReportAndNeverKill(t *testing.T) {
	// The test answers on the task's port, so that it decides each result.
	var failures atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failures.Add(-1) >= 0 || r.URL.Path != "/ready" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	agent := drivertest.Agent{Resources: "cpus:4;mem:4096", FirstPort: server.Listener.Addr().(*net.TCPAddr).Port}
	for probe, failing := range map[string]int32{"http: /ready": 5, "tcp: true": 0, `command: 'test "$MODE" = live -a -n "$PORT0"'`: 0} {
		t.Run(probe[:strings.Index(probe, ":")], func(t *testing.T) {
			drivertest.OnBoth(t, agent, func(t *testing.T, config mesos.Config) {
				failures.Store(failing)
				f := drivertest.Start(t, config)
				task := f.Run(`{name: web, command: exec sleep 600, env: {MODE: live}, ports: 1, resources: {cpus: 0.1, mem: 32},
  health: {interval: 100ms, timeout: 30s, grace: 0s, `+probe+`}}`, 1).Tasks[0].Task
				for range failing {
					f.Await(task, protocol.Running, func(u *protocol.Update) bool { return u.Health == state.Unhealthy })
				}
				f.Await(task, protocol.Running, func(u *protocol.Update) bool { return u.Health == state.Healthy })
			})
		})
	}
}

func TestReservedAndRevocableResourcesAreLaunchedOn(t *testing.T) {
	agent := drivertest.Agent{Resources: "cpus:4;cpus(web):1;cpus(other):8;mem:1024", Revocable: "cpus:2"}
	drivertest.OnBoth(t, agent, func(t *testing.T, config mesos.Config) {
		config.Roles = []string{"web"}
		f := drivertest.Start(t, config)
		offer := f.Offer(func(o protocol.Offer) bool {
			return o.Pool.Amounts(false).CPUs == 5000 && o.Pool.Amounts(true).CPUs == 2000
		})
		launch := drivertest.Place(t, offer, `{name: firm, command: exec sleep 600, resources: {cpus: 4.5, mem: 64}}`, 1)
		launch.Tasks = append(launch.Tasks, drivertest.Place(t, offer, `{name: spare, command: exec sleep 600, revocable: true, resources: {cpus: 2, mem: 64}}`, 1).Tasks...)
		f.Call(launch)
		for _, a := range launch.Tasks {
			f.Await(a.Task, protocol.Running)
		}
		got := survey(f).Agents[0]
		if got.Total.CPUs != 5000 || got.Revocable.CPUs != 2000 || got.Allocated != (resource.Amounts{CPUs: 4500, Mem: 128_000}) {
			t.Errorf("surveyed %+v", got)
		}
		got.Total, got.Revocable, got.Ports = resource.Amounts{}, resource.Amounts{}, nil
		if diff := cmp.Diff(offer.From, got.Agent); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTasksInTheDefaultExecutorHaveTheirOwnResultAndOutput(t *testing.T) {
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		launch := f.Run(`{name: map, kind: batch, instances: 3, executor: {slots: 3}, resources: {cpus: 0.1, mem: 32},
  command: 'echo "I am $BERTH_INSTANCE"; test $BERTH_INSTANCE != 2 && exit $BERTH_INSTANCE; exec sleep 600'}`, 3)
		f.Await(launch.Tasks[0].Task, protocol.Finished)
		f.Await(launch.Tasks[1].Task, protocol.Failed)
		last := launch.Tasks[2].Task
		f.Await(last, protocol.Running)
		f.Call(protocol.Kill{TaskRef: ref(last)})
		f.Await(last, protocol.Killed)
		for i := range 2 {
			if output := f.Read(f.Stdout(launch, i)); strings.Count(output, "I am") != 1 || !strings.Contains(output, fmt.Sprint("I am ", i)) {
				t.Errorf("task %d wrote %q", i, output)
			}
		}
	})
}

func TestASuccessorFindsAndKillsItsPredecessorsTask(t *testing.T) {
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		first := drivertest.Start(t, config)
		task := first.Run(sleeper, 1).Tasks[0].Task
		first.Await(task, protocol.Running)
		first.Close()
		rival := drivertest.New(t, config, nil)
		rival.Call(protocol.Connect{FrameworkID: "from-an-empty-store", First: true})
		if err := awaitFailure(t, rival); !errors.Is(err, mesos.ErrNameTaken) {
			t.Errorf("a second installation got %v", err)
		}

		second := drivertest.Start(t, config)
		second.Call(protocol.Reconcile{Tasks: []protocol.TaskRef{ref(task)}})
		second.Await(task, protocol.Running, func(u *protocol.Update) bool { return u.Because == protocol.Reconciliation })
		second.Call(protocol.Kill{TaskRef: ref(task)})
		second.Await(task, protocol.Killed)
		tasks, err := second.Client.Tasks(t.Context())
		want := []mesos.Task{{ID: task.ID.String(), Name: "idle", Framework: second.ID, Agent: task.Agent, State: "TASK_KILLED", Ended: true}}
		if err != nil || !cmp.Equal(tasks, want) {
			t.Errorf("the master lists %+v, %v", tasks, err)
		}
	})
}

func TestASurveyGivesOwnPortsAndOtherFrameworksTasks(t *testing.T) {
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		otherConfig := config
		otherConfig.Name = "other"
		other := drivertest.Start(t, otherConfig)
		other.Await(other.Run(sleeper, 11).Tasks[10].Task, protocol.Running)
		other.Close()
		f := drivertest.Start(t, config)
		own := f.Run(`{name: web, command: exec sleep 600, ports: 2, resources: {cpus: 0.1, mem: 32}}`, 1).Tasks[0]
		f.Await(own.Task, protocol.Running)
		f.Call(protocol.Survey{WithOwn: true})
		same(t, []protocol.OwnTask{{
			TaskRef: protocol.RefOf(own.Task), ID: own.Task.ID, Fingerprint: state.Fingerprint("", own.Stage, 0), Need: own.Task.Need, Ports: own.Ports,
		}}, drivertest.Next[protocol.Surveyed](f).Agents[0].Own)
		if diff := cmp.Diff(state.Foreign{Count: 11, Names: slices.Repeat([]string{"other/idle"}, 10)}, survey(f).Agents[0].Foreign); diff != "" {
			t.Error(diff)
		}
	})
}

func TestCheckSaysWhatToMend(t *testing.T) {
	closed := httptest.NewServer(http.NotFoundHandler())
	defer closed.Close()
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		config.RackAttribute, config.Masters = "zone", append(config.Masters, closed.URL)
		report, err := drivertest.Start(t, config).Client.Check(t.Context())
		if err != nil || report.Agents != 1 || report.Master != config.Masters[0] || report.Version == "" || len(report.Frameworks) != 1 {
			t.Errorf("got %+v, %v", report, err)
		}
		same(t, []string{"master " + closed.URL + `: GET_MASTER: 404 Not Found: "404 page not found"`, `1 of 1 agents lack the attribute "zone", and count as rack "default"`}, report.Warnings)

		config.Secret = "wrong"
		_, err = drivertest.New(t, config, nil).Client.Check(t.Context())
		contains(t, fmt.Sprint(err), "principal and secret are missing or wrong")
	})
}

func TestFaultsOfAgentsAndMastersReachTheCore(t *testing.T) {
	cluster, config := drivertest.Local(t, local.Config{Agents: 1, Racks: 1, Simulate: true})
	f := drivertest.Start(t, config)
	launch := f.Run(sleeper, 3)
	for _, a := range launch.Tasks {
		f.Await(a.Task, protocol.Running)
	}
	starved, revoked, third := launch.Tasks[0].Task, launch.Tasks[1].Task, launch.Tasks[2].Task
	if err := errors.Join(cluster.ExhaustMemory(starved.ID.String()), cluster.RevokeTask(revoked.ID.String())); err != nil {
		t.Fatal(err)
	}
	if a, b := f.Update(starved), f.Update(revoked); a.Because != protocol.OutOfMemory || b.Because != protocol.Preempted {
		t.Errorf("got %+v and %+v", a, b)
	}

	cluster.RestartMaster(time.Hour)
	drivertest.Next[protocol.Subscribed](f)
	if surveyed := survey(f); len(surveyed.Agents) > 0 || !slices.Equal(surveyed.Recovered, []string{third.Agent}) {
		t.Errorf("a new master gave %+v", surveyed)
	}
	if err := errors.Join(cluster.Reconnect("agent-1"), cluster.Partition("agent-1")); err != nil {
		t.Fatal(err)
	}
	f.Await(third, protocol.Unreachable)
	drivertest.Next(f, func(lost protocol.AgentLost) bool { return lost.Agent == third.Agent })
	if err := errors.Join(cluster.Reconnect("agent-1"), cluster.Drain("agent-1")); err != nil {
		t.Fatal(err)
	}
	if update := f.Await(third, protocol.Killed); update.Because != protocol.AgentFault || !survey(f).Agents[0].Deactivated {
		t.Errorf("a drain gave %+v", update)
	}
}
