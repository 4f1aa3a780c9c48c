package plan

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

// The bounds of one job's history.
const (
	keptRuns      = 20 // and as many records of skipped times
	minSpentTasks = 20 // up to its number of instances
	maxSpentTasks = 200
)

// spent reports whether a task's record is only history: it has ended for certain, and holds no slot.
func spent(task *state.Task) bool {
	return task != nil && task.State.Ended() && task.Released && !task.MayLive
}

func (p *planner) pruneTasks() {
	excess := p.Index.spent.Len()
	if !p.Job.Deleted {
		excess -= min(max(int(p.Job.Instances), minSpentTasks), maxSpentTasks)
	}
	for id := range p.Index.spent.All() {
		if excess--; excess < 0 || p.full() {
			return
		}
		p.do(Delete(p.State.Task(id)))
	}
}

// Summarize returns the step that keeps an ended run's counts, so that its tasks can go.
func Summarize(s *state.Reader, run *state.Run) Step {
	next := *run
	next.Final = new(s.RunCounts(run.Job, run.Number))
	return Put(&next)
}

func (p *planner) pruneRuns(runs []*state.Run) {
	var ran, skipped int
	succeededAt := p.Job.SucceededAt // the latest that would be known without the run at hand
	current := p.State.CurrentRun(p.Job.Key)
	for _, run := range slices.Backward(runs) {
		newer := &ran
		if run.State == state.RunSkipped {
			newer = &skipped
		}
		if !run.State.Ended() {
			continue
		}
		*newer++
		switch expired := p.Job.Deleted || *newer > keptRuns && run != current; {
		case run.Final == nil && expired:
			p.do(Summarize(p.State, run))
		case run.Final == nil:
		case p.State.RunCounts(run.Job, run.Number).Records() > 0:
			p.discardTasks(run)
		case expired:
			step := Delete(run)
			if run.State == state.RunFinished && run.EndedAt > succeededAt && !p.Job.Deleted {
				p.amendJob(&step, func(j *state.Job) { j.SucceededAt = run.EndedAt })
			}
			p.do(step)
		}
		if run.State == state.RunFinished {
			succeededAt = max(succeededAt, run.EndedAt)
		}
	}
}

func (p *planner) discardTasks(run *state.Run) {
	for task := range p.State.RunTasks(run.Job, run.Number) {
		if p.full() {
			return
		}
		if !task.MayLive {
			p.do(Delete(task))
		}
	}
}

// erase removes the last records of a deleted job, once none of its tasks and runs is left.
func (p *planner) erase() {
	if !p.Job.Deleted || len(p.runs()) > 0 {
		return
	}
	for range p.State.JobTasks(p.Job.Key) {
		return
	}
	for v := range p.State.Versions(p.Job.Key) {
		p.do(Delete(v))
	}
	p.do(Delete(p.Job))
}
