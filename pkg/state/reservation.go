package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// ReservationID names what Mesos keeps for one instance. It has the job's name and not its key, because data outlives a deleted job.
type ReservationID struct {
	Job      string `json:"job"`
	Instance int32  `json:"instance"`
	UID      uint32 `json:"uid"` // never zero
}

// String gives JOB.INSTANCE.UID, which labels the reservation in Mesos.
func (id ReservationID) String() string {
	return fmt.Sprintf("%s.%d.%08x", id.Job, id.Instance, id.UID)
}

// Volume gives JOB.INSTANCE.UID.NAME, which is a volume's ID for users and its persistence ID in Mesos.
func (id ReservationID) Volume(name string) string { return id.String() + "." + name }

// Compare orders IDs by job and instance.
func (id ReservationID) Compare(o ReservationID) int {
	return cmp.Or(strings.Compare(id.Job, o.Job), cmp.Compare(id.Instance, o.Instance), cmp.Compare(id.UID, o.UID))
}

// ParseReservationID is the inverse of String.
func ParseReservationID(text string) (ReservationID, error) {
	rest, uidText := cutLast(text, '.')
	name, instanceText := cutLast(rest, '.')
	uid, _ := strconv.ParseUint(uidText, 16, 32)
	instance, _ := strconv.ParseUint(instanceText, 10, 31)
	if id := (ReservationID{name, int32(instance), uint32(uid)}); name != "" && uid != 0 && id.String() == text {
		return id, nil
	}
	return ReservationID{}, fmt.Errorf("%.300q is not the ID of a reservation", text)
}

// ParseVolumeID is the inverse of Volume.
func ParseVolumeID(text string) (_ ReservationID, name string, _ error) {
	rest, name := cutLast(text, '.')
	id, err := ParseReservationID(rest)
	if err != nil || name == "" {
		return id, "", fmt.Errorf("%.300q is not the ID of a volume", text)
	}
	return id, name, nil
}

// Volume is a persistent volume. Without a name, it is reserved space of a PATH or MOUNT disk that holds none.
type Volume struct {
	Name string `json:"name,omitempty"`
	resource.DiskSpace
}

// Reserved is resources that carry one reservation's labels in Mesos: all of them, or those in an offer.
type Reserved struct {
	ID        ReservationID `json:"id"`
	Role      string        `json:"role"`
	Principal string        `json:"principal,omitempty"`
	// Label is when the reservation was made, as its label in Mesos says. Unlike other times it is never moved.
	Label Time `json:"label"`
	// Amounts leaves out the volumes.
	Amounts resource.Amounts `json:"amounts,omitzero"`
	Volumes []Volume         `json:"volumes,omitempty"` // by name
}

// Named returns the volumes that can hold data.
func (r *Reserved) Named() []Volume {
	return slices.DeleteFunc(slices.Clone(r.Volumes), func(v Volume) bool { return v.Name == "" })
}

// HasAll reports whether each of these volumes is there.
func (r *Reserved) HasAll(volumes []Volume) bool {
	return !slices.ContainsFunc(volumes, func(v Volume) bool { return !slices.Contains(r.Volumes, v) })
}

// Footprint returns what is taken of an agent's ordinary resources, and of its PATH and MOUNT disks.
func (r *Reserved) Footprint() (amounts resource.Amounts, disks []resource.DiskSpace) {
	amounts = r.Amounts
	for _, v := range r.Volumes {
		if v.Kind == resource.RootDisk {
			amounts.Disk += v.Size
		} else {
			disks = append(disks, v.DiskSpace)
		}
	}
	return amounts, disks
}

// ReservationPhase says what a reservation is for.
type ReservationPhase string

// The phases. An instance has at most one reservation that is Current.
const (
	Current    ReservationPhase = "current"
	Abandoned  ReservationPhase = "abandoned" // its instance has started anew elsewhere, and the data is kept
	Destroying ReservationPhase = "destroying"
	// Destroyed is remembered for a while, because an agent that restarts can bring back what the master had removed.
	Destroyed ReservationPhase = "destroyed"
)

