package ui

import (
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/machines"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A page offers only the actions that would be accepted, and would change something, as things stand.

func (r *request) jobVerbs(j v1.Job) (verbs []string) {
	stopped := j.State == v1.JobStopped
	for _, offer := range []struct {
		verb   v1.JobVerb
		useful bool
	}{
		{v1.Start, stopped},
		{v1.Retry, j.State == v1.JobFailed && r.canContinue(j, j.Run)},
		{v1.Trigger, true},
		{v1.Scale, j.Spec != nil && len(j.Spec.Inputs) == 0},
		{v1.Restart, j.Instances > 0},
		{v1.Rebalance, j.Instances > 0},
		{v1.Stop, !stopped},
	} {
		if offer.useful && r.allows(j, offer.verb) {
			verbs = append(verbs, string(offer.verb))
		}
	}
	return append(verbs, "delete")
}

// deployVerbs are offered beside a deploy that is under way.
func (r *request) deployVerbs(j v1.Job) (verbs []string) {
	for _, verb := range []v1.JobVerb{v1.Promote, v1.Abort} {
		if j.State != v1.JobStopped && r.allows(j, verb) {
			verbs = append(verbs, string(verb))
		}
	}
	return verbs
}

func (r *request) allows(j v1.Job, verb v1.JobVerb) bool {
	stored := r.view.State
	return scheduler.CheckVerb(&stored.Reader, stored.Job(j.Name), scheduler.JobVerb(verb)) == nil
}

// canContinue reports whether a run has ended early, and still has the tasks from which a retry goes on.
func (r *request) canContinue(j v1.Job, number int) bool {
	run := r.view.State.Run(r.view.State.Job(j.Name).Key, int32(number))
	return run != nil && run.Final == nil && (run.State == state.RunFailed || run.State == state.RunStopped)
}

// machineVerbs is for a host or rack with these agents. It cannot lift or change an intent of another scope.
func (r *request) machineVerbs(scope state.Scope, now v1.MachineState, m machine, records []*state.Agent) (verbs []string) {
	own := m.Intent != nil && m.Intent.Scope == string(scope)
	offer := func(verb string, useful bool) {
		if useful {
			verbs = append(verbs, verb)
		}
	}
	offer("deadline", own && m.Drain != nil && m.Drain.Remaining > 0 && !m.Drain.Failed)
	offer("activate", own)
	offer("freeze", m.Intent == nil)
	offer("volumes", own && m.Drain != nil && !m.Drain.Failed && m.HasVolumes)
	offer("decommission", m.Drain == nil || m.Drain.Failed)
	offer("gone", (now == v1.Dead || now == v1.Unheard) && slices.ContainsFunc(records, func(a *state.Agent) bool {
		return a.Liveness == state.Missing || a.Unheard()
	}))
	offer("forget", now == v1.Dead && !slices.ContainsFunc(records, func(a *state.Agent) bool {
		return machines.WhyAgentKept(&r.view.State.Reader, a) != ""
	}))
	return verbs
}
