package scheduler

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

// journal collects the next Batch.
type journal struct {
	groups  [][]state.Change
	open    []state.Change
	size    int
	calls   []Call
	replies []Reply
	// drafts finds the group that holds nothing but a new pending task. If the task is placed before
	// the batch is taken, the group is dropped and the task costs one write instead of two.
	drafts map[*state.Task]int
}

func (j *journal) add(change state.Change) {
	j.open = append(j.open, change)
	j.size++
}

// seal ends the atomic group that is open.
func (j *journal) seal() {
	if len(j.open) > 0 {
		j.groups = append(j.groups, j.open)
		j.open = nil
	}
}

// sealDraft ends a group whose only change made t.
func (j *journal) sealDraft(t *state.Task) {
	if len(j.open) == 1 {
		if j.drafts == nil {
			j.drafts = map[*state.Task]int{}
		}
		j.drafts[t] = len(j.groups)
	}
	j.seal()
}

// dropDraft forgets the making of t, which a later change overwrites.
func (j *journal) dropDraft(t *state.Task) {
	if i, ok := j.drafts[t]; ok {
		j.groups[i] = nil
		j.size--
		delete(j.drafts, t)
	}
}

// voidCalls drops what was meant for a stream that has ended.
func (j *journal) voidCalls() {
	j.calls = slices.DeleteFunc(j.calls, func(c Call) bool {
		_, connect := c.(Connect)
		return !connect
	})
}

func (j *journal) empty() bool { return j.size == 0 && len(j.calls) == 0 && len(j.replies) == 0 }

func (j *journal) take() *Batch {
	j.seal()
	groups := slices.DeleteFunc(j.groups, func(g []state.Change) bool { return g == nil })
	batch := &Batch{Groups: groups, Calls: j.calls, Replies: j.replies}
	*j = journal{}
	return batch
}
