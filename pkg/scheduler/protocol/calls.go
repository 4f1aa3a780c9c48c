package protocol

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Call is something to tell or ask Mesos.
type Call interface{ isCall() }

// Connect starts subscribing, again and again for as long as this replica leads.
type Connect struct {
	FrameworkID string
	// First says that Mesos has never accepted the ID, so another framework of the same name is a reason to refuse.
	First bool
}

// Launch accepts offers. Its tasks are the stored records, with their agent and ports.
type Launch struct {
	placement.Launch
	// ScheduledAt holds the scheduled time of each task's run, where there is one.
	ScheduledAt    map[state.StageKey]state.Time
	FingerprintKey string `json:"-"`
}

// Release accepts an offer only to give reserved resources back. It destroys each volume that it names,
// and unreserves those, the bare disks and the amounts.
type Release struct {
	Offer, Agent string
	Reserved     []state.Reserved
}

// Decline hands offers back. Decline, Suppress and Revive must reach the master in order.
type Decline struct {
	Offers []string
	Refuse time.Duration
}

// Suppress stops offers.
type Suppress struct{}

// Revive asks for offers and clears filters.
type Revive struct{}

// TaskRef names a task to Mesos.
type TaskRef struct{ Task, Agent string }

// RefOf names a stored task.
func RefOf(task *state.Task) TaskRef { return TaskRef{task.ID.String(), task.Agent} }

// KillsOf returns the calls that end a task. Its sidecars are told once its main process has ended, which may need them until then.
func KillsOf(task *state.Task) (kills []Call) {
	if !task.Group.MainEnded() {
		return []Call{Kill{RefOf(task)}}
	}
	for _, m := range task.Group.Members {
		if !m.State.Ended() {
			kills = append(kills, Kill{TaskRef{task.ID.Member(m.Name), task.Agent}})
		}
	}
	return kills
}

// Kill asks for a task's end.
type Kill struct{ TaskRef }

// Shutdown ends a custom executor that has no task left.
type Shutdown struct{ Executor, Agent string }

// Acknowledge confirms that an update is stored.
type Acknowledge struct {
	TaskRef
	UUID []byte
}

// Reconcile asks for the state of some tasks, or of all that the master knows.
type Reconcile struct{ Tasks []TaskRef }

// AnswerInverse accepts or declines an inverse offer.
type AnswerInverse struct {
	ID     string
	Accept bool
}

// Survey asks for a Surveyed. One that fails is not answered.
type Survey struct {
	WithTasks bool
	WithOwn   bool
	Round     uint64
}

func (Connect) isCall()       {}
func (Launch) isCall()        {}
func (Release) isCall()       {}
func (Decline) isCall()       {}
func (Suppress) isCall()      {}
func (Revive) isCall()        {}
func (Kill) isCall()          {}
func (Shutdown) isCall()      {}
func (Acknowledge) isCall()   {}
func (Reconcile) isCall()     {}
func (AnswerInverse) isCall() {}
func (Survey) isCall()        {}
