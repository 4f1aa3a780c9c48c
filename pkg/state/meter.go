package state

import "iter"

// meter counts reads of tasks and tallies, so that work without end can be stopped by a measure that a slow machine does not change.
type meter struct{ left int }

// LimitReads has the last of this many more reads panic, and returns how many were left before. Zero lifts the limit. Snapshots have none.
func (s *State) LimitReads(reads int) (before int) {
	before, s.meter.left = s.meter.left, reads
	return before
}

func (m *meter) count() {
	switch m.left {
	case 0: // write nothing, since snapshots are shared
	case 1:
		panic("it read more than any sound plan would")
	default:
		m.left--
	}
}

// taskSpan is tree.span, counted.
func (s *Reader) taskSpan(of tree[*Task], first *Task, within func(*Task) bool) iter.Seq[*Task] {
	s.meter.count()
	return of.span(first, func(t *Task) bool {
		s.meter.count()
		return within(t)
	})
}
