package local

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

// TestMain lets the test binary serve as a custom executor.
func TestMain(m *testing.M) {
	if os.Getenv("MESOS_EXECUTOR_AUTHENTICATION_TOKEN") != "" {
		beExecutor()
	}
	os.Exit(m.Run())
}

func executorCall(token string, call *pb.ExecutorCall) *http.Response {
	call.FrameworkId = &pb.FrameworkID{Value: new(os.Getenv("MESOS_FRAMEWORK_ID"))}
	call.ExecutorId = &pb.ExecutorID{Value: new(os.Getenv("MESOS_EXECUTOR_ID"))}
	request := protobufRequest("http://"+os.Getenv("MESOS_AGENT_ENDPOINT")+"/api/v1/executor", call)
	request.Header.Set("Authorization", "Bearer "+token)
	return must(testClient.Do(request))
}

// beExecutor echoes task data and messages, obeys kills, and exits with 7 on the message "exit".
func beExecutor() {
	token := os.Getenv("MESOS_EXECUTOR_AUTHENTICATION_TOKEN")
	report := func(id *pb.TaskID, state pb.TaskState, data []byte) {
		update := uuid.New()
		executorCall(token, &pb.ExecutorCall{Type: pb.ExecutorCall_UPDATE.Enum(), Update: &pb.ExecutorCall_Update{Status: &pb.TaskStatus{
			TaskId: id, State: &state, Data: data, Uuid: update[:], Source: pb.TaskStatus_SOURCE_EXECUTOR.Enum(),
		}}}).Body.Close()
	}
	subscription := &pb.ExecutorCall{Type: pb.ExecutorCall_SUBSCRIBE.Enum(), Subscribe: &pb.ExecutorCall_Subscribe{}}
	fmt.Println(executorCall("wrong", subscription).StatusCode)
	for reader := recordio.NewReader(executorCall(token, subscription).Body, 1<<20); ; {
		var event pb.ExecutorEvent
		switch err := event.UnmarshalVT(must(reader.Next())); {
		case err != nil || string(event.Message.GetData()) == "exit":
			os.Exit(7)
		case event.Launch != nil:
			report(event.Launch.Task.TaskId, running, event.Launch.Task.Data)
		case event.Kill != nil:
			report(event.Kill.TaskId, wasKilled, nil)
		case event.Message != nil:
			executorCall(token, &pb.ExecutorCall{Type: pb.ExecutorCall_MESSAGE.Enum(), Message: &pb.ExecutorCall_Message{Data: event.Message.Data}}).Body.Close()
		}
	}
}

func customTask(id, command string) *pb.TaskInfo {
	task := shellTask(id, command)
	task.Executor = &pb.ExecutorInfo{ExecutorId: &pb.ExecutorID{Value: new("custom")}, Command: task.Command, Resources: small}
	task.Command, task.Data = nil, []byte("for "+id)
	return task
}

func TestACustomExecutorRunsTasksUntilItExits(t *testing.T) {
	_, s := oneAgent(t)
	self := "exec " + strconv.Quote(must(os.Executable()))
	misfit := customTask("misfit", self)
	misfit.Executor.Data = []byte("other")
	offer := s.launch(customTask("one", self), customTask("two", self), misfit)
	s.expect("misfit", pb.TaskState_TASK_ERROR)
	for _, id := range []string{"one", "two"} {
		if got := string(s.expect(id, running).Data); got != "for "+id {
			t.Errorf("got the data %q", got)
		}
	}
	if rest := s.offer(); rest.Resources[0].Scalar.GetValue() != 15.7 || len(rest.ExecutorIds) != 1 {
		t.Errorf("the executor was not paid for once: %v", rest)
	}
	if got := s.stdout(offer, "custom"); got != "401\n" {
		t.Errorf("a wrong token got %q", got)
	}
	s.kill("one")
	s.expect("one", wasKilled)
	for _, text := range []string{"ping", "exit"} {
		s.call(pb.SchedulerCall_MESSAGE, &pb.SchedulerCall{Message: &pb.SchedulerCall_Message{
			AgentId: offer.AgentId, ExecutorId: misfit.Executor.ExecutorId, Data: []byte(text),
		}})
	}
	if got := string(s.next(ofType(pb.SchedulerEvent_MESSAGE)).Message.Data); got != "ping" {
		t.Errorf("got the message %q", got)
	}
	if got := s.next(ofType(pb.SchedulerEvent_FAILURE)).Failure.GetStatus(); got != 7<<8 {
		t.Errorf("got the wait status %d", got)
	}
	s.expect("two", failed)
}

func TestAnExecutorThatNeverSubscribesIsKilled(t *testing.T) {
	s := subscribe(t, start(t, Config{Agents: 1, ExecutorTimeout: 20 * time.Millisecond}), nil)
	s.launch(customTask("t", "sleep 1000"))
	if status := s.expect("t", failed); status.GetReason() != pb.TaskStatus_REASON_EXECUTOR_REGISTRATION_TIMEOUT {
		t.Errorf("got %v", status)
	}
}

// startFamily runs a task with a child that hides its environment, and one that leaves its process group.
func startFamily(t *testing.T, dir string) *Cluster {
	c := start(t, Config{Agents: 1, Dir: dir})
	subscribe(t, c, nil).launch(shellTask("t", fmt.Sprintf(`cd %q
		env -i sh -c 'echo $$ >>pids; exec sleep 1000' &
		setsid sh -c 'echo $$ >>pids; exec sleep 1000' &
		echo $$ >>pids; wait`, dir)))
	return c
}

func awaitFamily(t *testing.T, dir string) (pids []string) {
	eventually(t, "all have started", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "pids"))
		pids = strings.Fields(string(text))
		return len(pids) == 3
	})
	return pids
}

func TestNoProcessOutlivesTheCluster(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil || runtime.GOOS != "linux" {
		t.Skip("needs Linux and setsid")
	}
	if dir := os.Getenv("HOST_CLUSTER_IN"); dir != "" {
		startFamily(t, dir)
		time.Sleep(2 * patience) // until the parent kills this process
	}
	for name, begin := range map[string]func(dir string) (end func() error){
		"Close": func(dir string) func() error { return startFamily(t, dir).Close },
		"kill -9": func(dir string) func() error {
			host := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			host.Env = append(os.Environ(), "HOST_CLUSTER_IN="+dir)
			check(t, host.Start())
			go func() { _ = host.Wait() }()
			return host.Process.Kill
		},
	} {
		dir := t.TempDir()
		end := begin(dir)
		pids := awaitFamily(t, dir)
		check(t, end())
		for _, pid := range pids {
			eventually(t, "process "+pid+" ends after "+name, func() bool {
				stat, err := os.ReadFile("/proc/" + pid + "/stat")
				return err != nil || strings.Contains(string(stat), ") Z ")
			})
		}
	}
}
