package view

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/natural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Jobs lists jobs by name, in natural order.
func (v View) Jobs(ctx context.Context, q v1.JobQuery) v1.List[v1.Job] {
	found := search(q.Search)
	selected := pagedInOrder(where(v.jobsAfter(q.Prefix, ""), func(j *state.Job) bool {
		if natural.Compare(j.Key.Name, q.After) <= 0 || !matches(q.Kind, j.Kind) || !found(j.Key.Name) {
			return false
		} else if q.State == "" && !q.BelowBudget {
			return true
		}
		progress, tally := v.State.JobProgress(j)
		return matches(q.State, v1.JobState(progress)) && (!q.BelowBudget || v.belowBudget(j, tally))
	}), func(a, b *state.Job) int { return natural.Compare(a.Key.Name, b.Key.Name) }, q.Limit)
	page, next := pagedBySize(selected, q.Limit, func(j *state.Job) string { return j.Key.Name }, func(j *state.Job) int {
		if q.Brief {
			return 0
		}
		return VersionSize(v.State.Version(j.Key, j.Version))
	})
	return v1.List[v1.Job]{Items: v.explained(ctx, page, q.Brief), Next: next}
}

// Job returns one job; if brief, without its spec.
func (v View) Job(ctx context.Context, name string, brief bool) (v1.Job, error) {
	j, err := v.FindJob(name)
	if err != nil {
		return v1.Job{}, err
	}
	item := v.explained(ctx, []*state.Job{j}, brief)[0]
	if item.LastFailure = failureOf(v.lastFailure(j)); item.Deploy != nil {
		item.Deploy.Failure = failureOf(v.deployFailure(j))
	}
	return item, nil
}

// FindJob returns the record of a job that the token may see.
func (v View) FindJob(name string) (*state.Job, error) {
	if err := v.Token.RequireJob(name); err != nil {
		return nil, err
	}
	if j := v.State.Job(name); j != nil {
		return j, nil
	}
	return nil, failure.NotFound.Errorf("there is no job named %q", name)
}

// jobsAfter yields the token's jobs that have the prefix and follow a name.
func (v View) jobsAfter(prefix, after string) iter.Seq[*state.Job] {
	return func(yield func(*state.Job) bool) {
		for j := range v.State.Jobs(max(prefix, v.Token.Prefix, after)) {
			name := j.Key.Name
			if !strings.HasPrefix(name, prefix) || !v.Token.Covers(name) || name != after && !yield(j) {
				return
			}
		}
	}
}

// explained describes jobs, and asks the leader once about those that may be waiting.
func (v View) explained(ctx context.Context, jobs []*state.Job, brief bool) []v1.Job {
	items := convert(jobs, func(j *state.Job) v1.Job { return v.job(j, brief) })
	v.markUnheard(jobs, items)
	if v.Leader == nil {
		return items
	}
	var asked []*v1.Job
	var query scheduler.Query
	paused, draining, damaged := v.State.Control().Brake != nil, len(v.drains()) > 0, v.State.DamagedJobs()
	for i, j := range jobs {
		item := &items[i]
		if paused || len(damaged[j.Key]) > 0 || mayWait(item) || draining && item.Counts.Running > 0 {
			asked, query.Waiting = append(asked, item), append(query.Waiting, item.Name)
		}
	}
	if len(asked) > 0 {
		answer, heard := v.ask(ctx, query)
		for _, item := range asked {
			item.Waiting, item.WaitingUnknown = convert(answer.Waiting[item.Name], waiting), !heard
		}
	}
	return items
}

func mayWait(j *v1.Job) bool {
	c := j.Counts
	deploying := j.Deploy != nil && (j.Deploy.Outdated > 0 || j.Deploy.State == v1.DeployPaused || j.Deploy.State == v1.DeployCanary)
	moving := j.Moving > 0 || !j.Kind.Finishes() && c.Running > j.Instances
	unsettled := c.Pending+c.Launching+c.Killing+c.Unreachable+c.Unhealthy+c.Unheard > 0
	// A scheduled job's times may be being skipped, however well its run is going.
	return j.State == v1.JobPending || j.SetAside != "" || unsettled || deploying || moving || !j.NextRun.IsZero()
}

