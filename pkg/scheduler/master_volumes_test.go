package scheduler_test

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func unreservedNeed(task *state.Task) resource.Amounts {
	if task.Reservation != 0 {
		return resource.Amounts{}
	}
	return task.Need
}

func (m *master) userOf(id state.ReservationID) *process {
	for _, p := range m.processes {
		if p.task.ReservationID() == id {
			return p
		}
	}
	return nil
}

func (m *master) free(a *machine) (free resource.Amounts, disks resource.Disks, idle []state.Reserved) {
	free, disks = a.Total.Minus(a.used), a.Disks
	for _, r := range a.reserved {
		amounts, taken := r.Footprint()
		free, disks = free.Minus(amounts), disks.Minus(taken...)
		if user := m.userOf(r.ID); user != nil {
			r.Amounts, r.Volumes = r.Amounts.Minus(user.stage.WithExecutor(user.task.Need)), nil
		}
		if r.Volumes != nil || r.Amounts != (resource.Amounts{}) {
			idle = append(idle, r)
		}
	}
	return free, disks, idle
}

func (m *master) allocated(a *machine) resource.Amounts {
	sum := a.used
	for _, r := range a.reserved {
		if m.userOf(r.ID) != nil {
			sum = sum.Plus(r.Amounts)
		}
	}
	return sum
}

// reserve carries out the operations before a launch, and reports whether the task then has what it needs.
func (m *master) reserve(on *machine, use *placement.Reserving) bool {
	i := slices.IndexFunc(on.reserved, func(r state.Reserved) bool { return r.ID == use.ID })
	if free, _, _ := m.free(on); !free.Covers(use.Reserve) || use.Create != (i < 0) {
		panic("the launch asks for what its offer does not hold")
	}
	if m.refuse == "reserve" && use.Reserve != (resource.Amounts{}) {
		return false
	}
	if !use.Create {
		on.reserved[i].Amounts = on.reserved[i].Amounts.Plus(use.Reserve)
		return true
	}
	made := use.Reserved
	if m.refuse == "create" {
		made.Amounts, _ = made.Footprint()
		made.Volumes = nil
	}
	on.reserved = append(on.reserved, made)
	return m.refuse != "create"
}

func (m *master) release(call protocol.Release) {
	on := m.agent(call.Agent)
	if on.offered = false; m.refuse == "release" {
		return
	}
	for _, given := range call.Reserved {
		i := slices.IndexFunc(on.reserved, func(r state.Reserved) bool { return r.ID == given.ID })
		r := &on.reserved[i]
		r.Amounts, r.Volumes = r.Amounts.Minus(given.Amounts), slices.DeleteFunc(slices.Clone(r.Volumes), func(v state.Volume) bool { return slices.Contains(given.Volumes, v) })
		if len(r.Volumes) == 0 && r.Amounts == (resource.Amounts{}) {
			on.reserved = slices.Delete(on.reserved, i, i+1)
		}
	}
}

// volumes lists the IDs of the volumes on all agents.
func (m *master) volumes() (ids []string) {
	for _, a := range m.agents {
		for _, r := range a.reserved {
			for _, v := range r.Volumes {
				ids = append(ids, r.ID.Volume(v.Name))
			}
		}
	}
	slices.Sort(ids)
	return ids
}

func (m *master) reservedCPUs() (sum resource.Milli) {
	for _, a := range m.agents {
		for _, r := range a.reserved {
			sum += r.Amounts.CPUs
		}
	}
	return sum
}

// startSidecars starts each sidecar as start does a task, for the commands "mute" and "hang".
func (m *master) startSidecars(p *process) {
	for _, c := range p.stage.Sidecars {
		if m.sidecars[p.task.ID.Member(c.Name)] = p.on.ID; c.Command == "hang" {
			continue
		} else if c.Health != nil && c.Command != "mute" {
			m.reportSidecar(p.task.ID.Member(c.Name), state.Healthy)
		} else {
			m.reportSidecar(p.task.ID.Member(c.Name), state.Unchecked)
		}
	}
}

func (m *master) reportSidecar(id string, health state.Health) {
	m.emit(&protocol.Update{Task: id, Agent: m.sidecars[id], Phase: protocol.Running, Health: health, UUID: m.uuid()})
}

func (m *master) exitSidecar(id string, phase protocol.Phase) {
	m.emit(&protocol.Update{Task: id, Agent: m.sidecars[id], Phase: phase, Message: "its process ended", UUID: m.uuid()})
	delete(m.sidecars, id)
}
