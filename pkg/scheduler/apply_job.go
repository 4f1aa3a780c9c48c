package scheduler

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// One rebalance is one atomic group, so it marks only as many tasks as surely fit a commit: about 1,000.
const (
	maxRebalancedBytes = 1_000_000
	taskBytes          = 1000 // with its key, apart from its ports
)

func (c *Core) actOnJob(cmd *Command) (state.Outcome, *Refusal) {
	action := cmd.Job
	j := c.state.Job(action.Name)
	if key, damaged := c.damagedNamed(action.Name); damaged && action.Verb == Delete {
		return c.deleteDamaged(cmd, key), nil
	} else if damaged {
		return state.Outcome{}, c.refuseDamaged(key)
	}
	if j == nil {
		return state.Outcome{}, refuse(NotFound, "there is no job %q", action.Name)
	}
	if refusal := checkTag(j, action.Name, action.IfMatch); refusal != nil {
		return state.Outcome{}, refusal
	}
	if action.Verb == Delete {
		return c.deleteJob(cmd, j), nil
	}
	if c.track(j.Key) == nil {
		return state.Outcome{}, c.refuseDamaged(j.Key)
	}
	if refusal := checkVerb(j, action.Verb); refusal != nil {
		return state.Outcome{}, refusal
	}
	switch action.Verb {
	case Scale:
		return c.scale(cmd, j, action.Instances)
	case Restart:
		return c.changeSpec(cmd, j, c.state.Version(j.Key, j.Version).Spec, j.Instances, 0, "restart"), nil
	case Rebalance:
		return c.rebalance(cmd, j)
	case Rollback:
		return c.rollBack(cmd, j)
	case Stop, Start:
		return c.setStopped(cmd, j, action.Verb == Stop), nil
	case Trigger:
		return c.trigger(cmd, j)
	case Retry:
		return c.retryRun(cmd, j)
	}
	return state.Outcome{}, refuse(BadInput, "%q is not something to do to a job", action.Verb)
}

func checkVerb(j *state.Job, verb JobVerb) *Refusal {
	moves, runs := verb == Restart || verb == Rebalance, verb == Trigger || verb == Retry
	switch name := j.Key.Name; {
	case moves && j.Kind != job.Service:
		return refuse(Conflict, "%s is for services, and %s is a %s job: `berth job trigger %s` runs it again", verb, name, j.Kind, name)
	case runs && j.Kind == job.Service:
		return refuse(Conflict, "%s is for batch jobs and workflows, and %s is a service: `berth job restart %s` replaces its tasks", verb, name, name)
	case (moves || runs) && j.Stopped:
		return refuse(Conflict, "%s is stopped: `berth job start %s` starts it", name, name)
	case verb == Scale && j.Kind == job.Workflow:
		return refuse(Conflict, "%s is a workflow: change the instances of its steps in its file", name)
	}
	return nil
}

func (c *Core) scale(cmd *Command, old *state.Job, count int32) (state.Outcome, *Refusal) {
	outcome := state.Outcome{Version: old.Version}
	switch inputs := len(c.state.Version(old.Key, old.Version).Spec.Inputs); {
	case count == old.Instances:
		return outcome, nil
	case count < 0 || count > job.MaxInstances:
		return outcome, refuse(BadInput, "instances: %d is not between 0 and %d", count, job.MaxInstances)
	case inputs > 0:
		return outcome, refuse(Conflict, "%s has one instance for each input, and %s: change the inputs in its file", old.Key.Name, counted(inputs, "input", "inputs"))
	}
	j := c.revise(old)
	j.Instances = count
	if j.Deploy.Active() {
		// What is proven is counted again, against the new count.
		j.Deploy = c.extendDeploy(j)
		j.Deploy.Proven = 0
	}
	c.followJob(j)
	c.put(j)
	c.logCommand(cmd, state.Event{Type: "job.scale", Job: j.Key.Name, Message: fmt.Sprintf("from %d to %s", old.Instances, counted(count, "instance", "instances"))})
	outcome.Changed = true
	return outcome, nil
}

func (c *Core) rebalance(cmd *Command, j *state.Job) (state.Outcome, *Refusal) {
	version := c.state.Version(j.Key, j.Version)
	if rules := version.Stages[0].Placement; !rules.RackSensitive && rules.Agents != job.Optimistic {
		return state.Outcome{}, refuse(Conflict, "%s asks for no balance: set placement.rack_sensitive, or placement.agents: optimistic", j.Key.Name)
	}
	moves := c.crowded(c.rosterOf(j, version))
	moves = slices.DeleteFunc(moves, func(task *state.Task) bool { return task.Cause != state.NoCause })
	bytes := 0
	if over := slices.IndexFunc(moves, func(task *state.Task) bool {
		bytes += taskBytes + 3*len(task.Ports)
		return bytes > maxRebalancedBytes
	}); over >= 0 {
		moves = moves[:over]
	}
	for _, task := range moves {
		marked := *task
		marked.Cause = state.ByRebalance
		c.setTask(c.jobs[j.Key], task, &marked)
	}
	if len(moves) > 0 {
		c.stir(j.Key)
		c.logCommand(cmd, state.Event{Type: "job.rebalance", Job: j.Key.Name, Message: counted(len(moves), "task moves", "tasks move")})
	}
	return state.Outcome{Changed: len(moves) > 0, Version: j.Version}, nil
}

// RollbackTarget returns the version that a rollback to this number returns to, or nil.
// Zero stands for the latest version that differs from the current one.
func RollbackTarget(s *state.State, j *state.Job, number int32) (target *state.Version) {
	current := s.Version(j.Key, j.Version)
	if number != 0 || current == nil {
		return s.Version(j.Key, number)
	}
	for v := range s.Versions(j.Key) {
		if !v.Spec.Equal(current.Spec) {
			target = v
		}
	}
	return target
}

