package plan

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// Mesos does not remember a KILL, so it is sent again this long after it should have worked.
	killRepeat = 5 * time.Second
	// Until Mesos confirms a KILL, which may have been lost, at most this much of the grace is waited for.
	unconfirmedGrace = time.Minute
	// A task that was given up may still be reported this long after its agent has returned.
	returnWindow = time.Hour
	// Each leader listens for it this long at least, since one whose clock is fast would find that time over at once.
	returnWatch = 2 * time.Minute
	// A launch that takes longer than this is given as a reason for waiting.
	slowStart = 2 * time.Second
)

// instance is the tasks in one slot. It outlives each of them.
type instance struct {
	slot state.Slot
	// holder is the latest task, which stands for the instance. It is nil if the slot is vacant.
	holder *state.Task
	// released are the other tasks whose processes may run: those that serve until the holder has
	// proven itself, those that are being killed, and those that were given up.
	released []*state.Task
	attempts int32
	// rewound is one of its tasks, ended or not, with the times moved back that a fast clock left in the future; or nil.
	rewound *state.Task
}

func (v *View) instance(slot state.Slot) *instance {
	in := &instance{slot: slot}
	for task := range v.State.SlotTasks(slot) {
		in.add(task, v.Now)
	}
	return in
}

// instances yields every instance of the job that has a record, in one pass over its tasks.
func (v *View) instances() iter.Seq[*instance] {
	return func(yield func(*instance) bool) {
		var in *instance
		for task := range v.State.JobTasks(v.Job.Key) {
			if in == nil || in.slot != task.ID.Slot {
				if in != nil && !yield(in) {
					return
				}
				in = &instance{slot: task.ID.Slot}
			}
			in.add(task, v.Now)
		}
		if in != nil {
			yield(in)
		}
	}
}

func (in *instance) add(task *state.Task, now state.Time) {
	in.rewound = cmp.Or(in.rewound, task.Rewound(now))
	if in.attempts = task.ID.Attempt; !task.Released {
		in.holder = task
	} else if !task.State.Ended() || task.MayLive {
		in.released = append(in.released, task)
	}
}

