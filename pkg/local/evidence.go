package local

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// Counts sums up the cluster, over all frameworks and restarts of the master.
type Counts struct {
	// Totals so far.
	Subscriptions    int
	Launches         int // tasks that the master accepted
	Rejections       int // tasks that it answered with ERROR or DROPPED
	Acknowledgements int // that matched an update
	// DroppedOperations are the RESERVE, UNRESERVE, CREATE and DESTROY on valid offers that failed.
	DroppedOperations int

	// As of now.
	Live           int // tasks that have not ended on their agents
	Running        int // of those, the ones in TASK_RUNNING
	Unacknowledged int // updates, sent or waiting their turn
	Offers         int // held by frameworks
}

// Task is what is true of a task on its agent, whatever the master has heard.
type Task struct {
	ID, Name, FrameworkID string
	AgentID, Host, Rack   string
	ExecutorID            string // empty for a command task
	State                 pb.TaskState
	Live                  bool // it has not ended
	Reachable             bool // its agent is in touch with the master
	Unacknowledged        int
	Sandbox               string // empty when simulated
	PID                   int    // zero when it has no process of its own
}

// AgentStatus describes an agent that has not been removed or marked gone.
type AgentStatus struct {
	ID, Host, Rack string
	Reachable      bool
}

// Call is a scheduler call that the master has dealt with.
type Call struct {
	Time    time.Time // of its arrival
	Message *pb.SchedulerCall
	Dropped bool  // by DropCalls
	Err     error // why it was refused with an HTTP error
}

type waiter struct {
	ready func(Counts) bool
	done  chan struct{}
}

// Counts returns the current counts.
func (c *Cluster) Counts() (counts Counts) {
	c.locked(func() { counts = c.currentCounts() })
	return counts
}

func (c *Cluster) currentCounts() Counts {
	c.counts.Offers = len(c.offers)
	return c.counts
}

// Wait returns as soon as ready is true. Ready runs after every change, with the cluster locked: it must be quick and
// must not call the Cluster.
func (c *Cluster) Wait(ctx context.Context, ready func(Counts) bool) error {
	w := &waiter{ready: ready, done: make(chan struct{})}
	c.locked(func() { c.waiters[w] = struct{}{} })
	var err error
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-c.ctx.Done():
		err = net.ErrClosed
	}
	c.locked(func() { delete(c.waiters, w) })
	return fmt.Errorf("waiting for the local cluster, at %+v: %w", c.Counts(), err)
}

func (c *Cluster) wakeWaiters() {
	for w := range c.waiters {
		if w.ready(c.currentCounts()) {
			close(w.done)
			delete(c.waiters, w)
		}
	}
}

// Observe has every later scheduler call shown to observer, in place of any earlier one, after the call took effect and
// before it is answered. Observer runs on many goroutines at once; it may call the Cluster, but not change the message.
func (c *Cluster) Observe(observer func(Call)) { c.observer.Store(&observer) }

// observed runs without the lock, and returns the call's error.
func (c *Cluster) observed(call Call) error {
	if observer := c.observer.Load(); observer != nil && *observer != nil {
		(*observer)(call)
	}
	return call.Err
}

// Tasks lists, in no order, the tasks that are live or await an acknowledgement, and each framework's last 1,000 others.
func (c *Cluster) Tasks() (tasks []Task) {
	c.locked(func() {
		for _, f := range append(sortedFrameworks(c.frameworks), sortedFrameworks(c.removed)...) {
			tasks = slices.Grow(tasks, len(f.tasks)+len(f.completed))
			for _, t := range f.tasks {
				tasks = append(tasks, t.evidence())
			}
			for _, t := range f.completed {
				tasks = append(tasks, t.evidence())
			}
		}
	})
	return tasks
}

func (t *task) evidence() Task {
	seen := Task{
		ID: t.id, Name: t.name, FrameworkID: t.framework.id, AgentID: t.agent.id, Host: t.agent.spec.Host, Rack: t.agent.spec.Rack,
		State: t.state, Live: !terminal(t.state), Reachable: t.agent.linked(), Unacknowledged: len(t.updates),
	}
	if t.executor != nil {
		seen.ExecutorID, seen.Sandbox = t.executor.key().id, t.executor.container.box.Dir
	}
	if t.run != nil {
		seen.Sandbox = t.run.box.Dir
		if t.run.process != nil {
			seen.PID = t.run.process.PID()
		}
	}
	return seen
}

// Agents lists the agents in order of arrival.
func (c *Cluster) Agents() (agents []AgentStatus) {
	c.locked(func() {
		for _, a := range c.agents {
			if !a.ended() {
				agents = append(agents, AgentStatus{ID: a.id, Host: a.spec.Host, Rack: a.spec.Rack, Reachable: a.linked()})
			}
		}
	})
	return agents
}
