package state

import "iter"

type stageCounts struct {
	key    StageKey
	counts Counts
}

// laterSteps is the step under which all steps above 0 are summed, so that other jobs keep one tally.
const laterSteps = -1

// Task returns a task, or nil.
func (s *State) Task(id TaskID) *Task { return s.tasks.find(&Task{ID: id}) }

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
	return s.tasks.span(firstIn(slot), func(t *Task) bool { return t.ID.Slot == slot })
}

func firstIn(slot Slot) *Task { return &Task{ID: TaskID{Slot: slot}} }

// AgentTasks yields the placed tasks on an agent.
func (s *State) AgentTasks(agent string) iter.Seq[*Task] {
	return s.onAgent.span(&Task{Agent: agent}, func(t *Task) bool { return t.Agent == agent })
}

// Usage returns what the placed tasks on an agent hold.
func (s *State) Usage(agent string) Usage {
	u, _ := s.usage.Get(agent)
	return u
}

// TotalCounts tallies every task.
func (s *State) TotalCounts() Counts { return s.total }

// StageCounts tallies the tasks of one stage.
func (s *State) StageCounts(key StageKey) Counts { return s.counts.find(stageCounts{key: key}).counts }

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
	entry := stageCounts{key, s.StageCounts(key)}
	entry.counts.add(old, -1)
	entry.counts.add(now, 1)
	if entry.counts == (Counts{}) {
		s.counts.Delete(entry)
	} else {
		s.counts.Set(entry)
	}
}

func (s *State) use(agent string, u Usage) {
	if u.Tasks == 0 {
		s.usage.Delete(agent)
	} else {
		s.usage.Set(agent, u)
	}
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
