package local

import (
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// serveExecutor runs without the lock.
func (c *Cluster) serveExecutor(a *agent, w http.ResponseWriter, r *http.Request) error {
	var e *executor
	c.locked(func() { e = a.bearerOf(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) })
	if e == nil {
		return errUnauthorized
	}
	var call pb.ExecutorCall
	err := wire.ReadCall(w, r, &call)
	if err != nil {
		return err
	}
	if call.FrameworkId.GetValue() != e.framework.id || call.ExecutorId.GetValue() != e.key().id {
		return wire.Refuse(http.StatusForbidden, "The token belongs to another executor")
	}
	if call.GetType() == pb.ExecutorCall_SUBSCRIBE && call.Subscribe != nil {
		return c.serveExecutorSubscription(e, call.Subscribe, w, r)
	}
	if c.locked(func() { err = c.handleExecutorCall(e, &call) }); err == nil {
		w.WriteHeader(http.StatusAccepted)
	}
	return err
}

func (a *agent) bearerOf(token string) *executor {
	for _, e := range a.executors {
		if e.custom != nil && subtle.ConstantTimeCompare([]byte(token), []byte(e.custom.token)) == 1 {
			return e
		}
	}
	return nil
}

func (c *Cluster) serveExecutorSubscription(e *executor, call *pb.ExecutorCall_Subscribe, w http.ResponseWriter, r *http.Request) error {
	stream, err := wire.NewStream(r)
	if err != nil {
		return err
	}
	c.locked(func() { c.subscribeExecutor(e, call, stream) })
	stream.Serve(w, r)
	c.locked(func() {
		if e.custom.stream == stream {
			e.custom.stream = nil
		}
	})
	return nil
}

func (c *Cluster) subscribeExecutor(e *executor, call *pb.ExecutorCall_Subscribe, stream *wire.Stream) {
	if e.custom.stream != nil {
		e.custom.stream.End()
	}
	if !e.custom.subscribed {
		c.agenda.cancel(e.custom.deadline)
	}
	e.custom.stream, e.custom.subscribed = stream, true
	e.send(&pb.ExecutorEvent{Type: pb.ExecutorEvent_SUBSCRIBED.Enum(), Subscribed: &pb.ExecutorEvent_Subscribed{
		ExecutorInfo:  e.info,
		FrameworkInfo: e.framework.info,
		AgentInfo:     e.agent.info,
		ContainerId:   &pb.ContainerID{Value: &e.container.id},
	}})
	for _, missed := range call.UnacknowledgedUpdates {
		if err := c.takeUpdate(e, missed.Status); err != nil {
			c.config.Logger.Warn("executor resent an invalid update", "executor", e.key().id, "error", err)
		}
	}
	c.deliverWaiting(e)
}

func (c *Cluster) handleExecutorCall(e *executor, call *pb.ExecutorCall) error {
	switch kind := call.GetType(); {
	case !e.custom.subscribed:
		return wire.Refuse(http.StatusForbidden, "Executor is not subscribed")
	case kind == pb.ExecutorCall_UPDATE && call.Update != nil:
		return c.takeUpdate(e, call.Update.Status)
	case kind == pb.ExecutorCall_MESSAGE && call.Message != nil:
		if e.agent.linked() {
			e.framework.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_MESSAGE.Enum(), Message: &pb.SchedulerEvent_Message{
				AgentId: e.agent.info.Id, ExecutorId: e.info.ExecutorId, Data: call.Message.Data,
			}})
		}
	case kind != pb.ExecutorCall_HEARTBEAT:
		return wire.Invalid("Failed to validate executor::Call: Expecting 'type', and the field of that name, to be present")
	}
	return nil
}

func (c *Cluster) takeUpdate(e *executor, status *pb.TaskStatus) error {
	switch {
	case len(status.Uuid) != uuidSize:
		return wire.Invalid("Failed to validate executor::Call: Expecting a valid 'uuid' to be present")
	case status.GetSource() != pb.TaskStatus_SOURCE_EXECUTOR:
		return wire.Invalid("Failed to validate executor::Call: Expecting the source SOURCE_EXECUTOR")
	case status.GetState() == pb.TaskState_TASK_STAGING:
		return wire.Invalid("Failed to validate executor::Call: An executor may not send TASK_STAGING")
	}
	u := update{state: status.GetState(), id: uuid.UUID(status.Uuid), given: status}
	if status.GetHealthy() {
		u.health = healthy
	} else if status.Healthy != nil {
		u.health = unhealthy
	}
	t := e.framework.tasks[status.TaskId.GetValue()]
	if t != nil && t.executor == e && !slices.ContainsFunc(t.updates, func(old update) bool { return old.id == u.id }) {
		c.report(t, u)
	}
	e.send(&pb.ExecutorEvent{
		Type:         pb.ExecutorEvent_ACKNOWLEDGED.Enum(),
		Acknowledged: &pb.ExecutorEvent_Acknowledged{TaskId: status.TaskId, Uuid: status.Uuid},
	})
	return nil
}
