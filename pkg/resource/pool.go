package resource

import "slices"

// Kind is a resource's name in Mesos.
type Kind string

// The resources that Berth schedules.
const (
	CPUs  Kind = "cpus"
	Mem   Kind = "mem"
	Disk  Kind = "disk"
	GPUs  Kind = "gpus"
	Ports Kind = "ports"
)

// Range is the ports from First to Last, both included.
type Range struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

// PortSet is a list of ranges that ascend and do not overlap.
type PortSet []Range

// Part is one entry of an offer, or the share of one that a task takes.
type Part struct {
	Kind      Kind
	Amount    Milli   // unless Kind is Ports
	Ports     PortSet // if Kind is Ports
	Reserved  bool
	Revocable bool
	// Origin is whatever else Mesos must be told to recognise the part, such as its reservation.
	// It is opaque here, and copied into every share.
	Origin string
}

// Pool is a list of parts, in which one kind may appear several times.
type Pool []Part

// NewPool returns unreserved parts for these amounts and ports.
func NewPool(ordinary, revocable Amounts, ports PortSet) Pool {
	parts := make(Pool, 0, 2*len(Scalars)+1)
	for _, kind := range Scalars {
		parts = append(parts, Part{Kind: kind, Amount: ordinary.Of(kind)}, Part{Kind: kind, Amount: revocable.Of(kind), Revocable: true})
	}
	parts = slices.DeleteFunc(parts, func(p Part) bool { return p.Amount <= 0 }) // so that Merge allocates no more than it needs
	return Merge(append(parts, Part{Kind: Ports, Ports: ports}))
}

// Merge returns a pool that shares no memory with the given ones, in which like parts are joined and none is empty.
func Merge(pools ...Pool) Pool {
	var merged Pool
	for _, pool := range pools {
		merged = slices.Grow(merged, len(pool))
		for _, part := range pool {
			if part.Amount <= 0 && len(part.Ports) == 0 {
				continue
			}
			i := slices.IndexFunc(merged, part.like)
			if i < 0 {
				i, merged = len(merged), append(merged, part.share(0, nil))
			}
			merged[i].Amount += part.Amount
			if part.Kind == Ports {
				merged[i].Ports = merged[i].Ports.Union(part.Ports)
			}
		}
	}
	return merged
}

func (p *Part) like(o Part) bool {
	return p.Kind == o.Kind && p.Reserved == o.Reserved && p.Revocable == o.Revocable && p.Origin == o.Origin
}

func (p *Part) share(amount Milli, ports PortSet) Part {
	return Part{Kind: p.Kind, Amount: amount, Ports: ports, Reserved: p.Reserved, Revocable: p.Revocable, Origin: p.Origin}
}

// Amounts sums the revocable parts, or the others.
func (p Pool) Amounts(revocable bool) Amounts {
	var sum Amounts
	for i := range p {
		if field := sum.field(p[i].Kind); field != nil && p[i].Revocable == revocable {
			*field += p[i].Amount
		}
	}
	return sum
}

// Reservable sums the parts that are neither reserved nor revocable. Mesos lets a framework reserve no others.
func (p Pool) Reservable() (sum Amounts) {
	for i := range p {
		if field := sum.field(p[i].Kind); field != nil && !p[i].Reserved && !p[i].Revocable {
			*field += p[i].Amount
		}
	}
	return sum
}

// Reserve removes amounts that are Reservable from the pool, in place.
func (p Pool) Reserve(wanted Amounts) {
	for i := range p {
		if field := wanted.field(p[i].Kind); field != nil && !p[i].Reserved && !p[i].Revocable {
			amount := min(*field, p[i].Amount)
			p[i].Amount, *field = p[i].Amount-amount, *field-amount
		}
	}
}

// PortSet returns the ports of all parts.
func (p Pool) PortSet() PortSet {
	var ranges []Range
	for i := range p {
		ranges = append(ranges, p[i].Ports...)
	}
	return tidy(ranges)
}
