package mesos_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

var roomyAgent = drivertest.Agent{Resources: "cpus:4;mem:4096;disk:10000"}

// large passes over what an earlier task has freed, which may come as a small offer of its own.
func large(o protocol.Offer) bool { return o.Pool.Amounts(false).CPUs > resource.Unit }

func runOne(t *testing.T, f *drivertest.Framework, fields string) *state.Task {
	launch := drivertest.Place(t, f.Offer(large), containerJob(fields), 1)
	f.Call(launch)
	return launch.Tasks[0].Task
}

// slowServer needs longer after SIGTERM than Mesos leaves a task whose first process has ended.
const slowServer = `sh -c 'trap "echo TERM; n=15" TERM; n=-1; echo ready; while [ $n != 0 ]; do sleep 0.1; n=$((n-1)); done; echo stopped'; echo never`

func TestWhatACommandRunsGetsSIGTERMOnceAndItsGrace(t *testing.T) {
	for name, executor := range map[string]string{"alone": "", "in the default executor": ", executor: {slots: 2}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
				f := drivertest.Start(t, config)
				launch := f.Run(containerJob(fmt.Sprintf("kill_grace: 2m, command: %q%s", slowServer, executor)), 1)
				task := launch.Tasks[0].Task
				f.Await(task, protocol.Running)
				drivertest.Eventually(t, "the server is ready", func() bool { return strings.Contains(f.Read(f.Stdout(launch, 0)), "ready") })
				f.Call(protocol.Kill{TaskRef: ref(task)})
				f.Await(task, protocol.Killed)
				_, output, _ := strings.Cut(f.Read(f.Stdout(launch, 0)), "ready\n")
				same(t, "TERM\nstopped\n", output)
			})
		})
	}
}

func TestAFailedCheckSaysWhatCameBack(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	mux := http.NewServeMux()
	mux.HandleFunc("/busy", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	mux.Handle("/moved", http.RedirectHandler(closed.URL, http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	server := httptest.NewServer(mux)
	defer server.Close()
	port := func(s *httptest.Server) int { return s.Listener.Addr().(*net.TCPAddr).Port }

	agent := roomyAgent
	agent.FirstPort = port(server)
	drivertest.OnBoth(t, agent, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		for fields, want := range map[string]string{
			"health: {grace: 0s, http: /busy}":                             "HTTP status 503",
			"health: {grace: 0s, http: /moved}":                            fmt.Sprint("could not connect to 127.0.0.1 port ", port(closed)),
			"health: {grace: 0s, http: /loop}":                             "redirects without end",
			"health: {grace: 0s, command: sleep 60, timeout: 200ms}":       "no answer within health.timeout",
			"health: {grace: 0s, command: 'exit 1'}, executor: {slots: 2}": "it did not exit with 0",
		} {
			offer := f.Offer(func(o protocol.Offer) bool {
				return o.Pool.PortSet().Contains(uint16(port(server))) && o.Pool.Amounts(false).Disk > 0
			})
			launch := drivertest.Place(t, offer, containerJob(fmt.Sprintf("command: sleep 600, ports: [{host: %d}], %s", port(server), fields)), 1)
			f.Call(launch)
			task := launch.Tasks[0].Task
			// On a busy machine the agent may be too slow for one update.
			update := f.Await(task, protocol.Running, func(u *protocol.Update) bool { return u.Health == state.Unhealthy && u.Message != "" })
			same(t, want, update.Message)
			f.Call(protocol.Kill{TaskRef: ref(task)})
			f.Await(task, protocol.Killed)
		}
	})
}

func TestAFetchedFileIsNamedWithoutItsQuery(t *testing.T) {
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "signed") }))
	defer files.Close()
	drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		launch := f.Run(containerJob(`command: cat app.txt, fetch: ["`+files.URL+`/v1/app.txt?key=a/b"]`), 1)
		f.Await(launch.Tasks[0].Task, protocol.Finished)
		contains(t, f.Read(f.Stdout(launch, 0)), "signed")
	})
}

func TestAnImageOnAnAgentWithoutDockerSaysSo(t *testing.T) {
	test := func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		update := f.Await(runOne(t, f, "image: x"), protocol.Failed)
		contains(t, update.Message, "--containerizers lacks docker")
		same(t, protocol.Other, update.Because)
	}
	t.Run("local", func(t *testing.T) {
		_, config := drivertest.Local(t, local.Config{Simulate: true, Hosts: []local.Agent{{Host: "agent-1", NoDocker: true}}})
		test(t, config)
	})
	t.Run("mesos", func(t *testing.T) { test(t, drivertest.Real(t, roomyAgent)) })
}

