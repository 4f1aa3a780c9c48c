package placement

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// shapeKey is equal for tasks that fit the same offers and have the same rank.
type shapeKey struct {
	need, overhead      resource.Amounts
	ports, role, rules  string
	priority            int
	revocable, recovery bool
}

// shape holds what is decided once for the queues of any number of jobs.
type shape struct {
	shapeKey
	placement *job.Placement
	task      resource.Request
	whole     resource.Request // with a new shared executor, whose ports follow the task's
	users     int

	epoch  uint64
	filter *filter
	racks  []*member // those with an agent that is large enough

	awake    ranking[*queue]
	blocked  roster[*queue]
	waitlist waitlist // the blocked queues that a lot anywhere could help
	seen     uint64   // no lot up to this number fits
	hand     *hand    // during a pass

	inWanting, inStirred, inPass int
}

func keyOf(stage *job.Stage, need resource.Amounts, recovery bool) shapeKey {
	key := shapeKey{need: need, role: stage.Role, rules: filterKey(&stage.Placement), priority: stage.Priority, revocable: stage.Revocable, recovery: recovery}
	if stage.Executor != nil {
		key.overhead = stage.Executor.Resources.Amounts()
	}
	if ports := wantedPorts(stage); len(ports) > 0 {
		packed := binary.AppendUvarint(nil, uint64(len(stage.Ports)))
		for _, port := range ports {
			packed = binary.BigEndian.AppendUint16(packed, port)
		}
		key.ports = string(packed)
	}
	return key
}

// wantedPorts lists a task's host ports, and then its executor's.
func wantedPorts(stage *job.Stage) []uint16 {
	all := stage.Ports
	if stage.Executor != nil {
		all = slices.Concat(all, stage.Executor.Ports)
	}
	ports := make([]uint16, len(all))
	for i, port := range all {
		ports[i] = port.Host
	}
	return ports
}

func newShape(key shapeKey, stage *job.Stage) *shape {
	ports := wantedPorts(stage)
	return &shape{
		shapeKey:  key,
		placement: &stage.Placement,
		task:      resource.Request{Amounts: key.need, Revocable: key.revocable, Ports: ports[:len(stage.Ports)]},
		whole:     resource.Request{Amounts: key.need.Plus(key.overhead), Revocable: key.revocable, Ports: ports},
		awake:     newRanking(func(q *queue) *int { return &q.inAwake }, (*queue).before),
		blocked:   roster[*queue]{position: func(q *queue) *int { return &q.inBlocked }},
	}
}

// survey finds the racks that could hold the shape.
func (p *Placer) survey(s *shape) {
	if s.epoch == p.epoch {
		return
	}
	s.epoch, s.filter, s.racks = p.epoch, p.filter(s.rules, s.placement), s.racks[:0]
	for _, m := range s.filter.members {
		if s.couldFit(&m.largest) && slices.ContainsFunc(m.nodes, s.fitsEmpty) {
			s.racks = append(s.racks, m)
		}
	}
}

func (s *shape) couldFit(r *room) bool { return r.of(s.revocable).Covers(s.whole.Amounts) }

// fitsEmpty reports whether an agent is large enough.
func (s *shape) fitsEmpty(n *node) bool {
	return s.couldFit(&n.size) && (len(s.whole.Ports) == 0 || n.ports.Satisfies(s.whole.Ports))
}

// mayUse reports whether an agent could take the shape, given room.
func (s *shape) mayUse(n *node) bool {
	return n.open && s.filter.allowsRack(n.rack) && s.filter.hasAttributes(n.agent) && s.fitsEmpty(n)
}

func (s *shape) takesRole(l *lot) bool { return s.role == "" || s.role == l.role || l.anyRole }

// compareRank is negative if s goes before o whatever their turns.
func (s *shape) compareRank(o *shape) int {
	if s.priority != o.priority {
		return cmp.Compare(o.priority, s.priority)
	}
	return trueFirst(s.recovery, o.recovery)
}

// compareSize is negative if s is the larger.
func (s *shape) compareSize(o *shape) int {
	a, b := &s.whole.Amounts, &o.whole.Amounts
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

// Usable returns the open, live agents that meet a stage's affinity and attributes and are large enough, rack by rack.
func (p *Placer) Usable(stage *job.Stage) []*state.Agent {
	p.refresh()
	s := newShape(keyOf(stage, stage.Need, false), stage)
	p.survey(s)
	var agents []*state.Agent
	for n := range s.usable(nil) {
		agents = append(agents, n.agent)
	}
	return agents
}

// usable yields the agents that could take the shape given room, in one rack or, for nil, in all.
func (s *shape) usable(only *rack) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for _, m := range s.racks {
			if only != nil && m.rack != only {
				continue
			}
			for _, n := range m.nodes {
				if s.fitsEmpty(n) && !yield(n) {
					return
				}
			}
		}
	}
}
