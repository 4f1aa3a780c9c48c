package apply

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// One request to etcd holds an atomic group of this size, with room for a command's event and receipt.
const (
	maxGroupChanges = 3000
	maxGroupBytes   = 1_380_000
	keyPrefixBytes  = 100
)

// Fits reports whether a step is small enough to be stored as one atomic group.
func Fits(step plan.Step) bool {
	groups, size := state.Encode(nil, step.Changes), 0
	for _, entry := range groups[len(groups)-1] {
		size += keyPrefixBytes + len(entry.Key) + len(entry.Value)
	}
	return len(step.Changes) <= maxGroupChanges && size <= maxGroupBytes
}

// journal collects what is decided until it is taken.
type journal struct {
	groups [][]state.Change
	open   []state.Change
	size   int
	since  state.Time // when it was last empty
	calls  []protocol.Call
	// drafts finds the group that holds nothing but a new pending task. If the task is placed before
	// the journal is taken, the group is dropped and the task costs one write instead of two.
	drafts map[*state.Task]int
}

func (j *journal) add(change state.Change) {
	j.open = append(j.open, change)
	j.size++
}

// seal ends the atomic group that is open.
func (j *journal) seal(draft bool) {
	if len(j.open) == 0 {
		return
	}
	if draft {
		if j.drafts == nil {
			j.drafts = map[*state.Task]int{}
		}
		j.drafts[j.open[0].Record.(*state.Task)] = len(j.groups)
	}
	j.groups, j.open = append(j.groups, j.open), nil
}

// dropDraft forgets the making of a task, which a later change overwrites.
func (j *journal) dropDraft(task *state.Task) {
	if i, ok := j.drafts[task]; ok {
		j.groups[i] = nil
		j.size--
		delete(j.drafts, task)
	}
}

// VoidCalls drops what was meant for a stream that has ended.
func (a *Applier) VoidCalls() {
	a.journal.calls = slices.DeleteFunc(a.journal.calls, func(c protocol.Call) bool {
		_, connect := c.(protocol.Connect)
		return !connect
	})
}

// Take returns the atomic groups and the calls since it was last called, each in order.
func (a *Applier) Take() ([][]state.Change, []protocol.Call) {
	taken := a.journal
	a.journal = journal{since: a.now}
	return slices.DeleteFunc(taken.groups, func(g []state.Change) bool { return g == nil }), taken.calls
}
