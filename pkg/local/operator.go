package local

import (
	"net/http"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

var operatorFormat = ledger.Format{Old: true, New: true}

// serveOperator runs without the lock. Responses point only at what never changes, so they are encoded outside it.
func (c *Cluster) serveOperator(w http.ResponseWriter, r *http.Request) error {
	var call pb.MasterCall
	err := wire.ReadCall(w, r, &call)
	if err != nil {
		return err
	}
	var response *pb.MasterResponse
	var delay time.Duration
	principal, _, _ := r.BasicAuth()
	c.locked(func() {
		if delay = c.agentListDelay; c.down {
			err = errNoLeader
		} else if response = c.query(call.GetType(), principal); response == nil {
			err = c.command(&call)
		}
	})
	if response == nil {
		return err
	}
	if response.GetAgents != nil && delay > 0 && pause.For(r.Context(), delay) != nil {
		return errNoLeader
	}
	return wire.Reply(w, r, response)
}

// query returns nil for a call that is not a query.
func (c *Cluster) query(kind pb.MasterCall_Type, principal string) *pb.MasterResponse {
	r := &pb.MasterResponse{Type: pb.MasterResponse_Type(pb.MasterResponse_Type_value[kind.String()]).Enum()}
	switch kind {
	case pb.MasterCall_GET_HEALTH:
		r.GetHealth = &pb.MasterResponse_GetHealth{Healthy: new(true)}
	case pb.MasterCall_GET_VERSION:
		r.GetVersion = &pb.MasterResponse_GetVersion{VersionInfo: &pb.VersionInfo{Version: new(version)}}
	case pb.MasterCall_GET_MASTER:
		elected := unixSeconds(c.elected)
		r.GetMaster = &pb.MasterResponse_GetMaster{MasterInfo: c.masterInfo(), StartTime: &elected, ElectedTime: &elected}
	case pb.MasterCall_GET_AGENTS:
		r.GetAgents = c.getAgents(principal)
	case pb.MasterCall_GET_FRAMEWORKS:
		r.GetFrameworks = &pb.MasterResponse_GetFrameworks{Frameworks: listFrameworks(c.frameworks), CompletedFrameworks: listFrameworks(c.removed)}
	case pb.MasterCall_GET_TASKS:
		r.GetTasks = c.getTasks()
	case pb.MasterCall_GET_MAINTENANCE_STATUS:
		r.GetMaintenanceStatus = &pb.MasterResponse_GetMaintenanceStatus{Status: c.maintenanceStatus()}
	case pb.MasterCall_GET_MAINTENANCE_SCHEDULE:
		r.GetMaintenanceSchedule = &pb.MasterResponse_GetMaintenanceSchedule{Schedule: c.schedule}
	default:
		return nil
	}
	return r
}

func (c *Cluster) command(call *pb.MasterCall) error {
	switch kind := call.GetType(); {
	case kind == pb.MasterCall_UPDATE_MAINTENANCE_SCHEDULE && call.UpdateMaintenanceSchedule != nil:
		return c.setSchedule(call.UpdateMaintenanceSchedule.Schedule)
	case kind == pb.MasterCall_START_MAINTENANCE && call.StartMaintenance != nil:
		return c.startMaintenance(call.StartMaintenance.Machines)
	case kind == pb.MasterCall_STOP_MAINTENANCE && call.StopMaintenance != nil:
		return c.stopMaintenance(call.StopMaintenance.Machines)
	case kind == pb.MasterCall_MARK_AGENT_GONE && call.MarkAgentGone != nil:
		if a := c.agentsByID[call.MarkAgentGone.AgentId.GetValue()]; a != nil && a.standing == gone {
			return nil
		}
		return c.withAgentID(call.MarkAgentGone.AgentId, http.StatusNotFound, c.markGone)
	case kind == pb.MasterCall_DEACTIVATE_AGENT && call.DeactivateAgent != nil:
		return c.withAgentID(call.DeactivateAgent.AgentId, http.StatusBadRequest, c.deactivate)
	case kind == pb.MasterCall_REACTIVATE_AGENT && call.ReactivateAgent != nil:
		return c.withAgentID(call.ReactivateAgent.AgentId, http.StatusBadRequest, c.reactivate)
	case kind == pb.MasterCall_DRAIN_AGENT && call.DrainAgent != nil:
		return c.withAgentID(call.DrainAgent.AgentId, http.StatusBadRequest, func(a *agent) error { return c.drain(a, drainConfig(call.DrainAgent)) })
	case kind == pb.MasterCall_TEARDOWN && call.Teardown != nil:
		f := c.frameworks[call.Teardown.FrameworkId.GetValue()]
		if f == nil {
			return wire.Invalid("No framework found with specified ID")
		}
		c.removeFramework(f)
		return nil
	}
	return wire.Invalid("Failed to validate master::Call: Expecting a 'type' that the local cluster implements, and its field, to be present")
}

func (c *Cluster) withAgentID(id *pb.AgentID, statusIfUnknown int, do func(*agent) error) error {
	a := c.agentsByID[id.GetValue()]
	if a == nil || a.ended() {
		return wire.Refuse(statusIfUnknown, "Unknown agent '%s'", id.GetValue())
	}
	return do(a)
}

func drainConfig(call *pb.MasterCall_DrainAgent) *pb.DrainConfig {
	config := &pb.DrainConfig{MarkGone: new(call.GetMarkGone())}
	if limit := call.MaxGracePeriod; limit != nil {
		config.MaxGracePeriod = graceOf(seconds(float64(limit.GetSeconds())) + time.Duration(limit.GetNanos())).GracePeriod
	}
	return config
}

func (c *Cluster) getAgents(principal string) *pb.MasterResponse_GetAgents {
	list := &pb.MasterResponse_GetAgents{}
	for _, a := range c.agents {
		if a.standing == recovered {
			list.RecoveredAgents = append(list.RecoveredAgents, a.info)
		}
		if a.standing != registered {
			continue
		}
		var offered ledger.Bag
		for _, o := range a.offers {
			offered.Add(o.resources)
		}
		allocated := slices.Clone(a.total)
		allocated.Remove(a.free)
		allocated.Remove(offered)
		list.Agents = append(list.Agents, &pb.MasterResponse_GetAgents_Agent{
			AgentInfo:          a.info,
			Active:             new(a.active()),
			Deactivated:        new(a.deactivated),
			DrainInfo:          a.drain,
			Version:            new(version),
			Pid:                new(a.pid()),
			RegisteredTime:     a.registeredAt,
			TotalResources:     c.visible(principal, a.total),
			AllocatedResources: c.visible(principal, allocated),
			OfferedResources:   c.visible(principal, offered),
		})
	}
	return list
}

func listFrameworks(frameworks map[string]*framework) (list []*pb.MasterResponse_GetFrameworks_Framework) {
	for _, f := range sortedFrameworks(frameworks) {
		if connected := f.stream != nil; !f.forgotten() {
			list = append(list, &pb.MasterResponse_GetFrameworks_Framework{
				FrameworkInfo: f.info, Active: &connected, Connected: &connected, Recovered: new(f.recovered),
			})
		}
	}
	return list
}

func (c *Cluster) getTasks() *pb.MasterResponse_GetTasks {
	list := &pb.MasterResponse_GetTasks{}
	for _, f := range sortedFrameworks(c.frameworks) {
		for _, t := range f.tasks {
			switch t.agent.standing {
			case registered:
				list.Tasks = append(list.Tasks, c.taskMessage(t, t.state))
			case unreachable:
				list.UnreachableTasks = append(list.UnreachableTasks, c.taskMessage(t, f.understood(pb.TaskState_TASK_UNREACHABLE)))
			}
		}
		for _, t := range f.completed {
			list.CompletedTasks = append(list.CompletedTasks, c.taskMessage(t, t.state))
		}
	}
	return list
}

func (c *Cluster) taskMessage(t *task, state pb.TaskState) *pb.Task {
	message := &pb.Task{
		Name:              &t.name,
		TaskId:            &pb.TaskID{Value: &t.id},
		FrameworkId:       t.framework.info.Id,
		AgentId:           t.agent.info.Id,
		State:             &state,
		StatusUpdateState: t.heardState.Enum(),
		Resources:         c.writer.Resources(t.held, ledger.Format{AllocatedTo: t.role, New: true}),
	}
	if t.executor != nil {
		message.ExecutorId = t.executor.info.ExecutorId
	}
	message.Labels, message.Discovery, message.HealthCheck = t.listed.labels, t.listed.discovery, t.listed.check
	return message
}
