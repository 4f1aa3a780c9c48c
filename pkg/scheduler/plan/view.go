package plan

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Conditions is what a leader knows of itself, and the store does not hold.
type Conditions struct {
	// Disconnected says why there is no subscription to Mesos. It is empty while there is one.
	Disconnected string
	// Cold is set while a leader that started cold waits for signs that the store was rolled back.
	Cold bool
	// ClockDisputed is set while another replica tells another time, and no third decides.
	ClockDisputed bool
	// StoreFull says why the store's remaining room is kept for running work. It is empty while there is enough.
	StoreFull string
	// StoreTasks is how many live tasks the store has room for, with the writes that they will bring. Zero means any number.
	StoreTasks int32
}

// Permits reports whether Berth may launch, and kill for a cause. A pause lets an operator's own kill through.
func (c Conditions) Permits(s *state.Reader, cause state.Cause) bool {
	brake := s.Control().Brake
	return c.Disconnected == "" && !c.Cold && (!brake.Pauses() || cause == state.ByOperator && brake.Is(state.ManualPause))
}

// RoomFinder says where a task would be placed if another, which may be nil, had ended.
type RoomFinder interface {
	FindRoom(c placement.Candidate, leaving *state.Task, now state.Time) placement.Forecast
}

// View is all that a plan may know. A plan changes none of it.
type View struct {
	Conditions
	State *state.Reader
	Job   *state.Job
	// Current is the job's own version. It is nil only for a job that was deleted because that record was damaged.
	Current *state.Version
	Index   *Index
	Placer  RoomFinder
	Now     state.Time
	// ActiveSince is when Berth last became able to act. Never stops the deadlines of deploys.
	ActiveSince state.Time
	// ReconciledAt is since when Mesos has answered for each of the job's tasks, or zero.
	ReconciledAt state.Time
	// Swept says that every instance has been planned since the job or its runs last changed.
	Swept bool
	// FillAt is until when a large job waits for offers before it makes its tasks.
	FillAt state.Time
	// Limit is the most steps that one plan may have.
	Limit int
}

func (v *View) version(number int32) *state.Version {
	if v.Current != nil && number == v.Current.Number {
		return v.Current
	}
	return v.State.Version(v.Job.Key, number)
}

// unknownStage stands in for a damaged spec, whose tasks still have to be killed.
var unknownStage = &job.Stage{Timeout: job.Forever, ReplaceAfter: job.Forever}

// Stage returns the description that a task was made from.
func (v *View) Stage(task *state.Task) *job.Stage {
	if own := v.version(v.State.DescribedBy(task)); own != nil && int(task.ID.Step) < len(own.Stages) {
		return own.Stages[task.ID.Step]
	}
	return unknownStage
}

// matches reports whether a task is as good as one made from a version.
func (v *View) matches(task *state.Task, version *state.Version) bool {
	if task.Version == version.Number {
		return true
	}
	own := v.version(task.Version)
	return own != nil && own.Generation == version.Generation
}

// settings returns the stage whose waiting times apply to a task: the current one, where that describes the same work.
func (v *View) settings(task *state.Task) *job.Stage {
	if v.Current != nil && (!task.Batch() || v.matches(task, v.Current)) {
		return v.Current.Stages[task.ID.Step]
	}
	return v.Stage(task)
}

func (v *View) failed(version int32) bool { return slices.Contains(v.Job.Failed, version) }

// ending reports whether the operator wants none of the job's tasks.
func (v *View) ending() bool { return v.Job.Stopped || v.Job.Deleted }

func (v *View) intent(task *state.Task) *state.Intent { return v.State.Governing(task.Host, task.Rack) }

// NewTask returns a pending task that is not stored yet.
func (v *View) NewTask(slot state.Slot, attempt int32, version *state.Version) *state.Task {
	task := &state.Task{
		ID: state.TaskID{Slot: slot, Attempt: attempt}, Version: version.Number,
		Need: version.Stages[slot.Step].Need, CreatedAt: v.Now, System: v.Job.Kind == job.System,
	}
	if version.Stages[slot.Step].HasPersistentVolumes() {
		v.pin(task)
	}
	return task
}

// Wanted returns what the new tasks of a service (run 0) or of an active run are made from, or nil.
// While a failed deploy is paused, that is the version before it.
func (v *View) Wanted(run int32) *state.Version {
	if v.Job.LastRun > 0 || run > 0 {
		if r := v.State.Run(v.Job.Key, run); r != nil && r.State.Active() {
			return v.version(r.Version)
		}
		return nil
	}
	if v.failed(v.Job.Version) {
		if from := v.version(v.Job.Deploy.From); from != nil {
			return from
		}
	}
	return v.Current
}

// ConcernsInstances reports whether a change of a job's record may change the plan of an instance
// that waits for nothing. A deploy's progress does not, and a new count only for moves that are under way:
// a budget in percent may now let their old tasks go first.
func ConcernsInstances(old, now *state.Job, tasks state.Counts) bool {
	if old.Instances < now.Instances && tasks.Live() > tasks.Holders && now.Kind != job.System || old.Instances != now.Instances && now.Deploy.OnCanaries() {
		return true
	}
	if old.Version != now.Version || old.Stopped != now.Stopped || old.Deleted != now.Deleted {
		return true
	}
	was, is := old.Deploy, now.Deploy
	return was != nil && is != nil && (was.State != is.State && (is.State == state.DeployHeld || now.Kind == job.System) || was.Canaries != is.Canaries || was.Keep > old.Instances && was.Keep != is.Keep)
}

// MerelyStarts reports whether a change of a task, which may be nil before or after, concerns no plan that does not
// wait in a queue. That is so for most changes: the first attempt of an instance comes up, and nothing times it.
func (v *View) MerelyStarts(old, now *state.Task) bool {
	return old != nil && now != nil && old.State <= now.State && now.State <= state.Running && now.State != state.Pending &&
		(old.State != now.State || old.Health != now.Health || old.Begun != now.Begun) &&
		now.ID.Attempt == 1 && now.Cause == state.NoCause && now.Reservation == 0 && !now.Released && !now.Unproven && now.Health != state.Unhealthy &&
		!v.Job.Deploy.Active() && v.Stage(now).Timeout == job.Forever
}
