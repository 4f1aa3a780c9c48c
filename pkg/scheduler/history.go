package scheduler

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// The bounds of history.
const (
	maxEvents     = 10_000
	keptVersions  = 20
	keptRuns      = 20
	minSpentTasks = 20 // of one job; up to its number of instances
	maxSpentTasks = 200
	// keptRunTasks bounds the tasks of all ended runs together, apart from the last to end.
	keptRunTasks = 50_000
	// The tasks of a failed run are kept as if it had ended this much later, because `job retry` needs them.
	failedRunBonus = 24 * time.Hour
	// A task that was given up may still be reported this long after its agent has returned.
	returnWindow = time.Hour
)

// mayLive reports whether an ended task's process may still run. Its record is then the reason to kill it.
func (c *Core) mayLive(task *state.Task) bool {
	if task.State != state.Lost || task.Message != givenUp.message {
		return false
	}
	agent := c.state.Agent(task.Agent)
	return agent != nil && (agent.Liveness == state.Missing || agent.Liveness == state.Alive && c.now < agent.Since.Add(returnWindow))
}

// discard deletes an ended task, and reports whether it could.
func (c *Core) discard(t *tracked, task *state.Task) bool {
	if c.mayLive(task) {
		c.dueJobs.by(t.key, c.now.Add(returnWindow))
		return false
	}
	c.setTask(t, task, nil)
	c.journal.seal()
	return true
}

// pruneTasks bounds a job's ended tasks that hold no slot.
func (c *Core) pruneTasks(t *tracked, j *state.Job) {
	keep := min(max(int(j.Instances), minSpentTasks), maxSpentTasks)
	if j.Deleted {
		keep = 0
	}
	var spared []state.TaskID
	for len(t.spent) > keep && c.hasRoom() {
		if task := c.state.Task(t.spent[0]); task != nil && !c.discard(t, task) {
			spared = append(spared, task.ID)
		}
		t.spent = t.spent[1:]
	}
	if len(spared) > 0 {
		t.spent = append(spared, t.spent...)
	}
}

// runHistory orders the ended runs that still have their tasks.
type runHistory struct {
	order agenda[state.StageKey]
	sizes map[state.StageKey]int32
	tasks int32
}

// remember enters an ended run in the history, and marks older ones for pruning when it is full.
func (c *Core) remember(run *state.Run) {
	h, key := &c.history, state.StageKey{Job: run.Job, Run: run.Number}
	if !run.State.Ended() || run.Final != nil {
		return
	}
	if h.sizes == nil {
		h.sizes = map[state.StageKey]int32{}
	}
	at := run.EndedAt
	if run.State != state.RunFinished {
		at = at.Add(failedRunBonus)
	}
	h.sizes[key] = c.state.RunCounts(run.Job, run.Number).Records()
	h.tasks += h.sizes[key]
	h.order.set(key, at)
}

func (c *Core) forget(run *state.Run) {
	h, key := &c.history, state.StageKey{Job: run.Job, Run: run.Number}
	h.tasks -= h.sizes[key]
	delete(h.sizes, key)
	h.order.set(key, state.Never)
}

// summarize keeps a run's counts, so that its tasks can go.
func (c *Core) summarize(run *state.Run) *state.Run {
	summary := *run
	summary.Final = new(c.state.RunCounts(run.Job, run.Number))
	c.put(&summary)
	c.journal.seal()
	c.forget(run)
	return &summary
}

func (c *Core) pruneRuns(t *tracked, j *state.Job) {
	for h := &c.history; h.tasks > keptRunTasks && len(h.sizes) > 1 && c.hasRoom(); {
		oldest, _ := h.order.pop(state.Never)
		c.summarize(c.state.Run(oldest.Job, oldest.Run))
		c.stir(oldest.Job)
	}
	current := c.state.CurrentRun(j.Key)
	ended := slices.DeleteFunc(slices.Collect(c.state.Runs(j.Key)), func(r *state.Run) bool { return !r.State.Ended() })
	for i, run := range ended {
		expired := j.Deleted || len(ended)-i > keptRuns && run != current
		if expired && run.Final == nil {
			run = c.summarize(run)
		}
		if run.Final != nil && c.discardTasks(t, run) && expired {
			c.delete(run)
			c.journal.seal()
		}
	}
}

// discardTasks deletes what it can of a run's tasks, and reports whether none is left.
func (c *Core) discardTasks(t *tracked, run *state.Run) bool {
	var some []*state.Task
	for task := range c.state.RunTasks(run.Job, run.Number) {
		if c.mayLive(task) {
			c.discard(t, task)
		} else if some = append(some, task); len(some) >= c.allowance-c.journal.size {
			break
		}
	}
	for _, task := range some {
		c.discard(t, task)
	}
	return c.state.RunCounts(run.Job, run.Number).Records() == 0
}

// pruneVersions deletes old versions that nothing needs.
func (c *Core) pruneVersions(j *state.Job) {
	versions := slices.Collect(c.state.Versions(j.Key))
	if len(versions) <= keptVersions {
		return
	}
	needed := map[int32]bool{}
	if j.Deploy != nil {
		needed[j.Deploy.From] = true
	}
	for run := range c.state.Runs(j.Key) {
		needed[run.Version] = true
	}
	for task := range c.state.JobTasks(j.Key) {
		if !task.State.Ended() {
			needed[task.Version] = true
		}
	}
	unneeded := slices.DeleteFunc(versions[:len(versions)-keptVersions], func(v *state.Version) bool { return needed[v.Number] })
	// These join the command's group, which must fit one commit. The next version takes more.
	for _, v := range unneeded[:min(len(unneeded), 4)] {
		c.delete(v)
	}
}

// erase removes the last records of a deleted job, once none of its tasks is left.
func (c *Core) erase(t *tracked, j *state.Job) {
	for range c.state.JobTasks(j.Key) {
		return
	}
	for range c.state.Runs(j.Key) {
		return
	}
	for _, v := range slices.Collect(c.state.Versions(j.Key)) {
		c.delete(v)
		c.journal.seal()
	}
	c.delete(j)
	delete(c.jobs, t.key)
	c.dueJobs.set(t.key, state.Never)
}
