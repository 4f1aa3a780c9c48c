package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// agent is an agent's record with what is derived from it.
type agent struct {
	*state.Agent
	index   int   // in Placer.agents
	closed  cause // why it takes no tasks at all, or eligible
	host    *host
	rack    *rack
	offers  [sources][]*offer // one for each role; none while it is closed
	touched [sources]bool     // it is in Placer.touched

	// size and ports are what it could offer if it were empty. They cover each of its offers.
	size  room
	ports resource.PortSet

	attributes []attribute
	usage      *usage // of all its tasks; nil until it is needed, and after they change
}

// host is the agents that share a host name. There are several after a host registers anew.
type host struct {
	agents  []*agent
	waiters waitlist
}

type rack struct {
	name    string
	index   int // in Placer.racks
	agents  []*agent
	offers  [sources]offerLog
	waiters waitlist
}

// room is what an ordinary and what a revocable task can take.
type room struct{ ordinary, revocable resource.Amounts }

func roomIn(pool resource.Pool) room { return room{pool.Available(false), pool.Available(true)} }

func (r *room) of(revocable bool) *resource.Amounts {
	if revocable {
		return &r.revocable
	}
	return &r.ordinary
}

func (r room) max(o room) room { return room{r.ordinary.Max(o.ordinary), r.revocable.Max(o.revocable)} }

// shortName is the form in which host names are compared.
func (p *Placer) shortName(name string) string {
	return strings.TrimSuffix(strings.ToLower(name), p.suffix)
}

// unknownHost stands for every name that no agent has. It never changes.
var unknownHost = &host{}

func (p *Placer) host(name string) *host { return cmp.Or(p.hosts[p.shortName(name)], unknownHost) }

// AgentsChanged reports that an agent or an intent changed in the state.
func (p *Placer) AgentsChanged() { p.stale = true }

// readAgents reads the agents if they are stale, and reports whether that could change a placement.
func (p *Placer) readAgents() bool {
	if !p.stale {
		return false
	}
	changed := p.state.AgentCount() != len(p.agents)
	for _, a := range p.agents {
		if p.state.Agent(a.ID) == nil {
			p.others.Delete(a.ID)
		}
	}
	p.stale, p.agents, p.lastRefusal = false, p.agents[:0], refusal{}
	p.version++
	for record := range p.state.Agents("") {
		a := p.agentByID[record.ID]
		if closed := p.whyClosed(record); a == nil || a.closed != closed || !placesAlike(a.Agent, record) {
			a = &agent{closed: closed, size: roomIn(resource.NewPool(record.Total, record.Revocable, nil)), ports: resource.NewPortSet(record.Ports...)}
			for name, values := range record.Attributes {
				for _, value := range values {
					a.attributes = append(a.attributes, attribute{name, canonical(value)})
				}
			}
			changed = true
		} else if a.Unheard() != record.Unheard() {
			p.touchHost(a.host)
		}
		a.Agent, p.agents = record, append(p.agents, a)
	}
	return changed
}

func placesAlike(a, b *state.Agent) bool {
	return a == b || a.Host == b.Host && a.Rack == b.Rack && a.Total == b.Total && a.Revocable == b.Revocable && a.Maintenance == b.Maintenance &&
		a.Liveness == b.Liveness && slices.Equal(a.Ports, b.Ports) && slices.Equal(a.Disks, b.Disks) && maps.EqualFunc(a.Attributes, b.Attributes, slices.Equal)
}

// indexAgents groups the agents by host and rack. All their offers are then still to be listed.
func (p *Placer) indexAgents() {
	for i, a := range p.agents {
		h, r := p.host(a.Host), p.rackByName[a.Rack]
		if h == unknownHost {
			h = &host{}
			p.hosts[p.shortName(a.Host)] = h
		}
		if r == nil {
			r = &rack{name: a.Rack, index: len(p.racks)}
			p.rackByName[a.Rack], p.racks = r, append(p.racks, r)
		}
		h.agents, r.agents = append(h.agents, a), append(r.agents, a)
		p.agentByID[a.ID], a.index, a.host, a.rack = a, i, h, r
		a.offers, a.touched = [sources][]*offer{}, [sources]bool{}
		p.touchHost(h)
	}
}

// grow widens an agent that offers more than its record says, as one can that was learned from a single offer.
func (a *agent) grow(o *offer) bool {
	if a.size.max(o.free) == a.size && !slices.ContainsFunc(o.pool, func(part resource.Part) bool { return !a.ports.Covers(part.Ports) }) {
		return false
	}
	a.size, a.ports = a.size.max(o.free), a.ports.Union(o.pool.PortSet())
	return true
}
