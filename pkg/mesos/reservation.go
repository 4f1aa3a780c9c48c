package mesos

import (
	"slices"
	"strconv"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// The labels of Berth's reservations. With the role and the principal they are all that a state.Reserved needs, so the
// resources can be written from the record, and the record read from the resources.
const (
	FrameworkLabel   = "berth.framework_id"
	ReservationLabel = "berth.reservation"
	reservedAtLabel  = "berth.reserved_at" // in Unix milliseconds
)

// instanceLabels mark what a scheduler keeps for one of its instances. A task on such resources would keep that instance down.
var instanceLabels = []string{FrameworkLabel, ReservationLabel, "marathon_framework_id", "marathon_task_id"}

func keptForInstance(r *pb.Resource) bool {
	return marksInstance(r.Reservation) || slices.ContainsFunc(r.Reservations, marksInstance)
}

func marksInstance(info *pb.Resource_ReservationInfo) bool {
	return slices.ContainsFunc(info.GetLabels().GetLabels(), func(l *pb.Label) bool { return slices.Contains(instanceLabels, l.GetKey()) })
}

// reservationOf names the framework's reservation that a resource belongs to, if there is one. It leaves Amounts and Volumes empty.
func reservationOf(r *pb.Resource, framework string) (_ state.Reserved, found bool) {
	if len(r.Reservations) != 1 || r.Shared != nil || r.Revocable != nil || r.ProviderId != nil {
		return state.Reserved{}, false
	}
	info := r.Reservations[0]
	list := info.GetLabels()
	if len(list.GetLabels()) != 3 || framework == "" || labelValue(list, FrameworkLabel) != framework {
		return state.Reserved{}, false
	}
	id, idErr := state.ParseReservationID(labelValue(list, ReservationLabel))
	at, atErr := strconv.ParseInt(labelValue(list, reservedAtLabel), 10, 64)
	return state.Reserved{ID: id, Role: info.GetRole(), Principal: info.GetPrincipal(), Label: state.Time(at)}, idErr == nil && atErr == nil
}

// readDisk takes only the disks that an agent was given with --resources. Those of a storage provider have more to them than a DiskSpace holds.
func readDisk(r *pb.Resource) (space resource.DiskSpace, usable bool) {
	source, size := r.GetDisk().GetSource(), r.GetScalar().GetValue()
	switch {
	case r.GetName() != string(resource.Disk) || !(size > 0) || r.ProviderId != nil || r.Revocable != nil || source.GetId()+source.GetProfile() != "":
		return space, false
	case source == nil:
		space.Kind = resource.RootDisk
	case source.GetType() == pb.Resource_DiskInfo_Source_PATH:
		space.Kind, space.Root = resource.PathDisk, source.GetPath().GetRoot()
	case source.GetType() == pb.Resource_DiskInfo_Source_MOUNT:
		space.Kind, space.Root = resource.MountDisk, source.GetMount().GetRoot()
	}
	space.Size = toMilli(size)
	return space, space.Kind != "" && space.Size > 0 && space.Root == validText(space.Root)
}

// holdings is what a list of resources has besides the parts that any task can use.
type holdings struct {
	disks    resource.Disks   // the unreserved PATH and MOUNT disks
	reserved []state.Reserved // the framework's
}

// add takes a resource that readPart found no use for.
func (h *holdings) add(r *pb.Resource, framework string) {
	own, isOwn := reservationOf(r, framework)
	space, isDisk := readDisk(r)
	persistence := r.GetDisk().GetPersistence()
	switch {
	case !isOwn:
		if isDisk && space.Kind != resource.RootDisk && persistence == nil && reservedFor(r) == anyRole {
			h.disks = h.disks.Plus(space)
		}
	case r.Disk == nil:
		if kind, value := resource.Kind(r.GetName()), r.GetScalar().GetValue(); value > 0 && slices.Contains(resource.Scalars[:], kind) {
			held := h.reservation(own)
			held.Amounts = held.Amounts.Plus(resource.Amounts{}.With(kind, toMilli(value)))
		}
	case isDisk:
		// A volume that somebody else has made in the reservation is not Berth's to use or to destroy.
		if id, name, err := state.ParseVolumeID(persistence.GetId()); persistence == nil || err == nil && id == own.ID {
			held := h.reservation(own)
			at, _ := slices.BinarySearchFunc(held.Volumes, name, func(v state.Volume, name string) int { return strings.Compare(v.Name, name) })
			held.Volumes = slices.Insert(held.Volumes, at, state.Volume{Name: name, DiskSpace: space})
		}
	}
}

func (h *holdings) reservation(own state.Reserved) *state.Reserved {
	i := slices.IndexFunc(h.reserved, func(r state.Reserved) bool { return r.ID == own.ID })
	if i < 0 {
		i, h.reserved = len(h.reserved), append(h.reserved, own)
	}
	return &h.reserved[i]
}
