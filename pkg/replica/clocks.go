package replica

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// ClockTolerance is how far two clocks may differ and still agree.
	ClockTolerance = 2 * time.Second
	// ClockMemory is how long a replica's clock still counts after it was last heard, so that it
	// can settle a disagreement between the replicas that outlive it.
	ClockMemory = 10 * time.Minute
	// maxClockRoundTrip keeps the error of a measurement, half its round trip, well within the tolerance.
	maxClockRoundTrip = ClockTolerance / 2
)

// Clocks compares one replica's clock with the others'. It does no I/O and reads no clock.
// The zero value knows no other replica. It is safe for concurrent use.
//
// An uptime is the time since any fixed moment, on a clock that nobody can set. The others' clocks are
// kept relative to it, so a jump of this replica's own shows at once, without a new measurement.
type Clocks struct {
	mu    sync.Mutex
	peers map[string]peerClock
	wrong bool // as last judged
}

// peerClock is what another replica's clock showed at one uptime.
type peerClock struct {
	showed time.Time
	at     time.Duration
}

// Observe records what a replica's clock showed between two uptimes.
func (c *Clocks) Observe(replica string, showed time.Time, asked, answered time.Duration) {
	if answered-asked > maxClockRoundTrip {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers == nil {
		c.peers = map[string]peerClock{}
	}
	c.peers[replica] = peerClock{showed.Round(0), asked + (answered-asked)/2}
}

// ClockVerdict is what the replicas' clocks say together.
type ClockVerdict struct {
	// Now is the time to go by: this replica's own, or the median if its own is wrong.
	Now time.Time
	// Ahead is how far this replica's clock is ahead of Now. It is zero unless that clock is wrong.
	Ahead time.Duration
	// Dispute is zero unless the clocks are evenly split, as two that disagree are.
	// It is then how far Now is ahead of the other side.
	Dispute time.Duration
}

// Disputed reports whether nothing shows which time is right.
func (v ClockVerdict) Disputed() bool { return v.Dispute != 0 }

// Judge takes what this replica's clock shows at an uptime.
func (c *Clocks) Judge(own time.Time, uptime time.Duration) ClockVerdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	own = own.Round(0)
	maps.DeleteFunc(c.peers, func(_ string, p peerClock) bool { return uptime-p.at > ClockMemory })
	times := append(make([]time.Time, 0, 8), own)
	for _, p := range c.peers {
		times = append(times, p.showed.Add(uptime-p.at))
	}
	slices.SortFunc(times, time.Time.Compare)
	// An even number of clocks has two medians. The one nearer to this replica's counts.
	median, other := times[(len(times)-1)/2], times[len(times)/2]
	if own.Sub(other).Abs() < own.Sub(median).Abs() {
		median, other = other, median
	}
	// A wrong clock must come well within the tolerance, or one at its edge would change sides with each measurement.
	limit := ClockTolerance
	if c.wrong {
		limit /= 2
	}
	verdict := ClockVerdict{Now: own}
	if c.wrong = own.Sub(median).Abs() > limit; c.wrong {
		verdict.Now, verdict.Ahead = median, own.Sub(median)
	}
	if median.Sub(other).Abs() > ClockTolerance {
		verdict.Dispute = verdict.Now.Sub(other)
	}
	return verdict
}

// problem describes the verdict for the status, or returns nil.
func (v ClockVerdict) problem() error {
	switch {
	case v.Disputed():
		return fmt.Errorf("it is %s another replica's, and no majority shows which is right", aheadOrBehind(v.Dispute+v.Ahead))
	case v.Ahead != 0:
		return fmt.Errorf("it is %s the other replicas', so this replica goes by their time", aheadOrBehind(v.Ahead))
	}
	return nil
}

func aheadOrBehind(d time.Duration) string {
	if d < 0 {
		return d.Abs().Round(time.Second).String() + " behind"
	}
	return d.Round(time.Second).String() + " ahead of"
}

// TermClock gives one term's core a time that never goes back. The zero value begins a term.
type TermClock struct{ latest time.Time }

// Advance takes a ClockVerdict's Now, and stands still through a step back that is within the tolerance.
// After a larger one it returns an error: the term must end, and the next starts from the earlier time.
func (c *TermClock) Advance(now time.Time) (time.Time, error) {
	if back := c.latest.Sub(now); back > ClockTolerance {
		return c.latest, fmt.Errorf("the time went back by %s", back.Round(time.Second))
	}
	if now.After(c.latest) {
		c.latest = now
	}
	return c.latest, nil
}
