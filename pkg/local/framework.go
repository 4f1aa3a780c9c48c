package local

import (
	"maps"
	"net/http"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

type framework struct {
	id         string
	principal  string
	info       *pb.FrameworkInfo // replaced, never changed
	suppressed map[string]bool
	recovered  bool // it has not subscribed since the master restarted

	stream   *wire.Stream // nil while disconnected
	streamID string
	alarm    *alarm // the next heartbeat or, while disconnected, the failover timeout

	tasks          map[string]*task // until their last update is acknowledged
	unacknowledged map[*task]struct{}
	completed      []*task
	inverseOffers  map[string]*inverseOffer
}

func can(info *pb.FrameworkInfo, capability pb.FrameworkInfo_Capability_Type) bool {
	return slices.ContainsFunc(info.Capabilities, func(c *pb.FrameworkInfo_Capability) bool { return c.GetType() == capability })
}

func rolesOf(info *pb.FrameworkInfo) []string {
	if can(info, pb.FrameworkInfo_Capability_MULTI_ROLE) {
		return info.Roles
	}
	return []string{info.GetRole()}
}

// format is how the framework is shown resources that are allocated to one of its roles.
func (f *framework) format(role string) ledger.Format {
	refined := can(f.info, pb.FrameworkInfo_Capability_RESERVATION_REFINEMENT)
	return ledger.Format{AllocatedTo: role, Old: !refined, New: refined}
}

// send drops the event if the framework is disconnected.
func (f *framework) send(event *pb.SchedulerEvent) {
	if f.stream != nil {
		f.stream.Send(event)
	}
}

func endWithError(stream *wire.Stream, message string) {
	stream.Send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_ERROR.Enum(), Error: &pb.SchedulerEvent_Error{Message: &message}})
	stream.End()
}

// serveSubscription runs without the lock, for as long as the stream is open.
func (c *Cluster) serveSubscription(w http.ResponseWriter, r *http.Request, seen Call) error {
	stream, err := wire.NewStream(r)
	if err == nil && r.Header.Get(streamIDHeader) != "" {
		err = wire.Invalid("Subscribe calls should not include the 'Mesos-Stream-Id' header")
	}
	if seen.Err = err; err != nil {
		return c.observed(seen)
	}
	var f *framework
	streamID := uuid.NewString()
	principal, _, _ := r.BasicAuth()
	c.locked(func() {
		if seen.Dropped = !c.down && c.drop(seen.Message); c.down || seen.Dropped {
			seen.Err = errNoLeader
		} else if f, err = c.subscribe(seen.Message.Subscribe, principal, stream, streamID); err != nil {
			endWithError(stream, err.Error())
		}
	})
	if err := c.observed(seen); err != nil {
		return err
	}
	w.Header().Set(streamIDHeader, streamID)
	stream.Serve(w, r)
	c.locked(func() {
		if f != nil && f.stream == stream {
			c.disconnect(f)
			f.alarm = c.agenda.after(seconds(f.info.GetFailoverTimeout()), func() { c.removeFramework(f) })
		}
	})
	return nil
}

func (c *Cluster) subscribe(call *pb.SchedulerCall_Subscribe, principal string, stream *wire.Stream, streamID string) (*framework, error) {
	if err := validateFramework(call.FrameworkInfo, call.SuppressedRoles); err != nil {
		return nil, err
	}
	id := call.FrameworkInfo.GetId().GetValue()
	if c.removed[id] != nil {
		return nil, wire.Invalid("Framework has been removed")
	}
	f := c.frameworks[id]
	if f == nil {
		f = c.addFramework(id, call.FrameworkInfo)
	} else if principal != f.principal && !f.forgotten() {
		return nil, wire.Invalid("Changing framework's principal is not allowed.")
	}
	f.principal = principal
	if f.stream != nil {
		endWithError(f.stream, "Framework failed over")
		f.stream = nil
		c.withdrawOffers(f)
	}
	c.agenda.cancel(f.alarm)
	f.stream, f.streamID, f.recovered = stream, streamID, false
	c.counts.Subscriptions++
	c.config.Logger.Debug("framework subscribed", "framework", f.id)
	f.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_SUBSCRIBED.Enum(), Subscribed: &pb.SchedulerEvent_Subscribed{
		FrameworkId:              &pb.FrameworkID{Value: &f.id},
		HeartbeatIntervalSeconds: new(c.config.Heartbeat.Seconds()),
		MasterInfo:               c.masterInfo(),
	}})
	c.heartbeat(f)
	c.describeFramework(f, call.FrameworkInfo, call.SuppressedRoles)
	for t := range f.unacknowledged {
		c.forward(t, c.config.UpdateRetry)
	}
	return f, nil
}

