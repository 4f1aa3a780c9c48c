package mesos_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/berth-scheduler/berth/internal/base/shell"
	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func sample(t testing.TB, file string, n int) protocol.Launch {
	return drivertest.Place(t, drivertest.SampleOffer(), file, n)
}

// sent returns the call that a launch becomes.
func sent(t *testing.T, secrets string, launch protocol.Launch) (*drivertest.Framework, drivertest.Request) {
	m := drivertest.NewMaster(t, &drivertest.Master{})
	config := m.Config()
	config.SecretsDir = secrets
	f := drivertest.Start(t, config)
	m.Next()
	f.Call(launch)
	return f, m.Next()
}

func taskInfos(call drivertest.Request) []*pb.TaskInfo {
	return call.GetAccept().GetOperations()[0].GetLaunch().GetTaskInfos()
}

func environment(t *testing.T, command *pb.CommandInfo) map[string]string {
	env := map[string]string{}
	for _, v := range command.GetEnvironment().GetVariables() {
		if _, twice := env[v.GetName()]; twice {
			t.Errorf("%s is set twice", v.GetName())
		}
		env[v.GetName()] = v.GetValue()
	}
	return env
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestATaskIsToldWhoAndWhereItIs(t *testing.T) {
	launch := sample(t, `{name: report, kind: workflow, resources: {cpus: 1, mem: 64}, steps: [{name: count, command: wc, user: app, kill_grace: 7s, labels: {team: a},
  env: {PORT: "8080"}, ports: [{name: http}, {name: dns, protocol: udp}], inputs: [{value: a}, {value: b}]}]}`, 2)
	id := launch.Tasks[1].Task.ID
	launch.ScheduledAt = map[state.StageKey]state.Time{id.StageKey: state.At(time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC))}
	_, call := sent(t, "", launch)
	info := taskInfos(call)[1]
	same(t, map[string]string{
		"BERTH_JOB": "report", "BERTH_STEP": "count", "BERTH_INSTANCE": "1", "BERTH_ATTEMPT": "1", "BERTH_TASK_ID": id.String(), "BERTH_INPUT": "b",
		"BERTH_HOST": "host-1", "BERTH_RACK": "r1", "BERTH_SCHEDULED_TIME": "2030-01-02T03:04:00Z",
		"HOST": "host-1", "PORT": "8080", "PORT0": "31002", "PORT1": "31003", "PORT_HTTP": "31002", "PORT_DNS": "31003",
	}, environment(t, info.Command))
	fingerprint := state.Fingerprint("", launch.Tasks[1].Stage, launch.ScheduledAt[id.StageKey])
	info.Command.Environment, info.Resources, info.Command.Value = nil, nil, new(shell.Supervised(info.Command.GetValue()))
	same(t, fromJSON(t, &pb.TaskInfo{}, `{"name": "count.report", "task_id": {"value": "`+id.String()+`"}, "agent_id": {"value": "agent-id"},
		"command": {"value": "wc", "user": "app"}, "kill_policy": {"grace_period": {"nanoseconds": 7000000000}},
		"labels": {"labels": [{"key": "team", "value": "a"}, {"key": "berth.fingerprint", "value": "`+fingerprint+`"}]},
		"discovery": {"visibility": "FRAMEWORK", "name": "count.report", "ports": {"ports": [
			{"number": 31002, "name": "http", "protocol": "tcp"}, {"number": 31003, "name": "dns", "protocol": "udp"}]}}}`), info)
}

const sandboxGroups = `{"key": "group-add", "value": "65534"}, {"key": "group-add", "value": "65533"}, {"key": "group-add", "value": "99"}`

