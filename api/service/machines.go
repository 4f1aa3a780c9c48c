package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/internal/base/spelling"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxMachines is how many agents, and how many racks, one request may name.
const maxMachines = 500

// ActOnMachines acts on all of the request's agents and racks, or on none. The key is that of a Write.
func (c Caller) ActOnMachines(ctx context.Context, verb v1.MachineVerb, request v1.MachineRequest, key string) (result v1.MachineResult, err error) {
	w := Write{Key: key, Reason: request.Reason}
	action, err := machineAction(verb, request)
	if err = cmp.Or(c.admit(Operate, w), err); err != nil {
		return result, err
	}
	var v view.View
	if request.DryRun {
		var answer scheduler.Answer
		answer, v, err = c.preview(ctx, scheduler.Query{Drain: action.Targets, Volumes: action.Volumes})
		result.Preview = view.DrainPreview(c.withMissingSecrets(v, answer.Drain))
		result.Preview.KillsAtDeadline, result.Note = action.KillAtDeadline, answer.DrainNote
	} else {
		var outcome state.Outcome
		outcome, v, err = c.submit(ctx, w, scheduler.Command{Machine: action})
		result.Changed, result.Note = outcome.Changed, outcome.Note
	}
	if err != nil {
		return v1.MachineResult{}, err
	}
	c.request.Return(ctx, limit.Read)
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
		Verb: scheduler.MachineVerb(verb), IfMatch: request.IfMatch, KillAtDeadline: request.OnDeadline == v1.KillAtDeadline, Forget: request.ForgetWhenGone,
		Volumes: state.VolumePolicy(request.Volumes),
	}
	for _, name := range request.Agents {
		action.Targets = append(action.Targets, state.Target{Scope: state.HostScope, Name: name})
	}
	for _, name := range request.Racks {
		action.Targets = append(action.Targets, state.Target{Scope: state.RackScope, Name: name})
	}
	err := cmp.Or(checkNames("agents", request.Agents...), checkNames("racks", request.Racks...), checkNames("deadline", request.Deadline), checkNames("if_match", request.IfMatch), checkNames("action", string(verb)))
	switch {
	case err != nil:
	case len(action.Targets) == 0:
		err = failure.BadInput.Errorf("name at least one of agents and racks")
	case max(len(request.Agents), len(request.Racks)) > maxMachines:
		err = failure.BadInput.Errorf("name at most %d agents and %[1]d racks", maxMachines)
	case request.OnDeadline != "" && request.OnDeadline != v1.FailAtDeadline && !action.KillAtDeadline:
		err = failure.BadInput.Errorf("on_deadline: %.80q is neither fail nor kill", request.OnDeadline)
	case !slices.Contains([]v1.VolumePolicy{"", v1.WaitForVolumes, v1.StopInPlace, v1.AbandonVolumes}, request.Volumes):
		err = failure.BadInput.Errorf("volumes: %.80q is not one of wait, stop, abandon", request.Volumes)
	case verb != v1.Decommission && request.MachineOptions != v1.MachineOptions{Note: request.Note, IfMatch: request.IfMatch}:
		err = failure.BadInput.Errorf("dry_run, deadline, on_deadline, volumes and forget_when_gone are for decommission, not for %s", verb)
	case request.Deadline != "":
		action.Deadline, err = parseWait("deadline", request.Deadline)
	case action.KillAtDeadline:
		err = failure.BadInput.Errorf("on_deadline: kill needs a deadline")
	}
	return action, err
}

func parseWait(field, text string) (time.Duration, error) {
	var d job.Duration
	if err := spelling.CheckMonths(text); err != nil {
		return 0, failure.BadInput.Errorf("%s: %v", field, err)
	}
	if err := d.UnmarshalText([]byte(text)); err != nil || d <= 0 || d == job.Forever {
		return 0, failure.BadInput.Errorf("%s: %.80q is not a time above zero, such as 90s or 2h30m", field, text)
	}
	return time.Duration(d), nil
}
