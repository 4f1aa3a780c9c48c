package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/pkg/client"
)

// patience bounds each wait. It is reached only by a test that fails.
var patience = 2 * time.Minute

// world is one Berth on one Mesos. Its methods fail the test, so they belong to the test's goroutine.
type world struct {
	*devcluster.Cluster
	*mesos
	t   testing.TB
	api *client.Client
	// work is the directory that tasks know as $WORK.
	work string
}

// start runs the test beside others, on a cluster of its own. Only tests that lose replicas need more than one.
func start(t *testing.T, replicas int) *world {
	t.Parallel()
	return join(t, newMesos(t), replicas)
}

// join starts a Berth with an empty store: on m, or if that is nil, on a new local cluster.
func join(t testing.TB, m *mesos, replicas int, serverFlags ...string) *world {
	t.Helper()
	return joinWith(t, m, replicas, func(*devcluster.Config) {}, serverFlags...)
}

// joinWith is join, with a change to the cluster's configuration.
func joinWith(t testing.TB, m *mesos, replicas int, adjust func(*devcluster.Config), serverFlags ...string) *world {
	t.Helper()
	w := &world{t: t, mesos: m}
	w.check(build())
	var err error
	w.work, err = os.MkdirTemp(root, "work-")
	w.check(err)
	w.check(os.Chmod(w.work, 0o777))
	config := devcluster.Config{
		Executable: program("berth"), Replicas: replicas, NoRestart: true, Local: localConfig(),
		Args: func(_ *devcluster.Cluster, _ int, args []string) ([]string, error) {
			return append(args, serverFlags...), nil
		},
	}
	if m != nil {
		config.Mesos = m.access
	}
	adjust(&config)
	w.Cluster, err = devcluster.Start(w.ctx(), config)
	w.check(err)
	t.Cleanup(w.close)
	if m == nil {
		w.mesos = w.localMesos()
	}
	w.api, err = client.New(client.Config{Addrs: w.URLs(), Token: w.Token, Patience: patience})
	w.check(err)
	t.Cleanup(w.api.Close)
	w.await("every agent is known", func() error { return equal(w.status().Agents.Total, len(config.Local.Hosts)) })
	return w
}

func (w *world) close() {
	logs := w.replicaLogs()
	if strings.Contains(logs, "DATA RACE") || strings.Contains(logs, "panic: ") {
		w.t.Error("a replica had a data race or a panic")
	}
	if w.t.Failed() {
		w.t.Logf("the replicas' logs:\n%s\nthe tasks that started: %+v", logs, w.starts(""))
	}
	w.check(w.Close())
}

func (w *world) replicaLogs() (logs string) {
	for _, replica := range w.Replicas {
		log, err := os.ReadFile(replica.LogPath)
		w.check(err)
		logs += replica.ID + ":\n" + string(log)
	}
	return logs
}

func (w *world) ctx() context.Context {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	w.t.Cleanup(cancel)
	return ctx
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) expect(what string, err error) {
	w.t.Helper()
	if err != nil {
		w.t.Errorf("expected that %s: %v", what, err)
	}
}

func (w *world) await(what string, holds func() error) {
	w.t.Helper()
	deadline := time.Now().Add(patience)
	for err := holds(); err != nil; err = holds() {
		if time.Now().After(deadline) {
			status, _ := w.try("", "status")
			w.t.Fatalf("waited in vain until %s: %v\n%s", what, err, status)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// equal compares values as they print.
func equal[T any](got, want T) error {
	if got, want := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); got != want {
		return fmt.Errorf("got %s, want %s", got, want)
	}
	return nil
}

func atLeast(got, want int) error {
	if got < want {
		return fmt.Errorf("got %d, want at least %d", got, want)
	}
	return nil
}

func mentions(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("%q is not in:\n%s", part, text)
	}
	return nil
}

// command is the berth program, set up as a client of this cluster.
func (w *world) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(w.ctx(), program("berth"), args...)
	command.Env = []string{"BERTH_ADDR=" + strings.Join(w.URLs(), ","), "BERTH_TOKEN=" + w.Token, "GORACE=atexit_sleep_ms=0"}
	return command
}

