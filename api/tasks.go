package api

import (
	"context"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

type taskInput struct {
	ID string `path:"id"`
}

type logInput struct {
	ID string `path:"id"`
	v1.LogQuery
}

type killInput struct {
	ID   string `path:"id"`
	Body *v1.Note
}

func (s *server) taskRoutes() {
	handleRead(s, "list-tasks", "/v1/tasks", "List tasks by job, run, step, instance and attempt", func(_ context.Context, v view.View, q *v1.TaskQuery) (v1.List[v1.Task], error) {
		return v.Tasks(*q)
	})
	handleRead(s, "get-task", "/v1/tasks/{id}", "Show a task with its timeline", func(_ context.Context, v view.View, in *taskInput) (v1.Task, error) {
		return v.Task(in.ID)
	})
	handle(s, route{id: "kill-task", pattern: "POST /v1/tasks/{id}/kill", needs: service.Deploy, summary: "Kill a task; a service replaces it"}, killTask)
	handle(s, route{id: "get-usage", pattern: "GET /v1/tasks/{id}/usage", needs: service.Read, summary: "Measure what a task uses, beside what it asked for"}, taskUsage)
	handle(s, route{id: "get-logs", pattern: "GET /v1/tasks/{id}/logs", needs: service.Read, summary: "Read a task's output from its agent", produces: "text/plain"}, s.logs)
}

func taskUsage(ctx context.Context, c caller, in *taskInput) (*reply[v1.TaskUsage], error) {
	return answer(c.TaskUsage(ctx, in.ID))
}

func killTask(ctx context.Context, c caller, in *killInput) (*reply[v1.Result], error) {
	return answer(c.KillTask(ctx, in.ID, c.write(orZero(in.Body))))
}

func (s *server) logs(ctx context.Context, c caller, in *logInput) (*huma.StreamResponse, error) {
	return s.stream(ctx, logType, func(ctx context.Context, w http.ResponseWriter) error {
		return c.CopyLog(ctx, w, in.ID, in.LogQuery, func(start service.LogStart) { SetLogHeaders(w.Header(), start) })
	}), nil
}

const logType = "text/plain; charset=utf-8"

// SetLogHeaders describes a response that holds a task's output.
func SetLogHeaders(header http.Header, start service.LogStart) {
	header.Set("Content-Type", logType)
	header.Set(v1.LogOffsetHeader, strconv.FormatInt(start.Offset, 10))
	header.Set(v1.LogCompleteHeader, strconv.FormatBool(start.Complete))
}
