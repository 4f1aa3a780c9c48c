package local

import (
	"fmt"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

func (c *Cluster) setStanding(a *agent, next standing) {
	if a.standing == recovered {
		c.recovering--
	}
	if a.standing = next; next == recovered {
		c.recovering++
	}
}

func (c *Cluster) tellTasks(a *agent, u update) {
	for t := range a.tasks {
		c.tell(t.framework, t.id, a.info.Id, u)
	}
}

func (c *Cluster) announceLoss(a *agent) {
	c.config.Logger.Debug("agent lost", "host", a.spec.Host, "agent", a.id)
	c.rescindAll(a)
	for _, f := range c.frameworks {
		f.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_FAILURE.Enum(), Failure: &pb.SchedulerEvent_Failure{AgentId: a.info.Id}})
	}
}

// disconnectAgent is the master's answer to a broken connection. Only tasks that are not checkpointed are given up.
func (c *Cluster) disconnectAgent(a *agent) {
	a.muted, a.disconnected = true, true
	c.rescindAll(a)
	for t := range a.tasks {
		if !t.framework.info.GetCheckpoint() && a.standing == registered {
			c.tell(t.framework, t.id, a.info.Id, update{
				state: pb.TaskState_TASK_LOST, reason: pb.TaskStatus_REASON_AGENT_DISCONNECTED, message: "Agent " + a.spec.Host + " disconnected",
			})
			c.discard(t, pb.TaskState_TASK_LOST)
			c.destroyExecutors(a, t.framework)
		}
	}
}

// markUnreachable is the master's answer to a ping timeout. It knows no tasks of an agent that it only recovered.
func (c *Cluster) markUnreachable(a *agent) {
	was := a.standing
	if a.muted = true; was == unreachable {
		return
	}
	c.setStanding(a, unreachable)
	if a.unreachableSince = timeNow(); was == registered {
		c.tellTasks(a, update{state: pb.TaskState_TASK_UNREACHABLE, reason: pb.TaskStatus_REASON_AGENT_REMOVED, message: "health check timed out"})
	}
	c.announceLoss(a)
}

func (c *Cluster) reregister(a *agent) {
	was := a.standing
	c.setStanding(a, registered)
	a.muted, a.disconnected, a.dead = false, false, false
	for t := range a.tasks {
		if was == unreachable {
			c.tell(t.framework, t.id, a.info.Id, update{
				state: t.state, reason: pb.TaskStatus_REASON_AGENT_REREGISTERED, message: "Unreachable agent re-reregistered",
			})
		}
		c.forward(t, c.config.UpdateRetry)
	}
	c.continueDrain(a)
	c.allocate([]*agent{a})
}

// crash kills all that runs on a muted agent. The updates wait for its return.
func (c *Cluster) crash(a *agent) {
	a.dead = true
	fate := byAgent(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_EXECUTOR_TERMINATED, "Abnormal executor termination: unknown container")
	for _, e := range a.executors {
		c.endExecutor(e, sigkilled, fate)
	}
	for t := range a.tasks {
		c.report(t, fate)
	}
}

// endAgent takes the agent out of the cluster for good.
func (c *Cluster) endAgent(a *agent, end standing, fate update) error {
	was := a.standing
	c.setStanding(a, end)
	if was != recovered {
		c.tellTasks(a, fate)
	}
	for t := range a.tasks {
		c.discard(t, fate.state)
	}
	c.destroyExecutors(a, nil)
	if was != unreachable {
		c.announceLoss(a)
	}
	return c.saveAgents()
}

func (c *Cluster) removeAgent(a *agent, why string) error {
	return c.endAgent(a, removed, update{
		state: pb.TaskState_TASK_LOST, reason: pb.TaskStatus_REASON_AGENT_REMOVED, message: fmt.Sprintf("Agent %s removed: %s", a.spec.Host, why),
	})
}

func (c *Cluster) markGone(a *agent) error {
	return c.endAgent(a, gone, update{
		state: pb.TaskState_TASK_GONE_BY_OPERATOR, reason: pb.TaskStatus_REASON_AGENT_REMOVED_BY_OPERATOR, message: "Agent has been marked gone",
	})
}

// stopMaster loses all that a master keeps only in memory.
func (c *Cluster) stopMaster() {
	c.down = true
	c.agenda.cancel(c.homecoming)
	clear(c.removed)
	for _, f := range c.frameworks {
		if f.stream != nil {
			f.stream.Abort()
		}
		c.disconnect(f)
		f.recovered = true
	}
	for _, a := range c.agents {
		if a.standing == registered {
			c.setStanding(a, recovered)
		}
	}
}
