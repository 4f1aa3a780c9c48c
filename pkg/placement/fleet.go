package placement

import (
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/pkg/job"
)

// fleet is the agents that a class may use. Classes share one if they have the same constraints, and fit the same shapes of agent.
type fleet struct {
	allowed    []*rack // by index; nil if any will do
	attributes [][]int // for each that is asked for, the indexes of the agents that have it, in order; the rarest first
	racks      []*rack // those with an eligible agent
	hosts      []int32 // see countHosts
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

// attribute is one value of one of an agent's attributes.
type attribute struct{ name, value string }

// canonical gives numbers one spelling. Mesos turns text that looks like a number into one, so 007 must match the 7 that an agent then reports.
func canonical(value string) string {
	if number, err := strconv.ParseFloat(value, 64); err == nil {
		return strconv.FormatFloat(number, 'g', -1, 64)
	}
	return value
}

func (p *Placer) indexAttributes() {
	p.holders, p.namesakes = map[attribute][]int{}, map[string][]*rack{}
	for _, r := range p.racks {
		p.namesakes[canonical(r.name)] = append(p.namesakes[canonical(r.name)], r)
	}
	for _, a := range p.agents {
		for _, key := range a.attributes {
			p.holders[key] = append(p.holders[key], a.index)
		}
	}
	p.effort += 10 * len(p.agents)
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
	if p.holders == nil && len(rules.Racks)+len(rules.Attributes) > 0 {
		p.indexAttributes()
	}
	f := &fleet{}
	for name, value := range rules.Attributes {
		f.attributes = append(f.attributes, p.holders[attribute{name, canonical(value)}])
	}
	slices.SortFunc(f.attributes, func(a, b []int) int { return len(a) - len(b) })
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

// judge applies the filters that do not depend on a task's size.
func (f *fleet) judge(a *agent) cause {
	if f.allowed != nil {
		if _, allowed := slices.BinarySearchFunc(f.allowed, a.rack, compareRacks); !allowed {
			return otherRack
		}
	}
	for _, holders := range f.attributes {
		if _, has := slices.BinarySearch(holders, a.index); !has {
			return otherAttributes
		}
	}
	return a.closed
}

// eligibleRacks returns the racks with an agent that a class may use. It starts from whatever rules out the most.
func (p *Placer) eligibleRacks(c *class) (racks []*rack) {
	mayUse := func(a *agent) bool {
		p.effort += 1 + len(c.attributes)
		return c.mayUse(a)
	}
	if c.attributes != nil && len(c.attributes[0]) < len(p.agents)/4 {
		for _, index := range c.attributes[0] {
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

// countHosts counts the eligible hosts in each of a class's racks, once for its fleet.
func (p *Placer) countHosts(c *class) []int32 {
	for _, r := range c.racks[len(c.hosts):] {
		var n int32
		for _, a := range r.agents {
			if c.agentOn(a.host) == a {
				n++
			}
		}
		c.hosts, p.effort = append(c.hosts, n), p.effort+2*len(r.agents)
	}
	return c.hosts
}
