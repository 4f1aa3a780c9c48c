package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/machines"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// MaxDestroyed is the most volumes in one command, so that it fits one commit.
const MaxDestroyed = 200

// checkVolumes refuses a spec whose persistent volumes Berth could not reserve, or that would part a job from its data. v is nil for a new job.
func (r request) checkVolumes(v *plan.View, spec *job.Spec) *Refusal {
	wanted, config := spec.PersistentVolumes(), &r.core.config
	sameDisk := func(a, b job.Volume) bool { return a.Name == b.Name && a.Size == b.Size && a.Disk == b.Disk }
	switch {
	case v != nil && !slices.EqualFunc(wanted, v.Current.Spec.PersistentVolumes(), sameDisk):
		return refuse(Conflict, "volumes: %s has %s, and the name, size and disk of persistent volumes cannot change: "+
			"submit a job under another name, and copy the data", spec.Name, describeVolumes(v.Current.Spec.PersistentVolumes()))
	case wanted == nil:
	case config.Principal == "":
		return refuse(BadInput, "volumes: persistent volumes are reserved under a principal, and Berth has none: start every replica with --mesos-principal")
	case !slices.ContainsFunc(config.Roles, func(role string) bool { return role != "*" }):
		return refuse(BadInput, "volumes: persistent volumes are reserved for a role, and Berth has only *: start every replica with --roles, such as --roles berth")
	}
	for kept := range r.core.state.JobReservations(spec.Name) {
		switch {
		case kept.Phase != state.Current:
		case !slices.EqualFunc(wanted, kept.Volumes, holds):
			return refuse(Conflict, "volumes: an earlier job called %s has left data in other volumes than these, such as %s: "+
				"give the job the same volumes, use another name, or destroy those that `berth volume list %[1]s` shows", spec.Name, kept.ID.Volume(kept.Volumes[0].Name))
		case spec.Role != "" && spec.Role != kept.Role:
			return refuse(Conflict, "role: the volumes of %s are reserved for the role %s, and cannot move to another", spec.Name, kept.Role)
		}
	}
	return nil
}

// holds reports whether a volume is what a spec asks for. One on a MOUNT disk has all of that disk.
func holds(wanted job.Volume, v state.Volume) bool {
	size := resource.Milli(wanted.Size)
	return wanted.Name == v.Name && wanted.Disk == v.Kind && (v.Size == size || v.Size > size && v.Kind == resource.MountDisk)
}

func describeVolumes(volumes []job.Volume) string {
	if volumes == nil {
		return "no persistent volume"
	}
	var each []string
	for _, v := range volumes {
		each = append(each, fmt.Sprintf("%s of %s on a %s disk", v.Name, v.Size, v.Disk))
	}
	return strings.Join(each, " and ")
}

// forfeitVolumes has a decommission that abandons volumes give up those of the instances that are wanted now, and any other
// policy take that back. Idle volumes are left out, or a later start would find every instance empty at once.
// Its remark names what no list of moving tasks shows.
func (r request) forfeitVolumes(res *result, target state.Target) (remark string) {
	s := r.core.state
	var down, spared []string
	for agent := range s.AgentsOf(target) {
		own := s.Intent(state.Target{Scope: state.HostScope, Name: agent.Host})
		overruled := target.Scope == state.RackScope && own.Drains() && own.Volumes != ""
		for kept := range s.AgentReservations(agent.ID) {
			if kept.Phase != state.Current || overruled && own.Volumes == state.AbandonVolumes {
				continue
			}
			j, next, name := s.Job(kept.ID.Job), *kept, fmt.Sprintf("%s #%d", kept.ID.Job, kept.ID.Instance)
			switch abandons := r.Machine.Volumes == state.AbandonVolumes; {
			case !abandons:
				next.Forfeit = false
			case overruled || j == nil || j.Stopped || kept.ID.Instance >= j.Instances:
				next.Forfeit, spared = false, append(spared, name)
			case s.UserOf(kept) == nil:
				next.Forfeit, down = true, append(down, name)
			default:
				next.Forfeit = true
			}
			if next.Forfeit != kept.Forfeit {
				res.Put(&next)
				res.Changed = true
			}
		}
	}
	var remarks []string
	if down != nil {
		remarks = append(remarks, fmt.Sprintf("%s on empty volumes at once, such as %s", plural.Of(len(down), "instance that is down starts", "instances that are down start"), down[0]))
	}
	if spared != nil {
		remarks = append(remarks, fmt.Sprintf("the volumes of %s, such as %s, are not abandoned, because they are idle or their host has its own choice: "+
			"such an instance waits for %s, unless you repeat this command once it is due to run", plural.Of(len(spared), "instance", "instances"), spared[0], target))
	}
	return strings.Join(remarks, "; ")
}

