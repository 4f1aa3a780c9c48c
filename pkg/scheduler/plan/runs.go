package plan

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// MaxOpenRuns is the most runs of a job that are active or queued.
const MaxOpenRuns = 100

const jobStopped = "the job was stopped"

func (v *View) runs() []*state.Run { return slices.Collect(v.State.Runs(v.Job.Key)) }

func active(run *state.Run) bool { return run.State.Active() }

// OpenRuns counts the runs that are active or queued.
func (v *View) OpenRuns() int {
	return len(slices.DeleteFunc(v.runs(), func(r *state.Run) bool { return r.State.Ended() }))
}

// admission is the state that a run enters in, however it starts: it queues behind any other, unless overlap allows both.
func (e *Edit) admission() state.RunState {
	if e.OpenRuns() > 0 && e.version.Spec.Overlap != job.Allow {
		return state.RunQueued
	}
	return state.RunRunning
}

// addRun stores the job's next run.
func (e *Edit) addRun(run state.Run) *state.Run {
	e.Next.LastRun++
	run.Job, run.Number, run.Version, run.Instances, run.Actor = e.Job.Key, e.Next.LastRun, e.Next.Version, e.Next.Instances, e.actor
	added := &run
	if run.State == state.RunRunning {
		added = e.begun(run, &e.Next)
	}
	e.Put(added)
	return added
}

// Trigger adds a run by hand.
func (e *Edit) Trigger() *state.Run {
	return e.addRun(state.Run{State: e.admission(), TriggeredAt: e.Now})
}

// Retry has an ended run go on, with a version, from its tasks that did not finish.
func (e *Edit) Retry(run *state.Run, version int32) *state.Run {
	next := reopened(run, e.admission())
	next.Version = version
	e.Put(next)
	return next
}

// AdoptRun returns the step that gives a record to a run that began after a backup, if this can be the number of one.
func (v *View) AdoptRun(number int32) Step {
	later := func(r *state.Run) bool { return r.Number == number || r.Number > number && !r.Adopted }
	if !HasRuns(v.Job) || v.Job.Deleted || number <= 0 || slices.ContainsFunc(v.runs(), later) {
		return Step{}
	}
	e := v.Edit("")
	e.Next.LastRun = max(e.Next.LastRun, number)
	e.Put(v.begun(state.Run{Job: v.Job.Key, Number: number, Adopted: true}, v.Job))
	return e.Done()
}

// ensureRun makes sure that a run of the job's version starts as soon as no other is active.
func (e *Edit) ensureRun() {
	if !slices.ContainsFunc(e.runs(), func(r *state.Run) bool { return r.State == state.RunQueued && r.StartedAt == 0 }) {
		e.addRun(state.Run{State: e.admission()})
	}
}

// stopRuns stops the active runs, and the retries that are queued.
func (e *Edit) stopRuns(why string) {
	for _, run := range e.runs() {
		if !run.State.Ended() && run.StartedAt != 0 {
			e.Put(stopping(run, why))
		}
	}
}

// begun returns a run as it starts. One that has not run before takes the job's version and count.
func (v *View) begun(run state.Run, j *state.Job) *state.Run {
	if run.State = state.RunRunning; run.StartedAt == 0 {
		run.StartedAt, run.Version, run.Instances = v.Now, j.Version, j.Instances
	}
	return &run
}

func stopping(run *state.Run, why string) *state.Run {
	next := *run
	next.State, next.Message, next.Resume = state.RunStopping, why, false
	return &next
}

func reopened(run *state.Run, in state.RunState) *state.Run {
	next := *run
	next.State, next.Round, next.EndedAt, next.Message, next.Resume, next.Adopted = in, run.Round+1, 0, "", false, false
	return &next
}

// ended returns a run's last record, and the event that tells of it.
func (v *View) ended(run *state.Run, end state.RunState, message string) []state.Record {
	next := *run
	next.State, next.Message, next.EndedAt = end, message, v.Now
	return []state.Record{&next, v.event("run."+string(end), fmt.Sprintf("run %d: %s", run.Number, message))}
}

// unqueued ends a run that is queued. A retry can be retried again.
func (v *View) unqueued(run *state.Run, why string) []state.Record {
	if run.StartedAt != 0 {
		return v.ended(run, state.RunStopped, why)
	}
	return v.ended(run, state.RunSkipped, why)
}

// advanceRun makes the tasks of the stages that may start, and ends the run when none is left.
func (p *planner) advanceRun(run *state.Run) {
	version, counts := p.version(run.Version), p.State.RunCounts(run.Job, run.Number)
	if run.Adopted && p.Index.runs[run.Number].unfinished > 0 {
		if counts.Live() == 0 && p.mayChoose(nil) {
			p.do(Put(p.ended(run, state.RunStopped, "it began after the backup that the store was restored from, and only its running tasks were seen through")...))
		}
		return
	}
	if (version.Generation != p.Current.Generation || run.Instances > p.Job.Instances) && p.startedNothing(run, counts) {
		p.renew(run)
		return
	}
	stages, before := p.Index.runs[run.Number], len(p.Steps)
	for _, step := range stages.open {
		if p.full() || !p.mayOpenStage() {
			return
		}
		key, size := state.StageKey{Job: run.Job, Run: run.Number, Step: step}, run.Size(version.Stages[step])
		p.fill(key, size, size-p.State.StageCounts(key).Holders, func(in *instance) *state.Task {
			task := p.NewTask(in.slot, in.attempts+1, version)
			task.Round = run.Round
			return task
		})
	}
	switch {
	case len(p.Steps) > before || counts.Live() > 0 || len(stages.open) > 0:
	case stages.unfinished == 0:
		p.do(Put(p.ended(run, state.RunFinished, plural.Of(counts.Finished, "task", "tasks")+" finished")...))
	case p.Swept: // or else the tasks of a retry may be yet to come
		p.do(Put(p.ended(run, state.RunFailed, p.describeFailure(run, version, counts))...))
	}
}

// startedNothing reports whether no task of a run has started. A launch that Mesos dropped keeps its attempt.
func (v *View) startedNothing(run *state.Run, counts state.Counts) bool {
	if counts.Holders > counts.Pending || run.Round > 0 {
		return false
	}
	for task := range v.State.RunTasks(run.Job, run.Number) {
		if task.ID.Attempt > 1 {
			return false
		}
	}
	return true
}

// renew gives the job's spec to a run that has started nothing. Its record changes last, so that no task of the old spec is left to launch.
func (p *planner) renew(run *state.Run) {
	for task := range p.State.RunTasks(run.Job, run.Number) {
		if p.do(Delete(task)); p.full() {
			return
		}
	}
	next := *run
	next.Version, next.Instances = p.Job.Version, p.Job.Instances
	p.do(Put(&next))
}

func (v *View) describeFailure(run *state.Run, version *state.Version, counts state.Counts) string {
	summary := fmt.Sprintf("%d of %s did not finish", counts.Holders-counts.Finished, plural.Of(counts.Holders, "task", "tasks"))
	for task := range v.State.RunTasks(run.Job, run.Number) {
		if !task.Released && task.State != state.Finished {
			if step := version.Stages[task.ID.Step].Name; step != "" {
				return fmt.Sprintf("%s; instance %d of step %s: %s", summary, task.ID.Instance, step, task.Message)
			}
			return fmt.Sprintf("%s; instance %d: %s", summary, task.ID.Instance, task.Message)
		}
	}
	return summary
}
