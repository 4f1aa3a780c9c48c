package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

type jobInput struct {
	Name  string `path:"name"`
	Brief bool   `query:"brief" doc:"Leave out the spec."`
}

type putInput struct {
	Name    string `path:"name"`
	IfMatch string `header:"If-Match" doc:"The ETag that the job must still have, or * for any existing job."`
	DryRun  bool   `query:"dry_run" doc:"Store nothing; say what would change and whether it fits."`
	Reason  string `query:"reason" maxLength:"1000" doc:"Kept in the event log."`
	RawBody []byte `contentType:"application/yaml"`
}

// actionInput has an optional body if B is a pointer.
type actionInput[B any] struct {
	Name    string `path:"name"`
	IfMatch string `header:"If-Match" doc:"The ETag that the job must still have."`
	Body    B
}

type historyInput struct {
	Name string `path:"name"`
	v1.Page
}

type numberedInput struct {
	Name   string `path:"name"`
	Number int32  `path:"number"`
}

type tagged[T any] struct {
	Status int
	ETag   string `header:"ETag"`
	Body   T
}

func (s *server) jobRoutes() {
	handleRead(s, "list-jobs", "/v1/jobs", "List jobs by name", func(ctx context.Context, v view.View, q *v1.JobQuery) (v1.List[v1.Job], error) {
		return v.Jobs(ctx, *q), nil
	})
	handle(s, route{id: "get-job", pattern: "GET /v1/jobs/{name}", access: readers, summary: "Show a job, and why it waits"}, s.getJob)
	put := route{id: "put-job", pattern: "PUT /v1/jobs/{name}", access: deployers, summary: "Create or update a job", maxBody: job.MaxBytes}
	describePut(s.huma.OpenAPI(), handle(s, put, s.putJob))
	handle(s, route{id: "delete-job", pattern: "DELETE /v1/jobs/{name}", access: deployers, summary: "Delete a job and kill its tasks"}, s.deleteJob)

	handleRead(s, "list-versions", "/v1/jobs/{name}/versions", "List a job's versions, newest first", func(_ context.Context, v view.View, in *historyInput) (v1.List[v1.Version], error) {
		return v.Versions(in.Name, in.Page)
	})
	handleRead(s, "get-version", "/v1/jobs/{name}/versions/{number}", "Show a version with its spec", func(_ context.Context, v view.View, in *numberedInput) (v1.Version, error) {
		return v.Version(in.Name, in.Number)
	})
	handleRead(s, "list-runs", "/v1/jobs/{name}/runs", "List a job's runs, newest first", func(_ context.Context, v view.View, in *historyInput) (v1.List[v1.Run], error) {
		return v.Runs(in.Name, in.Page)
	})
	handleRead(s, "get-run", "/v1/jobs/{name}/runs/{number}", "Show a run with its steps", func(_ context.Context, v view.View, in *numberedInput) (v1.Run, error) {
		return v.Run(in.Name, in.Number)
	})
	s.jobActionRoutes()
}

func (s *server) jobActionRoutes() {
	for verb, summary := range map[v1.JobVerb]string{
		v1.Restart:   "Replace a service's tasks within its budget",
		v1.Rebalance: "Even out a service's tasks within its budget",
		v1.Stop:      "Kill a job's tasks and keep the job",
		v1.Start:     "Start a stopped job",
		v1.Trigger:   "Start a run now",
	} {
		handleAction(s, verb, summary, func(body *v1.Note) (v1.Note, scheduler.JobAction) { return orZero(body), scheduler.JobAction{} })
	}
	handleAction(s, v1.Scale, "Change only the count", func(body v1.ScaleRequest) (v1.Note, scheduler.JobAction) {
		return body.Note, scheduler.JobAction{Instances: int32(body.Instances)}
	})
	handleAction(s, v1.Rollback, "Return to an earlier spec", func(body *v1.RollbackRequest) (v1.Note, scheduler.JobAction) {
		return orZero(body).Note, scheduler.JobAction{Version: int32(orZero(body).Version)}
	})
	handleAction(s, v1.Retry, "Continue a failed run from what failed", func(body *v1.RetryRequest) (v1.Note, scheduler.JobAction) {
		return orZero(body).Note, scheduler.JobAction{Run: int32(orZero(body).Run)}
	})
}

func handleAction[B any](s *server, verb v1.JobVerb, summary string, read func(B) (v1.Note, scheduler.JobAction)) {
	r := route{id: string(verb) + "-job", pattern: "POST /v1/jobs/{name}/" + string(verb), access: deployers, summary: summary}
	handle(s, r, func(ctx context.Context, in *actionInput[B]) (*tagged[v1.JobResult], error) {
		note, action := read(in.Body)
		action.Name, action.Verb = in.Name, scheduler.JobVerb(verb)
		command, err := jobCommand(ctx, action, in.IfMatch, note)
		if err != nil {
			return nil, err
		}
		submit := s.submit
		if verb == v1.Rollback {
			submit = s.submitRollback
		}
		outcome, v, err := submit(ctx, command)
		if err != nil {
			return nil, err
		}
		return jobResult(ctx, v, in.Name, outcome), nil
	})
}

func jobCommand(ctx context.Context, action scheduler.JobAction, ifMatch string, note v1.Note) (command *scheduler.Command, err error) {
	if err := callerOf(ctx).token.RequireJob(action.Name); err != nil {
		return nil, err
	}
	action.IfMatch, err = parseTag(ifMatch)
	return &scheduler.Command{Reason: note.Reason, Job: &action}, err
}

