package view

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/natural"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// storedVolume is one named volume of a reservation.
type storedVolume struct {
	*state.Reservation
	volume state.Volume
}

func (s storedVolume) id() string { return s.ID.Volume(s.volume.Name) }

func byVolumeID(a, b storedVolume) int {
	return cmp.Or(natural.Compare(a.ID.Job, b.ID.Job), a.ID.Compare(b.ID), strings.Compare(a.volume.Name, b.volume.Name))
}

// Volumes lists persistent volumes by job, in natural order, instance and name. Those of deleted jobs are among them.
func (v View) Volumes(q v1.VolumeQuery) (v1.List[v1.Volume], error) {
	after := storedVolume{Reservation: &state.Reservation{}}
	if q.After != "" {
		var err error
		if after.ID, after.volume.Name, err = state.ParseVolumeID(q.After); err != nil {
			return v1.List[v1.Volume]{}, badCursor(q.After)
		}
	}
	q.Job, q.Rack = v.jobNamed(q.Job), v.rackNamed(q.Rack)
	if err := v.requireFilter(q.Job); err != nil {
		return v1.List[v1.Volume]{}, err
	}
	host, agent := v.hostOf(q.Host)
	found := search(q.Search)
	selected := where(volumesOf(v.reservations(q.Job)), func(s storedVolume) bool {
		return matches(host, s.Host) && matches(agent, s.Agent) && matches(q.Rack, s.Rack) && byVolumeID(s, after) > 0 &&
			(q.Search == "" || found(s.id())) && (q.State == "" || q.State == v.volumeState(s.Reservation))
	})
	page, next := paged(pagedInOrder(selected, byVolumeID, q.Limit), q.Limit, storedVolume.id)
	return v1.List[v1.Volume]{Items: convert(page, v.volume), Next: next}, nil
}

// reservations yields the token's reservations that have volumes which are not destroyed: those of one job, or all if the name is empty.
func (v View) reservations(job string) iter.Seq[*state.Reservation] {
	return func(yield func(*state.Reservation) bool) {
		for r := range v.State.Reservations(state.ReservationID{Job: cmp.Or(job, v.Token.Prefix)}) {
			if !matches(job, r.ID.Job) || !v.Token.Covers(r.ID.Job) || r.Phase != state.Destroyed && len(r.Volumes) > 0 && !yield(r) {
				return
			}
		}
	}
}

func volumesOf(reservations iter.Seq[*state.Reservation]) iter.Seq[storedVolume] {
	return func(yield func(storedVolume) bool) {
		for r := range reservations {
			for _, volume := range r.Volumes {
				if volume.Name != "" && !yield(storedVolume{r, volume}) {
					return
				}
			}
		}
	}
}

// VolumeID parses the ID of a volume that the token may see, whether or not it exists.
func (v View) VolumeID(text string) (_ state.ReservationID, name string, _ error) {
	id, name, err := state.ParseVolumeID(text)
	if err != nil {
		return id, "", failure.NotFound.Errorf("%v: `berth volume list` shows them", err)
	}
	return id, name, v.Token.RequireJob(id.Job)
}

// Volume returns one volume. One that has been destroyed is found for as long as its record is kept.
func (v View) Volume(text string) (v1.Volume, error) {
	id, name, err := v.VolumeID(text)
	if err != nil {
		return v1.Volume{}, err
	}
	if r := v.State.Reservation(id); r != nil {
		if i := slices.IndexFunc(r.Volumes, func(volume state.Volume) bool { return volume.Name == name }); i >= 0 {
			return v.volume(storedVolume{r, r.Volumes[i]}), nil
		}
	}
	return v1.Volume{}, failure.NotFound.Errorf("there is no volume %q: `berth volume list` shows them", text)
}

func (v View) volume(s storedVolume) v1.Volume {
	item := v1.Volume{
		ID: s.id(), Job: s.ID.Job, Instance: int(s.ID.Instance), Name: s.volume.Name, Host: s.Host, Rack: s.Rack,
		Size: mebibytes(s.volume.Size), Disk: string(s.volume.Kind), State: v.volumeState(s.Reservation),
		Role: s.Role, Reserved: resources(s.Amounts), CreatedAt: instant(s.Label),
	}
	if item.Detail = volumeDetails[item.State]; item.State == v1.VolumeIdle {
		item.Detail = v.whyIdle(s.Reservation)
	} else if item.State == v1.VolumeDestroying && v.hostLost(s.Reservation) {
		item.Detail = "its host is lost, so the data is deleted only if that returns"
	}
	if task := v.State.UserOf(s.Reservation); task != nil {
		item.Task = task.ID.String()
	}
	item.Siblings = slices.DeleteFunc(volumeIDs(s.Reservation), func(id string) bool { return id == item.ID })
	return item
}

