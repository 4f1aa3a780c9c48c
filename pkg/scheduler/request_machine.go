package scheduler

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/scheduler/apply"
	"github.com/berth-scheduler/berth/pkg/scheduler/machines"
	"github.com/berth-scheduler/berth/pkg/state"
)

// MaxTargets is the most hosts and racks in one command, so that it fits one commit.
const MaxTargets = 500

// Resolve returns the host or rack that a name stands for. A host may be named by an agent's ID, or without the common suffix.
func Resolve(s *state.Reader, target state.Target, hostSuffix string) (state.Target, *Refusal) {
	if target.Scope == state.RackScope {
		if s.Rack(target.Name) == nil {
			return target, refuse(NotFound, "there is no rack %q: `berth rack list` shows them", target.Name)
		}
		return target, nil
	}
	for _, name := range []string{target.Name, target.Name + hostSuffix, target.Name + "." + strings.TrimPrefix(hostSuffix, ".")} {
		host := state.Target{Scope: state.HostScope, Name: name}
		if agent := s.FindAgent(name); agent != nil {
			host.Name = agent.Host
			return host, nil
		}
		if s.Intent(host) != nil {
			return host, nil
		}
	}
	return target, refuse(NotFound, "there is no agent or host %q: `berth agent list` shows them", target.Name)
}

func (r request) targets() ([]state.Target, *Refusal) {
	if n := len(r.Machine.Targets); n == 0 || n > MaxTargets {
		return nil, refuse(BadInput, "name between 1 and %d hosts or racks, not %d", MaxTargets, n)
	}
	var targets []state.Target
	for _, name := range r.Machine.Targets {
		target, refusal := Resolve(r.core.state, name, r.core.config.HostSuffix)
		if refusal != nil {
			return nil, refusal
		}
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets, nil
}

func (r request) actOnMachines() (res result) {
	targets, refusal := r.targets()
	if refusal != nil {
		return result{refusal: refusal}
	}
	for _, target := range targets {
		switch old := r.core.state.Intent(target); r.Machine.Verb {
		case Decommission:
			r.decommission(&res, target, old)
		case Freeze:
			if old == nil || old.Want != state.Freeze {
				r.log(&res, target, "freeze", "keeps its tasks and takes no new ones")
				res.Put(&state.Intent{Target: target, Want: state.Freeze, Actor: r.Actor, Reason: r.Reason, Since: r.core.applier.Now()})
			}
		case Activate:
			if old != nil {
				r.log(&res, target, "activate", "is back in service")
				res.Delete(old)
			}
		case MarkGone:
			if !r.confirmDeath(&res, target) {
				return refused(Conflict, "%s is registered with Mesos, so its tasks may be running: decommission it, or stop its agent first", target)
			}
		case Forget:
			if why := r.core.machines.WhyKept(target); why != "" {
				return refused(Conflict, "%s cannot be forgotten: %s", target, why)
			}
			r.log(&res, target, "forget", "is forgotten")
		default:
			return refused(BadInput, "%q is not something to do to a host or rack", r.Machine.Verb)
		}
	}
	if !apply.Fits(res.Step) {
		return refused(BadInput, "the reason is too long to keep for each of %d hosts or racks: shorten it, or name fewer", len(targets))
	}
	for i := 0; r.Machine.Verb == Forget && i < len(targets); i++ {
		r.core.machines.Forget(targets[i])
	}
	return res
}

func (r request) log(res *result, target state.Target, what, message string) {
	res.Changed = true
	res.Put(machines.Event(target, what, message, r.Actor, r.Reason))
}

// decommission starts a drain. Repeated, it changes only what it names, and starts a failed drain again.
func (r request) decommission(res *result, target state.Target, old *state.Intent) {
	next, now := r.core.machines.NewDrain(target, r.Actor, r.Reason), r.core.applier.Now()
	if old.Drains() {
		*next = *old
	}
	if r.Machine.Deadline > 0 && next.EmptiedAt == 0 {
		next.DeadlineSetAt, next.Deadline, next.KillAtDeadline, next.Expired = now, now.Add(r.Machine.Deadline), r.Machine.KillAtDeadline, false
	}
	if next.Forget = next.Forget || r.Machine.Forget; old == nil || *old != *next {
		r.log(res, target, "decommission", "takes no tasks, and those on it move")
	}
	// Whoever asks again may be about to cut the power, and other frameworks may have come since the last count.
	next.Surveyed = false
	res.Put(next)
}

// confirmDeath marks as gone the agents of a target that Mesos has lost or not heard from, or only those
// that the command names by ID. Their tasks' plans do the rest. It reports whether there is any such agent.
func (r request) confirmDeath(res *result, target state.Target) (found bool) {
	agents := slices.Collect(r.core.state.AgentsOf(target))
	unnamed := func(a *state.Agent) bool {
		return !slices.ContainsFunc(r.Machine.Targets, func(t state.Target) bool { return t.Name == a.ID })
	}
	if named := slices.DeleteFunc(slices.Clone(agents), unnamed); len(named) > 0 {
		agents = named
	}
	for _, agent := range agents {
		found = found || agent.Liveness != state.Alive || agent.Unheard()
		if agent.Liveness == state.Missing || agent.Unheard() {
			gone := *agent
			gone.Liveness, gone.Since, gone.UnheardSince = state.Gone, r.core.applier.Now(), 0
			res.Put(&gone)
			r.log(res, state.Target{Scope: state.HostScope, Name: agent.Host}, "gone", "is confirmed dead as agent "+agent.ID)
		}
	}
	return found
}
