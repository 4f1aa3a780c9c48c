package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/api/ui"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/app/devcluster/registry"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

const (
	// tourPatience is how long the first jobs may take to start before they are shown as they are.
	tourPatience = 5 * time.Second
	tourPoll     = 50 * time.Millisecond
	tourJobs     = 20
)

// tour is what `berth dev` shows of a cluster that has just started.
type tour struct {
	app     *cli.App
	cluster *devcluster.Cluster
	config  devcluster.Config
	api     *client.Client
	began   time.Time
}

// give submits the jobs before it says "ready", so that whoever waits for that line finds them.
func (t *tour) give(ctx context.Context, specs []*job.Spec) error {
	var notes []string
	for _, spec := range specs {
		result, err := t.api.PutJob(ctx, spec, client.PutOptions{})
		if err != nil {
			return fmt.Errorf("%s: %w", spec.Name, err)
		}
		if result.Changed && !result.Created {
			notes = append(notes, fmt.Sprintf("%s differed from its file, and is updated%s", spec.Name, wording.Labelled(": ", result.Note)))
		}
	}
	t.announce()
	for _, note := range notes {
		t.app.Out.Prosef("Note: %s", screen.Notice.On(note))
	}
	jobs := t.awaitJobs(ctx)
	if ctx.Err() == nil {
		t.showJobs(ctx, jobs)
		t.suggest(jobs)
	}
	return nil
}

func (t *tour) announce() {
	out, agents := t.app.Out, t.config.Local
	noun := "agent"
	if agents.Simulate {
		noun = "simulated agent"
	}
	// The line is plain, because scripts wait for it.
	out.Linef("ready in %v: %s, %s in %s", time.Since(t.began).Round(10*time.Millisecond),
		wording.Count(t.config.Replicas, "replica"), wording.Count(agents.Agents, noun), wording.Count(min(agents.Racks, agents.Agents), "rack"))
	out.Linef("")
	// These lines are not a table, which would wrap what must be copied whole.
	out.Linef("Dashboard  %s", ui.SignInLink(t.cluster.Replicas[0].URL, t.cluster.Token))
	out.Linef("API        %s", strings.Join(t.cluster.URLs(), ","))
	out.Linef("Files      %s (the token, logs and sandboxes)", t.cluster.Dir)
}

// awaitJobs returns the first jobs once they have started, or as they are when patience ends.
// The tour is a courtesy, so a cluster that does not answer only shortens it.
func (t *tour) awaitJobs(ctx context.Context) (jobs []v1.Job) {
	starting := func(j v1.Job) bool {
		return j.Counts.Launching > 0 || j.Counts.Pending > 0 && j.Counts.Running == 0 ||
			!j.Kind.Finishes() && j.State != v1.JobStopped && j.InstanceCounts().Healthy < j.Instances
	}
	for deadline := time.Now().Add(tourPatience); time.Now().Before(deadline); time.Sleep(tourPoll) {
		list, err := t.api.Jobs(ctx, v1.JobQuery{Brief: true, Page: v1.Page{Limit: tourJobs}})
		if jobs = list.Items; err != nil || !slices.ContainsFunc(jobs, starting) {
			break
		}
	}
	return jobs
}

func (t *tour) showJobs(ctx context.Context, jobs []v1.Job) {
	if len(jobs) == 0 {
		return
	}
	t.app.Out.Linef("")
	table := t.app.Out.Table("JOB", "KIND", "STATE", "TASKS", "WHERE")
	for _, j := range jobs {
		var where []string
		tasks, err := t.api.Tasks(ctx, v1.TaskQuery{Job: j.Name, Live: !j.Kind.Finishes()})
		if spread := cli.RackSpread(tasks.Items); err == nil && tasks.Next == "" && spread != "" {
			where = append(where, spread)
		}
		if len(j.Waiting) > 0 {
			where = append(where, j.Waiting[0].Detail)
		}
		table.Row(j.Name, j.Kind, cli.Toned(j.State), cli.JobProgress(j), strings.Join(where, "; "))
	}
	table.Print()
}

func (t *tour) suggest(jobs []v1.Job) {
	var commands, purposes []string
	width := 0
	try := func(arguments, purpose string) {
		command := t.typed(arguments)
		commands, purposes, width = append(commands, command), append(purposes, purpose), max(width, len(command))
	}
	try("status", "the cluster at a glance")
	if len(jobs) == 0 {
		try("run --help", "how to run a job")
	} else {
		serving := slices.IndexFunc(jobs, func(j v1.Job) bool { return !j.Kind.Finishes() && j.State == v1.JobRunning })
		try("job show "+jobs[max(serving, 0)].Name, "where it runs, or why not")
	}
	if min(t.config.Local.Racks, t.config.Local.Agents) > 1 {
		try("rack decommission r1 --wait", "empty a rack, with no outage")
		try("rack activate r1", "bring it back")
	}
	if t.config.Replicas > 1 {
		try("leader resign", "fail over; no task notices")
	}
	out := t.app.Out
	out.Linef("\nTry, in another terminal:")
	for i, command := range commands {
		out.Linef("  %-*s  %s", width, command, screen.Faint.On("# "+purposes[i]))
	}
	out.Linef("\nCtrl-C stops everything.")
}

// typed names this cluster in a command wherever the command would not find it by itself.
func (t *tour) typed(arguments string) string {
	if running, _ := registry.Running(); len(running) > 1 || os.Getenv("BERTH_ADDR") != "" {
		arguments += " --addr " + t.cluster.Replicas[0].URL
	}
	return cli.Typed(arguments)
}