// containers are jobs with the container that each must get.
var containers = []struct {
	name, job, want string
	checkedPort     uint32
}{
	{
		"Docker on a bridge", `image: nginx, network: bridge, ports: [{container: 80}, {protocol: udp}], health: {http: /},
  volumes: [{host: /srv, container: /data, read_only: true}], docker: {force_pull: true, parameters: [{key: label, value: a=b}]}`,
		`{"type": "DOCKER", "volumes": [{"host_path": "/srv", "container_path": "/data", "mode": "RO"}],
		"docker": {"image": "nginx", "network": "BRIDGE", "privileged": false, "force_pull_image": true,
			"port_mappings": [{"host_port": 31000, "container_port": 80, "protocol": "tcp"}, {"host_port": 31001, "container_port": 31001, "protocol": "udp"}],
			"parameters": [{"key": "label", "value": "a=b"}, {"key": "user", "value": "65534:65534"}, ` + sandboxGroups + `]}}`, 80,
	},
	{
		"Docker on the host's network", `image: nginx, args: [-v], ports: 1, health: {http: /}, docker: {privileged: true, parameters: [{key: user, value: "7"}]}`,
		`{"type": "DOCKER", "docker": {"image": "nginx", "network": "HOST", "privileged": true, "force_pull_image": false, "parameters": [{"key": "user", "value": "7"}, ` + sandboxGroups + `]}}`, 31000,
	},
	{
		"Docker on a named network, with both protocols", `image: dns, user: "1000:100", network: Back_end, ports: [{container: 53, protocol: "udp,tcp"}], health: {http: /}`,
		`{"type": "DOCKER", "network_infos": [{"name": "Back_end"}], "docker": {"image": "dns", "network": "USER", "privileged": false, "force_pull_image": false,
			"port_mappings": [{"host_port": 31000, "container_port": 53, "protocol": "udp"}, {"host_port": 31000, "container_port": 53, "protocol": "tcp"}],
			"parameters": [{"key": "user", "value": "1000:100"}, ` + sandboxGroups + `]}}`, 53,
	},
	{
		"a CNI network without an image", `command: "true", network: overlay, ports: [{container: 53, protocol: "udp,tcp"}], health: {http: /}`,
		`{"type": "MESOS", "network_infos": [{"name": "overlay", "port_mappings": [
			{"host_port": 31000, "container_port": 53, "protocol": "udp"}, {"host_port": 31000, "container_port": 53, "protocol": "tcp"}]}]}`, 53,
	},
	{
		"Mesos on a bridge, with a login", `image: nginx, network: bridge, ports: [{container: 80}], docker: {containerizer: mesos, login: registry}`,
		`{"type": "MESOS", "network_infos": [{"name": "mesos-bridge", "port_mappings": [{"host_port": 31000, "container_port": 80, "protocol": "tcp"}]}],
		"mesos": {"image": {"type": "DOCKER", "cached": true, "docker": {"name": "nginx", "config": {"type": "VALUE", "value": {"data": "e30="}}}}}}`, 0,
	},
	{
		"volumes without an image", `command: "true", volumes: [{host: /srv, container: data}]`,
		`{"type": "MESOS", "volumes": [{"host_path": "/srv", "container_path": "data", "mode": "RW"}]}`, 0,
	},
}

func containerJob(fields string) string {
	return "{name: web, resources: {cpus: 0.1, mem: 32}, " + fields + "}"
}

func TestContainersGetTheirImageNetworkAndVolumes(t *testing.T) {
	for _, c := range containers {
		t.Run(c.name, func(t *testing.T) {
			_, call := sent(t, secretsDir(t, map[string]string{"registry": "{}"}), sample(t, containerJob(c.job), 1))
			info := taskInfos(call)[0]
			same(t, fromJSON(t, &pb.ContainerInfo{}, c.want), info.Container)
			same(t, c.checkedPort, info.GetHealthCheck().GetHttp().GetPort())
			if strings.HasPrefix(c.job, "image") && (info.Command.GetShell() || info.Command.Value != nil) {
				t.Errorf("the image's entry point is replaced by %v", info.Command)
			}
		})
	}
}

func TestASecretReadsTheSameHoweverItWasSaved(t *testing.T) {
	dir := secretsDir(t, map[string]string{"bare": "a b", "unix": "a b\n", "windows": "\uFEFFa b\r\n"})
	_, call := sent(t, dir, sample(t, containerJob(`command: "true", health: {command: "true"}, secrets: {A: bare, B: unix, C: windows}`), 1))
	info := taskInfos(call)[0]
	env := environment(t, info.Command)
	same(t, []string{"a b", "a b", "a b"}, []string{env["A"], env["B"], env["C"]})
	if _, leaked := environment(t, info.HealthCheck.Command)["A"]; leaked {
		t.Error("a secret is in the health check, which the master publishes")
	}
}

