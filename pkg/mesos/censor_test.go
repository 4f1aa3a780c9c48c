package mesos_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	envMark    = "mark-in-the-env"
	secretMark = "mark-in-a-secret"
	loginMark  = "mark-in-a-login"
)

// marked is a driver that finds a task with marked values in its records, as a leader does that has not launched it.
type marked struct {
	*drivertest.Framework
	master  *drivertest.Master
	launch  protocol.Launch
	secrets string
	log     bytes.Buffer
	logging sync.Mutex
}

func startMarked(t *testing.T, master *drivertest.Master, fields string, launchedAt time.Time) *marked {
	m := &marked{master: drivertest.NewMaster(t, master), secrets: t.TempDir()}
	login := fmt.Sprintf(`{"auths": {"registry.example.org": {"auth": %q}}}`, base64.StdEncoding.EncodeToString([]byte("user:"+loginMark)))
	for name, value := range map[string]string{"password": secretMark, "login": login} {
		if err := os.WriteFile(filepath.Join(m.secrets, name), []byte(value), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	spec, err := job.ParseOne([]byte(`{command: serve, resources: {cpus: 1, mem: 64}, env: {A: `+envMark+`, B: "1"}, secrets: {C: password},
  image: app, docker: {containerizer: mesos, login: login}, `+fields+`}`), "web")
	if err != nil {
		t.Fatal(err)
	}
	m.launch = drivertest.PlaceSpec(t, drivertest.SampleOffer(), spec, 1)
	task, records := m.launch.Tasks[0].Task, state.New()
	task.Version, task.State, task.LaunchedAt = 1, state.Launching, state.At(launchedAt)
	records.Apply(state.Change{Record: state.NewVersion(state.Version{Job: task.ID.Job, Number: 1, Spec: spec})})
	records.Apply(state.Change{Record: task})

	config := m.master.Config()
	config.SecretsDir, config.Records = m.secrets, func() *state.Reader { return &records.Reader }
	config.Logger = hclog.New(&hclog.LoggerOptions{Output: &m.log, Mutex: &m.logging})
	m.Framework = drivertest.Start(t, config)
	return m
}

func (m *marked) fail(task string, source pb.TaskStatus_Source, message string) string {
	status := &pb.TaskStatus{TaskId: &pb.TaskID{Value: &task}, State: pb.TaskState_TASK_FAILED.Enum(), Source: &source, Message: &message}
	m.master.Emit(&pb.SchedulerEvent{Type: pb.SchedulerEvent_UPDATE.Enum(), Update: &pb.SchedulerEvent_Update{Status: status}})
	return drivertest.Next[*protocol.Update](m.Framework).Message
}

func (m *marked) task() string { return m.launch.Tasks[0].Task.ID.String() }

func TestAStatusMessageRepeatsNoValueOfItsTask(t *testing.T) {
	m := startMarked(t, &drivertest.Master{}, "executor: {command: run}", time.Now().Add(time.Hour))
	for said, want := range map[string]string{
		"Command exited with status 1":                                               "Command exited with status 1",
		"try 1 with " + envMark + " and " + secretMark + " failed":                   "try 1 with (hidden) and (hidden) failed",
		"registry.example.org refuses '" + loginMark + "'":                           "registry.example.org refuses (hidden)'",
		"it refuses " + base64.StdEncoding.EncodeToString([]byte("user:"+loginMark)): "it refuses (hidden)",
		"it cannot launch name: \"web\"\nvalue: \"an earlier secret\"":               "it cannot launch (hidden)",
	} {
		same(t, want, m.fail(m.task(), pb.TaskStatus_SOURCE_EXECUTOR, said))
	}
	// The secret lies across the place where a long message is clipped.
	long := m.fail(m.task(), pb.TaskStatus_SOURCE_AGENT, strings.Repeat(".", 506)+secretMark+strings.Repeat(".", 2000))
	same(t, false, strings.Contains(long, "mark") || len(long) > 1100)
}

func TestAnExecutorsOwnWordsAreWithheldIfItsSecretsAreNotKnown(t *testing.T) {
	const said = "the earlier secret is wrong"
	m := startMarked(t, &drivertest.Master{}, "executor: {command: run}", time.Now().Add(-time.Hour))
	for _, task := range []string{m.task(), "not-in-the-store"} {
		if got := m.fail(task, pb.TaskStatus_SOURCE_EXECUTOR, said); !strings.Contains(got, "withheld") {
			t.Errorf("%s: %s", task, got)
		}
	}
	same(t, said, m.fail(m.task(), pb.TaskStatus_SOURCE_AGENT, said))
}

func TestAnAnswerThatEchoesALaunchReachesNeitherTheCoreNorTheLog(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusBadGateway} {
		m := startMarked(t, &drivertest.Master{Intercept: func(w http.ResponseWriter, r drivertest.Request) bool {
			if r.Accept == nil {
				return false
			}
			task := taskInfos(r)[0]
			variables := environment(t, task.Command)
			http.Error(w, fmt.Sprintf("cannot take %s, %s, %s", variables["A"], variables["C"], task.Container.Mesos.Image.Docker.Config.Value.Data), status)
			return true
		}}, "", time.Now())
		m.Call(m.launch)
		var told string
		if status == http.StatusBadRequest {
			told = drivertest.Next[*protocol.Update](m.Framework).Message
		} else {
			told = drivertest.Next[protocol.Disconnected](m.Framework).Cause
		}
		m.Close()
		if all := told + m.log.String(); strings.Contains(all, "mark-") || !strings.Contains(told, `cannot take (hidden), (hidden), {(hidden)`) {
			t.Errorf("after %d: %s", status, all)
		}
	}
}

func TestAnAgentsRefusalOfALogRequestRepeatsNoValue(t *testing.T) {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no access with "+secretMark, http.StatusInternalServerError)
	}))
	defer agent.Close()
	m := startMarked(t, &drivertest.Master{}, "", time.Now())
	_, err := m.Client.ReadLog(t.Context(), mesos.LogRequest{Task: m.launch.Tasks[0].Task, Agent: &state.Agent{URL: agent.URL}, File: "stdout"})
	if err == nil || !strings.Contains(err.Error(), "no access with (hidden)") {
		t.Error(err)
	}
}

func TestAMessageAboutAnyProcessOfATaskLosesTheValuesOfItsSidecars(t *testing.T) {
	const sidecarEnv, sidecarSecret = "mark-in-a-sidecar", "mark-of-its-key"
	m := startMarked(t, &drivertest.Master{}, `sidecars: [{name: proxy, command: x, resources: {cpus: 1, mem: 64}, env: {D: `+sidecarEnv+`}, secrets: {E: key}}]`, time.Now())
	if err := os.WriteFile(filepath.Join(m.secrets, "key"), []byte(sidecarSecret), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{m.task(), m.launch.Tasks[0].Task.ID.Member("proxy")} {
		message := m.fail(id, pb.TaskStatus_SOURCE_EXECUTOR, "cannot use "+sidecarEnv+" or "+sidecarSecret+" or "+envMark)
		if !strings.HasPrefix(message, "cannot use ") || strings.Contains(message, "mark-") {
			t.Errorf("the message about %s is %q", id, message)
		}
	}
}
