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
	need, overhead           resource.Amounts // of the task, and of a shared executor
	ports, role, constraints string
	priority                 int
	revocable, recovery      bool
	nominated                bool // such tasks have room that no offer shows, so they cannot be skipped with the others
}

// class holds what is worked out once for the queues of any number of jobs.
type class struct {
	classKey
	serial   uint64
	rules    *job.Placement   // only its racks and attributes are common to the class
	task     resource.Request // in an executor that is already paid for
	whole    resource.Request // with a new shared executor, whose ports follow the task's
	verdicts []cause          // see judgeAgents
	racks    []*rack          // those with an eligible agent
	hosts    []int32          // how many are eligible, by rack index; nil until a spread needs it

	active   *btree.BTreeG[*queue] // in the order of placement
	runnable bool                  // it is in Placer.runnable
	waiters  waitlist              // the blocked queues that an offer anywhere could help

	offers    offerIndex
	offered   []*rack // the racks with an offer that suited at the start of the pass with this serial number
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
	ports := hostPorts(stage)
	key := classKey{t.Need, overheadOf(stage), "", stage.Role, constraintsKey(&stage.Placement), stage.Priority, stage.Revocable, t.Recovery, t.Nominated != ""}
	if ports != nil {
		key.ports = fmt.Sprint(len(stage.Ports), ports)
	}
	if c := p.classes[key]; c != nil {
		return c
	}
	if p.verdicts[key.constraints] == nil {
		p.verdicts[key.constraints] = p.judgeAgents(&stage.Placement)
	}
	c := &class{classKey: key, serial: p.nextSerial(), rules: &stage.Placement, verdicts: p.verdicts[key.constraints], active: newTree((*queue).before)}
	c.task = resource.Request{Amounts: key.need, Revocable: key.revocable, Ports: ports[:len(stage.Ports)]}
	c.whole = resource.Request{Amounts: key.need.Plus(key.overhead), Revocable: key.revocable, Ports: ports}
	for _, r := range p.racks {
		if c.fits(&r.largest) && slices.ContainsFunc(r.agents, c.mayUse) {
			c.racks = append(c.racks, r)
		}
	}
	if p.classes[key] = c; c.racks != nil {
		p.byCPUs.Set(c)
	}
	return c
}

// fits leaves ports aside.
func (c *class) fits(r *room) bool { return r.of(c.revocable).Covers(c.whole.Amounts) }

func (c *class) takesRole(o *offer) bool { return c.role == "" || c.role == o.role || o.estimated }

func fewerCPUs(a, b *class) bool {
	return cmp.Or(cmp.Compare(a.whole.Amounts.CPUs, b.whole.Amounts.CPUs), cmp.Compare(a.serial, b.serial)) < 0
}

// compareRank is negative if k goes before o whatever their turns.
func (k *classKey) compareRank(o *classKey) int {
	if k.priority != o.priority {
		return cmp.Compare(o.priority, k.priority)
	}
	return trueFirst(k.recovery, o.recovery)
}

// compareSize is negative if c is the larger.
func (c *class) compareSize(o *class) int {
	a, b := &c.whole.Amounts, &o.whole.Amounts
	return cmp.Or(cmp.Compare(b.Mem, a.Mem), cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(b.GPUs, a.GPUs), cmp.Compare(b.Disk, a.Disk))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
