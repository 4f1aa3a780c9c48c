package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

// showFailed prints all that a failed attempt has left, since its cause may be in either stream, or only in Mesos's message.
func (s *session) showFailed(ctx context.Context, name string, choice logChoice, query v1.LogQuery) error {
	task, err := s.chooseFailed(ctx, name, choice)
	if err != nil {
		return err
	}
	if task.State.Ended() {
		s.Err.Prosef("%s ended %s", screen.Strong.On(shortID(task.ID)), wording.Failure(&v1.Failure{At: task.EndedAt, Run: task.Run, Host: task.Host, Message: task.Message}))
	} else {
		s.Err.Prosef("%s is %s on %s", screen.Strong.On(shortID(task.ID)), wording.TaskCondition(task), task.Host)
	}
	streams := []string{"stdout", "stderr"}
	if query.Stream != "" {
		streams = []string{query.Stream}
	}
	query.Sidecar = cmp.Or(query.Sidecar, task.SidecarAtFault)
	var missing []error
	for _, query.Stream = range streams {
		s.Err.Linef("%s", screen.Faint.On("Its "+query.Stream+wording.Labelled(", of the sidecar ", query.Sidecar)+":"))
		// A task whose fetch failed has only stderr.
		if err := s.copyLog(ctx, task.ID, query); client.HasStatus(err, http.StatusNotFound) {
			missing = append(missing, err)
		} else if err != nil {
			return err
		}
	}
	if len(missing) == len(streams) {
		return missing[0]
	}
	return nil
}

// chooseFailed returns a job's failed attempt. For a task, that is itself or, if it is the replacement, the one before it.
func (s *session) chooseFailed(ctx context.Context, name string, choice logChoice) (v1.Task, error) {
	j, task, err := s.jobOrTask(ctx, name)
	if err != nil {
		return task, err
	}
	failure := j.FailedAttempt()
	if task.ID != "" {
		if task, err = s.api.Task(ctx, task.ID); err != nil || task.State.Ended() || task.LastFailure == nil {
			return task, err
		}
		failure = task.LastFailure
	} else if failure == nil || choice != (logChoice{}) {
		return s.latestFailed(ctx, j, choice)
	}
	task, err = s.api.Task(ctx, failure.Task)
	task.Message = cmp.Or(failure.Message, task.Message) // a task that failed a deploy was itself only killed
	return task, err
}

func (s *session) latestFailed(ctx context.Context, j v1.Job, choice logChoice) (v1.Task, error) {
	choice.failed = true
	tasks, err := s.tasksWithOutput(ctx, j, choice, false)
	if err != nil {
		return v1.Task{}, err
	} else if len(tasks) == 0 {
		return v1.Task{}, fmt.Errorf("no such attempt of %s has failed, among those that are kept; `%s` lists them", j.Name, Typed("task list "+j.Name))
	}
	return slices.MaxFunc(tasks, func(a, b v1.Task) int { return a.EndedAt.Compare(b.EndedAt) }), nil
}