// former returns the released tasks that nothing has begun to end.
func (in *instance) former() (tasks []*state.Task) {
	for _, task := range in.released {
		if !task.State.Ended() && task.State != state.Killing {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

// has reports whether a released task is in one of these states.
func (in *instance) has(states ...state.TaskState) bool {
	return slices.ContainsFunc(in.released, func(t *state.Task) bool { return slices.Contains(states, t.State) })
}

// Holder returns the task that holds a slot, or nil, and the highest attempt there.
func (v *View) Holder(slot state.Slot) (holder *state.Task, attempts int32) {
	in := v.instance(slot)
	return in.holder, in.attempts
}

// Instance plans the tasks of one slot.
func Instance(v *View, slot state.Slot) Plan {
	p, in := newPlanner(v), v.instance(slot)
	if in.rewound != nil && p.rewind(in.rewound, in.rewound) {
		return p.Plan
	}
	for _, task := range in.released {
		p.tend(in, task)
	}
	if in.holder != nil {
		p.tend(in, in.holder)
	}
	if len(p.Steps) == 0 && !v.Job.Idle() {
		p.policy.planInstance(p, in)
	}
	return p.Plan
}

// Retires reports whether the next step of a task's instance sets that task on its way to being killed.
func Retires(v *View, task *state.Task) bool {
	for _, step := range Instance(v, task.ID.Slot).Steps {
		for _, c := range step.Changes {
			if next, ok := c.Record.(*state.Task); ok && next.ID == task.ID && next.State == state.Killing {
				return true
			}
		}
	}
	return false
}

// tend plans what is the same for a task of any kind: kills, deadlines and lost agents.
func (p *planner) tend(in *instance, task *state.Task) {
	if len(p.Steps) > 0 {
		return
	}
	if p.Job.Idle() && task.State != state.Killing {
		if task.State.Placed() && p.intent(task).Overdue() && p.mayAct(task) {
			p.do(Put(p.retired(task, state.ByDeadline)))
		}
		return
	}
	if task.MayLive {
		p.awaitReturn(task)
	}
	if !task.State.Placed() {
		return
	}
	agent, intent := p.State.Agent(task.Agent), p.intent(task)
	switch {
	case agent != nil && agent.Liveness == state.Gone:
		p.do(p.end(in, task, ending{state.Lost, rerun, "its agent was confirmed gone"}))
	case task.State == state.Killing:
		if agent == nil || agent.Liveness != state.Alive {
			p.wait(Unreachable, task)
		}
		p.kill(task, agent)
	case intent.Overdue():
		if p.mayAct(task) {
			p.do(p.policy.evict(p, in, task, state.ByDeadline))
		}
	case task.State == state.Unreachable && task == in.holder:
		// It may have returned while nobody was listening, and a brake for mass loss holds just this.
		if p.may(p.due(p.replaceAt(task)), Unreachable, task) && p.may(p.State.Control().Brake == nil, Held, task) && p.mayChoose(task) {
			p.do(p.policy.replaceLost(p, in))
		}
	case intent != nil && intent.Failed():
		p.wait(DrainFailed, task)
	case task.State == state.Launching && p.Now.Since(task.LaunchedAt) >= slowStart:
		p.wait(Starting, task)
	}
}

func (v *View) replaceAt(task *state.Task) state.Time {
	if v.leftBehind(task) {
		return task.ChangedAt
	}
	return task.ChangedAt.After(v.settings(task).ReplaceAfter)
}

// kill sends KILL once, and again only when it must have been lost: each KILL starts an executor's grace anew.
func (p *planner) kill(task *state.Task, agent *state.Agent) {
	grace, sent := time.Duration(p.Stage(task).KillGrace), p.Index.killsSent[task.ID]
	dueAfter := func(sent state.Time) state.Time {
		if task.SignalledAt != 0 {
			return max(sent, task.SignalledAt.Add(grace)).Add(killRepeat)
		} else if sent != 0 && agent != nil && agent.Liveness == state.Alive && sent < agent.Since {
			// The master drops a KILL for an agent that it has given up.
			return min(agent.Since, sent.Add(min(grace, unconfirmedGrace))).Add(killRepeat)
		} else if sent != 0 {
			return sent.Add(min(grace, unconfirmedGrace) + killRepeat)
		}
		return task.KillAt
	}
	// An earlier leader may have sent it, and Mesos's confirmation may be on its way.
	inherited := sent == 0 && task.KillAt < p.Index.since
	if p.due(dueAfter(sent)) && p.may(p.Permits(p.State, task.Cause), Held, task) && p.may(!inherited || p.ReconciledAt != 0, Mesos, task) {
		p.Kills = append(p.Kills, task)
		p.due(dueAfter(p.Now))
	}
}

// awaitReturn frees the record of a task that was given up, once its process cannot come back.
func (p *planner) awaitReturn(task *state.Task) {
	agent := p.State.Agent(task.Agent)
	if agent == nil || agent.Liveness == state.Gone || agent.Liveness == state.Alive && p.due(max(agent.Since.Add(returnWindow), p.Index.since.Add(returnWatch))) {
		next := *task
		next.MayLive = false
		p.do(Put(&next))
	} else {
		p.wait(AgentReturn, task)
	}
}

// retired returns a live task set on its way to being killed.
func (p *planner) retired(task *state.Task, cause state.Cause) *state.Task {
	next := *task
	next.State, next.Cause, next.KillAt = state.Killing, cause, p.Now
	switch {
	case task.State == state.Killing:
		next.Cause, next.KillAt = task.Cause, task.KillAt
	case task.State == state.Pending:
		next.State, next.Message, next.Gated, next.Nominated = state.Killed, "killed before its launch", false, ""
	case task.State == state.Unreachable && !p.awaitsEnd(&next):
		next.State, next.Message, next.MayLive = givenUp.state, givenUp.message, true
	case task.Ready() && len(task.Ports) > 0 && p.Current != nil && p.Current.Spec.DrainDelay != nil:
		next.KillAt = p.Now.After(*p.Current.Spec.DrainDelay)
	}
	return &next
}

// awaitsEnd reports whether a task that is being killed is not given up while it cannot be reached,
// because another attempt may follow, and the two must not overlap.
func (p *planner) awaitsEnd(task *state.Task) bool {
	return p.policy.runsOnce() && task.Cause != state.ByOperator
}

// Kill returns the step for an operator's kill of one task. It is empty if there is nothing left to do.
func Kill(v *View, task *state.Task) Step {
	p := newPlanner(v)
	switch {
	case task.State == state.Killing && p.awaitsEnd(task):
		next := *task
		next.Cause = state.ByOperator
		return Put(&next)
	case task.State.Ended() || task.State == state.Killing:
		return Step{}
	}
	return p.policy.evict(p, v.instance(task.ID.Slot), task, state.ByOperator)
}
