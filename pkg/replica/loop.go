package replica

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// IdleCheck is how long a leader goes without proof that the store is still as it left it.
const IdleCheck = time.Second

// Core is the part of a scheduler.Core that a Loop drives.
type Core interface {
	Decider
	Step(now time.Time, events []protocol.Event)
	Wake() time.Duration
}

// Outputs carries out what a Loop decides. No method may block, or call the Loop.
type Outputs interface {
	// Store begins a fenced commit, whose result must come back through Loop.Committed.
	Store(Commit)
	// Publish shows readers a state that is stored.
	Publish(*state.State, store.Position)
	// Send passes calls to Mesos.
	Send(protocol.Stream, []protocol.Call)
	// SetTimer asks for a Loop.Step after the wait. It replaces the last request.
	SetTimer(wait time.Duration)
}

// LoopConfig is what a term starts from.
type LoopConfig struct {
	Core    Core
	Inbox   *Inbox
	Outputs Outputs
	// At is the position of the state that the core was made from.
	At store.Position
	// Restored says that the store is marked with store.RestoredKey.
	Restored bool
	// IdleCheck and StallLimit are this package's IdleCheck and the election's StallLimit, at the caller's time scale.
	IdleCheck, StallLimit time.Duration
}

// Loop is the logic of a leader's term: events, one step, one fenced commit, then effects. It does no I/O, reads no
// clock and belongs to one goroutine, so that a replica and the simulation run the same code.
//
// Its owner calls Step at the start, when the inbox is ready and when the timer fires; Committed once for each
// Outputs.Store; and Pulse at a steady rate.
type Loop struct {
	config    LoopConfig
	gate      *Gate
	published store.Sequence

	committing bool
	gated      bool      // the gate began the commit in flight, and waits for it
	since      time.Time // when committing last changed
	stopping   bool
}

// NewLoop starts a term. It does nothing before the first Step.
func NewLoop(config LoopConfig, now time.Time) *Loop {
	return &Loop{config: config, gate: NewGate(config.Core, config.Restored), published: config.At.Sequence, since: now}
}

// Step gives the core the new events, and commits what it decides unless a commit is in flight.
func (l *Loop) Step(now time.Time) {
	if l.stopping {
		return
	}
	l.config.Core.Step(now, l.config.Inbox.take())
	l.beginCommit(now)
	l.config.Outputs.SetTimer(l.config.Core.Wake())
}

// Committed takes the result of the commit in flight, and on success lets its effects leave. An error ends the term.
func (l *Loop) Committed(now time.Time, at store.Position, result error) error {
	l.committing, l.since = false, now
	if l.gated {
		if batch := l.gate.Finish(result); batch != nil {
			l.release(batch, at)
		}
	}
	if result != nil {
		l.Stop()
		return fmt.Errorf("committing: %w", result)
	}
	// What piled up meanwhile goes out first, so that the next step overlaps its commit.
	l.beginCommit(now)
	l.Step(now)
	return nil
}

// Pulse has an idle leader test its fence, and reports whether the commit in flight has stalled.
func (l *Loop) Pulse(now time.Time) (stalled bool) {
	waited := now.Sub(l.since)
	if l.committing {
		return waited > l.config.StallLimit
	}
	if waited > l.config.IdleCheck && !l.stopping {
		l.store(now, Commit{}, false)
	}
	return false
}

// Stop ends steps and commits, and reports whether a commit is still in flight. What the core has decided since that
// began is dropped: its commands are sent again, and Mesos repeats what was not acknowledged.
func (l *Loop) Stop() (committing bool) {
	l.stopping = true
	return l.committing
}

func (l *Loop) beginCommit(now time.Time) {
	if l.committing || l.stopping {
		return
	}
	if commit, ok := l.gate.Begin(); ok {
		l.store(now, commit, true)
	}
}

func (l *Loop) store(now time.Time, commit Commit, gated bool) {
	l.committing, l.gated, l.since = true, gated, now
	l.config.Outputs.Store(commit)
}

// release publishes first, so that whoever gets a reply can read what it speaks of.
func (l *Loop) release(batch *scheduler.Batch, at store.Position) {
	if at.Sequence != l.published {
		l.published = at.Sequence
		l.config.Outputs.Publish(batch.State, at)
	}
	l.config.Outputs.Send(batch.Stream, batch.Calls)
	l.config.Inbox.answer(batch.Replies, at.Number)
}