func (c *Cluster) addFramework(id string, info *pb.FrameworkInfo) *framework {
	if id == "" {
		id = c.newID("F")
	}
	c.frameworks[id] = &framework{
		id:             id,
		info:           info,
		tasks:          map[string]*task{},
		unacknowledged: map[*task]struct{}{},
		inverseOffers:  map[string]*inverseOffer{},
	}
	return c.frameworks[id]
}

// describeFramework takes on new information, except for the fields that Mesos never lets change.
func (c *Cluster) describeFramework(f *framework, info *pb.FrameworkInfo, suppressed []string) {
	info = proto.CloneOf(info)
	info.Id, info.Principal = &pb.FrameworkID{Value: &f.id}, new(f.principal)
	info.User, info.Checkpoint = f.info.User, f.info.Checkpoint
	f.info, f.suppressed = info, map[string]bool{}
	for _, role := range suppressed {
		f.suppressed[role] = true
	}
	c.listBidders()
	c.allocateAll()
}

func (c *Cluster) updateFramework(f *framework, call *pb.SchedulerCall_UpdateFramework) error {
	info := call.FrameworkInfo
	err := validateFramework(info, call.SuppressedRoles)
	switch {
	case info.GetUser() != f.info.GetUser():
		err = wire.Invalid("Updating 'FrameworkInfo.user' is unsupported")
	case info.GetCheckpoint() != f.info.GetCheckpoint():
		err = wire.Invalid("Updating 'FrameworkInfo.checkpoint' is unsupported")
	}
	if err != nil {
		return wire.Invalid("FrameworkInfo update is not valid: %v", err)
	}
	for _, o := range c.offers {
		if o.framework == f && !slices.Contains(rolesOf(info), o.role) {
			c.rescind(o)
		}
	}
	c.describeFramework(f, info, call.SuppressedRoles)
	return nil
}

func (c *Cluster) heartbeat(f *framework) {
	f.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_HEARTBEAT.Enum()})
	f.alarm = c.agenda.after(c.config.Heartbeat, func() { c.heartbeat(f) })
}

// withdrawOffers takes back the framework's offers without telling it.
func (c *Cluster) withdrawOffers(f *framework) {
	for _, o := range c.offers {
		if o.framework == f {
			c.withdraw(o)
		}
	}
	for _, o := range f.inverseOffers {
		c.forgetInverseOffer(o)
	}
}

func (c *Cluster) disconnect(f *framework) {
	c.agenda.cancel(f.alarm)
	f.stream = nil
	c.withdrawOffers(f)
	c.clearFilters(f, nil)
	c.listBidders()
}

func (c *Cluster) removeFramework(f *framework) {
	c.config.Logger.Debug("framework removed", "framework", f.id)
	if f.stream != nil {
		f.stream.End()
	}
	c.disconnect(f)
	for _, t := range f.tasks {
		c.discard(t, pb.TaskState_TASK_KILLED)
	}
	for _, a := range c.agents {
		c.destroyExecutors(a, f)
	}
	delete(c.frameworks, f.id)
	c.removed[f.id] = f
}

func sortedFrameworks(frameworks map[string]*framework) []*framework {
	sorted := make([]*framework, 0, len(frameworks))
	for _, id := range slices.Sorted(maps.Keys(frameworks)) {
		sorted = append(sorted, frameworks[id])
	}
	return sorted
}
