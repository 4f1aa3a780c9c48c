package api

import (
	"context"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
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
		handleVerbs(s, noun, path+"/{name}/", s.actOnAgent)
	}
	handleRead(s, "list-racks", "/v1/racks", "List racks", func(ctx context.Context, v view.View, q *v1.RackQuery) (v1.List[v1.Rack], error) {
		return v.Racks(ctx, *q), nil
	})
	handleRead(s, "get-rack", "/v1/racks/{name}", "Show a rack", func(ctx context.Context, v view.View, in *machineInput) (v1.Rack, error) {
		return v.Rack(ctx, in.Name)
	})
	handleVerbs(s, "rack", "/v1/racks/{name}/", s.actOnRack)
	handleVerbs(s, "machines", "/v1/machines/", func(ctx context.Context, verb v1.MachineVerb, in *machinesActionInput) (v1.MachineResult, error) {
		return s.actOnMachines(ctx, verb, in.Body, in.DryRun)
	})
}

func handleVerbs[I, T any](s *server, noun, path string, act func(context.Context, v1.MachineVerb, *I) (T, error)) {
	for verb, summary := range machineVerbs {
		r := route{id: string(verb) + "-" + noun, pattern: "POST " + path + string(verb), access: operators, summary: summary}
		handle(s, r, func(ctx context.Context, in *I) (*reply[T], error) { return answer(act(ctx, verb, in)) })
	}
}

func (s *server) actOnAgent(ctx context.Context, verb v1.MachineVerb, in *machineActionInput) (v1.AgentResult, error) {
	all, err := s.actOnMachines(ctx, verb, v1.MachineRequest{Agents: []string{in.Name}, MachineOptions: orZero(in.Body)}, in.DryRun)
	return v1.AgentResult{Agent: append(all.Agents, v1.Agent{Host: in.Name, State: v1.Dead})[0], MachineOutcome: all.MachineOutcome}, err
}

func (s *server) actOnRack(ctx context.Context, verb v1.MachineVerb, in *machineActionInput) (v1.RackResult, error) {
	all, err := s.actOnMachines(ctx, verb, v1.MachineRequest{Racks: []string{in.Name}, MachineOptions: orZero(in.Body)}, in.DryRun)
	return v1.RackResult{Rack: append(all.Racks, v1.Rack{ID: in.Name, State: v1.Dead})[0], MachineOutcome: all.MachineOutcome}, err
}

func (s *server) actOnMachines(ctx context.Context, verb v1.MachineVerb, request v1.MachineRequest, dryRun bool) (result v1.MachineResult, err error) {
	request.DryRun = request.DryRun || dryRun
	action, err := machineAction(verb, request)
	if err != nil {
		return result, err
	}
	var v view.View
	if request.DryRun {
		var foreseen scheduler.Answer
		foreseen, v, err = s.preview(ctx, scheduler.Query{Drain: action.Targets})
		result.Preview = view.DrainPreview(foreseen.Drain)
	} else {
		var outcome state.Outcome
		outcome, v, err = s.submit(ctx, &scheduler.Command{Reason: request.Reason, Machine: action})
		result.Changed = outcome.Changed
	}
	if err != nil {
		return result, err
	}
	result.Agents, result.Racks = existing(ctx, request.Agents, v.Agent), existing(ctx, request.Racks, v.Rack)
	return result, nil
}

func existing[T any](ctx context.Context, names []string, find func(context.Context, string) (T, error)) []T {
	items := []T{}
	for _, name := range names {
		if item, err := find(ctx, name); err == nil {
			items = append(items, item)
		}
	}
	return items
}

func machineAction(verb v1.MachineVerb, request v1.MachineRequest) (*scheduler.MachineAction, error) {
	action := &scheduler.MachineAction{
		Verb: scheduler.MachineVerb(verb), KillAtDeadline: request.OnDeadline == v1.KillAtDeadline, Forget: request.ForgetWhenGone,
	}
	for _, name := range request.Agents {
		action.Targets = append(action.Targets, state.Target{Scope: state.HostScope, Name: name})
	}
	for _, name := range request.Racks {
		action.Targets = append(action.Targets, state.Target{Scope: state.RackScope, Name: name})
	}
	var err error
	switch {
	case len(action.Targets) == 0:
		err = badInput("name at least one of agents and racks")
	case verb != v1.Decommission && request.MachineOptions != v1.MachineOptions{Note: request.Note}:
		err = badInput("dry_run, deadline, on_deadline and forget_when_gone are for decommission, not for %s", verb)
	case request.Deadline != "":
		action.Deadline, err = parseWait("deadline", request.Deadline)
	case action.KillAtDeadline:
		err = badInput("on_deadline: kill needs a deadline")
	}
	return action, err
}

func parseWait(field, text string) (time.Duration, error) {
	var d job.Duration
	if err := d.UnmarshalText([]byte(text)); err != nil || d <= 0 || d == job.Forever {
		return 0, badInput("%s: %q is not a time above zero, such as 90s or 2h30m", field, text)
	}
	return time.Duration(d), nil
}
