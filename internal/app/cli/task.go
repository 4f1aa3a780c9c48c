package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

func (a *App) taskCommand() *cobra.Command {
	command := group("task", "Look at tasks, and kill them", "berth task list --job web", a.taskListCommand(), a.taskShowCommand(), a.taskKillCommand())
	command.Long = "Look at tasks, and kill them. Any start of a task's ID that no other task shares names the task."
	return command
}

func (a *App) taskListCommand() *cobra.Command {
	var query v1.TaskQuery
	var page paging
	command := a.client(&cobra.Command{
		Use: "list [JOB]", Aliases: []string{"ls"},
		Short:   "List tasks",
		Example: "berth task list web\nberth task list --rack r2 --live\nberth task list --state failed --all --json",
	}, func(ctx context.Context, s *session, args []string) error {
		if err := takeJob(&query.Job, args); err != nil {
			return err
		}
		return listing[v1.Task]{
			fetch: func(ctx context.Context, page v1.Page) (v1.List[v1.Task], error) {
				query.Page = page
				return s.api.Tasks(ctx, query)
			},
			headings: taskHeadings, row: s.taskRow, none: "No tasks.",
		}.show(ctx, s, page)
	})
	page.addFlags(command)
	a.nameFlag(command, &query.Job, "JOB", "only the tasks of this")
	a.nameFlag(command, &query.Host, "HOST", "only the tasks on this")
	a.nameFlag(command, &query.Rack, "RACK", "only the tasks in this")
	choiceFlag(command, &query.State, "state", "only this state", "pending launching running killing unreachable finished failed killed lost")
	command.Flags().BoolVar(&query.Live, "live", false, "only tasks that have not ended")
	command.Flags().BoolVar(&query.Troubled, "troubled", false, "only tasks that are not healthy yet or any more, or that failed for good")
	command.Flags().StringVar(&query.Step, "step", "", "only this `STEP` of the job")
	NumberFlag(command, &query.Run, "run", 1, math.MaxInt32, "only this run of the job")
	return command
}

var taskHeadings = []string{"TASK", "STATE", "HOST", "RACK", "PORTS", "AGE", "NOTE"}

func (s *session) taskRow(t v1.Task) []any {
	id := t.ID
	if s.Out.IsTerminal() {
		const longestMessage = 32 // `task show` has the rest
		id, t.Message = shortID(id), screen.Shorten(t.Message, longestMessage)
	}
	if t.State == v1.TaskFinished {
		t.Message = "" // it repeats the state
	}
	health := t.Health
	if t.State != v1.TaskRunning {
		health = ""
	} else if health == "awaited" {
		health = wording.Join(" ", wording.Labelled("sidecar ", t.SidecarAtFault), "not yet healthy")
	} else if health == v1.HealthUnknown {
		health = "health unknown: its agent is unheard"
	}
	if strings.HasSuffix(t.Message, t.Cause) {
		t.Cause = ""
	}
	return []any{id, Toned(t.State), t.Host, t.Rack, joinPorts(t.Ports), age(t.CreatedAt), wording.Join("; ", wording.Labelled("step ", t.Step), health, t.Cause, t.Message)}
}

// shortID keeps a few digits of the random part that ends an ID. What comes before them all but names the task.
func shortID(id string) string {
	const digits = 4
	return id[:min(len(id), strings.LastIndexByte(id, '.')+1+digits)]
}

// showSomeTasks prints a few tasks and, if there are more, the filter of `task list` that gives all.
func (s *session) showSomeTasks(tasks []v1.Task, more bool, filter string) {
	if len(tasks) == 0 {
		return
	}
	s.Out.Linef("")
	table := s.Out.Table(taskHeadings...)
	for _, task := range tasks {
		table.Row(s.taskRow(task)...)
	}
	table.Print()
	if more {
		s.Out.Linef("and more: %s", Typed("task list "+filter))
	}
}

// findTask returns the one task whose ID starts with prefix.
func (s *session) findTask(ctx context.Context, prefix string) (v1.Task, error) {
	if prefix == "" {
		return v1.Task{}, Usagef("TASK is empty")
	}
	const shown = 5
	found, err := s.api.Tasks(ctx, v1.TaskQuery{Prefix: prefix, Page: v1.Page{Limit: shown}})
	switch {
	case err != nil:
		return v1.Task{}, err
	case len(found.Items) == 0:
		return v1.Task{}, &v1.Problem{Status: http.StatusNotFound, Detail: fmt.Sprintf("no task's ID starts with %q", prefix)}
	case len(found.Items) > 1:
		ids := pluck(found.Items, func(t v1.Task) string { return t.ID })
		return v1.Task{}, fmt.Errorf("several tasks' IDs start with %q; type more of one, such as:\n  %s", prefix, strings.Join(ids, "\n  "))
	}
	return found.Items[0], nil
}

func (a *App) taskShowCommand() *cobra.Command {
	return a.client(&cobra.Command{
		Use:     "show TASK",
		Short:   "Describe a task, with what it uses and its timeline",
		Example: "berth task show web.5f2c91d0.0-0-3",
	}, func(ctx context.Context, s *session, args []string) error {
		task, err := s.findTask(ctx, args[0])
		if err == nil {
			task, err = s.api.Task(ctx, task.ID)
		}
		if err != nil || s.JSON {
			return s.emitUnless(err, task)
		}
		s.describeTask(task)
		if task.State != v1.TaskRunning && task.State != v1.TaskKilling {
			return nil
		}
		return s.showUsage(ctx, task.ID)
	})
}

