package local

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

func oneAgent(t *testing.T) (*Cluster, *scheduler) {
	c := start(t, Config{Agents: 1})
	return c, subscribe(t, c, nil)
}

func agentURL(offer *pb.Offer) string {
	return fmt.Sprintf("http://%s:%d", offer.Url.Address.GetIp(), offer.Url.Address.GetPort())
}

// sandboxFile reads through READ_FILE.
func (s *scheduler) sandboxFile(offer *pb.Offer, executor, name string) (int, string) {
	path := fmt.Sprintf("/frameworks/%s/executors/%s/runs/latest/%s", s.id.GetValue(), executor, name)
	status, body := statusAndBody(s.cluster.do(protobufRequest(agentURL(offer)+"/api/v1", &pb.AgentCall{
		Type: pb.AgentCall_READ_FILE.Enum(), ReadFile: &pb.AgentCall_ReadFile{Path: &path, Offset: new(uint64(0))},
	})))
	var response pb.AgentResponse
	if status == http.StatusOK {
		check(s.t, response.UnmarshalVT(body))
	}
	return status, string(response.ReadFile.GetData())
}

func (s *scheduler) stdout(offer *pb.Offer, id string) string {
	_, text := s.sandboxFile(offer, id, "stdout")
	return text
}

func TestATaskRunsInItsSandboxWithOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("BERTH_TOKEN", "private")
	_, s := oneAgent(t)
	task := shellTask("a b", `test . -ef "$MESOS_SANDBOX" && echo "$GREETING|$HIDDEN|$BERTH_TOKEN|$PATH"`)
	task.Command.Environment = &pb.Environment{Variables: []*pb.Environment_Variable{
		{Name: new("GREETING"), Value: new("hello $HOME")},
		{Name: new("HIDDEN"), Type: pb.Environment_Variable_SECRET.Enum(), Secret: &pb.Secret{
			Type: pb.Secret_VALUE.Enum(), Value: &pb.Secret_Value{Data: []byte("key")},
		}},
	}}
	offer := s.launch(task)
	status := s.expect("a b", starting, running, finished)
	if got, want := s.stdout(offer, "a b"), "hello $HOME|key||"+os.Getenv("PATH")+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if ip := status.ContainerStatus.NetworkInfos[0].IpAddresses[0].GetIpAddress(); ip != "127.0.0.1" {
		t.Errorf("the task's address is %q", ip)
	}
}

func TestSandboxFilesAreServedAndNothingOutsideThem(t *testing.T) {
	c, s := oneAgent(t)
	outside := filepath.Join(t.TempDir(), "outside")
	check(t, os.WriteFile(outside, []byte("private"), 0o600))
	offer := s.launch(shellTask("t", "echo hello; mkfifo pipe; ln -s "+outside+" link"))
	s.expect("t", starting, running, finished)
	for _, name := range []string{"link", "pipe", ".", "absent", strings.Repeat("../", 30) + outside} {
		if status, text := s.sandboxFile(offer, "t", name); status == http.StatusOK {
			t.Errorf("%s gave %q", name, text)
		}
	}
	path := url.QueryEscape("/frameworks/" + s.id.GetValue() + "/executors/t/runs/latest/stdout")
	for query, want := range map[string]string{
		"":                   `{"data":"","offset":6}`,
		"&offset=2&length=3": `{"data":"llo","offset":2}`,
		"&offset=x":          `Failed to parse offset "x"`,
	} {
		_, body := statusAndBody(c.do(must(http.NewRequest(http.MethodGet, agentURL(offer)+"/files/read?path="+path+query, nil))))
		if got := strings.TrimSpace(string(body)); got != want {
			t.Errorf("%q: got %s, want %s", query, got, want)
		}
	}
}

