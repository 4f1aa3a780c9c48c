package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/pkg/job"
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
		if r.Machine.IfMatch != "" && r.Machine.IfMatch != MachineTag(r.core.state, target) {
			return nil, refuse(Stale, "what is wanted of %s has changed since you looked: it is now %s", target, describeIntent(r.governing(target)))
		}
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets, nil
}

// maxRemarks bounds the hosts and racks that a command's note speaks of, since the note is stored in its receipt.
const maxRemarks = 5

// governing returns the intent that keeps tasks off a host or rack, or nil.
func (r request) governing(target state.Target) *state.Intent {
	if agent := r.core.state.FindAgent(target.Name); target.Scope == state.HostScope && agent != nil {
		return r.core.state.Governing(agent.Host, agent.Rack)
	}
	return r.core.state.Intent(target)
}

func describeIntent(i *state.Intent) string {
	switch {
	case i == nil:
		return "in service"
	case i.Target.Scope == state.MaintenanceScope:
		return "drained for a maintenance window in Mesos"
	}
	return strings.TrimSuffix(fmt.Sprintf("under the %s of %s by %s", i.Want, i.Target, i.Actor), " by ")
}

func (r request) actOnMachines() (res result) {
	targets, refusal := r.targets()
	if refusal != nil {
		return result{refusal: refusal}
	}
	var remarks []string
	for _, target := range targets {
		remark, refusal := r.actOnMachine(&res, target)
		if refusal != nil {
			return result{refusal: refusal}
		} else if remark != "" {
			remarks = append(remarks, remark)
		}
	}
	if len(remarks) > maxRemarks {
		remarks = append(remarks[:maxRemarks], fmt.Sprintf("and %d more such remarks", len(remarks)-maxRemarks))
	}
	if res.Note = strings.Join(remarks, "; "); r.Machine.Volumes != "" && !apply.Fits(res.Step) {
		return refused(BadInput, "that is more hosts, racks and volumes than one command can change: name fewer hosts at a time")
	} else if !apply.Fits(res.Step) {
		return refused(BadInput, "the reason is too long to keep for each of %d hosts or racks: shorten it, or name fewer", len(targets))
	}
	for i := 0; r.Machine.Verb == Forget && i < len(targets); i++ {
		if r.supersededOf(targets[i]) == nil {
			r.core.machines.Forget(targets[i])
		}
	}
	return res
}

// actOnMachine adds one target's changes to a result. Its remark says why there are none, or what else they do or leave undone.
func (r request) actOnMachine(res *result, target state.Target) (remark string, _ *Refusal) {
	old := r.core.state.Intent(target)
	switch r.Machine.Verb {
	case Decommission:
		return r.decommission(res, target, old), nil
	case Freeze:
		if old != nil && old.Want == state.Freeze {
			return fmt.Sprintf("%s is frozen already", target), nil
		}
		r.log(res, target, "freeze", "keeps its tasks and takes no new ones"+cancelling(old))
		res.Put(&state.Intent{Target: target, Want: state.Freeze, Actor: r.Actor, Reason: r.Reason, Since: r.core.applier.Now()})
		if other := r.otherIntent(target); other.Drains() {
			return fmt.Sprintf("the tasks of %s still move, because it is %s", target, describeIntent(other)), nil
		}
	case Activate:
		if old != nil {
			r.log(res, target, "activate", activation(r.otherIntent(target))+cancelling(old))
			res.Delete(old)
		}
		if other := r.otherIntent(target); other != nil {
			return fmt.Sprintf("%s stays out of service, because it is %s", target, describeIntent(other)), nil
		} else if closed := r.closedHostsOf(target); closed != "" {
			return closed, nil
		} else if old == nil {
			return fmt.Sprintf("%s is neither frozen nor decommissioned", target), nil
		}
	case MarkGone:
		changes := len(res.Changes)
		if !r.confirmDeath(res, target) {
			return "", refuse(Conflict, "%s is registered with Mesos, so its tasks may be running: decommission it, or stop its agent first", target)
		} else if len(res.Changes) == changes {
			return fmt.Sprintf("%s is marked as gone already", target), nil
		}
		return "", nil
	case Forget:
		return "", r.forget(res, target)
	default:
		return "", refuse(BadInput, "%q is not something to do to a host or rack", r.Machine.Verb)
	}
	if cancels := cancelling(old); cancels != "" {
		return fmt.Sprintf("%s keeps the tasks that have not moved yet%s", target, cancels), nil
	}
	return "", nil
}

// closedHostsOf names the hosts of a rack that its activation leaves out of service, if there are any.
func (r request) closedHostsOf(target state.Target) string {
	var closed []*state.Intent
	for agent := range r.core.state.AgentsOf(target) {
		if own := r.core.state.Intent(state.Target{Scope: state.HostScope, Name: agent.Host}); own != nil && target.Scope == state.RackScope && !r.core.state.Superseded(agent) {
			closed = append(closed, own)
		}
	}
	if closed == nil {
		return ""
	}
	return fmt.Sprintf("in %s, %s out of service, such as %s, which is %s%s", target, plural.Of(len(closed), "host stays", "hosts stay"),
		closed[0].Target.Name, describeIntent(closed[0]), cancelling(r.core.state.Intent(target)))
}

