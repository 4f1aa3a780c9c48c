package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/apply"
	"github.com/berth-scheduler/berth/pkg/scheduler/machines"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/scheduler/session"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Core is one leader's scheduler. Everything in it but the state can be rebuilt from the state.
type Core struct {
	session  *session.Session
	config   Config
	state    *state.Reader
	placer   *placement.Placer
	applier  *apply.Applier
	machines *machines.Machines
	events   []protocol.Event // those that earlier steps left
	replies  []Reply
}

// assemble wires up a core. The applier tells observer of its changes or, if that is nil, the other parts.
func assemble(config Config, s *state.State, placer *placement.Placer, observer apply.Observer, random *rand.ChaCha8, now state.Time, cold bool) *Core {
	c, parts := &Core{config: config, state: &s.Reader, placer: placer}, &observers{}
	c.applier = apply.New(s, placer, cmp.Or[apply.Observer](observer, parts), random, now)
	if c.applier.SetPrincipal(config.Principal); config.Poison {
		c.applier.Sabotage(poison)
	}
	c.session = session.New(c.applier, placer, cold)
	c.machines = machines.New(machines.Config{
		LossShare: cmp.Or(config.LossShare, 0.2), MaintenanceLead: cmp.Or(config.MaintenanceLead, 30*time.Minute),
		UnheardLimit: cmp.Or(config.UnheardLimit, 90*time.Second),
	}, c.applier, placer)
	*parts = observers{c.session, c.machines}
	return c
}

// observers passes the applier's news on.
type observers struct {
	*session.Session
	machines *machines.Machines
}

func (o *observers) Changed(old, now state.Record) {
	o.Session.Changed(old, now)
	o.machines.Changed(old, now)
}

// New starts a term on a state that the core then owns.
func New(config Config, stored *state.State, term Term, now time.Time) (*Core, error) {
	control := *stored.Control()
	if control.FrameworkID == "" && config.FrameworkID == "" && stored.TotalCounts().Records() > 0 {
		return nil, errors.New("the store holds tasks but no framework ID, and a new framework would run them twice: " +
			"restore a backup, or give the ID that Mesos shows with --framework-id")
	}
	if control.Registered && config.FrameworkID != "" && config.FrameworkID != control.FrameworkID {
		return nil, fmt.Errorf("--framework-id is %s, but this store belongs to framework %s: leave the setting out, or use another etcd prefix",
			config.FrameworkID, control.FrameworkID)
	}
	placer := placement.New(stored, config.HostSuffix)
	placer.SetRoles(config.Roles)
	c := assemble(config, stored, placer, nil, term.Random, state.At(now), term.Cold && stored.JobCount() > 0)
	c.applier.LoadAll()

	// The framework ID is stored before Mesos hears of it, so that no leader can leave a second framework behind.
	if !control.Registered {
		control.FrameworkID = cmp.Or(config.FrameworkID, control.FrameworkID, c.applier.NewUUID().String()+"-berth")
	}
	control.FingerprintKey = cmp.Or(control.FingerprintKey, term.Key)
	elected := &state.Event{Type: "leader.elected", Message: term.Leader + " leads", Actor: term.Leader, Reason: term.Cause}
	if term.Previous != "" {
		elected.Message += " after " + term.Previous
	}
	// Rounded up, so that a quick takeover does not read as an unknown one.
	elected.TakeoverMillis = (term.Takeover + time.Millisecond - 1).Milliseconds()
	c.applier.Put(elected, &control)
	if term.Restored {
		c.session.BrakeForRestore("the store was restored or rolled back")
	}
	c.applier.Call(protocol.Connect{FrameworkID: control.FrameworkID, First: !control.Registered && config.FrameworkID == ""})
	return c, nil
}

// A step takes in events of stepWeight together. The weights are in proportion to the time that each kind takes.
const stepWeight, offerWeight, updateWeight, commandWeight = 3000, 1, 2, 10

