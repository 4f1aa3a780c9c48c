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

// Task returns a task, or nil.
func (s *State) Task(id TaskID) *Task {
	probe := probes.Get().(*Task)
	defer probes.Put(probe)
	probe.ID = id
	return s.tasks.find(probe)
}

// TasksFrom yields the tasks of all jobs in the order of their IDs, from first on.
// Like every iterator here, it must not be used across a write to s.
func (s *State) TasksFrom(first TaskID) iter.Seq[*Task] {
	return s.tasks.span(&Task{ID: first}, func(*Task) bool { return true })
}

// JobTasks yields a job's tasks.
func (s *State) JobTasks(key JobKey) iter.Seq[*Task] {
	return s.tasks.span(firstIn(Slot{StageKey: StageKey{Job: key}}), func(t *Task) bool { return t.ID.Job == key })
}

// RunTasks yields a run's tasks.
func (s *State) RunTasks(key JobKey, run int32) iter.Seq[*Task] {
	return s.tasks.span(firstIn(Slot{StageKey: StageKey{Job: key, Run: run}}), func(t *Task) bool { return t.ID.Job == key && t.ID.Run == run })
}

// SlotTasks yields the tasks of one instance, oldest attempt first.
func (s *State) SlotTasks(slot Slot) iter.Seq[*Task] {
	return func(yield func(*Task) bool) {
		probe := probes.Get().(*Task)
		defer probes.Put(probe)
		probe.ID = TaskID{Slot: slot}
		s.tasks.Ascend(probe, func(t *Task) bool { return t.ID.Slot == slot && yield(t) })
	}
}

func firstIn(slot Slot) *Task { return &Task{ID: TaskID{Slot: slot}} }

// AgentTasks yields the placed tasks on an agent.
func (s *State) AgentTasks(agent string) iter.Seq[*Task] {
	return s.onAgent.span(&Task{Agent: agent}, func(t *Task) bool { return t.Agent == agent })
}

// Usage returns what the placed tasks on an agent hold.
func (s *State) Usage(agent string) Usage {
	if agent == s.hotUsage.agent {
		return s.hotUsage.usage
	}
	u, _ := s.usage.Get(agent)
	return u
}

// TotalCounts tallies every task.
func (s *State) TotalCounts() Counts { return s.total }

// StageCounts tallies the tasks of one stage.
func (s *State) StageCounts(key StageKey) Counts {
	if key == s.hotCounts.key {
		return s.hotCounts.counts
	}
	return s.counts.find(stageCounts{key: key}).counts
}

// RunCounts tallies the stored tasks of a run. A service's tasks are run 0.
func (s *State) RunCounts(key JobKey, run int32) Counts {
	return s.StageCounts(StageKey{key, run, 0}).Plus(s.StageCounts(StageKey{key, run, laterSteps}))
}

// EndpointChanges grows whenever a service's task becomes ready or stops being so.
// It can be compared only between snapshots that descend from one New.
func (s *State) EndpointChanges() uint64 { return s.endpoint }

func (t *Task) putInto(s *State) {
	old, _ := s.tasks.Set(t)
	s.reindex(t.ID.StageKey, old, t)
}

func (t *Task) deleteFrom(s *State) {
	if old, had := s.tasks.Delete(t); had {
		s.reindex(t.ID.StageKey, old, nil)
	}
}

// reindex moves one task's entries in the indexes. Either record may be nil.
func (s *State) reindex(key StageKey, old, now *Task) {
	s.total.add(old, -1)
	s.total.add(now, 1)
	s.recount(key, old, now)
	if key.Step > 0 {
		s.recount(StageKey{key.Job, key.Run, laterSteps}, old, now)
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
	if hot := s.hotCounts; hot.key != key {
		if hot.counts == (Counts{}) {
			s.counts.Delete(hot)
		} else {
			s.counts.Set(hot)
		}
		s.hotCounts = stageCounts{key, s.StageCounts(key)}
	}
	s.hotCounts.counts.add(old, -1)
	s.hotCounts.counts.add(now, 1)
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
	}
	return u
}

func (u Usage) without(t *Task) Usage {
	u.Tasks, u.Total = u.Tasks-1, u.Total.Minus(t.Need)
	if t.Batch() {
		u.Batch = u.Batch.Minus(t.Need)
	}
	return u
}
