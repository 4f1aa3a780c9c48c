// Package ledger keeps the local cluster's books of resources. It shares no code with the scheduler whose launches it
// judges.
package ledger

import (
	"fmt"
	"slices"
	"strings"
	"unique"
)

// kind is everything that keeps two resources from being added together.
type kind struct {
	name      string
	role      string // that it is reserved for, if any
	revocable bool
	ranges    bool
	whole     bool   // a MOUNT disk or a volume, which cannot be split
	detail    string // an encoded Resource with the rarer marks: disk, provider, any but one static reservation
}

// part is a positive amount of one kind.
type part struct {
	kind  unique.Handle[kind]
	milli int64
	spans spans
}

// Bag is a sum of resources. Add and Remove change it in place, so each Bag needs a single owner.
type Bag []part

func (b Bag) find(k unique.Handle[kind]) int {
	for i := range b {
		if b[i].kind == k {
			return i
		}
	}
	return -1
}

// Add puts other into the bag.
func (b *Bag) Add(other Bag) {
	for _, p := range other {
		b.add(p)
	}
}

func (b *Bag) add(p part) {
	i := b.find(p.kind)
	if i < 0 {
		*b = append(*b, p)
		return
	}
	(*b)[i].milli += p.milli
	(*b)[i].spans = (*b)[i].spans.union(p.spans)
}

// Remove takes other, which the bag must contain, out of it.
func (b *Bag) Remove(other Bag) {
	for _, p := range other {
		i := b.find(p.kind)
		have := &(*b)[i]
		have.milli -= p.milli
		have.spans = have.spans.without(p.spans)
		if have.milli == 0 && len(have.spans) == 0 {
			*b = slices.Delete(*b, i, i+1)
		}
	}
}

// Contains reports whether all of other can be taken from the bag.
func (b Bag) Contains(other Bag) bool {
	for _, p := range other {
		i := b.find(p.kind)
		if i < 0 || b[i].milli < p.milli || !b[i].spans.contains(p.spans) {
			return false
		}
		if b[i].milli != p.milli && p.kind.Value().whole {
			return false
		}
	}
	return true
}

// OpenTo returns a new bag with what may be offered to a role: all that is unreserved, or reserved for the role or
// one of its ancestors.
func (b Bag) OpenTo(role string, revocable bool) Bag {
	open := make(Bag, 0, len(b))
	for _, p := range b {
		k := p.kind.Value()
		below, related := strings.CutPrefix(role, k.role)
		if (k.role == "" || related && (below == "" || below[0] == '/')) && (revocable || !k.revocable) {
			open = append(open, p)
		}
	}
	return open
}

// Milli returns the total of a scalar resource, in thousandths.
func (b Bag) Milli(name string) int64 {
	var total int64
	for _, p := range b {
		if p.kind.Value().name == name {
			total += p.milli
		}
	}
	return total
}

// Capped returns the bag with at most the given amount of a resource that is neither reserved nor revocable.
// It changes the bag in place.
func (b Bag) Capped(name string, milli int64) Bag {
	capped := b[:0]
	for _, p := range b {
		if k := p.kind.Value(); k.name == name && k.role == "" && !k.revocable && !k.ranges {
			if p.milli > milli && (k.whole || milli <= 0) {
				continue
			}
			p.milli = min(p.milli, milli)
			milli -= p.milli
		}
		capped = append(capped, p)
	}
	return capped
}

// Mixed returns the name of a resource that the bag holds both as revocable and as not, or "".
func (b Bag) Mixed() string {
	for _, p := range b {
		k := p.kind.Value()
		if k.revocable && slices.ContainsFunc(b, func(q part) bool {
			return q.kind.Value().name == k.name && !q.kind.Value().revocable
		}) {
			return k.name
		}
	}
	return ""
}

// String lists the bag for error messages.
func (b Bag) String() string {
	texts := make([]string, len(b))
	for i, p := range b {
		k := p.kind.Value()
		text := k.name
		if k.role != "" {
			text += "(" + k.role + ")"
		}
		if k.detail != "" {
			if id := p.resource(Format{}).GetDisk().GetPersistence().GetId(); id != "" {
				text += "[" + id + "]"
			}
		}
		if k.revocable {
			text += "{REV}"
		}
		if k.ranges {
			texts[i] = fmt.Sprintf("%s:%v", text, p.spans)
		} else {
			texts[i] = fmt.Sprintf("%s:%v", text, float64(p.milli)/1000)
		}
	}
	return strings.Join(texts, "; ")
}
