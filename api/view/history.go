package view

import (
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Versions lists a job's history, newest first.
func (v View) Versions(name string, p v1.Page) (v1.List[v1.Version], error) {
	j, err := v.FindJob(name)
	if err != nil {
		return v1.List[v1.Version]{}, err
	}
	page, next, err := newestFirst(slices.Collect(v.State.Versions(j.Key)), p, func(r *state.Version) int32 { return r.Number }, VersionSize)
	return v1.List[v1.Version]{Items: convert(page, func(r *state.Version) v1.Version { return v.version(j, r) }), Next: next}, err
}

// Version returns one version with its spec.
func (v View) Version(name string, number int32) (v1.Version, error) {
	j, err := v.FindJob(name)
	if err != nil {
		return v1.Version{}, err
	}
	version := v.State.Version(j.Key, number)
	if version == nil {
		return v1.Version{}, failure.NotFound.Errorf("the job %q keeps no version %d; it is at version %d", name, number, j.Version)
	}
	item := v.version(j, version)
	item.Spec = v.shown(version.Spec)
	return item, nil
}

func (v View) version(j *state.Job, version *state.Version) v1.Version {
	item := v1.Version{
		Number: int(version.Number), Current: version.Number == j.Version, Failed: slices.Contains(j.Failed, version.Number), Origin: version.Origin,
		Instances: int(version.Instances), PreviousInstances: int(version.PreviousInstances),
		Actor: version.Actor, CreatedAt: instant(version.CreatedAt), Diff: []v1.Change{},
	}
	var before *state.Version
	for earlier := range v.State.Versions(j.Key) {
		if earlier.Number < version.Number {
			before = earlier
		}
	}
	if before != nil {
		// The job may have been scaled between the two, so the counts in their specs say nothing.
		old, now := *before.Spec, *version.Spec
		old.Instances, now.Instances = &item.PreviousInstances, &item.Instances
		item.Diff = v.diff(&old, &now)
	}
	return item
}

// diff compares what the token is shown, so that no path of the comparison can give a hidden value away.
func (v View) diff(old, now *job.Spec) []v1.Change {
	return convert(job.Diff(v.shown(old), v.shown(now)), func(c job.FieldChange) v1.Change { return v1.Change{Path: c.Field, Old: c.Old, New: c.New} })
}

// stepBytes is about the size of one encoded step of a run.
const stepBytes = 256

// Runs lists a job's runs, newest first.
func (v View) Runs(name string, p v1.Page) (v1.List[v1.Run], error) {
	j, err := v.FindJob(name)
	if err != nil {
		return v1.List[v1.Run]{}, err
	}
	steps := func(r *state.Run) int {
		if version := v.State.Version(r.Job, r.Version); version != nil {
			return stepBytes * len(version.Stages)
		}
		return 0
	}
	page, next, err := newestFirst(slices.Collect(v.State.Runs(j.Key)), p, func(r *state.Run) int32 { return r.Number }, steps)
	return v1.List[v1.Run]{Items: convert(page, v.run), Next: next}, err
}

// Run returns one run.
func (v View) Run(name string, number int32) (v1.Run, error) {
	j, err := v.FindJob(name)
	if err != nil {
		return v1.Run{}, err
	}
	run := v.State.Run(j.Key, number)
	if run == nil {
		return v1.Run{}, failure.NotFound.Errorf("the job %q keeps no run %d", name, number)
	}
	return v.run(run), nil
}

func (v View) run(r *state.Run) v1.Run {
	_, tally := v.State.RunProgress(r)
	item := v1.Run{
		Number: int(r.Number), Version: int(r.Version), State: v1.RunState(r.State), Counts: counts(tally), Actor: r.Actor,
		Message: r.Message, ScheduledAt: instant(r.ScheduledAt), TriggeredAt: instant(r.TriggeredAt),
		StartedAt: instant(r.StartedAt), EndedAt: instant(r.EndedAt),
	}
	if item.State == v1.RunSkipped {
		item.SkippedTimes, item.LastSkippedAt = 1+int(r.AlsoSkipped), instant(max(r.LastSkippedAt, r.ScheduledAt))
	}
	version := v.State.Version(r.Job, r.Version)
	if version == nil {
		return item
	}
	item.Locality = v.locality(version, r.Number, tally)
	if version.Spec.Kind != job.Workflow {
		return item
	}
	item.Steps = make([]v1.RunStep, len(version.Stages))
	for i, stage := range version.Stages {
		progress, tally := v.State.StepProgress(r, int32(i), stage)
		needs := convert(stage.Needs, func(parent int) string { return version.Stages[parent].Name })
		item.Steps[i] = v1.RunStep{Name: stage.Name, Needs: needs, State: v1.JobState(progress), Instances: stage.Instances, Counts: counts(tally)}
	}
	return item
}

// newestFirst pages backwards through numbered records that are given oldest first.
func newestFirst[R any](records []R, p v1.Page, number func(R) int32, sizeOf func(R) int) (page []R, next string, err error) {
	if p.After != "" {
		after, err := strconv.ParseInt(p.After, 10, 32)
		if err != nil {
			return nil, "", badCursor(p.After)
		}
		records = slices.DeleteFunc(records, func(r R) bool { return number(r) >= int32(after) })
	}
	slices.Reverse(records)
	page, next = pagedBySize(slices.Values(records), p.Limit, func(r R) string { return strconv.Itoa(int(number(r))) }, sizeOf)
	return page, next, nil
}
