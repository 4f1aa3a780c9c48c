package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// topology groups the agents by the attributes of a balance, for one fleet.
//
// The attributes that are spread over make a tree of domains, the coarsest first. A domain is compared only with its
// siblings: zones with each other, and racks within their zone. So every rule can hold at once, however uneven the fleet.
type topology struct {
	levels  []string
	domains []domain  // the first is the whole fleet
	cells   [][]*cell // by rack index
	cellOf  []*cell   // by agent index; nil if each rack is one cell
	values  []string  // of the attributes that have a limit
	counted bool      // the domains know their hosts
}

type topologyKey struct{ spread, limited [job.MaxBalanced]string }

type domain struct {
	parent   int32
	value    string
	eligible bool  // it has an agent of the fleet
	children int32 // those that are eligible
	hosts    int32 // those that are eligible, if it has no children
}

// cell is the agents of one rack that no rule of the balance tells apart, but for their hosts.
type cell struct {
	rack   *rack
	index  int   // among its rack's
	domain int32 // the finest
	values [job.MaxBalanced]int32
}

// ValueOf returns the value of an attribute by which an agent is grouped, or "" if it has none.
func ValueOf(a *state.Agent, name string) string {
	switch values := a.Attributes[name]; {
	case name == job.RackAttribute:
		return a.Rack
	case name == job.HostAttribute:
		return a.Host
	case len(values) == 0:
		return ""
	default:
		return slices.Min(values)
	}
}

// coarsestFirst orders attributes by how many values some agents have.
func coarsestFirst(names []string, agents []*state.Agent) []string {
	if len(names) < 2 {
		return names
	}
	distinct := map[string]int{}
	for _, name := range names {
		seen := map[string]bool{}
		for _, a := range agents {
			seen[ValueOf(a, name)] = true
		}
		distinct[name] = len(seen)
	}
	slices.SortStableFunc(names, func(a, b string) int { return distinct[a] - distinct[b] })
	return names
}

// Groupings returns, for each attribute that a balance spreads over, what gives a task's value. The finest comes first.
func Groupings(s *state.Reader, b job.Balance) (groupings []func(*state.Task) string) {
	names := b.Spreads()
	if len(names) > 1 {
		names = coarsestFirst(names, slices.Collect(s.Agents("")))
	}
	if b.SpreadHosts {
		names = append(names, job.HostAttribute)
	}
	for _, name := range slices.Backward(names) {
		groupings = append(groupings, func(t *state.Task) string {
			switch name {
			case job.RackAttribute:
				return t.Rack
			case job.HostAttribute:
				return t.Host
			}
			if a := s.Agent(t.Agent); a != nil {
				return ValueOf(a, name)
			}
			return ""
		})
	}
	return groupings
}

func (p *Placer) topologyOf(c *class, b job.Balance) *topology {
	key := topologyKey{spread: b.Spread}
	for i, limit := range b.Limits {
		key.limited[i] = limit.Attribute
	}
	t := c.topologies[key]
	if t == nil {
		t = p.newTopology(c, key, b.Spreads())
		c.topologies[key] = t
	}
	if b.SpreadHosts && !t.counted {
		t.counted, p.effort = true, p.effort+2*len(p.agents)
		for _, a := range p.agents {
			if c.agentOn(a.host) == a {
				t.domains[t.cell(a).domain].hosts++
			}
		}
	}
	return t
}

func (p *Placer) newTopology(c *class, key topologyKey, levels []string) *topology {
	if len(levels) > 1 {
		levels = coarsestFirst(levels, slices.Collect(p.state.Agents("")))
	}
	t := &topology{levels: levels, domains: []domain{{eligible: true}}, cells: make([][]*cell, len(p.racks))}
	b := topologyBuilder{t, key.limited, map[numbered]int32{}, map[numbered]int32{}, map[cell]*cell{}}
	byRackAlone := func(name string) bool { return name == "" || name == job.RackAttribute }
	if len(slices.DeleteFunc(slices.Concat(levels, key.limited[:]), byRackAlone)) == 0 {
		for _, r := range p.racks {
			_, eligible := slices.BinarySearchFunc(c.racks, r, compareRacks)
			b.add(r.agents[0], eligible)
		}
		p.effort += 10 * len(p.racks)
		return t
	}
	for _, a := range p.agents {
		t.cellOf = append(t.cellOf, b.add(a, c.mayUse(a)))
	}
	p.effort += 10 * len(p.agents)
	return t
}

type topologyBuilder struct {
	*topology
	limited                     [job.MaxBalanced]string
	domainNumbers, valueNumbers map[numbered]int32
	known                       map[cell]*cell
}

// numbered is a value below a domain, or of one of the limits.
type numbered struct {
	of    int32
	value string
}

func (b topologyBuilder) add(a *agent, eligible bool) *cell {
	c := cell{rack: a.rack}
	for _, name := range b.levels {
		key := numbered{c.domain, ValueOf(a.Agent, name)}
		if b.domainNumbers[key] == 0 {
			b.domainNumbers[key], b.domains = int32(len(b.domains)), append(b.domains, domain{parent: c.domain, value: key.value})
		}
		if c.domain = b.domainNumbers[key]; eligible && !b.domains[c.domain].eligible {
			b.domains[c.domain].eligible = true
			b.domains[key.of].children++
		}
	}
	for i, name := range b.limited {
		key := numbered{int32(i), ValueOf(a.Agent, name)}
		if _, known := b.valueNumbers[key]; !known {
			b.valueNumbers[key], b.values = int32(len(b.values)), append(b.values, key.value)
		}
		c.values[i] = b.valueNumbers[key]
	}
	if b.known[c] == nil {
		siblings := &b.cells[a.rack.index]
		b.known[c] = &cell{a.rack, len(*siblings), c.domain, c.values}
		*siblings = append(*siblings, b.known[c])
	}
	return b.known[c]
}

func (t *topology) cell(a *agent) *cell {
	if t.cellOf == nil {
		return t.cells[a.rack.index][0]
	}
	return t.cellOf[a.index]
}
