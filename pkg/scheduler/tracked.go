package scheduler

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// tracked is the working state of one job. It is built when the job is first touched,
// so that a takeover does not wait for a pass over every task.
type tracked struct {
	key state.JobKey
	// stage caches the latest look-up of a task's description.
	stage        *job.Stage
	stageVersion int32
	stageStep    int32

	// refreshed is the version that its pending tasks have been brought up to.
	refreshed int32
	// unsettled is set while any change of a task may let the mover go on.
	unsettled bool
	// cursor is the instance of a service below which every slot is held.
	cursor int32
	// fillBy is when a large job's tasks are made even though no offers have come.
	fillBy state.Time

	runs map[int32]*runProgress
	// spent lists the ended tasks that hold no slot, oldest first.
	spent      []state.TaskID
	quietUntil state.Time // for events about its failures

	inquiry jobInquiry
}

func (c *Core) listUnloaded() {
	var rest []state.JobKey
	for j := range c.state.AllJobs() {
		if c.liveCounts(j).Pending > 0 {
			c.unloaded = append(c.unloaded, j.Key)
		} else {
			rest = append(rest, j.Key)
		}
	}
	c.queued = len(c.unloaded)
	c.unloaded = append(c.unloaded, rest...)
	if c.state.TotalCounts().Records() > stepLoads {
		c.loadAt = c.now.Add(loadDelay)
	}
}

// nextLoad returns when the next job that nothing has touched is to be loaded.
func (c *Core) nextLoad() state.Time {
	switch {
	case len(c.unloaded) == 0:
		return state.Never
	case c.queued > 0:
		return c.now
	}
	return c.loadAt
}

// liveCounts tallies a job's live tasks over all of its runs. Its other counts mean nothing.
func (c *Core) liveCounts(j *state.Job) state.Counts {
	if j.Kind == job.Service {
		return c.state.RunCounts(j.Key, 0)
	}
	var sum state.Counts
	for r := range c.state.Runs(j.Key) {
		if r.State.Active() {
			sum = sum.Plus(c.state.RunCounts(j.Key, r.Number))
		}
	}
	return sum
}

func (c *Core) loadJobs() {
	const costOfJob = 20 // in tasks
	for loaded := 0; c.nextLoad() <= c.now && loaded < stepLoads; {
		key := c.unloaded[0]
		c.unloaded, c.queued = c.unloaded[1:], max(c.queued-1, 0)
		if c.track(key) != nil {
			loaded += costOfJob + int(c.liveCounts(c.state.JobByKey(key)).Live())
		}
	}
}

// track returns a job's working state, or nil if the job is unknown or has a damaged record.
func (c *Core) track(key state.JobKey) *tracked {
	if t := c.jobs[key]; t != nil {
		return t
	}
	j := c.state.JobByKey(key)
	if j == nil || c.damaged[key] != nil || !j.Deleted && c.state.Version(key, j.Version) == nil {
		return nil
	}
	t := &tracked{key: key}
	c.jobs[key] = t
	var spent []*state.Task
	for task := range c.state.JobTasks(key) {
		if !task.State.Ended() {
			c.placer.Observe(nil, task, c.stageOf(t, task))
			c.dueTasks.set(task.ID, c.dueAt(t, task))
			continue
		}
		if task.Released {
			spent = append(spent, task)
		}
		if c.now.Since(task.ChangedAt) < executorRecall {
			c.noteVacated(t, task)
		}
	}
	slices.SortStableFunc(spent, func(a, b *state.Task) int { return cmp.Compare(a.ChangedAt, b.ChangedAt) })
	for _, task := range spent {
		t.spent = append(t.spent, task.ID)
	}
	for r := range c.state.Runs(key) {
		c.remember(r)
	}
	c.stir(key)
	return t
}

// stir has a job looked at in this step or the next.
func (c *Core) stir(key state.JobKey) { c.dueJobs.by(key, c.now) }

func (c *Core) stageOf(t *tracked, task *state.Task) *job.Stage {
	if t.stage == nil || t.stageVersion != task.Version || t.stageStep != task.ID.Step {
		t.stage, t.stageVersion, t.stageStep = c.state.Stage(task), task.Version, task.ID.Step
		if t.stage == nil {
			// Only a job that was deleted for its damaged spec, whose tasks still have to be killed.
			t.stage = &job.Stage{Timeout: job.Forever, ReplaceAfter: job.Forever}
		}
	}
	return t.stage
}

// controlJobs compares what is wanted with what is, for each job that something has touched.
func (c *Core) controlJobs() {
	// A job that stirs itself waits for the next step, behind the others.
	for turns := min(len(c.dueJobs.order), stepChanges); turns > 0 && c.hasRoom(); turns-- {
		key, due := c.dueJobs.pop(c.now)
		if !due {
			return
		}
		t := c.track(key)
		if t == nil {
			continue
		}
		j := c.state.JobByKey(key)
		c.refreshTasks(t, j)
		if j.Kind == job.Service {
			c.controlService(t, j)
		} else {
			c.controlRuns(t, j)
		}
		c.pruneTasks(t, j)
		if j.Deleted {
			c.erase(t, j)
		}
		c.journal.seal()
		if !c.hasRoom() {
			c.stir(key)
		}
	}
}

// refreshTasks applies a new version to what needs no restart for it: pending tasks and deadlines.
func (c *Core) refreshTasks(t *tracked, j *state.Job) {
	if t.refreshed == j.Version || j.Version == 1 || j.Deleted {
		return
	}
	current := c.state.Version(j.Key, j.Version)
	for _, task := range slices.Collect(c.state.JobTasks(j.Key)) {
		if task.State == state.Unreachable {
			c.dueTasks.set(task.ID, c.dueAt(t, task))
		}
		if task.State != state.Pending || task.Version == j.Version {
			continue
		}
		next := *task
		next.Version = j.Version
		if !c.isCurrent(task, current) {
			if task.Batch() {
				continue
			}
			next.Need, next.Failures, next.NotBefore = current.Stages[0].Need, 0, 0
		}
		if !c.hasRoom() {
			return
		}
		c.setTask(t, task, &next)
		c.journal.seal()
	}
	t.refreshed = j.Version
}

// isCurrent reports whether a task is as good as one made from this version.
func (c *Core) isCurrent(task *state.Task, current *state.Version) bool {
	if task.Version == current.Number {
		return true
	}
	own := c.state.Version(task.ID.Job, task.Version)
	return own != nil && own.Generation == current.Generation
}
