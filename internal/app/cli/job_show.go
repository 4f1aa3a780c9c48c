package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/internal/base/natural"
	"github.com/berth-scheduler/berth/pkg/job"
)

// shownRows bounds the tasks or steps below a description, so that it stays about one screen.
const shownRows = 12

func (a *App) jobShowCommand() *cobra.Command {
	return a.client(&cobra.Command{
		Use:     "show JOB",
		Short:   "Describe a job, and say why it is not running",
		Example: "berth job show web\nberth job show web --json",
	}, func(ctx context.Context, s *session, args []string) error {
		j, err := s.api.Job(ctx, args[0])
		if err != nil || s.JSON {
			return s.emitUnless(err, j)
		}
		query := v1.TaskQuery{Job: j.Name, Run: j.Run, Live: !j.Kind.Finishes()}
		tasks, err := s.api.Tasks(ctx, query)
		if err != nil {
			return err
		}
		s.explainJob(ctx, j)
		s.describeJob(j, tasks)
		if j.Kind == job.Workflow && j.Run > 0 {
			return s.showSteps(ctx, j)
		}
		query.Limit = shownRows
		first, more, err := wording.TroubleFirst(func(q v1.TaskQuery) (v1.List[v1.Task], error) { return s.api.Tasks(ctx, q) }, query)
		s.showSomeTasks(first, more, "--job "+j.Name)
		if err != nil || !j.Spec.HasPersistentVolumes() {
			return err
		}
		return s.showSomeVolumes(ctx, v1.VolumeQuery{Job: j.Name}, j.Name)
	})
}

// explainJob answers "why is it not running?" in its first line.
func (s *session) explainJob(ctx context.Context, j v1.Job) {
	reasons := obstacles(j)
	if way := wayOn(j); way != "" {
		reasons = append(reasons, "its deploy failed and is paused: "+way)
	}
	if way := wayFromCanary(j); way != "" {
		reasons = append(reasons, "its canaries wait: "+way)
	}
	switch j.State {
	case v1.JobStopped:
		reasons = []string{fmt.Sprintf("`%s` starts it", Typed("job start "+j.Name))}
	case v1.JobFailed:
		reasons = append(reasons, fmt.Sprintf("`%s` continues from what failed", Typed("job retry "+j.Name)))
	}
	verb := "is"
	if j.State == v1.JobFailed || j.State == v1.JobFinished {
		verb = "has"
	}
	s.Out.Prosef("%s %s %s (%s)%s.", screen.Strong.On(j.Name), verb, Toned(j.State), JobProgress(j), wording.Labelled("; ", strings.Join(reasons, "; ")))
	if wording.Ailing(j) {
		s.Out.Lines(strings.TrimSpace(s.lastFailure(ctx, j)))
	}
	s.Out.Linef("")
}

func (s *session) describeJob(j v1.Job, tasks v1.List[v1.Task]) {
	fields := s.Out.Table()
	fields.Field("Kind", j.Kind)
	fields.Field("Version", fmt.Sprint(j.Version, wording.Labelled(", updated ", moment(j.UpdatedAt))))
	fields.Field("Image", j.Spec.Image)
	fields.Field("Command", firstLine(j.Spec.Command+strings.Join(pluck(j.Spec.Args, wording.ShellWord), " ")))
	fields.Field("Sidecars", wording.Sidecars(j.Spec))
	fields.Field("Each needs", wording.Needs(j.Spec))
	fields.Field("Tasks", wording.Join("; ", tallyTasks(j.InstanceCounts()), wording.OutOfService(j)))
	if tasks.Next == "" {
		fields.Field("Racks", RackSpread(tasks.Items))
	}
	if j.BelowBudget {
		fields.Field("Budget", screen.Bad.On("too few instances are healthy"))
	}
	if j.Deploy != nil {
		fields.Field("Deploy", Toned(j.Deploy.State).Tone.On(wording.Deploy(j)))
	}
	if j.Run > 0 {
		fields.Field("Run", j.Run)
	}
	fields.Field("Schedule", wording.Join(" ", j.Spec.Schedule, j.Spec.TimeZone))
	fields.Field("Next run", wording.InZone(j.NextRun, j.TimeZone))
	if f := j.FailedAttempt(); f != nil && !wording.Ailing(j) {
		fields.Field("Last failure", fmt.Sprintf("%s; `%s` shows it", wording.Failure(f), Typed("logs --failed "+j.Name)))
	}
	if l := j.Locality; l != nil && l.Placed > 0 {
		fields.Field("Locality", fmt.Sprintf("%.0f%% ran on a preferred host (%d of %d)", 100*l.Share, l.Local, l.Placed))
	}
	fields.Print()
}

func firstLine(script string) string {
	first, rest, more := strings.Cut(strings.TrimSpace(script), "\n")
	if more {
		return fmt.Sprintf("%s … (%s more)", first, wording.Count(1+strings.Count(rest, "\n"), "line"))
	}
	return first
}

// RackSpread counts the running and finished tasks of each rack, as in "r1: 2, r2: 1".
func RackSpread(tasks []v1.Task) string {
	counts := map[string]int{}
	for _, task := range tasks {
		if task.State == v1.TaskRunning || task.State == v1.TaskFinished {
			counts[task.Rack]++
		}
	}
	racks := slices.SortedFunc(maps.Keys(counts), natural.Compare)
	return strings.Join(pluck(racks, func(rack string) string { return fmt.Sprintf("%s: %d", rack, counts[rack]) }), ", ")
}

// showSteps lists a workflow's steps. Of many, it shows those that are at work or have failed.
func (s *session) showSteps(ctx context.Context, j v1.Job) error {
	run, err := s.api.Run(ctx, j.Name, j.Run)
	if err != nil {
		return err
	}
	steps := run.Steps
	if len(steps) > shownRows {
		steps = slices.DeleteFunc(slices.Clone(steps), func(step v1.RunStep) bool {
			return step.State != v1.JobFailed && liveTasks(step.Counts) == 0
		})
		steps = steps[:min(len(steps), shownRows)]
	}
	s.Out.Linef("")
	table := s.Out.Table("STEP", "STATE", "FINISHED", "NEEDS")
	for _, step := range steps {
		table.Row(step.Name, Toned(step.State), fmt.Sprintf("%d/%d", step.Counts.Finished, step.Instances), strings.Join(step.Needs, ", "))
	}
	table.Print()
	if rest := len(run.Steps) - len(steps); rest > 0 {
		s.Out.Linef("and %d more: %s", rest, Typed("job runs "+j.Name+" --limit 1 --json"))
	}
	return nil
}
