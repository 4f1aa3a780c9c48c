package state

import (
	"iter"
	"sync"
)

type stageCounts struct {
	key    StageKey
	counts Counts
}

type agentUsage struct {
	agent string
	usage Usage
}

// probes are the keys of look-ups, which would otherwise each allocate a whole task.
var probes = sync.Pool{New: func() any { return new(Task) }}

// laterSteps is the step under which all steps above 0 are summed, so that other jobs keep one tally.
const laterSteps = -1

// byVersion is the run under which live tasks are tallied by version, with the version as the step.
const byVersion = -1

// hotIndex keeps the tallies that one change of a task touches from displacing each other.
func hotIndex(key StageKey) int {
	switch {
	case key.Run == byVersion:
		return 2
	case key.Step == laterSteps:
		return 1
	}
	return 0
}

// Task returns a task, or nil.
func (s *Reader) Task(id TaskID) *Task {
	probe := probes.Get().(*Task)
	defer probes.Put(probe)
	probe.ID = id
	return s.tasks.find(probe)
}

// TasksFrom yields the tasks of all jobs in the order of their IDs, from first on.
// Like every iterator here, it must not be used across a write to s.
func (s *Reader) TasksFrom(first TaskID) iter.Seq[*Task] {
	return s.taskSpan(s.tasks, &Task{ID: first}, func(*Task) bool { return true })
}

// JobTasks yields a job's tasks.
func (s *Reader) JobTasks(key JobKey) iter.Seq[*Task] {
	return s.taskSpan(s.tasks, firstIn(Slot{StageKey: StageKey{Job: key}}), func(t *Task) bool { return t.ID.Job == key })
}

// RunTasks yields a run's tasks.
func (s *Reader) RunTasks(key JobKey, run int32) iter.Seq[*Task] {
	return s.taskSpan(s.tasks, firstIn(Slot{StageKey: StageKey{Job: key, Run: run}}), func(t *Task) bool { return t.ID.Job == key && t.ID.Run == run })
}

// SlotTasks yields the tasks of one instance, oldest attempt first.
func (s *Reader) SlotTasks(slot Slot) iter.Seq[*Task] {
	return func(yield func(*Task) bool) {
		probe := probes.Get().(*Task)
		defer probes.Put(probe)
		probe.ID = TaskID{Slot: slot}
		s.meter.count()
		s.tasks.Ascend(probe, func(t *Task) bool { return t.ID.Slot == slot && yield(t) })
	}
}

func firstIn(slot Slot) *Task { return &Task{ID: TaskID{Slot: slot}} }

// AgentTasks yields the placed tasks on an agent.
func (s *Reader) AgentTasks(agent string) iter.Seq[*Task] {
	return s.taskSpan(s.onAgent, &Task{Agent: agent}, func(t *Task) bool { return t.Agent == agent })
}

// Usage returns what the placed tasks on an agent hold.
func (s *Reader) Usage(agent string) Usage {
	if agent == s.hotUsage.agent {
		return s.hotUsage.usage
	}
	u, _ := s.usage.Get(agent)
	return u
}

// TotalCounts tallies every task.
func (s *Reader) TotalCounts() Counts { return s.total }

// StageCounts tallies the tasks of one stage.
func (s *Reader) StageCounts(key StageKey) Counts {
	s.meter.count()
	if hot := &s.hotCounts[hotIndex(key)]; key == hot.key {
		return hot.counts
	}
	return s.counts.find(stageCounts{key: key}).counts
}

// RunCounts tallies the stored tasks of a run. A service's tasks are run 0.
func (s *Reader) RunCounts(key JobKey, run int32) Counts {
	return s.StageCounts(StageKey{key, run, 0}).Plus(s.StageCounts(StageKey{key, run, laterSteps}))
}

// VersionCounts tallies the live tasks of one version of a job.
func (s *Reader) VersionCounts(key JobKey, version int32) Counts {
	return s.StageCounts(StageKey{key, byVersion, version})
}

