package mesos_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// failsToFetch runs a job whose fetch must fail, and returns the task's stderr.
func failsToFetch(t *testing.T, f *drivertest.Framework, fields string) string {
	t.Helper()
	launch := drivertest.Place(t, f.Offer(large), containerJob("command: 'true', "+fields), 1)
	f.Call(launch)
	task := *launch.Tasks[0].Task
	update := f.Await(&task, protocol.Failed)
	contains(t, update.Message, "a fetch failed")
	same(t, protocol.Other, update.Because)
	request := f.Stdout(launch, 0)
	task.State, request.Task, request.File = state.Failed, &task, "stderr"
	return f.Read(request)
}

func TestAFailedFetchIsNamedAndItsLogCanBeRead(t *testing.T) {
	files := httptest.NewServer(http.NotFoundHandler())
	defer files.Close()
	drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		for _, executor := range []string{"", ", executor: {slots: 2}"} {
			contains(t, failsToFetch(t, f, `fetch: ["`+files.URL+`/absent"]`+executor), files.URL+"/absent", "404")
		}
		same(t, "Command exited with status 1", f.Await(runOne(t, f, "command: exit 1, executor: {slots: 2}"), protocol.Failed).Message)
	})
}

// This is why job.Policy refuses such a job.
func TestAnotherUserCannotFetchInTheDefaultExecutor(t *testing.T) {
	files := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer files.Close()
	test := func(t *testing.T, config mesos.Config) {
		f, fields := drivertest.Start(t, config), `fetch: ["`+files.URL+`/present"], executor: {slots: 2}, user: `
		contains(t, failsToFetch(t, f, fields+"daemon"), "Permission denied")
		f.Await(runOne(t, f, "command: cat present, "+fields+"root"), protocol.Finished)
	}
	t.Run("local", func(t *testing.T) {
		_, config := drivertest.Local(t, local.Config{Agents: 1})
		test(t, config)
	})
	t.Run("mesos", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("an agent switches users only as root")
		}
		test(t, mesos.Config{Masters: mesostest.Start(t, mesostest.Options{}).URLs()})
	})
}

// inExecutor renames the executor of a launch.
func inExecutor(launch protocol.Launch, id string) protocol.Launch {
	for _, a := range launch.Tasks {
		a.Executor.ID, a.Task.Executor = id, id
	}
	return launch
}

func TestATaskOfTheDefaultExecutorRunsOutOfMemoryAloneUnlessItsExecutorPoolsIt(t *testing.T) {
	cluster, config := drivertest.Local(t, local.Config{Simulate: true, Hosts: []local.Agent{{Host: "agent-1", Resources: roomyAgent.Resources + ";gpus:2"}}})
	f := drivertest.Start(t, config)
	for _, c := range []struct {
		executor, gpus string
		sibling        protocol.Phase
	}{{"own", "0", protocol.Killed}, {"executor.earlier", "0", protocol.Failed}, {"with-gpus", "1", protocol.Failed}} {
		file := "{name: web, command: x, executor: {slots: 2}, resources: {cpus: 0.1, mem: 32, gpus: " + c.gpus + "}}"
		launch := inExecutor(drivertest.Place(t, f.Offer(large), file, 2), c.executor)
		f.Call(launch)
		hog, sibling := launch.Tasks[0].Task, launch.Tasks[1].Task
		f.Await(sibling, protocol.Running)
		if err := cluster.ExhaustMemory(hog.ID.String()); err != nil {
			t.Fatal(err)
		}
		same(t, protocol.OutOfMemory, f.Await(hog, protocol.Failed).Because)
		f.Call(protocol.Kill{TaskRef: ref(sibling)})
		f.Await(sibling, c.sibling)
	}
}

func TestOnMesosATaskOfTheDefaultExecutorIsLimitedAndMeasuredAlone(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		cluster := mesostest.Start(t, mesostest.Options{Containers: true})
		f := drivertest.Start(t, mesos.Config{Masters: cluster.URLs()})
		measuresEachTaskOrTheWholeExecutor(t, f)

		// Instance 0 would fit in the memory of the four together.
		launch := drivertest.Place(t, f.Offer(large), `{name: web, executor: {slots: 4}, resources: {cpus: 0.1, mem: 100}, health: {command: 'true', interval: 1s, timeout: 1m},
  command: '[ $BERTH_INSTANCE = 0 ] || exec sleep 600; until [ $(ls ../../tasks | wc -l) = 4 ]; do sleep 0.1; done; dd if=/dev/zero of=/dev/null bs=200M count=1'}`, 4)
		f.Call(launch)
		same(t, protocol.OutOfMemory, f.Await(launch.Tasks[0].Task, protocol.Failed).Because)
		for _, sibling := range launch.Tasks[1:] {
			f.Await(sibling.Task, protocol.Running, func(u *protocol.Update) bool { return u.Health == state.Healthy })
			f.Call(protocol.Kill{TaskRef: ref(sibling.Task)})
			if message := f.Await(sibling.Task, protocol.Killed).Message; strings.Contains(message, "emory") {
				t.Errorf("a sibling ended with %q", message)
			}
		}
	})
}
