package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unique"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const maxScalar = 1e12 // far below where sums of thousandths overflow

// Sum validates resources as a master does, in either reservation format, and adds them up.
func Sum(resources []*pb.Resource) (Bag, error) {
	bag := make(Bag, 0, len(resources))
	for _, r := range resources {
		p, err := partOf(r)
		if err != nil {
			return nil, fmt.Errorf("'%s' is invalid: %w", r.GetName(), err)
		}
		if p.milli > 0 || len(p.spans) > 0 {
			bag.add(p)
		}
	}
	return bag, nil
}

func partOf(r *pb.Resource) (part, error) {
	k, err := kindOf(r)
	if err != nil {
		return part{}, err
	}
	p := part{kind: unique.Make(k)}
	switch {
	case r.GetType() == pb.Value_SCALAR && r.Scalar != nil && r.Ranges == nil && r.Set == nil:
		p.milli, err = milliOf(r.Scalar.GetValue())
	case r.GetType() == pb.Value_RANGES && r.Ranges != nil && r.Scalar == nil && r.Set == nil:
		p.spans, err = spansOf(r.Ranges.Range)
	default:
		err = errors.New("it must be a scalar or ranges, as its type says")
	}
	return p, err
}

func milliOf(value float64) (int64, error) {
	if math.IsNaN(value) || math.Abs(value) > maxScalar {
		return 0, fmt.Errorf("invalid scalar resource: %v is out of range", value)
	}
	milli := int64(math.Round(value * 1000))
	if value != 0 && milli <= 0 {
		return 0, errors.New("invalid scalar resource: value <= 0")
	}
	return milli, nil
}

func spansOf(ranges []*pb.Value_Range) (spans, error) {
	all := make(spans, len(ranges))
	for i, r := range ranges {
		all[i] = span{r.GetBegin(), r.GetEnd()}
	}
	slices.SortFunc(all, byBegin)
	for i, s := range all {
		if s.begin > s.end {
			return nil, errors.New("invalid ranges resource: begin > end")
		}
		if i > 0 && s.begin <= all[i-1].end {
			return nil, errors.New("invalid ranges resource: overlapping ranges")
		}
	}
	return spans(nil).union(all), nil
}

func kindOf(r *pb.Resource) (kind, error) {
	k := kind{
		name:      r.GetName(),
		revocable: r.Revocable != nil,
		ranges:    r.GetType() == pb.Value_RANGES,
		whole:     r.GetDisk().GetSource().GetType() == pb.Resource_DiskInfo_Source_MOUNT || r.GetDisk().GetPersistence() != nil,
	}
	if k.name == "" {
		return k, errors.New("empty resource name")
	}
	stack, err := reservationsOf(r)
	if err != nil {
		return k, err
	}
	if len(stack) > 0 {
		k.role = stack[len(stack)-1].GetRole()
	}
	if len(stack) == 1 && stack[0].GetType() == pb.Resource_ReservationInfo_STATIC {
		stack = nil
	}
	if len(stack) == 0 && r.Disk == nil && r.Shared == nil && r.ProviderId == nil {
		return k, nil
	}
	marks := &pb.Resource{Name: r.Name, Type: r.Type, Reservations: stack, Disk: r.Disk, Shared: r.Shared, ProviderId: r.ProviderId}
	detail, err := canonical(marks).MarshalVT()
	k.detail = string(detail)
	return k, err
}

// reservationsOf returns the resource's reservations in the newer format.
func reservationsOf(r *pb.Resource) ([]*pb.Resource_ReservationInfo, error) {
	for _, reservation := range r.Reservations {
		if reservation.Type == nil || reservation.GetRole() == "" || reservation.GetRole() == "*" {
			return nil, errors.New("invalid reservation: it needs a type, and a role other than '*'")
		}
	}
	switch {
	case len(r.Reservations) > 0 && r.Role != nil && r.GetRole() != r.Reservations[0].GetRole():
		return nil, errors.New("invalid resource format: 'Resource.role' does not match 'Resource.reservations'")
	case len(r.Reservations) > 0:
		return r.Reservations, nil
	case r.GetRole() == "*" && r.Reservation != nil:
		return nil, errors.New(`invalid reservation: role "*" cannot be dynamically reserved`)
	case r.GetRole() == "*":
		return nil, nil
	case r.Reservation == nil:
		return staticFor(r.GetRole()), nil
	}
	return []*pb.Resource_ReservationInfo{{
		Type: pb.Resource_ReservationInfo_DYNAMIC.Enum(), Role: r.Role, Principal: r.Reservation.Principal, Labels: r.Reservation.Labels,
	}}, nil
}

func staticFor(role string) []*pb.Resource_ReservationInfo {
	return []*pb.Resource_ReservationInfo{{Type: pb.Resource_ReservationInfo_STATIC.Enum(), Role: &role}}
}

// Format says how to write resources.
type Format struct {
	AllocatedTo string // the role for allocation_info, if any
	Old, New    bool   // the reservation formats to use; operator calls get both
}

// Writer turns bags into messages. It shares equal messages between its results, which must not be changed.
type Writer struct {
	written map[writtenKey]*pb.Resource
}

type writtenKey struct {
	kind   unique.Handle[kind]
	milli  int64
	span   span
	format Format
}

const maxWritten = 1 << 15

// Resources returns the bag as messages.
func (w *Writer) Resources(b Bag, format Format) []*pb.Resource {
	if w.written == nil || len(w.written) > maxWritten {
		w.written = map[writtenKey]*pb.Resource{}
	}
	resources := make([]*pb.Resource, len(b))
	for i, p := range b {
		if len(p.spans) > 1 {
			resources[i] = p.resource(format)
			continue
		}
		key := writtenKey{kind: p.kind, milli: p.milli, format: format}
		if len(p.spans) == 1 {
			key.span = p.spans[0]
		}
		if resources[i] = w.written[key]; resources[i] == nil {
			resources[i] = p.resource(format)
			w.written[key] = resources[i]
		}
	}
	return resources
}

func (p part) resource(format Format) *pb.Resource {
	k := p.kind.Value()
	r := &pb.Resource{Name: &k.name}
	if k.detail != "" {
		_ = r.UnmarshalVT([]byte(k.detail)) // kindOf encoded it
	}
	if k.ranges {
		r.Type, r.Ranges = pb.Value_RANGES.Enum(), &pb.Value_Ranges{}
		for _, s := range p.spans {
			r.Ranges.Range = append(r.Ranges.Range, &pb.Value_Range{Begin: &s.begin, End: &s.end})
		}
	} else {
		r.Type, r.Scalar = pb.Value_SCALAR.Enum(), &pb.Value_Scalar{Value: new(float64(p.milli) / 1000)}
	}
	if k.revocable {
		r.Revocable = &pb.Resource_RevocableInfo{}
	}
	if format.AllocatedTo != "" {
		r.AllocationInfo = &pb.Resource_AllocationInfo{Role: &format.AllocatedTo}
	}
	writeReservations(r, k.role, format)
	return r
}

func writeReservations(r *pb.Resource, role string, format Format) {
	if format.Old {
		r.Role = new("*")
		if role != "" {
			r.Role = &role
		}
		if len(r.Reservations) == 1 {
			r.Reservation = &pb.Resource_ReservationInfo{Principal: r.Reservations[0].Principal, Labels: r.Reservations[0].Labels}
		}
	}
	if !format.New {
		r.Reservations = nil
	} else if role != "" && r.Reservations == nil {
		r.Reservations = staticFor(role)
	}
}
