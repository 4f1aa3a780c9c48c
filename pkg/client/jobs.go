package client

import (
	"context"
	"net/http"
	"strconv"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
)

// usageWait is how long a replica may wait for an agent's statistics.
const usageWait = 20 * time.Second

// All follows a list to its end, as in All(ctx, c.Tasks, v1.TaskQuery{Job: "web"}).
func All[T, Q any, P interface {
	*Q
	Paging() *v1.Page
}](ctx context.Context, list func(context.Context, Q) (v1.List[T], error), query Q) ([]T, error) {
	items := []T{}
	for {
		page, err := list(ctx, query)
		if err != nil {
			return nil, err
		}
		if items = append(items, page.Items...); page.Next == "" {
			return items, nil
		}
		P(&query).Paging().After = page.Next
	}
}

// PutOptions qualify PutJob.
type PutOptions struct {
	// IfMatch is the Tag that the job must still have, or "*" for any existing job.
	IfMatch string
	// DryRun stores nothing, and fills the result's Preview.
	DryRun bool `query:"dry_run"`
	// Reason is kept in the event log.
	Reason string `query:"reason"`
}

// PutJob creates or updates a job.
func (c *Client) PutJob(ctx context.Context, spec *job.Spec, options PutOptions) (v1.JobResult, error) {
	r := request{method: http.MethodPut, path: withQuery(route("jobs", spec.Name), options), ifMatch: options.IfMatch}
	if r.ifMatch != "" && r.ifMatch != "*" {
		r.ifMatch = `"` + r.ifMatch + `"`
	}
	return write[v1.JobResult](ctx, c, r, spec)
}

// Jobs lists jobs by name.
func (c *Client) Jobs(ctx context.Context, query v1.JobQuery) (v1.List[v1.Job], error) {
	return get[v1.List[v1.Job]](ctx, c, withQuery(route("jobs"), query))
}

// Job returns one job.
func (c *Client) Job(ctx context.Context, name string) (v1.Job, error) {
	return get[v1.Job](ctx, c, route("jobs", name))
}

// JobBrief is Job without the spec, for polling.
func (c *Client) JobBrief(ctx context.Context, name string) (v1.Job, error) {
	return get[v1.Job](ctx, c, route("jobs", name)+"?brief=true")
}

// DeleteJob removes a job and kills its tasks. Its volumes stay.
func (c *Client) DeleteJob(ctx context.Context, name string, note v1.Note) (v1.Result, error) {
	return write[v1.Result](ctx, c, request{method: http.MethodDelete, path: route("jobs", name)}, note)
}

// JobAction restarts, rebalances, promotes, aborts, stops, starts or triggers a job.
func (c *Client) JobAction(ctx context.Context, name string, verb v1.JobVerb, note v1.Note) (v1.JobResult, error) {
	return post[v1.JobResult](ctx, c, route("jobs", name, string(verb)), note)
}

// ScaleJob changes only a job's count.
func (c *Client) ScaleJob(ctx context.Context, name string, body v1.ScaleRequest) (v1.JobResult, error) {
	return post[v1.JobResult](ctx, c, route("jobs", name, string(v1.Scale)), body)
}

// RollbackJob makes an earlier spec the current one.
func (c *Client) RollbackJob(ctx context.Context, name string, body v1.RollbackRequest) (v1.JobResult, error) {
	return post[v1.JobResult](ctx, c, route("jobs", name, string(v1.Rollback)), body)
}

// RetryJob continues a failed run from what failed.
func (c *Client) RetryJob(ctx context.Context, name string, body v1.RetryRequest) (v1.JobResult, error) {
	return post[v1.JobResult](ctx, c, route("jobs", name, string(v1.Retry)), body)
}

// PreviewJobAction says what restarting, rebalancing, promoting or aborting a job would do, in the result's Preview. It changes nothing.
func (c *Client) PreviewJobAction(ctx context.Context, name string, verb v1.JobVerb) (v1.JobResult, error) {
	return c.previewJob(ctx, name, verb, v1.Note{})
}

// PreviewScale says what ScaleJob would do.
func (c *Client) PreviewScale(ctx context.Context, name string, instances int) (v1.JobResult, error) {
	return c.PreviewScaleJob(ctx, name, v1.ScaleRequest{Instances: instances})
}

// PreviewScaleJob is PreviewScale for any request, such as a relative one.
func (c *Client) PreviewScaleJob(ctx context.Context, name string, body v1.ScaleRequest) (v1.JobResult, error) {
	return c.previewJob(ctx, name, v1.Scale, body)
}

// PreviewRollback says what RollbackJob would do. A version of zero is the latest that differs.
func (c *Client) PreviewRollback(ctx context.Context, name string, version int) (v1.JobResult, error) {
	return c.previewJob(ctx, name, v1.Rollback, v1.RollbackRequest{Version: version})
}

func (c *Client) previewJob(ctx context.Context, name string, verb v1.JobVerb, body any) (v1.JobResult, error) {
	return post[v1.JobResult](ctx, c, route("jobs", name, string(verb))+"?dry_run=true", body)
}

// Versions lists a job's history, newest first.
func (c *Client) Versions(ctx context.Context, name string, page v1.Page) (v1.List[v1.Version], error) {
	return get[v1.List[v1.Version]](ctx, c, withQuery(route("jobs", name, "versions"), page))
}

// Version returns one version with its spec.
func (c *Client) Version(ctx context.Context, name string, number int) (v1.Version, error) {
	return get[v1.Version](ctx, c, route("jobs", name, "versions", strconv.Itoa(number)))
}

// Runs lists a job's runs, newest first.
func (c *Client) Runs(ctx context.Context, name string, page v1.Page) (v1.List[v1.Run], error) {
	return get[v1.List[v1.Run]](ctx, c, withQuery(route("jobs", name, "runs"), page))
}

// Run returns one run.
func (c *Client) Run(ctx context.Context, name string, number int) (v1.Run, error) {
	return get[v1.Run](ctx, c, route("jobs", name, "runs", strconv.Itoa(number)))
}

// Tasks lists tasks by job, run, step, instance and attempt.
func (c *Client) Tasks(ctx context.Context, query v1.TaskQuery) (v1.List[v1.Task], error) {
	return get[v1.List[v1.Task]](ctx, c, withQuery(route("tasks"), query))
}

// Task returns one task with its timeline.
func (c *Client) Task(ctx context.Context, id string) (v1.Task, error) {
	return get[v1.Task](ctx, c, route("tasks", id))
}

// TaskUsage returns what a task uses beside what it asked for. Measuring a running task takes about a second.
func (c *Client) TaskUsage(ctx context.Context, id string) (v1.TaskUsage, error) {
	return decode[v1.TaskUsage](c.do(ctx, request{method: http.MethodGet, path: route("tasks", id, "usage"), holds: usageWait}))
}

// KillTask kills one task. A service replaces it; batch work does not.
func (c *Client) KillTask(ctx context.Context, id string, note v1.Note) (v1.Result, error) {
	return post[v1.Result](ctx, c, route("tasks", id, "kill"), note)
}
