package replica

import (
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// Decider is the part of the core that a Gate uses.
type Decider interface {
	Take() *scheduler.Batch
}

// Gate holds the core's effects back until a fenced commit that began after they were
// decided has succeeded. One commit is in flight at a time, and all that is decided
// meanwhile shares the next. It does no I/O, and belongs to the core's goroutine.
type Gate struct {
	core        Decider
	held        *scheduler.Batch
	clearMarker bool
}

// NewGate starts a term's gate. If the store is marked as restored, the first commit
// clears the mark, after storing the pause that the core answers it with.
func NewGate(core Decider, restored bool) *Gate { return &Gate{core: core, clearMarker: restored} }

// Commit is what must be stored before a batch's effects may leave.
type Commit struct {
	changes     [][]state.Change
	clearMarker bool
}

// Begin returns the next commit, unless one is in flight or nothing was decided.
// The caller must commit it even if it changes nothing.
func (g *Gate) Begin() (Commit, bool) {
	if g.held != nil {
		return Commit{}, false
	}
	if g.held = g.core.Take(); g.held == nil {
		return Commit{}, false
	}
	commit := Commit{g.held.Groups, g.clearMarker}
	g.clearMarker = false
	return commit, true
}

// Finish takes the result of the commit in flight. On success it releases the batch.
// After a failure it returns nil, and the gate stays shut for good: the term must end.
func (g *Gate) Finish(result error) *scheduler.Batch {
	if result != nil {
		return nil
	}
	batch := g.held
	g.held = nil
	return batch
}

// Groups encodes the commit for a store.Committer. Any goroutine may call it.
func (c Commit) Groups() [][]store.Change {
	groups := make([][]store.Change, 0, len(c.changes)+1)
	var encoded [][]state.Entry
	for _, changes := range c.changes {
		encoded = state.Encode(encoded[:0], changes)
		for _, entries := range encoded {
			group := make([]store.Change, len(entries))
			for i, entry := range entries {
				group[i] = store.Change(entry)
			}
			groups = append(groups, group)
		}
	}
	if c.clearMarker {
		groups = append(groups, []store.Change{{Key: store.RestoredKey}})
	}
	return groups
}
