package state

import (
	"iter"

	"github.com/berth-scheduler/berth/pkg/job"
)

// Job returns the job that has this name now, or nil.
func (s *Reader) Job(name string) *Job {
	j, _ := s.named.Get(name)
	return j
}

// Jobs yields the jobs by name, from first on, without the deleted ones.
func (s *Reader) Jobs(first string) iter.Seq[*Job] { return valuesFrom(&s.named, first) }

// JobCount counts what Jobs yields.
func (s *Reader) JobCount() int { return s.named.Len() }

// JobByKey returns a job, even a deleted one, or nil.
func (s *Reader) JobByKey(key JobKey) *Job { return s.jobs.find(&Job{Key: key}) }

// Namesakes yields every job of a name, the deleted ones too.
func (s *Reader) Namesakes(name string) iter.Seq[*Job] {
	return s.jobs.span(&Job{Key: JobKey{Name: name}}, func(j *Job) bool { return j.Key.Name == name })
}

// AllJobs yields every job, the deleted ones too.
func (s *Reader) AllJobs() iter.Seq[*Job] { return s.jobs.Scan }

func (j *Job) putInto(s *State) {
	s.jobs.Set(j)
	if j.Deleted {
		s.unname(j.Key)
	} else {
		s.named.Set(j.Key.Name, j)
	}
}

func (j *Job) deleteFrom(s *State) {
	s.jobs.Delete(j)
	s.unname(j.Key)
}

func (s *State) unname(key JobKey) {
	if holder := s.Job(key.Name); holder != nil && holder.Key == key {
		s.named.Delete(key.Name)
	}
}

// Version returns one version of a job, or nil if it is pruned or damaged.
func (s *Reader) Version(key JobKey, number int32) *Version {
	return s.versions.find(&Version{Job: key, Number: number})
}

// Versions yields a job's versions, oldest first.
func (s *Reader) Versions(key JobKey) iter.Seq[*Version] {
	return s.versions.span(&Version{Job: key}, func(v *Version) bool { return v.Job == key })
}

func (v *Version) putInto(s *State) {
	old, _ := s.versions.Set(v)
	s.weigh(old, -1)
	s.weigh(v, 1)
}

func (v *Version) deleteFrom(s *State) {
	old, _ := s.versions.Delete(v)
	s.weigh(old, -1)
}

// LargeSpec is the Content.Memory from which a spec counts toward SpecMemory.
const LargeSpec = 16 << 10

// SpecMemory sums the memory of the large versions: of those that an actor made, and of all.
func (s *Reader) SpecMemory(actor string) (own, all int64) {
	own, _ = s.specMemory.Get(actor)
	return own, s.allSpecMemory
}

func (s *State) weigh(v *Version, sign int64) {
	if v == nil || v.Content.Memory() < LargeSpec {
		return
	}
	own, _ := s.specMemory.Delete(v.Actor)
	if own += sign * v.Content.Memory(); own > 0 {
		s.specMemory.Set(v.Actor, own)
	}
	s.allSpecMemory += sign * v.Content.Memory()
}

// Spec returns a job's current spec with its current count, or nil if its version is damaged.
func (s *Reader) Spec(j *Job) *job.Spec {
	v := s.Version(j.Key, j.Version)
	if v == nil {
		return nil
	}
	spec := *v.Spec
	if spec.Kind != job.Workflow && spec.Kind != job.System {
		spec.Instances = new(int(j.Instances))
	}
	return &spec
}

// Stage returns the description that a task was made from, or nil if its version is pruned or damaged.
func (s *Reader) Stage(t *Task) *job.Stage {
	v := s.Version(t.ID.Job, s.DescribedBy(t))
	if v == nil || int(t.ID.Step) >= len(v.Stages) {
		return nil
	}
	return v.Stages[t.ID.Step]
}

// Run returns one run of a job, or nil.
func (s *Reader) Run(key JobKey, number int32) *Run {
	return s.runs.find(&Run{Job: key, Number: number})
}

// Runs yields a job's runs, oldest first.
func (s *Reader) Runs(key JobKey) iter.Seq[*Run] {
	return s.runs.span(&Run{Job: key}, func(r *Run) bool { return r.Job == key })
}

// AllRuns yields the runs of every job.
func (s *Reader) AllRuns() iter.Seq[*Run] { return s.runs.Scan }

func (r *Run) putInto(s *State)    { s.runs.Set(r) }
func (r *Run) deleteFrom(s *State) { s.runs.Delete(r) }
