package scheduler

import (
	"math/rand/v2"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Config holds the operator's settings. The zero value of each field means its default.
type Config struct {
	// FrameworkID is an existing framework to take over, on a store that has not registered one.
	FrameworkID string
	// Roles are those that the framework subscribes with. A job that names none may use any.
	Roles []string
	// Principal is the framework's, which reservations are made under.
	Principal string
	// HostSuffix may be left out of host names that people type.
	HostSuffix string
	// LossShare is the share of a large cluster whose loss at once holds replacements. Default 0.2.
	LossShare float64
	// MaintenanceLead is how long before a maintenance window its host is drained. Default 30 minutes.
	MaintenanceLead time.Duration
	// UnheardLimit is how long a new master may not have heard from an agent before it counts as lost. Default 90 seconds.
	UnheardLimit time.Duration
	// Poison is for drills: planning fails for each job that has the label PoisonLabel, with the value "panic" or "spin".
	Poison bool
}

// PoisonLabel marks the jobs that Config.Poison concerns.
const PoisonLabel = "berth-drill-poison"

// poison stands for the faults that nobody has found yet.
func poison(v *plan.View) {
	switch v.Current.Spec.Labels[PoisonLabel] {
	case "panic":
		panic("the job is poisoned")
	case "spin":
		for {
			v.Holder(state.Slot{StageKey: state.StageKey{Job: v.Job.Key}})
		}
	}
}

// Term describes how a leader came to lead.
type Term struct {
	Leader   string
	Previous string        // empty if there was none
	Cause    string        // such as "handover" or "takeover"
	Takeover time.Duration // how long there was no leader, if known
	// Restored says that the store comes from a backup or was rolled back.
	Restored bool
	// Cold says that this replica never heard the previous leader, so that it could not have seen the store roll back.
	Cold bool
	// Key is random, and becomes the key of the fingerprints in a store that has none.
	Key string
	// Random is the source of every ID.
	Random *rand.ChaCha8
}
