package local

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// DropCalls loses the next n scheduler calls of a type, after answering 202 (503 for SUBSCRIBE). Zero stops that.
func (c *Cluster) DropCalls(kind pb.SchedulerCall_Type, n int) {
	c.locked(func() { c.drops[kind] = n })
}

func (c *Cluster) drop(call *pb.SchedulerCall) bool {
	if c.drops[call.GetType()] <= 0 {
		return false
	}
	c.drops[call.GetType()]--
	return true
}

// SilenceStreams keeps the current subscriptions open, but lets no event through them again. Calls still work.
func (c *Cluster) SilenceStreams() { c.locked(c.silenceStreams) }

func (c *Cluster) silenceStreams() {
	for _, f := range c.frameworks {
		if f.stream != nil {
			f.stream.Silence()
		}
	}
}

// DelayAgentList makes each answer to GET_AGENTS take this long, and so be this old. Zero stops that.
func (c *Cluster) DelayAgentList(delay time.Duration) {
	c.locked(func() { c.agentListDelay = delay })
}

// withAgent takes the lock and finds an agent by host name or ID.
func (c *Cluster) withAgent(name string, do func(*agent) error) (err error) {
	c.locked(func() {
		if a := cmp.Or(c.agentsByHost[name], c.agentsByID[name]); a == nil || a.ended() {
			err = fmt.Errorf("the local cluster has no agent %q", name)
		} else {
			err = do(a)
		}
	})
	return err
}

// AddAgent registers a new agent and returns its ID.
func (c *Cluster) AddAgent(spec Agent) (id string, err error) {
	c.locked(func() { id, err = c.admitAgent(spec) })
	return id, err
}

func (c *Cluster) admitAgent(spec Agent) (string, error) {
	a, err := c.addAgent(spec, "")
	if err != nil {
		return "", err
	}
	return a.id, c.saveAgents()
}

// Disconnect breaks an agent's connection: its offers are rescinded, but the master still believes in its tasks.
// Like the other faults, it takes a host name or an agent ID.
func (c *Cluster) Disconnect(name string) error {
	return c.withAgent(name, func(a *agent) error {
		c.disconnectAgent(a)
		return nil
	})
}

// Partition cuts an agent off, and the master declares it unreachable at once. Its tasks live on.
func (c *Cluster) Partition(name string) error {
	return c.withAgent(name, func(a *agent) error {
		c.markUnreachable(a)
		return nil
	})
}

// KillAgent is the death of a machine: its processes die, and the master declares it unreachable at once.
func (c *Cluster) KillAgent(name string) error {
	return c.withAgent(name, func(a *agent) error {
		c.markUnreachable(a)
		c.crash(a)
		return nil
	})
}

// PowerOff is the death of a machine before the master has timed it out. A master that is elected meanwhile lists the
// agent only as recovered. With Reconnect after it, it is a reboot.
func (c *Cluster) PowerOff(name string) error {
	return c.withAgent(name, func(a *agent) error {
		c.disconnectAgent(a)
		c.crash(a)
		return nil
	})
}

// Reconnect brings an agent back under the same ID, after Disconnect, Partition, KillAgent, PowerOff or a master's failover.
func (c *Cluster) Reconnect(name string) error {
	return c.withAgent(name, func(a *agent) error {
		if c.down {
			a.muted = false
			return errNoLeader
		}
		c.reregister(a)
		return nil
	})
}

// ReplaceAgent returns a host to the cluster under a new agent ID. Whatever the old agent ran dies. If the master still
// had it registered, its tasks are LOST; if it was unreachable, they stay so.
func (c *Cluster) ReplaceAgent(host string) (id string, err error) {
	c.locked(func() {
		old := c.agentsByHost[host]
		if old == nil {
			err = fmt.Errorf("the local cluster has no host %q", host)
			return
		}
		if old.standing == registered {
			err = c.removeAgent(old, "a new agent registered at the same address")
		}
		old.muted = true
		if c.crash(old); err == nil {
			id, err = c.admitAgent(old.spec)
		}
	})
	return id, err
}

// MarkGone does what the operator call MARK_AGENT_GONE does.
func (c *Cluster) MarkGone(name string) error { return c.withAgent(name, c.markGone) }

// Drain does what the operator call DRAIN_AGENT does: no more offers, and all tasks are killed.
func (c *Cluster) Drain(name string) error {
	return c.withAgent(name, func(a *agent) error { return c.drain(a, &pb.DrainConfig{}) })
}

// Reactivate has a drained agent offered again.
func (c *Cluster) Reactivate(name string) error { return c.withAgent(name, c.reactivate) }

// ScheduleMaintenance gives an agent's host a window, in place of any that it had. A zero start removes it.
func (c *Cluster) ScheduleMaintenance(name string, start time.Time, length time.Duration) error {
	return c.withAgent(name, func(a *agent) error {
		schedule := c.scheduleWithout(map[string]bool{strings.ToLower(a.spec.Host): true})
		if !start.IsZero() {
			schedule.Windows = append(schedule.Windows, &pb.MaintenanceWindow{
				MachineIds: []*pb.MachineID{{Hostname: &a.spec.Host, Ip: new(c.agentIP())}},
				Unavailability: &pb.Unavailability{
					Start:    &pb.TimeInfo{Nanoseconds: new(start.UnixNano())},
					Duration: &pb.DurationInfo{Nanoseconds: new(int64(length))},
				},
			})
		}
		return c.setSchedule(schedule)
	})
}

// RevokeTask preempts a task, as an agent does to take revocable resources back.
func (c *Cluster) RevokeTask(id string) error {
	return c.endTask(id, byAgent(pb.TaskState_TASK_GONE, pb.TaskStatus_REASON_CONTAINER_PREEMPTED, "Container preempted by QoS correction"))
}

// ExhaustMemory kills a task as if it had passed its memory limit. If that limit is its executor's, all the executor's tasks die.
func (c *Cluster) ExhaustMemory(id string) error {
	return c.endTask(id, byAgent(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_CONTAINER_LIMITATION_MEMORY, "Memory limit exceeded"))
}

// endTask takes the lock.
func (c *Cluster) endTask(id string, fate update) error {
	c.mu.Lock()
	defer c.unlock()
	for _, f := range c.frameworks {
		if t := f.tasks[id]; t != nil && !terminal(t.state) {
			fate.state = f.understood(fate.state)
			outOfMemory := fate.reason == pb.TaskStatus_REASON_CONTAINER_LIMITATION_MEMORY
			if t.docker && outOfMemory {
				fate = dockerFailure(sigkilled) // Docker gives no reason
			}
			// A custom executor's task has no process of its own.
			if t.executor != nil && (t.executor.custom != nil || outOfMemory && !t.ownCgroups) {
				c.endExecutor(t.executor, sigkilled, fate)
			}
			c.report(t, fate)
			return nil
		}
	}
	return fmt.Errorf("the local cluster has no live task %q", id)
}
