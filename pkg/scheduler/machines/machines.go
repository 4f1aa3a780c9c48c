// Package machines keeps the records of agents and their reservations, of what operators want of hosts and racks, and of the brake.
// It moves no task: each instance's plan reads those records. It changes the state only through the applier.
package machines

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/apply"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Config holds the operator's settings, with their defaults filled in.
type Config struct {
	LossShare       float64
	MaintenanceLead time.Duration
	UnheardLimit    time.Duration
}

// A step does this many chores at most, and stops sooner once they have made this many changes.
const stepChores, stepChanges = 2000, 1000

// Machines lasts for one term.
type Machines struct {
	config  Config
	applier *apply.Applier
	state   *state.Reader
	placer  *placement.Placer

	// Each pass runs only when it is due: over the intents, over the agents' maintenance windows, and over the lost agents.
	drainsAt, windowsAt, lossesAt state.Time
	rewound                       bool
	survey                        surveyor
	releases                      releases
	chores                        []func() // what is left to do of the surveys that have come, in order
}

// New returns machines whose every pass is due.
func New(config Config, applier *apply.Applier, placer *placement.Placer) *Machines {
	return &Machines{
		config: config, applier: applier, state: applier.State(), placer: placer,
		survey:   surveyor{news: map[string]uint64{}, reservationNews: map[state.ReservationID]uint64{}},
		releases: releases{triedAt: map[state.ReservationID]state.Time{}},
	}
}

func (m *Machines) now() state.Time { return m.applier.Now() }

func (m *Machines) subscribed() bool { return m.applier.Conditions().Disconnected == "" }

// Changed follows each change of the state.
func (m *Machines) Changed(old, now state.Record) {
	record := now
	if now == nil {
		record = old
	}
	switch record := record.(type) {
	case *state.Task:
		if record.State.Ended() && m.state.Governing(record.Host, record.Rack) != nil && m.state.Usage(record.Agent).Tasks == 0 {
			m.drainsAt = 0
		}
		if before, _ := old.(*state.Task); record.Version == state.UnknownVersion && (before == nil || before.State == state.Pending) {
			m.survey.listSoon() // it has just been adopted
		}
		if r := m.state.ReservationOf(record); r != nil && record.State.Ended() {
			if m.reservationChanged(r.ID); !r.Confirmed || !record.Begun {
				m.survey.soon() // an operation before its launch may have failed
			}
			if hasExcess(r) {
				m.releases.changes++
			}
		}
	case *state.Reservation:
		before, _ := old.(*state.Reservation)
		m.reservationChanged(record.ID)
		if was, is := before != nil && hasExcess(before), now != nil && hasExcess(record); was || is {
			if m.releases.counted = false; !was {
				m.releases.changes++
			}
		}
	case *state.Control:
		if record.Brake.Is(state.Restored) {
			m.survey.listSoon()
		}
	case *state.Intent:
		m.drainsAt = 0
		if now != nil && record.Want == state.Decommission && !record.Surveyed {
			m.survey.countSoon()
		}
	case *state.Agent:
		before, known := old.(*state.Agent)
		if now == nil || !known || before.Liveness != record.Liveness {
			// The agent that stands for its host may be another now.
			m.drainsAt, m.lossesAt, m.releases.counted = 0, 0, false
			if now != nil && record.Liveness == state.Alive && m.state.Governing(record.Host, record.Rack).Drains() {
				m.survey.countSoon() // it may have come back with tasks
			}
		} else if before.Maintenance == record.Maintenance {
			return
		}
		if record.Maintenance != (state.Window{}) || known && before.Maintenance != (state.Window{}) || m.state.Intent(maintenanceOf(record.Host)) != nil {
			m.windowsAt = 0
		}
	}
}

// Run makes the passes that are due.
func (m *Machines) Run() {
	for n, limit := 0, m.applier.Untaken()+stepChanges; len(m.chores) > 0 && n < stepChores && m.applier.Untaken() < limit; n++ {
		m.chores[0]()
		m.chores[0], m.chores = nil, m.chores[1:]
	}
	if !m.rewound && !m.applier.Conditions().ClockDisputed {
		m.rewound = true
		m.rewind()
	}
	if m.now() >= m.windowsAt {
		m.followMaintenance()
	}
	if m.now() >= m.lossesAt {
		m.lossesAt = state.Never
		m.weighLosses()
	}
	if m.now() >= m.drainsAt {
		m.drainsAt = state.Never
		for _, intent := range slices.Collect(m.state.Intents()) {
			if intent.Want == state.Decommission {
				m.followDrain(intent)
			}
		}
	}
	if m.subscribed() && m.now() >= m.survey.at {
		m.askSurvey()
	}
}

// Next returns when Run next has something to do.
func (m *Machines) Next() state.Time {
	if len(m.chores) > 0 {
		return m.now()
	}
	next := min(m.drainsAt, m.windowsAt, m.lossesAt)
	if m.subscribed() {
		next = min(next, m.survey.at)
	}
	return next
}

// rewind moves back the times that an earlier leader's fast clock left in the future.
func (m *Machines) rewind() {
	var records []state.Record
	if next := m.state.Control().Rewound(m.now()); next != nil {
		records = append(records, next)
	}
	for agent := range m.state.Agents("") {
		if next := agent.Rewound(m.now()); next != nil {
			records = append(records, next)
		}
	}
	for intent := range m.state.Intents() {
		if next := intent.Rewound(m.now()); next != nil {
			records = append(records, next)
		}
	}
	for _, record := range records {
		m.applier.Put(record)
	}
}