func TestFailuresAreReportedAsMesosReportsThem(t *testing.T) {
	_, s := oneAgent(t)
	ran := []pb.TaskState{starting, running, failed}
	for id, c := range map[string]struct {
		command string
		change  func(*pb.TaskInfo)
		states  []pb.TaskState
		message string
	}{
		"exit":    {"exit 3", func(*pb.TaskInfo) {}, ran, "Command exited with status 3"},
		"signal":  {"kill -9 $$", func(*pb.TaskInfo) {}, ran, "Command terminated with signal Killed"},
		"program": {"no-such-program", func(i *pb.TaskInfo) { i.Command.Shell = new(false) }, ran, "Command exited with status 1"},
		"time": {"sleep 1000", func(i *pb.TaskInfo) { i.MaxCompletionTime = &pb.DurationInfo{Nanoseconds: new(int64(1e7))} },
			ran, "REASON_MAX_COMPLETION_TIME_REACHED"},
		"empty": {"", func(*pb.TaskInfo) {}, ran[2:], "REASON_EXECUTOR_TERMINATED"},
		"fetch": {"true", func(i *pb.TaskInfo) { i.Command.Uris = []*pb.CommandInfo_URI{{Value: new("/no/such/file")}} },
			ran[2:], "Failed to fetch all URIs"},
		"escape": {"true", func(i *pb.TaskInfo) {
			i.Command.Uris = []*pb.CommandInfo_URI{{Value: new("/bin/sh"), OutputFile: new("../sh")}}
		}, ran[2:], "Failed to fetch all URIs"},
		"image": {"", func(i *pb.TaskInfo) {
			i.Container = &pb.ContainerInfo{Type: pb.ContainerInfo_DOCKER.Enum(), Docker: &pb.ContainerInfo_DockerInfo{Image: new("nginx")}}
		}, ran[2:], "the local cluster runs no containers"},
		"variable": {"true", func(i *pb.TaskInfo) {
			i.Command.Environment = &pb.Environment{Variables: []*pb.Environment_Variable{{Name: new("X")}}}
		}, []pb.TaskState{pb.TaskState_TASK_ERROR}, "must have a value set"},
		"check": {"true", func(i *pb.TaskInfo) {
			i.HealthCheck = &pb.HealthCheck{Http: &pb.HealthCheck_HTTPCheckInfo{Port: new(uint32(1)), Path: new("x")}}
		}, []pb.TaskState{pb.TaskState_TASK_ERROR}, "must start with '/'"},
	} {
		task := shellTask(id, c.command)
		c.change(task)
		offer := s.offer()
		for len(offer.Resources) < 4 { // only what an earlier task freed
			offer = s.offer()
		}
		s.accept(offer, launchOf(task))
		if status := s.expect(id, c.states...); !strings.Contains(status.GetMessage()+status.GetReason().String(), c.message) {
			t.Errorf("%s: got %v, want %q", id, status, c.message)
		}
	}
}

func TestAKillAsksFirstAndInsistsAfterTheGrace(t *testing.T) {
	_, s := oneAgent(t)
	polite := shellTask("polite", `trap 'echo bye; exit 0' TERM; echo ready; while :; do sleep 0.05; done`)
	stubborn := shellTask("stubborn", `trap '' TERM; echo ready; sleep 1000`)
	polite.KillPolicy, stubborn.KillPolicy = graceOf(time.Hour), graceOf(20*time.Millisecond)
	offer := s.launch(polite, stubborn)
	for id, want := range map[string]string{"polite": "Command exited with status 0", "stubborn": "Command terminated with signal Killed"} {
		s.expect(id, starting, running)
		eventually(t, "its trap is set", func() bool { return s.stdout(offer, id) != "" })
		s.kill(id)
		if got := s.expect(id, wasKilled).GetMessage(); got != want {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}
}

func TestURIsAreFetchedAndUnpacked(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/b.zip" {
			archive := zip.NewWriter(w)
			defer archive.Close()
			check(t, archive.AddFS(fstest.MapFS{"dir/b": {Data: []byte("zip ")}}))
			return
		}
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		archive := tar.NewWriter(compressed)
		defer archive.Close()
		check(t, archive.AddFS(fstest.MapFS{"a": {Data: []byte("tar "), Mode: 0o644}}))
	}))
	defer server.Close()
	script := filepath.Join(t.TempDir(), "script")
	check(t, os.WriteFile(script, []byte("#!/bin/sh\ncat a dir/b; echo \"$1\""), 0o600))
	task := shellTask("t", "./bin/run")
	task.Command.Shell, task.Command.Arguments = new(false), []string{"run", "$HOME"}
	task.Command.Uris = []*pb.CommandInfo_URI{
		{Value: new(server.URL + "/a.tar.gz?signed=1"), OutputFile: new("a.tar.gz")},
		{Value: new(server.URL + "/b.zip")},
		{Value: new("file://" + script), Executable: new(true), OutputFile: new("bin/run")},
	}
	_, s := oneAgent(t)
	offer := s.launch(task)
	s.expect("t", starting, running, finished)
	if got := s.stdout(offer, "t"); got != "tar zip $HOME\n" {
		t.Errorf("got %q", got)
	}
}

