package session

import (
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// adoptable reports whether a task could have been launched after a backup that this store comes from.
func adoptable(v *plan.View, id state.TaskID) bool {
	version := v.Wanted(id.Run)
	if v.Job.Deleted || version == nil || int(id.Step) >= len(version.Stages) {
		return false
	}
	if run := v.State.Run(id.Job, id.Run); run != nil && id.Instance >= run.Size(version.Stages[id.Step]) {
		return false
	}
	holder, _ := v.Holder(id.Slot)
	return holder == nil || holder.State == state.Pending || holder.ID.Attempt <= id.Attempt && holder.State != state.Finished
}

// knownRolledBack reports whether the store is older than what Mesos runs. It pulls the brake if this
// news of an adoptable task is the first sign of that.
func (s *Session) knownRolledBack(v *plan.View, id state.TaskID, u *protocol.Update) bool {
	if s.state.Control().Brake.Is(state.Restored) {
		return true
	}
	// No launch leaves before it is stored, so a task that is stored as pending is a sure sign. But a sound
	// store also lacks the tasks that it has pruned: agents may repeat their updates, and later attempts follow them.
	_, attempts := v.Holder(id.Slot)
	if s.state.Task(id) == nil && (s.now() >= s.waryUntil || u.UUID != nil || id.Attempt < attempts) {
		return false
	}
	s.BrakeForRestore("the store was rolled back: it lacks the launch of task " + u.Task)
	s.askForAllFirst(adoptionTime)
	return true
}

// adopt stores a task as launched. An update does not tell its version, so that stays unknown until CompleteAdopted.
func (s *Session) adopt(v *plan.View, id state.TaskID, u *protocol.Update) *state.Task {
	var step plan.Step
	version := v.Wanted(id.Run)
	task := v.NewTask(id.Slot, id.Attempt, version)
	if holder, _ := v.Holder(id.Slot); holder != nil {
		released := *holder
		released.Released, task.Retries, task.Unproven = true, holder.Retries, holder.State.Placed() && !holder.Batch()
		if holder.Batch() && holder.State.Placed() && holder.State != state.Killing {
			// It had been given up when this attempt was made.
			released.State, released.Cause, released.KillAt = state.Killing, state.ByUnreachable, s.now()
		}
		step.Changes = []state.Change{{Record: &released, Delete: holder.State == state.Pending}}
	}
	if run := s.state.Run(id.Job, id.Run); run != nil {
		task.Round = run.Round
	}
	task.ID, task.Version, task.State, task.LaunchedAt, task.Agent = id, state.UnknownVersion, state.Launching, s.now(), u.Agent
	if agent := s.state.Agent(u.Agent); agent != nil {
		task.Host, task.Rack = agent.Host, agent.Rack
	}
	if task.Group = state.NewGroup(version.Stages[id.Step]); version.Stages[id.Step].Checked() || u.Health != state.Unchecked {
		task.Health = state.Awaited
	}
	step.Put(task)
	s.applier.Apply(step)
	s.askLater(id)
	return task
}

// CompleteAdopted takes from the master's list what no update tells of the adopted tasks on an agent.
func (s *Session) CompleteAdopted(agent *protocol.SurveyedAgent) {
	for _, task := range slices.Collect(s.state.AgentTasks(agent.ID)) {
		if task.Host == "" || task.Version == state.UnknownVersion && task.Fingerprint == "" {
			s.complete(task, agent)
		}
	}
}

func (s *Session) complete(task *state.Task, agent *protocol.SurveyedAgent) {
	v, whole := s.applier.View(task.ID.Job), *task
	whole.Host, whole.Rack = agent.Host, agent.Rack
	if i := slices.IndexFunc(agent.Own, func(own protocol.OwnTask) bool { return own.ID == task.ID }); i >= 0 && v != nil {
		own := &agent.Own[i]
		whole.Ports, whole.Need, whole.Reservation = own.Ports, own.Need, own.Reservation
		if whole.Version = s.state.Identify(task.ID, own.Fingerprint, v.Wanted(task.ID.Run)); whole.Version == state.UnknownVersion {
			whole.Fingerprint = own.Fingerprint
		}
		if group := state.NewGroup(v.Stage(&whole)); whole.Version != state.UnknownVersion && !slices.Equal(group.Names(), whole.Group.Names()) {
			whole.Group = group // its version has other sidecars than the one that stood in for it
			s.askForAllSoon()
		}
		if !own.Checked {
			whole.Health = state.Unchecked
		} else if whole.Health == state.Unchecked {
			whole.Health = state.Awaited
			s.askAboutAgent(agent.ID)
		}
	}
	if v != nil && !reflect.DeepEqual(&whole, task) {
		s.applier.Put(&whole)
	}
}

// KeepFinished stores a result that the master remembers, also in place of a loss: Mesos answers a question about
// a task that has finished and was acknowledged as it does for one that never was.
func (s *Session) KeepFinished(own protocol.OwnTask) {
	v, task := s.applier.View(own.ID.Job), s.state.Task(own.ID)
	if v == nil || own.ID.Run == 0 {
		return
	}
	u := &protocol.Update{Task: own.Task, Agent: own.Agent, Phase: protocol.Finished}
	if task == nil || !task.State.Placed() {
		wanted := v.Wanted(own.ID.Run)
		if !adoptable(v, own.ID) || own.Fingerprint != "" && !s.state.Fits(own.ID, own.Fingerprint, wanted) {
			return
		}
		if task != nil && task.State.Ended() {
			s.applier.Apply(plan.Delete(task))
		}
		known := *s.adopt(v, own.ID, u)
		known.Version, known.Ports, known.Need, known.Group = wanted.Number, own.Ports, own.Need, nil
		s.applier.Put(&known)
	}
	s.Update(u)
}
