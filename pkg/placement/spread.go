package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// spreadKey names the tasks that are spread together: a job's, or a step's, in all versions and runs.
func spreadKey(k state.StageKey) state.StageKey { return state.StageKey{Job: k.Job, Step: k.Step} }

// spread counts such tasks for one class and one set of rules. A task's load counts toward evenness until
// it is leaving, and its claim bars its host under `separate` until it has ended. A nomination has both.
type spread struct {
	class  *class
	byRack bool
	agents job.Spread

	racks      []rackLoad         // by rack index
	hosts      map[*host]hostLoad // without those that have no claim; empty unless byHost
	rackLevels histogram          // of the eligible racks, if byRack

	offers  [sources][]offerIndex // in place of the class's, if byHost
	waiters waitlist
}

type rackLoad struct {
	load     int32
	eligible bool
	// hostLevels is of the eligible hosts that this rack's are compared with: its own if byRack, or else all.
	// It is nil unless the rule is `optimistic`.
	hostLevels *histogram
}

type hostLoad struct{ claims, load int32 }

// histogram counts racks or hosts by their load, so that the least and the greatest are known at once.
type histogram struct {
	counts []int32 // the last is not zero
	least  int32
}

// move changes the load of one member.
func (h *histogram) move(from, to int32) {
	h.counts = append(h.counts, make([]int32, max(int(to)+1-len(h.counts), 0))...)
	h.counts[from]--
	h.counts[to]++
	for h.least = min(h.least, to); h.counts[h.least] == 0; {
		h.least++
	}
	for h.counts[len(h.counts)-1] == 0 {
		h.counts = h.counts[:len(h.counts)-1]
	}
}

// spreadOf returns nil for a queue that has no rule of spread.
func (p *Placer) spreadOf(q *queue) *spread {
	key, rules := spreadKey(q.StageKey), &q.stage.Placement
	if !rules.RackSensitive && rules.Agents != job.Separate && rules.Agents != job.Optimistic {
		return nil
	}
	for _, s := range p.spreads[key] {
		if s.class == q.class && s.byRack == rules.RackSensitive && s.agents == rules.Agents {
			return s
		}
	}
	s := p.newSpread(key, q.class, rules.RackSensitive, rules.Agents)
	p.spreads[key] = append(p.spreads[key], s)
	return s
}

func (p *Placer) newSpread(key state.StageKey, c *class, byRack bool, agents job.Spread) *spread {
	s := &spread{class: c, byRack: byRack, agents: agents, racks: make([]rackLoad, len(p.racks)), hosts: map[*host]hostLoad{}}
	s.rackLevels.counts = []int32{int32(len(c.racks))}
	var levels *histogram
	p.effort += len(p.racks)
	for i, r := range c.racks {
		if agents == job.Optimistic {
			if byRack || levels == nil {
				levels = &histogram{counts: []int32{0}}
			}
			levels.counts[0] += p.countHosts(c)[i]
		}
		s.racks[r.index] = rackLoad{eligible: true, hostLevels: levels}
	}
	// The tasks are stored by run and then step, so this skips over the other steps of each run.
	for stage, more := key, true; more; {
		more = false
		for t := range p.state.TasksFrom(state.TaskID{Slot: state.Slot{StageKey: stage}}) {
			if t.ID.StageKey != stage {
				more, stage.Run = t.ID.Job == key.Job, max(t.ID.Run, stage.Run+1)
				break
			}
			if p.effort += 5; t.State.Placed() || p.isNominee(t) {
				p.count(s, t, 1)
			}
		}
	}
	return s
}

func (s *spread) byHost() bool { return s.agents == job.Separate || s.agents == job.Optimistic }

// add changes the counts of a host, and of a rack that may be nil.
func (s *spread) add(h *host, r *rack, claims, load int32) {
	if r != nil && s.byRack && s.racks[r.index].eligible {
		before := s.racks[r.index].load
		s.racks[r.index].load += load
		s.rackLevels.move(before, before+load)
	}
	if !s.byHost() {
		return
	}
	before := s.hosts[h]
	if before.claims+claims == 0 {
		delete(s.hosts, h)
	} else {
		s.hosts[h] = hostLoad{before.claims + claims, before.load + load}
	}
	if s.agents == job.Optimistic {
		if a := s.class.agentOn(h); a != nil {
			s.racks[a.rack.index].hostLevels.move(before.load, before.load+load)
		}
	}
}

// count adds a placed or nominated task to a spread, which may be nil. With -1 it takes the task out.
func (p *Placer) count(s *spread, t *state.Task, n int32) {
	switch {
	case s == nil || t.State == state.Pending && t.Nominated == "":
	case t.State == state.Pending:
		if a := p.agentByID[t.Nominated]; a != nil && s.class.mayUse(a) {
			s.add(a.host, a.rack, n, n)
		}
	case t.Leaving():
		s.add(p.host(t.Host), nil, n, 0)
	default:
		s.add(p.host(t.Host), p.rackByName[t.Rack], n, n)
	}
}

// recount follows a task that comes to an agent, or with -1 goes from it.
func (p *Placer) recount(t *state.Task, agentID string, n int32) {
	if a := p.agentByID[agentID]; a != nil {
		a.usage = nil
		p.touchHost(a.host)
	}
	for _, s := range p.spreads[spreadKey(t.ID.StageKey)] {
		p.count(s, t, n)
		if p.wake(s.waiters); n < 0 {
			p.touchHost(p.host(t.Host)) // its agent may be forgotten, and the host registered anew
		}
		if p.jobs[t.ID.Job] != nil {
			p.changes++
		}
	}
}

// score ranks the agents for a task, the lowest first. It is a sum of the constants below, each of which outweighs those before.
type score int64

const (
	onLastResort score = 1
	// inEvenRack lets a rack whose hosts are uneven win a tie, since only a new task can even them out.
	inEvenRack  score = 2
	perHostTask score = 4       // for each task that the host has above the least
	perRackTask score = 1 << 32 // for each task that the rack has above the least
)

// even reports whether the agent keeps every rule of evenness.
func (s score) even() bool { return s < perHostTask }

// score judges one more task on an agent. The spread may be nil.
func (s *spread) score(a *agent) (sum score) {
	if s == nil {
		return 0
	}
	if levels := s.racks[a.rack.index].hostLevels; levels != nil {
		sum = perHostTask * score(max(s.hosts[a.host].load-levels.least, 0))
	}
	return sum + s.rackScore(a.rack)
}

// rackScore is the best score that an agent of a rack can have. The spread may be nil.
func (s *spread) rackScore(r *rack) (sum score) {
	if s == nil || !s.byRack {
		return 0
	}
	if levels := s.racks[r.index].hostLevels; levels != nil && len(levels.counts) <= int(levels.least)+2 {
		sum = inEvenRack
	}
	return sum + perRackTask*score(max(s.racks[r.index].load-s.rackLevels.least, 0))
}

// taken reports whether the rule of one task a host bars an agent. The spread may be nil.
func (s *spread) taken(a *agent) bool {
	return s != nil && s.agents == job.Separate && s.hosts[a.host].claims > 0
}

func (s *spread) lightestRacks() []*rack {
	return slices.DeleteFunc(slices.Clone(s.class.racks), func(r *rack) bool { return s.rackScore(r) >= perRackTask })
}
