package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

// jobVerb describes a command that writes to one job.
type jobVerb struct {
	verb           v1.JobVerb
	operands       string // after JOB
	short, example string
	until          string  // what --wait waits for
	goal           jobGoal // by default, working
	changed        string  // what is said of the job afterwards
	would          string  // what a dry run says that it would be
	// send is for a verb that takes more than a reason.
	send func(ctx context.Context, api *client.Client, name string, note v1.Note, dryRun bool) (v1.JobResult, error)
}

func (a *App) jobActionCommands() []*cobra.Command {
	return []*cobra.Command{
		a.jobScaleCommand(),
		a.jobAction(jobVerb{
			verb: v1.Restart, short: "Replace a service's tasks, within its budget", example: "berth job restart web --wait",
			until: "all are replaced", changed: "is restarting", would: "restarted",
		}),
		a.jobAction(jobVerb{
			verb: v1.Rebalance, short: "Move a service's tasks until they are spread evenly",
			example: "berth job rebalance web --dry-run\nberth job rebalance web --wait",
			until:   "no task is moving", goal: rebalanced, changed: "is being rebalanced", would: "rebalanced",
		}),
		a.jobRollbackCommand(),
		a.jobAction(jobVerb{
			verb: v1.Promote, short: "Let the other instances follow a deploy's canaries", example: "berth job promote web --wait",
			until: "it is deployed", changed: "is promoted", would: "promoted",
		}),
		a.jobAction(jobVerb{
			verb: v1.Abort, short: "Give up an unfinished deploy, and return to the version before it", example: "berth job abort web --reason 'slow queries' --wait",
			until: "that version is back", changed: "is rolling back", would: "rolled back",
		}),
		a.jobAction(jobVerb{
			verb: v1.Stop, short: "Kill a job's tasks, and keep the job", example: "berth job stop web --reason 'bad data' --wait",
			until: "no task is left", goal: stopped, changed: "is stopping",
		}),
		a.jobAction(jobVerb{
			verb: v1.Start, short: "Start a stopped job", example: "berth job start web --wait",
			until: "it is healthy or has ended", changed: "is starting",
		}),
		a.jobAction(jobVerb{
			verb: v1.Trigger, short: "Start a run of a batch job or workflow now", example: "berth job trigger report --wait",
			until: "the run has ended", changed: "is triggered",
		}),
		a.jobRetryCommand(),
		a.jobDeleteCommand(),
	}
}

func (v jobVerb) request(ctx context.Context, api *client.Client, name string, note v1.Note, dryRun bool) (v1.JobResult, error) {
	switch {
	case v.send != nil:
		return v.send(ctx, api, name, note, dryRun)
	case dryRun:
		return api.PreviewJobAction(ctx, name, v.verb)
	}
	return api.JobAction(ctx, name, v.verb, note)
}

func (a *App) jobAction(verb jobVerb) *cobra.Command {
	var wait waitOptions
	var note v1.Note
	var dryRun bool
	if verb.goal == nil {
		verb.goal = working
	}
	command := a.client(&cobra.Command{Use: wording.Join(" ", string(verb.verb), "JOB", verb.operands), Short: verb.short, Example: verb.example},
		func(ctx context.Context, s *session, args []string) error {
			result, err := verb.request(ctx, s.api, args[0], note, dryRun)
			if err != nil {
				return err
			} else if dryRun {
				return s.Emit(result, func() { s.showPreview(result, verb.would) })
			}
			facts := fmt.Sprintf("version %d, %s", result.Version, wording.Count(result.Instances, "instance"))
			if result.StartedRun > 0 {
				facts = fmt.Sprintf("run %d", result.StartedRun)
			}
			s.showOutcome(result.Changed, result.Note, func() { s.say.Linef("%s %s: %s", screen.Strong.On(result.Name), verb.changed, facts) })
			return s.finishJobs(ctx, wait, verb.goal, []v1.JobResult{result})
		})
	wait.addFlags(command, verb.until)
	reasonFlag(command, &note)
	if verb.verb.HasDryRun() {
		command.Flags().BoolVar(&dryRun, "dry-run", false, "show what would happen and whether it fits, and change nothing")
		command.MarkFlagsMutuallyExclusive("wait", "dry-run")
	}
	return command
}

func (a *App) jobScaleCommand() *cobra.Command {
	var request v1.ScaleRequest
	command := a.jobAction(jobVerb{
		verb: v1.Scale, operands: "COUNT", short: "Set a job's count, or change it by +N or -N, and restart nothing",
		example: "berth job scale web 12 --wait\nberth job scale web +2\nberth job scale web -2 --dry-run",
		until:   "that many are healthy", changed: "is scaled", would: "scaled",
		send: func(ctx context.Context, api *client.Client, name string, note v1.Note, dryRun bool) (v1.JobResult, error) {
			if request.Note = note; dryRun {
				return api.PreviewScaleJob(ctx, name, request)
			}
			return api.ScaleJob(ctx, name, request)
		},
	})
	command.Annotations = map[string]string{takesNegatives: ""}
	command.Args = cobra.MatchAll(Operands, func(_ *cobra.Command, args []string) (err error) {
		if request, err = v1.ParseScale(args[1]); err != nil {
			return fmt.Errorf("COUNT: %w", err)
		}
		return nil
	})
	return command
}

func (a *App) jobRollbackCommand() *cobra.Command {
	var version int
	command := a.jobAction(jobVerb{
		verb: v1.Rollback, short: "Go back to an earlier version", example: "berth job rollback web --wait\nberth job rollback web --to 3 --dry-run",
		until: "it is deployed", changed: "is rolling back", would: "rolled back",
		send: func(ctx context.Context, api *client.Client, name string, note v1.Note, dryRun bool) (v1.JobResult, error) {
			if dryRun {
				return api.PreviewRollback(ctx, name, version)
			}
			return api.RollbackJob(ctx, name, v1.RollbackRequest{Note: note, Version: version})
		},
	})
	NumberFlag(command, &version, "to", 1, math.MaxInt32, "the version (default: the latest that differs from the current one, unless its deploy failed)")
	return command
}

func (a *App) jobRetryCommand() *cobra.Command {
	var request v1.RetryRequest
	command := a.jobAction(jobVerb{
		verb: v1.Retry, short: "Continue a failed run from what failed", example: "berth job retry report --wait\nberth job retry report --latest",
		until: "the run has ended", changed: "is retried",
		send: func(ctx context.Context, api *client.Client, name string, note v1.Note, _ bool) (v1.JobResult, error) {
			request.Note = note
			return api.RetryJob(ctx, name, request)
		},
	})
	NumberFlag(command, &request.Run, "run", 1, math.MaxInt32, "the run (default: the current one)")
	command.Flags().BoolVar(&request.Latest, "latest", false, "go on with the job's current version, and not with the run's")
	return command
}

func (a *App) jobDeleteCommand() *cobra.Command {
	var note v1.Note
	command := a.client(&cobra.Command{
		Use: "delete JOB...", Aliases: []string{"rm"},
		Short:   "Remove jobs with their history, and kill their tasks; volumes are kept",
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
			s.showNote(result.Note)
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
