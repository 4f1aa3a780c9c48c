package ledger

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// Reservation returns a valid resource's last reservation, in the newer format, or nil.
func Reservation(r *pb.Resource) *pb.Resource_ReservationInfo {
	if stack, _ := reservationsOf(r); len(stack) > 0 {
		return stack[len(stack)-1]
	}
	return nil
}

// Dynamic reports whether a valid resource's last reservation was made by an operation.
func Dynamic(r *pb.Resource) bool {
	return Reservation(r).GetType() == pb.Resource_ReservationInfo_DYNAMIC
}

// Unreserved returns a valid, reserved resource as it is without its last reservation.
func Unreserved(r *pb.Resource) *pb.Resource {
	r = proto.CloneOf(r)
	stack, _ := reservationsOf(r)
	r.Role, r.Reservation, r.Reservations = nil, nil, stack[:len(stack)-1]
	return r
}

// Bare returns a resource as it is without a persistent volume.
func Bare(r *pb.Resource) *pb.Resource {
	r = proto.CloneOf(r)
	if source := r.GetDisk().GetSource(); source != nil {
		r.Disk = &pb.Resource_DiskInfo{Source: source}
	} else {
		r.Disk = nil
	}
	return r
}

// Original returns a valid resource as it was before any operation.
func Original(r *pb.Resource) *pb.Resource {
	for r = Bare(r); Dynamic(r); {
		r = Unreserved(r)
	}
	return r
}

// Each applies one of the functions above to a list.
func Each(resources []*pb.Resource, convert func(*pb.Resource) *pb.Resource) []*pb.Resource {
	converted := make([]*pb.Resource, len(resources))
	for i, r := range resources {
		converted[i] = convert(r)
	}
	return converted
}

// canonical gives one form to the marks that Mesos takes for equal. Labels have no order, and a volume is the same
// wherever it is mounted and whoever has made it.
func canonical(marks *pb.Resource) *pb.Resource {
	marks = proto.CloneOf(marks)
	for _, reservation := range marks.Reservations {
		slices.SortFunc(reservation.GetLabels().GetLabels(), func(a, b *pb.Label) int {
			return cmp.Or(cmp.Compare(a.GetKey(), b.GetKey()), cmp.Compare(a.GetValue(), b.GetValue()))
		})
	}
	if persistence := marks.GetDisk().GetPersistence(); persistence != nil {
		persistence.Principal, marks.Disk.Volume = nil, &pb.Volume{ContainerPath: new("volume"), Mode: pb.Volume_RW.Enum()}
	}
	return marks
}
