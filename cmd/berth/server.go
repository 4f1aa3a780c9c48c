package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/internal/app/server"
)

func serverCommand(app *cli.App) *cobra.Command {
	settings := &server.Settings{AdminToken: os.Getenv("BERTH_TOKEN")}
	flags := settings.Flags()
	var check bool
	command := &cobra.Command{
		Use:   "server",
		Short: "Run one replica, against your etcd and Mesos",
		Long: "Run one replica, against your etcd and Mesos. SIGTERM hands over to another replica, and touches no task.\n\n" +
			"A setting such as --etcd-prefix can also be " + server.EnvPrefix + "ETCD_PREFIX in the environment, or etcd_prefix " +
			"in the --config file. The flag wins, then the environment. BERTH_TOKEN is an admin token.",
		Example: "berth server --etcd http://127.0.0.1:2379 --mesos http://127.0.0.1:5050 --tokens-file tokens.yaml\n" +
			"berth server --config /etc/berth/berth.yaml --check",
		Args: cli.Operands,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := server.Load(flags, os.Environ()); err != nil {
				return err
			}
			if check {
				return showFindings(app, server.Check(command.Context(), settings))
			}
			if app.JSON {
				return cli.Usagef("--json goes with --check; logs in JSON are --log-json")
			}
			return server.Run(command.Context(), settings, version())
		},
	}
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&check, "check", false, "test every setting and connection, say what to mend, and exit")
	command.Flags().AddFlagSet(flags)
	return command
}

func showFindings(app *cli.App, findings []server.Finding) error {
	tones := map[server.Verdict]screen.Tone{server.OK: screen.Good, server.Warning: screen.Notice, server.Failed: screen.Bad}
	err := app.Emit(findings, func() {
		table := app.Out.Table()
		for _, finding := range findings {
			table.Row(tones[finding.Verdict].On(string(finding.Verdict)), finding.Subject, finding.Detail)
		}
		table.Print()
	})
	if slices.ContainsFunc(findings, func(f server.Finding) bool { return f.Verdict == server.Failed }) {
		return errors.New("the check failed")
	}
	return err
}
