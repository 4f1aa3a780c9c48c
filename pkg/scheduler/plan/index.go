package plan

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Index is what one leader remembers of a job, so that a plan need not search its records.
// Plans only read it; the applier reports each change to it. Check states its invariants.
type Index struct {
	since state.Time // when this leader made it
	spent agenda.Agenda[state.TaskID, state.Time]
	runs  map[int32]*stageGraph // of the running runs
	// cursors holds, for each stage, where to look first for a vacant slot.
	cursors   map[state.StageKey]int32
	killsSent map[state.TaskID]state.Time
	hosts     hostIndex // of a system job
}

// NewIndex builds a job's index from its records.
func NewIndex(s *state.Reader, key state.JobKey, now state.Time) *Index {
	x := &Index{since: now}
	for run := range s.Runs(key) {
		x.RunChanged(s, run)
	}
	if counts := s.RunCounts(key, 0); counts.Records() > 0 && counts.Records() == counts.Live() && s.JobByKey(key).Kind != job.System {
		return x // a service with no ended task needs no pass over its tasks
	}
	for task := range s.JobTasks(key) {
		if x.hosts.taskChanged(nil, task); spent(task) {
			x.spent.Set(task.ID, task.ChangedAt)
		}
	}
	return x
}

// JobChanged takes note of a new revision of the job, which may have vacated any slot.
func (x *Index) JobChanged() { x.cursors = nil }

// RunChanged takes note of a run's record, after it was stored.
func (x *Index) RunChanged(s *state.Reader, run *state.Run) {
	x.cursors = nil
	if delete(x.runs, run.Number); run.State == state.RunRunning && s.Version(run.Job, run.Version) != nil && s.JobByKey(run.Job).SetAside == "" {
		set(&x.runs, run.Number, newStageGraph(s, run))
	}
}

// TaskChanged takes note of a change, after it was applied. Either record may be nil.
func (x *Index) TaskChanged(s *state.Reader, old, now *state.Task, fills bool) {
	task := now
	if now == nil {
		task = old
	}
	if spent(now) {
		x.spent.Set(task.ID, task.ChangedAt)
	} else if spent(old) {
		x.spent.Remove(task.ID)
	}
	x.hosts.taskChanged(old, now)
	if task.State.Ended() || old != nil && old.Group.MainEnded() != task.Group.MainEnded() { // then its sidecars are due a KILL
		delete(x.killsSent, task.ID)
	}
	if fills {
		set(&x.cursors, task.ID.StageKey, task.ID.Instance+1)
	}
	if g := x.runs[task.ID.Run]; g != nil && (old == nil || now == nil || now.State == state.Finished) {
		g.update(s, task.ID.Step)
	}
}

// KillSent takes note of a KILL.
func (x *Index) KillSent(id state.TaskID, at state.Time) { set(&x.killsSent, id, at) }

// ForgetKill has a KILL sent again at once, because it did not leave. It reports whether there was one.
func (x *Index) ForgetKill(id state.TaskID) bool {
	_, sent := x.killsSent[id]
	delete(x.killsSent, id)
	return sent
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// Check compares the index with what the job's records give.
func (x *Index) Check(s *state.Reader, key state.JobKey) error {
	want := NewIndex(s, key, 0)
	same := x.spent.Len() == want.spent.Len() && len(x.runs) == len(want.runs) && x.hosts.equals(&want.hosts)
	for id := range want.spent.All() {
		same = same && x.spent.Has(id)
	}
	for number, g := range want.runs {
		have := x.runs[number]
		same = same && have != nil && have.unfinished == g.unfinished && slices.Equal(have.unmet, g.unmet) &&
			!slices.ContainsFunc(g.open, func(step int32) bool { return !slices.Contains(have.open, step) })
	}
	for id := range x.killsSent {
		same = same && s.Task(id) != nil && s.Task(id).State == state.Killing
	}
	if !same {
		return fmt.Errorf("the index of %s differs from its records", key)
	}
	return nil
}

// stageGraph follows which stages of a running run may start, so that the end of a task costs no pass over them.
type stageGraph struct {
	run        *state.Run
	stages     []*job.Stage
	unmet      []int // for each stage, how many of those it needs have not finished; -1 once it has finished itself
	unfinished int
	// open lists the stages that may start and have vacant slots. Only its head is known to have some.
	open   []int32
	listed []bool
}

func newStageGraph(s *state.Reader, run *state.Run) *stageGraph {
	stages := s.Version(run.Job, run.Version).Stages
	g := &stageGraph{run: run, stages: stages, unfinished: len(stages), unmet: make([]int, len(stages)), listed: make([]bool, len(stages))}
	for i, stage := range stages {
		g.unmet[i] = len(stage.Needs)
	}
	for i := range stages {
		g.update(s, int32(i))
	}
	return g
}

// update looks at a stage again, and at those that its end lets start.
func (g *stageGraph) update(s *state.Reader, step int32) {
	for todo := []int32{step}; len(todo) > 0; todo = todo[1:] {
		step := todo[0]
		if g.unmet[step] != 0 {
			continue
		}
		switch counts, size := g.tally(s, step); {
		case counts.Finished >= size:
			g.unmet[step], g.unfinished = -1, g.unfinished-1
			for _, child := range g.stages[step].NeededBy {
				g.unmet[child]--
				todo = append(todo, int32(child))
			}
		case counts.Holders < size && !g.listed[step]:
			g.open, g.listed[step] = append(g.open, step), true
		}
	}
	for len(g.open) > 0 {
		if counts, size := g.tally(s, g.open[0]); counts.Holders < size {
			return
		}
		g.listed[g.open[0]], g.open = false, g.open[1:]
	}
}

func (g *stageGraph) tally(s *state.Reader, step int32) (counts state.Counts, size int32) {
	return s.StageCounts(state.StageKey{Job: g.run.Job, Run: g.run.Number, Step: step}), g.run.Size(g.stages[step])
}
