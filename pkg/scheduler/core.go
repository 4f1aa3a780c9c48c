package scheduler

import (
	"errors"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// Core is one leader's scheduler.
type Core struct{}

// New starts a term on a state that the core then owns.
func New(config Config, stored *state.State, term Term, now time.Time) (*Core, error) {
	return nil, errors.New("the core is not written yet")
}

// Step takes in events, and does a bounded amount of the work that they and the time call for.
func (c *Core) Step(now time.Time, events []Event) {}

// Wake returns how long after the last Step the next is due without an event. Zero is at once.
func (c *Core) Wake() time.Duration { return time.Hour }

// Take returns what was decided since the last call, or nil.
func (c *Core) Take() *Batch { return nil }

// Answer answers a query, and changes nothing.
func (c *Core) Answer(q Query) Answer { return Answer{} }

// RefuseJobs makes the core refuse new jobs with this cause, or, if it is empty, take them again.
func (c *Core) RefuseJobs(cause string) {}

func (Subscribed) deliver(*Core)     {}
func (Disconnected) deliver(*Core)   {}
func (Offered) deliver(*Core)        {}
func (Rescinded) deliver(*Core)      {}
func (InverseOffered) deliver(*Core) {}
func (AgentLost) deliver(*Core)      {}
func (Delivered) deliver(*Core)      {}
func (*Update) deliver(*Core)        {}
func (Surveyed) deliver(*Core)       {}
func (*Command) deliver(*Core)       {}
