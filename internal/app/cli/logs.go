package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// logChoice narrows a job's tasks to the one whose output is wanted.
type logChoice struct {
	step     string
	run      int
	instance *int // nil for any
	failed   bool
}

func (a *App) logsCommand() *cobra.Command {
	var (
		query          v1.LogQuery
		choice         logChoice
		instance       int
		stderr, failed bool
		command        *cobra.Command
	)
	command = a.client(&cobra.Command{
		Use:   "logs JOB|TASK",
		Short: "Print a task's output",
		Long: "Print a task's output, also after it has ended. For a job, that is the task that started last among its first thousand.\n" +
			"With --failed it is the attempt that failed last: why it ended, its standard output, and then its standard error.\n" +
			"If a sidecar was the cause, that output is the sidecar's.",
		Example: "berth logs web -f\nberth logs web --failed\nberth logs web --sidecar proxy\nberth logs report --step merge --stderr\nberth logs web.5f2c91d0.0-0-3 --tail 50",
		PreRunE: a.RefuseJSON,
	}, func(ctx context.Context, s *session, args []string) error {
		if stderr {
			query.Stream = "stderr"
		}
		if command.Flags().Changed("instance") {
			choice.instance = &instance
		}
		if _, inID := state.CutMember(args[0]); query.Sidecar == "" {
			query.Sidecar = inID
		}
		if failed {
			return s.showFailed(ctx, args[0], choice, query)
		}
		task, err := s.chooseTask(ctx, args[0], choice, query.Follow)
		if err != nil {
			return err
		}
		if err = s.copyLog(ctx, task.ID, query); err == nil && !stderr && task.Failed {
			s.Err.Prosef("This task failed; --failed shows why, with its standard error.")
		}
		return err
	})
	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "keep printing until the task has ended")
	command.Flags().BoolVar(&stderr, "stderr", false, "print its standard error, in place of its standard output")
	command.Flags().BoolVar(&failed, "failed", false, "print both streams of the attempt that failed last, and why it ended")
	command.Flags().StringVar(&query.Sidecar, "sidecar", "", "print the output of the sidecar with this `NAME`, and not of the main process")
	command.MarkFlagsMutuallyExclusive("failed", "follow")
	NumberFlag(command, &query.Tail, "tail", 1, math.MaxInt32, "start so many lines before the end")
	NumberFlag(command, &instance, "instance", 0, job.MaxInstances, "of a job, only this instance")
	NumberFlag(command, &choice.run, "run", 1, math.MaxInt32, "of a job, this run (default: the current one)")
	command.Flags().StringVar(&choice.step, "step", "", "of a workflow, only this `STEP`")
	return command
}

// jobOrTask takes name for a job if there is one, and otherwise for the start of a task's ID. The other result is zero.
func (s *session) jobOrTask(ctx context.Context, name string) (j v1.Job, task v1.Task, err error) {
	j, err = s.api.JobBrief(ctx, name)
	if client.HasStatus(err, http.StatusNotFound) || client.HasStatus(err, http.StatusForbidden) {
		if task, err = s.findTask(ctx, name); client.HasStatus(err, http.StatusNotFound) {
			err = fmt.Errorf("no job is named %q, and %w", name, err)
		}
	}
	return j, task, err
}

func (s *session) chooseTask(ctx context.Context, name string, choice logChoice, follow bool) (v1.Task, error) {
	j, named, err := s.jobOrTask(ctx, name)
	if err != nil || named.ID != "" {
		return named, err
	}
	tasks, err := s.tasksWithOutput(ctx, j, choice, follow)
	if err != nil {
		return v1.Task{}, err
	}
	if len(tasks) == 0 {
		return v1.Task{}, fmt.Errorf("no such task of %s has started; `%s` says why", name, Typed("job show "+name))
	}
	task := slices.MaxFunc(tasks, func(a, b v1.Task) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), a.EndedAt.Compare(b.EndedAt), b.Instance-a.Instance)
	})
	s.Err.Linef("%s", screen.Faint.On(fmt.Sprintf("The output of %s (%s%s):", shortID(task.ID), task.State, wording.Labelled(" on ", task.Host))))
	if j.FailedAttempt() != nil && !task.Failed && wording.Ailing(j) {
		s.Err.Prosef("Another attempt has failed; --failed shows that one.")
	}
	return task, nil
}

// tasksWithOutput returns the matches on the first page that has any, so that a huge job answers as quickly as a small one.
func (s *session) tasksWithOutput(ctx context.Context, j v1.Job, choice logChoice, follow bool) ([]v1.Task, error) {
	query := v1.TaskQuery{Job: j.Name, Run: cmp.Or(choice.run, j.Run), Step: choice.step}
	for {
		page, err := s.api.Tasks(ctx, query)
		tasks := slices.DeleteFunc(page.Items, func(t v1.Task) bool {
			return choice.failed && !t.Failed || choice.instance != nil && t.Instance != *choice.instance || t.Agent == "" && (!follow || t.State.Ended())
		})
		if err != nil || len(tasks) > 0 || page.Next == "" {
			return tasks, err
		}
		query.After, query.Limit = page.Next, v1.MaxLimit
	}
}

func (s *session) copyLog(ctx context.Context, id string, query v1.LogQuery) error {
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(s.api.Logs(ctx, id, query, to)) }()
	err := s.Out.Copy(from)
	if client.HasStatus(err, http.StatusNotFound) || client.HasStatus(err, http.StatusTooEarly) {
		return fmt.Errorf("%w\n`%s` shows what has become of it", err, Typed("task show "+shortID(id)))
	}
	return endOfFollowing(ctx, query.Follow, err)
}

// endOfFollowing takes Ctrl-C as the ordinary end of following something.
func endOfFollowing(ctx context.Context, follow bool, err error) error {
	if follow && errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return err
}
