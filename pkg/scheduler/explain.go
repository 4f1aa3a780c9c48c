package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Answer answers a query. It changes nothing that is stored.
func (c *Core) Answer(q Query) Answer {
	var a Answer
	for _, name := range q.Waiting {
		if j := c.state.Job(name); j != nil {
			if a.Waiting == nil {
				a.Waiting = map[string][]placement.Waiting{}
			}
			a.Waiting[name] = c.explain(j)
		}
	}
	explained := explanations{}
	for _, target := range q.Blocked {
		a.Blocked = append(a.Blocked, c.blockers(target, explained))
	}
	if len(q.Drain) > 0 {
		a.Drain, a.Refusal = c.previewDrain(q.Drain)
	}
	if q.Put != nil && a.Refusal == nil {
		a.Put, a.Refusal = c.previewPut(q.Put)
	}
	if q.Overview {
		a.Overview = c.overview()
	}
	return a
}

func waiting(reason placement.Reason, tasks int, format string, args ...any) placement.Waiting {
	return placement.Waiting{Reason: reason, Tasks: tasks, Detail: fmt.Sprintf(format, args...)}
}

// explain gives every reason why something of a job waits, the most telling first.
func (c *Core) explain(j *state.Job) []placement.Waiting {
	t := c.track(j.Key)
	if t == nil {
		return []placement.Waiting{waiting(placement.Damaged, int(j.Instances), "%s", c.describeDamage(j.Key))}
	}
	counts := c.liveCounts(j)
	reasons := c.explainPending(j, int(counts.Pending))
	if j.Kind == job.Service && !j.Stopped && !j.Deleted {
		reasons = append(reasons, c.explainMoves(t, j, slices.ContainsFunc(reasons, lasting))...)
	}
	if counts.Unreachable > 0 || counts.Killing > 0 && j.Kind != job.Service {
		reasons = append(reasons, c.explainUnreachable(t)...)
	}
	if v := c.state.Version(j.Key, j.Version); v != nil && v.Spec.Schedule != "" && !j.Stopped && counts.Live() == 0 {
		if tick := nextTick(v.Spec, max(j.LastTick, c.now)); tick != state.Never {
			reasons = append(reasons, waiting(placement.Scheduled, 0, "its next run is at %s, in %s", tick.Std().Format(time.RFC3339), c.until(tick)))
		}
	}
	return reasons
}

// lasting reports whether a reason to wait is one that the next offer or the passing of time does not end.
func lasting(why placement.Waiting) bool {
	return why.Reason != placement.NoOffers && why.Reason != placement.Backoff
}

