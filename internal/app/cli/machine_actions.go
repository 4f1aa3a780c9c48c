package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

// machine is what agents and racks have in common.
type machine struct {
	name   string
	state  v1.MachineState
	tasks  int
	intent *v1.Intent
	drain  *v1.Drain
}

func ofAgent(a v1.Agent) machine { return machine{a.Host, a.State, a.Tasks, a.Intent, a.Drain} }
func ofRack(r v1.Rack) machine   { return machine{r.ID, r.State, r.Tasks, r.Intent, r.Drain} }

func machinesOf(result v1.MachineResult) (machines []machine) {
	for _, agent := range result.Agents {
		machines = append(machines, ofAgent(agent))
	}
	for _, rack := range result.Racks {
		machines = append(machines, ofRack(rack))
	}
	return machines
}

// machineKind is how the commands on agents differ from those on racks.
type machineKind struct {
	noun, operand, sample string
	request               func(names []string) v1.MachineRequest
	// look fetches one machine, and records it as the ith of a result.
	look func(ctx context.Context, api *client.Client, result *v1.MachineResult, i int) (machine, error)
}

var agents = machineKind{
	"agent", "HOST", "agent-3",
	func(names []string) v1.MachineRequest { return v1.MachineRequest{Agents: names} },
	func(ctx context.Context, api *client.Client, result *v1.MachineResult, i int) (machine, error) {
		agent, err := api.Agent(ctx, result.Agents[i].Host)
		if err == nil {
			result.Agents[i] = agent
		}
		return ofAgent(result.Agents[i]), err
	},
}

var racks = machineKind{
	"rack", "RACK", "r2",
	func(names []string) v1.MachineRequest { return v1.MachineRequest{Racks: names} },
	func(ctx context.Context, api *client.Client, result *v1.MachineResult, i int) (machine, error) {
		rack, err := api.Rack(ctx, result.Racks[i].ID)
		if err == nil {
			result.Racks[i] = rack
		}
		return ofRack(result.Racks[i]), err
	},
}

func (a *App) machineActionCommands(kind machineKind) []*cobra.Command {
	commands := []*cobra.Command{
		a.decommissionCommand(kind),
		a.machineAction(kind, v1.Freeze, "Keep the tasks of %ss, and give them no new ones"),
		a.machineAction(kind, v1.Activate, "Put %ss back in service, and cancel any decommission"),
		a.machineAction(kind, v1.Forget, "Remove %ss that Mesos no longer has"),
	}
	if kind.noun == agents.noun {
		commands = slices.Insert(commands, 3, a.machineAction(kind, v1.Gone, "Confirm that lost %ss will not return, so that their tasks are replaced"))
	}
	return commands
}

func (a *App) machineAction(kind machineKind, verb v1.MachineVerb, short string) *cobra.Command {
	var options v1.MachineOptions
	command := a.client(&cobra.Command{
		Use:     fmt.Sprintf("%s %s...", verb, kind.operand),
		Short:   fmt.Sprintf(short, kind.noun),
		Example: fmt.Sprintf("berth %s %s %s --reason 'ticket 4711'", kind.noun, verb, kind.sample),
	}, func(ctx context.Context, s *session, names []string) error {
		result, err := s.actOnMachines(ctx, kind, verb, names, options)
		return s.emitUnless(err, result)
	})
	reasonFlag(command, &options.Note)
	return command
}

var pastTense = map[v1.MachineVerb]string{v1.Decommission: "being decommissioned", v1.Freeze: "frozen", v1.Activate: "activated", v1.Gone: "marked as gone"}

// actOnMachines acts on all of them or on none, and says what has become of each.
func (s *session) actOnMachines(ctx context.Context, kind machineKind, verb v1.MachineVerb, names []string, options v1.MachineOptions) (v1.MachineResult, error) {
	request := kind.request(distinct(names))
	request.MachineOptions = options
	result, err := s.api.MachineAction(ctx, verb, request)
	if err != nil || options.DryRun {
		s.showNote(result.Note)
		return result, err
	}
	s.showOutcome(result.Changed, result.Note, func() {
		if verb == v1.Forget {
			for _, name := range distinct(names) {
				s.say.Linef("%s is forgotten", screen.Strong.On(name))
			}
			return
		}
		for _, m := range machinesOf(result) {
			var done string
			if m.state == v1.Dead || m.state == v1.Unheard { // such a state does not show what the command did
				done = "; it is now " + pastTense[verb]
			}
			s.say.Linef("%s is %s, with %s%s", screen.Strong.On(m.name), Toned(m.state), wording.Count(m.tasks, "task"), done)
		}
	})
	return result, nil
}
