package replica

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// snapshot is the store's content at one position. It never changes.
type snapshot struct {
	state    *state.State
	at       store.Position
	restored bool          // the store is marked with store.RestoredKey
	replaced chan struct{} // closed when there is a newer snapshot
}

func (s *snapshot) loaded() bool { return s.at.Revision != 0 }

// committed holds the latest snapshot. The mirror publishes on a standby, and the loop on a leader.
type committed struct{ atomic.Pointer[snapshot] }

func (c *committed) publish(s *state.State, at store.Position, restored bool) {
	if old := c.Swap(&snapshot{s, at, restored, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// await returns the first snapshot that holds a commit.
func (c *committed) await(ctx context.Context, commit uint64) (*snapshot, error) {
	for {
		s := c.Load()
		if s.loaded() && s.at.Number >= commit {
			return s, nil
		}
		select {
		case <-s.replaced:
		case <-ctx.Done():
			return nil, fmt.Errorf("this replica has commit %d, and the store has %d: %w", s.at.Number, commit, ctx.Err())
		}
	}
}

// mirror is the store.Sink of a standby.
type mirror struct {
	*Replica
	working  *state.State
	restored bool
	healthy  atomic.Bool
	news     chan struct{} // healthy may have changed
}

func newMirror(r *Replica, from *snapshot) *mirror {
	return &mirror{Replica: r, working: from.state.Snapshot(), restored: from.restored, news: make(chan struct{}, 1)}
}

func (m *mirror) Reset() { m.working, m.restored = state.New(), false }

func (m *mirror) Apply(changes []store.Change) {
	for _, change := range changes {
		if change.Key != store.RestoredKey {
			if err := m.working.Load(state.Entry(change)); err != nil {
				m.log.Error("cannot decode a stored record", "error", err)
			}
		} else if m.restored = change.Value != nil; m.restored {
			m.log.Warn("the next leader will start paused", "cause", string(change.Value))
		}
	}
}

func (m *mirror) Publish(at store.Position) {
	m.committed.publish(m.working.Snapshot(), at, m.restored)
}

func (m *mirror) Trouble(err error) {
	m.problems.report(mirrorProblem, err)
	m.healthy.Store(err == nil)
	signal(m.news)
}

// signal wakes the reader of a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
