// Package apply carries plans out. It is the only code that changes the state or calls Mesos.
//
// Every change goes through Apply, which makes it one atomic group, keeps every index in step, and
// has whatever the change concerns planned again. Run takes the plans that are due, up to a fixed amount
// of work. So no caller has to remember who depends on a record, or to pace itself.
package apply

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	maxEvents = 10_000
	// A job logs the failure of one task in this time, so that it cannot push everything else out of the log.
	failureEvents = 10 * time.Second
	// When decisions have waited this long for the store, Berth cannot act.
	storeStall = time.Second
)

// Observer is the rest of the core, as the applier needs it. No method may call Apply.
type Observer interface {
	// Changed follows each change. Either record may be nil, and old always is for events, receipts and versions.
	Changed(old, now state.Record)
	// Loaded follows the first look at a job in this term. It reports whether its instances are known to be at rest.
	Loaded(key state.JobKey) (atRest bool)
	// Reconciled reports whether Mesos has answered for each of a job's tasks. Hurry says that a plan waits for that.
	Reconciled(key state.JobKey) bool
	Hurry(key state.JobKey)
	// InFlight reports whether a task's launch may still be on its way to the master.
	InFlight(id state.TaskID) bool
}

// Applier owns the state of one term.
type Applier struct {
	state     *state.State
	placer    *placement.Placer
	observer  Observer
	random    *rand.ChaCha8
	journal   journal
	principal string

	now         state.Time
	conditions  plan.Conditions
	activeSince state.Time

	jobs       map[state.JobKey]*loadedJob
	systemJobs agenda.Agenda[state.JobKey, int] // those that are loaded
	damaged    map[state.JobKey][]string
	unloaded   agenda.Agenda[state.JobKey, state.Time]
	work       work
	history    runHistory
	failures   []failure
	sabotage   func(*plan.View)
}

// New returns an applier that then owns the state, which the placer reads.
func New(s *state.State, placer *placement.Placer, observer Observer, random *rand.ChaCha8, now state.Time) *Applier {
	return &Applier{
		state: s, placer: placer, observer: observer, random: random, now: now, activeSince: now,
		jobs: map[state.JobKey]*loadedJob{}, damaged: s.DamagedJobs(), work: work{roomAt: state.Never},
	}
}

// State returns the records as they are now, with every change applied.
func (a *Applier) State() *state.Reader { return &a.state.Reader }

// Snapshot returns an independent copy of them.
func (a *Applier) Snapshot() *state.State { return a.state.Snapshot() }

// Now returns the time of this step.
func (a *Applier) Now() state.Time { return a.now }

// Begin starts a step. Time never goes backwards within a term.
func (a *Applier) Begin(now state.Time) {
	a.now = max(a.now, now)
	if a.journal.size == 0 {
		a.journal.since = a.now
	} else if a.now.Since(a.journal.since) > storeStall {
		a.activeSince = max(a.activeSince, a.now)
	}
	a.work.backedUp = a.BackedUp()
}

// Conditions returns what plans are told of this leader.
func (a *Applier) Conditions() plan.Conditions { return a.conditions }

// SetConditions changes that.
func (a *Applier) SetConditions(c plan.Conditions) {
	before := a.conditions
	if a.conditions = c; before != c {
		a.Lift(plan.StoreRoom)
	}
	if before.StoreFull, before.StoreTasks = c.StoreFull, c.StoreTasks; before != c {
		a.holdsChanged()
	}
}

func (a *Applier) holdsChanged() {
	a.activeSince = max(a.activeSince, a.now)
	a.Lift(plan.Held)
}

// StopDeadlines has no time count toward the deadline of a deploy, for a preview.
func (a *Applier) StopDeadlines() { a.activeSince = state.Never }

// MayKill reports whether Berth may end a process that no operator has named.
func (a *Applier) MayKill() bool { return a.conditions.Permits(a.State(), state.NoCause) }

// NewUUID returns a random ID.
func (a *Applier) NewUUID() uuid.UUID {
	id, _ := uuid.NewRandomFromReader(a.random) // ChaCha8 never fails to read
	return id
}

