package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

// completionPatience keeps a shell from hanging on a cluster that is down.
const completionPatience = 2 * time.Second

// completeOperands completes what the command's Use line names at the next position.
func (a *App) completeOperands(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	operands := strings.Fields(command.Use)[1:]
	if len(args) >= len(operands) && !strings.Contains(command.Use, "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	kind := strings.Trim(operands[min(len(args), len(operands)-1)], "[].")
	if kind == "FILE" {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.completer(kind)(command, args, typed)
}

// nameFlag defines a flag that takes a JOB, HOST or RACK.
func (a *App) nameFlag(command *cobra.Command, value *string, kind, usage string) {
	name := strings.ToLower(kind)
	command.Flags().StringVar(value, name, "", usage+" `"+kind+"`")
	_ = command.RegisterFlagCompletionFunc(name, a.completer(kind))
}

func (a *App) completer(kind string) cobra.CompletionFunc {
	return func(command *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
		defer cancel()
		config, _ := a.Connection() // New refuses a config without an address
		api, err := client.New(config)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names := slices.DeleteFunc(namesOf(ctx, api, kind, typed), func(name string) bool {
			return !strings.HasPrefix(name, typed) || slices.Contains(given, name) || screen.Clean(name) != name
		})
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

// namesOf lists one page of names. A shell has nowhere to show an error, so that gives none.
func namesOf(ctx context.Context, api *client.Client, kind, typed string) []string {
	page := v1.Page{Limit: v1.MaxLimit}
	switch kind {
	case "JOB", "JOB|TASK":
		list, _ := api.Jobs(ctx, v1.JobQuery{Prefix: typed, Brief: true})
		return pluck(list.Items, func(j v1.Job) string { return j.Name })
	case "TASK":
		list, _ := api.Tasks(ctx, v1.TaskQuery{Prefix: typed})
		return pluck(list.Items, func(t v1.Task) string { return t.ID })
	case "VOLUME":
		list, _ := api.Volumes(ctx, v1.VolumeQuery{Page: page, Search: typed})
		return pluck(list.Items, func(v v1.Volume) string { return v.ID })
	case "HOST":
		list, _ := api.Agents(ctx, v1.AgentQuery{Page: page})
		return pluck(list.Items, func(a v1.Agent) string { return a.Host })
	case "RACK":
		list, _ := api.Racks(ctx, v1.RackQuery{Page: page})
		return pluck(list.Items, func(r v1.Rack) string { return r.ID })
	}
	return nil
}

func pluck[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}
