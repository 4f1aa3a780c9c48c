package api

import (
	"context"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

type taskInput struct {
	ID string `path:"id"`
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
	handle(s, route{id: "kill-task", pattern: "POST /v1/tasks/{id}/kill", access: deployers, summary: "Kill a task; a service replaces it"}, s.killTask)
	handle(s, route{id: "get-logs", pattern: "GET /v1/tasks/{id}/logs", access: readers, summary: "Read a task's output from its agent", produces: "text/plain"}, s.logs)
}

func (s *server) killTask(ctx context.Context, in *killInput) (*reply[v1.Result], error) {
	id, err := s.view(ctx, nil).TaskID(in.ID)
	if err != nil {
		return nil, err
	}
	return s.submitPlain(ctx, &scheduler.Command{Reason: orZero(in.Body).Reason, Kill: &scheduler.KillTask{ID: id.String()}})
}
