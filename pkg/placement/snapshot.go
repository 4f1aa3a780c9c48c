package placement

import (
	"slices"
	"sync"

	"github.com/berth-scheduler/berth/pkg/state"
)

// Snapshot is what a placer knew beyond the state at one moment. It is safe for concurrent use.
type Snapshot struct {
	mu    sync.Mutex // copying a tree writes to its header
	known knowledge
}

func (k knowledge) clone() knowledge {
	k.others, k.nominations, k.arrivals = k.others.Copy(), k.nominations.Copy(), k.arrivals.Copy()
	k.quotas, k.hold.queue = slices.Clone(k.quotas), nil
	return k
}

// Snapshot takes a time that grows only with the number of quotas.
func (p *Placer) Snapshot() *Snapshot { return &Snapshot{known: p.clone()} }

// Placer returns a placer for explanations and previews, on a copy of the state from the same moment. It has
// no pending tasks until they are observed, though it keeps the room of all that are nominated. It holds no
// offers, though its explanations go by those that were held.
func (s *Snapshot) Placer(st *state.State) *Placer {
	p := New(st, "")
	s.mu.Lock()
	p.knowledge, p.source = s.known.clone(), estimated
	s.mu.Unlock()
	for _, h := range p.arrivals.Scan {
		p.heldOn[h.Agent] = append(p.heldOn[h.Agent], h)
	}
	if p.arrivals.Clear(); p.hold.agent == "" {
		p.hold.until = state.Never
	}
	p.hold.reviewAt = p.hold.until
	return p
}
