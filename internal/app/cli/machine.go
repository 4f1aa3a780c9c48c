package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

func (a *App) agentCommand() *cobra.Command {
	commands := append([]*cobra.Command{a.agentListCommand(), a.agentShowCommand()}, a.machineActionCommands(agents)...)
	command := group("agent", "Look at agents, and take them out of service", "berth agent list\nberth agent decommission agent-3 --wait", commands...)
	command.Aliases = append(command.Aliases, "slave", "slaves")
	command.Long = "Look at agents, and take them out of service. A HOST is a host name or an agent's ID."
	return command
}

func (a *App) rackCommand() *cobra.Command {
	commands := append([]*cobra.Command{a.rackListCommand(), a.rackShowCommand()}, a.machineActionCommands(racks)...)
	return group("rack", "Look at racks, and take them out of service", "berth rack list\nberth rack decommission r2 --dry-run", commands...)
}

func (a *App) agentListCommand() *cobra.Command {
	var query v1.AgentQuery
	var page paging
	command := a.client(&cobra.Command{
		Use: "list", Aliases: []string{"ls"},
		Short:   "List agents",
		Example: "berth agent list\nberth agent list --rack r2 --state dead\nberth agent list --search 777",
	}, func(ctx context.Context, s *session, _ []string) error { return s.listAgents(ctx, query, page) })
	page.addFlags(command)
	a.nameFlag(command, &query.Rack, "RACK", "only the agents in this")
	searchFlag(command, &query.Search)
	choiceFlag(command, &query.State, "state", "only this state", wording.MachineStateNames)
	return command
}

func (s *session) listAgents(ctx context.Context, query v1.AgentQuery, page paging) error {
	var suffix string
	if !s.JSON {
		status, err := s.api.Status(ctx)
		if err != nil {
			return err
		}
		suffix = status.HostSuffix
	}
	return listing[v1.Agent]{
		fetch: func(ctx context.Context, page v1.Page) (v1.List[v1.Agent], error) {
			query.Page = page
			return s.api.Agents(ctx, query)
		},
		headings: []string{"HOST", "RACK", "STATE", "TASKS", "CPUS", "MEM", "NOTE"},
		row: func(a v1.Agent) []any {
			return []any{wording.ShortHost(a.Host, suffix), a.Rack, Toned(a.State), a.Tasks, cpuUse(a.Used, a.Total), memUse(a.Used, a.Total), agentNote(a)}
		},
		none: "No agents.",
	}.show(ctx, s, page)
}

func agentNote(a v1.Agent) string {
	var maintenance, deactivated string
	if a.Maintenance != nil {
		maintenance = "maintenance from " + moment(a.Maintenance.Start)
	}
	if a.Deactivated {
		deactivated = "deactivated in Mesos"
	}
	return wording.Join("; ", wording.Liveness(a), wording.Intent(a.Intent), maintenance, deactivated)
}

func (a *App) rackListCommand() *cobra.Command {
	var query v1.RackQuery
	var page paging
	command := a.client(&cobra.Command{
		Use: "list", Aliases: []string{"ls"},
		Short:   "List racks",
		Example: "berth rack list",
	}, func(ctx context.Context, s *session, _ []string) error {
		return listing[v1.Rack]{
			fetch: func(ctx context.Context, page v1.Page) (v1.List[v1.Rack], error) {
				query.Page = page
				return s.api.Racks(ctx, query)
			},
			headings: []string{"RACK", "STATE", "AGENTS", "TASKS", "CPUS", "MEM", "NOTE"},
			row: func(r v1.Rack) []any {
				active := fmt.Sprintf("%d/%d active", r.Agents.Active, r.Agents.Total)
				return []any{r.ID, Toned(r.State), active, r.Tasks, cpuUse(r.Used, r.Total), memUse(r.Used, r.Total), wording.Intent(r.Intent)}
			},
			none: "No racks.",
		}.show(ctx, s, page)
	})
	page.addFlags(command)
	searchFlag(command, &query.Search)
	choiceFlag(command, &query.State, "state", "only this state", wording.MachineStateNames)
	return command
}

