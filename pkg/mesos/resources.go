package mesos

import (
	"fmt"
	"math"
	"slices"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
)

const (
	// maxScalar keeps a sum over a whole cluster inside an int64 of thousandths.
	maxScalar = 1e11
	// maxOrigins bounds the table of origins, which reservation labels could make endless.
	maxOrigins = 4096
)

var kinds = []resource.Kind{resource.CPUs, resource.Mem, resource.Disk, resource.GPUs, resource.Ports}

// readPart translates all of a resource but its Origin. Volumes, MOUNT and PATH disks, custom resources and what is
// reserved for one instance are not usable.
func readPart(r *pb.Resource) (part resource.Part, usable bool, err error) {
	known := slices.Index(kinds, resource.Kind(r.GetName()))
	if known < 0 || r.Disk != nil || r.Shared != nil || keptForInstance(r) {
		return part, false, nil
	}
	part = resource.Part{Kind: kinds[known], Reserved: reservedFor(r) != anyRole, Revocable: r.Revocable != nil}
	if part.Kind == resource.Ports {
		part.Ports, err = readPorts(r.GetRanges())
		return part, len(part.Ports) > 0, err
	}
	value := r.GetScalar().GetValue()
	if math.IsNaN(value) || value < 0 {
		return part, false, fmt.Errorf("the amount of %s is %v", part.Kind, value)
	}
	part.Amount = toMilli(value)
	return part, part.Amount > 0, nil
}

func toMilli(value float64) resource.Milli {
	return resource.Milli(math.Round(min(value, maxScalar) * float64(resource.Unit)))
}

// readPorts leaves out the numbers that are no ports, which an agent may be told to offer.
func readPorts(ranges *pb.Value_Ranges) (resource.PortSet, error) {
	ports := make(resource.PortSet, 0, len(ranges.GetRange()))
	for _, r := range ranges.GetRange() {
		if r.GetBegin() > r.GetEnd() {
			return nil, fmt.Errorf("the port range [%d-%d] runs backwards", r.GetBegin(), r.GetEnd())
		}
		if first, last := max(r.GetBegin(), 1), min(r.GetEnd(), math.MaxUint16); first <= last {
			ports = append(ports, resource.Range{First: uint16(first), Last: uint16(last)})
		}
	}
	return resource.NewPortSet(ports...), nil
}

// reservedFor returns the role that owns a resource, in either of the formats that Mesos has.
func reservedFor(r *pb.Resource) string {
	if n := len(r.Reservations); n > 0 {
		return r.Reservations[n-1].GetRole()
	}
	return r.GetRole()
}

// origins interns the Origin of parts: the encoded resource without its name and value.
type origins struct {
	known   map[string]string
	scratch []byte
}

var blankName, blankType = new(""), pb.Value_SCALAR.Enum()

// take returns the origin of r, and leaves r without its name and value.
func (o *origins) take(r *pb.Resource) (string, error) {
	r.Name, r.Type, r.Scalar, r.Ranges, r.Set = blankName, blankType, nil, nil, nil
	var err error
	if o.scratch, err = appendMessage(o.scratch[:0], r, r.SizeVT()); err != nil {
		return "", err
	}
	origin, ok := o.known[string(o.scratch)]
	if !ok {
		if o.known == nil || len(o.known) == maxOrigins {
			o.known = map[string]string{}
		}
		origin = string(o.scratch)
		o.known[origin] = origin
	}
	return origin, nil
}

type sizedMarshaler interface {
	MarshalToSizedBufferVT([]byte) (int, error)
}

func appendMessage(b []byte, m sizedMarshaler, size int) ([]byte, error) {
	start := len(b)
	b = slices.Grow(b, size)[:start+size]
	_, err := m.MarshalToSizedBufferVT(b[start:])
	return b, err
}

// scalarKey identifies a scalar part, so that like tasks can share its message.
type scalarKey struct {
	kind   resource.Kind
	amount resource.Milli
	origin string
}

// claims turns parts back into the resources of a launch.
type claims map[scalarKey]*pb.Resource

func (c claims) of(pool resource.Pool) ([]*pb.Resource, error) {
	resources := make([]*pb.Resource, len(pool))
	for i, part := range pool {
		key := scalarKey{part.Kind, part.Amount, part.Origin}
		if resources[i] = c[key]; resources[i] != nil {
			continue
		}
		var err error
		if resources[i], err = claim(part); err != nil {
			return nil, err
		}
		if part.Kind != resource.Ports {
			c[key] = resources[i]
		}
	}
	return resources, nil
}

func claim(part resource.Part) (*pb.Resource, error) {
	r := &pb.Resource{}
	if part.Origin != "" {
		if err := r.UnmarshalVT([]byte(part.Origin)); err != nil {
			return nil, fmt.Errorf("the origin of its %s is damaged: %w", part.Kind, err)
		}
	}
	r.Name = new(string(part.Kind))
	if part.Kind != resource.Ports {
		r.Type, r.Scalar = pb.Value_SCALAR.Enum(), &pb.Value_Scalar{Value: new(units(part.Amount))}
		return r, nil
	}
	r.Type, r.Ranges = pb.Value_RANGES.Enum(), &pb.Value_Ranges{}
	for _, ports := range part.Ports {
		r.Ranges.Range = append(r.Ranges.Range, &pb.Value_Range{Begin: new(uint64(ports.First)), End: new(uint64(ports.Last))})
	}
	return r, nil
}

func units(amount resource.Milli) float64 { return float64(amount) / float64(resource.Unit) }
