package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// spreadKey names the tasks that are spread together: a job's, or a step's, in all versions and runs.
func spreadKey(k state.StageKey) state.StageKey { return state.StageKey{Job: k.Job, Step: k.Step} }

// spread counts such tasks for one class and one balance. A task's load counts toward evenness until
// it is leaving, and its claim counts toward the limits until it has ended. A nomination has both.
type spread struct {
	class *class
	job.Balance
	*topology
	tallies

	offers  [sources][]offerIndex // in place of the class's, if hasOwnIndex
	waiters waitlist
}

type tallies struct {
	loads  []domainLoad       // by domain
	claims []int32            // by value
	hosts  map[*host]hostLoad // without those that have no claim; empty unless byHost
}

type domainLoad struct {
	load int32
	// below is of its eligible children or, if it is one of the finest and hosts are spread over, of its eligible hosts.
	below histogram
}

type hostLoad struct{ claims, load int32 }

// histogram counts domains or hosts by their load, so that the least and the greatest are known at once.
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

// spreadOf returns nil for a queue that asks for no balance.
func (p *Placer) spreadOf(q *queue) *spread {
	key, balance := spreadKey(q.StageKey), q.stage.Placement.Balance()
	if balance == (job.Balance{}) {
		return nil
	}
	for _, s := range p.spreads[key] {
		if s.class == q.class && s.Balance == balance {
			return s
		}
	}
	s := p.newSpread(key, q.class, balance)
	p.spreads[key] = append(p.spreads[key], s)
	return s
}

func (p *Placer) newSpread(key state.StageKey, c *class, balance job.Balance) *spread {
	s := &spread{class: c, Balance: balance, topology: p.topologyOf(c, balance)}
	s.tallies = tallies{make([]domainLoad, len(s.domains)), make([]int32, len(s.values)), map[*host]hostLoad{}}
	p.effort += len(s.domains)
	for i, d := range s.domains {
		if d.children > 0 || d.hosts > 0 && s.SpreadHosts {
			s.loads[i].below.counts = []int32{d.children + d.hosts}
		}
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

func (s *spread) byHost() bool { return s.SpreadHosts || s.PerHost > 0 }

// hasOwnIndex reports whether the offers of one rack differ for the spread, which may be nil.
func (s *spread) hasOwnIndex() bool { return s != nil && (s.byHost() || s.cellOf != nil) }

// hasLimits reports whether the spread, which may be nil, can refuse an agent for good.
func (s *spread) hasLimits() bool { return s != nil && (s.PerHost > 0 || s.Limits[0].Max > 0) }

func (s *spread) addOn(a *agent, n int32) { s.add(a.host, s.cell(a), n, n) }

// add changes the counts of a host, and of a cell that may be nil.
func (s *spread) add(h *host, c *cell, claims, load int32) {
	if c != nil {
		for d := c.domain; d != 0 && load != 0; d = s.domains[d].parent {
			if s.loads[d].load += load; s.domains[d].eligible {
				s.loads[s.domains[d].parent].below.move(s.loads[d].load-load, s.loads[d].load)
			}
		}
		for _, value := range c.values {
			s.claims[value] += claims
		}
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
	if s.SpreadHosts {
		if a := s.class.agentOn(h); a != nil {
			s.loads[s.cell(a).domain].below.move(before.load, before.load+load)
		}
	}
}

// count adds a placed or nominated task to a spread, which may be nil. With -1 it takes the task out.
func (p *Placer) count(s *spread, t *state.Task, n int32) {
	switch {
	case s == nil || t.State == state.Pending && t.Nominated == "":
	case t.State == state.Pending:
		// A pinned task will be there, however long its host is closed.
		if a := p.agentByID[t.Nominated]; a != nil && (t.Pinned() || s.class.mayUse(a)) {
			s.addOn(a, n)
		}
	case t.Leaving():
		s.add(p.host(t.Host), p.cellOfTask(s, t), n, 0)
	default:
		s.add(p.host(t.Host), p.cellOfTask(s, t), n, n)
	}
}

// cellOfTask may return nil, since a task's agent may be forgotten.
func (p *Placer) cellOfTask(s *spread, t *state.Task) *cell {
	if s.cellOf == nil {
		if r := p.rackByName[t.Rack]; r != nil {
			return s.cells[r.index][0]
		}
	} else if a := p.agentByID[t.Agent]; a != nil {
		return s.cell(a)
	}
	return nil
}

// recount follows a task that comes to an agent, or with -1 goes from it.
func (p *Placer) recount(t *state.Task, agentID string, n int32) {
	p.UsageChanged(agentID)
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
	// inEvenDomain lets a domain whose hosts are uneven win a tie, since only a new task can even them out.
	inEvenDomain  score = 2
	perHostTask   score = 4       // for each task that the host has above the least
	perDomainTask score = 1 << 20 // for each task that the finest domain has above the least of its siblings
	// Each coarser level counts this many times as much. An excess counts up to one less.
	levelWeight = 1 << 14
)

// even reports whether the agent keeps every rule of evenness.
func (s score) even() bool { return s < perHostTask }

func excess(load, least int32) score { return score(min(max(load-least, 0), levelWeight-1)) }

// score judges one more task on an agent. The spread may be nil.
func (s *spread) score(a *agent) score {
	if s == nil {
		return 0
	}
	c := s.cell(a)
	if hosts := &s.loads[c.domain].below; s.SpreadHosts && hosts.counts != nil {
		return s.cellScore(c) + perHostTask*excess(s.hosts[a.host].load, hosts.least)
	}
	return s.cellScore(c)
}

// cellScore is the best score that an agent of a cell can have.
func (s *spread) cellScore(c *cell) (sum score) {
	if hosts := &s.loads[c.domain].below; c.domain != 0 && hosts.counts != nil && len(hosts.counts) <= int(hosts.least)+2 {
		sum = inEvenDomain
	}
	for d, weight := c.domain, perDomainTask; d != 0; d, weight = s.domains[d].parent, weight*levelWeight {
		sum += weight * excess(s.loads[d].load, s.loads[s.domains[d].parent].below.least)
	}
	return sum
}

// taken reports whether a limit bars an agent. The spread may be nil.
func (s *spread) taken(a *agent) bool {
	return s.hostFull(a) || s != nil && s.limitReached(s.cell(a)) >= 0
}

func (s *spread) hostFull(a *agent) bool {
	return s != nil && s.PerHost > 0 && s.hosts[a.host].claims >= s.PerHost
}

// limitReached returns the index of a limit that bars a cell, or -1.
func (s *spread) limitReached(c *cell) int {
	for i := 0; i < len(s.Limits) && s.Limits[i].Max > 0; i++ {
		if s.claims[c.values[i]] >= s.Limits[i].Max {
			return i
		}
	}
	return -1
}

// lightestRacks returns the racks in which a task would keep the domains even.
func (s *spread) lightestRacks() []*rack {
	return slices.DeleteFunc(slices.Clone(s.class.racks), func(r *rack) bool {
		return !slices.ContainsFunc(s.cells[r.index], func(c *cell) bool { return s.cellScore(c) < perDomainTask })
	})
}
