package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A pinned task is nominated for the one agent that it can use: that of its volumes, or for a system job, that of its host.

// SystemHost is a host that a system job's placement allows.
type SystemHost struct {
	Agent     string // one that takes tasks, if any does
	InService bool
}

// HostsFor returns, by name, the hosts that a stage's racks, attributes and rules allow, whatever their size.
func (p *Placer) HostsFor(stage *job.Stage) map[string]SystemHost {
	p.sync(p.source)
	c, hosts := p.classOf(&state.Task{Need: stage.Need}, stage), map[string]SystemHost{}
	for _, a := range p.agents {
		if c.filter(a) == eligible && !hosts[a.Host].InService {
			hosts[a.Host] = SystemHost{a.ID, a.closed == eligible}
		}
	}
	return hosts
}

// offersOn returns an agent's offers from the pass's source.
func (ps *pass) offersOn(a *agent) []*offer {
	if ps.freed != nil && ps.freed.agent == a {
		return []*offer{ps.freed}
	}
	return a.offers[ps.source]
}

// choosePinned waits for no evenness, since there is no other place.
func (ps *pass) choosePinned(q *queue) choice {
	t, a := ready(q.tasks, ps.now), ps.agentByID[q.nominated]
	if t == nil || a == nil || !q.class.mayUse(a) || q.spread.taken(a) {
		return choice{}
	}
	for _, o := range ps.offersOn(a) {
		if ps.takesPinned(q.class, o, t) {
			return choice{offer: o, task: t}
		}
	}
	return choice{}
}

func (p *Placer) takesPinned(c *class, o *offer, t *state.Task) bool {
	if t.System {
		return c.takesRole(o) && o.poolFor(t).Fits(c.whole)
	}
	reserved, offered := o.holds(p.state.ReservationOf(t), c.whole.Amounts)
	pool := o.poolFor(t)
	return offered && pool.Reservable().Covers(c.whole.Amounts.Minus(reserved)) && pool.HasPorts(c.whole)
}

// poolFor returns what a task can take of an offer, with the room that is kept for it. It may not be changed.
func (o *offer) poolFor(t *state.Task) resource.Pool { return slices.Concat(o.pool, o.kept[t.ID]) }

// pinnedObstacle says what keeps a pinned queue's task from being placed.
func (ps *pass) pinnedObstacle(q *queue) Waiting {
	t, a := q.head(), ps.agentByID[q.nominated]
	r := ps.state.ReservationOf(t)
	why := ps.whyNotOn(q, a, r)
	if r == nil {
		why.Detail = t.Host + " " + why.Detail
		return why
	}
	detail := fmt.Sprintf("instance %d has its volumes on %s, which %s", t.ID.Instance, r.Host, why.Detail)
	if a == nil || a.Liveness != state.Alive || r.Missing {
		var ids []string
		for _, v := range r.Volumes {
			ids = append(ids, r.ID.Volume(v.Name))
		}
		detail += fmt.Sprintf("; if the data is gone for good, `berth volume destroy %s` lets the instance start empty", strings.Join(ids, " "))
	}
	return Waiting{Reason: VolumePinned, Detail: detail}
}

// whyNotOn completes a sentence about the agent of a pinned task. The agent and the reservation may be nil.
func (ps *pass) whyNotOn(q *queue, a *agent, r *state.Reservation) Waiting {
	c := q.class
	switch {
	case a == nil || a.Liveness != state.Alive:
		return Waiting{Reason: NoOffers, Detail: "is lost"}
	case a.Unheard():
		return Waiting{Reason: NoOffers, Detail: "has not been heard from by the new master"}
	case a.closed == deactivated:
		return Waiting{Reason: NoOffers, Detail: "is deactivated in Mesos"}
	case a.closed != eligible:
		intent := ps.state.Governing(a.Host, a.Rack)
		return Waiting{Reason: Frozen, Detail: fmt.Sprintf("takes no task until the %s of %s is over", intent.Want, intent.Target)}
	case r != nil && r.Missing:
		return Waiting{Reason: NoOffers, Detail: "is registered, and no longer has them"}
	case c.filter(a) != eligible:
		return Waiting{Reason: RuleMismatch, Detail: "is not allowed by the job's placement"}
	case q.spread.taken(a):
		return Waiting{Reason: RuleMismatch, Detail: "is barred: " + q.spread.describeLimit(a, &q.stage.Placement).Detail}
	}
	o, need, beyond := ps.offersOn(a)[0], ps.requestOf(c, q.head()).Amounts, ""
	if r != nil {
		beyond = " beyond its reservation"
	}
	pool := o.poolFor(q.head())
	for i, kind := range resource.Scalars {
		if free := pool.Available(c.revocable).Of(kind); free < need.Of(kind) {
			return Waiting{Reason: shortages[i], Detail: fmt.Sprintf("lacks %s: %s needed%s, %s free",
				nounOf(kind), formatBeside(need.Of(kind), kind, need.Of(kind)), beyond, formatBeside(need.Of(kind), kind, free))}
		}
	}
	if ports := pool.PortSet(); !pool.HasPorts(c.whole) {
		if i := slices.IndexFunc(c.whole.Ports, func(port uint16) bool { return port != 0 && !ports.Contains(port) }); i >= 0 {
			return Waiting{Reason: InsufficientPorts, Detail: fmt.Sprintf("lacks port %d", c.whole.Ports[i])}
		}
		return Waiting{Reason: InsufficientPorts, Detail: fmt.Sprintf("lacks ports: %d needed, %d free", len(c.whole.Ports), ports.Len())}
	}
	return Waiting{Reason: NoOffers, Detail: fmt.Sprintf("should have room for %s; waiting for an offer from Mesos", c.whole.Amounts)}
}
