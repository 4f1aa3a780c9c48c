package sim

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// maxIdleSteps is how often in a row the core may ask for a step at once, with no event in between.
	// It leaves room for a full queue of runs without tasks, each of which takes two.
	maxIdleSteps = 500
	// alwaysChecked is the number of tasks up to which the core's indexes are checked after every step. Above, it is a share of them.
	alwaysChecked = 50
	// coldHold is how long after it has first subscribed a leader that started cold launches and kills nothing.
	coldHold = time.Second
)

// checkedCore is the production core as the loop sees it, with the checks of what goes in and comes out.
type checkedCore struct {
	*scheduler.Core
	leader *leader

	// taken is the batch whose commit is in flight, and takenLate says that another led by then.
	taken     *scheduler.Batch
	takenLate bool
	// brake is the one that the last batch left on.
	brake *state.Brake
	// cold says that the term began cold on a store with jobs. subscribedAt is zero until the core has had a stream.
	cold             bool
	subscribedAt     time.Time
	steppedAt, dueAt time.Time
	// The batch that was last taken was decided between these two of the core's times.
	decidedFrom, decidedUntil time.Time
	// untakenSince is the time of the first step whose decisions may be untaken, or zero.
	untakenSince time.Time

	// commands holds the IDs of those that it has been given.
	commands  map[string]bool
	idleSteps int
	// asleep is set during a step that the core has said it does not need.
	asleep bool
}

func newCheckedCore(l *leader, stored *state.State, term scheduler.Term) *checkedCore {
	c := &checkedCore{leader: l, commands: map[string]bool{}, brake: stored.Control().Brake, cold: term.Cold && stored.JobCount() > 0}
	if c.cold {
		l.coverage["cold starts"]++
	}
	if l.planted.term != nil {
		l.planted.term(&term)
	}
	now, _ := l.coreTime()
	var err error
	if c.Core, err = scheduler.New(scheduler.Config{Roles: []string{role}, Principal: role}, stored, term, now); err != nil {
		l.fail("P2", "%s cannot start: %v", l, err)
	}
	return c
}

// Step implements replica.Core.
func (c *checkedCore) Step(_ time.Time, events []protocol.Event) {
	l := c.leader
	now, disputed := l.coreTime()
	l.coverage["steps"]++
	if c.steppedAt = now; c.untakenSince.IsZero() {
		c.untakenSince = now
	}
	for i, event := range events {
		l.log(l, "<-", event)
		switch event := event.(type) {
		case protocol.Subscribed:
			if c.subscribedAt.IsZero() {
				c.subscribedAt = now
			}
		case *protocol.Update:
			if p := l.master.processes[event.Task]; p != nil {
				p.toldTerm = max(p.toldTerm, l.term)
			}
		case *scheduler.Command:
			if i == 0 {
				l.checker.preview(l, event)
			}
			c.commands[event.ID] = true
		}
	}
	if c.idleSteps++; len(events) > 0 {
		c.idleSteps = 0
	}
	if l.planted.events != nil {
		events = l.planted.events(l, events)
	}
	if l.planted.now != nil {
		now = l.planted.now(l, now)
	}
	c.DisputeClock(disputed)
	c.Core.Step(now, events)
	if len(events) > 0 || !now.Before(c.dueAt) {
		c.checkIndexes()
	}
}

// checkIndexes follows each step that had something to do. That the others do nothing is checkAtRest's concern.
func (c *checkedCore) checkIndexes() {
	l := c.leader
	if records := l.checker.state.TotalCounts().Records(); records < alwaysChecked || l.random.Int32N(records*records) < alwaysChecked*alwaysChecked {
		if err := c.Check(); err != nil {
			l.fail("index", "%v", err)
		}
	}
}

// Wake implements replica.Core.
func (c *checkedCore) Wake() time.Duration {
	wait := c.Core.Wake()
	if c.leader.planted.wake != nil {
		wait = c.leader.planted.wake(wait)
	}
	if c.dueAt = c.steppedAt.Add(wait).Truncate(time.Millisecond); wait > 0 {
		c.idleSteps = 0
	} else if c.idleSteps > maxIdleSteps {
		c.leader.fail("wake", "%s spins", c.leader)
	}
	return wait
}

// Take implements replica.Core.
func (c *checkedCore) Take() *scheduler.Batch {
	l := c.leader
	c.taken, c.takenLate = c.Core.Take(), l.deposed()
	from := c.untakenSince
	if c.untakenSince = (time.Time{}); c.taken == nil {
		return nil
	}
	c.decidedFrom, c.decidedUntil = from, c.steppedAt
	if c.asleep {
		l.fail("wake", "%s would have slept on, and has work: %s", l, describe(c.taken))
	}
	if l.planted.batch != nil {
		l.planted.batch(l, c.taken)
	}
	c.checkHolds(c.taken)
	c.checkKills(c.taken)
	c.brake = c.taken.State.Control().Brake
	return c.taken
}

// checkHolds checks that nothing is launched, killed or shut down during the cold hold, or by a batch that is paused
// from its start to its end.
func (c *checkedCore) checkHolds(batch *scheduler.Batch) {
	// The core's time is cut to whole milliseconds.
	cold := c.cold && (c.subscribedAt.IsZero() || c.steppedAt.Sub(c.subscribedAt) < coldHold-time.Millisecond)
	paused := c.brake.Pauses()
	for _, group := range batch.Groups {
		for _, change := range group {
			if control, ok := change.Record.(*state.Control); ok {
				paused = paused && control.Brake.Pauses()
			}
		}
	}
	for _, call := range batch.Calls {
		asked := false
		switch call := call.(type) {
		case protocol.Launch, protocol.Shutdown, protocol.Release:
		case protocol.Kill:
			main, _ := state.CutMember(call.Task)
			asked = c.brake.Is(state.ManualPause) && c.leader.operator.killed[main]
		default:
			continue
		}
		if cold {
			c.leader.fail("hold", "%s is decided during the cold hold", describe(call))
		}
		if paused && !asked {
			c.leader.fail("hold", "%s is decided while Berth is paused", describe(call))
		}
	}
}

// checkKills checks that no KILL is repeated within a grace that Mesos has confirmed, since each starts it anew.
func (c *checkedCore) checkKills(batch *scheduler.Batch) {
	for _, call := range batch.Calls {
		kill, ok := call.(protocol.Kill)
		if _, sidecar := state.CutMember(kill.Task); !ok || sidecar != "" {
			continue
		}
		task := batch.State.Task(must(state.ParseTaskID(kill.Task)))
		if task == nil || task.State != state.Killing || task.SignalledAt == 0 || task.SignalledAt >= state.At(c.decidedFrom) {
			continue
		}
		if since := state.At(c.decidedUntil).Since(task.SignalledAt); since < time.Duration(batch.State.Stage(task).KillGrace) {
			c.leader.fail("grace", "%s is killed again %s into its grace", task.ID, since)
		}
	}
}

func (c *checkedCore) answer(query scheduler.Query) scheduler.Answer {
	answer := c.Snapshot().Answer(query)
	if planted := c.leader.planted.answer; planted != nil {
		planted(&answer)
	}
	return answer
}
