package placement

import (
	"iter"
	"math"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// tally counts a group's placed tasks. Only groups that are balanced have one.
type tally struct {
	placed  int32
	racks   []int32              // by rack number, without the tasks that are leaving
	hosts   map[string]hostCount // nil unless the group is spread over hosts
	version uint64
}

type hostCount struct{ placed, staying int32 }

func (t *tally) add(r *rack, host string, placed, staying int32) {
	t.version++
	t.placed += placed
	for len(t.racks) <= r.number {
		t.racks = append(t.racks, 0)
	}
	t.racks[r.number] += staying
	if t.hosts == nil {
		return
	}
	if c := t.hosts[host]; c.placed+placed == 0 {
		delete(t.hosts, host)
	} else {
		t.hosts[host] = hostCount{c.placed + placed, c.staying + staying}
	}
}

// tallyTask adds a task n times, if it is placed.
func (p *Placer) tallyTask(into *tally, t *state.Task, n int32) {
	if t == nil || !t.State.Placed() {
		return
	}
	leaving := p.trial != nil && p.trial.leaving[t.ID]
	switch {
	case leaving && p.trial.freed:
	case leaving || t.Leaving():
		into.add(p.rack(t.Rack), t.Host, n, 0)
	default:
		into.add(p.rack(t.Rack), t.Host, n, n)
	}
}

// count gives a queue's group a tally that serves it.
func (p *Placer) count(q *queue) {
	g := q.group
	if g.tally != nil && (g.tally.hosts != nil || !q.spreadOverHosts()) {
		return
	}
	g.tally = &tally{}
	if q.spreadOverHosts() {
		g.tally.hosts = map[string]hostCount{}
	}
	for t := range p.tasksOf(g.groupKey) {
		p.tallyTask(g.tally, t, 1)
	}
}

// tasksOf yields a group's stored tasks, and skips over the other steps of each run.
func (p *Placer) tasksOf(g groupKey) iter.Seq[*state.Task] {
	return func(yield func(*state.Task) bool) {
		stage := state.StageKey{Job: g.job, Step: g.step}
		for more := true; more; {
			more = false
			for t := range p.state.TasksFrom(state.TaskID{Slot: state.Slot{StageKey: stage}}) {
				if t.ID.StageKey != stage {
					more, stage.Run = t.ID.Job == g.job, max(t.ID.Run, stage.Run+1)
					break
				}
				if !yield(t) {
					return
				}
			}
		}
	}
}

// recount follows a change of a placed task.
func (p *Placer) recount(old, now *state.Task) {
	either := now
	if either == nil {
		either = old
	}
	g := p.groups[groupOf(either)]
	if g == nil || g.tally == nil {
		return
	}
	if old == nil {
		g.tally = nil // a task that is being loaded was in the state when the tally was made
	} else {
		p.tallyTask(g.tally, old, -1)
		p.tallyTask(g.tally, now, 1)
	}
	for _, q := range g.queues {
		if q.balanced() {
			p.changed.add(q)
			p.changes++
		}
	}
	p.dropIfIdle(g)
}

func (q *queue) separate() bool        { return q.stage.Placement.Agents == job.Separate }
func (q *queue) optimistic() bool      { return q.stage.Placement.Agents == job.Optimistic }
func (q *queue) spreadOverHosts() bool { return q.separate() || q.optimistic() }
func (q *queue) balanced() bool        { return q.stage.Placement.RackSensitive || q.spreadOverHosts() }

// rackLoad counts the tasks that weigh against a rack.
func (q *queue) rackLoad(r *rack) int32 {
	if !q.stage.Placement.RackSensitive || r.number >= len(q.group.tally.racks) {
		return 0
	}
	return q.group.tally.racks[r.number]
}

// hostLoad counts the tasks that weigh against an agent's host.
func (q *queue) hostLoad(n *node) int32 {
	switch {
	case q.separate():
		return q.group.tally.hosts[n.agent.Host].placed
	case q.optimistic():
		return q.group.tally.hosts[n.agent.Host].staying
	}
	return 0
}

// taken reports whether the rule of one task a host bars an agent.
func (q *queue) taken(n *node) bool { return q.separate() && q.hostLoad(n) > 0 }

// hostsTaken reports whether that rule bars every agent.
func (q *queue) hostsTaken() bool { return q.separate() && q.leastHostLoad(nil) > 0 }

func (q *queue) leastRackLoad() int32 {
	least := int32(math.MaxInt32)
	for _, m := range q.shape.racks {
		least = min(least, q.rackLoad(m.rack))
	}
	return least
}

// lightestRacks yields the usable racks that have the fewest of the group's tasks.
func (q *queue) lightestRacks() iter.Seq[*rack] {
	return func(yield func(*rack) bool) {
		least := q.leastRackLoad()
		for _, m := range q.shape.racks {
			if q.rackLoad(m.rack) == least && !yield(m.rack) {
				return
			}
		}
	}
}

func (q *queue) leastHostLoad(only *rack) int32 {
	least := int32(math.MaxInt32)
	for n := range q.shape.usable(only) {
		if least = min(least, q.hostLoad(n)); least == 0 {
			break
		}
	}
	return least
}

// level judges evenness for one queue while its counts only grow, so a least load once found is a lower bound.
type level struct {
	queue *queue
	racks floor
	hosts map[*rack]*floor // hosts are compared within a rack if racks are balanced, and otherwise under nil
}

type floor struct {
	load    int32
	version uint64 // one more than the tally's when load was found
}

// admits reports whether a load is the least, and looks for the least again only if it must.
func (f *floor) admits(load int32, t *tally, least func() int32) bool {
	if load > f.load && f.version != t.version+1 {
		f.load, f.version = least(), t.version+1
	}
	return load <= f.load
}

func (l *level) hostFloor(n *node) (*floor, *rack) {
	var scope *rack
	if l.queue.stage.Placement.RackSensitive {
		scope = n.rack
	}
	if l.hosts[scope] == nil {
		if l.hosts == nil {
			l.hosts = map[*rack]*floor{}
		}
		l.hosts[scope] = &floor{}
	}
	return l.hosts[scope], scope
}

func (l *level) rackEven(r *rack) bool {
	q := l.queue
	return l.racks.admits(q.rackLoad(r), q.group.tally, q.leastRackLoad)
}

func (l *level) hostEven(n *node) bool {
	q := l.queue
	load := q.hostLoad(n)
	if load == 0 || q.separate() {
		return load == 0
	}
	f, scope := l.hostFloor(n)
	return f.admits(load, q.group.tally, func() int32 { return q.leastHostLoad(scope) })
}

// even reports whether one more task on an agent keeps every rule of spread.
func (l *level) even(n *node) bool { return l.rackEven(n.rack) && l.hostEven(n) }

// surelyEven is even without a walk over the hosts. It may say no wrongly.
func (l *level) surelyEven(s spot) bool {
	if s.hostLoad > 0 {
		if f, _ := l.hostFloor(s.lot.node); s.hostLoad > f.load {
			return false
		}
	}
	return l.rackEven(s.lot.node.rack)
}
