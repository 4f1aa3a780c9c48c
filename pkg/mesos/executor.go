package mesos

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/shell"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// TaskData is what a custom executor finds, as JSON, in the data of each task.
type TaskData struct {
	Job      string `json:"job"`
	Step     string `json:"step,omitempty"`
	Instance int32  `json:"instance"`
	Attempt  int32  `json:"attempt"`
	Input    string `json:"input,omitempty"`

	Command string   `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	// Env holds all that a command task would see, secrets included.
	Env map[string]string `json:"env"`

	CPUs float64 `json:"cpus"`
	// Mem and Disk are in MiB.
	Mem   float64  `json:"mem"`
	Disk  float64  `json:"disk"`
	Ports []uint16 `json:"ports"`

	Slots         int               `json:"slots"`
	ExecutorPorts []uint16          `json:"executor_ports"`
	Settings      map[string]string `json:"settings,omitempty"`
}

func (b *blueprint) taskData(own []*pb.Environment_Variable, a *placement.Assignment) ([]byte, error) {
	id, need := a.Task.ID, a.Task.Need
	data := TaskData{
		Job: b.job, Step: b.stage.Name, Instance: id.Instance, Attempt: id.Attempt,
		Command: b.stage.Command, Args: b.stage.Args, Env: map[string]string{},
		CPUs: units(need.CPUs), Mem: units(need.Mem), Disk: units(need.Disk), Ports: append([]uint16{}, a.Ports...),
		Slots: b.stage.Executor.Slots, ExecutorPorts: append([]uint16{}, a.Executor.Ports...), Settings: b.stage.Executor.Settings,
	}
	if int(id.Instance) < len(b.stage.Inputs) {
		data.Input = b.stage.Inputs[id.Instance].Value
	}
	for _, v := range slices.Concat(own, b.plain, b.secrets) {
		data.Env[v.GetName()] = v.GetValue()
	}
	return json.Marshal(data)
}

// executor gives the same message for each task that shares one, as Mesos demands.
func (e *encoder) executor(b *blueprint, agent *state.Agent, a *placement.Assignment) (*pb.ExecutorInfo, error) {
	spec, shared := b.stage.Executor, a.Executor
	if len(shared.Ports) != len(spec.Ports) {
		return nil, fmt.Errorf("the executor needs %d ports and was given %d", len(spec.Ports), len(shared.Ports))
	}
	resources, err := e.claims.of(shared.Takes)
	if err != nil {
		return nil, err
	}
	info := &pb.ExecutorInfo{
		Type: pb.ExecutorInfo_DEFAULT.Enum(), ExecutorId: &pb.ExecutorID{Value: &shared.ID}, FrameworkId: e.framework, Name: &b.name, Resources: resources,
	}
	if spec.Command == "" {
		if b.stage.OwnNetwork() { // only with sidecars, so no other task shares it
			info.Container = &pb.ContainerInfo{Type: pb.ContainerInfo_MESOS.Enum(), NetworkInfos: b.cniNetwork(b.portMappings(a.Stage.Ports, a.Ports))}
		}
		return info, nil
	}
	script := spec.Command
	if spec.Directory != "" {
		script = "cd -- " + shell.Quote(spec.Directory) + " || exit\n" + script
	}
	// The master shows an executor's environment to everyone who may list executors, so secrets travel in task data.
	own := b.placeVariables(agent, spec.Ports, shared.Ports, shared.Ports)
	info.Type, info.Container = pb.ExecutorInfo_CUSTOM.Enum(), b.container(spec.Ports, shared.Ports)
	info.Command = &pb.CommandInfo{
		Value: &script, User: &b.account, Uris: slices.Concat(uris(spec.Fetch), b.uris),
		Environment: &pb.Environment{Variables: slices.Concat(own.list, b.plain)},
	}
	return info, nil
}
