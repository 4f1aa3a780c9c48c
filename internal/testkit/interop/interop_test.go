package interop_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const debianGoPath = "/usr/share/gocode"

// build compiles a program under testdata into dir, and returns its path.
func build(t *testing.T, name, dir string) string {
	t.Helper()
	if _, err := os.Stat(debianGoPath + "/src/github.com/mesos/mesos-go"); err != nil {
		t.Skip("mesos-go is not installed: apt-get install golang-github-mesos-mesos-go-dev")
	}
	program := filepath.Join(dir, name)
	command := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s", "-o", program, filepath.Join("testdata", name, "main.go"))
	command.Env = append(os.Environ(), "GO111MODULE=off", "GOPATH="+debianGoPath, "GOFLAGS=")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, output)
	}
	return program
}

func run(t *testing.T, input []byte, program string, args ...string) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), drivertest.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin, command.Stderr = bytes.NewReader(input), t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v, after %q", program, err, output)
	}
	return output
}

func TestAMesosGoFrameworkRunsATaskOnTheLocalMaster(t *testing.T) {
	program, trace := build(t, "framework", t.TempDir()), filepath.Join(t.TempDir(), "trace")
	cluster, config := drivertest.Local(t, local.Config{Agents: 1, Racks: 1})
	t.Setenv("PRINCIPAL", config.Principal)
	t.Setenv("SECRET", config.Secret)
	states := run(t, nil, program, cluster.URL(), fmt.Sprintf("echo ran >> '%s'", trace))
	if written, err := os.ReadFile(trace); string(states) != "TASK_STARTING\nTASK_RUNNING\nTASK_FINISHED\n" || string(written) != "ran\n" {
		t.Errorf("the task went through %q and wrote %q, %v", states, written, err)
	}
}

// everyKindOfCall uses each field that Berth can send.
func everyKindOfCall(t *testing.T) []protocol.Call {
	task := protocol.TaskRef{Task: "task", Agent: "agent"}
	calls := []protocol.Call{
		protocol.Decline{Offers: []string{"a", "b"}, Refuse: time.Hour}, protocol.Suppress{}, protocol.Revive{},
		protocol.Kill{TaskRef: task}, protocol.Acknowledge{TaskRef: task, UUID: []byte("0123456789abcdef")},
		protocol.Reconcile{Tasks: []protocol.TaskRef{task}}, protocol.Reconcile{},
		protocol.AnswerInverse{ID: "i", Accept: true}, protocol.AnswerInverse{ID: "i"},
	}
	_, config := drivertest.Local(t, local.Config{Simulate: true, Hosts: []local.Agent{{Host: "h", Resources: "cpus:4;cpus(web):0.5;mem:4096;disk:100", Revocable: "cpus:2"}}})
	config.Roles = []string{"web"}
	offer := drivertest.Start(t, config).Offer()
	for _, fields := range []string{
		`args: [a, b], revocable: true, env: {A: b}, labels: {c: d}, ports: [{name: http}], health: {tcp: true},
  fetch: [{uri: "http://files.example/a", executable: true, extract: false, cache: true, output: b}]`,
		`image: i, network: bridge, ports: [{container: 80}], health: {http: /}, volumes: [{host: /a, container: /b, read_only: true}],
  docker: {privileged: true, force_pull: true, parameters: [{key: label, value: a}]}`,
		`image: i, network: bridge, ports: [{container: 80}], docker: {containerizer: mesos, force_pull: true, login: registry}`,
		`command: c, health: {command: h}, executor: {slots: 2}`,
		`command: c, executor: {slots: 2, command: e}`,
	} {
		calls = append(calls, drivertest.Place(t, offer, "{name: job, resources: {cpus: 0.6, mem: 64}, "+fields+"}", 2))
	}
	return calls
}

// newerThanMesosGo leaves out a field that only the tests on real Mesos can check.
var newerThanMesosGo = protocmp.IgnoreFields(&pb.LinuxInfo{}, "share_cgroups")

func TestMesosGoDecodesEveryKindOfCallToTheSameValues(t *testing.T) {
	program := build(t, "decode", t.TempDir())
	master := drivertest.NewMaster(t, &drivertest.Master{})
	config := master.Config()
	config.Principal, config.WebURL, config.SecretsDir = "berth", "http://berth.example", t.TempDir()
	if err := os.WriteFile(filepath.Join(config.SecretsDir, "registry"), []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	calls := everyKindOfCall(t)
	drivertest.Start(t, config).Call(calls...)
	launches := 0
	for range 1 + len(calls) {
		// mesos-go writes its own field names, so a wrong field number on either side shows as a difference.
		ours, theirs := master.Next(), &pb.SchedulerCall{}
		text := run(t, ours.Body, program)
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, theirs); err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		if diff := cmp.Diff(ours.SchedulerCall, theirs, protocmp.Transform(), protocmp.IgnoreDefaultScalars(), newerThanMesosGo); diff != "" {
			t.Errorf("%v: %s", ours.GetType(), diff)
		}
		launches += len(theirs.GetAccept().GetOfferIds())
	}
	if launches != 5 {
		t.Errorf("%d launches were compared", launches)
	}
}

func TestAMesosGoExecutorRunsBerthsTasks(t *testing.T) {
	dir := t.TempDir()
	build(t, "executor", filepath.Join(dir, "my tools"))
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		archive := tar.NewWriter(w)
		if err := errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close()); err != nil {
			t.Error(err)
		}
	}))
	defer files.Close()
	drivertest.OnBoth(t, drivertest.Agent{}, func(t *testing.T, config mesos.Config) {
		f := drivertest.Start(t, config)
		launch := f.Run(`
name: map
kind: batch
command: echo "read $BERTH_INPUT in ${PWD##*/}"; test "$BERTH_INPUT" = good
inputs: [{value: bad}, {value: good}]
ports: 1
resources: {cpus: 0.1, mem: 48}
executor: {slots: 4, command: ./executor, directory: my tools, fetch: ["`+files.URL+`/tools.tar"], ports: 1, settings: {mode: fast}}`, 2)
		f.Await(launch.Tasks[0].Task, protocol.Failed)
		f.Await(launch.Tasks[1].Task, protocol.Finished)

		output := f.Read(f.Stdout(launch, 1))
		pid := regexp.MustCompile(`pid \d+`).FindString(output)
		for i, a := range launch.Tasks {
			want := fmt.Sprintf("instance %d %s mem 48 slots 4 %v %v map[mode:fast]\nread %s in my tools\n", i, pid, a.Ports, a.Executor.Ports, a.Stage.Inputs[i].Value)
			if !strings.Contains(output, want) {
				t.Errorf("the executor's output %q lacks %q", output, want)
			}
		}
	})
}
