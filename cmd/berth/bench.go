package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/bench"
	"github.com/berth-scheduler/berth/internal/app/cli"
)

func benchCommand(app *cli.App) *cobra.Command {
	options := bench.Options{Agents: 1000, Racks: 20, Runs: 3, Samples: 100, Submitters: 16}
	var loads, names []string
	var help strings.Builder
	for _, b := range bench.Benchmarks {
		names = append(names, b.Name)
		fmt.Fprintf(&help, "\n  %-11s %s", b.Name, b.Summary)
	}
	command := &cobra.Command{
		Use:   "bench [NAME...]",
		Short: "Measure Berth on throwaway clusters",
		Long: "Measure three replica processes, on real etcd and simulated agents, through the public API.\n" +
			"It never touches a running cluster. Without a name, throughput and latency run.\n" + help.String(),
		Example:   "berth bench\nberth bench throughput --loads 100x100+spread --etcd-delay 5ms",
		ValidArgs: names,
		RunE: func(command *cobra.Command, args []string) error {
			for _, name := range args {
				if !slices.Contains(names, name) {
					return cli.Usagef("there is no benchmark %q: choose from %s", name, strings.Join(names, ", "))
				}
			}
			if options.Racks > options.Agents || options.EtcdDelay < 0 || options.Duration <= 0 {
				return cli.Usagef("--racks must not exceed --agents, --etcd-delay must not be negative, and --duration must be above zero")
			}
			for _, text := range loads {
				load, err := bench.ParseLoad(text)
				if err != nil {
					return cli.Usagef("--loads: %v", err)
				}
				options.Loads = append(options.Loads, load)
			}
			for _, b := range bench.Benchmarks {
				if len(args) == 0 && b.Quick || slices.Contains(args, b.Name) {
					if err := b.Run(command.Context(), options, func(f bench.Figure) { printFigure(app, f) }); err != nil {
						return err
					}
				}
			}
			return nil
		},
	}
	cli.NumberFlag(command, &options.Agents, "agents", 1, 10_000, "simulated agents, of 32 cpus and 128 GiB")
	cli.NumberFlag(command, &options.Racks, "racks", 2, 1000, "racks that they are dealt over")
	cli.NumberFlag(command, &options.Runs, "runs", 1, 100, "runs behind each median")
	cli.NumberFlag(command, &options.Samples, "samples", 1, 10_000, "single tasks behind the latency")
	cli.NumberFlag(command, &options.Submitters, "submitters", 1, 1000, "submissions in flight")
	flags := command.Flags()
	flags.StringSliceVar(&loads, "loads", []string{"1x10000", "100x100", "100x100+spread", "10000x1"}, "throughput's workloads, each `JOBSxTASKS` or JOBSxTASKS+spread")
	flags.DurationVar(&options.EtcdDelay, "etcd-delay", 0, "add this to each round trip to etcd")
	flags.DurationVar(&options.Duration, "duration", 10*time.Minute, "how long churn and crowd last")
	flags.StringVar(&options.ProfileDir, "profile", "", "write profiles of each process into `DIR`")
	return command
}

// printFigure prints one line, so that a long benchmark shows its progress.
func printFigure(app *cli.App, f bench.Figure) {
	if app.JSON {
		line, _ := json.Marshal(f) // a figure is text and finite numbers
		app.Out.Linef("%s", string(line))
		return
	}
	spread := ""
	if f.N > 1 {
		spread = fmt.Sprintf("(median of %d: %s to %s)", f.N, rounded(f.Min), rounded(f.Max))
	}
	app.Out.Linef("%s", strings.TrimSpace(fmt.Sprintf("%-30s %-28s %8s %-11s %s", f.Name, f.Load, rounded(f.Value), f.Unit, spread)))
}

func rounded(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', 1, 64)
}