func TestAnUnusableSecretFailsOnlyTheTasksThatNeedIt(t *testing.T) {
	dir := secretsDir(t, map[string]string{"utf16": "\xff\xfeh\x00u\x00", "huge": strings.Repeat("hunter2", 20_000)})
	if err := os.Symlink(filepath.Join(secretsDir(t, map[string]string{"key": "hunter2"}), "key"), filepath.Join(dir, "outside")); err != nil {
		t.Fatal(err)
	}
	for name, cause := range map[string]string{"absent": "is not in", "utf16": "not UTF-8", "huge": "the limit is", "outside": "escapes"} {
		t.Run(name, func(t *testing.T) {
			launch := sample(t, containerJob(`command: "true", secrets: {A: `+name+`}`), 1)
			_, alone := sent(t, dir, launch)
			same(t, fromJSON(t, &pb.SchedulerCall_Decline{}, `{"offer_ids": [{"value": "offer-1"}], "filters": {"refuse_seconds": 0}}`), alone.Decline)

			launch.Tasks = slices.Concat(launch.Tasks, sample(t, plainJob, 1).Tasks)
			f, call := sent(t, dir, launch)
			message := f.Await(launch.Tasks[0].Task, protocol.Invalid).Message
			contains(t, message, `secret "`+name+`"`, cause)
			if infos := taskInfos(call); len(infos) != 1 || infos[0].TaskId.GetValue() != launch.Tasks[1].Task.ID.String() || strings.Contains(message, "hunter2") {
				t.Errorf("launched %v, and said %q", infos, message)
			}
		})
	}
}

func TestACustomExecutorGetsEachTasksSettingsAsData(t *testing.T) {
	launch := sample(t, `{name: map, kind: batch, command: work, secrets: {KEY: key}, ports: 1, inputs: [{value: a}, {value: b}], resources: {cpus: 0.5, mem: 1GiB},
  executor: {slots: 4, command: ./run, directory: "it's here", ports: 1, settings: {mode: fast}, resources: {cpus: 0.1, mem: 100}}}`, 2)
	_, call := sent(t, secretsDir(t, map[string]string{"key": "hunter2"}), launch)
	infos := taskInfos(call)
	executor := infos[0].Executor
	same(t, executor, infos[1].Executor)
	same(t, "cd -- 'it'\\''s here' || exit\n./run", executor.Command.GetValue())
	if env := environment(t, executor.Command); env["PORT0"] != "31000" || env["KEY"] != "" || infos[1].Command != nil {
		t.Errorf("the executor sees %v, and the task has the command %v", env, infos[1].Command)
	}
	var data mesos.TaskData
	if err := json.Unmarshal(infos[1].Data, &data); err != nil {
		t.Fatal(err)
	}
	same(t, []string{"hunter2", "31002"}, []string{data.Env["KEY"], data.Env["PORT0"]})
	data.Env = nil
	same(t, mesos.TaskData{
		Job: "map", Instance: 1, Attempt: 1, Input: "b", Command: "work", CPUs: 0.5, Mem: 1024, Ports: []uint16{31002},
		Slots: 4, ExecutorPorts: []uint16{31000}, Settings: map[string]string{"mode": "fast"},
	}, data)
}

// BenchmarkLaunch times the making of one ACCEPT's bytes for ten tasks, with nothing carried over from the last.
func BenchmarkLaunch(b *testing.B) {
	for name, file := range map[string]string{
		"plain":   plainJob,
		"service": containerJob(`command: serve, env: {A: a, B: b}, labels: {team: a}, ports: [{name: http}], health: {http: /}`),
	} {
		b.Run(name, func(b *testing.B) {
			launch := sample(b, file, 10)
			var out []byte
			b.ReportAllocs()
			for b.Loop() {
				var err error
				if out, err = mesos.AppendCall(out[:0], launch); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(launch.Tasks)), "ns/task")
		})
	}
}
