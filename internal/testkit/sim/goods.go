package sim

import (
	"math/bits"

	"github.com/berth-scheduler/berth/pkg/resource"
)

const firstPort = 31000

// shelves are the scalar entries that an offer can have.
var shelves = [...]resource.Part{
	{Kind: resource.CPUs},
	{Kind: resource.CPUs, Reserved: true, Origin: "reserved"},
	{Kind: resource.CPUs, Revocable: true, Origin: "revocable"},
	{Kind: resource.Mem, Reserved: true, Origin: "reserved"},
	{Kind: resource.Mem},
	{Kind: resource.Disk},
}

// goods is the model's own count of resources, which shares no arithmetic with the scheduler.
type goods struct {
	amounts [len(shelves)]resource.Milli
	ports   uint32 // one bit each, from firstPort
}

func (g goods) plus(o goods) goods {
	for i, amount := range o.amounts {
		g.amounts[i] += amount
	}
	g.ports |= o.ports
	return g
}

func (g goods) minus(o goods) goods {
	for i, amount := range o.amounts {
		g.amounts[i] -= amount
	}
	g.ports &^= o.ports
	return g
}

func (g goods) covers(o goods) bool {
	for i, amount := range o.amounts {
		if amount > g.amounts[i] {
			return false
		}
	}
	return o.ports&^g.ports == 0
}

// sum adds the shelves up by kind, either the revocable ones or the others.
func (g goods) sum(revocable bool) (sum resource.Amounts) {
	for i, shelf := range shelves {
		if shelf.Revocable == revocable {
			sum = sum.With(shelf.Kind, sum.Of(shelf.Kind)+g.amounts[i])
		}
	}
	return sum
}

func (g goods) portSet() (set resource.PortSet) {
	for rest := g.ports; rest != 0; {
		first := bits.TrailingZeros32(rest)
		end := first + bits.TrailingZeros32(^(rest >> first))
		set = append(set, resource.Range{First: uint16(firstPort + first), Last: uint16(firstPort + end - 1)})
		rest = rest >> end << end
	}
	return set
}

func (g goods) pool() resource.Pool {
	pool := make(resource.Pool, 0, len(shelves)+1)
	for i, shelf := range shelves {
		if shelf.Amount = g.amounts[i]; shelf.Amount > 0 {
			pool = append(pool, shelf)
		}
	}
	if g.ports != 0 {
		pool = append(pool, resource.Part{Kind: resource.Ports, Ports: g.portSet()})
	}
	return pool
}

// goodsOf reads what a launch asks for. It fails for a part that no offer has.
func (w *world) goodsOf(pool resource.Pool) (g goods) {
	for _, part := range pool {
		known := part.Kind == resource.Ports && part.Origin == ""
		for i, shelf := range shelves {
			if part.Kind == shelf.Kind && part.Origin == shelf.Origin && part.Amount > 0 {
				g.amounts[i], known = g.amounts[i]+part.Amount, true
			}
		}
		for _, span := range part.Ports {
			for port := span.First; port <= span.Last; port++ {
				g.ports |= 1 << (port - firstPort)
			}
		}
		if !known {
			w.fail("P7", "a launch asks for %+v, which was never offered", part)
		}
	}
	return g
}