// Put stores records as one atomic group.
func (a *Applier) Put(records ...state.Record) { a.Apply(plan.Put(records...)) }

// Apply makes a step's changes as one atomic group. The step's records then belong to the state.
func (a *Applier) Apply(step plan.Step) {
	for _, c := range step.Changes {
		switch record := c.Record.(type) {
		case *state.Task:
			a.changeTask(record, c.Delete, step.Fills)
		case *state.Event:
			a.log(record)
		default:
			a.change(c)
		}
	}
	a.journal.seal(step.Fills)
}

func (a *Applier) write(c state.Change) {
	a.state.Apply(c)
	a.journal.add(c)
}

func (a *Applier) log(e *state.Event) {
	if e.Type == "task.failed" || e.Type == "task.lost" {
		id, _ := state.ParseTaskID(e.Task)
		j := a.jobs[id.Job]
		if a.now < j.quietUntil {
			return
		}
		j.quietUntil = a.now.Add(failureEvents)
	}
	first, last := a.state.EventRange()
	e.Seq, e.At = last+1, a.now
	a.write(state.Change{Record: e})
	if e.Seq-first >= maxEvents && first > 0 {
		a.write(state.Change{Record: &state.Event{Seq: first}, Delete: true})
	}
}

// Call has something said to Mesos once all that was decided so far is stored. It reports whether that
// is permitted: nothing ends a process or destroys a volume while Berth is paused, or may be acting on an old store.
func (a *Applier) Call(call protocol.Call) bool {
	switch call.(type) {
	case protocol.Kill, protocol.Shutdown, protocol.Release:
		if !a.MayKill() {
			return false
		}
	}
	a.journal.calls = append(a.journal.calls, call)
	return true
}

// kill sends the KILL that a plan asks for. One that overtook the launch would be answered GONE,
// and the task would then start; so it waits for Delivered.
func (a *Applier) kill(j *loadedJob, task *state.Task) {
	if !a.conditions.Permits(a.State(), task.Cause) {
		panic(fmt.Sprintf("a plan kills %s without permission", task.ID))
	}
	j.index.KillSent(task.ID, a.now)
	if !a.observer.InFlight(task.ID) {
		a.journal.calls = append(a.journal.calls, protocol.KillsOf(task)...)
	}
}

// Delivered says that no later call can overtake a task's launch.
func (a *Applier) Delivered(id state.TaskID) {
	if j := a.jobs[id.Job]; j != nil && j.index.ForgetKill(id) {
		a.replan(id.Slot)
	}
}

// Launch stores a placement, and returns the call that goes with it.
func (a *Applier) Launch(launch placement.Launch) protocol.Launch {
	call := protocol.Launch{Launch: launch, FingerprintKey: a.state.Control().FingerprintKey}
	for i := range launch.Tasks {
		assigned := &launch.Tasks[i]
		task := *assigned.Task
		if task.State, task.LaunchedAt, task.Message = state.Launching, a.now, ""; task.Nominated != "" {
			task.Nominated = launch.Agent.ID
		}
		task.Agent, task.Host, task.Rack = launch.Agent.ID, launch.Agent.Host, launch.Agent.Rack
		task.Ports, task.Local = assigned.Ports, assigned.Local
		if assigned.Executor != nil {
			task.Executor = assigned.Executor.ID
		}
		if task.Group = state.NewGroup(assigned.Stage); assigned.Stage.Checked() {
			task.Health = state.Awaited
		}
		if assigned.Reserving != nil {
			task.Reservation = a.storeReservation(assigned, launch.Agent)
		}
		a.changeTask(&task, false, false)
		a.journal.seal(false)
		assigned.Task = &task
		if !task.Batch() {
			continue
		}
		if run := a.state.Run(task.ID.Job, task.ID.Run); run.ScheduledAt+run.TriggeredAt != 0 {
			if call.ScheduledAt == nil {
				call.ScheduledAt = map[state.StageKey]state.Time{}
			}
			call.ScheduledAt[task.ID.StageKey] = max(run.ScheduledAt, run.TriggeredAt)
		}
	}
	return call
}
