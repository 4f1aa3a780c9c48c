package local

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// inverseOffer asks a framework to leave an agent. Once answered, it stays as a filter until the question is due again.
type inverseOffer struct {
	id        string
	framework *framework
	agent     *agent
	filter    *alarm
}

// hostOf returns the host that a machine ID matches. As in Mesos, it must name the agent's IP too.
func (c *Cluster) hostOf(machine *pb.MachineID) (string, bool) {
	return strings.ToLower(machine.GetHostname()), machine.GetIp() == c.agentIP()
}

func (c *Cluster) setSchedule(schedule *pb.MaintenanceSchedule) error {
	windows := map[string]*pb.Unavailability{}
	for _, window := range schedule.Windows {
		if len(window.MachineIds) == 0 || window.Unavailability.GetDuration().GetNanoseconds() < 0 {
			return wire.Invalid("A maintenance window needs machines, and a duration that is not negative")
		}
		for _, machine := range window.MachineIds {
			if host, matches := c.hostOf(machine); matches && windows[host] != nil {
				return wire.Invalid("Machine '%s' appears more than once in the schedule", host)
			} else if matches {
				windows[host] = window.Unavailability
			}
		}
	}
	c.schedule, c.windows = schedule, windows
	for _, a := range c.agents {
		c.rescindAll(a)
		c.dropFilters(a, func(*filter) bool { return true })
		clear(a.answers)
		a.window = windows[strings.ToLower(a.spec.Host)]
	}
	c.allocateAll()
	return nil
}

func (c *Cluster) startMaintenance(machines []*pb.MachineID) error {
	for _, machine := range machines {
		if host, matches := c.hostOf(machine); !matches || c.windows[host] == nil {
			return wire.Invalid("Machine '%s' is not part of a maintenance schedule", host)
		}
	}
	for _, machine := range machines {
		host, _ := c.hostOf(machine)
		c.machinesDown[host] = true
	}
	var err error
	for _, a := range c.agents {
		if a.standing == registered && c.machinesDown[strings.ToLower(a.spec.Host)] {
			err = errors.Join(err, c.removeAgent(a, "Operator initiated 'Machine DOWN'"))
		}
	}
	return err
}

func (c *Cluster) stopMaintenance(machines []*pb.MachineID) error {
	up := map[string]bool{}
	for _, machine := range machines {
		host, matches := c.hostOf(machine)
		if !matches || !c.machinesDown[host] {
			return wire.Invalid("Machine '%s' is not in DOWN mode and cannot be brought up", host)
		}
		up[host] = true
	}
	maps.DeleteFunc(c.machinesDown, func(host string, _ bool) bool { return up[host] })
	return c.setSchedule(c.scheduleWithout(up))
}

func (c *Cluster) scheduleWithout(hosts map[string]bool) *pb.MaintenanceSchedule {
	rest := &pb.MaintenanceSchedule{}
	for _, window := range c.schedule.Windows {
		machines := slices.DeleteFunc(slices.Clone(window.MachineIds), func(machine *pb.MachineID) bool {
			host, _ := c.hostOf(machine)
			return hosts[host]
		})
		if len(machines) > 0 {
			rest.Windows = append(rest.Windows, &pb.MaintenanceWindow{MachineIds: machines, Unavailability: window.Unavailability})
		}
	}
	return rest
}

func (c *Cluster) maintenanceStatus() *pb.MaintenanceStatus {
	status := &pb.MaintenanceStatus{}
	for _, a := range c.agents {
		if a.window == nil || a.standing != registered {
			continue
		}
		machine := &pb.MaintenanceStatus_DrainingMachine{Id: &pb.MachineID{Hostname: a.info.Hostname, Ip: new(c.agentIP())}}
		for f, answer := range a.answers {
			machine.Statuses = append(machine.Statuses, &pb.InverseOfferStatus{Status: &answer, FrameworkId: f.info.Id})
		}
		status.DrainingMachines = append(status.DrainingMachines, machine)
	}
	return status
}

