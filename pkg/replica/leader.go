package replica

import (
	"context"
	crand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/store"
)

const (
	// commitTimeout is how long a leader tries to learn a commit's outcome before it steps down.
	commitTimeout = 10 * time.Second
	// idleCheck is how long a leader goes without proof that the store is still as it left it.
	idleCheck = time.Second
	// restAfterFailure gives the standbys the first chance, and paces a failure that repeats.
	restAfterFailure = 500 * time.Millisecond
)

// errHandedOver ends the loop after a planned handover.
var errHandedOver = errors.New("handed over")

// fatalError is a reason to stop the replica, not just its term.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// leader is one term's working state. Other goroutines use only term, driver, inbox and the channels.
type leader struct {
	*Replica
	term   *election.Term
	driver *mesos.Driver
	inbox  *inbox
	// errands run on the loop's goroutine, between steps.
	errands chan func()
	// successors brings the standby to hand over to, or nil to leave without one.
	successors chan *election.Replica

	core      *scheduler.Core
	gate      *Gate
	committer *store.Committer
	results   chan commitResult
	// inFlight says that the committer is in use; since then, or since it last was.
	inFlight bool
	since    time.Time
}

type commitResult struct {
	at    store.Position
	err   error
	gated bool // the gate began it, and waits for it
}

// lead runs one term to its end, and returns how long to rest before standing again.
func (r *Replica) lead(ctx context.Context, term *election.Term) (rest time.Duration, fatal error) {
	defer term.End()
	l, err := r.newLeader(term)
	if err == nil {
		r.log.Info("leading", "cause", term.Origin.Cause, "previous", term.Origin.Previous)
		r.metrics.terms.WithLabelValues(string(term.Origin.Cause)).Inc()
		err = l.run(ctx)
	}
	switch {
	case errors.As(err, new(fatalError)):
		return 0, err
	case errors.Is(err, errHandedOver):
		return 0, nil
	case errors.Is(err, store.ErrFenced):
		r.log.Warn("no longer leading", "cause", err)
		return 0, nil
	}
	r.log.Error("stepping down", "cause", err)
	return restAfterFailure, nil
}

func (r *Replica) newLeader(term *election.Term) (*leader, error) {
	from := r.committed.Load()
	var seed [32]byte
	crand.Read(seed[:])
	core, err := scheduler.New(r.config.Scheduler, from.state.Snapshot(), scheduler.Term{
		Leader: r.config.ID, Previous: term.Origin.Previous, Cause: string(term.Origin.Cause), Takeover: term.Gap(),
		Restored: from.restored, Cold: term.Gap() == 0,
		Random: rand.NewChaCha8(seed),
	}, time.Now())
	if err != nil {
		return nil, fatalError{err}
	}
	l := &leader{
		Replica: r, term: term, inbox: newInbox(), errands: make(chan func()), successors: make(chan *election.Replica),
		core: core, gate: NewGate(core, from.restored), results: make(chan commitResult, 1), since: time.Now(),
		committer: store.NewCommitter(r.store, term.Fence, from.at, uuid.NewString),
	}
	l.driver = mesos.NewDriver(r.mesos, term.Confirm, l.inbox.add)
	return l, nil
}

// run leads until the term ends or ctx does, and returns why it ended.
func (l *leader) run(ctx context.Context) error {
	lasting, end := context.WithCancel(l.stopped)
	var helpers sync.WaitGroup
	helpers.Go(func() { l.superviseMesos(lasting) })
	helpers.Go(func() { l.leaveWhenDone(lasting, ctx.Done()) })
	l.leading.set(l)
	err := l.loop(lasting)
	l.leading.set(nil)
	l.term.End()
	end()
	l.driver.Close()
	helpers.Wait()
	l.problems.set(mesosProblem, nil)
	return err
}

// loop is the only goroutine that touches the core. It never waits for etcd or Mesos.
func (l *leader) loop(ctx context.Context) error {
	pulse := time.NewTicker(l.etcd.Scaled(election.PulseInterval))
	defer pulse.Stop()
	wake := time.NewTimer(0)
	defer wake.Stop()
	l.refuseJobsNearQuota()
	for {
		select {
		case <-l.inbox.wake:
		case <-wake.C:
		case result := <-l.results:
			if err := l.finishCommit(result); err != nil {
				return err
			}
			// What piled up meanwhile goes out first, so that the next step overlaps its commit.
			l.beginCommit(ctx)
		case <-pulse.C:
			l.pulse(ctx)
			continue
		case errand := <-l.errands:
			errand()
			continue
		case successor := <-l.successors:
			return l.handOver(ctx, successor)
		case <-l.driver.Failed():
			return fatalError{l.driver.Err()}
		case <-l.term.Done():
			return store.ErrFenced
		}
		now := time.Now()
		l.core.Step(now, l.inbox.take())
		l.metrics.steps.Observe(time.Since(now).Seconds())
		l.beginCommit(ctx)
		wake.Reset(l.core.Wake())
	}
}

// pulse sends a heartbeat, and does what needs no step.
func (l *leader) pulse(ctx context.Context) {
	waited := time.Since(l.since)
	l.term.Pulse(l.inFlight && waited > l.etcd.Scaled(election.StallLimit))
	if !l.inFlight && waited > l.etcd.Scaled(idleCheck) {
		l.send(ctx, Commit{}, false)
	}
	l.refuseJobsNearQuota()
}

func (l *leader) refuseJobsNearQuota() {
	cause := ""
	if space := l.space.Load(); space.NearQuota() {
		cause = "etcd is near its quota: " + space.Use() + " is used"
	}
	l.core.RefuseJobs(cause)
}

func (l *leader) beginCommit(ctx context.Context) {
	if l.inFlight {
		return
	}
	if commit, ok := l.gate.Begin(); ok {
		l.send(ctx, commit, true)
	}
}

func (l *leader) send(ctx context.Context, commit Commit, gated bool) {
	l.inFlight, l.since = true, time.Now()
	go func() {
		ctx, cancel := l.etcd.WithTimeout(ctx, commitTimeout)
		defer cancel()
		at, err := l.committer.Commit(ctx, commit.Groups())
		l.results <- commitResult{at, err, gated}
	}()
}

// finishCommit lets a batch's effects leave, if its commit succeeded.
func (l *leader) finishCommit(result commitResult) error {
	l.metrics.commits.Observe(time.Since(l.since).Seconds())
	l.inFlight, l.since = false, time.Now()
	if !result.gated {
		return result.err
	}
	batch := l.gate.Finish(result.err)
	if batch == nil {
		return fmt.Errorf("committing: %w", result.err)
	}
	if result.at.Sequence != l.committed.Load().at.Sequence {
		l.committed.publish(batch.State, result.at, false)
	}
	l.driver.Send(batch.Stream, batch.Calls)
	l.inbox.answer(batch.Replies, result.at.Number)
	return nil
}
