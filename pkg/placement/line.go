package placement

import (
	"github.com/tidwall/btree"

	"github.com/berth-scheduler/berth/pkg/state"
)

// line holds pending tasks in the order in which they go.
type line = btree.BTreeG[*state.Task]

func newLine() *line { return btree.NewBTreeGOptions(waitedLonger, btree.Options{NoLocks: true}) }

// since is when a task began to wait, or will once its backoff is over.
func since(t *state.Task) state.Time { return max(t.CreatedAt, t.NotBefore) }

func waitedLonger(a, b *state.Task) bool {
	switch {
	case since(a) != since(b):
		return since(a) < since(b)
	case a.CreatedAt != b.CreatedAt:
		return a.CreatedAt < b.CreatedAt
	}
	return a.ID.Compare(&b.ID) < 0
}

// ready returns the first task of a line if it is past its backoff, or else nil.
func ready(l *line, now state.Time) *state.Task {
	if t, ok := l.Min(); ok && since(t) <= now {
		return t
	}
	return nil
}
