package mesos

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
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
	var plain, infos []*pb.TaskInfo
	for i := range launch.Tasks {
		assignment := &launch.Tasks[i]
		var executor *pb.ExecutorInfo
		var err error
		if infos, executor, err = e.task(infos[:0], launch, assignment); err != nil {
			e.reject(assignment.Task, err)
			continue
		}
		for _, info := range infos {
			info.AgentId = agent
		}
		if use := assignment.Reserving; use != nil {
			operations = append(operations, e.reservation(&use.Reserved).prepare(use)...)
		}
		if executor.GetType() != pb.ExecutorInfo_DEFAULT {
			infos[0].Executor = executor
			plain = append(plain, infos[0])
			continue
		}
		// The tasks of one group die together, so each instance gets its own.
		group := &pb.Operation_LaunchGroup{Executor: executor, TaskGroup: &pb.TaskGroupInfo{Tasks: slices.Clone(infos)}}
		operations = append(operations, &pb.Operation{Type: pb.Operation_LAUNCH_GROUP.Enum(), LaunchGroup: group})
	}
	if len(plain) > 0 {
		operations = append(operations, &pb.Operation{Type: pb.Operation_LAUNCH.Enum(), Launch: &pb.Operation_Launch{TaskInfos: plain}})
	}
	return operations
}

// task appends the main process and then the sidecars. It returns a nil executor for a command task.
func (e *encoder) task(infos []*pb.TaskInfo, launch *protocol.Launch, a *placement.Assignment) (_ []*pb.TaskInfo, executor *pb.ExecutorInfo, err error) {
	b := e.blueprints[a.Stage]
	if b == nil || b.job != a.Task.ID.Job.Name {
		b = newBlueprint(e.config, a.Task.ID.Job.Name, a.Stage)
		e.blueprints[a.Stage] = b
	}
	switch {
	case b.err != nil:
		return nil, nil, b.err
	case len(a.Ports) != len(a.Stage.Ports):
		return nil, nil, fmt.Errorf("the task needs %d ports and was given %d", len(a.Stage.Ports), len(a.Ports))
	case a.Executor == nil && a.Stage.Sidecars != nil:
		return nil, nil, errors.New("the task has sidecars and was given no executor")
	case a.Reserving == nil && b.persistent:
		return nil, nil, errors.New("the task has persistent volumes and was given no reservation")
	}
	shares := []resource.Pool{a.Takes}
	if len(b.members) > 1 {
		shares = b.divide(a)
	}
	for i, share := range shares {
		info, err := e.process(b.members[i], launch, a, share)
		if err != nil {
			return nil, nil, err
		}
		infos = append(infos, info)
	}
	if a.Executor != nil {
		if executor, err = e.executor(b, launch.Agent, a); err != nil {
			return nil, nil, err
		}
	}
	if a.Reserving != nil {
		err = e.reservation(&a.Reserving.Reserved).supply(b, a.Task.Need, infos, executor)
	}
	return infos, executor, err
}

// divide gives each member its part of what a task takes. The main process has what the sidecars leave.
func (b *blueprint) divide(a *placement.Assignment) []resource.Pool {
	rest, shares := resource.Merge(a.Takes), make([]resource.Pool, len(b.members))
	for i, m := range b.members[1:] {
		shares[i+1], _ = rest.Take(resource.Request{Amounts: m.stage.Resources.Amounts(), Revocable: a.Stage.Revocable, Ports: m.ownPorts(a.Ports)})
	}
	shares[0] = resource.Merge(rest)
	return shares
}

// supply gives a task's processes and its executor, which may be nil, their scalars and volumes out of the reservation.
func (r reservation) supply(b *blueprint, need resource.Amounts, infos []*pb.TaskInfo, executor *pb.ExecutorInfo) error {
	volumes, err := r.persistentVolumes(b.whole)
	for i, m := range b.members[1:] {
		amounts := m.stage.Resources.Amounts()
		infos[i+1].Resources, need = append(infos[i+1].Resources, r.scalars(amounts)...), need.Minus(amounts)
	}
	infos[0].Resources = append(infos[0].Resources, r.scalars(need)...)
	if executor == nil {
		infos[0].Resources = append(infos[0].Resources, volumes...)
	} else { // it outlasts each of the processes
		executor.Resources = slices.Concat(executor.Resources, r.scalars(b.whole.Executor.Resources.Amounts()), volumes)
	}
	return err
}

// process describes one member of a task.
func (e *encoder) process(b *blueprint, launch *protocol.Launch, a *placement.Assignment, takes resource.Pool) (*pb.TaskInfo, error) {
	resources, err := e.claims.of(takes)
	if err != nil {
		return nil, err
	}
	id := a.Task.ID.Member(b.sidecar)
	own := b.taskVariables(id, launch, a)
	info := &pb.TaskInfo{
		Name: &b.name, TaskId: taskID(id), Resources: resources, KillPolicy: b.killPolicy,
		Labels:    b.taskLabels(launch.FingerprintKey, launch.ScheduledAt[a.Task.ID.StageKey]),
		Discovery: b.discovery(a.Ports), HealthCheck: b.healthCheck(b.ownPorts(a.Ports), own),
	}
	if !b.stage.HasCustomExecutor() {
		info.Command, info.Container = b.command(own), b.container(a.Stage.Ports, a.Ports)
	} else if info.Data, err = b.taskData(own, a); err != nil {
		return nil, err
	}
	if a.Executor != nil && b.getsOwnCgroups(a.Executor.ID) {
		info.Container = withOwnCgroups(info.Container)
	}
	return info, nil
}

// taskVariables returns what Berth tells the process with an ID of itself.
func (b *blueprint) taskVariables(id string, launch *protocol.Launch, a *placement.Assignment) []*pb.Environment_Variable {
	task := a.Task.ID
	v := b.placeVariables(launch.Agent, a.Stage.Ports, a.Ports, b.ownPorts(a.Ports))
	if b.sidecar != "" {
		id = task.String()
		v.set("BERTH_SIDECAR", b.sidecar)
	}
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

// placeVariables returns those that tasks and executors both get. Own are those of the ports that the process listens on.
func (b *blueprint) placeVariables(agent *state.Agent, named job.Ports, ports, own []uint16) variables {
	const fixed = 12
	v := newVariables(fixed+2*len(ports), b.stage)
	v.set("BERTH_JOB", b.job)
	if b.stage.Name != "" {
		v.set("BERTH_STEP", b.stage.Name)
	}
	v.set("BERTH_HOST", agent.Host)
	v.set("BERTH_RACK", agent.Rack)
	v.set("HOST", agent.Host)
	if len(own) > 0 {
		v.set("PORT", strconv.Itoa(int(own[0])))
	}
	v.setPorts(named, ports)
	return v
}