func TestImagesAreSimulated(t *testing.T) {
	cluster, config := drivertest.Local(t, local.Config{Simulate: true, Agents: 1})
	f := drivertest.Start(t, config)
	for fields, want := range map[string]protocol.Phase{
		`image: x, health: {tcp: true}, ports: [{container: 53, protocol: "udp,tcp"}]`: protocol.Running,
		`image: x, user: 1000`:                                                           protocol.Running,
		`image: x, executor: {slots: 2}`:                                                 protocol.Running,
		`image: x, executor: {slots: 2, command: ./run}`:                                 protocol.Running,
		`command: x, volumes: [{host: /a, container: a}]`:                                protocol.Running,
		`image: x, command: exit 3`:                                                      protocol.Failed,
		`image: x, args: [sleep, "0"]`:                                                   protocol.Finished,
		`image: x, args: [sleep, "0"], docker: {entrypoint: none}`:                       protocol.Finished,
		`image: x, args: [sleep, "0"], docker: {entrypoint: none, containerizer: mesos}`: protocol.Finished,
	} {
		t.Log(fields)
		f.Await(runOne(t, f, fields), want)
	}

	task := runOne(t, f, "image: x")
	f.Await(task, protocol.Running)
	if err := cluster.ExhaustMemory(task.ID.String()); err != nil {
		t.Fatal(err)
	}
	update := f.Await(task, protocol.Failed)
	contains(t, update.Message, "status 137")
	same(t, protocol.OutOfMemory, update.Because)
}

func TestASIGKILLWithoutAReasonCountsAsRunningOutOfMemory(t *testing.T) {
	drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		for fields, want := range map[string]protocol.Because{
			`command: kill -9 $$`: protocol.OutOfMemory, `args: [sh, -c, kill -9 $$]`: protocol.OutOfMemory, `command: kill -15 $$`: protocol.Other,
		} {
			same(t, want, f.Await(runOne(t, f, fields), protocol.Failed).Because)
		}
	})
}

func TestTheLargestVariablesThatAreAcceptedCanBeStarted(t *testing.T) {
	drivertest.OnBoth(t, roomyAgent, func(t *testing.T, config mesos.Config) {
		config.SecretsDir = secretsDir(t, map[string]string{"key": strings.Repeat("k", 1<<10)})
		f := drivertest.Start(t, config)
		full := `command: 'true', env: {A: ` + strings.Repeat("x", 58<<10-128) + "}"
		for _, executor := range []string{"", ", executor: {slots: 2}"} {
			f.Await(runOne(t, f, full+executor), protocol.Finished)
		}
		contains(t, f.Await(runOne(t, f, full+", secrets: {KEY: key}"), protocol.Invalid).Message, "can pass on only 116")
	})
}

func TestTheMostPortsThatAreAcceptedCanBeStarted(t *testing.T) {
	drivertest.OnBoth(t, drivertest.Agent{Resources: roomyAgent.Resources + ";ports:[40000-40999]"}, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		f.Await(runOne(t, f, `command: 'test "$PORT999"', ports: 1000`), protocol.Finished)
	})
}

func TestAUserWhomTheAgentLacksFailsTheTask(t *testing.T) {
	_, config := drivertest.Local(t, local.Config{Simulate: true, Agents: 1})
	config.User = "1000"
	f := drivertest.Start(t, config)
	contains(t, f.Await(f.Run(plainJob, 1).Tasks[0].Task, protocol.Failed).Message, `the agent has no user "1000"`)
}

func TestDockerIsToldWhatMesosWouldNotPassOn(t *testing.T) {
	launched := func(fields string) (*pb.TaskInfo, map[string]string) {
		_, call := sent(t, "", sample(t, containerJob(fields), 1))
		info, parameters := taskInfos(call)[0], map[string]string{}
		for _, p := range info.Container.Docker.Parameters {
			parameters[p.GetKey()] = p.GetValue()
		}
		return info, parameters
	}
	info, parameters := launched(`image: x, command: run, kill_grace: 1500ms, ports: [{name: dns, protocol: "udp,tcp"}]`)
	same(t, "SIGTERM", parameters["stop-signal"])
	same(t, int64(2e9), info.KillPolicy.GracePeriod.GetNanoseconds())
	same(t, fromJSON(t, &pb.Ports{}, `{"ports": [{"number": 31000, "name": "dns", "protocol": "udp"}, {"number": 31000, "name": "dns", "protocol": "tcp"}]}`), info.Discovery.Ports)

	info, parameters = launched(`image: x, command: run, docker: {parameters: [{key: stop-signal, value: SIGINT}]}`)
	same(t, []string{"run", "SIGINT"}, []string{info.Command.GetValue(), parameters["stop-signal"]})

	info, parameters = launched(`image: x, args: [python, app.py], user: 1000, docker: {entrypoint: none}`)
	same(t, []string{"python", "1000", "", "nobody"}, []string{parameters["entrypoint"], parameters["user"], parameters["stop-signal"], info.Command.GetUser()})
	same(t, []string{"app.py"}, info.Command.Arguments)
}
