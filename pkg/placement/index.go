package placement

// offerIndex holds the offers that suited a class or a spread when they were last tried, for one rack and source.
// An offer only shrinks, and is replaced when the load of its host falls, so none that was dropped needs another look.
type offerIndex struct {
	read, compactions int            // how far the rack's log has been read
	cells             []offerBuckets // one for a class
}

type offerBuckets struct {
	// buckets[2*n] holds the offers of hosts with load n, and buckets[2*n+1] those that are a last resort.
	// An offer may be in too low a bucket until it is next tried. The buckets before first are empty.
	buckets [][]*offer
	first   int
}

// suits reports whether an offer can take one more task of a class.
func (ps *pass) suits(c *class, o *offer) bool {
	return !o.gone && o.fits(&c.whole) && c.takesRole(o) && c.mayUse(o.agent) && !ps.hold.bars(c, o.agent) && (!o.barsBatch || !c.batch) && c.canReserve(o.pool, o)
}

// bucketOf returns -1 for an offer that does not suit. The spread is nil unless it hasOwnIndex.
func (ps *pass) bucketOf(c *class, s *spread, o *offer) (bucket int) {
	if !ps.suits(c, o) || s.hostFull(o.agent) {
		return -1
	}
	if s != nil && s.SpreadHosts {
		bucket = 2 * int(s.hosts[o.agent.host].load)
	}
	return bucket + int(c.penalty(o.agent, ps.now))
}

func (x *offerBuckets) file(o *offer, bucket int) {
	if bucket >= 0 {
		x.buckets = append(x.buckets, make([][]*offer, max(bucket+1-len(x.buckets), 0))...)
		x.buckets[bucket], x.first = append(x.buckets[bucket], o), min(x.first, bucket)
	}
}

// pick returns the nth of the best offers, counting round if there are fewer, or nil. They are of a rack or, with
// a spread, of one of its cells. It reads no more of the log than it must.
func (ps *pass) pick(c *class, s *spread, r *rack, in *cell, nth int) *offer {
	indexes, log, ideal, cells, own := &c.offers[ps.source], &r.offers[ps.source], 0, 1, 0
	if ps.effort++; len(log.offers) == log.gone || !c.fits(&log.most) {
		return nil
	}
	if s != nil {
		if indexes, cells, own = &s.offers[ps.source], len(s.cells[r.index]), in.index; s.SpreadHosts {
			ideal = 2 * int(s.loads[in.domain].below.least)
		}
	}
	if *indexes == nil {
		*indexes = make([]offerIndex, len(ps.racks))
	}
	index := &(*indexes)[r.index]
	if index.compactions != log.compactions || index.cells == nil {
		*index = offerIndex{compactions: log.compactions, cells: make([]offerBuckets, cells)}
	}
	for x := &index.cells[own]; ; {
		for ; index.read < len(log.offers) && (ideal >= len(x.buckets) || len(x.buckets[ideal]) <= nth); index.read++ {
			o, into := log.offers[index.read], x
			if ps.effort += 2; cells > 1 {
				into = &index.cells[s.cell(o.agent).index]
			}
			into.file(o, ps.bucketOf(c, s, o))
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
		best[i], x.buckets[x.first] = best[len(best)-1], best[:len(best)-1]
		x.file(o, bucket)
	}
}

// offeredRacks returns the racks in which a class may find an offer. They start at another rack in each pass.
// If there are any, the first has one that suits.
func (ps *pass) offeredRacks(c *class) []*rack {
	spent := func(r *rack) bool { return ps.pick(c, nil, r, nil, 0) == nil }
	if c.pass != ps.serial && c.racks != nil {
		c.pass, c.offered = ps.serial, c.offered[:0]
		for i := range c.racks {
			if r := c.racks[(ps.rotation+i)%len(c.racks)]; !spent(r) {
				c.offered = append(c.offered, r)
			}
		}
	}
	for len(c.offered) > 0 && spent(c.offered[0]) {
		c.offered = c.offered[1:]
	}
	return c.offered
}
