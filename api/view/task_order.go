package view

import (
	"cmp"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/natural"
	"github.com/berth-scheduler/berth/pkg/state"
)

// byJob is the order of the list: the index's, but with the jobs' names in natural order.
func byJob(a, b *state.TaskID) int {
	return cmp.Or(natural.Compare(a.Job.Name, b.Job.Name), a.Compare(b))
}

// ofJobsAfter yields the tasks that follow the cursor, of the token's jobs whose names have a prefix. It finds
// the names in the tasks' index, one step each, because a deleted job's tasks are listed too.
func (v View) ofJobsAfter(after state.TaskID, prefix string) iter.Seq[*state.Task] {
	var names []string
	var first state.TaskID
	first.Job.Name = max(prefix, v.Token.Prefix)
	for more := true; more; {
		more = false
		for t := range v.State.TasksFrom(first) {
			name := t.ID.Job.Name
			if more = strings.HasPrefix(name, prefix) && v.Token.Covers(name); more && natural.Compare(name, after.Job.Name) >= 0 {
				names = append(names, name)
			}
			first.Job.Name = name + "\x00"
			break
		}
	}
	slices.SortFunc(names, natural.Compare)
	return func(yield func(*state.Task) bool) {
		for _, name := range names {
			for t := range v.ofJobAfter(after, name, 0) {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// ofJobAfter walks only the part of the index that the cursor, the job and the run leave.
func (v View) ofJobAfter(after state.TaskID, name string, run int32) iter.Seq[*state.Task] {
	var first state.TaskID
	first.Job.Name = name
	oneRun := run != 0 && v.State.Job(name) != nil
	if oneRun {
		first.Job, first.Run = v.State.Job(name).Key, run
	}
	return v.tasksWhile(first, after, func(t *state.Task) bool {
		return t.ID.Job.Name == name && (!oneRun || t.ID.Job == first.Job && t.ID.Run == run)
	})
}

// tasksWhile walks one job's part of the index, from a first ID or from past the cursor, whichever is later.
func (v View) tasksWhile(first, after state.TaskID, within func(*state.Task) bool) iter.Seq[*state.Task] {
	return func(yield func(*state.Task) bool) {
		if byJob(&after, &first) > 0 {
			if after.Job.Name != first.Job.Name {
				return
			}
			first = after
		}
		v.State.TasksFrom(first)(func(t *state.Task) bool { return within(t) && (t.ID == after || yield(t)) })
	}
}

// slotPrefix matches the start of an ID that names one instance.
var slotPrefix = regexp.MustCompile(`^.+\.[0-9a-f]{8}\.\d+-\d+-\d+\.`)

// prefixedAfter walks one instance if the prefix names it, and else the jobs whose names it may start with.
func (v View) prefixedAfter(after state.TaskID, prefix string) iter.Seq[*state.Task] {
	prefixed := func(t *state.Task) bool { return strings.HasPrefix(t.ID.String(), prefix) }
	if first, err := state.ParseTaskID(slotPrefix.FindString(prefix) + "0." + strings.Repeat("0", 32)); err == nil {
		return where(v.tasksWhile(first, after, func(t *state.Task) bool { return t.ID.Slot == first.Slot }), prefixed)
	}
	name, _, _ := strings.Cut(prefix, ".")
	return where(v.ofJobsAfter(after, name), prefixed)
}

func (v View) placedAfter(after state.TaskID, host string) iter.Seq[*state.Task] {
	var tasks []*state.Task
	for a := range v.State.AgentsOf(state.Target{Scope: state.HostScope, Name: host}) {
		tasks = slices.AppendSeq(tasks, where(v.State.AgentTasks(a.ID), func(t *state.Task) bool { return byJob(&t.ID, &after) > 0 }))
	}
	slices.SortFunc(tasks, func(a, b *state.Task) int { return byJob(&a.ID, &b.ID) })
	return slices.Values(tasks)
}
