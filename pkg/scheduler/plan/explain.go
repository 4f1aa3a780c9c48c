package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/internal/base/span"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Waits plans a job and all of its instances, and returns what they wait for.
func Waits(v *View) []Wait {
	waits := Job(v).Waits
	var last state.Slot
	var plan Plan
	for task := range v.State.JobTasks(v.Job.Key) {
		if task.State.Ended() {
			continue
		}
		if task.ID.Slot != last {
			last, plan = task.ID.Slot, Instance(v, task.ID.Slot)
			waits = append(waits, plan.Waits...)
		}
		if len(plan.Steps) > 0 && v.intent(task).Drains() {
			waits = append(waits, Wait{NextStep, task})
		}
	}
	return waits
}

// Explain puts waits into words, one reason for each obstacle, the most telling first.
func Explain(v *View, waits []Wait) (reasons []placement.Waiting) {
	groups := map[Obstacle][]*state.Task{}
	for _, w := range waits {
		switch {
		case w.For == AgentReturn || w.For == Offers || w.For == Held && v.Permits(v.State, state.NoCause) && v.State.Control().Brake == nil:
			// These put off only bookkeeping.
		case w.Task == nil:
			groups[w.For] = append(groups[w.For], []*state.Task{}...)
		case w.For == Replacement || w.For == Retirement:
			// The moves that are under way are why the others wait, so they speak for all.
			groups[Turn] = slices.Insert(groups[Turn], 0, w.Task)
		default:
			groups[w.For] = append(groups[w.For], w.Task)
		}
	}
	for _, obstacle := range slices.Sorted(maps.Keys(groups)) {
		tasks := slices.Compact(groups[obstacle])
		reason, detail := v.describe(obstacle, tasks)
		reasons = append(reasons, placement.Waiting{Reason: reason, Detail: detail, Tasks: len(tasks)})
	}
	return reasons
}

// describe gets no tasks only for an obstacle that a job itself can wait for.
func (v *View) describe(obstacle Obstacle, tasks []*state.Task) (placement.Reason, string) {
	subject := func(one, many string) string {
		if len(tasks) == 0 {
			return "the job " + one
		}
		return plural.Of(len(tasks), "task "+one, "tasks "+many)
	}
	switch obstacle {
	case Held:
		return v.describeHold(subject("is", "are"))
	case Mesos:
		return placement.Budget, fmt.Sprintf("%s until Mesos has confirmed which of the job's tasks still run, of %d", subject("waits", "wait"), v.State.JobCounts(v.Job).Placed())
	case Room:
		why := v.findRoom(v.replacementOf(tasks[0]), tasks[0]).Why
		return cmp.Or(why.Reason, placement.Budget), subject("stays", "stay") + ", because a replacement would have no room: " + cmp.Or(why.Detail, "its version has failed")
	case Volumes:
		return placement.VolumePinned, v.describeVolumes(tasks)
	case OtherTasks:
		return placement.StopsLast, subject("stops", "stop") + " last, once the other tasks have left hosts such as " + tasks[0].Host
	case NoHosts:
		if allowed := len(v.Index.hosts.allowed); allowed > 0 {
			return placement.RuleMismatch, fmt.Sprintf("the job's placement allows %s, and none is in service", plural.Of(allowed, "host", "hosts"))
		}
		return placement.RuleMismatch, "the job's placement allows no host"
	case Promotion:
		return placement.Canary, v.describePromotion()
	case Turn:
		return placement.Budget, subject("waits", "wait") + " to move: " + v.describeBudget(tasks[0])
	case Pace:
		return placement.Budget, fmt.Sprintf("%s unhealthy, and the next is replaced in %s: %s", subject("is", "are"), v.until(v.pacedUntil()), tasks[0].Message)
	case EarlierProcess:
		if len(tasks) > 0 && tasks[0].Pinned() {
			return placement.Budget, plural.Of(len(tasks), "instance waits for its old task", "instances wait for their old tasks") + " to stop"
		}
		return placement.Budget, fmt.Sprintf("%s for an earlier process to end, because the budget has no surge left (max_surge %d)", subject("waits", "wait"), v.budget().ceiling-v.budget().count)
	case Unreachable:
		return placement.Unreachable, v.describeUnreachable(tasks)
	case Proof:
		return placement.Budget, fmt.Sprintf("the job scales down once its new instances have been ready for %s (min_healthy), so that those it keeps are evenly spread",
			*v.Current.Spec.Deploy.MinHealthy)
	case Backlog:
		return placement.Backlog, fmt.Sprintf("the job has %s, and its other instances get theirs as these are placed",
			plural.Of(v.State.JobCounts(v.Job).Pending, "pending task", "pending tasks"))
	case StoreRoom:
		return placement.StoreFull, "the job gets no further tasks, because " + v.storeLacks() + ", and the rest is kept for running work"
	case Finishing:
		return placement.Finishing, fmt.Sprintf("%s has run for %s",
			plural.Of(len(tasks), "batch task is left to finish, and", "batch tasks are left to finish; one"), v.since(tasks[0].LaunchedAt))
	case NextStep:
		return placement.Budget, subject("is", "are") + " about to move"
	case DrainFailed:
		return placement.Budget, subject("stays", "stay") + ", because the deadline passed; decommission again to go on"
	case DeployPaused:
		return placement.DeployPaused, v.WayOn()
	case Starting:
		return placement.Starting, fmt.Sprintf("%s launched and not yet running; the agent on %s has been preparing one for %s, which includes any fetch or image pull",
			subject("is", "are"), tasks[0].Host, v.since(tasks[0].LaunchedAt))
	case ActiveRun:
		run := v.State.CurrentRun(v.Job.Key)
		return placement.Scheduled, strings.TrimSuffix(fmt.Sprintf("run %d began %s ago, and holds up later scheduled times (overlap: %s); %s",
			run.Number, v.since(run.StartedAt), v.Current.Spec.Overlap, v.keepsSpec(run)), "; ")
	}
	tick := NextTick(v.Current.Spec, v.Job.LastTick)
	return placement.Scheduled, fmt.Sprintf("its next run is at %s, in %s", span.Clock(tick.Std(), v.Current.Spec.TimeZone), v.until(tick))
}

