package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/api/ui"
	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/pkg/client"
)

func dashboardCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:     "dashboard",
		Short:   "Print a link that signs in to the dashboard",
		Long:    "Print a link to the first address that signs in to the dashboard with your token's rights, for the next hour.",
		Example: "berth dashboard",
		Args:    cli.Operands,
		PreRunE: app.RefuseJSON,
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := app.Connection()
			if err != nil {
				return err
			}
			config.Addrs = config.Addrs[:1]
			api, err := client.New(config)
			if err != nil {
				return err
			}
			defer api.Close()
			// A link that cannot work is better refused here than in the browser.
			if _, err := api.Identity(command.Context()); err != nil {
				return err
			}
			app.Out.Linef("%s", ui.SignInLink(strings.TrimRight(strings.TrimSpace(config.Addrs[0]), "/"), strings.TrimSpace(config.Token)))
			return nil
		},
	}
	app.AddConnectionFlags(command)
	return command
}
