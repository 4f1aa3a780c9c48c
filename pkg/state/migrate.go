package state

import (
	"slices"
	"strings"
	"time"
)

// Format 2 reads the records of format 1 where they lie, and decodeFormat1 supplies what one record
// implies by itself. Only those whose new fields follow from other records are written again,
// and those with a message that must be cleaned.

// format1Clock is the time of a format 1 store's last change. Every such store has one and format 2 writes
// none, so it also marks a migration that has not finished.
type format1Clock struct {
	Now Time `json:"now"`
}

func (c *format1Clock) storeKey() string    { return "clock" }
func (c *format1Clock) putInto(s *State)    { s.format1 = c }
func (c *format1Clock) deleteFrom(s *State) { s.format1 = nil }

// Migrate brings a state that was read from an older format up to date, and returns the changes as atomic groups.
// They must be stored in order, and before any other change. If only some are, the next call returns the rest.
func (s *State) Migrate() (groups [][]Change) {
	if s.format1 == nil {
		return nil
	}
	for j := range s.AllJobs() {
		if failed := s.failedVersions(j); !slices.Equal(failed, j.Failed) {
			next := *j
			next.Failed = failed
			groups = append(groups, []Change{{Record: &next}})
		}
		for task := range s.JobTasks(j.Key) {
			if task.Batch() {
				break
			}
			if !task.Unproven && s.wasUnproven(j, task) {
				next := *task
				next.Unproven = true
				groups = append(groups, []Change{{Record: &next}})
			}
		}
	}
	for _, group := range groups {
		s.Apply(group[0])
	}
	var last []Change
	for _, record := range s.cleanMessages() {
		last = append(last, Change{Record: record})
	}
	for _, change := range append(last, Change{Record: s.format1, Delete: true}) {
		s.Apply(change)
		groups = append(groups, []Change{change})
	}
	return groups
}

// failedVersions finds the versions whose deploy failed. Format 1 kept only the latest deploy, and
// told of earlier failures in the origin of the version that ended them.
func (s *State) failedVersions(j *Job) (failed []int32) {
	d := j.Deploy
	latestFailed := d != nil && (d.State == RollingBack || d.State == RolledBack || d.State == DeployHeld)
	for v := range s.Versions(j.Key) {
		next := s.Version(j.Key, v.Number+1)
		switch {
		case next != nil && strings.HasPrefix(next.Origin, "automatic rollback to"):
			failed = append(failed, v.Number)
		case latestFailed && d.From < v.Number && v.Number <= d.To:
			// A version that runs the same tasks as the one before the deploy is not to blame.
			if from := s.Version(j.Key, d.From); from == nil || from.Generation != v.Generation {
				failed = append(failed, v.Number)
			}
		}
	}
	return failed
}

// wasUnproven reports whether a service's task came with a deploy or replaces a live task, and had not yet stayed ready
// for min_healthy. It judges by the stored clock, which set the task's times and may be ahead of the true one.
func (s *State) wasUnproven(j *Job, task *Task) bool {
	if task.Released || task.State.Ended() {
		return false
	}
	if task.Ready() {
		var minHealthy time.Duration
		if v := s.Version(j.Key, j.Version); v != nil && v.Spec.Deploy != nil && v.Spec.Deploy.MinHealthy != nil {
			minHealthy = time.Duration(*v.Spec.Deploy.MinHealthy)
		}
		if task.ChangedAt.Add(minHealthy) <= s.format1.Now {
			return false
		}
	}
	if d := j.Deploy; d != nil && (d.Active() || d.State == DeployHeld) && task.CreatedAt >= d.StartedAt {
		return true
	}
	for other := range s.SlotTasks(task.ID.Slot) {
		if other.Released && !other.State.Ended() {
			return true
		}
	}
	return false
}
