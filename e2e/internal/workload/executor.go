package main

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

// linger lets the rest of an executor's tasks arrive, if the first end at once.
const linger = time.Second

// execute is a custom executor. It runs its tasks side by side, and exits when all their ends are acknowledged.
func execute() {
	response := send(&pb.ExecutorCall{Type: pb.ExecutorCall_SUBSCRIBE.Enum(), Subscribe: &pb.ExecutorCall_Subscribe{}})
	defer response.Close()
	events := recordio.NewReader(response, 1<<20)
	unacknowledged := 0
	idle := time.AfterFunc(time.Hour, func() { os.Exit(0) })
	for {
		record, err := events.Next()
		check(err)
		var event pb.ExecutorEvent
		check(proto.Unmarshal(record, &event))
		switch event.GetType() {
		case pb.ExecutorEvent_LAUNCH:
			idle.Stop()
			unacknowledged += 2 // its start and its end
			go run(event.GetLaunch().GetTask())
		case pb.ExecutorEvent_ACKNOWLEDGED:
			if unacknowledged--; unacknowledged == 0 {
				idle.Reset(linger)
			}
		case pb.ExecutorEvent_SHUTDOWN:
			return
		default:
		}
	}
}

// run gives the command the job's executor settings as further variables, and reports what it wrote to stderr.
// A task without one finishes at once.
func run(task *pb.TaskInfo) {
	var data struct {
		Command       string
		Env, Settings map[string]string
	}
	check(json.Unmarshal(task.GetData(), &data))
	command := exec.Command("/bin/sh", "-c", data.Command)
	command.Env = os.Environ()
	for _, variables := range []map[string]string{data.Env, data.Settings} {
		for name, value := range variables {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	var stderr strings.Builder
	command.Stderr = &stderr
	report(task, pb.TaskState_TASK_RUNNING, "")
	end := pb.TaskState_TASK_FINISHED
	if data.Command != "" && command.Run() != nil {
		end = pb.TaskState_TASK_FAILED
	}
	report(task, end, stderr.String())
}

func report(task *pb.TaskInfo, state pb.TaskState, message string) {
	id := uuid.New()
	status := &pb.TaskStatus{TaskId: task.GetTaskId(), State: &state, Source: pb.TaskStatus_SOURCE_EXECUTOR.Enum(), Uuid: id[:], Message: &message}
	check(send(&pb.ExecutorCall{Type: pb.ExecutorCall_UPDATE.Enum(), Update: &pb.ExecutorCall_Update{Status: status}}).Close())
}

func send(call *pb.ExecutorCall) io.ReadCloser {
	call.FrameworkId = &pb.FrameworkID{Value: new(os.Getenv("MESOS_FRAMEWORK_ID"))}
	call.ExecutorId = &pb.ExecutorID{Value: new(os.Getenv("MESOS_EXECUTOR_ID"))}
	body, err := proto.Marshal(call)
	check(err)
	request, err := http.NewRequest(http.MethodPost, "http://"+os.Getenv("MESOS_AGENT_ENDPOINT")+"/api/v1/executor", bytes.NewReader(body))
	check(err)
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Accept", "application/x-protobuf")
	if token := os.Getenv("MESOS_EXECUTOR_AUTHENTICATION_TOKEN"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	check(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		log.Fatalf("the agent answered %s with %s", call.GetType(), response.Status)
	}
	return response.Body
}
