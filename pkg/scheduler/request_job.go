package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/apply"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// One rebalance is one atomic group, so it marks at most this many tasks.
const maxRebalanced = 1000

func (r request) actOnJob() result {
	action := r.Job
	if key, damaged := r.damagedNamed(action.Name); damaged && action.Verb == Delete {
		return r.deleteDamaged(key)
	} else if !damaged && r.core.state.Job(action.Name) == nil {
		return refused(NotFound, "there is no job %q", action.Name)
	}
	v, refusal := r.findJob(action.Name, action.IfMatch)
	if refusal == nil {
		refusal = CheckVerb(v.State, v.Job, action.Verb)
	}
	if refusal != nil {
		return result{refusal: refusal}
	}
	switch e := v.Edit(r.Actor); action.Verb {
	case Scale:
		count := action.Instances
		if action.Relative {
			count += v.Job.Instances
		}
		if count == v.Job.Instances && !v.Job.Idle() {
			return unchanged(v, "it has %s already", plural.Of(count, "instance", "instances"))
		}
		return r.scale(v, count)
	case Restart:
		return r.changeSpec(e, v.Current.Content, v.Job.Instances, 0, "restart")
	case Rebalance:
		return r.rebalance(v)
	case Rollback:
		return r.rollBack(v)
	case Promote:
		e.Promote()
		result := r.edited(e, "promote", fmt.Sprintf("version %d is promoted, and the other instances follow", v.Job.Deploy.To))
		if !v.Job.Deploy.AwaitsPromotion() {
			result.remark("its canaries had not proven themselves yet")
		}
		return result
	case Abort:
		e.GiveUp(strings.TrimSuffix("aborted by "+r.Actor, " by "), job.Rollback)
		return r.edited(e, "abort", fmt.Sprintf("the deploy of version %d is aborted", v.Job.Deploy.To))
	case Stop:
		if v.Job.Stopped {
			return unchanged(v, "it is stopped already")
		}
		e.Stop()
		return r.edited(e, "stop", "stopped"+killsOf(v))
	case Start:
		if !v.Job.Stopped && plan.HasRuns(v.Job) {
			return unchanged(v, "it is not stopped: `berth job trigger %s` starts a run now", action.Name)
		} else if !v.Job.Stopped {
			return unchanged(v, "it is not stopped")
		}
		e.Start()
		return r.edited(e, "start", "no longer stopped")
	case Delete:
		return r.remove(e)
	case Trigger:
		return r.trigger(e)
	case Retry:
		return r.retry(e)
	}
	return refused(BadInput, "%q is not something to do to a job", action.Verb)
}

// killsOf completes the event of a command that ends all of a job's tasks.
func killsOf(v *plan.View) string {
	if placed := v.State.JobCounts(v.Job).Placed(); placed > 0 {
		return "; " + plural.Of(placed, "task is", "tasks are") + " killed"
	}
	return ""
}

// CheckVerb says why a job, as it is, cannot be given a verb at all. The dashboard offers only the others.
func CheckVerb(s *state.Reader, j *state.Job, verb JobVerb) *Refusal {
	current := s.Version(j.Key, j.Version)
	moves, runs := verb == Restart || verb == Rebalance, verb == Trigger || verb == Retry
	switch name := j.Key.Name; {
	case moves && plan.HasRuns(j):
		return refuse(Conflict, "%s is for services, and %s is a %s job: `berth job trigger %[2]s` runs it again", verb, name, j.Kind)
	case runs && !plan.HasRuns(j):
		return refuse(Conflict, "%s is for batch jobs and workflows, and %s is %s: `berth job restart %[2]s` replaces its tasks", verb, name,
			map[job.Kind]string{job.Service: "a service", job.System: "a system job"}[j.Kind])
	case (moves || runs) && j.Stopped:
		return refuse(Conflict, "%s is stopped: `berth job start %[1]s` starts it", name)
	case (runs || verb == Rebalance) && j.Idle():
		return refuse(Conflict, "%s", j.DescribeSetAside())
	case verb == Scale && j.Kind == job.Workflow:
		return refuse(Conflict, "%s is a workflow: change the instances of its steps in its file", name)
	case (verb == Scale || verb == Rebalance) && j.Kind == job.System:
		return refuse(Conflict, "%s is a system job, and has one task on each host that its placement allows", name)
	case verb == Promote && !j.Deploy.OnCanaries():
		return refuse(Conflict, "%s has no canary to promote: `berth job show %[1]s` gives the state of its deploy", name)
	case current == nil:
	case verb == Abort && !(&plan.View{State: s, Job: j, Current: current}).CanReturn():
		return refuse(Conflict, "%s has no unfinished deploy to abort: `berth job rollback %[1]s` returns to an earlier version", name)
	case verb == Rebalance && current.Spec.HasPersistentVolumes():
		return refuse(Conflict, "the instances of %s stay with their persistent volumes", name)
	case verb == Rebalance && !current.Stages[0].Placement.Balance().Evens():
		return refuse(Conflict, "%s asks for no balance: set placement.rack_sensitive, placement.agents: optimistic, or a rule with spread", name)
	}
	return nil
}

