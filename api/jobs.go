package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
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
}

// actionInput has an optional body if B is a pointer.
type actionInput[B any] struct {
	Name    string `path:"name"`
	IfMatch string `header:"If-Match" doc:"The ETag that the job must still have."`
	DryRun  bool   `query:"dry_run" doc:"For scale, restart, rebalance, rollback, promote and abort: change nothing, and say what would happen."`
	Body    B
}

type deleteInput struct {
	Name    string `path:"name"`
	IfMatch string `header:"If-Match" doc:"The ETag that the job must still have."`
	Body    *v1.Note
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
	handle(s, route{id: "get-job", pattern: "GET /v1/jobs/{name}", needs: service.Read, summary: "Show a job, and why it waits"}, getJob)
	put := route{id: "put-job", pattern: "PUT /v1/jobs/{name}", needs: service.Deploy, summary: "Create or update a job", takesJob: true}
	describePut(s.huma.OpenAPI(), handle(s, put, putJob))
	handle(s, route{id: "delete-job", pattern: "DELETE /v1/jobs/{name}", needs: service.Deploy, summary: "Delete a job and kill its tasks; its volumes are kept"}, deleteJob)

	handle(s, route{id: "list-versions", pattern: "GET /v1/jobs/{name}/versions", needs: service.Read, summary: "List a job's versions, newest first"}, listVersions)
	handle(s, route{id: "get-version", pattern: "GET /v1/jobs/{name}/versions/{number}", needs: service.Read, summary: "Show a version with its spec"}, getVersion)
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
		v1.Promote:   "Let the other instances follow the canaries",
		v1.Abort:     "Give up an unfinished deploy, and return to the version before it",
		v1.Stop:      "Kill a job's tasks and keep the job",
		v1.Start:     "Start a stopped job",
		v1.Trigger:   "Start a run now",
	} {
		handleAction(s, verb, summary, func(body *v1.Note) (v1.Note, service.JobAction) { return orZero(body), service.JobAction{} })
	}
	handleAction(s, v1.Scale, "Change only the count", func(body v1.ScaleRequest) (v1.Note, service.JobAction) {
		return body.Note, service.JobAction{Instances: body.Instances, Relative: body.Relative}
	})
	handleAction(s, v1.Rollback, "Return to an earlier spec", func(body *v1.RollbackRequest) (v1.Note, service.JobAction) {
		return orZero(body).Note, service.JobAction{Version: orZero(body).Version}
	})
	handleAction(s, v1.Retry, "Continue a failed run from what failed", func(body *v1.RetryRequest) (v1.Note, service.JobAction) {
		return orZero(body).Note, service.JobAction{Run: orZero(body).Run, Latest: orZero(body).Latest}
	})
}

func handleAction[B any](s *server, verb v1.JobVerb, summary string, read func(B) (v1.Note, service.JobAction)) {
	r := route{id: string(verb) + "-job", pattern: "POST /v1/jobs/{name}/" + string(verb), needs: service.Deploy, summary: summary}
	handle(s, r, func(ctx context.Context, c caller, in *actionInput[B]) (*tagged[v1.JobResult], error) {
		note, action := read(in.Body)
		action.Verb = verb
		w, err := c.jobWrite(note, in.IfMatch, in.DryRun)
		if err != nil {
			return nil, err
		}
		return answerJob(c.ActOnJob(ctx, in.Name, action, w))
	})
}

func getJob(ctx context.Context, c caller, in *jobInput) (*tagged[v1.Job], error) {
	v, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	item, err := v.Job(ctx, in.Name, in.Brief)
	return &tagged[v1.Job]{http.StatusOK, quoteTag(item.Tag), item}, err
}

func (c caller) readHistory(ctx context.Context, name string) (view.View, error) {
	v, err := c.Read(ctx)
	if err != nil {
		return v, err
	}
	return v, c.BeginHistory(ctx, v, name)
}

func listVersions(ctx context.Context, c caller, in *historyInput) (*reply[v1.List[v1.Version]], error) {
	v, err := c.readHistory(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	return answer(v.Versions(in.Name, in.Page))
}

func getVersion(ctx context.Context, c caller, in *numberedInput) (*reply[v1.Version], error) {
	v, err := c.readHistory(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	return answer(v.Version(in.Name, in.Number))
}

func putJob(ctx context.Context, c caller, in *putInput) (*tagged[v1.JobResult], error) {
	w, err := c.jobWrite(v1.Note{Reason: in.Reason}, in.IfMatch, in.DryRun)
	if err != nil {
		return nil, err
	}
	spec, err := c.ParseJob(ctx, in.Name, c.body)
	if err != nil {
		return nil, err
	}
	return answerJob(c.PutJob(ctx, spec, w))
}

func deleteJob(ctx context.Context, c caller, in *deleteInput) (*reply[v1.Result], error) {
	w, err := c.jobWrite(orZero(in.Body), in.IfMatch, false)
	if err != nil {
		return nil, err
	}
	return answer(c.DeleteJob(ctx, in.Name, w))
}

func answerJob(result v1.JobResult, err error) (*tagged[v1.JobResult], error) {
	status := http.StatusOK
	if result.Created && result.Preview == nil {
		status = http.StatusCreated
	}
	return &tagged[v1.JobResult]{status, quoteTag(result.Tag), result}, err
}

// jobWrite reads If-Match. Proxies that compress make tags weak, and people leave the quotes out.
func (c caller) jobWrite(note v1.Note, ifMatch string, dryRun bool) (service.JobWrite, error) {
	tag := strings.Trim(strings.TrimPrefix(strings.TrimSpace(ifMatch), "W/"), `"`)
	if ifMatch != "" && (tag == "" || strings.Contains(tag, ",")) {
		return service.JobWrite{}, failure.BadInput.Errorf("If-Match takes one ETag, or *")
	}
	return service.JobWrite{Write: c.write(note), IfMatch: tag, DryRun: dryRun}, nil
}

func quoteTag(tag string) string {
	if tag == "" {
		return ""
	}
	return `"` + tag + `"`
}
