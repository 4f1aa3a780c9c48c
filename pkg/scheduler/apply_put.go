package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// MaxJobs is the most jobs that a cluster holds.
const MaxJobs = 200_000

func (c *Core) putJob(cmd *Command) (state.Outcome, *Refusal) {
	spec := cmd.Put.Spec
	old := c.state.Job(spec.Name)
	if refusal := c.checkPut(old, spec, cmd.Put.IfMatch); refusal != nil {
		return state.Outcome{}, refusal
	}
	if old == nil {
		return c.createJob(cmd, spec)
	}
	count := wantedCount(old, spec)
	if spec.Equal(c.state.Version(old.Key, old.Version).Spec) {
		return c.scale(cmd, old, count)
	}
	if c.refuseJobs != "" {
		return state.Outcome{}, refuse(Full, "%s", c.refuseJobs)
	}
	return c.changeSpec(cmd, old, spec, count, c.generationOf(old, spec), "update"), nil
}

func (c *Core) checkPut(old *state.Job, spec *job.Spec, ifMatch string) *Refusal {
	if key, damaged := c.damagedNamed(spec.Name); damaged {
		return c.refuseDamaged(key)
	}
	if refusal := checkTag(old, spec.Name, ifMatch); refusal != nil {
		return refusal
	}
	if old != nil && c.track(old.Key) == nil {
		return c.refuseDamaged(old.Key)
	}
	if old != nil && old.Kind != spec.Kind {
		return refuse(Conflict, "%s is a %s job and cannot become a %s job: delete it first, or use another name", spec.Name, old.Kind, spec.Kind)
	}
	roles := []string{spec.Role}
	for _, step := range spec.Steps {
		roles = append(roles, step.Role)
	}
	for _, role := range roles {
		if role != "" && len(c.config.Roles) > 0 && !slices.Contains(c.config.Roles, role) {
			return refuse(BadInput, "role: Berth does not subscribe as %q; its roles are %s", role, strings.Join(c.config.Roles, ", "))
		}
	}
	return nil
}

func checkTag(j *state.Job, name, ifMatch string) *Refusal {
	switch {
	case ifMatch == "":
	case j == nil:
		return refuse(Stale, "If-Match was given, but there is no job %q", name)
	case ifMatch != "*" && ifMatch != Tag(j):
		return refuse(Stale, "%s has changed since it was read: its tag is %s, not %s", name, Tag(j), ifMatch)
	}
	return nil
}

func (c *Core) damagedNamed(name string) (found state.JobKey, damaged bool) {
	for key := range c.damaged {
		if key.Name == name && key.UID >= found.UID {
			found, damaged = key, true
		}
	}
	return found, damaged
}

func (c *Core) refuseDamaged(key state.JobKey) *Refusal {
	return refuse(Conflict, "%s", c.describeDamage(key))
}

func (c *Core) describeDamage(key state.JobKey) string {
	what := "its stored spec is missing"
	if keys := c.damaged[key]; keys != nil {
		what = fmt.Sprintf("its stored record %q cannot be decoded", keys[0])
	}
	return fmt.Sprintf("%s is not scheduled, because %s: restore a backup, or delete the job and submit it again", key.Name, what)
}

// wantedCount keeps an existing job's count where the spec gives none.
func wantedCount(old *state.Job, spec *job.Spec) int32 {
	switch {
	case spec.Kind == job.Workflow:
		return 0
	case len(spec.Inputs) > 0:
		return int32(len(spec.Inputs))
	case spec.Instances != nil:
		return int32(*spec.Instances)
	case old != nil:
		return old.Instances
	}
	return 1
}

// generationOf finds the versions whose tasks would do for this spec. Zero means none.
func (c *Core) generationOf(j *state.Job, spec *job.Spec) (generation int32) {
	for _, v := range slices.Backward(slices.Collect(c.state.Versions(j.Key))) {
		if v.Spec.SameTasks(spec) {
			return v.Generation
		}
	}
	return 0
}