func (r request) rebalance(v *plan.View) result {
	stage := v.Wanted(0).Stages[0]
	var holders []*state.Task
	moving := 0
	for task := range v.State.JobTasks(v.Job.Key) {
		if task.State.Placed() && !task.Leaving() {
			holders = append(holders, task)
		} else if task.State.Placed() && task.Cause == state.ByRebalance {
			moving++
		}
	}
	var step plan.Step
	for _, task := range r.core.placer.Rebalance(stage, holders, maxRebalanced) {
		marked := *task
		marked.Cause = state.ByRebalance
		step.Put(&marked)
	}
	for !apply.Fits(step) {
		step.Changes = step.Changes[:len(step.Changes)/2]
	}
	if len(step.Changes) == 0 && moving > 0 {
		return unchanged(v, "%s yet to move for an earlier rebalance", plural.Of(moving, "task has", "tasks have"))
	} else if len(step.Changes) == 0 {
		return unchanged(v, "its tasks are as evenly spread as the room allows")
	}
	result := r.done(step, state.Event{Type: "job.rebalance", Job: v.Job.Key.Name, Message: plural.Of(len(step.Changes), "task moves", "tasks move")})
	result.Version, result.Tag = v.Job.Version, Tag(v.Job)
	return result
}

func (r request) remove(e *plan.Edit) result {
	e.Remove()
	result := r.edited(e, "delete", "deleted"+killsOf(e.View))
	result.Tag = ""
	return result
}

func (r request) deleteDamaged(key state.JobKey) result {
	j := r.core.state.JobByKey(key)
	if j == nil {
		j = &state.Job{Key: key, Kind: job.Service}
		for run := range r.core.state.Runs(key) {
			j.Kind, j.LastRun = job.Batch, run.Number
		}
	}
	e := (&plan.View{State: r.core.state, Job: j, Now: r.core.applier.Now()}).Edit(r.Actor)
	for _, damaged := range r.core.applier.Damaged()[key] {
		e.Delete(&state.Damage{Key: damaged})
		// Its record is gone, and with it the only other reason to kill the task.
		if id, ok := state.TaskOfKey(damaged); ok {
			r.core.session.Doom(protocol.TaskRef{Task: id.String()})
		}
	}
	return r.remove(e)
}

func tooManyRuns(v *plan.View) result {
	return refused(Full, "%s has %d runs that are active or queued, which is the limit", v.Job.Key.Name, v.OpenRuns())
}

func (r request) trigger(e *plan.Edit) result {
	if e.OpenRuns() >= plan.MaxOpenRuns {
		return tooManyRuns(e.View)
	}
	run := e.Trigger()
	result := r.edited(e, "trigger", fmt.Sprintf("run %d is %s", run.Number, run.State))
	result.Run = run.Number
	return result
}

func (r request) retry(e *plan.Edit) result {
	name, run := e.Job.Key.Name, e.State.CurrentRun(e.Job.Key)
	if r.Job.Run != 0 {
		run = e.State.Run(e.Job.Key, r.Job.Run)
	}
	switch {
	case run == nil:
		return refused(NotFound, "%s has no such run: `berth job runs %[1]s` lists them", name)
	case run.State != state.RunFailed && run.State != state.RunStopped:
		return refused(Conflict, "run %d of %s is %s, and only a failed or stopped run can be continued", run.Number, name, run.State)
	case run.Final != nil:
		return refused(Conflict, "the tasks of run %d have left the history: `berth job trigger %s` starts a whole new run", run.Number, name)
	case e.OpenRuns() >= plan.MaxOpenRuns:
		return tooManyRuns(e.View)
	}
	version, note := e.State.Version(e.Job.Key, run.Version), ""
	switch outdated := version.Generation != e.Current.Generation; {
	case outdated && r.Job.Latest && !slices.EqualFunc(version.Stages, e.Current.Stages, sameInstances):
		return refused(Conflict, "version %d of %s has other steps, instances or inputs than run %d: `berth job trigger %[2]s` starts a whole new run", e.Job.Version, name, run.Number)
	case outdated && !r.Job.Latest:
		note = fmt.Sprintf(", not the job's version %d; --latest uses that", e.Job.Version)
	default:
		version = e.Current
	}
	next := e.Retry(run, version.Number)
	if note = fmt.Sprintf("run %d goes on with version %d%s", run.Number, version.Number, note); next.State == state.RunQueued {
		note += "; it is queued behind another run"
	}
	result := r.edited(e, "retry", note)
	result.Version, result.Run, result.Note = version.Number, run.Number, note
	return result
}

// sameInstances reports whether the finished instances of one stage mean the same in another.
func sameInstances(a, b *job.Stage) bool {
	return a.Name == b.Name && (a.Name == "" || a.Instances == b.Instances) && slices.Equal(a.Needs, b.Needs) &&
		slices.EqualFunc(a.Inputs, b.Inputs, func(x, y job.Input) bool { return x.Value == y.Value })
}