func (c *Core) rollBack(cmd *Command, j *state.Job) (state.Outcome, *Refusal) {
	target := RollbackTarget(c.state, j, cmd.Job.Version)
	switch {
	case target == nil && cmd.Job.Version == 0:
		return state.Outcome{}, refuse(Conflict, "%s has no earlier version that differs", j.Key.Name)
	case target == nil:
		return state.Outcome{}, refuse(NotFound, "%s has no version %d: `berth job history %s` lists those that are kept", j.Key.Name, cmd.Job.Version, j.Key.Name)
	case target.Spec.Equal(c.state.Version(j.Key, j.Version).Spec):
		return state.Outcome{Version: j.Version}, nil
	}
	count := j.Instances
	if j.Kind != job.Service {
		count = wantedCount(j, target.Spec)
	}
	return c.changeSpec(cmd, j, target.Spec, count, c.generationOf(j, target.Spec), fmt.Sprintf("rollback to %d", target.Number)), nil
}

func (c *Core) setStopped(cmd *Command, old *state.Job, stopped bool) state.Outcome {
	if old.Stopped == stopped {
		return state.Outcome{Version: old.Version}
	}
	j := c.revise(old)
	j.Stopped = stopped
	message := "its tasks are killed"
	if stopped {
		c.stopRuns(j.Key, "the job was stopped")
	} else {
		message = "its tasks start again"
		c.resumeJob(j, cmd.Actor)
	}
	c.put(j)
	c.logCommand(cmd, state.Event{Type: "job." + string(cmd.Job.Verb), Job: j.Key.Name, Message: message})
	return state.Outcome{Changed: true, Version: j.Version}
}

// resumeJob picks up where a stop left off. Scheduled times that passed meanwhile do not run.
func (c *Core) resumeJob(j *state.Job, actor string) {
	version, run := c.state.Version(j.Key, j.Version), c.state.CurrentRun(j.Key)
	switch {
	case j.Kind == job.Service:
		j.Deploy = c.extendDeploy(j)
	case version.Spec.Schedule != "":
		j.LastTick = c.now
	case run == nil || c.state.Version(j.Key, run.Version).Generation != version.Generation:
		c.startRun(j, actor)
	case run.State == state.RunStopped && run.Final == nil:
		c.reopen(run)
	case run.State == state.RunStopping:
		// The run goes on once its tasks have ended, so that no instance runs twice at once.
		again := *run
		again.Resume = true
		c.put(&again)
	case run.State == state.RunStopped:
		c.startRun(j, actor)
	}
}

func (c *Core) deleteJob(cmd *Command, old *state.Job) state.Outcome {
	j := c.revise(old)
	j.Deleted = true
	c.put(j)
	c.logCommand(cmd, state.Event{Type: "job.delete", Job: j.Key.Name, Message: "deleted; its tasks are killed"})
	return state.Outcome{Changed: true, Version: j.Version}
}

func (c *Core) deleteDamaged(cmd *Command, key state.JobKey) state.Outcome {
	j := c.state.JobByKey(key)
	if j == nil {
		j = &state.Job{Key: key, Kind: job.Service}
		for range c.state.Runs(key) {
			j.Kind = job.Batch
		}
	}
	for _, damaged := range c.damaged[key] {
		c.delete(&state.Damage{Key: damaged})
		// Its record is gone, and with it the only other reason to kill the task.
		if id, ok := state.TaskOfKey(damaged); ok {
			c.doom(TaskRef{Task: id.String()})
		}
	}
	delete(c.damaged, key)
	return c.deleteJob(cmd, j)
}

func (c *Core) trigger(cmd *Command, old *state.Job) (state.Outcome, *Refusal) {
	spec := c.state.Version(old.Key, old.Version).Spec
	run := state.Run{State: state.RunRunning, Actor: cmd.Actor}
	open := 0
	for other := range c.state.Runs(old.Key) {
		if !other.State.Ended() {
			open++
		}
	}
	switch {
	case open >= maxOpenRuns:
		return state.Outcome{}, refuse(Full, "%s has %d runs that are active or queued, which is the limit", old.Key.Name, open)
	case open > 0 && spec.Overlap != job.Allow:
		run.State = state.RunQueued
	}
	j := *old
	c.addRun(&j, run)
	c.put(&j)
	c.logCommand(cmd, state.Event{Type: "job.trigger", Job: j.Key.Name, Message: fmt.Sprintf("run %d is %s", j.LastRun, run.State)})
	return state.Outcome{Changed: true, Version: j.Version, Run: j.LastRun}, nil
}

func (c *Core) retryRun(cmd *Command, j *state.Job) (state.Outcome, *Refusal) {
	name, run := j.Key.Name, c.state.CurrentRun(j.Key)
	if cmd.Job.Run != 0 {
		run = c.state.Run(j.Key, cmd.Job.Run)
	}
	switch {
	case run == nil:
		return state.Outcome{}, refuse(NotFound, "%s has no such run: `berth job runs %s` lists them", name, name)
	case run.State != state.RunFailed && run.State != state.RunStopped:
		return state.Outcome{}, refuse(Conflict, "run %d of %s is %s, and only a failed or stopped run can be continued", run.Number, name, run.State)
	case run.Final != nil:
		return state.Outcome{}, refuse(Conflict, "the tasks of run %d have left the history: `berth job trigger %s` starts a whole new run", run.Number, name)
	}
	c.reopen(run)
	c.logCommand(cmd, state.Event{Type: "job.retry", Job: name, Message: fmt.Sprintf("run %d goes on from the tasks that did not finish", run.Number)})
	return state.Outcome{Changed: true, Version: run.Version, Run: run.Number}, nil
}
