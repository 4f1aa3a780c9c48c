package placement

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/pkg/job"
)

// fleet is the agents that a class may use. Classes share one if they have the same constraints, and fit the same shapes of agent.
type fleet struct {
	allowed    []*rack // by index; nil if any will do
	filters    []filter
	racks      []*rack // those with an eligible agent
	topologies map[topologyKey]*topology
}

type fleetKey struct {
	constraints job.Fingerprint
	fits        string // for each shape
}

// shape is what agents of the same size have in common.
type shape struct {
	size  room
	ports string
}

// findFleet gives a class its fleet, with no pass over all agents for most.
func (p *Placer) findFleet(c *class) {
	if p.shapes == nil {
		p.indexShapes()
	}
	var fits []byte
	for _, a := range p.shapes {
		fits = strconv.AppendBool(fits, c.fitsEmpty(a))
	}
	key := fleetKey{c.constraints, string(fits)}
	p.effort += len(p.shapes) + 4*queueEffort
	if c.fleet = p.fleets[key]; c.fleet == nil {
		c.fleet = p.newFleet(c.rules)
		c.racks, p.fleets[key] = p.eligibleRacks(c), c.fleet
	}
}

func (p *Placer) indexShapes() {
	seen := map[shape]bool{}
	for i, a := range p.agents {
		if i > 0 && a.size == p.agents[i-1].size && slices.Equal(a.ports, p.agents[i-1].ports) {
			continue
		}
		if s := (shape{a.size, a.ports.String()}); !seen[s] {
			seen[s], p.shapes = true, append(p.shapes, a)
		}
	}
}

func (p *Placer) newFleet(rules *job.Placement) *fleet {
	if p.holders == nil && len(rules.Racks)+len(rules.Attributes)+len(rules.Rules) > 0 {
		p.indexAttributes()
	}
	f := &fleet{filters: p.filtersOf(rules), topologies: map[topologyKey]*topology{}}
	if len(rules.Racks) > 0 {
		f.allowed = []*rack{}
	}
	for _, name := range rules.Racks {
		f.allowed = append(f.allowed, p.namesakes[canonical(name)]...)
	}
	f.allowed, p.effort = inOrder(f.allowed), p.effort+10*(len(rules.Racks)+len(rules.Attributes))
	return f
}

func compareRacks(a, b *rack) int { return a.index - b.index }

func inOrder(racks []*rack) []*rack {
	slices.SortFunc(racks, compareRacks)
	return slices.Compact(racks)
}

// judge applies the tests that do not depend on a task's size.
func (f *fleet) judge(a *agent) cause { return cmp.Or(f.filter(a), a.closed) }

// filter applies the job's own.
func (f *fleet) filter(a *agent) cause {
	if f.allowed != nil {
		if _, allowed := slices.BinarySearchFunc(f.allowed, a.rack, compareRacks); !allowed {
			return otherRack
		}
	}
	if refusing := f.refusing(a); refusing != nil && refusing.rule != nil {
		return breaksRule
	} else if refusing != nil {
		return otherAttributes
	}
	return eligible
}

// refusing returns the first filter that does not admit an agent, or nil.
func (f *fleet) refusing(a *agent) *filter {
	for i := range f.filters {
		if !f.filters[i].admits(a) {
			return &f.filters[i]
		}
	}
	return nil
}

// eligibleRacks returns the racks with an agent that a class may use. It starts from whatever rules out the most.
func (p *Placer) eligibleRacks(c *class) (racks []*rack) {
	mayUse := func(a *agent) bool {
		p.effort += 1 + len(c.filters)
		return c.mayUse(a)
	}
	if i := slices.IndexFunc(c.filters, func(f filter) bool { return !f.negated }); i >= 0 && len(c.filters[i].holders) < len(p.agents)/4 {
		for _, index := range c.filters[i].holders {
			if a := p.agents[index]; mayUse(a) {
				racks = append(racks, a.rack)
			}
		}
		return inOrder(racks)
	}
	candidates := p.racks
	if c.allowed != nil {
		candidates = c.allowed
	}
	for _, r := range candidates {
		if slices.ContainsFunc(r.agents, mayUse) {
			racks = append(racks, r)
		}
	}
	return racks
}
