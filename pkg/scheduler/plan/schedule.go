package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/internal/base/span"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A scheduled time that is dealt with this late, as after a failover, is not yet missed.
	tickGrace = time.Minute
	// One plan looks at this many scheduled times.
	maxTicks = 1000
	// The spans of times that ran are kept apart for this long, and up to this many.
	spanKept, maxSpans = 7 * 24 * time.Hour, 500
)

// NextTick returns the first scheduled time after another, or Never.
func NextTick(spec *job.Spec, after state.Time) state.Time {
	if at := spec.Next(after.Std()); !at.IsZero() {
		return state.At(at)
	}
	return state.Never
}

// fireSchedule deals with the scheduled times that have come, up to the first that gets a run, in one step
// with the note that it has. Times wait while Berth cannot launch, so that catch_up applies whatever held them back.
func (p *planner) fireSchedule(runs []*state.Run) (fired bool) {
	spec := p.Current.Spec
	if spec.Schedule == "" {
		return false
	}
	tick := NextTick(spec, p.Job.LastTick)
	if !p.due(tick) {
		if i := slices.IndexFunc(runs, active); i >= 0 && spec.Overlap != job.Allow && slices.ContainsFunc(runs[i+1:], heldUp) {
			p.wait(ActiveRun, nil)
		} else if i < 0 && tick != state.Never {
			p.wait(Schedule, nil)
		}
		return false
	}
	// Whether a run is still active is known only once Mesos has answered.
	if !p.mayAct(nil) || spec.Overlap != job.Allow && slices.ContainsFunc(runs, active) && !p.mayChoose(nil) {
		return false
	}
	e := p.Edit("schedule")
	missed, firstMissed := 0, tick
	var skipped *state.Run
	for n := 0; tick <= p.Now && n < maxTicks; n++ {
		following := NextTick(spec, tick)
		previous := e.Next.LastTick
		if e.Next.LastTick, e.Next.Missed = tick, !p.stillRuns(tick, following, runs); e.Next.Missed {
			missed++
		} else if why := p.whySkipped(tick, runs); why != "" {
			skipped, e.Next.Ran = e.skip(skipped, tick, why), covering(e.Next.Ran, previous, tick)
		} else {
			e.Next.Ran = covering(e.Next.Ran, previous, tick)
			e.runAt(tick, runs)
			break
		}
		tick = following
	}
	if missed > 0 {
		e.Put(p.event("schedule.missed", fmt.Sprintf("%s %s passed while Berth could not start runs, with no catch-up",
			plural.Of(missed, "scheduled time at", "scheduled times from"), span.Clock(firstMissed.Std(), spec.TimeZone))))
	}
	p.do(e.Done())
	return true
}

// covering returns the spans with one more time, which follows previous in the schedule. Spans that are old, or too many,
// become one: a time that was missed between them then counts as run, which only a slow clock could come back to.
func covering(spans []state.Window, previous, tick state.Time) []state.Window {
	spans = slices.Clone(spans)
	i, _ := slices.BinarySearchFunc(spans, tick, func(w state.Window, t state.Time) int { return cmp.Compare(w.Start, t) })
	if i > 0 && spans[i-1].End == previous {
		spans[i-1].End = tick
		return spans
	}
	spans = slices.Insert(spans, i, state.Window{Start: tick, End: tick})
	for len(spans) > maxSpans || len(spans) > 1 && spans[1].End < tick.Add(-spanKept) {
		spans = slices.Replace(spans, 0, 2, state.Window{Start: spans[0].Start, End: spans[1].End})
	}
	return spans
}

func heldUp(run *state.Run) bool { return run.ScheduledAt != 0 && run.StartedAt == 0 }

func (v *View) stillRuns(tick, following state.Time, runs []*state.Run) bool {
	control, catchUp := v.State.Control(), v.Current.Spec.CatchUp
	// It may have run after a backup was made, or under a leader whose clock was ahead of this one.
	if tick <= control.RestoredAt || slices.ContainsFunc(v.Job.Ran, func(w state.Window) bool { return w.Start <= tick && tick <= w.End }) ||
		slices.ContainsFunc(runs, func(r *state.Run) bool { return r.ScheduledAt == tick && r.State != state.RunSkipped }) {
		return false
	}
	timely := v.Now <= tick.Add(tickGrace) && tick >= control.ResumedAt
	return timely || v.Now <= tick.After(catchUp.Within) || catchUp.Latest && following > v.Now
}

// whySkipped says why a time gets no run, if it does not. Times that are caught up together queue behind each other.
func (v *View) whySkipped(tick state.Time, runs []*state.Run) string {
	for _, run := range runs {
		if v.Current.Spec.Overlap == job.Skip && run.State.Active() && run.StartedAt <= tick {
			return fmt.Sprintf("run %d was still active", run.Number)
		}
	}
	if open := v.OpenRuns(); open >= MaxOpenRuns {
		return fmt.Sprintf("%d runs are already active or queued", open)
	}
	return ""
}

// skip notes a skipped time. Those that follow each other for one reason share a record,
// so that they push no real run out of the history. last is the record that this edit has stored already, or nil.
func (e *Edit) skip(last *state.Run, tick state.Time, why string) *state.Run {
	if stored := e.State.Run(e.Job.Key, e.Next.LastRun); last == nil && stored != nil && stored.State == state.RunSkipped && stored.Message == why &&
		max(stored.ScheduledAt, stored.LastSkippedAt) < tick {
		last = new(*stored)
		e.Put(last)
	}
	if last == nil || last.Message != why {
		e.Put(e.event("run.skipped", fmt.Sprintf("%s: %s", span.Clock(tick.Std(), e.version.Spec.TimeZone), why)))
		return e.addRun(state.Run{State: state.RunSkipped, ScheduledAt: tick, Message: why, EndedAt: e.Now})
	}
	last.AlsoSkipped, last.LastSkippedAt, last.EndedAt = last.AlsoSkipped+1, tick, e.Now
	return last
}

func (e *Edit) runAt(tick state.Time, runs []*state.Run) {
	if e.version.Spec.Overlap == job.Replace {
		const why = "the next scheduled time replaced it"
		e.stopRuns(why)
		// Earlier times that are still queued go too, or every later run would be behind.
		for _, run := range runs {
			if run.State == state.RunQueued && run.ScheduledAt != 0 && run.StartedAt == 0 {
				e.Put(e.unqueued(run, why)...)
			}
		}
	}
	e.addRun(state.Run{State: e.admission(), ScheduledAt: tick})
}
