package scheduler

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// runProgress follows the steps of a running run, so that the end of a task costs no pass over them.
type runProgress struct {
	round, instances int32 // of the run that it was built for
	stages           []*job.Stage
	unmet            []int // for each step, how many of those it needs have not finished
	finished         []bool
	left             int     // steps that have not finished
	open             []int32 // steps that may start, whose tasks are not all made
	cursor           int32   // the next instance of open[0]
}

func newRunProgress(run *state.Run, stages []*job.Stage) *runProgress {
	p := &runProgress{
		round: run.Round, instances: run.Instances, stages: stages, left: len(stages),
		unmet: make([]int, len(stages)), finished: make([]bool, len(stages)),
	}
	for i, stage := range stages {
		if p.unmet[i] = len(stage.Needs); p.unmet[i] == 0 {
			p.open = append(p.open, int32(i))
		}
	}
	return p
}

func (p *runProgress) finish(step int32) {
	if p.finished[step] {
		return
	}
	p.finished[step] = true
	p.left--
	for _, child := range p.stages[step].NeededBy {
		if p.unmet[child]--; p.unmet[child] == 0 {
			p.open = append(p.open, int32(child))
		}
	}
}

func (c *Core) noteTaskFinished(t *tracked, task *state.Task) {
	p, run := t.runs[task.ID.Run], c.state.Run(t.key, task.ID.Run)
	if p != nil && c.state.StageCounts(task.ID.StageKey).Finished >= run.Size(p.stages[task.ID.Step]) {
		p.finish(task.ID.Step)
	}
}

// controlRuns starts, advances and ends the runs of a batch job or workflow.
func (c *Core) controlRuns(t *tracked, j *state.Job) {
	wanted := !j.Stopped && !j.Deleted
	if wanted {
		j = c.fireSchedule(j)
	}
	runs := slices.Collect(c.state.Runs(j.Key))
	busy := slices.ContainsFunc(runs, func(r *state.Run) bool { return r.State.Active() })
	for _, run := range runs {
		switch {
		case run.State == state.RunQueued && !wanted:
			c.endRun(t, j, run, state.RunSkipped, "the job was stopped")
		case run.State == state.RunQueued && !busy:
			busy = true
			started := *run
			started.State, started.StartedAt, started.Version, started.Instances = state.RunRunning, c.now, j.Version, j.Instances
			c.put(&started)
			c.advanceRun(t, j, &started)
		case run.State == state.RunRunning && wanted:
			c.advanceRun(t, j, run)
		case run.State == state.RunRunning:
			c.windDown(t, j, c.stopRun(run, "the job was stopped"))
		case run.State == state.RunStopping:
			c.windDown(t, j, run)
		}
		c.journal.seal()
	}
	c.pruneRuns(t, j)
}

// addRun stores a job's next run, and notes it in j, which the caller stores.
func (c *Core) addRun(j *state.Job, run state.Run) {
	j.LastRun++
	run.Job, run.Number, run.Version, run.Instances = j.Key, j.LastRun, j.Version, j.Instances
	switch run.State {
	case state.RunRunning:
		run.StartedAt = c.now
	case state.RunSkipped:
		run.EndedAt = c.now
	}
	c.put(&run)
	c.stir(j.Key)
}

func (c *Core) stopRun(run *state.Run, why string) *state.Run {
	stopping := *run
	stopping.State, stopping.Message, stopping.Resume = state.RunStopping, why, false
	c.put(&stopping)
	return &stopping
}

// stopRuns has every running run of a job stopped, in favour of a new one.
func (c *Core) stopRuns(key state.JobKey, why string) {
	for _, run := range slices.Collect(c.state.Runs(key)) {
		if run.State.Active() {
			c.stopRun(run, why)
		}
	}
}

// reopen has a run go on from its tasks that did not finish.
func (c *Core) reopen(run *state.Run) {
	again := *run
	again.State, again.Round, again.EndedAt, again.Message, again.Resume = state.RunRunning, run.Round+1, 0, "", false
	c.put(&again)
	c.forget(run)
	c.stir(run.Job)
}

