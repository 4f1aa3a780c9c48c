package session

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// adoptable reports whether a task could have been launched after a backup that this store comes from.
func adoptable(v *plan.View, id state.TaskID, u *protocol.Update) bool {
	if !u.Phase.Alive() && u.UUID == nil || v.Job.Deleted {
		return false
	}
	version := v.Wanted(id.Run)
	if version == nil || int(id.Step) >= len(version.Stages) {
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

func (s *Session) adopt(v *plan.View, id state.TaskID, u *protocol.Update) *state.Task {
	var step plan.Step
	version := v.Wanted(id.Run)
	task := v.NewTask(id.Slot, id.Attempt, version)
	if holder, _ := v.Holder(id.Slot); holder != nil {
		released := *holder
		released.Released, task.Retries, task.Unproven = true, holder.Retries, holder.State.Placed() && !holder.Batch()
		step.Changes = []state.Change{{Record: &released, Delete: holder.State == state.Pending}}
	}
	if run := s.state.Run(id.Job, id.Run); run != nil {
		task.Round = run.Round
	}
	task.ID, task.State, task.LaunchedAt, task.Agent = id, state.Launching, s.now(), u.Agent
	if agent := s.state.Agent(u.Agent); agent != nil {
		task.Host, task.Rack = agent.Host, agent.Rack
	}
	if version.Stages[id.Step].Health != nil {
		task.Health = state.Awaited
	}
	step.Put(task)
	s.applier.Apply(step)
	s.askLater(id)
	return task
}

// CompleteAdopted fills in what a status update does not tell of the adopted tasks on an agent.
func (s *Session) CompleteAdopted(agent *state.Agent, ports map[string][]uint16) {
	for _, task := range slices.Collect(s.state.AgentTasks(agent.ID)) {
		found := ports[task.ID.String()]
		if s.applier.View(task.ID.Job) != nil && (task.Host == "" || len(task.Ports) == 0 && len(found) > 0) {
			whole := *task
			whole.Host, whole.Rack, whole.Ports = agent.Host, agent.Rack, found
			s.applier.Put(&whole)
		}
	}
}