func (r request) destroyVolumes() (res result) {
	ids := r.Destroy.Volumes
	if len(ids) == 0 || len(ids) > MaxDestroyed {
		return refused(BadInput, "name between 1 and %d volumes, not %d", MaxDestroyed, len(ids))
	}
	seen := map[state.ReservationID]bool{}
	for _, id := range ids {
		reservation, refusal := r.destroyable(id)
		if refusal != nil {
			return result{refusal: refusal}
		} else if seen[reservation.ID] || !reservation.Kept() {
			continue
		}
		event := machines.VolumeEvent(reservation, "destroy", "are to be destroyed")
		event.Actor, event.Reason, seen[reservation.ID], res.Changed = r.Actor, r.Reason, true, true
		res.Put(reservation.In(state.Destroying, r.core.applier.Now()), event)
		if agent := r.core.state.Agent(reservation.Agent); res.Note == "" && (agent == nil || agent.Liveness != state.Alive) {
			res.remark("%s is lost, so its data is deleted only if it returns", reservation.Host)
		}
	}
	if !res.Changed {
		return needless("they are destroyed already, or being destroyed")
	}
	return res
}

// destroyable returns the reservation of a volume, if the command may destroy that.
func (r request) destroyable(volume string) (*state.Reservation, *Refusal) {
	id, name, _ := state.ParseVolumeID(volume)
	found := r.core.state.Reservation(id)
	if found == nil || !slices.ContainsFunc(found.Volumes, func(v state.Volume) bool { return v.Name == name }) {
		return nil, refuse(NotFound, "there is no volume %.200q: `berth volume list` shows them", volume)
	} else if !found.Kept() {
		return found, nil
	}
	for _, v := range found.Volumes {
		if !slices.Contains(r.Destroy.Volumes, id.Volume(v.Name)) {
			return nil, refuse(Conflict, "an instance's volumes are destroyed together: name %s too", id.Volume(v.Name))
		}
	}
	return found, CheckDestroy(r.core.state, found)
}

// CheckDestroy says why the volumes of a reservation that is kept cannot be destroyed now. The dashboard offers it only for the others.
func CheckDestroy(s *state.Reader, r *state.Reservation) *Refusal {
	volume := r.ID.Volume(r.Volumes[0].Name)
	if task := s.UserOf(r); task != nil && task.State != state.Unreachable {
		return refuse(Conflict, "%s is in use by task %s: stop, delete or scale down the job, and wait for that task to end", volume, task.ID)
	}
	if j := s.Job(r.ID.Job); j != nil && r.Phase == state.Current && !j.Stopped && r.ID.Instance < j.Instances && mayRestartOn(s, r) {
		return refuse(Conflict, "%s is about to be used by instance %d: stop, delete or scale down the job first", volume, r.ID.Instance)
	}
	return nil
}

// mayRestartOn reports whether an instance is only between two tasks. If its volumes cannot be used, destroying them is the way on.
func mayRestartOn(s *state.Reader, r *state.Reservation) bool {
	agent := s.Agent(r.Agent)
	return agent != nil && agent.Liveness == state.Alive && !r.Missing && s.Governing(r.Host, r.Rack) == nil
}
