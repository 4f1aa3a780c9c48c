package sim

import (
	"cmp"
	"maps"
	"math"
	"slices"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// part is a dynamically reserved scalar. Mesos tells reservations apart by their whole message, labels included.
type part struct {
	reservation string
	kind        resource.Kind
	volume      string // its persistence ID
}

// reserved counts such parts. Its methods leave it unchanged.
type reserved map[part]resource.Milli

func (r reserved) add(o reserved, sign resource.Milli) reserved {
	if len(o) == 0 {
		return r
	}
	sum := reserved{}
	maps.Copy(sum, r)
	for p, amount := range o {
		if sum[p] += sign * amount; sum[p] == 0 {
			delete(sum, p)
		}
	}
	return sum
}

func (r reserved) plus(o reserved) reserved  { return r.add(o, 1) }
func (r reserved) minus(o reserved) reserved { return r.add(o, -1) }

func (r reserved) covers(o reserved) bool {
	for p, amount := range o {
		if amount > r[p] {
			return false
		}
	}
	return true
}

func (r reserved) parts() []part {
	return slices.SortedFunc(maps.Keys(r), func(a, b part) int {
		return cmp.Or(cmp.Compare(a.reservation, b.reservation), cmp.Compare(a.kind, b.kind), cmp.Compare(a.volume, b.volume))
	})
}

func (r reserved) volumes() (ids []string) {
	for _, p := range r.parts() {
		if p.volume != "" {
			ids = append(ids, p.volume)
		}
	}
	return ids
}

// bare returns the same parts without their volumes.
func (r reserved) bare() reserved {
	bare := reserved{}
	for p, amount := range r {
		bare[part{p.reservation, p.kind, ""}] += amount
	}
	return bare
}

// besideVolumes sums the parts that are no volumes.
func (r reserved) besideVolumes() (sum resource.Amounts) {
	for p, amount := range r {
		if p.volume == "" {
			sum = sum.With(p.kind, sum.Of(p.kind)+amount)
		}
	}
	return sum
}

// unreserved returns what the parts were reserved from.
func (r reserved) unreserved() (from resources) {
	for p, amount := range r {
		from.amounts[slices.Index(scalars[:], scalar{kind: p.kind})] += amount
	}
	return from
}

func dynamic(message *pb.Resource) bool {
	return len(message.Reservations) > 0 && message.Reservations[0].GetType() == pb.Resource_ReservationInfo_DYNAMIC
}

// readReserved reads the dynamically reserved ones among some resources, and keeps each one's message for later offers.
func (m *master) readReserved(messages []*pb.Resource) (r reserved) {
	for _, message := range messages {
		if !dynamic(message) {
			continue
		}
		p := part{string(must(message.Reservations[0].MarshalVT())), resource.Kind(message.GetName()), message.GetDisk().GetPersistence().GetId()}
		if r == nil {
			r = reserved{}
		}
		r[p] += resource.Milli(math.Round(message.GetScalar().GetValue() * float64(resource.Unit)))
		m.partMessages[p] = message
	}
	return r
}

func (m *master) reservedMessages(r reserved, allocation *pb.Resource_AllocationInfo) (list []*pb.Resource) {
	for _, p := range r.parts() {
		first := cmp.Or(m.partMessages[p], m.partMessages[part{p.reservation, resource.CPUs, ""}])
		list = append(list, &pb.Resource{
			Name: new(string(p.kind)), Type: scalarType, AllocationInfo: allocation, Reservations: first.Reservations, Disk: first.Disk,
			Scalar: &pb.Value_Scalar{Value: new(float64(r[p]) / float64(resource.Unit))},
		})
	}
	return list
}

// holdings is resources of both sorts: what is left of some offers, or all of a host.
type holdings struct {
	resources
	reserved reserved
}

// conversion is what an operation other than a launch consumes, and what it makes of that.
type conversion struct{ from, to holdings }

func (m *master) readConversion(operation *pb.Operation) (_ conversion, ok bool) {
	switch {
	case operation.Reserve != nil:
		r := m.readReserved(operation.Reserve.Resources)
		return conversion{holdings{resources: r.unreserved()}, holdings{reserved: r}}, true
	case operation.Unreserve != nil:
		r := m.readReserved(operation.Unreserve.Resources)
		if r.volumes() != nil {
			m.fail("P11", "the volumes %s are unreserved", r.volumes())
		}
		return conversion{holdings{reserved: r}, holdings{resources: r.unreserved()}}, true
	case operation.Create != nil:
		r := m.readReserved(operation.Create.Volumes)
		return conversion{holdings{reserved: r.bare()}, holdings{reserved: r}}, true
	case operation.Destroy != nil:
		r := m.readReserved(operation.Destroy.Volumes)
		m.checker.checkDestroy(r.volumes())
		return conversion{holdings{reserved: r}, holdings{reserved: r.bare()}}, true
	}
	return conversion{}, false
}

func (h *holdings) covers(o holdings) bool {
	return h.resources.covers(o.resources) && h.reserved.covers(o.reserved)
}

func (h *holdings) take(o holdings) {
	h.resources, h.reserved = h.minus(o.resources), h.reserved.minus(o.reserved)
}

func (h *holdings) add(o holdings) {
	h.resources, h.reserved = h.plus(o.resources), h.reserved.plus(o.reserved)
}

// convert applies an operation at the master at once, and on the agent if the message arrives.
func (a *agent) convert(c conversion) {
	a.host.total.take(c.from)
	a.host.total.add(c.to)
	total := a.host.total
	a.relay(func() { a.host.checkpointed = total })
}

// reportTotal has the master take an agent's own word for its resources, which undoes the operations that it never got.
func (a *agent) reportTotal() {
	if h := a.host; h.total.resources != h.checkpointed.resources || !maps.Equal(h.total.reserved, h.checkpointed.reserved) {
		a.coverage["operations undone"]++
		h.total = h.checkpointed
		a.rescindOffers()
	}
}
