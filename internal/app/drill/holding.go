package drill

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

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

// beyond describes each kind of which h has more than limit.
func (h holding) beyond(limit holding) (excess []string) {
	for _, kind := range slices.Sorted(maps.Keys(h)) {
		if h[kind] > limit[kind] {
			excess = append(excess, fmt.Sprintf("%s: %g asked, %g offered", kind, float64(h[kind])/1000, float64(limit[kind])/1000))
		}
	}
	return excess
}
