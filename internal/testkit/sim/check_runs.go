package sim

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// Every schedule here fires each minute.
	tickEvery = state.Time(time.Minute / time.Millisecond)
	// tickGrace is how late a scheduled time may run without catch_up.
	tickGrace = time.Minute
)

type tick struct {
	job state.JobKey
	at  state.Time
}

// checkStart checks a process that is about to start against those that truly started before it.
func (c *checker) checkStart(p *process) {
	c.coverage["processes started"]++
	if c.restored {
		return
	}
	if stored := c.tasks[p.id]; stored.State.Ended() && !c.mayGiveUp(p, stored) {
		c.fail("P2", "%s starts after it was stored as %s", p.id, stored.State)
	}
	id := p.task.ID
	if p.task.Batch() {
		c.checkAttempt(p)
		c.checkOtherRuns(p)
		for _, parent := range p.stage.Needs {
			c.checkStepFinished(state.StageKey{Job: id.Job, Run: id.Run, Step: int32(parent)}, *c.operator.original(id.Job.Name).Steps[parent].Instances)
		}
	} else {
		c.checkExclusive(p)
	}
	c.started[id.Slot] = append(c.started[id.Slot], p)
}

func (c *checker) checkAttempt(p *process) {
	failures := 0
	for _, earlier := range c.started[p.task.ID.Slot] {
		stored, sameRound := c.tasks[earlier.id], earlier.task.Round == p.task.Round
		switch {
		case c.tasks[p.id].State.Ended():
			// p was given up before it started, so it is the earlier of the two.
		case earlier.task.ID.Attempt == p.task.ID.Attempt:
			c.fail("P3", "%s starts the same attempt as %s", p.id, earlier.id)
		case earlier.alive() && !c.mayGiveUp(earlier, stored):
			c.fail("P3", "%s starts while %s runs", p.id, earlier.id)
		case stored.State == state.Finished:
			c.fail("P3", "%s starts after %s has finished", p.id, earlier.id)
		case sameRound && stored.Cause == state.ByOperator:
			c.fail("P3", "%s retries %s, which its owner killed", p.id, earlier.id)
		case sameRound && stored.State == state.Failed && earlier.latest.reason != pb.TaskStatus_REASON_CONTAINER_LIMITATION_MEMORY:
			failures++
		}
	}
	if failures > p.stage.Retries {
		c.fail("P3", "%s starts after %d failures, with %d retries", p.id, failures, p.stage.Retries)
	}
}

// exclusiveRuns reports whether a job's runs may not overlap.
func (c *checker) exclusiveRuns(key state.JobKey) bool {
	overlap := c.operator.original(key.Name).Overlap
	return overlap != "" && overlap != job.Allow
}

// checkOtherRuns checks the overlap policy against the processes that truly run.
func (c *checker) checkOtherRuns(p *process) {
	id := p.task.ID
	if !c.exclusiveRuns(id.Job) || c.tasks[p.id].State.Ended() {
		return
	}
	for other := range c.master.running {
		if other.task.ID.Job == id.Job && other.task.ID.Run != id.Run && !c.mayGiveUp(other, c.tasks[other.id]) {
			c.fail("overlap", "%s starts while %s of another run runs", p.id, other.id)
		}
	}
}

func (c *checker) checkStepFinished(key state.StageKey, instances int) {
	for i := range int32(instances) {
		if !slices.ContainsFunc(c.started[state.Slot{StageKey: key, Instance: i}], (*process).finished) {
			c.fail("P3", "run %d of %s goes on, and instance %d of its step %d has not finished", key.Run, key.Job.Name, i, key.Step)
		}
	}
}

