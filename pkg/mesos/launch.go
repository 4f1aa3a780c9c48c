package mesos

import (
	"fmt"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// operations builds the steps of an ACCEPT, leaving out the tasks that it rejects.
func (e *encoder) operations(launch *protocol.Launch) []*pb.Operation {
	if e.blueprints == nil {
		e.blueprints, e.claims = map[*job.Stage]*blueprint{}, claims{}
	}
	agent := agentID(launch.Agent.ID)
	var operations []*pb.Operation
	var plain []*pb.TaskInfo
	for i := range launch.Tasks {
		assignment := &launch.Tasks[i]
		info, executor, err := e.task(launch, assignment)
		if err != nil {
			e.reject(assignment.Task, err)
			continue
		}
		info.AgentId = agent
		if executor.GetType() != pb.ExecutorInfo_DEFAULT {
			info.Executor = executor
			plain = append(plain, info)
			continue
		}
		// The tasks of one group die together, so each gets its own.
		group := &pb.Operation_LaunchGroup{Executor: executor, TaskGroup: &pb.TaskGroupInfo{Tasks: []*pb.TaskInfo{info}}}
		operations = append(operations, &pb.Operation{Type: pb.Operation_LAUNCH_GROUP.Enum(), LaunchGroup: group})
	}
	if len(plain) > 0 {
		operations = append(operations, &pb.Operation{Type: pb.Operation_LAUNCH.Enum(), Launch: &pb.Operation_Launch{TaskInfos: plain}})
	}
	return operations
}

// task returns a nil executor for a command task.
func (e *encoder) task(launch *protocol.Launch, a *placement.Assignment) (*pb.TaskInfo, *pb.ExecutorInfo, error) {
	b := e.blueprints[a.Stage]
	if b == nil || b.job != a.Task.ID.Job.Name {
		b = newBlueprint(e.config, a.Task.ID.Job.Name, a.Stage)
		e.blueprints[a.Stage] = b
	}
	if b.err != nil {
		return nil, nil, b.err
	}
	if len(a.Ports) != len(a.Stage.Ports) {
		return nil, nil, fmt.Errorf("the task needs %d ports and was given %d", len(a.Stage.Ports), len(a.Ports))
	}
	resources, err := e.claims.of(a.Takes)
	if err != nil {
		return nil, nil, err
	}
	id := a.Task.ID.String()
	own := b.taskVariables(id, launch, a)
	info := &pb.TaskInfo{
		Name: &b.name, TaskId: taskID(id), Resources: resources, KillPolicy: b.killPolicy,
		Labels:    b.taskLabels(launch.FingerprintKey, launch.ScheduledAt[a.Task.ID.StageKey]),
		Discovery: b.discovery(a.Ports), HealthCheck: b.healthCheck(a.Ports, own),
	}
	if !b.stage.HasCustomExecutor() {
		info.Command, info.Container = b.command(own), b.container(a.Stage.Ports, a.Ports)
	} else if info.Data, err = b.taskData(own, a); err != nil {
		return nil, nil, err
	}
	if a.Executor == nil {
		return info, nil, nil
	}
	if b.getsOwnCgroups(a.Executor.ID) {
		info.Container = withOwnCgroups(info.Container)
	}
	executor, err := e.executor(b, launch.Agent, a.Executor)
	return info, executor, err
}

// taskVariables returns what Berth tells one task of itself.
func (b *blueprint) taskVariables(id string, launch *protocol.Launch, a *placement.Assignment) []*pb.Environment_Variable {
	task := a.Task.ID
	v := b.placeVariables(launch.Agent, a.Stage.Ports, a.Ports)
	v.set("BERTH_TASK_ID", id)
	v.set("BERTH_INSTANCE", strconv.Itoa(int(task.Instance)))
	v.set("BERTH_ATTEMPT", strconv.Itoa(int(task.Attempt)))
	if int(task.Instance) < len(a.Stage.Inputs) {
		v.set("BERTH_INPUT", a.Stage.Inputs[task.Instance].Value)
	}
	if at := launch.ScheduledAt[task.StageKey]; at != 0 {
		v.set("BERTH_SCHEDULED_TIME", at.Std().Format(time.RFC3339))
	}
	return v.list
}

// placeVariables returns those that tasks and executors both get.
func (b *blueprint) placeVariables(agent *state.Agent, named job.Ports, ports []uint16) variables {
	const fixed = 11
	v := newVariables(fixed+2*len(ports), b.stage)
	v.set("BERTH_JOB", b.job)
	if b.stage.Name != "" {
		v.set("BERTH_STEP", b.stage.Name)
	}
	v.set("BERTH_HOST", agent.Host)
	v.set("BERTH_RACK", agent.Rack)
	v.set("HOST", agent.Host)
	v.setPorts(named, ports)
	return v
}
