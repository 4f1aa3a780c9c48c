package mesos

import (
	"strconv"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// reservation writes the resources of one of Berth's reservations. The master adds the role that they are allocated to.
type reservation struct {
	*state.Reserved
	stack []*pb.Resource_ReservationInfo
}

func (e *encoder) reservation(r *state.Reserved) reservation {
	return reservation{r, []*pb.Resource_ReservationInfo{{
		Type: pb.Resource_ReservationInfo_DYNAMIC.Enum(), Role: &r.Role, Principal: optional(r.Principal),
		Labels: labels(map[string]string{
			FrameworkLabel: e.framework.GetValue(), ReservationLabel: r.ID.String(), reservedAtLabel: strconv.FormatInt(int64(r.Label), 10),
		}),
	}}}
}

func (r reservation) scalar(kind resource.Kind, amount resource.Milli) *pb.Resource {
	return &pb.Resource{Name: new(string(kind)), Type: pb.Value_SCALAR.Enum(), Scalar: &pb.Value_Scalar{Value: new(units(amount))}, Reservations: r.stack}
}

func (r reservation) scalars(amounts resource.Amounts) (list []*pb.Resource) {
	for _, kind := range resource.Scalars {
		if amount := amounts.Of(kind); amount > 0 {
			list = append(list, r.scalar(kind, amount))
		}
	}
	return list
}

// space returns reserved disk that holds no volume.
func (r reservation) space(space resource.DiskSpace) *pb.Resource {
	disk := r.scalar(resource.Disk, space.Size)
	switch space.Kind {
	case resource.PathDisk:
		disk.Disk = &pb.Resource_DiskInfo{Source: &pb.Resource_DiskInfo_Source{
			Type: pb.Resource_DiskInfo_Source_PATH.Enum(), Path: &pb.Resource_DiskInfo_Source_Path{Root: &space.Root},
		}}
	case resource.MountDisk:
		disk.Disk = &pb.Resource_DiskInfo{Source: &pb.Resource_DiskInfo_Source{
			Type: pb.Resource_DiskInfo_Source_MOUNT.Enum(), Mount: &pb.Resource_DiskInfo_Source_Mount{Root: &space.Root},
		}}
	case resource.RootDisk:
	}
	return disk
}

// withSpaces returns some amounts, followed by the space of each volume.
func (r reservation) withSpaces(amounts resource.Amounts) []*pb.Resource {
	list := r.scalars(amounts)
	for _, v := range r.Volumes {
		list = append(list, r.space(v.DiskSpace))
	}
	return list
}

// volume returns a volume that appears in the sandbox under a name. Mesos ignores that name and the mode when it
// compares volumes, so each launch may choose them anew.
func (r reservation) volume(v state.Volume, inSandbox string, readOnly bool) *pb.Resource {
	disk := r.space(v.DiskSpace)
	disk.Disk = &pb.Resource_DiskInfo{
		Source:      disk.GetDisk().GetSource(),
		Persistence: &pb.Resource_DiskInfo_Persistence{Id: new(r.ID.Volume(v.Name)), Principal: optional(r.Principal)},
		Volume:      &pb.Volume{ContainerPath: &inSandbox, Mode: mode(readOnly)},
	}
	return disk
}

// named returns the volumes as CREATE and DESTROY take them, which is never read-only.
func (r reservation) named() (list []*pb.Resource) {
	for _, v := range r.Named() {
		list = append(list, r.volume(v, v.Name, false))
	}
	return list
}

// prepare returns the operations that come before a launch. All new resources are in one RESERVE, which works or fails whole.
func (r reservation) prepare(use *placement.Reserving) (operations []*pb.Operation) {
	more := r.scalars(use.Reserve)
	if use.Create {
		more = r.withSpaces(use.Reserve)
	}
	if more != nil {
		operations = append(operations, &pb.Operation{Type: pb.Operation_RESERVE.Enum(), Reserve: &pb.Operation_Reserve{Resources: more}})
	}
	if use.Create {
		operations = append(operations, &pb.Operation{Type: pb.Operation_CREATE.Enum(), Create: &pb.Operation_Create{Volumes: r.named()}})
	}
	return operations
}

// release returns the operations that give all of it back.
func (r reservation) release() (operations []*pb.Operation) {
	if volumes := r.named(); volumes != nil {
		operations = append(operations, &pb.Operation{Type: pb.Operation_DESTROY.Enum(), Destroy: &pb.Operation_Destroy{Volumes: volumes}})
	}
	if all := r.withSpaces(r.Amounts); all != nil {
		operations = append(operations, unreserve(all))
	}
	return operations
}

func unreserve(resources []*pb.Resource) *pb.Operation {
	return &pb.Operation{Type: pb.Operation_UNRESERVE.Enum(), Unreserve: &pb.Operation_Unreserve{Resources: resources}}
}
