package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/internal/app/drill"
	"github.com/berth-scheduler/berth/pkg/client"
)

// drillRun is one run of `berth drill`.
type drillRun struct {
	app                  *cli.App
	view                 drillView
	config               drill.Config
	report               string
	live, yes            bool
	repeat, stored, soak int
}

func drillCommand(app *cli.App) *cobra.Command {
	d := &drillRun{app: app, stored: 100}
	command := &cobra.Command{
		Use:   "drill [NAME...]",
		Short: "Break a cluster on purpose, and check that it keeps its promises",
		Long: "Build a throwaway cluster on this machine, break it under load, and judge each promise.\n" +
			"Only --live touches your own cluster. The drills:\n",
		Example: "berth drill\nberth drill leader-crash leader-freeze --report drill.html\nberth drill --repeat 20 --stored 100000\nberth drill --live handover",
		Args:    cli.Operands,
		RunE:    d.run,
	}
	for _, each := range drill.All() {
		command.Long += fmt.Sprintf("\n  %-23s%s", each.Name, each.Description)
		command.ValidArgs = append(command.ValidArgs, each.Name)
	}
	flags := command.Flags()
	flags.StringVar(&d.report, "report", "", "write the report to this `FILE`, which ends in .html or .json")
	flags.BoolVar(&d.live, "live", false, "drill your own cluster: handover (the default) or leader-crash")
	flags.BoolVar(&d.yes, "yes", false, "with --live, do not ask")
	app.AddConnectionFlags(command)
	cli.NumberFlag(command, &d.repeat, "repeat", 1, 10_000, "measure the takeover this many times for each leader fault, and print medians")
	cli.NumberFlag(command, &d.stored, "stored", 0, 1_000_000, fmt.Sprintf("with --repeat, run this many tasks first; above %d they are simulated", drill.MostRealTasks))
	cli.NumberFlag(command, &d.soak, "soak", 1, 100_000, "lose the leader this many times under load, and print memory and etcd's size")
	flags.StringArrayVar(&d.config.Settings, "set", nil, "give the throwaway replicas a setting of the server, as `NAME=VALUE`")
	return command
}

func (d *drillRun) run(command *cobra.Command, names []string) error {
	drills, err := d.choose(command, names)
	if err != nil {
		return err
	}
	if err := d.checkReportPath(); err != nil {
		return err
	}
	if d.view.Screen = d.app.Out; d.app.JSON {
		d.view.Screen = d.app.Err
	}
	ctx, stop := untilAbandoned(command.Context())
	defer stop()
	report, err := d.conduct(ctx, drills)
	if ctx.Err() != nil && !d.live {
		return errors.New("interrupted; the throwaway cluster is removed")
	} else if err != nil {
		return err
	}
	report.Version = version()
	d.view.summary(report)
	if err := errors.Join(d.app.Emit(report, func() {}), d.save(report)); err != nil {
		return err
	}
	if !report.Passed {
		return errors.New("the drill failed")
	}
	return nil
}

// choose checks that the flags go together, and returns the drills that they and the names stand for.
func (d *drillRun) choose(command *cobra.Command, names []string) ([]drill.Drill, error) {
	given := command.Flags().Changed
	for _, pair := range [][2]string{{"stored", "repeat"}, {"yes", "live"}, {"addr", "live"}, {"ca", "live"}} {
		if given(pair[0]) && !given(pair[1]) {
			return nil, cli.Usagef("--%s goes with --%s", pair[0], pair[1])
		}
	}
	for _, pair := range [][2]string{{"live", "repeat"}, {"live", "soak"}, {"live", "set"}, {"repeat", "soak"}} {
		if given(pair[0]) && given(pair[1]) {
			return nil, cli.Usagef("--%s and --%s do not go together", pair[0], pair[1])
		}
	}
	// These could lead the throwaway replicas into a real cluster.
	if i := slices.IndexFunc(d.config.Settings, regexp.MustCompile(`^-*(etcd|mesos|config)`).MatchString); i >= 0 {
		return nil, cli.Usagef("--set %s: a drill has its own etcd and Mesos", d.config.Settings[i])
	}
	from := drill.All()
	switch {
	case d.soak > 0 && len(names) > 0:
		return nil, cli.Usagef("--soak mixes its own faults, and takes no NAME")
	case d.live && len(names) > 1:
		return nil, cli.Usagef("--live takes one NAME at most")
	case d.live:
		from = drill.LiveDrills()
	case d.repeat > 0:
		from = drill.Measurable()
	}
	drills, err := drill.Select(from, names)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	return drills, nil
}

func (d *drillRun) conduct(ctx context.Context, drills []drill.Drill) (*drill.Report, error) {
	if d.live {
		return d.conductLive(ctx, drills[0])
	}
	d.view.Linef("%s", screen.Faint.On("Starting a throwaway cluster on this machine."))
	switch {
	case d.repeat > 0:
		return drill.Measure(ctx, d.config, drills, d.repeat, d.stored, d.view.measurement)
	case d.soak > 0:
		return drill.Soak(ctx, d.config, d.soak, d.view.sample)
	}
	return drill.Run(ctx, d.config, drills, d.view.result)
}

func (d *drillRun) conductLive(ctx context.Context, chosen drill.Drill) (*drill.Report, error) {
	config, err := d.app.Connection()
	if err != nil {
		return nil, err
	}
	api, err := client.New(config)
	if err != nil {
		return nil, err
	}
	defer api.Close()
	target, err := drill.Inspect(ctx, api)
	if err != nil {
		return nil, err
	}
	d.view.target(target, chosen)
	if err := d.confirm(ctx); err != nil {
		return nil, err
	}
	report, err := drill.Live(ctx, api, chosen)
	if err == nil {
		d.view.result(report.Drills[0])
	}
	return report, err
}

func (d *drillRun) confirm(ctx context.Context) error {
	if d.yes {
		return nil
	}
	return d.app.Confirm(ctx)
}

func (d *drillRun) reportFormat() string { return strings.ToLower(filepath.Ext(d.report)) }

// checkReportPath finds out before the drill that its report could not be written.
func (d *drillRun) checkReportPath() error {
	if d.report == "" {
		return nil
	}
	if format := d.reportFormat(); format != ".html" && format != ".json" {
		return cli.Usagef("the name of the --report must end in .html or .json")
	}
	_, absent := os.Lstat(d.report)
	file, err := os.OpenFile(d.report, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	if file.Close(); absent != nil {
		return os.Remove(d.report)
	}
	return nil
}

func (d *drillRun) save(report *drill.Report) (err error) {
	var text bytes.Buffer
	switch d.reportFormat() {
	case ".html":
		err = report.WriteHTML(&text)
	case ".json":
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return os.WriteFile(d.report, text.Bytes(), 0o666)
}
