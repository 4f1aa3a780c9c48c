package sim

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Every schedule here fires each minute.
const tickEvery = state.Time(time.Minute / time.Millisecond)

type tick struct {
	job state.JobKey
	at  state.Time
}

// checkStart checks a process that is about to start against those that truly started before it.
func (g *ledger) checkStart(p *process) {
	g.coverage["processes started"]++
	if g.rewound {
		return
	}
	if stored := g.tasks[p.id]; stored.State.Ended() && !g.mayGiveUp(p, stored) {
		g.fail("P2", "%s starts after it was stored as %s", p.id, stored.State)
	}
	id := p.Task.ID
	if p.Task.Batch() {
		g.checkAttempt(p)
		for _, parent := range p.Stage.Needs {
			g.checkStepFinished(state.StageKey{Job: id.Job, Run: id.Run, Step: int32(parent)}, g.operator.original(id.Job.Name).Steps[parent].Instances)
		}
	}
	g.started[id.Slot] = append(g.started[id.Slot], p)
}

func (g *ledger) checkAttempt(p *process) {
	failures := 0
	for _, earlier := range g.started[p.Task.ID.Slot] {
		stored, sameRound := g.tasks[earlier.id], earlier.Task.Round == p.Task.Round
		switch {
		case g.tasks[p.id].State.Ended():
			// p was given up before it started, so it is the earlier of the two.
		case earlier.Task.ID.Attempt == p.Task.ID.Attempt:
			g.fail("P3", "%s starts the same attempt as %s", p.id, earlier.id)
		case earlier.alive() && !g.mayGiveUp(earlier, stored):
			g.fail("P3", "%s starts while %s runs", p.id, earlier.id)
		case stored.State == state.Finished:
			g.fail("P3", "%s starts after %s has finished", p.id, earlier.id)
		case sameRound && stored.Cause == state.ByOperator:
			g.fail("P3", "%s retries %s, which its owner killed", p.id, earlier.id)
		case sameRound && stored.State == state.Failed && earlier.latest.Because != protocol.OutOfMemory:
			failures++
		}
	}
	if failures > p.Stage.Retries {
		g.fail("P3", "%s starts after %d failures, with %d retries", p.id, failures, p.Stage.Retries)
	}
}

func (g *ledger) checkStepFinished(key state.StageKey, instances *int) {
	for i := range int32(*instances) {
		if !slices.ContainsFunc(g.started[state.Slot{StageKey: key, Instance: i}], func(p *process) bool { return p.latest.Phase == protocol.Finished }) {
			g.fail("P3", "run %d of %s goes on, and instance %d of its step %d has not finished", key.Run, key.Job.Name, i, key.Step)
		}
	}
}

func (g *ledger) checkRun(old, run *state.Run) {
	if old == nil && run.ScheduledAt != 0 {
		g.coverage["ticks"]++
		at := tick{run.Job, run.ScheduledAt}
		if g.ticks[at] != 0 || run.ScheduledAt%tickEvery != 0 {
			g.fail("P3", "run %d of %s is for %s, which is no scheduled time or has a run", run.Number, run.Job.Name, run.ScheduledAt.Std())
		}
		g.ticks[at] = run.Number
	}
	if old != nil && old.State == run.State || !run.State.Ended() {
		return
	}
	g.coverage["runs "+string(run.State)]++
	stages := g.state.Version(run.Job, run.Version).Stages
	switch run.State {
	case state.RunFinished:
		for step, stage := range stages {
			g.checkStepFinished(state.StageKey{Job: run.Job, Run: run.Number, Step: int32(step)}, new(int(run.Size(stage))))
		}
	case state.RunFailed:
		g.checkFailure(run, stages)
	}
}

// checkFailure checks that a failed run has an instance that did not finish, and that each such had all of its tries.
func (g *ledger) checkFailure(run *state.Run, stages []*job.Stage) {
	unfinished := 0
	for task := range g.state.RunTasks(run.Job, run.Number) {
		if task.Released || task.State == state.Finished {
			continue
		}
		unfinished++
		failures := 0
		for _, p := range g.started[task.ID.Slot] {
			if p.Task.Round == run.Round && g.tasks[p.id].State == state.Failed && (p.latest.Because != protocol.AgentFault || g.tasks[p.id].Cause == state.ByTimeout) {
				failures++
			}
		}
		if killed := task.Cause == state.ByOperator && task.Round == run.Round; !killed && failures <= stages[task.ID.Step].Retries {
			g.fail("P3", "run %d fails though %s has failed only %d times by its own fault", run.Number, task.ID, failures)
		}
	}
	if unfinished == 0 {
		g.fail("P3", "run %d of %s fails, and none of its tasks has", run.Number, run.Job.Name)
	}
}

// checkTicks checks that each scheduled time that is passed has its run, unless a later one stands in for it.
func (g *ledger) checkTicks(old, j *state.Job) {
	for at := (old.LastTick/tickEvery + 1) * tickEvery; at <= j.LastTick; at += tickEvery {
		if standsIn := at < j.LastTick && g.state.Spec(j).CatchUp.Latest; g.ticks[tick{j.Key, at}] == 0 && !standsIn {
			g.fail("P3", "%s has no run for %s", j.Key.Name, at.Std())
		}
	}
}
