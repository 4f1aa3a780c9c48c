package local

import (
	"syscall"
	"time"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	defaultGrace = 3 * time.Second
	maxCompleted = 1000 // of each framework's tasks, as in Mesos
)

// task holds both what is true on its agent and what the master has heard.
type task struct {
	bidder
	id, name string
	agent    *agent
	executor *executor // nil for a command task
	group    []*task   // nil unless it has siblings
	held     ledger.Bag
	listed   listing
	run      *run // nil unless an agent runs its command
	docker   bool // the Docker containerizer has it
	// ownCgroups is set for a task of the default executor that does not share the executor's limits.
	ownCgroups bool

	state   pb.TaskState // on the agent
	updates []update     // not yet acknowledged; only the first has been sent
	retry   *alarm
	limit   *alarm  // the end of its max_completion_time, its simulated sleep or its grace
	verdict *update // how it ends, once it is being killed

	heardState  pb.TaskState
	heardHealth health
	freed       bool // the master has heard of its end
}

// listing is what a master keeps of a launch, and shows in its list of tasks.
type listing struct {
	labels    *pb.Labels
	discovery *pb.DiscoveryInfo
	check     *pb.HealthCheck
}

func newTask(pool *offer, info *pb.TaskInfo, held ledger.Bag) *task {
	return &task{
		bidder: pool.bidder, id: info.TaskId.GetValue(), name: info.GetName(), agent: pool.agent, held: held,
		ownCgroups: !info.Container.GetLinuxInfo().GetShareCgroups(),
		listed:     listing{info.Labels, info.Discovery, info.HealthCheck},
		state:      pb.TaskState_TASK_STAGING, heardState: pb.TaskState_TASK_STAGING,
	}
}

func terminal(state pb.TaskState) bool {
	switch state {
	case pb.TaskState_TASK_STAGING, pb.TaskState_TASK_STARTING, pb.TaskState_TASK_RUNNING, pb.TaskState_TASK_KILLING:
		return false
	}
	return true
}

func (c *Cluster) startTasks(tasks []*task, l launch, e *executor) {
	for _, t := range tasks {
		c.counts.Launches++
		c.counts.Live++
		t.framework.tasks[t.id], t.agent.tasks[t], t.executor = t, struct{}{}, e
		if len(tasks) > 1 {
			t.group = tasks
		}
		if e != nil {
			e.tasks[t] = struct{}{}
		}
	}
	if e != nil && !e.started {
		c.startExecutor(e)
	}
	if e != nil && e.custom != nil {
		c.deliver(e, tasks, l)
		return
	}
	for i, t := range tasks {
		info := l.tasks[i]
		t.docker = info.Container.GetDocker() != nil || l.executor.GetContainer().GetDocker() != nil
		switch failure, fails := c.startFailure(t, info, l.executor); {
		case e == nil && c.lingers(t):
			c.report(t, byAgent(t.framework.understood(pb.TaskState_TASK_DROPPED), pb.TaskStatus_REASON_TASK_INVALID,
				"Cannot reuse an already existing executor for a command task"))
		case fails:
			c.failSoon(t, failure)
		case c.config.Simulate:
			c.simulate(t, info)
		default:
			c.startRun(t, info)
		}
	}
}

// failSoon waits for the end of the ACCEPT, whose other launches may count on the task's executor.
func (c *Cluster) failSoon(t *task, failure update) {
	t.limit = c.agenda.after(0, func() { c.report(t, failure) })
}

// setState moves a task that has not ended. If it ends now, its process is killed.
func (c *Cluster) setState(t *task, state pb.TaskState) {
	if t.state == pb.TaskState_TASK_RUNNING {
		c.counts.Running--
	}
	if t.state = state; state == pb.TaskState_TASK_RUNNING {
		c.counts.Running++
	}
	if !terminal(state) {
		return
	}
	c.counts.Live--
	c.agenda.cancel(t.limit)
	if t.run != nil {
		t.run.cancel()
	}
	if t.executor != nil {
		delete(t.executor.tasks, t)
	}
}

