package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// wishes indexes a queue's tasks by the hosts that they prefer.
type wishes struct {
	hosts  []*wish
	byName map[string]*wish
	usable int // how many hosts are
	// stranded holds the tasks whose inputs name no usable host. It is nil if the stage names the hosts.
	stranded *line
	epoch    uint64 // in which the hosts were judged
}

// wish is one host's queue.
type wish struct {
	name   string
	nodes  []*node // its agents that the queue may use
	usable bool
	tasks  *line
}

func (p *Placer) newWishes(q *queue) *wishes {
	if !q.ownHosts && len(q.stage.Placement.PreferHosts) == 0 {
		return nil
	}
	w := &wishes{byName: map[string]*wish{}}
	if q.ownHosts {
		w.stranded = newLine()
		return w
	}
	for _, host := range q.stage.Placement.PreferHosts {
		if name := p.shortName(host); w.byName[name] == nil {
			w.add(name, q.tasks)
		}
	}
	return w
}

func (w *wishes) add(name string, tasks *line) *wish {
	h := &wish{name: name, tasks: tasks}
	w.byName[name], w.hosts = h, append(w.hosts, h)
	return h
}

func (w *wishes) anyUsable() bool { return w.usable > 0 }

func (p *Placer) addWish(q *queue, t *state.Task) {
	w := q.wishes
	for _, host := range inputHosts(t, q.stage) {
		name := p.shortName(host)
		h := w.byName[name]
		if h == nil {
			h, w.epoch = w.add(name, newLine()), 0
		}
		h.tasks.Load(t)
	}
	if w.epoch != 0 {
		p.strand(q, t)
	}
}

func (p *Placer) removeWish(q *queue, t *state.Task) {
	q.wishes.stranded.Delete(t)
	for _, host := range inputHosts(t, q.stage) {
		q.wishes.byName[p.shortName(host)].tasks.Delete(t)
	}
}

func (p *Placer) hasUsableHost(q *queue, t *state.Task) bool {
	return slices.ContainsFunc(q.preferred(t), func(host string) bool { return q.wishes.byName[p.shortName(host)].usable })
}

// strand notes whether a task has a usable host to wait for.
func (p *Placer) strand(q *queue, t *state.Task) {
	w := q.wishes
	if p.hasUsableHost(q, t) {
		w.stranded.Delete(t)
	} else {
		w.stranded.Load(t)
	}
}

// checkWishes judges the preferred hosts again, after a change of the agents or of the hosts named.
func (p *Placer) checkWishes(q *queue) {
	w := q.wishes
	if w.epoch == p.epoch {
		return
	}
	changed := w.epoch == 0
	w.epoch, w.usable = p.epoch, 0
	for _, h := range w.hosts {
		h.nodes = h.nodes[:0]
		for _, n := range p.nodesNamed(h.name) {
			if q.shape.mayUse(n) {
				h.nodes = append(h.nodes, n)
			}
		}
		changed = changed || h.usable != (len(h.nodes) > 0)
		if h.usable = len(h.nodes) > 0; h.usable {
			w.usable++
		}
	}
	if changed && q.ownHosts && (w.usable < len(w.hosts) || w.stranded.Len() > 0) {
		for t := range q.tasks.Scan {
			p.strand(q, t)
		}
	}
}

// roamer returns the first task that would take any host now, or nil.
func (q *queue) roamer(now state.Time) *state.Task {
	head := ready(q.tasks, now)
	switch {
	case head == nil || q.wishes == nil || !q.patient(head, now):
		return head
	case q.stage.Patience == job.Forever:
		return nil
	case q.ownHosts:
		return ready(q.wishes.stranded, now)
	case q.wishes.anyUsable():
		return nil
	}
	return head
}

// stop is a lot on a host for which tasks wait.
type stop struct {
	lot  *lot
	wish *wish
}

// stopsOf lists the lots on a queue's preferred hosts.
func stopsOf(q *queue) []stop {
	var stops []stop
	for _, h := range q.wishes.hosts {
		for _, n := range h.nodes {
			for _, l := range n.lots {
				stops = append(stops, stop{l, h})
			}
		}
	}
	return stops
}

// chooseLocal finds a task for one of its preferred hosts. It goes round the hosts, so that
// they fill evenly and the last tasks still find room on one of theirs.
func (ps *pass) chooseLocal(q *queue) choice {
	s := ps.searchOf(q)
	var fallback choice
	for tried := 0; tried < len(s.stops); {
		s.nextStop %= len(s.stops)
		at := s.stops[s.nextStop]
		c := choice{spot: spot{lot: at.lot, executor: at.lot.executorFor(q)}, task: ready(at.wish.tasks, ps.now), local: true}
		if c.task == nil || q.taken(at.lot.node) || c.executor == nil && !ps.suits(q.shape, at.lot) {
			last := len(s.stops) - 1
			s.stops[s.nextStop], s.stops, tried = s.stops[last], s.stops[:last], 0
			continue
		}
		switch {
		case !s.level.even(at.lot.node):
		case !at.lot.lastResort:
			return c
		case fallback.lot == nil:
			fallback = c
		}
		s.nextStop++
		tried++
	}
	return fallback
}