func (c *Core) createJob(cmd *Command, spec *job.Spec) (state.Outcome, *Refusal) {
	if c.refuseJobs != "" {
		return state.Outcome{}, refuse(Full, "%s", c.refuseJobs)
	}
	if c.state.JobCount() >= MaxJobs {
		return state.Outcome{}, refuse(Full, "the cluster holds %d jobs, which is the limit: delete some that have ended", MaxJobs)
	}
	j := &state.Job{Kind: spec.Kind, Revision: 1, Instances: wantedCount(nil, spec), CreatedAt: c.now, UpdatedAt: c.now}
	for j.Key.Name == "" || c.state.JobByKey(j.Key) != nil {
		j.Key = state.JobKey{Name: spec.Name, UID: c.newUUID().ID()}
	}
	j.Version = c.addVersion(j, spec, 0, "create", cmd.Actor).Number
	if spec.Schedule != "" {
		j.LastTick = c.now
	} else if spec.Kind != job.Service {
		c.addRun(j, state.Run{State: state.RunRunning, Actor: cmd.Actor})
	}
	c.put(j)
	c.inquiry(c.track(j.Key)).asked = true // there is nothing to ask about
	c.logCommand(cmd, state.Event{Type: "job.create", Job: spec.Name, Message: "created as a " + string(spec.Kind) + " job"})
	return state.Outcome{Changed: true, Created: true, Version: j.Version, Run: j.LastRun}, nil
}

// addVersion stores the version after j's. A generation of zero makes every existing task outdated.
func (c *Core) addVersion(j *state.Job, spec *job.Spec, generation int32, origin, actor string) *state.Version {
	number := j.Version + 1
	if generation == 0 {
		generation = number
	}
	c.pruneVersions(j)
	version := state.NewVersion(state.Version{Job: j.Key, Number: number, Generation: generation, Spec: spec, Origin: origin, Actor: actor, CreatedAt: c.now})
	c.put(version)
	return version
}

// changeSpec gives a job a new version, and starts the deploy or run that this calls for.
func (c *Core) changeSpec(cmd *Command, old *state.Job, spec *job.Spec, count, generation int32, origin string) state.Outcome {
	before := c.state.Version(old.Key, old.Version)
	version := c.addVersion(old, spec, generation, origin, cmd.Actor)
	j := c.revise(old)
	j.Version, j.Instances = version.Number, count
	if spec.Schedule != before.Spec.Schedule || spec.TimeZone != before.Spec.TimeZone {
		j.LastTick = c.now
	}
	switch {
	case j.Kind == job.Service:
		j.Deploy = c.beginDeploy(old, version)
	case version.Generation == before.Generation:
		c.followJob(j)
	case spec.Schedule == "":
		c.stopRuns(j.Key, fmt.Sprintf("version %d replaced it", version.Number))
		if !j.Stopped {
			c.startRun(j, cmd.Actor)
		}
	}
	c.put(j)
	verb, _, _ := strings.Cut(origin, " ")
	c.logCommand(cmd, state.Event{Type: "job." + verb, Job: j.Key.Name, Message: fmt.Sprintf("version %d: %s", version.Number, origin)})
	outcome := state.Outcome{Changed: true, Version: j.Version}
	if spec.Schedule == "" {
		outcome.Run = j.LastRun
	}
	return outcome
}

// revise returns a copy of a job for an operator's change, which the caller stores.
func (c *Core) revise(old *state.Job) *state.Job {
	j := *old
	j.Revision, j.UpdatedAt = old.Revision+1, c.now
	c.stir(j.Key)
	return &j
}

// startRun makes sure that a run of the job's version starts as soon as no other is active.
func (c *Core) startRun(j *state.Job, actor string) {
	run := state.Run{State: state.RunRunning, Actor: actor}
	for other := range c.state.Runs(j.Key) {
		if other.State == state.RunQueued {
			return
		}
		if other.State.Active() {
			run.State = state.RunQueued
		}
	}
	c.addRun(j, run)
}

// followJob lets running runs take on a version with the same tasks, and a larger count.
func (c *Core) followJob(j *state.Job) {
	current := c.state.Version(j.Key, j.Version)
	for _, run := range slices.Collect(c.state.Runs(j.Key)) {
		if run.State == state.RunRunning && c.state.Version(j.Key, run.Version).Generation == current.Generation {
			next := *run
			next.Version, next.Instances = j.Version, max(run.Instances, j.Instances)
			c.put(&next)
		}
	}
}
