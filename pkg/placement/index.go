package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
)

// offerIndex holds the offers that suited a class or a spread when they were last tried, by source and rack index.
// An offer only shrinks, and is replaced when the load of its host falls, so none that was dropped needs another look.
type offerIndex [sources][]rackIndex

type rackIndex struct {
	read, compactions int // how far the rack's log has been read
	// buckets[2*n] holds the offers of hosts with load n, and buckets[2*n+1] those that are a last resort.
	// An offer may be in too low a bucket until it is next tried. The buckets before first are empty.
	buckets [][]*offer
	first   int
}

// suits reports whether an offer can take one more task of a class.
func (ps *pass) suits(c *class, o *offer) bool {
	return !o.gone && o.fits(&c.whole) && c.takesRole(o) && c.mayUse(o.agent) && !ps.hold.bars(c, o.agent)
}

// bucketOf returns -1 for an offer that does not suit. The spread is nil unless its rules concern hosts.
func (ps *pass) bucketOf(c *class, s *spread, o *offer) (bucket int) {
	if !ps.suits(c, o) || s.taken(o.agent) {
		return -1
	}
	if s != nil && s.agents == job.Optimistic {
		bucket = 2 * int(s.hosts[o.agent.host].load)
	}
	if c.lastResort(o.agent, ps.now) {
		bucket++
	}
	return bucket
}

func (x *rackIndex) file(o *offer, bucket int) {
	if bucket >= 0 {
		x.buckets = append(x.buckets, make([][]*offer, max(bucket+1-len(x.buckets), 0))...)
		x.buckets[bucket], x.first = append(x.buckets[bucket], o), min(x.first, bucket)
	}
}

// pick returns the nth of a rack's best offers, counting round if there are fewer, or nil.
// It reads no more of the log than it must.
func (ps *pass) pick(c *class, s *spread, r *rack, nth int) *offer {
	index, log, ideal := &c.offers[ps.source], &r.offers[ps.source], 0
	if len(log.offers) == log.gone {
		return nil
	}
	if s != nil {
		if index = &s.offers[ps.source]; s.agents == job.Optimistic {
			ideal = 2 * int(s.racks[r.index].hostLevels.least)
		}
	}
	if *index == nil {
		*index = make([]rackIndex, len(ps.racks))
	}
	x := &(*index)[r.index]
	if x.compactions != log.compactions {
		*x = rackIndex{compactions: log.compactions}
	}
	for {
		for ; x.read < len(log.offers) && (ideal >= len(x.buckets) || len(x.buckets[ideal]) <= nth); x.read++ {
			x.file(log.offers[x.read], ps.bucketOf(c, s, log.offers[x.read]))
		}
		for x.first < len(x.buckets) && len(x.buckets[x.first]) == 0 {
			x.first++
		}
		if x.first == len(x.buckets) {
			return nil
		}
		best := x.buckets[x.first]
		i := nth % len(best)
		o := best[i]
		bucket := ps.bucketOf(c, s, o)
		if 0 <= bucket && bucket <= x.first {
			return o
		}
		copy(best[1:], best[:i]) // i is small, and the bucket may be long
		x.buckets[x.first] = best[1:]
		x.file(o, bucket)
	}
}

// offeredRacks returns the racks in which a class may find an offer. They start at another rack in each pass.
// If there are any, the first has one that suits.
func (ps *pass) offeredRacks(c *class) []*rack {
	spent := func(r *rack) bool { return ps.pick(c, nil, r, 0) == nil }
	if c.pass != ps.serial && c.racks != nil {
		first := ps.rotation % len(c.racks)
		c.pass, c.offered = ps.serial, slices.DeleteFunc(append(append(c.offered[:0], c.racks[first:]...), c.racks[:first]...), spent)
	}
	for len(c.offered) > 0 && spent(c.offered[0]) {
		c.offered = c.offered[1:]
	}
	return c.offered
}
