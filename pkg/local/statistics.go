package local

import (
	"net/http"
	"time"

	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// listContainers takes the lock. It answers as an agent with cgroups/cpu and cgroups/mem does: an executor's figures
// include its tasks', and a nested container has figures only if it has cgroups of its own.
func (c *Cluster) listContainers(a *agent, principal string, showNested bool) (*pb.AgentResponse, error) {
	if c.config.Simulate {
		return nil, wire.Refuse(http.StatusNotImplemented, "Simulated agents run no processes, so they have no statistics")
	}
	sessions, err := sandbox.UsageBySession()
	if err != nil {
		return nil, wire.Refuse(http.StatusNotImplemented, "Agents of the local cluster have statistics only where there is a /proc")
	}
	now, list := unixSeconds(time.Now()), &pb.AgentResponse_GetContainers{}
	usageOf := func(process *sandbox.Process) sandbox.Usage {
		if process == nil {
			return sandbox.Usage{}
		}
		return sessions[process.PID()]
	}
	add := func(f *framework, executor, container string, statistics *pb.ResourceStatistics) {
		if !c.acls.permit(c.acls.ViewContainers, principal, f.info.GetUser()) {
			return
		}
		entry := &pb.AgentResponse_GetContainers_Container{ContainerId: &pb.ContainerID{Value: &container}, ResourceStatistics: statistics}
		if executor != "" {
			entry.FrameworkId, entry.ExecutorId = &pb.FrameworkID{Value: &f.id}, &pb.ExecutorID{Value: &executor}
		}
		list.Containers = append(list.Containers, entry)
	}
	c.locked(func() {
		ofTasks := map[*executor]sandbox.Usage{}
		for t := range a.tasks {
			if t.run == nil || terminal(t.state) {
				continue
			}
			usage, id := usageOf(t.run.process), t.run.status.ContainerId.GetValue()
			ofTasks[t.executor] = ofTasks[t.executor].Plus(usage)
			switch {
			case t.executor == nil:
				add(t.framework, t.id, id, statistics(now, usage))
			case showNested && t.ownCgroups:
				add(t.framework, "", id, statistics(now, usage))
			case showNested:
				add(t.framework, "", id, &pb.ResourceStatistics{Timestamp: &now})
			}
		}
		for key, e := range a.executors {
			usage := ofTasks[e]
			if e.custom != nil {
				usage = usageOf(e.custom.process)
			}
			add(e.framework, key.id, e.container.id, statistics(now, usage))
		}
	})
	return &pb.AgentResponse{Type: pb.AgentResponse_GET_CONTAINERS.Enum(), GetContainers: list}, nil
}

func statistics(now float64, u sandbox.Usage) *pb.ResourceStatistics {
	return &pb.ResourceStatistics{
		Timestamp: &now, CpusUserTimeSecs: &u.UserSeconds, CpusSystemTimeSecs: &u.SystemSeconds,
		MemRssBytes: &u.ResidentBytes, MemTotalBytes: &u.ResidentBytes,
	}
}

// listAgentTasks takes the lock. It lists the tasks whose commands the agent runs, each with its latest status.
func (c *Cluster) listAgentTasks(a *agent, principal string) *pb.AgentResponse {
	list := &pb.AgentResponse_GetTasks{}
	c.locked(func() {
		for t := range a.tasks {
			if t.run == nil || terminal(t.state) || !c.acls.permit(c.acls.ViewTasks, principal, t.framework.info.GetUser()) {
				continue
			}
			id, state := &pb.TaskID{Value: &t.id}, t.state.Enum()
			list.LaunchedTasks = append(list.LaunchedTasks, &pb.Task{
				Name: &t.name, TaskId: id, FrameworkId: &pb.FrameworkID{Value: &t.framework.id}, AgentId: a.info.Id, State: state,
				Statuses: []*pb.TaskStatus{{TaskId: id, State: state, ContainerStatus: t.run.status}},
			})
		}
	})
	return &pb.AgentResponse{Type: pb.AgentResponse_GET_TASKS.Enum(), GetTasks: list}
}
