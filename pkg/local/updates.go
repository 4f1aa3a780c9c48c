package local

import (
	"cmp"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	uuidSize = len(uuid.UUID{})
	maxRetry = 10 * time.Minute
)

type health uint8

const (
	unchecked health = iota
	healthy
	unhealthy
)

// update is a status update, far smaller than its message.
type update struct {
	state   pb.TaskState
	source  pb.TaskStatus_Source // the master, unless set
	reason  pb.TaskStatus_Reason // zero for none
	health  health
	message string
	id      uuid.UUID
	time    float64
	given   *pb.TaskStatus // the whole message, if a custom executor wrote it
}

func byExecutor(state pb.TaskState) update {
	return update{state: state, source: pb.TaskStatus_SOURCE_EXECUTOR}
}

func byAgent(state pb.TaskState, reason pb.TaskStatus_Reason, message string) update {
	return update{state: state, source: pb.TaskStatus_SOURCE_AGENT, reason: reason, message: message}
}

func healthResult(h health) update {
	u := byExecutor(pb.TaskState_TASK_RUNNING)
	u.reason, u.health = pb.TaskStatus_REASON_TASK_HEALTH_CHECK_STATUS_UPDATED, h
	return u
}

func launchFailure(err error) update {
	return byAgent(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_CONTAINER_LAUNCH_FAILED, "Failed to launch container: "+err.Error())
}

// Ways for a task to end.
var (
	killed             = byExecutor(pb.TaskState_TASK_KILLED)
	killedUnhealthy    = update{state: pb.TaskState_TASK_KILLED, source: pb.TaskStatus_SOURCE_EXECUTOR, health: unhealthy}
	killedDuringLaunch = byAgent(pb.TaskState_TASK_KILLED, pb.TaskStatus_REASON_TASK_KILLED_DURING_LAUNCH, "Killed before delivery to the executor")
	executorTerminated = byAgent(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_EXECUTOR_TERMINATED, "Executor terminated")
	outOfTime          = update{
		state: pb.TaskState_TASK_FAILED, source: pb.TaskStatus_SOURCE_EXECUTOR, reason: pb.TaskStatus_REASON_MAX_COMPLETION_TIME_REACHED,
	}
)

// report records what happened on the agent, and queues the update. Nothing follows a terminal one.
func (c *Cluster) report(t *task, u update) {
	if terminal(t.state) {
		return
	}
	if u.time = unixSeconds(time.Now()); u.given == nil {
		u.id = uuid.Must(uuid.NewRandomFromReader(c.random))
	}
	if t.agent.drain != nil && (u.state == pb.TaskState_TASK_KILLING || u.state == pb.TaskState_TASK_KILLED) {
		u.reason = pb.TaskStatus_REASON_AGENT_DRAINING
	}
	c.setState(t, u.state)
	c.counts.Unacknowledged++
	if t.updates = append(t.updates, u); len(t.updates) == 1 {
		t.framework.unacknowledged[t] = struct{}{}
		c.forward(t, c.config.UpdateRetry)
	}
	if terminal(u.state) {
		c.afterEnd(t)
	}
}

// forward passes the task's oldest update as far as the links allow, and again after retry.
func (c *Cluster) forward(t *task, retry time.Duration) {
	c.agenda.cancel(t.retry)
	if t.retry = nil; len(t.updates) == 0 || !t.agent.linked() {
		return
	}
	u := &t.updates[0]
	t.heardState, t.heardHealth = u.state, u.health
	t.framework.send(c.scratch.fromAgent(t, u))
	t.retry = c.agenda.after(retry, func() { c.forward(t, min(2*retry, maxRetry)) })
	c.freeIfEnded(t) // every update tells the master the task's latest state
}

func (c *Cluster) acknowledge(f *framework, call *pb.SchedulerCall_Acknowledge) {
	t := f.tasks[call.TaskId.GetValue()]
	if t == nil || len(t.updates) == 0 || t.updates[0].id != uuid.UUID(call.Uuid) ||
		t.agent.id != call.AgentId.GetValue() || !t.agent.linked() {
		return
	}
	c.counts.Acknowledgements++
	c.counts.Unacknowledged--
	if t.updates = t.updates[1:]; len(t.updates) == 0 {
		t.updates = nil
		delete(f.unacknowledged, t)
	}
	c.forward(t, c.config.UpdateRetry)
	if len(t.updates) == 0 && terminal(t.state) {
		c.discard(t, t.state)
		c.linger(t)
		c.checkDrained(t.agent)
	}
}

// tell sends an update of the master's own, which is sent once and not acknowledged.
func (c *Cluster) tell(f *framework, taskID string, agentID *pb.AgentID, u update) {
	u.state, u.time = f.understood(u.state), unixSeconds(time.Now())
	event := c.scratch.fill(taskID, agentID, &u)
	if u.state == pb.TaskState_TASK_UNREACHABLE {
		event.Update.Status.UnreachableTime = c.agentsByID[agentID.GetValue()].unreachableSince
	}
	f.send(event)
}

// understood gives LOST in place of the states that only PARTITION_AWARE frameworks know.
func (f *framework) understood(state pb.TaskState) pb.TaskState {
	if state >= pb.TaskState_TASK_DROPPED && !can(f.info, pb.FrameworkInfo_Capability_PARTITION_AWARE) {
		return pb.TaskState_TASK_LOST
	}
	return state
}

// statusScratch is one UPDATE event, filled anew for each update so that sending allocates nothing.
type statusScratch struct {
	event      pb.SchedulerEvent
	body       pb.SchedulerEvent_Update
	status     pb.TaskStatus
	taskID     pb.TaskID
	executorID pb.ExecutorID
	id         string
	update     update
	healthy    bool
}

var updateType = pb.SchedulerEvent_UPDATE.Enum()

func (s *statusScratch) fill(taskID string, agentID *pb.AgentID, u *update) *pb.SchedulerEvent {
	s.id, s.update, s.healthy = taskID, *u, u.health == healthy
	s.event.Type, s.event.Update, s.body.Status, s.taskID.Value = updateType, &s.body, &s.status, &s.id
	s.status = pb.TaskStatus{TaskId: &s.taskID, AgentId: agentID, State: &s.update.state, Source: &s.update.source, Timestamp: &s.update.time}
	if u.reason != 0 {
		s.status.Reason = &s.update.reason
	}
	if u.message != "" {
		s.status.Message = &s.update.message
	}
	if u.health != unchecked {
		s.status.Healthy = &s.healthy
	}
	return &s.event
}

func (s *statusScratch) fromAgent(t *task, u *update) *pb.SchedulerEvent {
	event := s.fill(t.id, t.agent.info.Id, u)
	s.status.Uuid, s.status.ContainerStatus = s.update.id[:], t.agent.network
	s.executorID.Value, s.status.ExecutorId = &t.id, &s.executorID
	if t.executor != nil {
		s.status.ExecutorId = t.executor.info.ExecutorId
	}
	if t.run != nil {
		s.status.ContainerStatus = t.run.status
	}
	if u.given != nil {
		s.body.Status = proto.CloneOf(u.given)
		s.body.Status.AgentId, s.body.Status.ContainerStatus = s.status.AgentId, t.agent.network
		s.body.Status.Reason = cmp.Or(s.status.Reason, u.given.Reason)
	}
	return event
}
