package plan

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A task with sidecars is several tasks to Mesos. This file makes one task's news of theirs: it runs when all do,
// is killed as soon as one has failed or the main process has ended, and ends when all have.

// maxMembers bounds the group of an adopted task, whose sidecars may be those of a version that the store lacks.
const maxMembers = 64

func (p *planner) updateGroup(task *state.Task, u *protocol.Update) Step {
	_, name := state.CutMember(u.Task)
	next, members := *task, slices.Clone(task.Group.Members)
	i := slices.IndexFunc(members, func(m state.Member) bool { return m.Name == name })
	if i < 0 && (!u.Phase.Alive() || len(members) == maxMembers) {
		return Step{}
	} else if i < 0 {
		i, members = len(members), append(members, state.Member{Name: name, State: state.Launching})
	}
	next.Group = &state.Group{Members: members}
	agentLost := !u.Phase.Alive() && !u.Phase.Ended() || u.Phase == protocol.GoneByOperator
	switch m := &members[i]; {
	case agentLost && task.Group.MainEnded():
		return p.endGroup(&next) // its result is known, and a sidecar that returns is killed
	case m.State.Ended():
		return Step{}
	case u.Phase.Alive():
		p.advanceMember(&next, m, u)
	case i == 0 && (agentLost || u.Phase == protocol.Invalid || u.Phase >= protocol.Dropped):
		return p.updateWhole(task, u) // what Mesos says of the main process here holds for all
	case agentLost && (u.Phase != protocol.Unknown || task.State != state.Killing), !agentLost && !p.conclusive(task, u):
		return Step{}
	default:
		e := endingOf(task, u)
		m.State, m.FollowUp, m.Message, m.FailedChecks = e.state, uint8(e.followUp), e.message, 0
		if !slices.ContainsFunc(members, func(m state.Member) bool { return !m.State.Ended() }) {
			return p.endGroup(&next)
		}
		if next.Begun = next.Begun || u.UUID != nil && e.followUp <= grow; i == 0 || p.sidecarFailed(*m) {
			next.State, next.KillAt, next.SignalledAt = state.Killing, min(cmp.Or(task.KillAt, p.Now), p.Now), 0
		}
	}
	if summarize(&next); slices.Equal(members, task.Group.Members) && sameProgress(&next, task) {
		return Step{}
	}
	return Put(&next)
}

func (p *planner) advanceMember(task *state.Task, m *state.Member, u *protocol.Update) {
	if u.Phase == protocol.Running {
		spec := p.Stage(task).Member(m.Name)
		own := state.Task{Health: m.Health, FailedChecks: m.FailedChecks, LastCheck: m.LastCheck, Message: m.Message, Ports: task.Ports[min(spec.FirstPort, len(task.Ports)):]}
		noteHealth(&own, &spec.Template, u)
		m.State, m.Health, m.FailedChecks, m.LastCheck, m.Message = state.Running, own.Health, own.FailedChecks, own.LastCheck, own.Message
	}
	whole := protocol.Update{Phase: u.Phase}
	if u.Phase == protocol.Running && slices.ContainsFunc(task.Group.Members, func(m state.Member) bool { return m.State == state.Launching }) {
		whole.Phase, task.Begun = protocol.Starting, true
	}
	*task = p.advanced(task, &whole)
}

// summarize gives a task the health of its worst member.
func summarize(task *state.Task) {
	if task.State == state.Killing {
		return
	}
	task.WasHealthy = task.WasHealthy || task.Health == state.Healthy
	task.Health, task.Message = state.Unchecked, ""
	for _, m := range task.Group.Members {
		switch {
		case m.State.Ended() || task.Health == state.Unhealthy:
		case m.Health == state.Unhealthy:
			task.Health, task.Message = m.Health, naming(m)
		case m.Health == state.Awaited || task.Health == state.Unchecked:
			task.Health = m.Health
		}
	}
}

func naming(m state.Member) string {
	if m.Name == "" {
		return m.Message
	}
	return clip("sidecar " + m.Name + ": " + m.Message)
}

// sidecarFailed reports whether a sidecar's end is a failure of its task. Only a batch task's may finish.
func (p *planner) sidecarFailed(m state.Member) bool {
	return m.State.Ended() && (m.State != state.Finished || !p.policy.runsOnce())
}

// endGroup ends a task as its main process did, unless that was killed because of a sidecar. The order of the updates does not tell.
func (p *planner) endGroup(task *state.Task) Step {
	members := task.Group.Members
	cause := members[0]
	i := slices.IndexFunc(members, func(m state.Member) bool { return m.State == state.Failed || m.State == state.Lost })
	if i < 0 {
		i = slices.IndexFunc(members, func(m state.Member) bool { return m.State == state.Finished && p.sidecarFailed(m) })
	}
	if cause.State == state.Killed && i > 0 {
		cause = members[i]
	}
	e := ending{cause.State, followUp(cause.FollowUp), naming(cause)}
	switch {
	case cause.Name == "":
	case cause.State == state.Finished:
		e = ending{state.Failed, retry, "sidecar " + cause.Name + " exited, and must run for as long as the main process"}
	case e.followUp == grow:
		e.followUp = retry // only the main process can be given more memory
	}
	return p.end(p.instance(task.ID.Slot), task, e)
}

// sickMember reports whether one of a task's processes has failed as many checks in a row as its spec allows.
func (v *View) sickMember(task *state.Task) bool {
	return slices.ContainsFunc(task.Group.Members, func(m state.Member) bool {
		check := v.Stage(task).Member(m.Name).Health
		return check != nil && int(m.FailedChecks) >= check.Failures
	})
}