func (s *session) describeTask(t v1.Task) {
	s.Out.Linef("%s is %s.\n", screen.Strong.On(t.ID), Toned(t.State))
	fields := s.Out.Table()
	fields.Field("Job", t.Job+", version "+wording.TaskVersion(t.Version))
	if t.Run > 0 {
		fields.Field("Run", fmt.Sprint(t.Run, wording.Labelled(", step ", t.Step)))
	}
	fields.Field("Instance", fmt.Sprintf("%d, attempt %d", t.Instance, t.Attempt))
	if t.Recovery {
		fields.Field("Recovery", "it replaces a task that failed or was lost")
	}
	fields.Field("Health", Toned(t.Health))
	fields.Field("Host", t.Host+wording.Labelled(" in rack ", t.Rack))
	fields.Field("Agent", t.Agent)
	fields.Field("Ports", joinPorts(t.Ports))
	fields.Field("Resources", wording.Resources(t.Resources))
	fields.Field("Volumes", strings.Join(t.Volumes, ", "))
	fields.Field("Executor", t.Executor)
	fields.Field("Cause", t.Cause)
	fields.Field("Message", t.Message)
	if t.Failed {
		fields.Field("Output", "`"+Typed("logs --failed "+shortID(t.ID))+"`")
	} else if f := t.LastFailure; f != nil {
		fields.Field("Failed before", fmt.Sprintf("%s; `%s` shows that attempt", wording.Failure(f), Typed("logs --failed "+shortID(f.Task))))
	}
	fields.Print()
	if t.Members != nil {
		s.Out.Linef("")
		members := s.Out.Table("PROCESS", "STATE", "HEALTH", "PORTS", "NOTE")
		for _, m := range t.Members {
			members.Row(wording.MemberName(m), Toned(m.State), Toned(m.Health), joinPorts(m.Ports), m.Message)
		}
		members.Print()
	}
	s.Out.Linef("")
	timeline := s.Out.Table("TIME", "WHAT")
	for _, step := range t.Timeline {
		timeline.Row(step.At.Local().Format(time.DateTime+".000"), step.What+wording.Labelled(": ", step.Detail))
	}
	timeline.Print()
}

// showUsage comes last, because the agent takes a second to measure.
func (s *session) showUsage(ctx context.Context, id string) error {
	usage, err := s.api.TaskUsage(ctx, id)
	if client.HasStatus(err, http.StatusNotFound) {
		return nil // the task has left the store since, or the replica is of an earlier release
	} else if err != nil {
		return fmt.Errorf("measuring its use: %w", err)
	}
	s.Out.Linef("")
	fields := s.Out.Table()
	for _, measure := range wording.Usage(usage) {
		fields.Field(measure.Name, measure.Text)
	}
	fields.Field("Note", wording.SharedUsage(usage))
	fields.Print()
	return nil
}

func (a *App) taskKillCommand() *cobra.Command {
	var note v1.Note
	var wait waitOptions
	command := a.client(&cobra.Command{
		Use:     "kill TASK...",
		Short:   "Kill tasks; a service replaces them, and batch work does not",
		Example: "berth task kill web.5f2c91d0.0-0-3 --reason 'stuck' --wait",
	}, func(ctx context.Context, s *session, prefixes []string) error {
		var ids []string
		for _, prefix := range prefixes {
			id, err := s.findKillable(ctx, prefix)
			if err != nil {
				return err
			}
			ids = append(ids, id)
		}
		return s.killTasks(ctx, distinct(ids), note, wait)
	})
	reasonFlag(command, &note)
	wait.addFlags(command, "they have ended")
	return command
}

// findKillable also takes the whole ID of a task that Mesos runs and the store lacks.
func (s *session) findKillable(ctx context.Context, prefix string) (string, error) {
	task, err := s.findTask(ctx, prefix)
	if client.HasStatus(err, http.StatusNotFound) && s.isStray(ctx, prefix) {
		return prefix, nil
	}
	return task.ID, err
}

func (s *session) isStray(ctx context.Context, id string) bool {
	status, _ := s.api.Status(ctx) // without one, no stray is known
	return slices.ContainsFunc(status.Strays, func(stray v1.Stray) bool { return stray.Task == id })
}

func (s *session) killTasks(ctx context.Context, ids []string, note v1.Note, wait waitOptions) (err error) {
	var watchers []watcher
	for _, id := range ids {
		result, failure := s.api.KillTask(ctx, id, note)
		if failure != nil {
			return failure
		}
		s.showOutcome(result.Changed, result.Note, func() { s.say.Linef("%s is being killed", id) })
		err = errors.Join(err, s.emitJSON(result))
		watchers = append(watchers, func(ctx context.Context) (screen.Step, bool, error) {
			task, err := s.api.Task(ctx, id)
			if client.HasStatus(err, http.StatusNotFound) {
				return screen.Step{Summary: id + " is gone"}, true, nil
			}
			return screen.Step{Summary: id + " is " + string(task.State)}, task.State.Ended(), err
		})
	}
	if err != nil || !wait.wanted {
		return err
	}
	return s.wait(ctx, wait, watchers...)
}