// counted puts a number before the words that agree with it.
func counted[N int | int32](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

func (c *Core) until(at state.Time) time.Duration { return max(at.Since(c.now), 0).Round(time.Second) }

func (c *Core) explainPending(j *state.Job, pending int) []placement.Waiting {
	switch {
	case pending == 0:
		return nil
	case c.paused():
		return []placement.Waiting{c.explainBrake(pending)}
	case c.stream == 0:
		return []placement.Waiting{waiting(placement.NoOffers, pending, "%s for Mesos: %s", counted(pending, "task waits", "tasks wait"), c.disconnected)}
	}
	return c.placer.Explain(j.Key, c.now)
}

func (c *Core) explainBrake(tasks int) placement.Waiting {
	brake := c.state.Control().Brake
	why := brake.Reason
	if brake.Cause == state.ManualPause {
		why = "Berth was paused by " + brake.Actor
	}
	return waiting(placement.Paused, tasks, "%s held until `berth resume`, because %s", counted(tasks, "task is", "tasks are"), why)
}

// explainMoves says why tasks that should move have not left yet.
func (c *Core) explainMoves(t *tracked, j *state.Job, stuck bool) []placement.Waiting {
	if !t.unsettled && !c.dueJobs.has(j.Key) {
		return nil
	}
	r := c.rosterOf(j, c.state.Version(j.Key, j.Version))
	leaving := len(r.leavers())
	inquiry := c.inquiry(t)
	switch {
	case leaving == 0:
		return nil
	case c.paused():
		return []placement.Waiting{c.explainBrake(leaving)}
	case c.stream == 0 || !inquiry.asked || len(inquiry.unanswered) > 0:
		return []placement.Waiting{waiting(placement.Budget, leaving, "%s once Mesos has confirmed which of the job's tasks still run", counted(leaving, "task moves", "tasks move"))}
	}
	count := int(j.Instances)
	budget := waiting(placement.Budget, leaving, "%s to move: the job has %d of %d healthy and must keep %d (max_unavailable %d), and has %s of at most %d (max_surge %d)",
		counted(leaving, "task waits", "tasks wait"), r.proven, count, r.floor, count-r.floor, counted(r.live, "task", "tasks"), r.ceiling, r.ceiling-count)
	if stuck && r.floor == count && r.proven == count {
		budget.Detail += "; no first step is possible while the replacement has no place: add room, or set budget.max_unavailable to 1"
	}
	return []placement.Waiting{budget}
}

// leavers returns the tasks that the service would be rid of, and is not killing yet.
func (r *roster) leavers() []*state.Task {
	var tasks []*state.Task
	gone := map[*state.Task]bool{}
	if len(r.slots) > int(r.job.Instances) {
		for _, s := range r.surplus() {
			gone[s.holder] = s.holder.State.Placed()
		}
	}
	for _, s := range r.slots {
		for _, old := range s.former {
			if old.State != state.Unreachable {
				tasks = append(tasks, old)
			}
		}
		if gone[s.holder] || r.urge(s.holder) != state.NoCause {
			tasks = append(tasks, s.holder)
		}
	}
	return tasks
}

func (c *Core) explainUnreachable(t *tracked) []placement.Waiting {
	var first *state.Task
	count := 0
	for task := range c.state.JobTasks(t.key) {
		if task.State == state.Unreachable && !task.Released || task.State == state.Killing && task.Batch() && c.cutOff(task) {
			if count++; first == nil || task.ChangedAt < first.ChangedAt {
				first = task
			}
		}
	}
	switch {
	case count == 0:
		return nil
	case c.state.Control().Brake != nil:
		return []placement.Waiting{c.explainBrake(count)}
	}
	next := fmt.Sprintf("nothing is replaced until it returns, or `berth agent gone %s` confirms its death", first.Host)
	if at := c.dueAt(t, first); at != state.Never && first.State == state.Unreachable {
		next = "a replacement is due in " + c.until(at).String()
	}
	return []placement.Waiting{waiting(placement.Unreachable, count, "%s %s; %s",
		counted(count, "task is on an agent that cannot be reached,", "tasks are on agents that cannot be reached, such as"), first.Host, next)}
}

func (c *Core) cutOff(task *state.Task) bool {
	agent := c.state.Agent(task.Agent)
	return agent == nil || agent.Liveness != state.Alive
}

// explanations holds each job's reasons for one query, because finding them is a pass over its tasks, and many drains share a job.
type explanations map[state.JobKey][]placement.Waiting

// blockers says, for each job with tasks on a host or rack, why they are still there.
func (c *Core) blockers(target state.Target, explained explanations) []Blocker {
	staying := map[state.JobKey][]*state.Task{}
	for agent := range c.state.AgentsOf(target) {
		for task := range c.state.AgentTasks(agent.ID) {
			if task.State != state.Killing || c.cutOff(task) {
				staying[task.ID.Job] = append(staying[task.ID.Job], task)
			}
		}
	}
	var blockers []Blocker
	for _, key := range slices.SortedFunc(maps.Keys(staying), state.JobKey.Compare) {
		if why, blocked := c.whyStaying(key, staying[key], explained); blocked {
			why.Tasks = len(staying[key])
			blockers = append(blockers, Blocker{key.Name, why})
		}
	}
	return blockers
}

func (c *Core) whyStaying(key state.JobKey, tasks []*state.Task, explained explanations) (placement.Waiting, bool) {
	task := tasks[0]
	intent := c.state.Governing(task.Host, task.Rack)
	switch {
	case c.track(key) == nil:
		return waiting(placement.Damaged, 0, "%s", c.describeDamage(key)), true
	case task.Batch() && (task.State == state.Unreachable || task.State == state.Killing):
		return waiting(placement.Unreachable, 0, "%s may still run on a lost agent: `berth agent gone %s` confirms its death", counted(len(tasks), "batch task", "batch tasks"), task.Host), true
	case task.State == state.Killing:
		return waiting(placement.Unreachable, 0, "%s on a lost agent, until Mesos confirms the loss", counted(len(tasks), "task is being killed", "tasks are being killed")), true
	case task.Batch():
		return waiting(placement.Finishing, 0, "%s has run for %s",
			counted(len(tasks), "batch task is left to finish, and", "batch tasks are left to finish; one"), c.now.Since(task.LaunchedAt).Round(time.Second)), true
	case intent != nil && intent.Failed():
		return waiting(placement.Budget, 0, "%s, because the deadline passed; decommission again to go on", counted(len(tasks), "task stays", "tasks stay")), true
	}
	if _, known := explained[key]; !known {
		explained[key] = c.explain(c.state.JobByKey(key))
	}
	if reasons := explained[key]; len(reasons) > 0 {
		return reasons[0], true
	}
	return placement.Waiting{}, false
}

func (c *Core) overview() *Overview {
	o := &Overview{Subscribed: c.stream != 0, Cause: c.disconnected, Suppressed: c.offers.suppressed, Strays: c.strays.list()}
	o.Offers, _ = c.placer.Held()
	o.Unanswered = len(c.reconciler.urgent) + len(c.reconciler.routine)
	for _, t := range c.jobs {
		if t.inquiry.stream == c.stream && len(t.inquiry.unanswered) > 0 {
			o.Unanswered++
		}
	}
	if c.paused() {
		o.OnResume = c.previewResume()
	}
	return o
}
