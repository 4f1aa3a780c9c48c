package service

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

const bytesPerMiB = 1 << 20

// UsageReader reads tasks' use from their agents. Config.Logs is asked, if it is one.
type UsageReader interface {
	ReadUsage(ctx context.Context, request mesos.UsageRequest) (mesos.Usage, error)
}

var _ UsageReader = (*mesos.Client)(nil)

// TaskUsage returns what a task uses beside what it asked for. It takes about a second if the task runs.
// A task that does not run, or an agent that does not answer, is no error: each figure then says why it is unknown.
func (c Caller) TaskUsage(ctx context.Context, id string) (v1.TaskUsage, error) {
	stored, err := c.read(ctx)
	if err != nil {
		return v1.TaskUsage{}, err
	}
	task, err := c.view(stored).FindTask(id)
	if err != nil {
		return v1.TaskUsage{}, err
	}
	if err := c.request.Enter(ctx, limit.Log); err != nil {
		return v1.TaskUsage{}, err
	}
	defer c.request.Leave(limit.Log)
	usage, err := c.service.readUsage(ctx, stored, task)
	if ctx.Err() != nil {
		return v1.TaskUsage{}, classify(ctx.Err())
	} else if err != nil {
		unknown := mesos.Figure{Unknown: err.Error()}
		usage = mesos.Usage{CPUs: unknown, Mem: unknown, Disk: unknown}
	}
	answer, asked := v1.TaskUsage{Task: task.ID.String(), IntervalSeconds: thousandths(usage.Interval.Seconds())}, task.Need
	if usage.WholeExecutor {
		answer.Executor, answer.WithSidecars = task.Executor, task.Group != nil
		asked, answer.ExecutorTasks = askedWithExecutor(stored, task)
	}
	answer.CPUs, answer.Mem, answer.Disk = use(asked.CPUs, usage.CPUs, 1), use(asked.Mem, usage.Mem, bytesPerMiB), use(asked.Disk, usage.Disk, bytesPerMiB)
	return answer, nil
}

func (s *Service) readUsage(ctx context.Context, stored *state.State, task *state.Task) (mesos.Usage, error) {
	reader, ok := s.Logs.(UsageReader)
	switch {
	case task.State.Ended():
		return mesos.Usage{}, errors.New("the task has ended, and an agent keeps no statistics of such tasks")
	case task.State == state.Pending || task.State == state.Launching:
		return mesos.Usage{}, fmt.Errorf("the task is still %s", task.State)
	case !ok:
		return mesos.Usage{}, errors.New("this replica is not set up to read agents' statistics")
	}
	return reader.ReadUsage(ctx, mesos.UsageRequest{
		FrameworkID: stored.Control().FrameworkID, Task: task, Agent: stored.Agent(task.Agent), CustomExecutor: inCustomExecutor(stored, task),
	})
}

// askedWithExecutor sums up a task's executor and the tasks that it has.
func askedWithExecutor(stored *state.State, task *state.Task) (asked resource.Amounts, tasks int) {
	if stage := stored.Stage(task); stage != nil && stage.Executor != nil {
		asked = stage.Executor.Resources.Amounts()
	}
	for other := range stored.AgentTasks(task.Agent) {
		if other.Executor == task.Executor && !other.State.Ended() {
			asked, tasks = asked.Plus(other.Need), tasks+1
		}
	}
	return asked, tasks
}

// use takes the figure's count for one unit of the resource.
func use(asked resource.Milli, used mesos.Figure, unit float64) v1.Use {
	u := v1.Use{Asked: float64(asked) / float64(resource.Unit), Unknown: used.Unknown}
	if used.Unknown == "" {
		u.Used = new(thousandths(used.Value / unit))
	}
	return u
}

func thousandths(x float64) float64 { return math.Round(x*1000) / 1000 }
