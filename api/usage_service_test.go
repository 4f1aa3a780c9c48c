package api

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// statistics stands in for the agents. The one that has the job "silent" does not answer.
type statistics struct{ service.Logs }

func (statistics) ReadUsage(_ context.Context, r mesos.UsageRequest) (mesos.Usage, error) {
	if r.Task.ID.Job.Name == "silent" {
		return mesos.Usage{}, errors.New("no answer")
	}
	return mesos.Usage{
		CPUs: mesos.Figure{Value: 0.25}, Mem: mesos.Figure{Value: 48 << 20}, Disk: mesos.Figure{Unknown: "not measured"},
		Interval: time.Second, WholeExecutor: r.Task.Executor != "",
	}, nil
}

func TestATasksUseStandsBesideWhatItAskedForOrSaysWhyItIsUnknown(t *testing.T) {
	f := start(t, func(c *service.Config) { c.Logs = statistics{c.Logs} })
	f.with(func() { f.agents[0].Total.Disk = resource.Unit }) // for one executor
	f.pass(time.Minute)
	first := func(name, spec string) v1.Task {
		f.put(name, spec)
		return f.tasks(v1.TaskQuery{Job: name})[0]
	}
	usage := func(task v1.Task) v1.TaskUsage { return must(f.as("read").TaskUsage(f.ctx, task.ID))(t) }

	task := first("web", web)
	same(t, usage(task), v1.TaskUsage{
		Task: task.ID, IntervalSeconds: 1, CPUs: v1.Use{Asked: 1, Used: new(0.25)}, Mem: v1.Use{Asked: 64, Used: new(48.0)}, Disk: v1.Use{Unknown: "not measured"},
	})
	same(t, failure.KindOf(errorOf(f.caller("team").TaskUsage(f.ctx, task.ID))), failure.Forbidden)
	same(t, failure.KindOf(errorOf(f.caller("read").TaskUsage(f.ctx, "nonsense"))), failure.NotFound)

	task = first("shared", `{kind: batch, instances: 2, command: work, resources: {cpus: 0.1, mem: 100}, executor: {slots: 2}}`)
	whole := usage(task)
	same(t, []any{whole.Executor, whole.ExecutorTasks, whole.Mem.Asked}, []any{task.Executor, 2, 232.0})

	same(t, usage(first("waiting", huge)).CPUs, v1.Use{Asked: 1, Unknown: "the task is still pending"})
	task = first("silent", once)
	same(t, usage(task).Mem, v1.Use{Asked: 32, Unknown: "no answer"})
	f.end(task, protocol.Finished)
	same(t, usage(task).Mem.Unknown, "the task has ended, and an agent keeps no statistics of such tasks")
}