// Reservation is an instance's persistent volumes, with the resources that are kept for its task. It is stored before Mesos hears of it.
// Berth destroys only the Volumes of one that is Destroying, and only an operator brings that about for a record that has any.
type Reservation struct {
	Reserved
	Agent string `json:"agent"`
	Host  string `json:"host"`
	Rack  string `json:"rack"`

	Phase ReservationPhase `json:"phase"`
	Since Time             `json:"since"` // of Phase
	// Wanted is what Amounts should be. Any more is given back.
	Wanted resource.Amounts `json:"wanted,omitzero"`
	// Confirmed is set once the volumes may hold data. Until then they may never have been made, whatever the master offers.
	Confirmed bool `json:"confirmed,omitempty"`
	// Forfeit is set by a decommission that abandons volumes, for the instances that it covers at that moment. See Reader.Forfeited.
	Forfeit bool `json:"forfeit,omitempty"`
	// Missing is set while the agent is registered, and lacks a confirmed volume.
	Missing bool `json:"missing,omitempty"`
}

// In returns a copy that is in another phase. Only a current reservation keeps anything beside its volumes.
func (r *Reservation) In(phase ReservationPhase, now Time) *Reservation {
	next := *r
	if next.Phase, next.Since, next.Wanted, next.Forfeit = phase, now, (resource.Amounts{}), false; phase == Current {
		next.Wanted = r.Amounts
	}
	return &next
}

// Kept reports whether the reservation has volumes that nobody has asked to destroy. It accepts nil.
func (r *Reservation) Kept() bool { return r != nil && (r.Phase == Current || r.Phase == Abandoned) }

func (r *Reservation) storeKey() string { return "reservation/" + r.ID.String() }

func (r *Reservation) putInto(s *State) {
	r.deleteFrom(s)
	s.reservations.Set(r)
	s.reservedOn.Set(r)
}

func (r *Reservation) deleteFrom(s *State) {
	if old, had := s.reservations.Delete(r); had {
		s.reservedOn.Delete(old)
	}
}

func reservationWith(id ReservationID) *Reservation { return &Reservation{Reserved: Reserved{ID: id}} }

// HasReservations reports whether there is any.
func (s *Reader) HasReservations() bool { return s.reservations.Len() > 0 }

// Reservation returns one reservation, or nil.
func (s *Reader) Reservation(id ReservationID) *Reservation {
	return s.reservations.find(reservationWith(id))
}

// ReservationOf returns the reservation that a task uses or waits for, or nil.
func (s *Reader) ReservationOf(t *Task) *Reservation {
	if t.Reservation == 0 {
		return nil
	}
	return s.Reservation(t.ReservationID())
}

// Reservations yields the reservations by ID, from first on.
func (s *Reader) Reservations(first ReservationID) iter.Seq[*Reservation] {
	return s.reservations.span(reservationWith(first), func(*Reservation) bool { return true })
}

// JobReservations yields the reservations of the jobs that have had a name.
func (s *Reader) JobReservations(name string) iter.Seq[*Reservation] {
	return s.reservations.span(reservationWith(ReservationID{Job: name}), func(r *Reservation) bool { return r.ID.Job == name })
}

// CurrentReservation returns the reservation that an instance starts on, or nil.
func (s *Reader) CurrentReservation(name string, instance int32) *Reservation {
	for r := range s.Reservations(ReservationID{Job: name, Instance: instance}) {
		if r.ID.Job != name || r.ID.Instance != instance {
			break
		} else if r.Phase == Current {
			return r
		}
	}
	return nil
}

// AgentReservations yields the reservations on an agent.
func (s *Reader) AgentReservations(agent string) iter.Seq[*Reservation] {
	if !s.HasReservations() {
		return func(func(*Reservation) bool) {}
	}
	return s.reservedOn.span(&Reservation{Agent: agent}, func(r *Reservation) bool { return r.Agent == agent })
}

// Forfeited reports whether a reservation's instance is to start empty elsewhere: an operator has given it up, and that drain still holds.
func (s *Reader) Forfeited(r *Reservation) bool {
	return r.Forfeit && s.VolumePolicy(r.Host, r.Rack) == AbandonVolumes
}

// UserOf returns the placed task that uses a reservation, or nil.
func (s *Reader) UserOf(r *Reservation) *Task {
	for task := range s.AgentTasks(r.Agent) {
		if task.ReservationID() == r.ID {
			return task
		}
	}
	return nil
}
