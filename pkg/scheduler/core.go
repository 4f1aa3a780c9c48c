package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A step makes about this many changes of its own, and places a few more tasks, so that the loop stays responsive.
	stepChanges    = 2000
	stepPlacements = 2500
	// Bulk work pauses while this many changes wait to be taken, so that a slow store slows the core down.
	maxUntaken = 4000
	// A step loads the working state of about this many tasks after a failover.
	stepLoads = 5000
	// In a larger store, jobs without pending tasks are loaded this long after a takeover, so that new work goes first.
	loadDelay = 200 * time.Millisecond
)

// Core is one leader's scheduler. Everything in it but the state can be rebuilt from the state.
type Core struct {
	config Config
	state  *state.State
	placer *placement.Placer
	random *rand.ChaCha8
	clock  clock
	now    state.Time

	journal journal
	// allowance is the size of the journal at which this step's bulk work stops.
	allowance int

	jobs     map[state.JobKey]*tracked
	damaged  map[state.JobKey][]string
	unloaded []state.JobKey // jobs that this term has not looked at; those with pending tasks first
	queued   int            // how many of them have pending tasks
	loadAt   state.Time     // when the others' turn comes

	dueJobs  agenda[state.JobKey]
	dueTasks agenda[state.TaskID]
	parked   []state.TaskID // due, but held by a brake or the lack of a stream

	stream       Stream
	disconnected string
	offers       offerPolicy
	reconciler   reconciler
	machines     machines
	strays       strays
	vacated      agenda[sharedExecutor]
	history      runHistory
	coldStart    coldStart

	refuseJobs string
}

// New starts a term on a state that the core then owns.
func New(config Config, stored *state.State, term Term, now time.Time) (*Core, error) {
	if stored.Control().FrameworkID == "" && config.FrameworkID == "" && stored.TotalCounts().Records() > 0 {
		return nil, errors.New("the store holds tasks but no framework ID, and a new framework would run them twice: " +
			"restore a backup, or give the ID that Mesos shows with --framework-id")
	}
	if control := stored.Control(); control.Registered && config.FrameworkID != "" && config.FrameworkID != control.FrameworkID {
		return nil, fmt.Errorf("--framework-id is %s, but this store belongs to framework %s: leave the setting out, or use another etcd prefix",
			config.FrameworkID, control.FrameworkID)
	}
	config.LossShare = cmp.Or(config.LossShare, 0.2)
	config.MaintenanceLead = cmp.Or(config.MaintenanceLead, 30*time.Minute)
	c := &Core{
		config: config, state: stored, random: term.Random,
		placer:       placement.New(stored, config.HostSuffix),
		clock:        newClock(stored.Clock(), now),
		jobs:         map[state.JobKey]*tracked{},
		damaged:      stored.DamagedJobs(),
		disconnected: "Berth has not subscribed yet",
		machines:     newMachines(),
		coldStart:    coldStart{holding: term.Cold && stored.JobCount() > 0},
	}
	c.now = c.clock.advance(now)
	c.listUnloaded()
	c.beginTerm(term)
	return c, nil
}

// beginTerm has the framework ID stored before Mesos hears of it, so that no leader can leave a second framework behind.
func (c *Core) beginTerm(term Term) {
	control := *c.state.Control()
	if !control.Registered {
		control.FrameworkID = cmp.Or(c.config.FrameworkID, control.FrameworkID, c.newUUID().String()+"-berth")
	}
	message := term.Leader + " leads"
	if term.Previous != "" {
		message += " after " + term.Previous
	}
	c.log(state.Event{Type: "leader.elected", Message: message, Actor: term.Leader, Reason: term.Cause, TakeoverMillis: millisUp(term.Takeover)})
	c.put(&control)
	if term.Restored {
		c.brakeForRestore("the store was restored or rolled back")
	}
	c.journal.seal()
	c.call(Connect{FrameworkID: control.FrameworkID, First: !control.Registered && c.config.FrameworkID == ""})
}

// millisUp rounds up, so that a quick takeover does not read as an unknown one.
func millisUp(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// Step takes in events, and does a bounded amount of the work that they and the time call for.
func (c *Core) Step(now time.Time, events []Event) {
	c.now = c.clock.advance(now)
	backedUp := c.backedUp()
	for _, e := range events {
		c.deliver(e)
		c.journal.seal()
	}
	c.endColdHold()
	c.tendMachines()
	if !backedUp {
		c.allowance = c.journal.size + stepChanges
		if c.offers.outpaced {
			// Tasks that are made faster than they are placed each cost one more write.
			c.allowance -= stepChanges * 3 / 4
		}
		c.loadJobs()
		c.tendTasks()
		c.controlJobs()
		c.place()
	}
	c.tendStrays()
	c.tendExecutors()
	c.reconcile()
	c.survey()
	c.manageOffers()
}

func (c *Core) backedUp() bool { return c.journal.size >= maxUntaken }

// hasRoom reports whether this step may go on with bulk work.
func (c *Core) hasRoom() bool { return c.journal.size < c.allowance }

// Wake returns how long after the last Step the next is due without an event. Zero is at once.
func (c *Core) Wake() time.Duration {
	next := min(c.now.Add(time.Hour), c.machines.due)
	if c.stream != 0 {
		next = min(next, c.reconciler.next(), c.machines.surveyAt, c.offers.due, c.strays.doomed.next(), c.vacated.next())
	}
	if !c.backedUp() {
		next = min(next, c.dueJobs.next(), c.dueTasks.next(), c.nextLoad())
		if c.mayPlace() && c.placer.Demand(c.now).More {
			next = c.now
		}
	}
	return max(next.Since(c.now), 0)
}

// Take returns what was decided since the last call, or nil.
func (c *Core) Take() *Batch {
	if c.journal.empty() {
		return nil
	}
	batch := c.journal.take()
	if len(batch.Groups) > 0 && c.now > c.state.Clock() {
		tick := state.Change{Record: &state.Clock{Now: c.now}}
		c.state.Apply(tick)
		batch.Groups[0] = append(batch.Groups[0], tick)
	}
	batch.State, batch.Stream = c.state.Snapshot(), c.stream
	return batch
}

// RefuseJobs makes the core refuse new jobs with this cause, or, if it is empty, take them again.
func (c *Core) RefuseJobs(cause string) { c.refuseJobs = cause }

func (c *Core) put(r state.Record)    { c.change(state.Change{Record: r}) }
func (c *Core) delete(r state.Record) { c.change(state.Change{Record: r, Delete: true}) }

func (c *Core) change(change state.Change) {
	c.state.Apply(change)
	c.journal.add(change)
}

func (c *Core) call(call Call) { c.journal.calls = append(c.journal.calls, call) }

func (c *Core) newUUID() uuid.UUID {
	id, _ := uuid.NewRandomFromReader(c.random) // ChaCha8 never fails to read
	return id
}
