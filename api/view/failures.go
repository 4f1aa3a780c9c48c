package view

import (
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// lastFailure returns the latest attempt of a service, or of a job's latest run that had one, which ended when it should not have. It may be nil.
func (v View) lastFailure(j *state.Job) (last *state.Task) {
	runs := []int32{0}
	for r := range v.State.Runs(j.Key) {
		runs = append(runs, r.Number)
	}
	for _, run := range slices.Backward(runs) {
		if c := v.State.RunCounts(j.Key, run); c.Records() == c.Live() || run > 0 && c.Records() == c.Live()+c.Finished {
			continue
		}
		for t := range v.State.RunTasks(j.Key, run) {
			// An operator's kill of a batch task fails its run too.
			if (t.EndedBadly() || t.Batch() && t.State == state.Killed && t.Cause == state.ByOperator) && (last == nil || t.ChangedAt > last.ChangedAt) {
				last = t
			}
		}
		if last != nil {
			break
		}
	}
	return last
}

// deployFailure returns the attempt that shows why a service's deploy failed, or nil: the latest of that version
// which failed or, since a deploy also fails at its deadline, one that has not become healthy.
func (v View) deployFailure(j *state.Job) (failed *state.Task) {
	d := j.Deploy
	if d == nil || !slices.Contains([]v1.DeployState{v1.RollingBack, v1.RolledBack, v1.DeployPaused}, v1.DeployState(d.State)) {
		return nil
	}
	var unproven *state.Task
	for t := range where(v.State.JobTasks(j.Key), func(t *state.Task) bool { return t.Version == d.To && t.Agent != "" }) {
		if t.EndedBadly() && (failed == nil || t.ChangedAt > failed.ChangedAt) {
			failed = t
		} else if t.Health == state.Awaited || t.Health == state.Unhealthy {
			unproven = t
		}
	}
	if failed == nil {
		return unproven
	}
	return failed
}

// earlierFailure returns the latest attempt of a task's instance that came before it and failed, or nil.
func (v View) earlierFailure(t *state.Task) (last *state.Task) {
	for other := range v.State.SlotTasks(t.ID.Slot) {
		if other.ID.Attempt < t.ID.Attempt && other.EndedBadly() {
			last = other
		}
	}
	return last
}

// troubled reports whether a task is among those to look at first.
func (v View) troubled(t *state.Task) bool {
	switch {
	case t.State == state.Pending:
		return t.Recovery || !t.Batch()
	case !t.State.Ended():
		return t.State == state.Unreachable || t.State == state.Running && !t.Ready()
	case !t.EndedBadly():
		return false
	}
	for range where(v.State.SlotTasks(t.ID.Slot), func(other *state.Task) bool { return other.ID.Attempt > t.ID.Attempt }) {
		return false
	}
	return true
}

func failureOf(t *state.Task) *v1.Failure {
	if t == nil {
		return nil
	}
	f := &v1.Failure{Task: t.ID.String(), Run: int(t.ID.Run), Host: t.Host, At: instant(t.ChangedAt), Message: t.Message, Sidecar: sidecarAtFault(t)}
	if !t.EndedBadly() && !t.Batch() {
		f.Message = "it did not become healthy"
	}
	return f
}
