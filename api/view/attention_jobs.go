package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// stallPatience is how long a start, a kill or a move may take beyond the waits that the job's spec asks for.
	stallPatience = 5 * time.Minute
	// schedulePatience is how late a scheduled run may be.
	schedulePatience = time.Minute
	// The failure of a job without a schedule is listed for this long. No later run would ever take it off the list.
	oneOffFailureKept = 24 * time.Hour
	// An instance that has failed restartLoop times, each within restartWindow of the last, is listed for restartWindow more.
	// That holds while it runs and while it backs off, so that an alert sees one unbroken item.
	restartLoop   = 2
	restartWindow = 10 * time.Minute
)

// addJobs takes the jobs whose next step the leader knows to be waiting, in order.
func (l *attentionList) addJobs(waiting []string, strays []v1.Stray) {
	unreachable := l.unreachableTasks()
	for j := range l.jobsAfter("", "") {
		l.addJob(j, unreachable[j.Key], waiting)
	}
	if len(strays) > 0 {
		l.add(v1.Attention{
			Kind: v1.StrayTasks, Detail: fmt.Sprintf("Mesos runs %s that the store lacks, such as %s; they are left alone", wording.Count(len(strays), "task"), strays[0].Task),
			Next: wording.Command("task kill", strays[0].Task) + " ends one",
		})
	}
}

// unreachableTasks counts by job the tasks on lost agents, whatever their state: a kill cannot reach them either.
func (v View) unreachableTasks() map[state.JobKey]int {
	byJob := map[state.JobKey]int{}
	for a := range where(v.State.Agents(""), func(a *state.Agent) bool { return a.Liveness != state.Alive }) {
		for t := range v.State.AgentTasks(a.ID) {
			byJob[t.ID.Job]++
		}
	}
	return byJob
}

func (l *attentionList) addJob(j *state.Job, unreachable int, waiting []string) {
	name, before := j.Key.Name, len(l.items)
	add := func(kind v1.AttentionKind, next, detail string, args ...any) {
		next = cmp.Or(next, wording.Command("job show", name)+" gives the job's tasks and every reason for waiting")
		l.add(v1.Attention{Kind: kind, Job: name, Detail: fmt.Sprintf(detail, args...), Next: next})
	}
	_, tally := l.State.JobProgress(j)
	if j.Idle() {
		add(v1.JobSetAside, "submit it again to try once more, or stop or delete it", "it is set aside, and its tasks are left as they are, because %s", j.SetAside)
	}
	if l.belowBudget(j, tally) {
		add(v1.BelowBudget, "", "%d of %d instances are healthy, and the budget asks for %d", healthy(j, tally), j.Instances, l.floor(j))
	}
	if d := j.Deploy; d != nil && !j.Stopped && d.State == state.DeployHeld {
		add(v1.DeployFailed, wording.WayOn("berth", name, int(d.From)), "the deploy of version %d failed and is paused: %s", d.To, d.Message)
	} else if d != nil && !j.Stopped && d.State == state.RollingBack && !l.aborted(j) {
		add(v1.DeployFailed, "mend the job and submit it again", "the deploy of version %d failed and is rolling back: %s", d.To, d.Message)
	}
	if plan.HasRuns(j) && !j.Stopped {
		l.addRuns(j, add)
	}
	all, current := l.State.JobCounts(j), l.State.Version(j.Key, j.Version)
	// An agent can be back before Mesos has said what has become of its tasks.
	if unreachable = max(unreachable, int(all.Unreachable)); unreachable > 0 {
		add(v1.TasksUnreachable, "", "%s cannot be reached", wording.Count(unreachable, "task"))
	}
	if j.Idle() || current == nil {
		return // it is listed for the cause, and all else follows from that
	}
	if t, failures := l.restartingTask(j, all); t != nil {
		add(v1.TasksRestarting, "", "instance %d has failed %d times in a row", t.ID.Instance, failures)
	} else if all.Unhealthy > 0 && len(l.items) == before {
		add(v1.TasksRestarting, "", "the health check fails for %s", wording.Count(int(all.Unhealthy), "task"))
	}
	_, waits := slices.BinarySearch(waiting, name)
	switch {
	case slices.ContainsFunc(l.items[before:], func(item v1.Attention) bool { return item.Kind == v1.BelowBudget }):
		// That item says why it waits.
	case max(tally.Pending, all.Pending) > 0:
		add(v1.WorkWaiting, "", "%s waiting", wording.Count(int(max(tally.Pending, all.Pending)), "task"))
	case j.Kind == job.System && j.Instances == 0 && !j.Stopped:
		add(v1.WorkWaiting, "", "no host that its placement allows is in service")
	case len(l.items) == before || plan.HasRuns(j):
		if stall := l.stall(j, current, all, waits); stall != "" {
			add(v1.JobStalled, "", "%s", stall)
		}
	}
}

