package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

func (a *App) jobCommand() *cobra.Command {
	views := []*cobra.Command{a.jobListCommand(), a.jobShowCommand(), a.jobHistoryCommand(), a.jobRunsCommand()}
	return group("job", "Look at jobs, and act on them", "berth job list\nberth job show web", append(views, a.jobActionCommands()...)...)
}

func (a *App) jobListCommand() *cobra.Command {
	var query v1.JobQuery
	var page paging
	command := a.client(&cobra.Command{
		Use: "list", Aliases: []string{"ls"},
		Short:   "List jobs",
		Example: "berth job list\nberth job list --state failed --prefix team-\nberth job list --below-budget",
	}, func(ctx context.Context, s *session, _ []string) error {
		none := "No job matches."
		if query == (v1.JobQuery{}) {
			none = fmt.Sprintf("No jobs. `%s` creates one.", Typed("run FILE"))
		}
		query.Brief = !s.JSON
		return listing[v1.Job]{
			fetch: func(ctx context.Context, page v1.Page) (v1.List[v1.Job], error) {
				query.Page = page
				return s.api.Jobs(ctx, query)
			},
			headings: []string{"JOB", "KIND", "STATE", "TASKS", "VERSION", "NOTE"},
			row: func(j v1.Job) []any {
				return []any{j.Name, j.Kind, Toned(j.State), JobProgress(j), j.Version, jobNote(j)}
			},
			none: none,
		}.show(ctx, s, page)
	})
	page.addFlags(command)
	command.Flags().StringVar(&query.Prefix, "prefix", "", "only names that start with this `TEXT`")
	searchFlag(command, &query.Search)
	command.Flags().BoolVar(&query.BelowBudget, "below-budget", false, "only services with fewer healthy instances than their budgets allow")
	choiceFlag(command, &query.Kind, "kind", "only this kind", "service system batch workflow")
	choiceFlag(command, &query.State, "state", "only this state", "pending running finished failed stopped suspended")
	return command
}

// JobProgress says how many instances are healthy, or have finished.
func JobProgress(j v1.Job) string {
	done, expected := wording.Progress(j)
	if !j.Kind.Finishes() {
		return fmt.Sprintf("%d/%d healthy", done, expected)
	}
	return fmt.Sprintf("%d/%d finished", done, expected)
}

// jobNote is the one thing most worth knowing about a job.
func jobNote(j v1.Job) screen.Styled {
	switch {
	case wayOn(j) != "" && j.BelowBudget:
		return screen.Bad.On("below its budget, and paused: " + wayOn(j))
	case wayOn(j) != "":
		return screen.Bad.On("paused: " + wayOn(j))
	case j.BelowBudget && len(j.Waiting) > 0:
		return screen.Bad.On("below its budget: " + j.Waiting[0].Reason)
	case j.BelowBudget:
		return screen.Bad.On("below its budget")
	case wayFromCanary(j) != "" && !j.Deploy.PromoteAt.IsZero():
		return screen.Notice.On("canary: promoted in " + wording.Span(time.Until(j.Deploy.PromoteAt)))
	case wayFromCanary(j) != "":
		return screen.Notice.On("canary: waits to be promoted")
	case j.Deploy != nil && j.Deploy.State != v1.Deployed:
		return Toned(j.Deploy.State).Tone.On(wording.Words(j.Deploy.State))
	case len(j.Waiting) > 0 && j.Waiting[0].Tasks > 0:
		return screen.Notice.On(fmt.Sprintf("%d waiting: %s", j.Waiting[0].Tasks, j.Waiting[0].Reason))
	case j.Counts.Unheard > 0:
		return screen.Notice.On(wording.Count(j.Counts.Unheard, "task") + " unheard")
	case !j.NextRun.IsZero():
		return screen.Plain.On("next run in " + wording.Span(time.Until(j.NextRun)))
	}
	return screen.Styled{}
}

func (a *App) jobHistoryCommand() *cobra.Command {
	return a.client(&cobra.Command{
		Use:     "history JOB",
		Short:   "Show a job's versions, and what each changed",
		Example: "berth job history web",
	}, func(ctx context.Context, s *session, args []string) error {
		versions, err := s.api.Versions(ctx, args[0], v1.Page{})
		if err != nil {
			return err
		}
		return s.Emit(versions, func() {
			for _, version := range versions.Items {
				title := fmt.Sprintf("version %d", version.Number)
				if version.Current {
					title += " (current)"
				}
				s.Out.Linef("%s: %s%s, %s", screen.Strong.On(title), version.Origin, wording.Labelled(" by ", version.Actor), moment(version.CreatedAt))
				if version.Failed {
					s.Out.Linef("  %s", screen.Bad.On("its deploy failed"))
				}
				showChanges(s.Out, version.Diff)
			}
		})
	})
}

func (a *App) jobRunsCommand() *cobra.Command {
	var page paging
	command := a.client(&cobra.Command{
		Use:     "runs JOB",
		Short:   "List the runs of a batch job or workflow",
		Example: "berth job runs report",
	}, func(ctx context.Context, s *session, args []string) error {
		return listing[v1.Run]{
			fetch: func(ctx context.Context, page v1.Page) (v1.List[v1.Run], error) {
				return s.api.Runs(ctx, args[0], page)
			},
			headings: []string{"RUN", "STATE", "VERSION", "STARTED", "TOOK", "TASKS"},
			row:      runRow,
			none:     "No runs.",
		}.show(ctx, s, page)
	})
	page.addFlags(command)
	return command
}

func runRow(run v1.Run) []any {
	var started, took string
	if !run.StartedAt.IsZero() {
		started = run.StartedAt.Local().Format(time.DateTime + " MST")
		if !run.EndedAt.IsZero() {
			took = wording.Span(run.EndedAt.Sub(run.StartedAt))
		}
	}
	if run.State == v1.RunFinished {
		run.Message = "" // it repeats the count
	}
	tasks := tallyTasks(run.Counts)
	if run.State == v1.RunSkipped {
		tasks = wording.Skipped(run)
	}
	return []any{run.Number, Toned(run.State), run.Version, started, took, wording.Join("; ", tasks, wording.Queued(run), run.Message)}
}
