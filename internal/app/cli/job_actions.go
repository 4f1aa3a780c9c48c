package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/job"
)

// jobVerb describes a command that writes to one job.
type jobVerb struct {
	use, short, example string
	until               string // what --wait waits for
	goal                jobGoal
	changed, unchanged  string // what is said of the job afterwards
	send                func(ctx context.Context, s *session, args []string, note v1.Note) (v1.JobResult, error)
}

func (a *App) jobActionCommands() []*cobra.Command {
	return []*cobra.Command{
		a.jobScaleCommand(),
		a.jobAction(jobVerb{
			"restart JOB", "Replace a service's tasks, within its budget", "berth job restart web --wait",
			"all are replaced", working, "is restarting", "has nothing to restart", plainly(v1.Restart),
		}),
		a.jobAction(jobVerb{
			"rebalance JOB", "Move a service's tasks until they are spread evenly", "berth job rebalance web --wait",
			"no task is moving", working, "is being rebalanced", "is balanced already", plainly(v1.Rebalance),
		}),
		a.jobRollbackCommand(),
		a.jobAction(jobVerb{
			"stop JOB", "Kill a job's tasks, and keep the job", "berth job stop web --reason 'bad data' --wait",
			"no task is left", stopped, "is stopping", "is stopped already", plainly(v1.Stop),
		}),
		a.jobAction(jobVerb{
			"start JOB", "Start a stopped job", "berth job start web --wait",
			"it is healthy or has ended", working, "is starting", "is not stopped", plainly(v1.Start),
		}),
		a.jobAction(jobVerb{
			"trigger JOB", "Start a run of a batch job or workflow now", "berth job trigger report --wait",
			"the run has ended", working, "is triggered", "started no run", plainly(v1.Trigger),
		}),
		a.jobRetryCommand(),
		a.jobDeleteCommand(),
	}
}

// plainly sends a verb that takes nothing but a reason.
func plainly(verb v1.JobVerb) func(context.Context, *session, []string, v1.Note) (v1.JobResult, error) {
	return func(ctx context.Context, s *session, args []string, note v1.Note) (v1.JobResult, error) {
		return s.api.JobAction(ctx, args[0], verb, note)
	}
}

func (a *App) jobAction(verb jobVerb) *cobra.Command {
	var wait waitOptions
	var note v1.Note
	command := a.client(&cobra.Command{Use: verb.use, Short: verb.short, Example: verb.example},
		func(ctx context.Context, s *session, args []string) error {
			result, err := verb.send(ctx, s, args, note)
			if err != nil {
				return err
			}
			said := verb.unchanged
			if result.Changed {
				said = verb.changed
			}
			facts := fmt.Sprintf("version %d, %s", result.Version, Count(result.Instances, "instance"))
			if result.StartedRun > 0 {
				facts = fmt.Sprintf("run %d", result.StartedRun)
			}
			s.say.Linef("%s %s: %s", screen.Strong.On(result.Name), said, facts)
			return s.finishJobs(ctx, wait, verb.goal, []v1.JobResult{result})
		})
	wait.addFlags(command, verb.until)
	reasonFlag(command, &note)
	return command
}

func (a *App) jobScaleCommand() *cobra.Command {
	var instances int
	command := a.jobAction(jobVerb{
		"scale JOB COUNT", "Change a job's count, and restart nothing", "berth job scale web 12 --wait",
		"that many are healthy", working, "is scaled", "has that count already",
		func(ctx context.Context, s *session, args []string, note v1.Note) (v1.JobResult, error) {
			return s.api.ScaleJob(ctx, args[0], v1.ScaleRequest{Note: note, Instances: instances})
		},
	})
	command.Args = cobra.MatchAll(Operands, func(_ *cobra.Command, args []string) error {
		if err := (bounded{&instances, 0, job.MaxInstances}).Set(args[1]); err != nil {
			return fmt.Errorf("COUNT is %q, but %w", args[1], err)
		}
		return nil
	})
	return command
}

func (a *App) jobRollbackCommand() *cobra.Command {
	var version int
	command := a.jobAction(jobVerb{
		"rollback JOB", "Go back to an earlier version", "berth job rollback web --wait\nberth job rollback web --to 3",
		"it is deployed", working, "is rolling back", "has that spec already",
		func(ctx context.Context, s *session, args []string, note v1.Note) (v1.JobResult, error) {
			return s.api.RollbackJob(ctx, args[0], v1.RollbackRequest{Note: note, Version: version})
		},
	})
	NumberFlag(command, &version, "to", 1, math.MaxInt32, "the version (default: the latest that differs from the current one)")
	return command
}

func (a *App) jobRetryCommand() *cobra.Command {
	var run int
	command := a.jobAction(jobVerb{
		"retry JOB", "Continue a failed run from what failed", "berth job retry report --wait",
		"the run has ended", working, "is retried", "has nothing to retry",
		func(ctx context.Context, s *session, args []string, note v1.Note) (v1.JobResult, error) {
			return s.api.RetryJob(ctx, args[0], v1.RetryRequest{Note: note, Run: run})
		},
	})
	NumberFlag(command, &run, "run", 1, math.MaxInt32, "the run (default: the current one)")
	return command
}

func (a *App) jobDeleteCommand() *cobra.Command {
	var note v1.Note
	command := a.client(&cobra.Command{
		Use: "delete JOB...", Aliases: []string{"rm"},
		Short:   "Remove jobs with their history, and kill their tasks",
		Example: "berth job delete web worker",
	}, func(ctx context.Context, s *session, names []string) (err error) {
		// A misspelt name is found before any job is gone.
		for _, name := range names {
			if _, err := s.api.JobBrief(ctx, name); err != nil {
				return err
			}
		}
		for _, name := range distinct(names) {
			result, failure := s.api.DeleteJob(ctx, name, note)
			if failure != nil {
				return failure
			}
			err = errors.Join(err, s.Emit(result, func() { s.Out.Linef("%s is deleted", screen.Strong.On(name)) }))
		}
		return err
	})
	reasonFlag(command, &note)
	return command
}

// distinct drops repeats, and keeps the order.
func distinct(names []string) (kept []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name], kept = true, append(kept, name)
		}
	}
	return kept
}