func (c *Cluster) freeIfEnded(t *task) {
	if terminal(t.state) && !t.freed {
		t.freed = true
		c.release(t.agent, t.held)
	}
}

// afterEnd does what the default executor does when one of its tasks has ended.
func (c *Cluster) afterEnd(t *task) {
	e := t.executor
	if e == nil || e.custom != nil || e.exited {
		return
	}
	if t.state != pb.TaskState_TASK_FINISHED {
		for _, sibling := range t.group {
			c.kill(sibling, killed, nil)
		}
	}
	if len(e.tasks) == 0 {
		c.endExecutor(e, 0, executorTerminated)
	}
}

// discard ends a task without an update, and forgets it.
func (c *Cluster) discard(t *task, state pb.TaskState) {
	if !terminal(t.state) {
		c.setState(t, state)
	}
	c.freeIfEnded(t)
	c.counts.Unacknowledged -= len(t.updates)
	c.agenda.cancel(t.retry)
	f := t.framework
	t.updates = nil
	delete(f.unacknowledged, t)
	delete(f.tasks, t.id)
	delete(t.agent.tasks, t)
	f.completed = append(f.completed[max(0, len(f.completed)+1-maxCompleted):], t)
}

func (c *Cluster) killOnRequest(f *framework, call *pb.SchedulerCall_Kill) {
	t := f.known(call.TaskId.GetValue())
	switch {
	case t == nil:
		c.reconcileOne(f, call.TaskId.GetValue(), call.AgentId)
	case t.agent.linked() && (call.AgentId == nil || call.AgentId.GetValue() == t.agent.id):
		if t.executor == nil {
			c.kill(t, killed, nil) // with default flags, a command task never sees the call's policy
		} else {
			c.kill(t, killed, call.KillPolicy)
		}
	}
}

// kill asks a task to stop. It ends with the verdict, however its process exits.
func (c *Cluster) kill(t *task, verdict update, policy *pb.KillPolicy) {
	switch {
	case terminal(t.state):
	case t.executor != nil && t.executor.custom != nil && t.executor.custom.subscribed:
		t.executor.send(&pb.ExecutorEvent{
			Type: pb.ExecutorEvent_KILL.Enum(),
			Kill: &pb.ExecutorEvent_Kill{TaskId: &pb.TaskID{Value: &t.id}, KillPolicy: policy},
		})
	case t.state == pb.TaskState_TASK_STAGING:
		c.report(t, killedDuringLaunch)
	case t.verdict == nil:
		t.verdict = &verdict
		if verdict.state == pb.TaskState_TASK_KILLED && can(t.framework.info, pb.FrameworkInfo_Capability_TASK_KILLING_STATE) {
			c.report(t, byExecutor(pb.TaskState_TASK_KILLING))
		}
		if t.run == nil {
			c.exited(t, syscall.WaitStatus(syscall.SIGTERM))
		} else {
			c.terminate(t, policy)
		}
	}
}

// exited reports the end of a task's command.
func (c *Cluster) exited(t *task, status syscall.WaitStatus) {
	end := byExecutor(pb.TaskState_TASK_FAILED)
	if t.verdict != nil {
		end = *t.verdict
	} else if status == 0 {
		end.state = pb.TaskState_TASK_FINISHED
	}
	end.message = "Command " + sandbox.Describe(status)
	if t.docker {
		end.message = dockerExit(status)
	}
	c.report(t, end)
}

// limitTime enforces the task's max_completion_time.
func (c *Cluster) limitTime(t *task, info *pb.TaskInfo) {
	if info.MaxCompletionTime != nil {
		t.limit = c.agenda.after(time.Duration(info.MaxCompletionTime.GetNanoseconds()), func() { c.kill(t, outOfTime, graceOf(0)) })
	}
}

func graceOf(grace time.Duration) *pb.KillPolicy {
	return &pb.KillPolicy{GracePeriod: &pb.DurationInfo{Nanoseconds: new(int64(grace))}}
}