func (w *world) try(input string, args ...string) (output string, status int) {
	w.t.Helper()
	command := w.command(args...)
	command.Stdin = strings.NewReader(input)
	printed, err := command.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		w.check(err)
	}
	return string(printed), command.ProcessState.ExitCode()
}

// exits runs the berth program, demands an exit status, and returns what it printed.
func (w *world) exits(want int, input string, args ...string) string {
	w.t.Helper()
	output, status := w.try(input, args...)
	if status != want {
		w.t.Fatalf("berth %s exited with %d, want %d:\n%s", strings.Join(args, " "), status, want, output)
	}
	w.t.Logf("berth %s\n%s", strings.Join(args, " "), output)
	return output
}

func (w *world) berth(args ...string) string {
	w.t.Helper()
	return w.exits(0, "", args...)
}

func (w *world) refuses(cause string, args ...string) {
	w.t.Helper()
	w.expect("the refusal names its cause", mentions(w.exits(1, "", args...), cause))
}

// background starts the berth program. The result waits for it to succeed, and returns what it printed.
func (w *world) background(args ...string) (wait func() string) {
	var output bytes.Buffer
	command := w.command(args...)
	command.Stdout, command.Stderr = &output, &output
	w.check(command.Start())
	return func() string {
		w.t.Helper()
		if err := command.Wait(); err != nil {
			w.t.Fatalf("berth %s: %v\n%s", strings.Join(args, " "), err, &output)
		}
		return output.String()
	}
}

// fields is a job file, or a part of one.
type fields = map[string]any

func (w *world) file(job fields) string {
	text, err := json.Marshal(job)
	w.check(err)
	return string(text)
}

func (w *world) submit(job fields, flags ...string) {
	w.t.Helper()
	w.exits(0, w.file(job), append([]string{"run", "-"}, flags...)...)
}

func (w *world) status() v1.Status {
	w.t.Helper()
	status, err := w.api.Status(w.ctx())
	w.check(err)
	return status
}

func (w *world) job(name string) v1.Job {
	w.t.Helper()
	job, err := w.api.Job(w.ctx(), name)
	w.check(err)
	return job
}

func (w *world) agent(host string) v1.Agent {
	w.t.Helper()
	agent, err := w.api.Agent(w.ctx(), host)
	w.check(err)
	return agent
}

func (w *world) awaitJob(name string, state v1.JobState) {
	w.t.Helper()
	w.await(fmt.Sprintf("%s is %s", name, state), func() error {
		job := w.job(name)
		if job.State == v1.JobFailed && state != v1.JobFailed {
			w.t.Fatalf("%s has failed:\n%s", name, w.berth("job", "show", name))
		}
		return equal(job.State, state)
	})
}

func (w *world) awaitAgent(host string, state v1.MachineState) {
	w.t.Helper()
	w.await(fmt.Sprintf("%s is %s", host, state), func() error { return equal(w.agent(host).State, state) })
}

// awaitReconciled returns once a leader has compared its tasks with the master's.
func (w *world) awaitReconciled() {
	w.t.Helper()
	w.await("the leader has reconciled", func() error {
		status := w.status()
		return cmp.Or(equal(status.Mesos.Connected, true), equal(status.Mesos.Reconciling, 0), equal(status.Tasks.Unreachable, 0))
	})
}

// killLeader sends SIGKILL, and starts that replica again once another leads.
func (w *world) killLeader() {
	w.t.Helper()
	leader, err := w.Leader(w.ctx())
	w.check(err)
	leader.Kill()
	_, err = w.Leader(w.ctx())
	w.check(err)
	w.check(leader.Start())
}

func (w *world) killReplicas() {
	for _, replica := range w.Replicas {
		replica.Kill()
	}
}

func (w *world) startReplicas() {
	w.t.Helper()
	for _, replica := range w.Replicas {
		w.check(replica.Start())
	}
	w.check(w.WaitReady(w.ctx()))
}