func jobResult(ctx context.Context, v view.View, name string, outcome state.Outcome) *tagged[v1.JobResult] {
	item, err := v.Job(ctx, name, false)
	if err != nil {
		// The write took effect, and someone has deleted the job since.
		item = v1.Job{Name: name, State: v1.JobStopped, Waiting: []v1.Waiting{}}
	}
	// Later writes may be in the view already, and a caller who waits for a deploy must wait for its own.
	if item.Kind == job.Service {
		item.Version = int(outcome.Version)
	}
	// The tag of a later write would let the caller overwrite that one unseen.
	item.Tag = cmp.Or(outcome.Tag, item.Tag)
	result := &tagged[v1.JobResult]{http.StatusOK, quoteTag(item.Tag), v1.JobResult{Job: item, Changed: outcome.Changed, Created: outcome.Created, StartedRun: int(outcome.Run)}}
	if outcome.Created {
		result.Status = http.StatusCreated
	}
	return result
}

func (s *server) getJob(ctx context.Context, in *jobInput) (*tagged[v1.Job], error) {
	v, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	item, err := v.Job(ctx, in.Name, in.Brief)
	return &tagged[v1.Job]{http.StatusOK, quoteTag(item.Tag), item}, err
}

func (s *server) putJob(ctx context.Context, in *putInput) (*tagged[v1.JobResult], error) {
	if err := callerOf(ctx).token.RequireJob(in.Name); err != nil {
		return nil, err
	}
	tag, err := parseTag(in.IfMatch)
	if err != nil {
		return nil, err
	}
	spec, err := job.ParseOne(in.RawBody, in.Name)
	if err != nil {
		return nil, badInput("%v", err)
	}
	if err := s.permit(ctx, spec); err != nil {
		return nil, err
	}
	if in.DryRun {
		return s.previewJob(ctx, spec, tag)
	}
	outcome, v, err := s.submit(ctx, &scheduler.Command{Reason: in.Reason, Put: &scheduler.PutJob{Spec: spec, IfMatch: tag}})
	if err != nil {
		return nil, err
	}
	return jobResult(ctx, v, in.Name, outcome), nil
}

// permit refuses a spec that the caller's prefix or the operator's policy does not allow.
func (s *server) permit(ctx context.Context, spec *job.Spec) error {
	if err := callerOf(ctx).token.RequireSecrets(spec); err != nil {
		return err
	}
	if err := s.Policy.Check(spec); err != nil {
		return v1.Problemf(http.StatusForbidden, "%v", err)
	}
	return nil
}

func (s *server) previewJob(ctx context.Context, spec *job.Spec, tag string) (*tagged[v1.JobResult], error) {
	foreseen, v, err := s.preview(ctx, scheduler.Query{Put: spec})
	if err != nil {
		return nil, err
	}
	if foreseen.Put == nil {
		return nil, errors.New("the leader gave no preview")
	}
	result := v.Preview(spec, foreseen.Put)
	if tag != "" && (result.Tag == "" || tag != "*" && tag != result.Tag) {
		return nil, v1.Problemf(http.StatusPreconditionFailed, "the job %q does not have the ETag %s", spec.Name, tag)
	}
	return &tagged[v1.JobResult]{http.StatusOK, quoteTag(result.Tag), result}, nil
}

func (s *server) deleteJob(ctx context.Context, in *actionInput[*v1.Note]) (*reply[v1.Result], error) {
	command, err := jobCommand(ctx, scheduler.JobAction{Name: in.Name, Verb: scheduler.Delete}, in.IfMatch, orZero(in.Body))
	if err != nil {
		return nil, err
	}
	return s.submitPlain(ctx, command)
}

// submitRollback checks the earlier spec as a PUT of it would be checked, and pins the command to that spec.
func (s *server) submitRollback(ctx context.Context, command *scheduler.Command) (state.Outcome, view.View, error) {
	v, err := s.read(ctx)
	if err == nil {
		err = sign(ctx, command)
	}
	if err != nil {
		return state.Outcome{}, v, err
	}
	v.Leader = nil
	if receipt := v.State.Receipt(command.ID); receipt != nil && receipt.Refused != "" {
		return state.Outcome{}, v, &scheduler.Refusal{Kind: scheduler.RefusalKind(receipt.Refused), Message: receipt.Message}
	} else if receipt != nil {
		return receipt.Outcome, v, nil
	}
	action := command.Job
	j, err := v.FindJob(action.Name)
	if err != nil {
		return state.Outcome{}, v, err
	}
	target := scheduler.RollbackTarget(v.State, j, action.Version)
	switch {
	case target != nil:
		err = s.permit(ctx, target.Spec)
	case action.Version == 0:
		err = v1.Problemf(http.StatusConflict, "%s has no earlier version that differs", action.Name)
	default:
		err = v1.Problemf(http.StatusNotFound, "%s has no version %d: `berth job history %[1]s` lists those that are kept", action.Name, action.Version)
	}
	if err != nil {
		return state.Outcome{}, v, err
	}
	action.Version = target.Number
	if action.IfMatch == "" || action.IfMatch == "*" {
		action.IfMatch = scheduler.Tag(j)
	}
	return s.submit(ctx, command)
}