// activation says what lifting its own intent does to a host or rack, given any other that is over it.
func activation(other *state.Intent) string {
	if other != nil {
		return "is activated, and stays " + describeIntent(other)
	}
	return "is back in service"
}

// cancelling completes a sentence about a command that takes the place of an intent, if that is an unfinished drain.
func cancelling(old *state.Intent) string {
	if !old.Drains() || old.EmptiedAt != 0 {
		return ""
	}
	return strings.TrimSuffix(": this cancels its decommission by "+old.Actor, " by ")
}

// otherIntent returns an intent over a host that is not the host's own: its rack's, or a maintenance window's.
func (r request) otherIntent(target state.Target) (other *state.Intent) {
	if agent := r.core.state.FindAgent(target.Name); target.Scope == state.HostScope && agent != nil {
		for _, intent := range r.core.state.IntentsOver(agent.Host, agent.Rack) {
			if intent != nil && intent.Target != target && !other.Drains() {
				other = intent
			}
		}
	}
	return other
}

func (r request) log(res *result, target state.Target, what, message string) {
	res.Changed = true
	res.Put(machines.Event(target, what, message, r.Actor, r.Reason))
}

// decommission starts a drain. Repeated, it changes only what it names, and starts a failed drain again.
func (r request) decommission(res *result, target state.Target, old *state.Intent) (remark string) {
	next, now := r.core.machines.NewDrain(target, r.Actor, r.Reason), r.core.applier.Now()
	changes := []string{"takes no tasks, and those on it move"}
	if old.Drains() {
		*next, changes = *old, nil
	}
	if r.Machine.Deadline > 0 && next.EmptiedAt == 0 {
		next.DeadlineSetAt, next.Deadline, next.KillAtDeadline, next.Expired = now, now.Add(r.Machine.Deadline), r.Machine.KillAtDeadline, false
		if next.DeadlineActor = r.Actor; r.Actor == next.Actor {
			next.DeadlineActor = ""
		}
		then := map[bool]string{false: "stays", true: "is killed"}[next.KillAtDeadline]
		if old.Drains() && old.Deadline != 0 {
			then += fmt.Sprintf(": this replaces the deadline of %s, at which what was left %s",
				cmp.Or(old.DeadlineActor, old.Actor, "the drain"), map[bool]string{false: "would have stayed", true: "would have been killed"}[old.KillAtDeadline])
		}
		changes = append(changes, fmt.Sprintf("has a deadline of %s, and what is left then %s", job.Duration(r.Machine.Deadline), then))
	}
	if policy := r.Machine.Volumes; policy != "" && policy != next.Volumes {
		next.Volumes, changes = policy, append(changes, map[state.VolumePolicy]string{
			state.WaitForVolumes: "waits for the instances that have persistent volumes",
			state.StopInPlace:    "has the instances with persistent volumes stopped until it is activated",
			state.AbandonVolumes: "has the instances with persistent volumes start empty elsewhere",
		}[policy])
	}
	if r.Machine.Forget && !next.Forget {
		next.Forget, changes = true, append(changes, "is forgotten once it is gone")
	}
	if len(changes) > 0 {
		r.log(res, target, "decommission", strings.Join(changes, "; it "))
	}
	if old.Drains() {
		remark = strings.Join(append([]string{fmt.Sprintf("%s is %s already", target, describeIntent(old))}, changes...), "; it now ")
	}
	if r.Machine.Volumes != "" {
		remark = strings.Trim(remark+"; "+r.forfeitVolumes(res, target), "; ")
	}
	// Whoever asks again may be about to cut the power, and other frameworks may have come since the last count.
	next.Surveyed = false
	res.Put(next)
	return remark
}

// supersededOf returns the earlier registrations of a host that the command names by their IDs.
func (r request) supersededOf(target state.Target) (named []*state.Agent) {
	for _, t := range r.Machine.Targets {
		if a := r.core.state.Agent(t.Name); a != nil && target.Scope == state.HostScope && a.Host == target.Name && r.core.state.Superseded(a) {
			named = append(named, a)
		}
	}
	return named
}

// forget checks that a target can be forgotten. An earlier registration goes alone, and leaves its host as it is.
func (r request) forget(res *result, target state.Target) *Refusal {
	earlier := r.supersededOf(target)
	for _, agent := range earlier {
		if why := machines.WhyAgentKept(r.core.state, agent); why != "" {
			return refuse(Conflict, "agent %s cannot be forgotten: %s", agent.ID, why)
		}
		r.log(res, target, "forget", "has its earlier agent "+agent.ID+" forgotten")
		res.Delete(agent)
	}
	if earlier != nil {
		return nil
	}
	if why := r.core.machines.WhyKept(target); why != "" {
		return refuse(Conflict, "%s cannot be forgotten: %s", target, why)
	}
	r.log(res, target, "forget", "is forgotten")
	return nil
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