func (v *View) until(at state.Time) string { return span.Of(at.Since(v.Now).Round(time.Second)) }
func (v *View) since(at state.Time) string { return span.Of(v.Now.Since(at).Round(time.Second)) }

// ExplainHold says why pending tasks are not placed while Berth may not launch.
func (v *View) ExplainHold(tasks int) placement.Waiting {
	reason, detail := v.describeHold(plural.Of(tasks, "task is", "tasks are"))
	return placement.Waiting{Reason: reason, Detail: detail, Tasks: tasks}
}

func (v *View) describeHold(subject string) (placement.Reason, string) {
	switch brake := v.State.Control().Brake; {
	case brake.Is(state.ManualPause):
		return placement.Paused, subject + " held until `berth resume`, because Berth was paused by " + brake.Actor
	case brake.Pauses() || brake != nil && v.Disconnected == "":
		return placement.Paused, subject + " held until `berth resume`, because " + brake.Reason
	}
	return placement.NoOffers, subject + " waiting for Mesos: " + cmp.Or(v.Disconnected, "a new leader first asks for all of its tasks")
}

// replacementOf returns the pending task that would take over from a task, stored or not.
func (v *View) replacementOf(task *state.Task) *state.Task {
	in := v.instance(task.ID.Slot)
	if in.holder.State == state.Pending {
		return in.holder
	}
	return v.replacement(in, v.versionOf(in))
}

// describeBudget gives the amounts and, if only a larger max_unavailable lets this task go, the one that would do.
func (v *View) describeBudget(task *state.Task) string {
	b := v.budget()
	live := min(b.Live()-b.Unreachable, max(b.ceiling, b.Placed()-b.Unreachable))
	if task.System {
		live = b.Holders
	}
	detail := fmt.Sprintf("the job has %d of %d healthy and must keep %d (max_unavailable %d), and has %s of at most %d (max_surge %d)",
		b.Available, b.count, b.floor, b.count-b.floor, plural.Of(live, "task", "tasks"), b.ceiling, b.ceiling-b.count)
	next := v.replacementOf(task)
	needed := max(b.count-b.Available+1, 1)
	nothingTried := b.Placed() == b.Available && b.Pending == b.Untried
	if holder, _ := v.Holder(task.ID.Slot); task.Released && holder.Available() {
		detail += fmt.Sprintf("; a replacement has proven itself, but other instances are down: mend them, or set budget.max_unavailable to %d", needed)
	} else if nothingTried && !next.Pinned() && (b.exclusive() && b.Pending == 0 || v.findRoom(next, nil).Agent == nil) && v.nominate(next, task) != "" {
		detail += fmt.Sprintf("; no first step is possible, because a replacement can start only in an old task's place: add room, or set budget.max_unavailable to %d", needed)
	}
	return detail
}

func (v *View) describeUnreachable(tasks []*state.Task) string {
	first := slices.MinFunc(tasks, func(a, b *state.Task) int { return cmp.Compare(a.ChangedAt, b.ChangedAt) })
	next := fmt.Sprintf("nothing is replaced until it returns, or `berth agent gone %s` confirms its death", first.Host)
	if first.Pinned() && first.State == state.Unreachable {
		next = "it can run nowhere else, and waits for that host"
	} else if at := v.replaceAt(first); at != state.Never && first.State == state.Unreachable {
		next = "a replacement is due in " + v.until(at)
	} else if first.Released {
		next = "its kill waits until Mesos confirms the loss"
	}
	return fmt.Sprintf("%s %s; %s",
		plural.Of(len(tasks), "task is on an agent that cannot be reached,", "tasks are on agents that cannot be reached, such as"), first.Host, next)
}
