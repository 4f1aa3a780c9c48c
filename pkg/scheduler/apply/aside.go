package apply

import (
	"github.com/berth-scheduler/berth/internal/base/fault"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Every leader would repeat a fault in planning, so replicas are no protection from it. The job is set aside instead.

// A plan may read this many records, and that of a whole job some more for each of its tasks. Sound plans stay far below.
const planReads, planReadsPerTask = 100_000, 30

func (a *Applier) jobReads(j *state.Job) int {
	return planReads + planReadsPerTask*int(a.state.JobCounts(j).Records())
}

// unmetered is the placer as plans use it. What it reads grows with the cluster, which is no job's fault.
type unmetered struct{ *Applier }

func (u unmetered) FindRoom(c placement.Candidate, leaving *state.Task, now state.Time) placement.Forecast {
	defer u.state.LimitReads(u.state.LimitReads(0))
	return u.placer.FindRoom(c, leaving, now)
}

// failure is a job that is to be set aside once the change in hand is complete.
type failure struct {
	job   state.JobKey
	cause string
}

// Sabotage has every plan begin with a call that may panic or read without end, for tests and drills.
func (a *Applier) Sabotage(call func(*plan.View)) { a.sabotage = call }

// guard runs what changes nothing but the job's own index, and reports whether it came to its end.
func (a *Applier) guard(key state.JobKey, do func()) bool {
	cause := fault.Catch(do)
	if cause != "" {
		a.failures = append(a.failures, failure{key, cause})
	}
	return cause == ""
}

// planSafely makes a plan within the limit of work. The plan of a job that is set aside does not see its current spec,
// so that nothing in that can keep the job from being stopped.
func (a *Applier) planSafely(v *plan.View, reads int, decide func(*plan.View)) bool {
	if v.Job.SetAside != "" {
		blind := *v
		blind.Current = nil
		v = &blind
	}
	a.state.LimitReads(reads)
	defer a.state.LimitReads(0)
	return a.guard(v.Job.Key, func() {
		if a.sabotage != nil && v.Current != nil {
			a.sabotage(v)
		}
		decide(v)
	})
}

// Update stores news of a placed task, and reports whether it could. Even the tasks of a job that is set aside get their successors, which wait.
func (a *Applier) Update(task *state.Task, u *protocol.Update) bool {
	var step plan.Step
	v := a.View(task.ID.Job)
	ok := a.guard(task.ID.Job, func() { step = plan.Update(v, task, u) })
	a.Apply(step)
	return ok
}

// Waits returns what a job and its instances wait for, or else why they cannot be planned.
func (a *Applier) Waits(v *plan.View) (waits []plan.Wait, failure string) {
	if !a.planSafely(v, a.jobReads(v.Job), func(v *plan.View) { waits = plan.Waits(v) }) {
		failure = a.failures[len(a.failures)-1].cause
	}
	return waits, failure
}

// setAside stores the failures so far, the placer's too.
func (a *Applier) setAside() {
	for key, cause := range a.placer.TakeFailures() {
		a.failures = append(a.failures, failure{key, cause})
	}
	for ; len(a.failures) > 0; a.failures = a.failures[1:] {
		if j := a.state.JobByKey(a.failures[0].job); j != nil && j.SetAside == "" {
			next := *j
			next.SetAside = "planning it failed: " + a.failures[0].cause
			a.Put(&next, &state.Event{Type: "job.set_aside", Job: j.Key.Name, Message: next.DescribeSetAside()})
		}
	}
}
