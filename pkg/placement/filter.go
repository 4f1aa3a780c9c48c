package placement

import (
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/pkg/job"
)

// filter is the one test of an agent's attributes, whether a job spells it as attributes or as a rule.
type filter struct {
	holders []int // the indexes of the agents that have a matching value, in order
	negated bool
	rule    *job.Rule // nil for attributes
}

func (f *filter) admits(a *agent) bool {
	_, has := slices.BinarySearch(f.holders, a.index)
	return has != f.negated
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

// filtersOf returns a placement's filters, the one that lists the fewest agents first.
func (p *Placer) filtersOf(placement *job.Placement) (filters []filter) {
	for name, value := range placement.Attributes {
		filters = append(filters, filter{holders: p.holders[attribute{name, canonical(value)}]})
	}
	for i := range placement.Rules {
		r := &placement.Rules[i]
		if r.Like != "" {
			filters = append(filters, filter{p.matching(r.Attribute, r.Like), false, r})
		} else if (r.Spread || r.MaxPer > 0) && r.Attribute != job.HostAttribute && r.Attribute != job.RackAttribute {
			// An agent that lacks the attribute could be anywhere.
			filters = append(filters, filter{p.matching(r.Attribute, `(?s).*`), false, r})
		}
		if r.Unlike != "" {
			filters = append(filters, filter{p.matching(r.Attribute, r.Unlike), true, r})
		}
	}
	slices.SortStableFunc(filters, func(a, b filter) int { return len(a.holders) - len(b.holders) })
	return filters
}

// matching returns the indexes of the agents with a value that matches a pattern, in order.
func (p *Placer) matching(name, pattern string) (holders []int) {
	switch name {
	case job.HostAttribute:
		pattern = "(?i)" + pattern
	case job.RackAttribute:
	default:
		holders = slices.Clone(p.holders[attribute{name, canonical(pattern)}])
	}
	values, expression := p.valuesOf(name), job.CompilePattern(pattern)
	for value, agents := range values {
		if expression.MatchString(value) {
			holders = append(holders, agents...)
		}
	}
	p.effort += 10*len(values) + len(holders) + 10*len(pattern)
	slices.Sort(holders)
	return slices.Compact(holders)
}

// valuesOf returns the indexes of the agents that have each value of an attribute. A host also goes by its short name.
func (p *Placer) valuesOf(name string) map[string][]int {
	if p.values[name] != nil {
		return p.values[name]
	}
	holders := map[string][]int{}
	for _, a := range p.agents {
		values := a.Attributes[name]
		switch name {
		case job.RackAttribute:
			values = []string{a.Rack}
		case job.HostAttribute:
			values = slices.Compact([]string{a.Host, p.shortName(a.Host)})
		}
		for _, value := range values {
			holders[value] = append(holders[value], a.index)
		}
	}
	p.values[name], p.effort = holders, p.effort+5*len(p.agents)
	return holders
}