// Step does a bounded amount of the work that the events and the time call for. The rest is left to the next steps.
func (c *Core) Step(now time.Time, events []protocol.Event) {
	c.applier.Begin(state.At(now))
	c.events = append(c.events, events...)
	for room := stepWeight; room > 0 && len(c.events) > 0; {
		event := c.events[0]
		c.events[0] = nil
		switch e := event.(type) {
		case protocol.Offered:
			if most := room / offerWeight; len(e.Offers) > most {
				event, c.events[0] = protocol.Offered{Offers: e.Offers[:most]}, protocol.Offered{Offers: e.Offers[most:]}
			}
			room -= offerWeight * len(e.Offers)
		case *Command:
			room -= commandWeight
		default:
			room -= updateWeight
		}
		if c.deliver(event); c.events[0] == nil {
			c.events = c.events[1:]
		}
	}
	c.machines.Run()
	c.session.Run(c.machines)
}

func (c *Core) deliver(event protocol.Event) {
	switch e := event.(type) {
	case *protocol.Update:
		if task := c.session.Update(e); task != nil {
			c.machines.Updated(task, e)
		}
	case protocol.Offered:
		for i := range e.Offers {
			if c.machines.Offered(&e.Offers[i]); !c.machines.Release(&e.Offers[i]) {
				c.placer.AddOffer(e.Offers[i].Offer, c.applier.Now())
			}
		}
		c.applier.Lift(plan.Offers)
	case protocol.Delivered:
		c.session.Delivered(e.Tasks)
	case *Command:
		c.replies = append(c.replies, request{c, e}.reply())
	case protocol.Rescinded:
		c.placer.Rescind(e.Offer)
	case protocol.InverseOffered:
		c.machines.InverseOffered(e)
		c.session.InverseOffered(e)
	case protocol.AgentLost:
		c.machines.Lost(e.Agent)
	case protocol.Surveyed:
		c.machines.Surveyed(&e, c.session)
	case protocol.Subscribed:
		c.session.Subscribed(e.Stream)
		c.machines.Subscribed()
	case protocol.Disconnected:
		c.session.Disconnected(e.Cause)
	}
}

// Wake returns how long after the last Step the next is due without an event. Zero is at once.
func (c *Core) Wake() time.Duration {
	if len(c.events) > 0 {
		return 0
	}
	now := c.applier.Now()
	return max(min(now.Add(time.Hour), c.machines.Next(), c.session.Next()).Since(now), 0)
}

// Take returns what was decided since the last call, or nil.
func (c *Core) Take() *Batch {
	groups, calls := c.applier.Take()
	if len(groups)+len(calls)+len(c.replies) == 0 {
		return nil
	}
	batch := &Batch{Groups: groups, State: c.applier.Snapshot(), Stream: c.session.Stream(), Calls: calls, Replies: c.replies}
	c.replies = nil
	return batch
}

// taskBytes is what a task needs of the store's quota: its record, and the revisions of it that are kept for a while.
const taskBytes = 1536

// SetSpace gives the store's quota in bytes, or zero for none, and says why it must not grow, if it must not.
// New specs are then refused, and large jobs do not grow.
func (c *Core) SetSpace(quota int64, full string) {
	conditions := c.applier.Conditions()
	conditions.StoreFull, conditions.StoreTasks = full, int32(min(quota/taskBytes, math.MaxInt32))
	c.applier.SetConditions(conditions)
}

// DisputeClock says whether another replica tells another time, with no third to decide.
// Stored times that lie in the future are then left as they are.
func (c *Core) DisputeClock(disputed bool) {
	conditions := c.applier.Conditions()
	conditions.ClockDisputed = disputed
	c.applier.SetConditions(conditions)
}

// Check verifies the invariants of every index. It reads all records, so it is for tests.
func (c *Core) Check() error { return c.applier.Check() }