func volumeIDs(r *state.Reservation) []string {
	return convert(r.Named(), func(volume state.Volume) string { return r.ID.Volume(volume.Name) })
}

func mebibytes(size resource.Milli) float64 { return float64(size) / float64(resource.Unit) }

func (v View) hostLost(r *state.Reservation) bool {
	agent := v.State.Agent(r.Agent)
	return agent == nil || agent.Liveness != state.Alive
}

func (v View) volumeState(r *state.Reservation) v1.VolumeState {
	switch agent := v.State.Agent(r.Agent); {
	case r.Phase == state.Destroyed && (agent == nil || agent.Liveness == state.Gone && agent.Since <= r.Since):
		return v1.VolumeWrittenOff
	case r.Phase == state.Destroyed:
		return v1.VolumeDestroyed
	case r.Phase == state.Destroying:
		return v1.VolumeDestroying
	case r.Missing && !v.hostLost(r):
		return v1.VolumeMissing
	case r.Phase == state.Abandoned:
		return v1.VolumeAbandoned
	case v.hostLost(r):
		return v1.VolumeHostLost
	case !r.Confirmed:
		return v1.VolumeCreating
	case v.State.UserOf(r) != nil:
		return v1.VolumeInUse
	}
	return v1.VolumeIdle
}

var volumeDetails = map[v1.VolumeState]string{
	v1.VolumeCreating:   "Mesos has yet to confirm it",
	v1.VolumeAbandoned:  "its instance has started anew elsewhere",
	v1.VolumeHostLost:   "Mesos has lost its host",
	v1.VolumeMissing:    "its host is registered, and no longer has it",
	v1.VolumeDestroying: "Mesos has yet to delete it",
	v1.VolumeWrittenOff: "its host is gone, and the data may still be on that host's disk",
}

func (v View) whyIdle(r *state.Reservation) string {
	switch j := v.State.Job(r.ID.Job); {
	case j == nil:
		return "its job is deleted"
	case j.Stopped:
		return "its job is stopped"
	case r.ID.Instance >= j.Instances:
		return "its job is scaled down"
	case v.State.Governing(r.Host, r.Rack) != nil:
		return "its instance waits until the host is activated"
	}
	return "its instance is waiting to start"
}

// Destroyable reports whether a volume is kept, and the leader would agree to destroy it.
func (v View) Destroyable(text string) bool {
	id, _, _ := state.ParseVolumeID(text)
	r := v.State.Reservation(id)
	return r.Kept() && scheduler.CheckDestroy(&v.State.Reader, r) == nil
}

// KeptVolumes counts the current volumes of a job's instances from the first on.
func (v View) KeptVolumes(job string, first int) (n int) {
	for r := range v.reservations(job) {
		if r.Phase == state.Current && int(r.ID.Instance) >= first {
			n += len(r.Named())
		}
	}
	return n
}

// VolumeCounts tallies the token's volumes by state. It has every state that a list can show.
func (v View) VolumeCounts() map[string]int {
	counts := map[string]int{}
	for _, listed := range v1.ListedVolumeStates() {
		counts[string(listed)] = 0
	}
	for r := range v.reservations("") {
		counts[string(v.volumeState(r))] += len(r.Named())
	}
	return counts
}

// reservedOn returns what reservations hold on an agent, beyond what its tasks count for.
func (v View) reservedOn(a *state.Agent) (held resource.Amounts) {
	for r := range where(v.State.AgentReservations(a.ID), func(r *state.Reservation) bool { return r.Phase != state.Destroyed && !r.Missing }) {
		whole, _ := r.Footprint()
		if v.State.UserOf(r) != nil {
			whole = whole.Minus(r.Amounts)
		}
		held = held.Plus(whole)
	}
	return held
}

// usedOn returns what Berth's tasks and reservations hold on an agent.
func (v View) usedOn(a *state.Agent) resource.Amounts {
	return v.State.Usage(a.ID).Total.Plus(v.reservedOn(a))
}

// usedIn is usedOn for a rack's live agents.
func (v View) usedIn(rack *state.Rack) resource.Amounts {
	used := rack.Used
	for _, a := range rack.Agents {
		if a.Liveness == state.Alive {
			used = used.Plus(v.reservedOn(a))
		}
	}
	return used
}
