package mesos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

// usageInterval lies between the two samples that give a rate of processor time.
const usageInterval = time.Second

// UsageRequest names a running task. Its fields are those of a LogRequest.
type UsageRequest struct {
	FrameworkID    string
	Task           *state.Task
	Agent          *state.Agent
	CustomExecutor bool
}

// Usage is what a task uses, by its agent's statistics.
type Usage struct {
	// CPUs is the mean over Interval. Mem, which is resident memory, and Disk are in bytes.
	CPUs, Mem, Disk Figure
	Interval        time.Duration
	// WholeExecutor says that the figures are those of the task's executor together with all its tasks, or sidecars.
	WholeExecutor bool
}

// Figure is an amount, or the reason why there is none.
type Figure struct {
	Value   float64
	Unknown string
}

// ReadUsage asks the task's agent twice, a second apart. Those who ask about one agent at the same time share the calls.
func (c *Client) ReadUsage(ctx context.Context, r UsageRequest) (Usage, error) {
	if r.Agent == nil || r.Agent.URL == "" {
		return Usage{}, fmt.Errorf("the address of the task's agent on %s is not known", r.Task.Host)
	}
	samples, err := c.samples.Get(ctx, r.Agent.URL, func() (*agentSamples, error) { return c.sampleAgent(ctx, r.Agent) })
	if err != nil {
		return Usage{}, c.censorRefusal(err, r.Agent, r.Task)
	}
	return samples.usageOf(&r)
}

// agentSamples holds the statistics of all of an agent's containers at two times.
type agentSamples struct {
	before, after containerList
	// nested gives the container of each task that has one of its own inside an executor's.
	nested map[frameworkKey]string
}

// frameworkKey names a task or an executor.
type frameworkKey struct{ framework, id string }

type containerList struct {
	statistics map[string]*pb.ResourceStatistics // by container ID
	executors  map[frameworkKey]string           // their containers
}

func (c *Client) sampleAgent(ctx context.Context, agent *state.Agent) (s *agentSamples, err error) {
	ctx, cancel := withAgentTimeout(ctx, agent)
	defer cancel()
	s = &agentSamples{}
	if s.before, err = c.listContainers(ctx, agent); err != nil {
		return nil, err
	}
	due := time.Now().Add(usageInterval)
	if len(s.before.statistics) > len(s.before.executors) {
		s.nested = c.nestedContainers(ctx, agent)
	}
	_ = pause.For(ctx, time.Until(due)) // the next call reports the end of ctx
	s.after, err = c.listContainers(ctx, agent)
	return s, err
}

func (c *Client) listContainers(ctx context.Context, agent *state.Agent) (containerList, error) {
	answer, err := c.askAgent(ctx, agent, &pb.AgentCall{
		Type: pb.AgentCall_GET_CONTAINERS.Enum(), GetContainers: &pb.AgentCall_GetContainers{ShowNested: new(true)},
	})
	list := containerList{map[string]*pb.ResourceStatistics{}, map[frameworkKey]string{}}
	for _, container := range answer.GetGetContainers().GetContainers() {
		id := container.GetContainerId().GetValue()
		list.statistics[id] = container.ResourceStatistics
		if container.ExecutorId != nil {
			list.executors[frameworkKey{container.GetFrameworkId().GetValue(), container.ExecutorId.GetValue()}] = id
		}
	}
	return list, err
}

// nestedContainers reads the agent's list of tasks, since nothing else says whose a nested container is.
// An agent that withholds the list costs only the detail: the executor's figures stand in.
func (c *Client) nestedContainers(ctx context.Context, agent *state.Agent) map[frameworkKey]string {
	answer, _ := c.askAgent(ctx, agent, &pb.AgentCall{Type: pb.AgentCall_GET_TASKS.Enum()})
	nested := map[frameworkKey]string{}
	for _, task := range answer.GetGetTasks().GetLaunchedTasks() {
		for _, status := range task.Statuses {
			if isNested(status) {
				nested[frameworkKey{task.GetFrameworkId().GetValue(), task.GetTaskId().GetValue()}] = status.ContainerStatus.ContainerId.GetValue()
			}
		}
	}
	return nested
}

// isNested reports whether a status is of a task in the default executor, which gives each task a container inside its own.
func isNested(status *pb.TaskStatus) bool {
	return status.GetContainerStatus().GetContainerId().GetParent() != nil
}

func (s *agentSamples) usageOf(r *UsageRequest) (Usage, error) {
	inDefaultExecutor := r.Task.Executor != "" && !r.CustomExecutor
	if own := s.nested[frameworkKey{r.FrameworkID, r.Task.ID.String()}]; inDefaultExecutor && r.Task.Group == nil && hasCgroup(s.after.statistics[own]) {
		usage := measure(s.before.statistics[own], s.after.statistics[own])
		usage.Disk = Figure{Unknown: "Mesos measures disk only for an executor as a whole"}
		return usage, nil
	}
	container, listed := s.after.executors[frameworkKey{r.FrameworkID, executorOf(r.Task)}]
	switch after := s.after.statistics[container]; {
	case !listed:
		return Usage{}, fmt.Errorf("%s lists no container of the task: it has just started or ended, or the agent's ACLs lack view_containers for Berth's principal", r.Agent.Host)
	case after == nil:
		return Usage{}, fmt.Errorf("%s has no statistics of the task's container; the agent's log says why", r.Agent.Host)
	case inDefaultExecutor && !hasCgroup(after):
		// The posix isolators count an executor's descendants, and these tasks are the agent's children.
		return Usage{}, errors.New("an agent measures the tasks of the default executor only if its --isolation has cgroups/cpu and cgroups/mem")
	}
	usage := measure(s.before.statistics[container], s.after.statistics[container])
	usage.WholeExecutor = r.Task.Executor != ""
	return usage, nil
}

func hasCgroup(s *pb.ResourceStatistics) bool { return s != nil && s.MemTotalBytes != nil }

// measure takes nil for before.
func measure(before, after *pb.ResourceStatistics) Usage {
	usage := Usage{
		Mem:  bytesOr(after.MemRssBytes, "the agent does not measure memory: its --isolation lacks cgroups/mem"),
		Disk: bytesOr(after.DiskUsedBytes, "the agent does not measure this task's disk: that takes resources.disk, the mesos containerizer, and disk/du or disk/xfs in --isolation"),
	}
	elapsed, used := after.GetTimestamp()-before.GetTimestamp(), cpuSeconds(after)-cpuSeconds(before)
	switch {
	case after.CpusUserTimeSecs == nil:
		usage.CPUs.Unknown = "the agent does not measure cpus: its --isolation lacks cgroups/cpu"
	case before == nil || before.CpusUserTimeSecs == nil:
		usage.CPUs.Unknown = "the task has only just started"
	case !(elapsed > 0 && used >= 0): // also if either is not a number
		usage.CPUs.Unknown = "the agent's count went back, as that of posix/cpu does when one of the task's processes ends"
	default:
		usage.CPUs.Value, usage.Interval = used/elapsed, time.Duration(elapsed*float64(time.Second))
	}
	return usage
}

func cpuSeconds(s *pb.ResourceStatistics) float64 {
	return s.GetCpusUserTimeSecs() + s.GetCpusSystemTimeSecs()
}

func bytesOr(bytes *uint64, unknown string) Figure {
	if bytes == nil {
		return Figure{Unknown: unknown}
	}
	return Figure{Value: float64(*bytes)}
}
