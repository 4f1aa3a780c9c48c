package resource

import (
	"iter"
	"slices"
)

// Request is what one task or executor asks of a pool.
type Request struct {
	Amounts Amounts
	// Revocable asks for revocable cpus, and for the revocable parts of any other kind of which the pool has some.
	Revocable bool
	// Ports holds a number for each fixed port, and zero for any port. A number given twice is claimed once.
	Ports []uint16
}

// drawsRevocable reports whether a request takes a kind from the revocable parts. Mesos refuses a mix.
// A part that Take has emptied still counts, so that an executor and its tasks never differ.
func (p Pool) drawsRevocable(kind Kind, revocable bool) bool {
	if !revocable || kind == CPUs {
		return revocable
	}
	for i := range p {
		if p[i].Revocable && p[i].Kind == kind {
			return true
		}
	}
	return false
}

// Available returns what a revocable or an ordinary request can take.
func (p Pool) Available(revocable bool) Amounts {
	available := p.Amounts(false)
	if !revocable {
		return available
	}
	available.CPUs = 0
	for i := range p {
		if p[i].Revocable && p[i].Kind != Ports {
			available = available.With(p[i].Kind, p.Amounts(true).Of(p[i].Kind))
		}
	}
	return available
}

// Fits reports whether the pool holds all that is requested.
func (p Pool) Fits(r Request) bool {
	return p.Available(r.Revocable).Covers(r.Amounts) && p.HasPorts(r)
}

// HasPorts reports whether the pool holds the requested ports.
func (p Pool) HasPorts(r Request) bool {
	if len(r.Ports) == 0 {
		return true
	}
	revocable := p.drawsRevocable(Ports, r.Revocable)
	spare := 0
	for i := range p {
		if p[i].Revocable == revocable {
			spare += p[i].Ports.Len()
		}
	}
	for i, port := range r.Ports {
		switch {
		case port == 0:
			spare--
		case !slices.ContainsFunc(p, func(part Part) bool { return part.Revocable == revocable && part.Ports.Contains(port) }):
			return false
		case !slices.Contains(r.Ports[:i], port):
			spare--
		}
	}
	return spare >= 0
}

// ChoosePorts returns a number for each port of a request that fits: reserved ports first, and then the lowest.
func (p Pool) ChoosePorts(r Request) []uint16 {
	if len(r.Ports) == 0 {
		return nil
	}
	chosen, next := slices.Clone(r.Ports), 0
	for part := range p.sources(Ports, r.Revocable) {
		for _, span := range part.Ports {
			for port := int(span.First); port <= int(span.Last); port++ {
				for next < len(chosen) && chosen[next] != 0 {
					next++
				}
				if next == len(chosen) {
					return chosen
				}
				if !slices.Contains(r.Ports, uint16(port)) {
					chosen[next] = uint16(port)
				}
			}
		}
	}
	return chosen
}

// Take removes a request that fits from the pool, in place. It returns the parts taken, none of them
// empty, and the port numbers in the request's order. Use it on a pool from Merge, which nobody shares.
func (p Pool) Take(r Request) (taken Pool, ports []uint16) {
	taken = make(Pool, 0, r.kinds())
	for _, kind := range Scalars {
		wanted := r.Amounts.Of(kind)
		if wanted == 0 {
			continue
		}
		for part := range p.sources(kind, r.Revocable) {
			if amount := min(wanted, part.Amount); amount > 0 {
				part.Amount, wanted = part.Amount-amount, wanted-amount
				taken = append(taken, part.share(amount, nil))
			}
		}
	}
	if ports = p.ChoosePorts(r); ports == nil {
		return taken, nil
	}
	for part := range p.sources(Ports, r.Revocable) {
		var claimed []Range
		for _, port := range ports {
			if part.Ports.remove(port) {
				claimed = append(claimed, Range{port, port})
			}
		}
		if claimed != nil {
			taken = append(taken, part.share(0, tidy(claimed)))
		}
	}
	return taken, ports
}

// kinds counts the kinds requested.
func (r Request) kinds() int {
	a := r.Amounts
	return int(min(a.CPUs, 1)+min(a.Mem, 1)+min(a.Disk, 1)+min(a.GPUs, 1)) + min(len(r.Ports), 1)
}

// sources yields the parts from which a request takes a kind, reserved ones first.
func (p Pool) sources(kind Kind, revocable bool) iter.Seq[*Part] {
	return func(yield func(*Part) bool) {
		lent := p.drawsRevocable(kind, revocable)
		for _, reserved := range [...]bool{true, false} {
			for i := range p {
				if part := &p[i]; part.Reserved == reserved && part.Revocable == lent && part.Kind == kind && !yield(part) {
					return
				}
			}
		}
	}
}
