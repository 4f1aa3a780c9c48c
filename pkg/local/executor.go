package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	executorShutdownGrace = 5 * time.Second
	commandExecutorLinger = time.Second
	sigkilled             = syscall.WaitStatus(syscall.SIGKILL)
)

type executorKey struct {
	framework *framework
	id        string
}

// executor is shared by tasks. The default executor, and every simulated one, is only books: the agent runs its tasks.
type executor struct {
	bidder
	agent           *agent
	info            *pb.ExecutorInfo
	held            ledger.Bag
	tasks           map[*task]struct{} // that have not ended
	started, exited bool
	container       container
	custom          *customExecutor
}

// customExecutor is a process that speaks the executor API.
type customExecutor struct {
	token      string
	cancel     context.CancelFunc // kills it
	process    *sandbox.Process   // nil until it has started
	subscribed bool
	stream     *wire.Stream
	waiting    []delivery // until it subscribes
	deadline   *alarm     // to subscribe, or to exit after SHUTDOWN
}

type delivery struct {
	tasks []*task
	event *pb.ExecutorEvent
}

func newExecutor(pool *offer, info *pb.ExecutorInfo, held ledger.Bag) *executor {
	return &executor{bidder: pool.bidder, agent: pool.agent, info: info, held: held, tasks: map[*task]struct{}{}}
}

func (e *executor) key() executorKey { return executorKey{e.framework, e.info.ExecutorId.GetValue()} }

// send drops the event unless a custom executor listens.
func (e *executor) send(event *pb.ExecutorEvent) {
	if e.custom != nil && e.custom.stream != nil {
		e.custom.stream.Send(event)
	}
}

func (c *Cluster) reachExecutor(f *framework, agentID *pb.AgentID, id *pb.ExecutorID) *executor {
	if a := c.agentsByID[agentID.GetValue()]; a != nil && a.linked() {
		return a.executors[executorKey{f, id.GetValue()}]
	}
	return nil
}

func (c *Cluster) startExecutor(e *executor) {
	e.started, e.agent.executors[e.key()] = true, e
	if c.config.Simulate {
		return
	}
	e.container = c.newContainer(e.agent, e.bidder, e.key().id)
	if e.info.Command == nil || needsContainer(e.info.Container) {
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	e.custom = &customExecutor{token: rand.Text(), cancel: cancel}
	e.container.box.Env = append(e.container.box.Env, "MESOS_EXECUTOR_AUTHENTICATION_TOKEN="+e.custom.token)
	c.goroutines.Go(func() { c.runExecutor(ctx, e) })
}

// runExecutor runs without the lock, for the life of the process.
func (c *Cluster) runExecutor(ctx context.Context, e *executor) {
	status, err := c.awaitExecutor(ctx, e)
	fate := executorTerminated
	if err != nil {
		fate = launchFailure(err)
	}
	c.locked(func() { c.endExecutor(e, status, fate) })
}

func (c *Cluster) awaitExecutor(ctx context.Context, e *executor) (syscall.WaitStatus, error) {
	if err := cmp.Or(e.container.create(), c.linkVolumes(e.agent, e.container, e.info.Resources)); err != nil {
		return sigkilled, err
	}
	if err := e.container.fetch(ctx, e.info.Command.Uris); err != nil {
		return sigkilled, err
	}
	c.locked(func() {
		c.killExecutorAfter(e, c.config.ExecutorTimeout, byAgent(pb.TaskState_TASK_FAILED,
			pb.TaskStatus_REASON_EXECUTOR_REGISTRATION_TIMEOUT, fmt.Sprint("Executor did not register within ", c.config.ExecutorTimeout)))
	})
	process, err := e.container.box.Start(ctx, e.info.Command)
	if err != nil {
		return sigkilled, err
	}
	c.locked(func() { e.custom.process = process })
	return process.Wait(), nil
}

func (c *Cluster) killExecutorAfter(e *executor, wait time.Duration, fate update) {
	c.agenda.cancel(e.custom.deadline)
	e.custom.deadline = c.agenda.after(wait, func() { c.endExecutor(e, sigkilled, fate) })
}

// deliver hands a launch to a custom executor, as soon as it listens.
func (c *Cluster) deliver(e *executor, tasks []*task, l launch) {
	event := &pb.ExecutorEvent{Type: pb.ExecutorEvent_LAUNCH.Enum(), Launch: &pb.ExecutorEvent_Launch{Task: l.tasks[0]}}
	if l.grouped {
		event = &pb.ExecutorEvent{
			Type:        pb.ExecutorEvent_LAUNCH_GROUP.Enum(),
			LaunchGroup: &pb.ExecutorEvent_LaunchGroup{TaskGroup: &pb.TaskGroupInfo{Tasks: l.tasks}},
		}
	}
	e.custom.waiting = append(e.custom.waiting, delivery{tasks, event})
	c.deliverWaiting(e)
}

func (c *Cluster) deliverWaiting(e *executor) {
	if e.custom.stream == nil {
		return
	}
	for _, d := range e.custom.waiting {
		if !slices.ContainsFunc(d.tasks, func(t *task) bool { return terminal(t.state) }) {
			e.send(d.event)
			continue
		}
		for _, t := range d.tasks {
			c.report(t, killedDuringLaunch)
		}
	}
	e.custom.waiting = nil
}

func (c *Cluster) shutDownExecutor(e *executor) {
	if e.custom != nil {
		e.send(&pb.ExecutorEvent{Type: pb.ExecutorEvent_SHUTDOWN.Enum()})
		c.killExecutorAfter(e, executorShutdownGrace, executorTerminated)
		return
	}
	for t := range e.tasks {
		c.kill(t, killed, nil)
	}
}

// endExecutor frees the executor's resources, and ends the tasks that it still has with the given fate.
func (c *Cluster) endExecutor(e *executor, status syscall.WaitStatus, fate update) {
	if e.exited {
		return
	}
	e.exited = true
	delete(e.agent.executors, e.key())
	c.release(e.agent, e.held)
	if e.custom != nil {
		e.custom.cancel()
		c.agenda.cancel(e.custom.deadline)
	}
	if e.agent.linked() {
		e.framework.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_FAILURE.Enum(), Failure: &pb.SchedulerEvent_Failure{
			AgentId: e.agent.info.Id, ExecutorId: e.info.ExecutorId, Status: new(int32(status)),
		}})
	}
	for t := range e.tasks {
		c.report(t, fate)
	}
}

// destroyExecutors kills a framework's executors on the agent, or everyone's if f is nil.
func (c *Cluster) destroyExecutors(a *agent, f *framework) {
	for _, e := range a.executors {
		if f == nil || e.framework == f {
			c.endExecutor(e, sigkilled, executorTerminated)
		}
	}
}

// lingerer is the executor of a command task that has just ended. Until it exits, the task's ID is no use on its agent.
type lingerer struct {
	key   executorKey
	until time.Duration
}

func (c *Cluster) linger(t *task) {
	if c.expireLingerers(t.agent); t.executor == nil {
		t.agent.lingering = append(t.agent.lingering, lingerer{executorKey{t.framework, t.id}, c.agenda.now() + commandExecutorLinger})
	}
}

func (c *Cluster) lingers(t *task) bool {
	c.expireLingerers(t.agent)
	return slices.ContainsFunc(t.agent.lingering, func(l lingerer) bool { return l.key == executorKey{t.framework, t.id} })
}

func (c *Cluster) expireLingerers(a *agent) {
	for len(a.lingering) > 0 && a.lingering[0].until <= c.agenda.now() {
		a.lingering = a.lingering[1:]
	}
}