func (v View) job(j *state.Job, brief bool) v1.Job {
	progress, tally := v.State.JobProgress(j)
	item := v1.Job{
		Name: j.Key.Name, Kind: j.Kind, State: v1.JobState(progress), Version: int(j.Version), Tag: scheduler.Tag(j),
		Instances: int(j.Instances), Counts: counts(tally), InService: v.inService(j, tally), Waiting: []v1.Waiting{}, Deploy: v.deploy(j),
		Restarts: j.Restarts, CreatedAt: instant(j.CreatedAt), UpdatedAt: instant(j.UpdatedAt),
	}
	if j.Idle() {
		item.SetAside = j.DescribeSetAside()
	}
	if run := v.State.ShownRun(j.Key); run != nil {
		item.Run, item.RunInstances = int(run.Number), v.instancesOf(run)
	}
	version := v.State.Version(j.Key, j.Version)
	if version == nil {
		return item
	}
	if !brief {
		item.Spec = v.shown(v.State.Spec(j))
	}
	item.Instances = v.instancesOf(&state.Run{Job: j.Key, Version: j.Version, Instances: j.Instances})
	item.BelowBudget = v.belowBudget(j, tally)
	item.Moving = v.moving(j)
	item.NextRun, item.TimeZone = instant(NextTick(v.State, j)), version.Spec.TimeZone
	item.Locality = v.locality(version, int32(item.Run), tally)
	return item
}

// instancesOf sums a run's stages.
func (v View) instancesOf(run *state.Run) (n int) {
	if version := v.State.Version(run.Job, run.Version); version != nil {
		for _, stage := range version.Stages {
			n += int(run.Size(stage))
		}
	}
	return n
}

func (v View) shown(spec *job.Spec) *job.Spec {
	if v.Token.SeesEnv() {
		return spec
	}
	return spec.Redacted()
}

func (v View) belowBudget(j *state.Job, tally state.Counts) bool {
	return healthy(j, tally) < j.Instances && int(healthy(j, tally)) < v.floor(j)
}

// floor returns the fewest healthy instances that a job's budget allows, and zero for batch work.
func (v View) floor(j *state.Job) int {
	if j.Kind.Finishes() || j.Stopped || j.Instances == 0 {
		return 0
	}
	version := v.State.Version(j.Key, j.Version)
	if version == nil {
		return 0
	}
	unavailable, _ := version.Spec.Budget.Resolve(int(j.Instances))
	return int(j.Instances) - unavailable
}

// moving counts a service's tasks that are to give way to others for a drain or a rebalance.
func (v View) moving(j *state.Job) (n int) {
	if j.Kind != job.Service {
		return 0
	}
	for t := range v.State.JobTasks(j.Key) {
		if !t.State.Ended() && (t.Cause == state.ByRebalance || t.Cause == state.ByDecommission) {
			n++
		}
	}
	return n
}

// NextTick returns the first scheduled time of a job that has not been dealt with, or Never.
func NextTick(s *state.State, j *state.Job) state.Time {
	if !j.Kind.Finishes() || j.Stopped {
		return state.Never
	}
	if version := s.Version(j.Key, j.Version); version != nil {
		return plan.NextTick(version.Spec, max(j.LastTick, j.CreatedAt))
	}
	return state.Never
}

// locality counts only the stages that prefer hosts, for as long as a run's tasks are kept.
func (v View) locality(version *state.Version, run int32, whole state.Counts) *v1.Locality {
	var sum v1.Locality
	prefers := false
	for step, stage := range version.Stages {
		if len(stage.Placement.PreferHosts) > 0 || slices.ContainsFunc(stage.Inputs, func(in job.Input) bool { return len(in.PreferHosts) > 0 }) {
			tally := v.State.StageCounts(state.StageKey{Job: version.Job, Run: run, Step: int32(step)})
			prefers, sum.Local, sum.Placed = true, sum.Local+int(tally.Local), sum.Placed+int(tally.Launched)
		}
	}
	if !prefers {
		return nil
	}
	if sum.Placed == 0 && whole.Local > 0 {
		sum.Local, sum.Placed = int(whole.Local), int(whole.Launched)
	}
	if sum.Placed > 0 {
		sum.Share = float64(sum.Local) / float64(sum.Placed)
	}
	return &sum
}

// Preview describes a write that would leave a job with this spec, given the leader's answer.
func (v View) Preview(spec *job.Spec, answer *scheduler.PutPreview) v1.JobResult {
	result := v1.JobResult{
		Job:     v1.Job{Name: spec.Name, Kind: spec.Kind, State: v1.JobPending, Spec: spec, Waiting: []v1.Waiting{}},
		Changed: answer.Changed, Created: answer.Created, Note: answer.Note,
		Preview: &v1.JobPreview{
			Diff: []v1.Change{}, Start: answer.Start, Stop: answer.Stop,
			Fits: len(answer.Unfit) == 0, Unfit: convert(answer.Unfit, waiting), Moves: DrainPreview(answer.Moves).Moves,
		},
	}
	if j := v.State.Job(spec.Name); j != nil {
		result.Job = v.job(j, false)
		if old, wanted := v.State.Spec(j), *spec; old != nil {
			if wanted.Instances == nil && len(wanted.Inputs) == 0 {
				wanted.Instances = old.Instances
			} else if wanted.Instances == nil {
				wanted.Instances = new(len(wanted.Inputs))
			}
			result.Preview.Diff = v.diff(old, &wanted)
		}
	}
	return result
}
