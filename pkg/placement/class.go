package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// classKey is equal for tasks that fit the same offers and have the same rank.
type classKey struct {
	need, overhead   resource.Amounts // of the task, and of a shared executor
	ports, role      string
	newVolumes       string // those that each task makes; need includes their space on the root disk
	reserves         bool   // its tasks run on reservations
	constraints      job.Fingerprint
	rank             int // twice the priority, plus one for recovery; the higher goes first whatever the turns
	revocable, batch bool
	nominated        bool // such tasks have room that no offer shows, so they cannot be skipped with the others
}

// class holds what is worked out once for the queues of any number of jobs.
type class struct {
	whole resource.Request // with a new shared executor, whose ports follow the task's
	classKey
	rules *job.Placement // only its racks, attributes and rules are common to the class
	// task and executor are what each takes of an offer's pool.
	task, executor resource.Request
	volumes        []job.Volume // see newVolumes
	*fleet

	active   *btree.BTreeG[*queue] // in the order of placement
	runnable bool                  // it is in Placer.runnable
	waiters  waitlist              // the blocked queues that an offer anywhere could help

	offers    [sources][]offerIndex // by rack index
	offered   []*rack               // the racks with an offer that suited at the start of the pass with this serial number
	pass      uint64
	diagnosis diagnosis
}

// hostPorts lists a task's host ports, and then its executor's.
func hostPorts(stage *job.Stage) (ports []uint16) {
	all := stage.Ports
	if stage.Executor != nil {
		all = slices.Concat(all, stage.Executor.Ports)
	}
	for _, port := range all {
		ports = append(ports, port.Host)
	}
	return ports
}

func overheadOf(stage *job.Stage) resource.Amounts {
	if stage.Executor == nil {
		return resource.Amounts{}
	}
	return stage.Executor.Resources.Amounts()
}

func (p *Placer) classOf(t *state.Task, stage *job.Stage) *class {
	ports, rules := hostPorts(stage), &stage.Placement
	key := classKey{need: t.Need, overhead: overheadOf(stage), role: stage.Role, rank: 2 * stage.Priority, revocable: stage.Revocable, nominated: t.Nominated != ""}
	key.constraints, key.batch = stage.ConstraintsKey(), t.Batch()
	if t.Recovery {
		key.rank++
	}
	if ports != nil {
		key.ports, p.effort = fmt.Sprint(len(stage.Ports), ports), p.effort+5*len(ports)
	}
	var volumes []job.Volume
	if key.reserves = stage.HasPersistentVolumes(); key.reserves && !t.Pinned() {
		volumes = stage.PersistentVolumes()
		key.newVolumes, key.need = fmt.Sprint(volumes), key.need.Plus(rootSpace(volumes))
	}
	if c := p.classes[key]; c != nil {
		return c
	}
	c := &class{classKey: key, rules: rules, volumes: volumes, active: newTree((*queue).before)}
	c.task, c.executor = resource.Request{Revocable: key.revocable, Ports: ports[:len(stage.Ports)]}, resource.Request{Revocable: key.revocable}
	if !key.reserves {
		c.task.Amounts, c.executor.Amounts = key.need, key.overhead
	}
	c.whole = resource.Request{Amounts: key.need.Plus(key.overhead), Revocable: key.revocable, Ports: ports}
	p.findFleet(c)
	if p.classes[key] = c; c.racks != nil {
		p.feasible = append(p.feasible, c)
	}
	return c
}

// fits leaves ports aside.
func (c *class) fits(r *room) bool { return r.of(c.whole.Revocable).Covers(c.whole.Amounts) }

func (c *class) takesRole(o *offer) bool {
	return c.role == "" && (!c.reserves || o.role != anyRole) || c.role == o.role || o.estimated
}

// compareSize is negative if c is the larger.
func (c *class) compareSize(o *class) int {
	a, b := &c.whole.Amounts, &o.whole.Amounts
	return cmp.Or(cmp.Compare(b.Mem, a.Mem), cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(b.GPUs, a.GPUs), cmp.Compare(b.Disk, a.Disk))
}

// cause is why an agent cannot take a task.
type cause uint8

const (
	eligible cause = iota
	lacksPorts
	otherRole
	rackDecommissioning
	hostDecommissioning
	frozen
	deactivated
	unheard // only in explanations
	lost
	otherAttributes
	breaksRule
	lacksReservation
	otherRack
	tooSmall    // even when empty; explanations turn it into what is lacking
	lacksScalar // and on, in the order of resource.Scalars
)

// check is the one test of eligibility: whether an agent could take a task of the class, given room.
func (c *class) check(a *agent) cause {
	why := c.judge(a)
	if why == eligible && !c.fitsEmpty(a) {
		return tooSmall
	}
	return why
}

func (c *class) fitsEmpty(a *agent) bool {
	return c.fits(&a.size) && (len(c.whole.Ports) == 0 || a.ports.Satisfies(c.whole.Ports))
}

func (c *class) mayUse(a *agent) bool { return c.check(a) == eligible }

// agentOn returns the first of a host's agents that the class may use, or nil.
func (c *class) agentOn(h *host) *agent {
	if i := slices.IndexFunc(h.agents, c.mayUse); i >= 0 {
		return h.agents[i]
	}
	return nil
}

// penalty scores an agent as a last resort if it awaits maintenance, or has GPUs that the task would strand.
func (c *class) penalty(a *agent, now state.Time) score {
	if a.Maintenance.End > now || a.size.ordinary.GPUs > 0 && c.whole.Amounts.GPUs == 0 {
		return onLastResort
	}
	return 0
}

func (p *Placer) whyClosed(a *state.Agent) cause {
	switch intent := p.state.Governing(a.Host, a.Rack); {
	case a.Liveness != state.Alive:
		return lost
	case intent == nil && a.Deactivated:
		return deactivated
	case intent == nil:
		return eligible
	case intent.Want == state.Freeze:
		return frozen
	case intent.Target.Scope == state.RackScope:
		return rackDecommissioning
	}
	return hostDecommissioning
}
