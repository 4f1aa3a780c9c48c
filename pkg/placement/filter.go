package placement

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxFilters bounds the cache of filters.
const maxFilters = 1024

// filter is a rack affinity and attributes, with the open agents that meet them in one epoch.
type filter struct {
	racks      []value
	attributes []attribute
	members    []*member
}

type attribute struct {
	name string
	value
}

// member is the matching agents of one rack.
type member struct {
	rack    *rack
	nodes   []*node
	largest room
}

// value is a wanted rack or attribute value. Mesos turns text that looks like
// a number into one, so 007 must match the 7 that an agent then reports.
type value struct {
	text    string
	number  float64
	numeric bool
}

func newValue(text string) value {
	number, err := strconv.ParseFloat(text, 64)
	return value{text, number, err == nil}
}

func (v value) matches(text string) bool {
	if text == v.text || !v.numeric {
		return text == v.text
	}
	other := newValue(text)
	return other.numeric && other.number == v.number
}

func filterKey(rules *job.Placement) string {
	if len(rules.Racks) == 0 && len(rules.Attributes) == 0 {
		return ""
	}
	return fmt.Sprintf("%q%q", rules.Racks, rules.Attributes)
}

func (c *cluster) filter(key string, rules *job.Placement) *filter {
	if f := c.filters[key]; f != nil {
		return f
	}
	if len(c.filters) >= maxFilters {
		clear(c.filters)
	}
	f := &filter{}
	for _, name := range rules.Racks {
		f.racks = append(f.racks, newValue(name))
	}
	for _, name := range slices.Sorted(maps.Keys(rules.Attributes)) {
		f.attributes = append(f.attributes, attribute{name, newValue(rules.Attributes[name])})
	}
	f.gather(c)
	c.filters[key] = f
	return f
}

func (f *filter) gather(c *cluster) {
	byRack := make([]*member, len(c.racks))
	for _, r := range c.racks {
		if f.allowsRack(r) {
			byRack[r.number] = &member{rack: r}
		}
	}
	for _, n := range c.ordered {
		if m := byRack[n.rack.number]; m != nil && n.open && f.hasAttributes(n.agent) {
			m.nodes, m.largest = append(m.nodes, n), m.largest.max(n.size)
		}
	}
	f.members = slices.DeleteFunc(byRack, func(m *member) bool { return m == nil || m.nodes == nil })
}

func (f *filter) allowsRack(r *rack) bool {
	return len(f.racks) == 0 || slices.ContainsFunc(f.racks, func(v value) bool { return v.matches(r.name) })
}

func (f *filter) hasAttributes(a *state.Agent) bool {
	for _, wanted := range f.attributes {
		if !slices.ContainsFunc(a.Attributes[wanted.name], wanted.matches) {
			return false
		}
	}
	return true
}
