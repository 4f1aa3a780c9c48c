// Command executor is a custom executor. It runs the command in each task's data, one task after another.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/executor/calls"
	"github.com/mesos/mesos-go/api/v1/lib/executor/config"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpexec"
)

// taskData follows docs/executors.md, not Berth's own type.
type taskData struct {
	Instance      int               `json:"instance"`
	Command       string            `json:"command"`
	Env           map[string]string `json:"env"`
	Mem           float64           `json:"mem"`
	Ports         []int             `json:"ports"`
	Slots         int               `json:"slots"`
	ExecutorPorts []int             `json:"executor_ports"`
	Settings      map[string]string `json:"settings"`
}

func main() {
	settings, err := config.FromEnv()
	check(err)
	client := httpcli.New(httpcli.Endpoint("http://" + settings.AgentEndpoint + "/api/v1/executor"))
	if token := os.Getenv("MESOS_EXECUTOR_AUTHENTICATION_TOKEN"); token != "" {
		client.With(httpcli.DefaultHeader("Authorization", "Bearer "+token))
	}
	agent := calls.SenderWith(httpexec.NewSender(client.Send), calls.Framework(settings.FrameworkID), calls.Executor(settings.ExecutorID))
	events, err := agent.Send(context.Background(), calls.NonStreaming(calls.Subscribe(nil, nil)))
	check(err)
	for {
		var event executor.Event
		check(events.Decode(&event))
		switch event.GetType() {
		case executor.Event_LAUNCH:
			task := event.Launch.Task
			report(agent, task, mesos.TASK_RUNNING)
			report(agent, task, run(task))
		case executor.Event_SHUTDOWN:
			return
		}
	}
}

func run(task mesos.TaskInfo) mesos.TaskState {
	var data taskData
	check(json.Unmarshal(task.Data, &data))
	fmt.Println("instance", data.Instance, "pid", os.Getpid(), "mem", data.Mem, "slots", data.Slots, data.Ports, data.ExecutorPorts, data.Settings)
	command := exec.Command("/bin/sh", "-c", data.Command)
	command.Stdout, command.Stderr, command.Env = os.Stdout, os.Stderr, os.Environ()
	for name, value := range data.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	if command.Run() != nil {
		return mesos.TASK_FAILED
	}
	return mesos.TASK_FINISHED
}

func report(agent calls.Sender, task mesos.TaskInfo, state mesos.TaskState) {
	id := make([]byte, 16)
	_, err := rand.Read(id)
	check(err)
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // the agent checks the UUID's version
	status := mesos.TaskStatus{TaskID: task.TaskID, State: &state, Source: mesos.SOURCE_EXECUTOR.Enum(), UUID: id}
	check(calls.SendNoData(context.Background(), agent, calls.NonStreaming(calls.Update(status))))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