func (a *App) agentShowCommand() *cobra.Command {
	return a.client(&cobra.Command{
		Use:     "show HOST",
		Short:   "Describe an agent, with its tasks",
		Example: "berth agent show agent-3",
	}, func(ctx context.Context, s *session, args []string) error {
		agent, err := s.api.Agent(ctx, args[0])
		if err != nil || s.JSON {
			return s.emitUnless(err, agent)
		}
		s.Out.Linef("%s is %s.\n", screen.Strong.On(agent.Host), Toned(agent.State))
		fields := s.Out.Table()
		fields.Field("ID", agent.ID)
		fields.Field("Address", agent.IP)
		fields.Field("Rack", agent.Rack)
		fields.Field("Attributes", strings.Join(pluck(slices.Sorted(maps.Keys(agent.Attributes)), func(name string) string {
			return name + "=" + strings.Join(agent.Attributes[name], ",")
		}), " "))
		fields.Field("Disks", strings.Join(pluck(agent.Disks, wording.Disk), ", "))
		fields.Field("Note", agentNote(agent))
		machineFields(fields, "agent", agent.Host, ofAgent(agent), agent.Used, agent.Total)
		tasks, err := s.api.Tasks(ctx, v1.TaskQuery{Host: agent.Host, Live: true, Page: v1.Page{Limit: shownRows}})
		s.showSomeTasks(tasks.Items, tasks.Next != "", "--live --host "+wording.ShellWord(agent.Host))
		if err != nil {
			return err
		}
		return s.showSomeVolumes(ctx, v1.VolumeQuery{Host: agent.Host}, "--host "+wording.ShellWord(agent.Host))
	})
}

func (a *App) rackShowCommand() *cobra.Command {
	return a.client(&cobra.Command{
		Use:     "show RACK",
		Short:   "Describe a rack, with its agents",
		Example: "berth rack show r2",
	}, func(ctx context.Context, s *session, args []string) error {
		rack, err := s.api.Rack(ctx, args[0])
		if err != nil || s.JSON {
			return s.emitUnless(err, rack)
		}
		s.Out.Linef("%s is %s.\n", screen.Strong.On(rack.ID), Toned(rack.State))
		fields := s.Out.Table()
		fields.Field("Agents", tallyMachines(rack.Agents))
		fields.Field("Note", wording.Intent(rack.Intent))
		machineFields(fields, "rack", rack.ID, ofRack(rack), rack.Used, rack.Total)
		s.Out.Linef("")
		return s.listAgents(ctx, v1.AgentQuery{Rack: rack.ID}, paging{all: true})
	})
}

// emitUnless prints value as JSON, unless getting it failed.
func (s *session) emitUnless(err error, value any) error {
	if err != nil {
		return err
	}
	return s.emitJSON(value)
}

// machineFields ends and prints the description of an agent or rack.
func machineFields(fields *screen.Table, noun, name string, m machine, used, total v1.Resources) {
	fields.Field("Tasks", m.tasks)
	fields.Field("Used", wording.Resources(used))
	fields.Field("Total", wording.Resources(total))
	if m.intent != nil {
		fields.Field("Since", moment(m.intent.Since))
		fields.Field("Volumes", wording.VolumePolicy(m.intent.Volumes))
		if !m.intent.Deadline.IsZero() {
			fields.Field("Deadline", fmt.Sprintf("%s, then %s", moment(m.intent.Deadline), m.intent.OnDeadline))
		} else if m.drain != nil && m.drain.Remaining > 0 {
			fields.Field("Deadline", fmt.Sprintf("none; `%s` sets one", Typed(noun+" decommission "+wording.ShellWord(name)+" --deadline 30m")))
		}
	}
	if m.drain != nil {
		fields.Field("Drain", wording.Drain(m.drain))
		for _, obstacle := range drainObstacles(m.drain) {
			fields.Field("Waits for", screen.Notice.On(obstacle))
		}
	}
	fields.Print()
}