func (c *Core) advanceRun(t *tracked, j *state.Job, run *state.Run) {
	version := c.state.Version(j.Key, run.Version)
	p := t.runs[run.Number]
	if p == nil || p.round != run.Round || p.instances != run.Instances {
		if t.runs == nil {
			t.runs = map[int32]*runProgress{}
		}
		p = newRunProgress(run, version.Stages)
		t.runs[run.Number] = p
	}
	for len(p.open) > 0 {
		if !c.hasRoom() || !c.fillStep(t, run, version, p) {
			c.fillAgain(t)
			return
		}
		p.open, p.cursor, t.fillBy = p.open[1:], 0, 0
	}
	counts := c.state.RunCounts(j.Key, run.Number)
	switch {
	case counts.Live() > 0:
	case p.left == 0:
		c.endRun(t, j, run, state.RunFinished, counted(counts.Finished, "task", "tasks")+" finished")
	default:
		c.endRun(t, j, run, state.RunFailed, c.describeFailure(run, version, counts))
	}
}

// fillStep makes the tasks that the first open step lacks, and reports whether it has them all.
func (c *Core) fillStep(t *tracked, run *state.Run, version *state.Version, p *runProgress) bool {
	key := state.StageKey{Job: run.Job, Run: run.Number, Step: p.open[0]}
	size, counts := run.Size(version.Stages[key.Step]), c.state.StageCounts(key)
	if counts.Finished >= size {
		p.finish(key.Step)
		return true
	}
	missing := size - counts.Holders
	if run.Round > 0 {
		missing += counts.Failed + counts.Killed + counts.Lost
	}
	if missing <= 0 {
		return true
	}
	for quota := c.fillQuota(t, missing); quota > 0 && p.cursor < size; p.cursor++ {
		slot := state.Slot{StageKey: key, Instance: p.cursor}
		switch holder, attempts := c.inSlot(slot); {
		case holder == nil:
			task := c.newTask(slot, attempts+1, version)
			task.Round = run.Round
			c.draft(t, task)
		case holder.State.Ended() && holder.State != state.Finished && holder.Round < run.Round:
			next := c.successor(holder)
			next.Retries, next.Recovery = 0, true
			c.release(t, holder, holder.Cause)
			c.setTask(t, nil, next)
			c.journal.seal()
		default:
			continue
		}
		quota, missing = quota-1, missing-1
	}
	return p.cursor >= size || missing == 0
}

func (c *Core) describeFailure(run *state.Run, version *state.Version, counts state.Counts) string {
	summary := fmt.Sprintf("%d of %s did not finish", counts.Holders-counts.Finished, counted(counts.Holders, "task", "tasks"))
	for task := range c.state.RunTasks(run.Job, run.Number) {
		if !task.Released && task.State != state.Finished {
			if step := version.Stages[task.ID.Step].Name; step != "" {
				return fmt.Sprintf("%s; instance %d of step %s: %s", summary, task.ID.Instance, step, task.Message)
			}
			return fmt.Sprintf("%s; instance %d: %s", summary, task.ID.Instance, task.Message)
		}
	}
	return summary
}

// windDown kills the tasks of a run that is stopping, and ends it once they have ended.
func (c *Core) windDown(t *tracked, j *state.Job, run *state.Run) {
	c.journal.seal()
	if counts := c.state.RunCounts(j.Key, run.Number); counts.Live() > counts.Killing {
		for _, task := range slices.Collect(c.state.RunTasks(j.Key, run.Number)) {
			switch {
			case !c.hasRoom():
				return
			case task.State == state.Pending && task.ID.Attempt == 1:
				c.setTask(t, task, nil)
			case !task.State.Ended():
				c.retire(t, task, state.ByStop)
			}
			c.journal.seal()
		}
	}
	switch {
	case c.state.RunCounts(j.Key, run.Number).Live() > 0:
	case run.Resume && !j.Stopped && !j.Deleted:
		c.reopen(run)
	default:
		c.endRun(t, j, run, state.RunStopped, run.Message)
	}
}

func (c *Core) endRun(t *tracked, j *state.Job, run *state.Run, end state.RunState, message string) {
	ended := *run
	ended.State, ended.Message, ended.EndedAt = end, message, c.now
	c.put(&ended)
	delete(t.runs, run.Number)
	c.logJob(j, "run."+string(end), fmt.Sprintf("run %d: %s", run.Number, message))
	c.remember(&ended)
	c.stir(j.Key) // a queued run may start
}
