package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// After a restore, launches wait this long for Mesos to name the tasks that the store lacks.
	adoptionTime = 2 * time.Second
	// After a cold start, launches and kills wait this long for the first sign that the store was rolled back.
	coldHold = time.Second
	// A large cluster's answers take longer than that, and count as a sign for this long.
	coldWatch = time.Minute
)

// coldStart is the caution of a leader that cannot know whether etcd was restored from a snapshot before its term.
type coldStart struct {
	holding   bool
	waryUntil state.Time
}

func (c *Core) endColdHold() {
	if c.coldStart.holding && c.stream != 0 && c.now >= c.offers.launchAfter {
		c.coldStart.holding = false
		c.unpark()
	}
}

// askForAllFirst has launches wait for Mesos to name every task that it knows.
func (c *Core) askForAllFirst(wait time.Duration) {
	c.call(Reconcile{})
	c.offers.launchAfter = c.now.Add(wait)
}

func (c *Core) brakeForRestore(reason string) {
	c.setBrake(&state.Brake{Cause: state.Restored, Reason: reason, Since: c.now})
	c.log(state.Event{Type: "brake.restore", Message: "nothing is launched or killed until `berth resume`", Reason: reason})
}

// knownRolledBack reports whether the store is older than what Mesos runs. It pulls the brake if this
// news of an adoptable task is the first sign of that.
func (c *Core) knownRolledBack(id state.TaskID, u *Update) bool {
	if c.state.Control().Brake.Is(state.Restored) {
		return true
	}
	if !c.showsRollback(id, u) {
		return false
	}
	c.brakeForRestore("the store was rolled back: it lacks the launch of task " + u.Task)
	c.askForAllFirst(adoptionTime)
	return true
}

func (c *Core) showsRollback(id state.TaskID, u *Update) bool {
	if c.state.Task(id) != nil {
		// It is stored as pending, and no launch leaves before it is stored.
		return true
	}
	// A sound store also lacks the tasks that it has pruned. Agents may repeat their updates, and later attempts follow them.
	_, attempts := c.inSlot(id.Slot)
	return c.now < c.coldStart.waryUntil && u.UUID == nil && id.Attempt >= attempts
}
