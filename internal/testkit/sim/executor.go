package sim

import (
	"slices"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// executorPatience is how long a custom executor without tasks waits for SHUTDOWN before it exits by itself.
const executorPatience = 2 * time.Minute

// executor is one that tasks share.
type executor struct {
	id     string
	custom bool
	holdings
	tasks int // that hold resources
}

func (a *agent) findExecutor(id string) *executor {
	if i := slices.IndexFunc(a.executors, func(e *executor) bool { return e.id == id }); i >= 0 {
		return a.executors[i]
	}
	return nil
}

func (a *agent) joinExecutor(info *pb.ExecutorInfo) *executor {
	e := a.findExecutor(info.ExecutorId.GetValue())
	if e == nil {
		e = &executor{id: info.ExecutorId.GetValue(), custom: info.GetType() == pb.ExecutorInfo_CUSTOM, holdings: a.master.readHoldings(info.Resources)}
		a.executors = append(a.executors, e)
		a.used.add(e.holdings)
	}
	e.tasks++
	return e
}

// leaveExecutor lets Mesos's default executor end with its last task.
func (a *agent) leaveExecutor(e *executor) {
	switch e.tasks--; {
	case e.tasks > 0:
	case e.custom:
		a.after(executorPatience, func() { a.removeExecutor(e) })
	default:
		a.removeExecutor(e)
	}
}

func (a *agent) removeExecutor(e *executor) {
	if i := slices.Index(a.executors, e); i >= 0 {
		a.executors = slices.Delete(a.executors, i, i+1)
		a.used.take(e.holdings)
		a.master.allocateSoon()
	}
}

func (a *agent) shutDown(id string) {
	e := a.findExecutor(id)
	if e == nil {
		return
	}
	a.coverage["executors shut down"]++
	for _, p := range a.tasks {
		if p.sharedExecutor == e && !p.ended {
			if stored := a.checker.state.Task(p.task.ID); stored != nil && stored.State.Placed() && !a.checker.restored {
				a.fail("P2", "executor %s is shut down while it runs %s", id, p.id)
			}
			p.end(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_EXECUTOR_TERMINATED)
		}
	}
	a.removeExecutor(e)
}