// restartingTask returns a live task of an instance that keeps failing, or nil.
func (l *attentionList) restartingTask(j *state.Job, all state.Counts) (_ *state.Task, failures int32) {
	if j.Restarts < restartLoop || all.Live() == 0 {
		return nil, 0
	}
	// A slot's tasks come in order. Task.Failures alone would miss an instance that fails every few minutes, since a steady run resets it.
	var previous *state.Task
	var failedAt state.Time
	for t := range l.State.JobTasks(j.Key) {
		if previous == nil || previous.ID.Slot != t.ID.Slot || previous.Version != t.Version {
			failures = 0
		}
		switch previous = t; {
		case t.EndedBadly() && t.State != state.Lost:
			if t.ChangedAt.Since(failedAt) > restartWindow {
				failures = 0
			}
			failures, failedAt = failures+1, t.ChangedAt
		case t.State.Ended() || t.Leaving():
		case failures >= restartLoop && l.now.Since(failedAt) < restartWindow || t.Failures >= restartLoop && !t.Ready():
			return t, max(failures, t.Failures)
		}
	}
	return nil, 0
}

// stall says what of a job has taken far too long, if anything has.
func (l *attentionList) stall(j *state.Job, current *state.Version, all state.Counts, waits bool) string {
	// A canary that is proven waits by design, and a system job has tasks beyond its count on hosts that are out of service.
	deploying, surplus := j.Deploy.Active() && !j.Deploy.AwaitsPromotion() && j.Instances > 0, j.Kind == job.Service && all.Live() > j.Instances
	moves := waits || !j.Stopped && (deploying || surplus)
	if !moves && all.Launching+all.Killing == 0 {
		return ""
	}
	changedAt := j.UpdatedAt
	for t := range l.State.JobTasks(j.Key) {
		changedAt = max(changedAt, t.ChangedAt)
		if t.State == state.Launching && l.now.Since(t.ChangedAt) > stallPatience ||
			t.State == state.Killing && l.now > t.KillAt.After(l.stage(t).KillGrace).Add(stallPatience) {
			return fmt.Sprintf("instance %d has been %s for %s", t.ID.Instance, t.State, wording.Span(l.now.Since(t.ChangedAt)))
		}
	}
	due := changedAt.Add(stallPatience)
	if !j.Kind.Finishes() {
		due = due.After(*current.Spec.Deploy.MinHealthy)
	}
	if moves && all.Launching+all.Killing == 0 && l.now > due {
		return "it waits to take a step, and none of its tasks has changed for " + wording.Span(l.now.Since(changedAt))
	}
	return ""
}

func inARow(n int) string {
	if n < 2 {
		return ""
	}
	return fmt.Sprintf(", which makes %d in a row", n)
}

func (l *attentionList) addRuns(j *state.Job, add func(kind v1.AttentionKind, next, detail string, args ...any)) {
	name, h, next := j.Key.Name, l.runHistory(j), NextTick(l.State, j)
	if r := h.Last; r != nil && r.State == state.RunFailed && (next != state.Never || h.newestStart <= r.StartedAt && l.now.Since(r.EndedAt) < oneOffFailureKept) {
		add(v1.LastRunFailed, wording.Command("job retry", name, "--run", fmt.Sprint(r.Number))+" goes on from what failed", "run %d failed%s: %s", r.Number, inARow(h.failures), r.Message)
	} else if r := l.State.CurrentRun(j.Key); r != nil && r.State == state.RunRunning && l.State.RunCounts(j.Key, r.Number).Failed > 0 {
		add(v1.LastRunFailed, "", "run %d goes on, but %s failed with no retry left",
			r.Number, wording.Count(int(l.State.RunCounts(j.Key, r.Number).Failed), "task"))
	}
	if next == state.Never {
		return
	}
	advice := wording.Command("job runs", name) + " lists its runs, and " + wording.Command("job trigger", name) + " starts one now"
	switch r := h.newestScheduled; {
	case l.now.Since(next) > schedulePatience:
		add(v1.ScheduleMissed, advice, "a run has been due for %s", wording.Span(l.now.Since(next)))
	case h.heldUp != nil && l.now.Since(h.heldUp.ScheduledAt) > schedulePatience:
		add(v1.ScheduleMissed, advice, "run %d has been queued behind another for %s", h.heldUp.Number, wording.Span(l.now.Since(h.heldUp.ScheduledAt)))
	case h.replaced > 0:
		add(v1.ScheduleMissed, advice, "run %d had not finished when the next scheduled time replaced it%s", h.Last.Number, inARow(h.replaced))
	case h.newestStart >= j.LastTick:
		// A run has started since the last scheduled time.
	case j.Missed:
		add(v1.ScheduleMissed, advice, "its last scheduled time, %s ago, passed while Berth could not start runs", wording.Span(l.now.Since(j.LastTick)))
	case r != nil && r.State == state.RunSkipped && max(r.ScheduledAt, r.LastSkippedAt) == j.LastTick:
		add(v1.ScheduleMissed, advice, "%s got no run, because %s", wording.Count(int(r.AlsoSkipped)+1, "scheduled time"), r.Message)
	}
}
