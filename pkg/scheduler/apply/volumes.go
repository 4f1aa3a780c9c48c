package apply

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// SetPrincipal names the principal under which new reservations are made.
func (a *Applier) SetPrincipal(principal string) { a.principal = principal }

// storeReservation adds to a launch's group the reservation that the launch makes or adjusts, and returns its UID.
func (a *Applier) storeReservation(assigned *placement.Assignment, agent *state.Agent) uint32 {
	use, need := assigned.Reserving, assigned.Stage.WithExecutor(assigned.Task.Need)
	next := state.Reservation{Agent: agent.ID, Host: agent.Host, Rack: agent.Rack, Phase: state.Current, Since: a.now}
	if !use.Create {
		if next = *a.state.Reservation(use.ID); next.Amounts == use.Amounts && next.Wanted.Covers(need) {
			return use.ID.UID
		}
	} else {
		for use.Principal, use.Label = a.principal, a.now; use.ID.UID == 0 || a.state.Reservation(use.ID) != nil; {
			use.ID.UID = a.NewUUID().ID()
		}
		// A task is free of its instance's volumes only if the operator has asked for that.
		if old := a.state.CurrentReservation(use.ID.Job, use.ID.Instance); old != nil {
			a.change(state.Change{Record: old.In(state.Abandoned, a.now)})
			a.log(&state.Event{
				Type: "volume.abandoned", Job: old.ID.Job, Host: old.Host, Rack: old.Rack,
				Message: fmt.Sprintf("instance %d starts empty on %s, and its volumes on %s are kept", old.ID.Instance, agent.Host, old.Host),
			})
		}
	}
	next.Reserved, next.Wanted = use.Reserved, next.Wanted.Max(need)
	a.change(state.Change{Record: &next})
	return use.ID.UID
}

func (a *Applier) changeReservation(now *state.Reservation, c state.Change) (old *state.Reservation) {
	old = a.state.Reservation(now.ID)
	if a.write(c); old != nil {
		a.placer.UsageChanged(old.Agent)
		a.RoomChanged()
	}
	a.placer.UsageChanged(now.Agent)
	if j := a.state.Job(now.ID.Job); j != nil && a.damaged[j.Key] != nil {
		// The master's list has taken the place of a damaged record.
		a.damaged = a.state.DamagedJobs()
		a.unloaded.Set(j.Key, 0)
	}
	a.replanOwner(now)
	return old
}

func (a *Applier) replanOwner(r *state.Reservation) {
	if j := a.state.Job(r.ID.Job); j != nil && !j.Kind.Finishes() {
		a.replan(state.Slot{StageKey: state.StageKey{Job: j.Key}, Instance: r.ID.Instance})
	}
}
