package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// clock follows the machine's time but never goes backwards. While it is ahead, as after a leader whose
// clock was fast, it runs slow instead of standing still, so that deadlines still come and the lead shrinks.
type clock struct {
	told    time.Time // the last time given, with its monotonic reading
	current time.Time
}

func newClock(stored state.Time, now time.Time) clock { return clock{told: now, current: stored.Std()} }

func (c *clock) advance(now time.Time) state.Time {
	elapsed := max(now.Sub(c.told), 0)
	c.told = now
	c.current = c.current.Add(elapsed - elapsed/8)
	if wall := now.Round(0); wall.After(c.current) {
		c.current = wall
	}
	return state.At(c.current)
}
