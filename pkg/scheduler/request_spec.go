package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// MaxJobs is the most jobs that a cluster holds.
const MaxJobs = 200_000

// MaxSystemJobs is the most system jobs among them. Each follows every change of the hosts.
const MaxSystemJobs = 200

// A large spec is compressed in etcd, so etcd's quota does not bound what it needs in each replica. These do.
const maxActorSpecMemory, maxSpecMemory = 192 << 20, 512 << 20

// findJob returns the view of a job that a command may change: nil if there is no such job, or with a refusal.
func (r request) findJob(name, ifMatch string) (*plan.View, *Refusal) {
	j := r.core.state.Job(name)
	if key, damaged := r.damagedNamed(name); damaged {
		return nil, refuse(Conflict, "%s", r.core.applier.Damage(key))
	}
	switch {
	case j == nil && ifMatch != "":
		return nil, refuse(Stale, "If-Match was given, but there is no job %q", name)
	case j == nil:
		return nil, nil
	case ifMatch != "" && ifMatch != "*" && ifMatch != Tag(j):
		return nil, refuse(Stale, "%s has changed since it was read: its tag is %s, not %s", name, Tag(j), ifMatch)
	}
	return r.core.applier.View(j.Key), nil
}

// damagedNamed finds a job of this name that cannot be scheduled. Its own record may be the damaged one.
func (r request) damagedNamed(name string) (found state.JobKey, damaged bool) {
	for key := range r.core.applier.Damaged() {
		if key.Name == name && key.UID >= found.UID {
			found, damaged = key, true
		}
	}
	if j := r.core.state.Job(name); !damaged && j != nil {
		return j.Key, r.core.applier.Damage(j.Key) != ""
	}
	return found, damaged
}

// edited is the result of a change of a job.
func (r request) edited(e *plan.Edit, kind, message string) result {
	result := r.done(e.Done(), state.Event{Type: "job." + kind, Job: e.Job.Key.Name, Message: message})
	result.Version, result.Tag, result.Note = e.Next.Version, Tag(&e.Next), e.Note()
	return result
}

// unchanged is needless for a job.
func unchanged(v *plan.View, why string, args ...any) result {
	result := needless(why, args...)
	if result.Version, result.Tag = v.Job.Version, Tag(v.Job); v.WayOn() != "" {
		result.remark("%s", v.WayOn())
	}
	return result
}

func (r request) putJob() result {
	r.Prepare()
	spec, roles := r.Put.prepared.Spec(), r.core.config.Roles
	v, refusal := r.findJob(spec.Name, r.Put.IfMatch)
	if refusal != nil {
		return result{refusal: refusal}
	}
	if v != nil && v.Job.Kind != spec.Kind {
		return refused(Conflict, "%s is a %s job and cannot become a %s job: delete it first, or use another name", spec.Name, v.Job.Kind, spec.Kind)
	}
	for _, step := range spec.Stages() {
		if step.Role != "" && len(roles) > 0 && !slices.Contains(roles, step.Role) {
			return refused(BadInput, "role: Berth does not subscribe as %q; its roles are %s", step.Role, strings.Join(roles, ", "))
		}
	}
	if refusal := r.checkVolumes(v, spec); refusal != nil {
		return result{refusal: refusal}
	}
	if v != nil && spec.Equal(v.Current.Spec) {
		return undoingScale(v, spec, r.scale(v, v.CountFor(spec)))
	}
	switch lacks := cmp.Or(r.core.applier.Conditions().StoreFull, r.lacksMemory(v)); {
	case lacks != "":
		return refused(Full, "%s", lacks)
	case v != nil:
		return undoingScale(v, spec, r.changeSpec(v.Edit(r.Actor), r.Put.prepared, v.CountFor(spec), v.GenerationOf(spec), "update"))
	case spec.Kind == job.System && r.core.applier.SystemJobs() >= MaxSystemJobs:
		return refused(Full, "the cluster holds %d system jobs, which is the limit", MaxSystemJobs)
	case r.core.state.JobCount() >= MaxJobs:
		return refused(Full, "the cluster holds %d jobs, which is the limit: delete some that have ended", MaxJobs)
	}
	j := &state.Job{Kind: spec.Kind, CreatedAt: r.core.applier.Now()}
	for j.Key.Name == "" || r.core.state.JobByKey(j.Key) != nil {
		j.Key = state.JobKey{Name: spec.Name, UID: r.core.applier.NewUUID().ID()}
	}
	e := (&plan.View{State: r.core.state, Job: j, Now: j.CreatedAt}).Edit(r.Actor)
	e.SetSpec(r.Put.prepared, e.CountFor(spec), 0, "create")
	result := r.edited(e, "create", "created as a "+string(spec.Kind)+" job")
	result.Created, result.Run = true, e.Next.LastRun
	return result
}

// undoingScale tells whoever submits a file that its count takes the place of one that somebody set by scaling.
func undoingScale(v *plan.View, spec *job.Spec, res result) result {
	if count := v.CountFor(spec); res.Changed && count != v.Job.Instances && v.CountFor(v.Current.Spec) != v.Job.Instances {
		res.remark("the job had been scaled to %d, and the file sets its count to %d", v.Job.Instances, count)
	}
	return res
}

