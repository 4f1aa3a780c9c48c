package placement

import (
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// cluster is the placer's view of the agents.
type cluster struct {
	suffix  string
	stale   bool
	epoch   uint64 // grows when an agent changes in a way that matters here
	nodes   map[string]*node
	ordered []*node            // by host
	named   map[string][]*node // by short host name
	racks   []*rack
	rackIDs map[string]*rack
	filters map[string]*filter
}

func newCluster(suffix string) cluster {
	if suffix = strings.Trim(strings.ToLower(suffix), "."); suffix != "" {
		suffix = "." + suffix
	}
	return cluster{suffix: suffix, stale: true, epoch: 1, nodes: map[string]*node{}, rackIDs: map[string]*rack{}, filters: map[string]*filter{}}
}

// node is one agent.
type node struct {
	agent  *state.Agent // nil if the state has none of this ID
	rack   *rack
	intent *state.Intent
	open   bool // it takes tasks
	// size and ports are what it could offer if it were empty.
	size     room
	ports    resource.PortSet
	lots     []*lot
	waitlist waitlist
	books
}

func (n *node) awaitsMaintenance(now state.Time) bool { return n.agent.Maintenance.End > now }

// room is what an ordinary and what a revocable task can take.
type room struct{ ordinary, revocable resource.Amounts }

func roomIn(pool resource.Pool) room { return room{pool.Available(false), pool.Available(true)} }

func (r *room) of(revocable bool) resource.Amounts {
	if revocable {
		return r.revocable
	}
	return r.ordinary
}

func (r room) max(o room) room { return room{r.ordinary.Max(o.ordinary), r.revocable.Max(o.revocable)} }

// rack has a number, so that counts by rack are slices.
type rack struct {
	name   string
	number int
	// The lots of its open agents, oldest first. Those that await maintenance stand apart.
	lots, lastResort []*lot
	waitlist         waitlist
}

func (c *cluster) rack(name string) *rack {
	r := c.rackIDs[name]
	if r == nil {
		r = &rack{name: name, number: len(c.racks)}
		c.rackIDs[name], c.racks = r, append(c.racks, r)
	}
	return r
}

func (c *cluster) node(id string) *node {
	n := c.nodes[id]
	if n == nil {
		n = &node{}
		c.nodes[id], c.stale = n, true
	}
	return n
}

// shortName is the form in which host names are compared.
func (c *cluster) shortName(host string) string {
	return strings.TrimSuffix(strings.ToLower(host), c.suffix)
}

// AgentsChanged reports that an agent or an intent changed in the state.
func (p *Placer) AgentsChanged() { p.stale = true }

// refresh reads the agents again, if they may have changed.
func (p *Placer) refresh() {
	if !p.stale {
		return
	}
	known, changed := len(p.ordered), false
	p.ordered = p.ordered[:0]
	for a := range p.state.Agents("") {
		n := p.node(a.ID)
		p.ordered = append(p.ordered, n)
		changed = p.read(n, a) || changed
	}
	if len(p.nodes) > len(p.ordered) {
		maps.DeleteFunc(p.nodes, p.forget)
	}
	p.stale = false
	p.stamp++
	if changed || known != len(p.ordered) {
		p.newEpoch()
	}
}

// forget closes a node whose agent has left the state, and reports whether it can go.
func (p *Placer) forget(id string, n *node) bool {
	if p.state.Agent(id) != nil {
		return false
	}
	n.agent, n.open = nil, false
	return len(n.lots) == 0
}

// read updates a node, and reports whether that could change a placement.
func (p *Placer) read(n *node, a *state.Agent) bool {
	n.intent = p.state.Governing(a.Host, a.Rack)
	if n.intent == nil && p.trial != nil {
		n.intent = p.trial.closing(a)
	}
	open := a.Liveness == state.Alive && !a.Deactivated && n.intent == nil
	alike := n.agent == a || n.agent != nil && sameAgent(n.agent, a)
	changed := !alike || open != n.open || n.grown
	n.agent, n.open, n.grown = a, open, false
	if !alike {
		n.rack, n.size, n.ports = p.rack(a.Rack), roomIn(resource.NewPool(a.Total, a.Revocable, nil)), resource.NewPortSet(a.Ports...)
	}
	if changed {
		n.estimated = false
		for _, l := range n.lots {
			n.size, n.ports = n.size.max(l.free), n.ports.Union(l.pool.PortSet())
		}
	}
	return changed
}

func sameAgent(a, b *state.Agent) bool {
	return a.Host == b.Host && a.Rack == b.Rack && a.Total == b.Total && a.Revocable == b.Revocable && a.Maintenance == b.Maintenance &&
		slices.Equal(a.Ports, b.Ports) && maps.EqualFunc(a.Attributes, b.Attributes, slices.Equal)
}

// exceededBy reports whether a lot holds more than the node is known to have.
func (n *node) exceededBy(l *lot) bool {
	return n.size.max(l.free) != n.size || slices.ContainsFunc(l.pool, func(part resource.Part) bool { return !n.ports.Covers(part.Ports) })
}

func (p *Placer) newEpoch() {
	p.epoch++
	p.named = nil
	clear(p.filters)
	p.unshelve()
	p.reconsider()
}

// nodesNamed returns the agents of a host, by its short name.
func (c *cluster) nodesNamed(name string) []*node {
	if c.named == nil {
		c.named = make(map[string][]*node, len(c.ordered))
		for _, n := range c.ordered {
			short := c.shortName(n.agent.Host)
			c.named[short] = append(c.named[short], n)
		}
	}
	return c.named[name]
}
