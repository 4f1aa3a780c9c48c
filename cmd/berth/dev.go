package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/app/devcluster/registry"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
)

const (
	devStartPatience = 2 * time.Minute
	maxDevReplicas   = 9
	maxDevAgents     = 100_000
)

func devCommand(app *cli.App) *cobra.Command {
	config := devcluster.Config{Port: 7070, Replicas: 3, Local: local.Config{Racks: 3, Agents: 6}}
	var settings []string
	command := &cobra.Command{
		Use:   "dev [FILE...]",
		Short: "Run a whole cluster on this machine, with the jobs in files",
		Long: "Run etcd, replicas and agents on this machine until Ctrl-C, and submit the jobs in files.\n" +
			"Tasks are real processes that run as you. The other commands find this cluster by themselves.",
		Example: "berth dev examples/web.yaml\nberth dev --dir ./state --racks 5 --agents 1000 --simulate",
		Args:    cli.Operands,
		PreRunE: app.RefuseJSON,
		RunE: func(command *cobra.Command, paths []string) error {
			specs, err := cli.ReadJobs(paths)
			if err != nil {
				return err
			}
			if config.Local.Racks > config.Local.Agents && command.Flags().Changed("racks") {
				return cli.Usagef("%d racks need at least as many --agents", config.Local.Racks)
			}
			config.Token = os.Getenv("BERTH_TOKEN")
			config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, TimeFormat: time.TimeOnly})
			config.Args = func(_ *devcluster.Cluster, _ int, args []string) ([]string, error) {
				for _, setting := range settings {
					args = append(args, "--"+strings.TrimLeft(setting, "-"))
				}
				return args, nil
			}
			return runDev(command.Context(), app, config, specs)
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Dir, "dir", "", "keep the state in this `DIR`, so that it survives a restart")
	cli.NumberFlag(command, &config.Port, "port", 0, math.MaxUint16, "the first replica's port; 0 takes any that are free")
	cli.NumberFlag(command, &config.Replicas, "replicas", 1, maxDevReplicas, "how many replicas")
	cli.NumberFlag(command, &config.Local.Racks, "racks", 1, maxDevAgents, "how many racks")
	cli.NumberFlag(command, &config.Local.Agents, "agents", 1, maxDevAgents, "how many agents, in all racks together")
	flags.BoolVar(&config.Local.Simulate, "simulate", false, "have the agents keep their books, and run nothing")
	flags.StringArrayVar(&settings, "set", nil, "give the replicas a setting of the server, as `NAME=VALUE`")
	return command
}

func runDev(ctx context.Context, app *cli.App, config devcluster.Config, specs []*job.Spec) error {
	ctx, stop := untilAbandoned(ctx)
	defer stop()
	began := time.Now()
	starting, cancel := context.WithTimeout(ctx, devStartPatience)
	defer cancel()
	cluster, err := devcluster.Start(starting, config)
	if err == nil {
		err = errors.Join(serveDev(ctx, &tour{app: app, cluster: cluster, config: config, began: began}, specs), cluster.Close())
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	app.Err.Linef("stopped")
	return nil
}

func serveDev(ctx context.Context, t *tour, specs []*job.Spec) (err error) {
	withdraw, err := registry.Publish(registry.Entry{URLs: t.cluster.URLs(), Token: t.cluster.Token})
	if err != nil {
		return fmt.Errorf("leaving the token where other commands find it: %w", err)
	}
	defer withdraw()
	if t.api, err = t.cluster.Client(); err != nil {
		return err
	}
	defer t.api.Close()
	if err := t.give(ctx, specs); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// untilAbandoned also ends when the terminal closes, or when `go run`, which passes no signal on, has been ended.
func untilAbandoned(ctx context.Context) (context.Context, context.CancelFunc) {
	// A reader that leaves after the ready line must not take the cluster with it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	endings := []os.Signal{syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, cancel := signal.NotifyContext(ctx, endings...)
	if parent := os.Getppid(); cli.UnderGoRun() {
		go func() {
			for ctx.Err() == nil && os.Getppid() == parent {
				time.Sleep(200 * time.Millisecond)
			}
			cancel()
		}()
	}
	return ctx, cancel
}
