package state

import "iter"

// Damage stands for a stored record that cannot be decoded, so that it can be deleted.
type Damage struct{ Key string }

func (d *Damage) storeKey() string    { return d.Key }
func (d *Damage) putInto(*State)      { panic("a damaged record can only be deleted") }
func (d *Damage) deleteFrom(s *State) { s.damaged.Delete(d.Key) }

// Damaged yields the key of each record that could not be decoded, with the cause.
func (s *Reader) Damaged() iter.Seq2[string, string] { return s.damaged.Scan }

// DamagedJobs returns the keys of the damaged records of each job that has any.
// Scheduling such a job could double a task whose record is the damaged one.
func (s *Reader) DamagedJobs() map[JobKey][]string {
	owners := map[JobKey][]string{}
	for key := range s.Damaged() {
		var owner JobKey
		record, _ := recordFor(key)
		switch record := record.(type) {
		case *Task:
			owner = record.ID.Job
		case *Job:
			owner = record.Key
		case *Version:
			owner = record.Job
		case *Run:
			owner = record.Job
		case *Reservation: // without it, an instance would start again on an empty volume
			if j := s.Job(record.ID.Job); j != nil {
				owner = j.Key
			}
		}
		if owner.Name != "" {
			owners[owner] = append(owners[owner], key)
		}
	}
	return owners
}

// TaskOfKey returns the ID of the task that a store key belongs to, if it does to one.
func TaskOfKey(key string) (TaskID, bool) {
	record, err := recordFor(key)
	if task, ok := record.(*Task); ok && err == nil {
		return task.ID, true
	}
	return TaskID{}, false
}