// lacksMemory says why the replicas cannot hold another large spec, if they cannot.
// The job's own versions do not count, because pruning bounds them, and it must stay possible to change it.
func (r request) lacksMemory(v *plan.View) string {
	own, all := r.core.state.SpecMemory(r.Actor)
	if v != nil {
		for kept := range v.State.Versions(v.Job.Key) {
			if kept.Content.Memory() < state.LargeSpec {
				continue
			}
			if all -= kept.Content.Memory(); kept.Actor == r.Actor {
				own -= kept.Content.Memory()
			}
		}
	}
	switch size := r.Put.prepared.Memory(); {
	case size < state.LargeSpec:
	case own+size > maxActorSpecMemory && own > 0:
		return fmt.Sprintf("the large specs of this token need %d MiB of memory and this one %d, and the limit is %d: delete jobs that have ended", own>>20, size>>20, maxActorSpecMemory>>20)
	case all > maxSpecMemory:
		return fmt.Sprintf("the cluster's large specs need %d MiB of memory, and the limit is %d: delete jobs that have ended", all>>20, maxSpecMemory>>20)
	}
	return ""
}

// changeSpec gives a job a new version, and starts the deploy or run that this calls for.
func (r request) changeSpec(e *plan.Edit, content *state.Content, count, generation int32, origin string) result {
	e.SetSpec(content, count, generation, origin)
	verb, _, _ := strings.Cut(origin, " ")
	result := r.edited(e, verb, fmt.Sprintf("version %d: %s", e.Next.Version, origin))
	if content.Spec().Schedule == "" {
		result.Run = e.Next.LastRun
	}
	return result
}

func (r request) scale(v *plan.View, count int32) result {
	e := v.Edit(r.Actor)
	switch inputs, full := len(v.Current.Spec.Inputs), r.core.applier.Conditions().StoreFull; {
	case count == v.Job.Instances && v.Job.Idle():
		e.TryAgain()
		return r.edited(e, "resume", "it is no longer set aside")
	case count == v.Job.Instances:
		return unchanged(v, "") // submitting a file again is routine, and calls for no remark
	case count < 0 || count > job.MaxInstances:
		return refused(BadInput, "instances: %s has %d, and %d is not between 0 and %d", v.Job.Key.Name, v.Job.Instances, count, job.MaxInstances)
	case inputs > 0:
		return refused(Conflict, "%s has one instance for each input, and %s: change the inputs in its file", v.Job.Key.Name, plural.Of(inputs, "input", "inputs"))
	case count > v.Job.Instances && full != "":
		return refused(Full, "%s", full)
	}
	e.Scale(count)
	return r.edited(e, "scale", fmt.Sprintf("from %d to %s", v.Job.Instances, plural.Of(count, "instance", "instances")))
}

// RollbackTarget returns the version that a rollback to this number returns to. Zero stands for the version before
// an unfinished deploy, or else the latest that differs from the current one, which must not have failed.
func RollbackTarget(s *state.Reader, j *state.Job, number int32) (target *state.Version, refusal *Refusal) {
	name, current := j.Key.Name, s.Version(j.Key, j.Version)
	if number == 0 && j.Deploy.Unfinished() {
		number = j.Deploy.From
	}
	if number != 0 || current == nil {
		if target = s.Version(j.Key, number); target == nil {
			refusal = refuse(NotFound, "%s has no version %d: `berth job history %[1]s` lists those that are kept", name, number)
		}
		return target, refusal
	}
	for v := range s.Versions(j.Key) {
		if !v.Spec.Equal(current.Spec) {
			target = v
		}
	}
	switch {
	case target == nil:
		return nil, refuse(Conflict, "%s has no earlier version that differs", name)
	case slices.Contains(j.Failed, target.Number):
		return nil, refuse(Conflict, "version %d of %s failed, and is undone already: name the version that you want with --to; `berth job history %[2]s` lists them", target.Number, name)
	}
	return target, nil
}

func (r request) rollBack(v *plan.View) result {
	target, refusal := RollbackTarget(v.State, v.Job, r.Job.Version)
	if refusal != nil {
		return result{refusal: refusal}
	}
	count, generation := v.CountAt(target), v.GenerationOf(target.Spec)
	switch d := v.Job.Deploy; {
	case d.Unfinished() && d.From == target.Number && (target.Generation != v.Current.Generation || d.State == state.DeployHeld):
		generation = target.Generation // its tasks still run, even if what failed was a restart
	case target.Spec.Equal(v.Current.Spec):
		return unchanged(v, "version %d has the spec that the job has now", target.Number)
	case plan.HasRuns(v.Job):
		count = v.CountFor(target.Spec)
	}
	before, e := v.Job.Instances, v.Edit(r.Actor)
	e.Returns = true
	result := r.changeSpec(e, target.Content, count, generation, fmt.Sprintf("rollback to %d", target.Number))
	if count != before {
		result.remark("the count goes back from %d to %s too", before, plural.Of(count, "instance", "instances"))
	}
	return result
}
