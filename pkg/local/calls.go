package local

import (
	"net/http"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const streamIDHeader = "Mesos-Stream-Id"

func (c *Cluster) serveScheduler(w http.ResponseWriter, r *http.Request) error {
	call := &pb.SchedulerCall{}
	if err := wire.ReadCall(w, r, call); err != nil {
		return err
	}
	seen := Call{Time: time.Now(), Message: call}
	principal, _, _ := r.BasicAuth()
	if err := validateCall(call, principal); err != nil {
		seen.Err = wire.Invalid("Failed to validate scheduler::Call: %v", err)
		return c.observed(seen)
	}
	if call.GetType() == pb.SchedulerCall_SUBSCRIBE {
		return c.serveSubscription(w, r, seen)
	}
	c.locked(func() {
		var f *framework
		if f, seen.Err = c.caller(call, r.Header.Get(streamIDHeader)); seen.Err != nil {
			return
		}
		if seen.Dropped = c.drop(call); !seen.Dropped {
			seen.Err = c.handle(f, call)
		}
	})
	if seen.Err == nil && call.GetType() != pb.SchedulerCall_UPDATE_FRAMEWORK {
		w.WriteHeader(http.StatusAccepted)
	}
	return c.observed(seen)
}

func validateCall(call *pb.SchedulerCall, principal string) error {
	switch {
	case call.GetType() == pb.SchedulerCall_UNKNOWN:
		return wire.Invalid("Expecting 'type' to be present")
	case call.GetType() != pb.SchedulerCall_SUBSCRIBE && call.FrameworkId == nil:
		return wire.Invalid("Expecting 'framework_id' to be present")
	case lacksPayload(call):
		return wire.Invalid("Expecting '%s' to be present", strings.ToLower(call.GetType().String()))
	case call.GetType() == pb.SchedulerCall_ACKNOWLEDGE && len(call.Acknowledge.Uuid) != uuidSize:
		return wire.Invalid("Not a valid UUID")
	case call.GetType() != pb.SchedulerCall_SUBSCRIBE:
		return nil
	}
	info := call.Subscribe.FrameworkInfo
	if info.GetId().GetValue() != call.GetFrameworkId().GetValue() {
		return wire.Invalid("'framework_id' differs from 'subscribe.framework_info.id'")
	}
	if info.Principal != nil && info.GetPrincipal() != principal {
		return wire.Invalid("Authenticated principal '%s' does not match principal '%s' set in `FrameworkInfo`", principal, info.GetPrincipal())
	}
	return nil
}

func lacksPayload(call *pb.SchedulerCall) bool {
	switch call.GetType() {
	case pb.SchedulerCall_SUBSCRIBE:
		return call.Subscribe == nil
	case pb.SchedulerCall_ACCEPT:
		return call.Accept == nil
	case pb.SchedulerCall_DECLINE:
		return call.Decline == nil
	case pb.SchedulerCall_ACCEPT_INVERSE_OFFERS:
		return call.AcceptInverseOffers == nil
	case pb.SchedulerCall_DECLINE_INVERSE_OFFERS:
		return call.DeclineInverseOffers == nil
	case pb.SchedulerCall_KILL:
		return call.Kill == nil
	case pb.SchedulerCall_SHUTDOWN:
		return call.Shutdown == nil
	case pb.SchedulerCall_ACKNOWLEDGE:
		return call.Acknowledge == nil
	case pb.SchedulerCall_RECONCILE:
		return call.Reconcile == nil
	case pb.SchedulerCall_MESSAGE:
		return call.Message == nil
	case pb.SchedulerCall_UPDATE_FRAMEWORK:
		return call.UpdateFramework == nil
	}
	return false
}

// caller returns the framework whose current subscription made the call.
func (c *Cluster) caller(call *pb.SchedulerCall, streamID string) (*framework, error) {
	f := c.frameworks[call.FrameworkId.GetValue()]
	switch {
	case c.down:
		return nil, errNoLeader
	case f == nil || f.forgotten():
		return nil, wire.Invalid("Framework cannot be found")
	case f.stream == nil:
		return nil, wire.Refuse(http.StatusForbidden, "Framework is not subscribed")
	case streamID == "":
		return nil, wire.Invalid("All non-subscribe calls should include the 'Mesos-Stream-Id' header")
	case streamID != f.streamID:
		return nil, wire.Invalid("The stream ID '%s' included in this request didn't match the stream ID currently "+
			"associated with framework ID %s", streamID, f.id)
	}
	return f, nil
}

func (c *Cluster) handle(f *framework, call *pb.SchedulerCall) error {
	switch call.GetType() {
	case pb.SchedulerCall_ACKNOWLEDGE:
		c.acknowledge(f, call.Acknowledge)
	case pb.SchedulerCall_ACCEPT:
		c.accept(f, call.Accept)
	case pb.SchedulerCall_DECLINE:
		c.decline(f, call.Decline)
	case pb.SchedulerCall_REVIVE:
		c.revive(f, call.Revive.GetRoles())
	case pb.SchedulerCall_SUPPRESS:
		c.setSuppressed(f, call.Suppress.GetRoles(), true)
	case pb.SchedulerCall_KILL:
		c.killOnRequest(f, call.Kill)
	case pb.SchedulerCall_RECONCILE:
		c.reconcile(f, call.Reconcile.Tasks)
	case pb.SchedulerCall_ACCEPT_INVERSE_OFFERS:
		c.answerInverseOffers(f, call.AcceptInverseOffers.InverseOfferIds, call.AcceptInverseOffers.Filters, pb.InverseOfferStatus_ACCEPT)
	case pb.SchedulerCall_DECLINE_INVERSE_OFFERS:
		c.answerInverseOffers(f, call.DeclineInverseOffers.InverseOfferIds, call.DeclineInverseOffers.Filters, pb.InverseOfferStatus_DECLINE)
	case pb.SchedulerCall_SHUTDOWN:
		if e := c.reachExecutor(f, call.Shutdown.AgentId, call.Shutdown.ExecutorId); e != nil {
			c.shutDownExecutor(e)
		}
	case pb.SchedulerCall_MESSAGE:
		if e := c.reachExecutor(f, call.Message.AgentId, call.Message.ExecutorId); e != nil {
			e.send(&pb.ExecutorEvent{Type: pb.ExecutorEvent_MESSAGE.Enum(), Message: &pb.ExecutorEvent_Message{Data: call.Message.Data}})
		}
	case pb.SchedulerCall_UPDATE_FRAMEWORK:
		return c.updateFramework(f, call.UpdateFramework)
	case pb.SchedulerCall_TEARDOWN:
		c.removeFramework(f)
	case pb.SchedulerCall_REQUEST: // the allocator of Mesos ignores it too
	default:
		return wire.Refuse(http.StatusNotImplemented, "The local cluster does not implement call type %v", call.GetType())
	}
	return nil
}