func (c *checker) checkRun(old, run *state.Run) {
	if run.ScheduledAt != 0 {
		c.noteTicks(old, run)
	}
	if old != nil && old.State == run.State {
		return
	}
	if run.State == state.RunQueued {
		c.coverage["runs queued"]++
	}
	if run.State == state.RunRunning && c.exclusiveRuns(run.Job) {
		for other := range c.state.Runs(run.Job) {
			if other.Number != run.Number && other.State.Active() {
				c.fail("overlap", "run %d of %s starts while run %d is %s", run.Number, run.Job.Name, other.Number, other.State)
			}
		}
	}
	if !run.State.Ended() {
		return
	}
	c.coverage["runs "+string(run.State)]++
	switch stages := c.state.Version(run.Job, run.Version).Stages; run.State {
	case state.RunFinished:
		for step, stage := range stages {
			c.checkStepFinished(state.StageKey{Job: run.Job, Run: run.Number, Step: int32(step)}, int(run.Size(stage)))
		}
	case state.RunFailed:
		c.checkFailure(run, stages)
	}
}

// noteTicks checks that a scheduled time starts at most one run, and only as late as catch_up allows.
func (c *checker) noteTicks(old, run *state.Run) {
	if run.State == state.RunSkipped {
		// A time that was skipped has started nothing, even if it had a run in the queue.
		for at := run.ScheduledAt; at <= max(run.ScheduledAt, run.LastSkippedAt); at += tickEvery {
			if had := c.ticks[tick{run.Job, at}]; had == 0 || had == run.Number {
				c.ticks[tick{run.Job, at}] = -1
			}
		}
		return
	}
	if old != nil {
		return
	}
	c.coverage["ticks"]++
	at, catchUp := tick{run.Job, run.ScheduledAt}, c.operator.original(run.Job.Name).CatchUp
	if c.ticks[at] > 0 || at.at%tickEvery != 0 {
		c.fail("P3", "run %d of %s is for %s, which is no scheduled time or has a run", run.Number, run.Job.Name, at.at.Std())
	}
	c.ticks[at] = run.Number
	// The latest time is never more than one period old.
	late := c.writer.core.decidedUntil.Sub(at.at.Std())
	if late < 0 || c.writer.core.decidedFrom.Sub(at.at.Std()) > max(tickGrace, time.Duration(catchUp.Within))+time.Millisecond {
		c.fail("catch_up", "run %d of %s starts %s after its time", run.Number, run.Job.Name, late)
	}
}

// checkTicks checks that each scheduled time that is passed has a run, unless catch_up lets it go.
func (c *checker) checkTicks(old, j *state.Job) {
	if j.LastTick <= old.LastTick {
		return
	}
	catchUp, now := c.operator.original(j.Key.Name).CatchUp, state.At(c.writer.core.decidedUntil)
	for at := (old.LastTick/tickEvery + 1) * tickEvery; at <= j.LastTick; at += tickEvery {
		timely := now.Since(at) <= tickGrace && at >= c.state.Control().ResumedAt
		due := timely || now.Since(at) <= time.Duration(catchUp.Within) || catchUp.Latest && at+tickEvery > now
		if due && c.ticks[tick{j.Key, at}] == 0 {
			c.fail("P3", "%s has no run for %s", j.Key.Name, at.Std())
		}
	}
}

// checkFailure checks that a failed run has an instance that did not finish, and that each such had all of its tries.
func (c *checker) checkFailure(run *state.Run, stages []*job.Stage) {
	unfinished := 0
	for task := range c.state.RunTasks(run.Job, run.Number) {
		if task.Released || task.State == state.Finished {
			continue
		}
		unfinished++
		failures := 0
		for _, stored := range c.attempts(task.ID.Slot) {
			p := c.master.processes[stored.ID.String()]
			if stored.Round == run.Round && stored.State == state.Failed && (p == nil || !p.latest.byAgent() || stored.Cause == state.ByTimeout) {
				failures++
			}
		}
		if killed := task.Cause == state.ByOperator && task.Round == run.Round; !killed && failures <= stages[task.ID.Step].Retries {
			c.fail("P3", "run %d fails though %s has failed only %d times by its own fault", run.Number, task.ID, failures)
		}
	}
	if unfinished == 0 {
		c.fail("P3", "run %d of %s fails, and none of its tasks has", run.Number, run.Job.Name)
	}
}

// attempts returns the last record of each task that an instance has had.
func (c *checker) attempts(slot state.Slot) (tasks []*state.Task) {
	for _, id := range c.tasksIn[slot] {
		tasks = append(tasks, c.tasks[id])
	}
	return tasks
}
