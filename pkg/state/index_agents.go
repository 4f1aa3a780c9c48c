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

// Superseded reports whether an agent is dead, and its host has registered under another ID. Users see only that one.
func (s *Reader) Superseded(a *Agent) bool { return a.Liveness != Alive && s.FindAgent(a.Host) != a }

// NameOf returns what a command calls an agent: its host, unless that stands for another.
func (s *Reader) NameOf(a *Agent) string {
	if s.Superseded(a) {
		return a.ID
	}
	return a.Host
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

// IntentsOver returns the intents that apply to a host in a rack, with nil for each scope that has none.
func (s *Reader) IntentsOver(host, rack string) (over [len(scopes)]*Intent) {
	for scope, name := range [len(scopes)]string{host, host, rack} {
		over[scope], _ = s.intents[scope].Get(name)
	}
	return over
}

// Governing returns the most demanding intent that applies to a host in a rack, or nil if it takes tasks.
func (s *Reader) Governing(host, rack string) *Intent {
	var strongest *Intent
	for _, i := range s.IntentsOver(host, rack) {
		if i.strength() > strongest.strength() {
			strongest = i
		}
	}
	return strongest
}

// VolumePolicy returns what the drains over a host in a rack do with its volumes. A host's own policy comes before its rack's.
func (s *Reader) VolumePolicy(host, rack string) VolumePolicy {
	for _, i := range s.IntentsOver(host, rack) {
		if i.Drains() && i.Volumes != "" {
			return i.Volumes
		}
	}
	return WaitForVolumes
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
		sum = Usage{sum.Tasks + u.Tasks, sum.System + u.System, sum.Total.Plus(u.Total), sum.Batch.Plus(u.Batch)}
	}
	return sum
}

// AgentState derives what users see from what is wanted and what is alive.
func (s *Reader) AgentState(a *Agent) MachineState {
	if a.Unheard() {
		return Unheard
	}
	own := machineState(a.Liveness == Alive, s.Governing(a.Host, a.Rack), s.Usage(a.ID).Tasks)
	if own == Active && a.Deactivated {
		return Deactivated
	}
	return own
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

// Rack sums up one rack. It returns nil if it has no agent, task or intent.
func (s *Reader) Rack(id string) *Rack {
	target := Target{RackScope, id}
	r := &Rack{ID: id, Intent: s.Intent(target)}
	var alive, heard, offering bool
	for a := range s.AgentsOf(target) {
		usage := s.Usage(a.ID)
		if r.Tasks += usage.Tasks; !s.Superseded(a) {
			r.Agents = append(r.Agents, a)
		}
		if a.Liveness == Alive {
			alive, heard, offering = true, heard || !a.Unheard(), offering || !a.Deactivated
			r.Total, r.Used = r.Total.Plus(a.Total), r.Used.Plus(usage.Total)
		}
	}
	switch r.State = machineState(alive, r.Intent, r.Tasks); {
	case r.Intent == nil && len(r.Agents) == 0 && r.Tasks == 0:
		return nil
	case alive && !heard:
		r.State = Unheard
	case r.State == Active && !offering:
		r.State = Deactivated
	}
	return r
}

// Racks yields the racks by ID.
func (s *Reader) Racks() iter.Seq[*Rack] {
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
	ids = slices.Compact(ids)
	return func(yield func(*Rack) bool) {
		for _, id := range ids {
			if r := s.Rack(id); r != nil && !yield(r) {
				return
			}
		}
	}
}