func TestATaskThatIsStillFetchingIsStagingAndCanBeKilled(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	_, s := oneAgent(t)
	task := shellTask("t", "true")
	task.Command.Uris = []*pb.CommandInfo_URI{{Value: new(server.URL + "/slow")}}
	s.launch(task)
	s.reconcile("t", nil)
	s.expect("t", pb.TaskState_TASK_STAGING)
	s.kill("t")
	if status := s.expect("t", wasKilled); status.GetReason() != pb.TaskStatus_REASON_TASK_KILLED_DURING_LAUNCH {
		t.Errorf("got %v", status)
	}
}

func TestHealthChecksReportChangesAndKillAtTheLimit(t *testing.T) {
	var broken atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() || r.URL.Path != "/ready" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer web.Close()
	tcp := httptest.NewServer(http.NotFoundHandler())
	defer tcp.Close()
	port := func(s *httptest.Server) *uint32 { return new(uint32(s.Listener.Addr().(*net.TCPAddr).Port)) }
	flag := filepath.Join(t.TempDir(), "broken")
	for name, c := range map[string]struct {
		check *pb.HealthCheck
		spoil func()
	}{
		"http": {&pb.HealthCheck{Http: &pb.HealthCheck_HTTPCheckInfo{Port: port(web), Path: new("/ready")}}, func() { broken.Store(true) }},
		"tcp":  {&pb.HealthCheck{Type: pb.HealthCheck_TCP.Enum(), Tcp: &pb.HealthCheck_TCPCheckInfo{Port: port(tcp)}}, tcp.Close},
		// It fails at first, which the grace period hides.
		"command": {&pb.HealthCheck{Command: &pb.CommandInfo{Value: new("test -e up && test ! -e " + flag)}}, func() { check(t, os.WriteFile(flag, nil, 0o600)) }},
	} {
		_, s := oneAgent(t)
		task := shellTask(name, "sleep 0.1; touch up; sleep 1000")
		task.HealthCheck = c.check
		c.check.DelaySeconds, c.check.IntervalSeconds, c.check.GracePeriodSeconds = new(0.0), new(0.01), new(3600.0)
		s.launch(task)
		if status := s.expect(name, starting, running, running); !status.GetHealthy() {
			t.Fatalf("got %v", status)
		}
		c.spoil()
		for _, state := range []pb.TaskState{running, running, running, wasKilled} {
			if status := s.expect(name, state); status.Healthy == nil || status.GetHealthy() {
				t.Fatalf("got %v", status)
			}
		}
	}
}

func TestTheDefaultExecutorKillsSiblingsAndSparesOtherGroups(t *testing.T) {
	_, s := oneAgent(t)
	offer := s.offer()
	s.accept(offer,
		s.groupOf("e", shellTask("fails", "until test -e ../go; do sleep 0.02; done; exit 1"), shellTask("sibling", "sleep 1000")),
		s.groupOf("e", shellTask("other", "echo mine; sleep 1000")))
	for _, id := range []string{"fails", "sibling", "other"} {
		s.expect(id, starting, running)
	}
	check(t, os.WriteFile(filepath.Join(s.cluster.Tasks()[0].Sandbox, "../go"), nil, 0o600))
	s.expect("fails", failed)
	s.expect("sibling", wasKilled)
	if live := s.cluster.Counts().Live; live != 1 {
		t.Errorf("%d tasks live on", live)
	}
	eventually(t, "its output is served", func() bool { _, text := s.sandboxFile(offer, "e", "tasks/other/stdout"); return text == "mine\n" })
	s.kill("other")
	if failure := s.next(ofType(pb.SchedulerEvent_FAILURE)).Failure; failure.ExecutorId.GetValue() != "e" || failure.GetStatus() != 0 {
		t.Errorf("got %v", failure)
	}
}
