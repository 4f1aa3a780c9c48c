package sim

import (
	"math"
	"math/bits"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
)

const (
	role      = "berth"
	firstPort = 31000
)

// scalar is one kind of entry in an offer.
type scalar struct {
	kind                resource.Kind
	reserved, revocable bool
}

var scalars = [...]scalar{
	{kind: resource.CPUs},
	{kind: resource.CPUs, reserved: true},
	{kind: resource.CPUs, revocable: true},
	{kind: resource.Mem, reserved: true},
	{kind: resource.Mem},
	{kind: resource.Disk},
}

// The parts that all resources share. Nothing changes them.
var (
	allocation  = &pb.Resource_AllocationInfo{Role: new(role)}
	reservation = []*pb.Resource_ReservationInfo{{Type: pb.Resource_ReservationInfo_STATIC.Enum(), Role: new(role)}}
	scalarType  = pb.Value_SCALAR.Enum()
)

// resources is the model's own count, which shares no arithmetic with the scheduler.
type resources struct {
	amounts [len(scalars)]resource.Milli
	ports   uint32 // one bit each, from firstPort
}

func (r resources) plus(o resources) resources {
	for i, amount := range o.amounts {
		r.amounts[i] += amount
	}
	r.ports |= o.ports
	return r
}

func (r resources) minus(o resources) resources {
	for i, amount := range o.amounts {
		r.amounts[i] -= amount
	}
	r.ports &^= o.ports
	return r
}

func (r resources) covers(o resources) bool {
	for i, amount := range o.amounts {
		if amount > r.amounts[i] {
			return false
		}
	}
	return o.ports&^r.ports == 0
}

// sum adds the scalars up by kind, either the revocable ones or the others.
func (r resources) sum(revocable bool) (sum resource.Amounts) {
	for i, s := range scalars {
		if s.revocable == revocable {
			sum = sum.With(s.kind, sum.Of(s.kind)+r.amounts[i])
		}
	}
	return sum
}

// messages writes the resources as Mesos does. Those of an agent's total have no allocation.
func (r resources) messages(allocation *pb.Resource_AllocationInfo) []*pb.Resource {
	list := make([]*pb.Resource, 0, len(scalars)+1)
	for i := range scalars {
		if r.amounts[i] == 0 {
			continue
		}
		s := &scalars[i]
		message := &pb.Resource{
			Name: (*string)(&s.kind), Type: scalarType, AllocationInfo: allocation,
			Scalar: &pb.Value_Scalar{Value: new(float64(r.amounts[i]) / float64(resource.Unit))},
		}
		if s.reserved {
			message.Reservations = reservation
		}
		if s.revocable {
			message.Revocable = &pb.Resource_RevocableInfo{}
		}
		list = append(list, message)
	}
	if r.ports == 0 {
		return list
	}
	ranges := &pb.Value_Ranges{}
	for rest := r.ports; rest != 0; {
		first := bits.TrailingZeros32(rest)
		end := first + bits.TrailingZeros32(^(rest >> first))
		ranges.Range = append(ranges.Range, &pb.Value_Range{Begin: new(uint64(firstPort + first)), End: new(uint64(firstPort + end - 1))})
		rest = rest >> end << end
	}
	return append(list, &pb.Resource{Name: new(string(resource.Ports)), Type: pb.Value_RANGES.Enum(), Ranges: ranges, AllocationInfo: allocation})
}

func (m *master) readHoldings(messages []*pb.Resource) holdings {
	return holdings{m.readResources(messages), m.readReserved(messages)}
}

func (m *master) holdingMessages(h holdings, allocation *pb.Resource_AllocationInfo) []*pb.Resource {
	return append(h.messages(allocation), m.reservedMessages(h.reserved, allocation)...)
}

func (h *holdings) empty() bool { return h.resources == resources{} && len(h.reserved) == 0 }

// readResources reads what a launch asks for, apart from what is dynamically reserved. It fails for a part that no offer has.
func (w *world) readResources(messages []*pb.Resource) (r resources) {
	for _, message := range messages {
		if dynamic(message) {
			continue
		}
		asked := scalar{resource.Kind(message.GetName()), len(message.Reservations) > 0, message.Revocable != nil}
		amount := resource.Milli(math.Round(message.GetScalar().GetValue() * float64(resource.Unit)))
		known := asked == scalar{kind: resource.Ports}
		for i, s := range scalars {
			if asked == s && amount > 0 {
				r.amounts[i], known = r.amounts[i]+amount, true
			}
		}
		for _, span := range message.GetRanges().GetRange() {
			for port := span.GetBegin(); port <= span.GetEnd(); port++ {
				r.ports |= 1 << (port - firstPort)
			}
		}
		if !known || message.GetAllocationInfo().GetRole() != role || asked.reserved && message.Reservations[0].GetRole() != role {
			w.fail("P7", "a launch asks for %+v, which was never offered in that form", asked)
		}
	}
	return r
}
