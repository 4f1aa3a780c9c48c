package local

import pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"

// known returns the task if the master has it in its books, which it has not while the agent is away.
func (f *framework) known(id string) *task {
	if t := f.tasks[id]; t != nil && t.agent.standing == registered {
		return t
	}
	return nil
}

func (c *Cluster) reconcile(f *framework, asked []*pb.SchedulerCall_Reconcile_Task) {
	for _, t := range asked {
		c.reconcileOne(f, t.TaskId.GetValue(), t.AgentId)
	}
	if len(asked) > 0 {
		return
	}
	for _, t := range f.tasks {
		if t.agent.standing == registered {
			c.tellLatest(t)
		}
	}
}

func (c *Cluster) tellLatest(t *task) {
	c.tell(t.framework, t.id, t.agent.info.Id, update{
		state: t.heardState, health: t.heardHealth, reason: pb.TaskStatus_REASON_RECONCILIATION, message: "Reconciliation: Latest task state",
	})
}

func (c *Cluster) reconcileOne(f *framework, id string, agentID *pb.AgentID) {
	if t := f.known(id); t != nil {
		c.tellLatest(t)
		return
	}
	standing := removed
	if a := c.agentsByID[agentID.GetValue()]; a != nil {
		standing = a.standing
	} else if c.retired[agentID.GetValue()] {
		standing = gone
	}
	u := update{reason: pb.TaskStatus_REASON_RECONCILIATION}
	switch {
	case standing == recovered || agentID == nil && c.recovering > 0:
		return // the master cannot know yet, and says nothing
	case standing == registered:
		u.state, u.message = pb.TaskState_TASK_GONE, "Reconciliation: Task is unknown to the agent"
	case standing == unreachable:
		u.state, u.message = pb.TaskState_TASK_UNREACHABLE, "Reconciliation: Task is unreachable"
	case standing == gone:
		u.state, u.message = pb.TaskState_TASK_GONE_BY_OPERATOR, "Reconciliation: Task is gone"
	default:
		u.state, u.message = pb.TaskState_TASK_UNKNOWN, "Reconciliation: Task is unknown"
	}
	c.tell(f, id, agentID, u)
}

// forgotten reports whether a restarted master has yet to hear of the framework, from itself or from an agent.
func (f *framework) forgotten() bool {
	if !f.recovered {
		return false
	}
	for _, t := range f.tasks {
		if t.agent.standing == registered {
			return false
		}
	}
	return true
}
