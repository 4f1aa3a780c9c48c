package state

import (
	"iter"
	"slices"
)

// Agent returns an agent by ID, or nil.
func (s *Reader) Agent(id string) *Agent {
	a, _ := s.agents.Get(id)
	return a
}

// AgentCount counts the agents, dead ones too.
func (s *Reader) AgentCount() int { return s.agents.Len() }

// Agents yields the agents by host and ID, from the given host on.
func (s *Reader) Agents(firstHost string) iter.Seq[*Agent] {
	return s.onHost.span(&Agent{Host: firstHost}, func(*Agent) bool { return true })
}

// AgentsOf yields the agents of a host or rack.
func (s *Reader) AgentsOf(t Target) iter.Seq[*Agent] {
	if t.Scope == RackScope {
		return s.inRack.span(&Agent{Rack: t.Name}, func(a *Agent) bool { return a.Rack == t.Name })
	}
	return s.onHost.span(&Agent{Host: t.Name}, func(a *Agent) bool { return a.Host == t.Name })
}

// FindAgent returns the agent with this ID, or else the one that stands for this host: the live one, or the latest. It may be nil.
func (s *Reader) FindAgent(idOrHost string) *Agent {
	if a := s.Agent(idOrHost); a != nil {
		return a
	}
	var best *Agent
	for a := range s.AgentsOf(Target{HostScope, idOrHost}) {
		sameKind := best != nil && (a.Liveness == Alive) == (best.Liveness == Alive)
		if best == nil || sameKind && a.Since > best.Since || !sameKind && a.Liveness == Alive {
			best = a
		}
	}
	return best
}

func (a *Agent) putInto(s *State) {
	a.deleteFrom(s)
	s.agents.Set(a.ID, a)
	s.onHost.Set(a)
	s.inRack.Set(a)
}

func (a *Agent) deleteFrom(s *State) {
	if old, had := s.agents.Delete(a.ID); had {
		s.onHost.Delete(old)
		s.inRack.Delete(old)
	}
}

var scopes = [...]Scope{HostScope, MaintenanceScope, RackScope}

// Intent returns what is wanted of a host or rack, or nil.
func (s *Reader) Intent(t Target) (intent *Intent) {
	if i := slices.Index(scopes[:], t.Scope); i >= 0 {
		intent, _ = s.intents[i].Get(t.Name)
	}
	return intent
}

// Intents yields every intent.
func (s *Reader) Intents() iter.Seq[*Intent] {
	return func(yield func(*Intent) bool) {
		for i := range s.intents {
			for intent := range valuesFrom(&s.intents[i], "") {
				if !yield(intent) {
					return
				}
			}
		}
	}
}

func (i *Intent) putInto(s *State) {
	s.intents[slices.Index(scopes[:], i.Target.Scope)].Set(i.Target.Name, i)
}

func (i *Intent) deleteFrom(s *State) {
	s.intents[slices.Index(scopes[:], i.Target.Scope)].Delete(i.Target.Name)
}

// Governing returns the most demanding intent that applies to a host in a rack, or nil if it takes tasks.
func (s *Reader) Governing(host, rack string) *Intent {
	var strongest *Intent
	for scope, name := range [len(scopes)]string{host, host, rack} {
		if i, _ := s.intents[scope].Get(name); i.strength() > strongest.strength() {
			strongest = i
		}
	}
	return strongest
}

func (i *Intent) strength() int {
	switch {
	case i == nil:
		return 0
	case i.Want == Freeze:
		return 1
	case i.Failed():
		return 2
	case !i.Expired:
		return 3
	}
	return 4
}

// UsageOf sums what Berth's placed tasks hold on a host or rack.
func (s *Reader) UsageOf(t Target) Usage {
	var sum Usage
	for a := range s.AgentsOf(t) {
		u := s.Usage(a.ID)
		sum = Usage{sum.Tasks + u.Tasks, sum.Total.Plus(u.Total), sum.Batch.Plus(u.Batch)}
	}
	return sum
}

// AgentState derives what users see from what is wanted and what is alive.
func (s *Reader) AgentState(a *Agent) MachineState {
	if a.Unheard() {
		return Unheard
	}
	return machineState(a.Liveness == Alive, s.Governing(a.Host, a.Rack), s.Usage(a.ID).Tasks)
}

func machineState(alive bool, intent *Intent, tasks int32) MachineState {
	switch {
	case !alive:
		return Dead
	case intent == nil:
		return Active
	case intent.Want == Freeze:
		return Frozen
	case tasks > 0:
		return Decommissioning
	}
	return Decommissioned
}

// Rack sums up one rack. It returns nil if neither an agent nor an intent names it.
func (s *Reader) Rack(id string) *Rack {
	target := Target{RackScope, id}
	r := &Rack{ID: id, Intent: s.Intent(target), Agents: slices.Collect(s.AgentsOf(target)), Usage: s.UsageOf(target)}
	if r.Intent == nil && len(r.Agents) == 0 {
		return nil
	}
	for _, a := range r.Agents {
		if a.Liveness == Alive {
			r.Alive++
			r.Total = r.Total.Plus(a.Total)
		}
	}
	r.State = machineState(r.Alive > 0, r.Intent, r.Usage.Tasks)
	if r.Alive > 0 && !slices.ContainsFunc(r.Agents, func(a *Agent) bool { return a.Liveness == Alive && !a.Unheard() }) {
		r.State = Unheard
	}
	return r
}

// RackIDs lists the racks in order.
func (s *Reader) RackIDs() []string {
	var ids []string
	s.inRack.Scan(func(a *Agent) bool {
		if len(ids) == 0 || ids[len(ids)-1] != a.Rack {
			ids = append(ids, a.Rack)
		}
		return true
	})
	for i := range s.Intents() {
		if i.Target.Scope == RackScope {
			ids = append(ids, i.Target.Name)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
