package state

import (
	"fmt"
	"iter"
)

// meter counts reads of tasks and tallies, so that work without end can be stopped by a measure that a slow machine does not change.
type meter struct{ limit, reads int }

// LimitReads makes a read panic once this many more have been made. Zero lifts the limit. Snapshots have none.
func (s *State) LimitReads(limit int) { s.meter = meter{limit: limit} }

func (m *meter) count() {
	if m.limit == 0 {
		return // and write nothing, since snapshots are shared
	}
	if m.reads++; m.reads > m.limit {
		panic(fmt.Sprintf("it read more than %d records in one step", m.limit))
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
