package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/internal/app/server"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

func restoreCommand(app *cli.App) *cobra.Command {
	var settings server.EtcdSettings
	flags := settings.Flags()
	var replace bool
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Write a backup into etcd, while all replicas are stopped",
		Long: "Write a backup into etcd, while all replicas are stopped. It reaches etcd by the settings of `berth server`.\n" +
			"The replicas then start paused: `berth status` lists what they would launch and kill, and `berth resume` lets them.",
		Example: "berth restore berth.backup --config /etc/berth/berth.yaml\nberth restore berth.backup --etcd http://127.0.0.1:2379 --replace",
		Args:    cli.Operands,
		RunE: func(command *cobra.Command, args []string) error {
			if err := server.Load(flags, os.Environ()); err != nil {
				return err
			}
			var info store.BackupInfo
			err := app.During("restoring "+args[0], func() (err error) {
				info, err = restore(command.Context(), &settings, args[0], replace)
				return err
			})
			if errors.Is(err, store.ErrNotEmpty) {
				return fmt.Errorf("%w; --replace throws that away", err)
			} else if err != nil {
				return err
			}
			return app.Emit(info, func() {
				app.Out.Linef("Restored %s.", cli.DescribeBackup(info))
				app.Out.Linef("Start the replicas, read `%s`, and then `%s`.", cli.Typed("status"), cli.Typed("resume"))
			})
		},
	}
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&replace, "replace", false, "throw away what the store holds")
	command.Flags().AddFlagSet(flags)
	return command
}

func restore(ctx context.Context, settings *server.EtcdSettings, path string, replace bool) (info store.BackupInfo, err error) {
	file, err := os.Open(path)
	if err != nil {
		return info, err
	}
	defer file.Close()
	config, err := settings.Config()
	if err != nil {
		return info, err
	}
	client, err := etcd.Open(config)
	if err != nil {
		return info, err
	}
	defer client.Close()
	return store.New(client).Restore(ctx, file, replace)
}
