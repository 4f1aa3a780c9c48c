package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// batch runs each instance of a run to its end. A workflow is a batch job with several stages.
type batch struct{}

func (batch) runsOnce() bool { return true }

func (batch) planJob(p *planner) {
	runs := p.runs()
	for _, run := range runs {
		if next := run.Rewound(p.Now); next != nil && p.rewind(next, nil) {
			return
		}
	}
	if !p.ending() && p.fireSchedule(runs) {
		return
	}
	busy := slices.ContainsFunc(runs, active)
	for _, run := range runs {
		switch {
		case run.State == state.RunQueued && p.ending():
			p.do(Put(p.unqueued(run, jobStopped)...))
		case run.State == state.RunQueued && (!busy || p.Current.Spec.Overlap == job.Allow):
			busy = true
			p.do(Put(p.begun(*run, p.Job)))
		case run.State == state.RunRunning && p.ending():
			p.do(Put(stopping(run, jobStopped)))
		case run.State == state.RunRunning:
			p.advanceRun(run)
		case run.State != state.RunStopping || p.State.RunCounts(run.Job, run.Number).Live() > 0:
		case run.Resume && !p.ending():
			p.do(Put(reopened(run, state.RunRunning)))
		default:
			p.do(Put(p.ended(run, state.RunStopped, run.Message)...))
		}
	}
	p.pruneRuns(runs)
}

func (batch) planInstance(p *planner, in *instance) {
	task := in.holder
	if task == nil || task.State == state.Finished || task.State == state.Killing {
		return
	}
	run := p.State.Run(task.ID.Job, task.ID.Run)
	wanted := run != nil && run.State == state.RunRunning && !p.ending()
	switch {
	case task.State.Ended():
		if wanted && task.Round < run.Round {
			next := p.nextAttempt(in, run)
			next.Retries, next.Recovery = 0, true
			p.do(Put(released(task, task.Cause), next))
		}
	case !wanted && task.State == state.Pending && task.ID.Attempt == 1:
		p.do(Delete(task))
	case !wanted:
		p.do(Put(p.retired(task, state.ByStop)))
	case task.State == state.Pending:
		if task.Version != run.Version && p.matches(task, p.version(run.Version)) {
			next := *task
			next.Version = run.Version
			p.do(Put(&next))
		}
	case task.State == state.Unreachable:
	case p.due(cmp.Or(task.StartedAt, task.LaunchedAt).After(p.Stage(task).Timeout)):
		// A launch that looks slow may have started while nobody was listening.
		if task.StartedAt != 0 && p.mayAct(task) || task.StartedAt == 0 && p.mayChoose(task) {
			p.do(Put(p.retired(task, state.ByTimeout)))
		}
	case p.intent(task).Drains():
		p.wait(Finishing, task)
	}
}

// nextAttempt returns the task that follows an instance's holder, not stored yet. It keeps the memory that the holder had grown to.
func (v *View) nextAttempt(in *instance, run *state.Run) *state.Task {
	version := v.version(run.Version)
	next := v.NewTask(in.slot, in.attempts+1, version)
	if next.Retries, next.Round = in.holder.Retries, run.Round; v.matches(in.holder, version) {
		next.Need = in.holder.Need
	}
	return next
}

func (batch) successor(p *planner, in *instance, ended *state.Task, e ending) *state.Task {
	run := p.State.Run(ended.ID.Job, ended.ID.Run)
	if e.followUp == done || run == nil || run.State != state.RunRunning {
		return nil
	}
	next, stage := p.nextAttempt(in, run), p.Stage(ended)
	switch {
	case e.followUp == grow && ended.Need.Mem < stage.MaxMem:
		next.Need.Mem, next.Recovery, next.Message = min(2*ended.Need.Mem, stage.MaxMem), true, ended.Message
		return next
	case e.followUp != grow && e.followUp != retry:
	case int(ended.Retries) >= stage.Retries:
		return nil
	default:
		next.Retries++
	}
	return p.follow(next, ended, e)
}

// evict leaves the successor to the task's end, so that two attempts never overlap.
func (batch) evict(p *planner, _ *instance, task *state.Task, cause state.Cause) Step {
	return Put(p.retired(task, cause))
}

func (batch) replaceLost(p *planner, in *instance) Step { return p.end(in, in.holder, givenUp) }

// count is the spec's. Only a count that came from scaling outlasts a spec that gives none. A workflow's steps have their own.
func (batch) count(v *View, spec *job.Spec) int32 {
	silent := func(s *job.Spec) bool { return s.Instances == nil && len(s.Inputs) == 0 }
	switch {
	case len(spec.Steps) > 0:
		return 0
	case v.Current != nil && silent(spec) && silent(v.Current.Spec):
		return v.Job.Instances
	}
	return int32(spec.Stages()[0].Instances)
}

func (batch) revised(e *Edit, before *state.Version) {
	spec := e.version.Spec
	if before == nil && spec.Schedule != "" || before != nil && (spec.Schedule != before.Spec.Schedule || spec.TimeZone != before.Spec.TimeZone) {
		e.Next.LastTick, e.Next.Ran, e.Next.Missed = e.Now, nil, false
	}
	neverRan := before != nil && before.Spec.Schedule != "" && e.State.CurrentRun(e.Job.Key) == nil
	if (before == nil || before.Generation != e.version.Generation || neverRan) && spec.Schedule == "" {
		if e.stopRuns(fmt.Sprintf("version %d replaced it", e.version.Number)); !e.Next.Stopped {
			e.ensureRun()
		}
		return
	}
	// A running run takes on a version with the same tasks, and a larger count.
	for _, run := range e.runs() {
		if run.State == state.RunRunning && e.View.version(run.Version).Generation == e.version.Generation {
			next := *run
			next.Version, next.Instances = e.version.Number, max(run.Instances, e.Next.Instances)
			e.Put(&next)
		}
	}
}

// started goes on with the run that was stopped. Scheduled times that passed meanwhile do not run.
func (batch) started(e *Edit) {
	run := e.State.CurrentRun(e.Job.Key)
	for _, retried := range e.runs() {
		if retried.State == state.RunStopped && run.State.Ended() && retried.EndedAt > run.EndedAt {
			run = retried
		}
	}
	switch {
	case e.version.Spec.Schedule != "":
		e.Next.LastTick, e.Next.Missed = e.Now, false
	case run == nil || e.View.version(run.Version).Generation != e.version.Generation || run.State == state.RunStopped && run.Final != nil:
		e.ensureRun()
	case run.State == state.RunStopped:
		e.Retry(run, run.Version)
	case run.State == state.RunStopping:
		// The run goes on once its tasks have ended, so that no instance runs twice at once.
		next := *run
		next.Resume = true
		e.Put(&next)
	}
}
