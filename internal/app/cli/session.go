package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/internal/app/devcluster/registry"
	"github.com/berth-scheduler/berth/pkg/client"
)

// session is what a client command works with.
type session struct {
	*App
	api *client.Client
	// say takes the lines for people, which make way for JSON.
	say *screen.Screen
}

type action func(ctx context.Context, s *session, args []string) error

// client completes a command that talks to the API.
func (a *App) client(command *cobra.Command, do action) *cobra.Command {
	a.AddConnectionFlags(command)
	command.Args = Operands
	if command.ValidArgsFunction == nil {
		command.ValidArgsFunction = a.completeOperands
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		config, err := a.Connection()
		if err != nil {
			return err
		}
		api, err := client.New(config)
		if err != nil {
			return err
		}
		defer api.Close()
		s := &session{App: a, api: api, say: a.Out}
		if a.JSON {
			s.say = a.Err
		}
		return advise(do(command.Context(), s, args), command)
	}
	return command
}

// AddConnectionFlags gives a command the flags that Connection reads.
func (a *App) AddConnectionFlags(command *cobra.Command) {
	command.Flags().StringVar(&a.addr, "addr", "", "the replicas' `URLS` (default: BERTH_ADDR, or the running dev cluster)")
	command.Flags().StringVar(&a.caFile, "ca", "", "trust the CA in this `FILE` (default: BERTH_CA, or the system's)")
}

// Connection says how to reach the cluster that the user means. A dev cluster's token goes only to that cluster.
func (a *App) Connection() (client.Config, error) {
	config := client.Config{Token: os.Getenv("BERTH_TOKEN"), CAFile: cmp.Or(a.caFile, os.Getenv("BERTH_CA"))}
	if addr := cmp.Or(a.addr, os.Getenv("BERTH_ADDR")); addr != "" {
		config.Addrs = strings.Split(addr, ",")
	}
	if config.Addrs != nil && config.Token != "" {
		return config, nil
	}
	running, err := registry.Running()
	if err != nil {
		return config, fmt.Errorf("looking for a dev cluster: %w", err)
	}
	running = slices.DeleteFunc(running, func(e registry.Entry) bool { return !servesAll(e, config.Addrs) })
	switch {
	case len(running) == 1:
		config.Addrs, config.Token = distinct(append(config.Addrs, running[0].URLs...)), cmp.Or(config.Token, running[0].Token)
		return config, nil
	case config.Addrs != nil:
		return config, errors.New("there is no token for that address: set BERTH_TOKEN")
	case len(running) == 0:
		return config, fmt.Errorf("no cluster is known: set BERTH_ADDR and BERTH_TOKEN, or start one here with `%s`", Typed("dev"))
	}
	choices := make([]string, len(running))
	for i, entry := range running {
		choices[i] = "--addr " + entry.URLs[0]
	}
	slices.Sort(choices)
	return config, fmt.Errorf("%d dev clusters are running: choose one with BERTH_ADDR, or with %s", len(running), strings.Join(choices, " or "))
}

func servesAll(dev registry.Entry, addrs []string) bool {
	return !slices.ContainsFunc(addrs, func(addr string) bool {
		addr = strings.Replace(strings.TrimRight(strings.TrimSpace(addr), "/"), "//localhost:", "//127.0.0.1:", 1)
		return !slices.Contains(dev.URLs, addr)
	})
}

// advise adds what to do next to the errors that any request can meet.
func advise(err error, command *cobra.Command) error {
	var advice string
	switch {
	case errors.Is(err, client.ErrUnavailable):
		advice = fmt.Sprintf("Check BERTH_ADDR, and BERTH_CA for https. While any replica runs, `%s` says what it lacks.", Typed("status"))
	case client.HasStatus(err, http.StatusUnauthorized):
		advice = "Set BERTH_TOKEN to one of this cluster's tokens. With a dev cluster, unset it."
	case client.HasStatus(err, http.StatusNotFound) && !strings.Contains(err.Error(), "`"): // or it has advice of its own
		noun := "job"
		if command.Parent().HasParent() {
			noun = command.Parent().Name()
		}
		advice = fmt.Sprintf("`%s` shows the names.", Typed(noun+" list"))
	default:
		return err
	}
	return fmt.Errorf("%w\n%s", err, advice)
}

// Emit prints value as JSON if that was asked for, and otherwise lets show describe it.
func (a *App) Emit(value any, show func()) error {
	if !a.JSON {
		show()
		return nil
	}
	return a.Out.JSON(value, "  ")
}

// emitJSON prints value if JSON was asked for.
func (a *App) emitJSON(value any) error { return a.Emit(value, func() {}) }

func group(use, short, example string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Example: example, Aliases: []string{use + "s"}}
	command.AddCommand(commands...)
	return command
}
