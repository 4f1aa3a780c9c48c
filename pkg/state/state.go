// Package state holds Berth's records with their indexes, and their stored form.
//
// Records are immutable: to change one, apply a changed copy. A State has one writer, and
// Snapshot gives other goroutines a view that costs nothing to make and never changes.
package state

import (
	"iter"

	"github.com/tidwall/btree"
)

// Record is anything that is stored: *Job, *Version, *Run, *Task, *Reservation, *Agent, *Intent, *Event, *Receipt or *Control.
type Record interface {
	storeKey() string
	putInto(*State)
	deleteFrom(*State)
}

// Change puts or deletes one record.
type Change struct {
	Record Record
	Delete bool
}

// State is every record at one moment.
type State struct{ Reader }

// Reader is the part of a State that cannot change it.
type Reader struct {
	control *Control
	format1 *format1Clock // nil once the store is migrated

	jobs     tree[*Job]
	named    btree.Map[string, *Job]
	versions tree[*Version]
	runs     tree[*Run]

	specMemory    btree.Map[string, int64] // by actor
	allSpecMemory int64

	tasks   tree[*Task]
	onAgent tree[*Task]
	counts  tree[stageCounts]
	total   Counts
	usage   btree.Map[string, Usage]
	// Changes come in bursts for one stage and one agent. The latest of each stands here, and overrides its tree.
	hotCounts [3]stageCounts // for each kind of tally: see hotIndex
	hotUsage  agentUsage

	reservations, reservedOn tree[*Reservation]

	agents  btree.Map[string, *Agent]
	onHost  tree[*Agent]
	inRack  tree[*Agent]
	intents [len(scopes)]btree.Map[string, *Intent]

	events   btree.Map[uint64, *Event]
	receipts btree.Map[string, *Receipt]
	byAge    tree[*Receipt]

	damaged  btree.Map[string, string]
	parts    btree.Map[string, []byte] // of versions whose head has not arrived
	endpoint uint64
	meter    meter
}

// New returns an empty state.
func New() *State {
	return &State{Reader{
		control:  &Control{},
		named:    newMap[string, *Job](),
		usage:    newMap[string, Usage](),
		events:   newMap[uint64, *Event](),
		receipts: newMap[string, *Receipt](),
		jobs:     newTree(func(a, b *Job) bool { return a.Key.Compare(b.Key) < 0 }),
		versions: newTree(func(a, b *Version) bool {
			return StageKey{Job: a.Job, Run: a.Number}.Compare(StageKey{Job: b.Job, Run: b.Number}) < 0
		}),
		runs: newTree(func(a, b *Run) bool {
			return StageKey{Job: a.Job, Run: a.Number}.Compare(StageKey{Job: b.Job, Run: b.Number}) < 0
		}),
		tasks: newTree(func(a, b *Task) bool { return a.ID.Compare(&b.ID) < 0 }),
		onAgent: newTree(func(a, b *Task) bool {
			if a.Agent != b.Agent {
				return a.Agent < b.Agent
			}
			return a.ID.Compare(&b.ID) < 0
		}),
		reservations: newTree(func(a, b *Reservation) bool { return a.ID.Compare(b.ID) < 0 }),
		reservedOn: newTree(func(a, b *Reservation) bool {
			return a.Agent < b.Agent || a.Agent == b.Agent && a.ID.Compare(b.ID) < 0
		}),
		counts: newTree(func(a, b stageCounts) bool { return a.key.Compare(b.key) < 0 }),
		onHost: newTree(func(a, b *Agent) bool { return pairLess(a.Host, b.Host, a.ID, b.ID) }),
		inRack: newTree(func(a, b *Agent) bool { return pairLess(a.Rack, b.Rack, a.ID, b.ID) }),
		byAge:  newTree(func(a, b *Receipt) bool { return pairLess(a.At, b.At, a.ID, b.ID) }),
	}}
}

// Snapshot returns an independent copy in constant time. It counts as a write to s, though s may be read meanwhile.
func (s *State) Snapshot() *State {
	return &State{Reader{
		control: s.control, format1: s.format1, total: s.total, hotCounts: s.hotCounts, hotUsage: s.hotUsage, endpoint: s.endpoint,
		jobs: s.jobs.copy(), named: *s.named.Copy(), versions: s.versions.copy(), runs: s.runs.copy(),
		specMemory: *s.specMemory.Copy(), allSpecMemory: s.allSpecMemory,
		tasks: s.tasks.copy(), onAgent: s.onAgent.copy(), counts: s.counts.copy(), usage: *s.usage.Copy(),
		reservations: s.reservations.copy(), reservedOn: s.reservedOn.copy(),
		agents: *s.agents.Copy(), onHost: s.onHost.copy(), inRack: s.inRack.copy(),
		intents: [...]btree.Map[string, *Intent]{*s.intents[0].Copy(), *s.intents[1].Copy(), *s.intents[2].Copy()},
		events:  *s.events.Copy(), receipts: *s.receipts.Copy(), byAge: s.byAge.copy(),
		damaged: *s.damaged.Copy(), parts: *s.parts.Copy(),
	}}
}

// Apply makes one change.
func (s *State) Apply(c Change) {
	if c.Delete {
		c.Record.deleteFrom(s)
	} else {
		c.Record.putInto(s)
	}
	if s.damaged.Len() > 0 {
		s.damaged.Delete(c.Record.storeKey())
	}
}

// Control returns the cluster's record. It is never nil.
func (s *Reader) Control() *Control { return s.control }

func (c *Control) putInto(s *State)    { s.control = c }
func (c *Control) deleteFrom(s *State) { s.control = &Control{} }

// Events yields the events after a sequence number, oldest first.
func (s *Reader) Events(after uint64) iter.Seq[*Event] { return valuesFrom(&s.events, after+1) }

// EventRange returns the oldest and newest sequence numbers kept, or zeros.
func (s *Reader) EventRange() (first, last uint64) {
	first, _, _ = s.events.Min()
	last, _, _ = s.events.Max()
	return first, last
}

func (e *Event) putInto(s *State)    { s.events.Set(e.Seq, e) }
func (e *Event) deleteFrom(s *State) { s.events.Delete(e.Seq) }

// Receipt returns the receipt of a request, or nil.
func (s *Reader) Receipt(id string) *Receipt {
	r, _ := s.receipts.Get(id)
	return r
}

// OldestReceipt returns the oldest receipt, or nil, and how many there are.
func (s *Reader) OldestReceipt() (*Receipt, int) {
	r, _ := s.byAge.Min()
	return r, s.byAge.Len()
}

func (r *Receipt) putInto(s *State) {
	if old, had := s.receipts.Set(r.ID, r); had {
		s.byAge.Delete(old)
	}
	s.byAge.Set(r)
}

func (r *Receipt) deleteFrom(s *State) {
	if old, had := s.receipts.Delete(r.ID); had {
		s.byAge.Delete(old)
	}
}
