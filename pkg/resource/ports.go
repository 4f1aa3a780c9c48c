package resource

import (
	"cmp"
	"slices"
)

// NewPortSet returns the set of the ports in any ranges, with neighbours joined.
func NewPortSet(ranges ...Range) PortSet { return tidy(slices.Clone(ranges)) }

// tidy sorts and joins ranges in place. It drops port zero, which stands for any port.
func tidy(ranges []Range) PortSet {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	set := ranges[:0]
	for _, r := range ranges {
		r.First = max(r.First, 1)
		switch last := len(set) - 1; {
		case r.Last < r.First:
		case last >= 0 && int(r.First) <= int(set[last].Last)+1:
			set[last].Last = max(set[last].Last, r.Last)
		default:
			set = append(set, r)
		}
	}
	return set
}

// Union returns a new set of the ports that are in either.
func (s PortSet) Union(o PortSet) PortSet { return tidy(slices.Concat(s, o)) }

// Len counts the ports.
func (s PortSet) Len() int {
	n := 0
	for _, r := range s {
		n += int(r.Last-r.First) + 1
	}
	return n
}

// Contains reports whether the port is in the set.
func (s PortSet) Contains(port uint16) bool {
	_, found := s.find(port)
	return found
}

// Covers reports whether each range of o lies within one range of s.
func (s PortSet) Covers(o PortSet) bool {
	for _, r := range o {
		if i, found := s.find(r.First); !found || s[i].Last < r.Last {
			return false
		}
	}
	return true
}

// Without returns a new set that lacks these ports.
func (s PortSet) Without(ports []uint16) PortSet {
	rest := slices.Clone(s)
	for _, port := range ports {
		rest.remove(port)
	}
	return rest
}

// Satisfies reports whether the set holds the fixed ports among wanted, and another port for each zero.
func (s PortSet) Satisfies(wanted []uint16) bool {
	return Pool{{Kind: Ports, Ports: s}}.HasPorts(Request{Ports: wanted})
}

func (s PortSet) find(port uint16) (int, bool) {
	i, _ := slices.BinarySearchFunc(s, port, func(r Range, port uint16) int { return cmp.Compare(r.Last, port) })
	return i, i < len(s) && s[i].First <= port
}

// remove takes a port out in place, and reports whether it was there.
func (s *PortSet) remove(port uint16) bool {
	i, found := s.find(port)
	if !found {
		return false
	}
	switch r := &(*s)[i]; {
	case r.First == r.Last:
		*s = slices.Delete(*s, i, i+1)
	case port == r.First:
		r.First++
	case port == r.Last:
		r.Last--
	default:
		above := Range{port + 1, r.Last}
		r.Last = port - 1
		*s = slices.Insert(*s, i+1, above)
	}
	return true
}
