package service

import (
	"cmp"
	"context"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// JobWrite is what every write to one job may carry.
type JobWrite struct {
	Write
	// IfMatch, if set, must be the job's tag; or "*", which any existing job matches.
	IfMatch string
	// DryRun changes nothing, and fills the result's Preview.
	DryRun bool
}

// JobAction is something to do to an existing job.
type JobAction struct {
	Verb      v1.JobVerb
	Instances int  // for scale
	Relative  bool // for scale: Instances is added to the count
	Version   int  // for rollback; zero is the latest that differs
	Run       int  // for retry; zero is the current run
	Latest    bool // for retry: go on with the job's current version
}

func (c Caller) admitJob(name string, w JobWrite) error {
	return cmp.Or(c.admit(Deploy, w.Write), checkNames("job", name), checkNames("If-Match", w.IfMatch), c.token.RequireJob(name))
}

// permit refuses a spec that the caller's prefix or the operator's policy does not allow.
func (c Caller) permit(spec *job.Spec) error {
	if err := c.token.RequireSecrets(spec); err != nil {
		return err
	}
	if err := c.service.Policy.Check(spec); err != nil {
		return failure.Forbidden.Errorf("%v", err)
	}
	return nil
}

// PutJob creates or updates a job. The spec must be normalized, as job.Parse leaves it.
func (c Caller) PutJob(ctx context.Context, spec *job.Spec, w JobWrite) (v1.JobResult, error) {
	if err := c.admitJob(spec.Name, w); err != nil {
		return v1.JobResult{}, err
	}
	size := view.SpecSize(spec)
	if w.DryRun {
		size = max(size, c.storedSize(spec.Name)) // it answers with the stored spec
	}
	if err := c.carry(ctx, size); err != nil {
		return v1.JobResult{}, err
	}
	if err := c.permit(spec); err != nil {
		return v1.JobResult{}, err
	}
	if w.DryRun {
		return c.previewPut(ctx, spec, w.IfMatch)
	}
	before := c.storedCount(spec.Name)
	outcome, v, err := c.submit(ctx, w.Write, scheduler.Command{Put: &scheduler.PutJob{Spec: spec, IfMatch: w.IfMatch}})
	if err != nil {
		return v1.JobResult{}, err
	}
	if outcome.Created {
		outcome.Note = wording.Join("; ", outcome.Note, spec.Doubt())
	}
	return c.jobResult(ctx, v, spec.Name, before, outcome), nil
}

// DeleteJob removes a job and kills its tasks. Its volumes stay.
func (c Caller) DeleteJob(ctx context.Context, name string, w JobWrite) (v1.Result, error) {
	if err := c.admitJob(name, w); err != nil {
		return v1.Result{}, err
	}
	if w.DryRun {
		return v1.Result{}, failure.BadInput.Errorf("delete has no dry run")
	}
	outcome, v, err := c.submit(ctx, w.Write, scheduler.Command{Job: &scheduler.JobAction{Name: name, Verb: scheduler.Delete, IfMatch: w.IfMatch}})
	if err != nil {
		return v1.Result{}, err
	}
	return v1.Result{Changed: outcome.Changed, Note: withKeptData(outcome.Note, v, name, 0)}, nil
}

// ActOnJob does something to an existing job.
func (c Caller) ActOnJob(ctx context.Context, name string, a JobAction, w JobWrite) (v1.JobResult, error) {
	if err := cmp.Or(c.admitJob(name, w), a.check(w.DryRun)); err != nil {
		return v1.JobResult{}, err
	}
	if err := c.carry(ctx, c.storedSize(name)); err != nil {
		return v1.JobResult{}, err
	}
	action := &scheduler.JobAction{
		Name: name, Verb: scheduler.JobVerb(a.Verb), IfMatch: w.IfMatch,
		Instances: int32(a.Instances), Relative: a.Relative, Version: int32(a.Version), Run: int32(a.Run), Latest: a.Latest,
	}
	if w.DryRun {
		return c.previewAction(ctx, action)
	}
	submit, before := c.submit, c.storedCount(name)
	if a.Verb == v1.Rollback || a.Verb == v1.Abort {
		submit = c.submitRollback
	} else if a.Latest {
		submit = c.submitToCurrentLeader
	}
	outcome, v, err := submit(ctx, w.Write, scheduler.Command{Job: action})
	if err != nil {
		return v1.JobResult{}, err
	}
	if a.Verb == v1.Stop && outcome.Changed {
		outcome.Note = withKeptData(outcome.Note, v, name, 0)
	}
	return c.jobResult(ctx, v, name, before, outcome), nil
}

// storedSize returns that of a job's spec as this replica last saw it.
func (c Caller) storedSize(name string) int {
	stored := c.service.Mirror()
	if j := stored.Job(name); j != nil {
		return view.VersionSize(stored.Version(j.Key, j.Version))
	}
	return 0
}

func (a JobAction) check(dryRun bool) error {
	isNumber := func(n int) bool { return n >= 0 && n == int(int32(n)) }
	switch {
	case len(a.Verb) > MaxNameLength:
		return checkNames("action", string(a.Verb))
	case a.Instances < 0 && !a.Relative || max(a.Instances, -a.Instances) > job.MaxInstances:
		return failure.BadInput.Errorf("instances: %d is not from 0 to %d", a.Instances, job.MaxInstances)
	case !isNumber(a.Version):
		return failure.BadInput.Errorf("version: %d is not the number of a version", a.Version)
	case !isNumber(a.Run):
		return failure.BadInput.Errorf("run: %d is not the number of a run", a.Run)
	case dryRun && !a.Verb.HasDryRun():
		return failure.BadInput.Errorf("%s has no dry run", a.Verb)
	}
	return nil
}

// jobResult takes a turn only for a job whose tasks take long to go through, so that other writes never wait behind a list.
// before is the count that the job had.
func (c Caller) jobResult(ctx context.Context, v view.View, name string, before int, outcome state.Outcome) v1.JobResult {
	const manyTasks = 1000
	if j := v.State.Job(name); j != nil && v.State.JobCounts(j).Live() > manyTasks {
		c.request.Return(ctx, limit.Read)
	}
	item, err := v.Job(ctx, name, false)
	if err != nil {
		// The write took effect, and someone has deleted the job since.
		item = v1.Job{Name: name, State: v1.JobStopped, Waiting: []v1.Waiting{}}
	}
	if item.Instances < before && outcome.Changed {
		outcome.Note = withKeptData(outcome.Note, v, name, item.Instances)
	}
	// Later writes may be in the view already, and a caller who waits for a deploy must wait for its own.
	if item.Kind != "" && !item.Kind.Finishes() {
		item.Version = int(outcome.Version)
	}
	// The tag of a later write would let the caller overwrite that one unseen.
	item.Tag = cmp.Or(outcome.Tag, item.Tag)
	return v1.JobResult{Job: item, Changed: outcome.Changed, Created: outcome.Created, StartedRun: int(outcome.Run), Note: outcome.Note}
}

// submitRollback pins a rollback or an abort to the version that was checked, and to the job as it was then.
func (c Caller) submitRollback(ctx context.Context, w Write, unsigned scheduler.Command) (state.Outcome, view.View, error) {
	stored, err := c.read(ctx)
	v := c.view(stored)
	if err != nil {
		return state.Outcome{}, v, err
	}
	// It is signed before it is pinned, because the same request finds another target once it has taken effect.
	command, err := c.sign(w, unsigned)
	if err != nil {
		return state.Outcome{}, v, err
	}
	if receipt := v.State.Receipt(command.ID); receipt != nil && receipt.Refused != "" {
		return state.Outcome{}, v, classify(&scheduler.Refusal{Kind: scheduler.RefusalKind(receipt.Refused), Message: receipt.Message})
	} else if receipt != nil {
		return receipt.Outcome, v, nil
	}
	if _, err := c.pinRollback(ctx, v, command.Job); err != nil {
		return state.Outcome{}, v, err
	}
	return c.submitSigned(ctx, command)
}

// pinRollback finds the version that a rollback or an abort returns to, checks it as a PUT of its spec would be checked, and names it in the action.
func (c Caller) pinRollback(ctx context.Context, v view.View, action *scheduler.JobAction) (*state.Version, error) {
	j, err := v.FindJob(action.Name)
	if err != nil {
		return nil, err
	}
	if refusal := scheduler.CheckVerb(&v.State.Reader, j, action.Verb); refusal != nil {
		return nil, classify(refusal)
	}
	target, refusal := scheduler.RollbackTarget(&v.State.Reader, j, action.Version)
	if refusal != nil {
		return nil, classify(refusal)
	}
	action.Version = target.Number
	if action.IfMatch == "" || action.IfMatch == "*" {
		action.IfMatch = scheduler.Tag(j)
	}
	if err := c.carry(ctx, view.VersionSize(target)); err != nil {
		return nil, err
	}
	return target, c.permit(target.Spec)
}

// submitToCurrentLeader is submit for an action with a field that a leader of an older release would ignore.
// Such a leader is known by its silence when it is asked to preview the action.
func (c Caller) submitToCurrentLeader(ctx context.Context, w Write, command scheduler.Command) (state.Outcome, view.View, error) {
	answer, err := c.ask(ctx, scheduler.Query{Job: command.Job})
	c.request.Leave(limit.Preview)
	if err == nil && answer.Put == nil {
		return state.Outcome{}, view.View{}, errOldLeader
	} else if kind := failure.KindOf(err); kind == failure.Unavailable || kind == failure.TooMany {
		return state.Outcome{}, view.View{}, err
	}
	// A refusal is left to the command, which may have taken effect already under the same key.
	return c.submit(ctx, w, command)
}