// makeInverseOffers asks every framework that holds resources, in tasks or offers, of an agent with a window. One that
// has left the agent and suppresses offers is never asked again, so its last answer stands.
func (c *Cluster) makeInverseOffers(agents []*agent) {
	for _, a := range agents {
		if a.window == nil || !a.active() {
			continue
		}
		for _, o := range a.offers {
			c.makeInverseOffer(a, o.framework)
		}
		for t := range a.tasks {
			if !t.freed {
				c.makeInverseOffer(a, t.framework)
			}
		}
	}
}

func (c *Cluster) makeInverseOffer(a *agent, f *framework) {
	if f.stream == nil || slices.ContainsFunc(a.inverseOffers, func(o *inverseOffer) bool { return o.framework == f }) {
		return
	}
	o := &inverseOffer{id: c.newID("O"), framework: f, agent: a}
	a.inverseOffers, f.inverseOffers[o.id] = append(a.inverseOffers, o), o
	f.send(&pb.SchedulerEvent{Type: pb.SchedulerEvent_INVERSE_OFFERS.Enum(), InverseOffers: &pb.SchedulerEvent_InverseOffers{
		InverseOffers: []*pb.InverseOffer{{
			Id: &pb.OfferID{Value: &o.id}, FrameworkId: f.info.Id, AgentId: a.info.Id, Url: a.url, Unavailability: a.window,
		}},
	}})
}

func (c *Cluster) answerInverseOffers(f *framework, ids []*pb.OfferID, filters *pb.Filters, answer pb.InverseOfferStatus_Status) {
	for _, id := range ids {
		if o := f.inverseOffers[id.GetValue()]; o != nil && o.filter == nil {
			o.agent.answers[f] = answer
			o.filter = c.agenda.after(refusalTime(filters), func() { c.forgetInverseOffer(o) })
		}
	}
}

func (c *Cluster) forgetInverseOffer(o *inverseOffer) {
	c.agenda.cancel(o.filter)
	delete(o.framework.inverseOffers, o.id)
	o.agent.inverseOffers = slices.DeleteFunc(o.agent.inverseOffers, func(other *inverseOffer) bool { return other == o })
	c.touch(o.agent)
}

func (c *Cluster) rescindInverseOffers(a *agent) {
	for len(a.inverseOffers) > 0 {
		o := a.inverseOffers[0]
		if c.forgetInverseOffer(o); o.filter == nil {
			o.framework.send(&pb.SchedulerEvent{
				Type:                pb.SchedulerEvent_RESCIND_INVERSE_OFFER.Enum(),
				RescindInverseOffer: &pb.SchedulerEvent_RescindInverseOffer{InverseOfferId: &pb.OfferID{Value: &o.id}},
			})
		}
	}
}

func (c *Cluster) deactivate(a *agent) error {
	a.deactivated = true
	c.rescindAll(a)
	return nil
}

func (c *Cluster) reactivate(a *agent) error {
	if !a.deactivated || a.drain.GetState() == pb.DrainState_DRAINING {
		return wire.Invalid("Agent is not deactivated, or is still draining")
	}
	a.deactivated, a.drain = false, nil
	c.touch(a)
	return nil
}

func (c *Cluster) drain(a *agent, config *pb.DrainConfig) error {
	if a.window != nil {
		return wire.Invalid("Agent is part of a maintenance schedule, which cannot be combined with draining")
	}
	a.drain = &pb.DrainInfo{State: pb.DrainState_DRAINING.Enum(), Config: config}
	err := c.deactivate(a)
	c.continueDrain(a)
	return err
}

func (c *Cluster) continueDrain(a *agent) {
	if a.drain == nil || !a.linked() {
		return
	}
	for t := range a.tasks {
		c.kill(t, killed, nil)
	}
	c.checkDrained(a)
}

func (c *Cluster) checkDrained(a *agent) {
	if a.drain.GetState() != pb.DrainState_DRAINING || len(a.tasks) > 0 {
		return
	}
	a.drain = &pb.DrainInfo{State: pb.DrainState_DRAINED.Enum(), Config: a.drain.Config}
	if a.drain.Config.GetMarkGone() {
		if err := c.markGone(a); err != nil {
			c.config.Logger.Error("cannot record that a drained agent is gone", "host", a.spec.Host, "error", err)
		}
	}
}
