package drill

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// holding sums resources by kind, in thousandths. Each reservation and each port is a kind of its own.
// It shares no code with the scheduler, whose sums it checks.
type holding map[string]int64

func (h holding) add(resources []*pb.Resource) {
	for _, r := range resources {
		suffix := ""
		for _, reservation := range r.GetReservations() {
			suffix += " reserved for " + reservation.GetRole()
			for _, label := range reservation.GetLabels().GetLabels() {
				suffix += " " + label.GetValue()
			}
		}
		if volume := r.GetDisk().GetPersistence(); volume != nil {
			suffix += " in the volume " + volume.GetId()
		}
		if r.Revocable != nil {
			suffix += " (revocable)"
		}
		h[r.GetName()+suffix] += int64(math.Round(r.GetScalar().GetValue() * 1000))
		for _, span := range r.GetRanges().GetRange() {
			for n := span.GetBegin(); n <= min(span.GetEnd(), math.MaxUint16); n++ {
				h[r.GetName()+" "+strconv.FormatUint(n, 10)+suffix] += 1000
			}
		}
	}
}

// convert applies a RESERVE, UNRESERVE or CREATE. One that takes more than there is leaves a kind below zero.
func (h holding) convert(op *pb.Operation) {
	without := func(resources []*pb.Resource, strip func(*pb.Resource)) (stripped []*pb.Resource) {
		for _, r := range resources {
			stripped = append(stripped, proto.CloneOf(r))
			strip(stripped[len(stripped)-1])
		}
		return stripped
	}
	reservation, volume := func(r *pb.Resource) { r.Reservations = nil }, func(r *pb.Resource) { r.Disk = nil }
	reserved, freed, created := op.GetReserve().GetResources(), op.GetUnreserve().GetResources(), op.GetCreate().GetVolumes()
	h.add(slices.Concat(reserved, without(freed, reservation), created))
	taken := holding{}
	taken.add(slices.Concat(without(reserved, reservation), freed, without(created, volume)))
	for kind, amount := range taken {
		h[kind] -= amount
	}
}

// beyond describes each kind of which h has more than limit.
func (h holding) beyond(limit holding) (excess []string) {
	kinds := slices.AppendSeq(slices.Collect(maps.Keys(h)), maps.Keys(limit))
	slices.Sort(kinds)
	for _, kind := range slices.Compact(kinds) {
		if h[kind] > limit[kind] {
			excess = append(excess, fmt.Sprintf("%s: %g asked, %g offered", kind, float64(h[kind])/1000, float64(limit[kind])/1000))
		}
	}
	return excess
}
