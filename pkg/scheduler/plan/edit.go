package plan

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	keptVersions = 20
	// Fewer are kept once they need this much memory together.
	keptMemory = 32 << 20
	// Versions are pruned in the step that adds one, which must fit a commit. The next takes more.
	prunedAtOnce = 4
)

// Edit builds the one atomic step that changes what is wanted of a job, with all that its kind makes follow.
type Edit struct {
	*View
	Step
	// Next is the job's record as it will be stored.
	Next state.Job
	// Returns says that the new version is a rollback, which no canary has to try.
	Returns bool
	version *state.Version // as it will be
	actor   string
}

// Edit begins a change in an actor's name. For a new job, the view has a record with only its key and kind.
func (v *View) Edit(actor string) *Edit {
	return &Edit{View: v, Next: *v.Job, version: v.Current, actor: actor}
}

// Done returns the step.
func (e *Edit) Done() Step {
	e.Put(&e.Next)
	return e.Step
}

// Note says what the change leaves undone that its author may expect of it, if anything.
func (e *Edit) Note() string {
	after := *e.View
	after.Job, after.Current = &e.Next, e.version
	switch run := e.State.CurrentRun(e.Job.Key); {
	case e.Next.Deleted || e.Next.Revision == e.Job.Revision:
	case e.Next.Stopped && e.Job.Stopped:
		return fmt.Sprintf("the job is stopped: `berth job start %s` starts it", e.Job.Key.Name)
	case e.Next.Stopped:
	case e.Next.Deploy.OnCanaries() && e.Next.Version != e.Job.Version:
		return fmt.Sprintf("the deploy holds after %s, until it is promoted", plural.Of(after.canaryCount(), "canary", "canaries"))
	case run == nil:
		return after.WayOn()
	case e.Next.LastRun != e.Job.LastRun && run.State == state.RunRunning:
		return fmt.Sprintf("run %d is stopped and its tasks are killed, and run %d starts from the beginning", run.Number, e.Next.LastRun)
	case e.Next.LastRun != e.Job.LastRun:
	case e.Job.Stopped && run.State.Ended() && e.version.Spec.Schedule == "" && len(e.Changes) == 1 && e.Next.Version == e.Job.Version:
		return fmt.Sprintf("nothing starts, because run %d has %s: `berth job trigger %s` runs the job again", run.Number, run.State, e.Job.Key.Name)
	case run.State == state.RunRunning && e.version.Spec.Schedule != "" && !e.startedNothing(run, e.State.RunCounts(run.Job, run.Number)) && after.keepsSpec(run) != "":
		return after.keepsSpec(run)
	case e.Next.Instances != e.Job.Instances && (run.State.Ended() || e.Next.Instances < run.Instances):
		return fmt.Sprintf("the count holds from the next run on, and run %d keeps its own", run.Number)
	}
	return ""
}

// keepsSpec tells the way on for an active run of an earlier spec. It is empty for one of the job's own.
func (v *View) keepsSpec(run *state.Run) string {
	if v.version(run.Version).Generation == v.Current.Generation {
		return ""
	}
	return fmt.Sprintf("run %d keeps version %d: to go on with version %d, stop and start the job, and run `berth job retry %s --run %[1]d --latest`",
		run.Number, run.Version, v.Job.Version, v.Job.Key.Name)
}

func (e *Edit) revise() { e.Next.Revision, e.Next.UpdatedAt = e.Job.Revision+1, e.Now }

// TryAgain has a job that was set aside planned again. So do a new version, a new count and a start.
func (e *Edit) TryAgain() {
	e.revise()
	e.Next.SetAside = ""
}

// SetSpec gives the job a new version and count. A generation of zero makes every existing task outdated.
func (e *Edit) SetSpec(content *state.Content, count, generation int32, origin string) {
	e.addVersion(content, count, generation, origin)
	policyOf(e.Job.Kind).revised(e, e.Current)
}

// Scale changes only the count.
func (e *Edit) Scale(count int32) {
	e.TryAgain()
	e.Next.Instances = count
	policyOf(e.Job.Kind).revised(e, e.Current)
}

// Stop has the job's tasks killed, and its runs stopped.
func (e *Edit) Stop() {
	e.revise()
	e.Next.Stopped = true
	e.stopRuns(jobStopped)
}

// Start picks up where a stop left off.
func (e *Edit) Start() {
	e.TryAgain()
	e.Next.Stopped = false
	policyOf(e.Job.Kind).started(e)
}

// Remove hides the job. Its records go once its tasks have ended.
func (e *Edit) Remove() {
	e.revise()
	e.Next.Deleted = true
}

func (e *Edit) addVersion(content *state.Content, count, generation int32, origin string) {
	number := e.Job.Version + 1
	if generation == 0 {
		generation = number
	}
	if number > 1 {
		e.pruneVersions()
	}
	e.version = state.NewVersion(state.Version{
		Job: e.Job.Key, Number: number, Generation: generation, Content: content, Origin: origin, Actor: e.actor, CreatedAt: e.Now,
		Instances: count, PreviousInstances: e.Job.Instances,
	})
	e.Put(e.version)
	e.TryAgain()
	e.Next.Version, e.Next.Instances = number, count
}

// pruneVersions deletes old versions that no deploy, run or live task needs.
func (e *Edit) pruneVersions() {
	versions := slices.Collect(e.State.Versions(e.Job.Key))
	kept := 0
	for memory := int64(0); kept < min(len(versions), keptVersions) && memory < keptMemory; kept++ {
		memory += versions[len(versions)-1-kept].Content.Memory()
	}
	old := slices.DeleteFunc(versions[:len(versions)-kept], func(v *state.Version) bool {
		return e.Job.Deploy != nil && e.Job.Deploy.From == v.Number || e.State.VersionCounts(v.Job, v.Number).Live() > 0 ||
			slices.ContainsFunc(e.runs(), func(r *state.Run) bool { return r.Version == v.Number })
	})
	for _, v := range old[:min(len(old), prunedAtOnce)] {
		e.Delete(v)
		if i := slices.Index(e.Next.Failed, v.Number); i >= 0 {
			e.Next.Failed = slices.Concat(e.Next.Failed[:i], e.Next.Failed[i+1:])
		}
	}
}

// GenerationOf finds the versions whose tasks would do for a spec. Zero means none.
func (v *View) GenerationOf(spec *job.Spec) int32 {
	for _, kept := range slices.Backward(slices.Collect(v.State.Versions(v.Job.Key))) {
		if kept.Spec.SameTasks(spec) {
			return kept.Generation
		}
	}
	return 0
}