// GenerationCounts tallies the live tasks that are as good as those of a version.
func (s *Reader) GenerationCounts(of *Version) (sum Counts) {
	// A generation is numbered after its first version.
	for v := range s.versions.span(&Version{Job: of.Job, Number: of.Generation}, func(v *Version) bool { return v.Job == of.Job }) {
		if v.Generation == of.Generation {
			sum = sum.Plus(s.VersionCounts(v.Job, v.Number))
		}
	}
	return sum
}

// JobCounts tallies a job's tasks outside of its ended runs, which include all that are live.
func (s *Reader) JobCounts(j *Job) Counts {
	if j.LastRun == 0 {
		return s.RunCounts(j.Key, 0)
	}
	var sum Counts
	for r := range s.Runs(j.Key) {
		if r.State.Active() {
			sum = sum.Plus(s.RunCounts(j.Key, r.Number))
		}
	}
	return sum
}

// EndpointChanges grows whenever a service's task becomes ready or stops being so.
// It can be compared only between snapshots that descend from one New.
func (s *Reader) EndpointChanges() uint64 { return s.endpoint }

func (t *Task) putInto(s *State)    { s.ApplyTask(t, false) }
func (t *Task) deleteFrom(s *State) { s.ApplyTask(t, true) }

// ApplyTask puts or deletes a task that is not damaged, and returns the record that it had, or nil.
func (s *State) ApplyTask(t *Task, deleted bool) (old *Task) {
	if !deleted {
		old, _ = s.tasks.Set(t)
		s.reindex(t.ID.StageKey, old, t)
	} else if old, _ = s.tasks.Delete(t); old != nil {
		s.reindex(t.ID.StageKey, old, nil)
	}
	return old
}

// reindex moves one task's entries in the indexes. Either record may be nil.
func (s *State) reindex(key StageKey, old, now *Task) {
	s.total.add(old, -1)
	s.total.add(now, 1)
	s.recount(key, old, now)
	if key.Step > 0 {
		s.recount(StageKey{key.Job, key.Run, laterSteps}, old, now)
	}
	if old != nil && !old.State.Ended() {
		s.recount(StageKey{key.Job, byVersion, old.Version}, old, nil)
	}
	if now != nil && !now.State.Ended() {
		s.recount(StageKey{key.Job, byVersion, now.Version}, nil, now)
	}
	if key.Run == 0 && (old != nil && old.Ready()) != (now != nil && now.Ready()) {
		s.endpoint++
	}

	was, is := old != nil && old.State.Placed(), now != nil && now.State.Placed()
	if was && is && old.Agent == now.Agent && old.Need == now.Need {
		s.onAgent.Set(now)
		return
	}
	if was {
		s.onAgent.Delete(old)
		s.use(old.Agent, s.Usage(old.Agent).without(old))
	}
	if is {
		s.onAgent.Set(now)
		s.use(now.Agent, s.Usage(now.Agent).with(now))
	}
}

func (s *State) recount(key StageKey, old, now *Task) {
	hot := &s.hotCounts[hotIndex(key)]
	if hot.key != key {
		if hot.counts == (Counts{}) {
			s.counts.Delete(*hot)
		} else {
			s.counts.Set(*hot)
		}
		*hot = stageCounts{key, s.StageCounts(key)}
	}
	hot.counts.add(old, -1)
	hot.counts.add(now, 1)
}

func (s *State) use(agent string, u Usage) {
	if hot := s.hotUsage; hot.agent != agent && hot.usage.Tasks == 0 {
		s.usage.Delete(hot.agent)
	} else if hot.agent != agent {
		s.usage.Set(hot.agent, hot.usage)
	}
	s.hotUsage = agentUsage{agent, u}
}

func (u Usage) with(t *Task) Usage {
	u.Tasks, u.Total = u.Tasks+1, u.Total.Plus(t.Need)
	if t.Batch() {
		u.Batch = u.Batch.Plus(t.Need)
	} else if t.System {
		u.System++
	}
	return u
}

func (u Usage) without(t *Task) Usage {
	u.Tasks, u.Total = u.Tasks-1, u.Total.Minus(t.Need)
	if t.Batch() {
		u.Batch = u.Batch.Minus(t.Need)
	} else if t.System {
		u.System--
	}
	return u
}
