package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/internal/app/server"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

func localCommand(app *cli.App) *cobra.Command {
	config := local.Config{Principal: "berth", Racks: 3, Agents: 6}
	var secretFile string
	var check bool
	command := &cobra.Command{
		Use:   "local",
		Short: "Run only the local cluster, for replicas that you start yourself",
		Long: "Run only the local cluster: a stand-in for Mesos on loopback, whose tasks run as you and end with it.\n" +
			"Replicas reach it with --mesos-principal berth and the same secret file.",
		Example: "berth local --secret-file mesos-secret\nberth local --secret-file mesos-secret --check",
		Args:    cli.Operands,
		PreRunE: app.RefuseJSON,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if secretFile == "" {
				return cli.Usagef("--secret-file is missing")
			}
			if !check {
				if err := createSecret(secretFile); err != nil {
					return fmt.Errorf("--secret-file: %w", err)
				}
			}
			if config.Secret, err = server.ReadSecret("secret-file", secretFile); err != nil {
				return err
			}
			if check {
				return checkLocal(command.Context(), app, config)
			}
			if config.AllowPlaintext {
				address, err := net.ResolveTCPAddr("tcp4", config.Listen)
				if err != nil {
					return fmt.Errorf("--listen: %w", err)
				}
				config.Listen = address.String()
			}
			return runLocal(command.Context(), app, config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:5050", "the master's loopback `ADDR`")
	flags.BoolVar(&config.AllowPlaintext, "allow-plaintext", false, "let --listen be another address or name of this machine, as in a container")
	flags.StringVar(&secretFile, "secret-file", "", "the `FILE` with the secret; a missing one gets a random secret")
	flags.StringVar(&config.Dir, "dir", "", "keep sandboxes and agent IDs in this `DIR`")
	flags.BoolVar(&check, "check", false, "only test that the running cluster answers")
	cli.NumberFlag(command, &config.Racks, "racks", 1, maxDevAgents, "how many racks")
	cli.NumberFlag(command, &config.Agents, "agents", 1, maxDevAgents, "how many agents, in all racks together")
	return command
}

// createSecret leaves an existing file alone, since running replicas have read it.
func createSecret(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, rand.Text())
	return errors.Join(err, file.Close())
}

func runLocal(ctx context.Context, app *cli.App, config local.Config) error {
	config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Warn})
	cluster, err := local.Start(config)
	if err != nil {
		return err
	}
	app.Out.Linef("ready: %s at %s", wording.Count(config.Agents, "agent"), cluster.URL())
	<-ctx.Done()
	return cluster.Close()
}

func checkLocal(ctx context.Context, app *cli.App, config local.Config) error {
	master, err := mesos.NewClient(mesos.Config{Masters: []string{"http://" + config.Listen}, Principal: config.Principal, Secret: config.Secret})
	if err != nil {
		return err
	}
	defer master.Close()
	report, err := master.Check(ctx)
	if err == nil {
		app.Out.Linef("%s answers, with %s", report.Master, wording.Count(report.Agents, "agent"))
	}
	return err
}
