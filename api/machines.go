package api

import (
	"context"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

type machineInput struct {
	Name string `path:"name"`
}

type machineActionInput struct {
	Name   string `path:"name"`
	DryRun bool   `query:"dry_run" doc:"For decommission: change nothing, and say which tasks would move where."`
	Body   *v1.MachineOptions
}

type machinesActionInput struct {
	DryRun bool `query:"dry_run" doc:"For decommission: change nothing, and say which tasks would move where."`
	Body   v1.MachineRequest
}

var machineVerbs = map[v1.MachineVerb]string{
	v1.Decommission: "Move the tasks off, and take no new ones",
	v1.Freeze:       "Keep the tasks, and take no new ones",
	v1.Activate:     "Take tasks again, and cancel a drain",
	v1.Gone:         "Confirm that what was lost will not return",
	v1.Forget:       "Remove what is no longer registered",
}

func (s *server) machineRoutes() {
	for _, noun := range []string{"agent", "slave"} {
		path := "/v1/" + noun + "s"
		handleRead(s, "list-"+noun+"s", path, "List agents by host", func(ctx context.Context, v view.View, q *v1.AgentQuery) (v1.List[v1.Agent], error) {
			return v.Agents(ctx, *q)
		})
		handleRead(s, "get-"+noun, path+"/{name}", "Show an agent, by ID or host", func(ctx context.Context, v view.View, in *machineInput) (v1.Agent, error) {
			return v.Agent(ctx, in.Name)
		})
		handleVerbs(s, noun, path+"/{name}/", actOnAgent)
	}
	handleRead(s, "list-racks", "/v1/racks", "List racks", func(ctx context.Context, v view.View, q *v1.RackQuery) (v1.List[v1.Rack], error) {
		return v.Racks(ctx, *q), nil
	})
	handleRead(s, "get-rack", "/v1/racks/{name}", "Show a rack", func(ctx context.Context, v view.View, in *machineInput) (v1.Rack, error) {
		return v.Rack(ctx, in.Name)
	})
	handleVerbs(s, "rack", "/v1/racks/{name}/", actOnRack)
	handleVerbs(s, "machines", "/v1/machines/", actOnMachines)
}

func handleVerbs[I, T any](s *server, noun, path string, act func(context.Context, caller, v1.MachineVerb, *I) (T, error)) {
	for verb, summary := range machineVerbs {
		r := route{id: string(verb) + "-" + noun, pattern: "POST " + path + string(verb), needs: service.Operate, summary: summary}
		handle(s, r, func(ctx context.Context, c caller, in *I) (*reply[T], error) { return answer(act(ctx, c, verb, in)) })
	}
}

func actOnAgent(ctx context.Context, c caller, verb v1.MachineVerb, in *machineActionInput) (v1.AgentResult, error) {
	all, err := actOnMachines(ctx, c, verb, &machinesActionInput{in.DryRun, v1.MachineRequest{Agents: []string{in.Name}, MachineOptions: orZero(in.Body)}})
	return v1.AgentResult{Agent: append(all.Agents, v1.Agent{Host: in.Name, State: v1.Dead})[0], MachineOutcome: all.MachineOutcome}, err
}

func actOnRack(ctx context.Context, c caller, verb v1.MachineVerb, in *machineActionInput) (v1.RackResult, error) {
	all, err := actOnMachines(ctx, c, verb, &machinesActionInput{in.DryRun, v1.MachineRequest{Racks: []string{in.Name}, MachineOptions: orZero(in.Body)}})
	return v1.RackResult{Rack: append(all.Racks, v1.Rack{ID: in.Name, State: v1.Dead})[0], MachineOutcome: all.MachineOutcome}, err
}

func actOnMachines(ctx context.Context, c caller, verb v1.MachineVerb, in *machinesActionInput) (v1.MachineResult, error) {
	in.Body.DryRun = in.Body.DryRun || in.DryRun
	return c.ActOnMachines(ctx, verb, in.Body, c.key)
}
