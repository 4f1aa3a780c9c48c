package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

// open opens a file, or standard input for "-".
func open(path string) (io.ReadCloser, error) {
	if path != "-" {
		return os.Open(path)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, Usagef("- is standard input, but nothing is piped in")
	}
	return io.NopCloser(os.Stdin), nil
}

func readFile(path string) ([]byte, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// One byte more than the limit is enough for the parser to refuse an endless input.
	return io.ReadAll(io.LimitReader(file, document.MaxBytes+1))
}

// ReadJobs returns the jobs of all files, or what is wrong with each file.
func ReadJobs(paths []string) ([]*job.Spec, error) {
	var all []*job.Spec
	var faults []error
	sources := map[string]string{}
	for _, path := range paths {
		data, err := readFile(path)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		specs, err := job.Parse(data)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", path, err))
		}
		for _, spec := range specs {
			if earlier, taken := sources[spec.Name]; taken {
				faults = append(faults, fmt.Errorf("%s: job %s is also in %s", path, spec.Name, earlier))
			}
			sources[spec.Name] = path
		}
		all = append(all, specs...)
	}
	return all, errors.Join(faults...)
}

func (a *App) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "validate FILE...",
		Short:   "Check job files, without a cluster",
		Long:    "Check job files, without a cluster. With --json, print the jobs with their defaults filled in.",
		Example: "berth validate jobs/*.yaml",
		Args:    Operands,
		RunE: func(_ *cobra.Command, paths []string) error {
			specs, err := ReadJobs(paths)
			if err != nil {
				return err
			}
			return a.Emit(specs, func() {
				for _, spec := range specs {
					a.Out.Linef("%s (%s) is valid", spec.Name, spec.Kind)
					if doubt := spec.Doubt(); doubt != "" {
						a.Out.Prosef("Note: %s", screen.Notice.On(doubt))
					}
				}
			})
		},
	}
}

func (a *App) runCommand() *cobra.Command {
	var (
		wait   waitOptions
		note   v1.Note
		dryRun bool
		specs  []*job.Spec
	)
	command := a.client(&cobra.Command{
		Use:   "run FILE...",
		Short: "Create or update the jobs in files",
		Long: "Create or update the jobs in YAML or JSON files; - is standard input. Running the same file again changes nothing.\n" +
			"With --wait, the exit status is 1 after a rollback or a failed run. A canary that waits for a person ends the wait, with 0.",
		Example: "berth run web.yaml --dry-run\nberth run web.yaml worker.yaml --wait",
	}, func(ctx context.Context, s *session, _ []string) error {
		if dryRun {
			return s.previewJobs(ctx, specs)
		}
		return s.putJobs(ctx, specs, note, wait)
	})
	// A fault in a file is worth hearing of even where there is no cluster.
	connected := command.RunE
	command.RunE = func(command *cobra.Command, paths []string) (err error) {
		if specs, err = ReadJobs(paths); err != nil {
			return err
		}
		return connected(command, paths)
	}
	wait.addFlags(command, "services are healthy and batch work has ended")
	reasonFlag(command, &note)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show what would change and whether it fits, and change nothing")
	command.MarkFlagsMutuallyExclusive("wait", "dry-run")
	return command
}

func (s *session) putJobs(ctx context.Context, specs []*job.Spec, note v1.Note, wait waitOptions) error {
	if len(specs) > 1 {
		// The cluster's own refusals, such as of a user, then come before the first change.
		if _, err := s.putEach(ctx, specs, client.PutOptions{DryRun: true}, func(v1.JobResult) {}); err != nil {
			return fmt.Errorf("%w; no job was changed", err)
		}
	}
	results, err := s.putEach(ctx, specs, client.PutOptions{Reason: note.Reason}, s.reportPut)
	if err != nil {
		return err
	}
	return s.finishJobs(ctx, wait, working, results)
}

func (s *session) putEach(ctx context.Context, specs []*job.Spec, options client.PutOptions, report func(v1.JobResult)) ([]v1.JobResult, error) {
	results := make([]v1.JobResult, len(specs))
	for i, spec := range specs {
		var err error
		if results[i], err = s.api.PutJob(ctx, spec, options); err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Name, err)
		}
		report(results[i])
	}
	return results, nil
}

func (s *session) reportPut(result v1.JobResult) {
	verb := "unchanged"
	if result.Created {
		verb = "created"
	} else if result.Changed {
		verb = "updated"
	}
	s.say.Linef("%s %s: version %d%s", screen.Strong.On(result.Name), verb, result.Version, wording.Labelled(", next run at ", wording.InZone(result.NextRun, result.TimeZone)))
	s.showNote(result.Note)
	switch {
	case result.StartedRun > 0: // the state may still be that of the run that it replaces
	case result.State == v1.JobStopped:
		s.say.Linef("It is stopped; `%s` starts it.", Typed("job start "+result.Name))
	case result.NextRun.IsZero() && (result.State == v1.JobFinished || result.State == v1.JobFailed):
		s.say.Linef("Its run has %s; `%s` starts another.", result.State, Typed("job trigger "+result.Name))
	}
}

// finishJobs waits for written jobs if that is wanted, and then prints their JSON if that is.
func (s *session) finishJobs(ctx context.Context, wait waitOptions, goal jobGoal, results []v1.JobResult) (err error) {
	if wait.wanted {
		watchers := make([]watcher, len(results))
		for i := range results {
			watchers[i] = s.watchJob(&results[i], goal)
		}
		err = s.wait(ctx, wait, watchers...)
	}
	for _, result := range results {
		err = errors.Join(err, s.emitJSON(result))
	}
	return err
}

func (s *session) previewJobs(ctx context.Context, specs []*job.Spec) error {
	results, err := s.putEach(ctx, specs, client.PutOptions{DryRun: true}, func(v1.JobResult) {})
	for _, result := range results {
		would := "updated"
		if result.Created {
			would = "created"
		}
		err = errors.Join(err, s.Emit(result, func() { s.showPreview(result, would) }))
	}
	return err
}
