package replica

import (
	"context"
	crand "crypto/rand"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

const (
	// commitTimeout is how long a leader tries to learn a commit's outcome before it steps down.
	commitTimeout = 10 * time.Second
	// restAfterFailure gives the standbys the first chance, and paces a failure that repeats.
	restAfterFailure = 500 * time.Millisecond
)

// errHandedOver ends the loop after a planned handover.
var errHandedOver = errors.New("handed over")

// fatalError is a reason to stop the replica, not just its term.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// leader runs one term's Loop on goroutines, timers and sockets. Other goroutines use only term, driver, inbox and the channels.
type leader struct {
	*Replica
	term   *election.Term
	driver *mesos.Driver
	inbox  *Inbox
	// errands run on the loop's goroutine, between steps.
	errands chan func()
	// successors brings the standby to hand over to, or nil to leave without one.
	successors chan *election.Replica

	lasting   context.Context // ends with the term
	core      *scheduler.Core
	clock     TermClock
	loop      *Loop
	committer *store.Committer
	arrivals  chan struct{} // the inbox has events
	timer     *time.Timer
	results   chan commitResult
}

type commitResult struct {
	at  store.Position
	err error
}

// timedCore gives each step the replicas' time in place of this machine's, and measures it.
type timedCore struct {
	*scheduler.Core
	leader *leader
}

func (c timedCore) Step(_ time.Time, events []protocol.Event) {
	defer prometheus.NewTimer(c.leader.metrics.steps).ObserveDuration()
	verdict := c.leader.judgeClock()
	c.DisputeClock(verdict.Disputed())
	now, _ := c.leader.clock.Advance(verdict.Now) // after an error, the next pulse ends the term
	c.Core.Step(now, events)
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
	now, stored := r.judgeClock().Now, from.state.Snapshot()
	migration := stored.Migrate()
	if migration != nil {
		r.log.Info("migrating the store; replicas of an older format will exit", "format", store.Format, "changes", len(migration))
	}
	core, err := scheduler.New(r.config.Scheduler, stored, scheduler.Term{
		Leader: r.config.ID, Previous: term.Origin.Previous, Cause: string(term.Origin.Cause), Takeover: term.Gap(),
		Restored: from.restored, Cold: term.Gap() == 0, Key: crand.Text(),
		Random: rand.NewChaCha8(seed),
	}, now)
	if err != nil {
		return nil, fatalError{err}
	}
	l := &leader{
		Replica: r, term: term, errands: make(chan func()),
		successors: make(chan *election.Replica),
		core:       core, clock: TermClock{now}, arrivals: make(chan struct{}, 1), timer: time.NewTimer(0), results: make(chan commitResult, 1),
		committer: store.NewCommitter(r.store, term.Fence, from.at, uuid.NewString),
	}
	l.inbox = NewInbox(func() { signal(l.arrivals) })
	l.driver = mesos.NewDriver(r.mesos, term.Confirm, l.inbox.Add)
	l.loop = NewLoop(LoopConfig{
		Core: &migratingCore{timedCore{core, l}, migration}, Inbox: l.inbox, Outputs: l, At: from.at, Restored: from.restored,
		IdleCheck: r.etcd.Scaled(IdleCheck), StallLimit: r.etcd.Scaled(election.StallLimit),
	}, time.Now())
	return l, nil
}

// run leads until the term ends or ctx does, and returns why it ended.
func (l *leader) run(ctx context.Context) error {
	lasting, end := context.WithCancel(l.stopped)
	l.lasting = lasting
	var helpers sync.WaitGroup
	helpers.Go(func() { l.superviseMesos(lasting) })
	inherited := l.committed.Load()
	helpers.Go(func() { l.logJobsSetAside(lasting, inherited) })
	helpers.Go(func() { l.leaveWhenDone(lasting, ctx.Done()) })
	l.leading.set(l)
	err := l.drive(lasting)
	l.leading.set(nil)
	l.term.End()
	end()
	l.driver.Close()
	helpers.Wait()
	l.problems.set(mesosProblem, nil)
	return err
}

// drive is the only goroutine that touches the loop and the core. It never waits for etcd or Mesos.
func (l *leader) drive(ctx context.Context) error {
	pulse := time.NewTicker(l.etcd.Scaled(election.PulseInterval))
	defer pulse.Stop()
	defer l.timer.Stop()
	l.reportSpace()
	for {
		select {
		case <-l.arrivals:
			l.loop.Step(time.Now())
		case <-l.timer.C:
			l.loop.Step(time.Now())
		case result := <-l.results:
			if err := l.loop.Committed(time.Now(), result.at, result.err); err != nil {
				return err
			}
		case <-pulse.C:
			if _, err := l.clock.Advance(l.judgeClock().Now); err != nil {
				return err
			}
			l.term.Pulse(l.loop.Pulse(time.Now()))
			l.reportSpace()
		case errand := <-l.errands:
			errand()
		case successor := <-l.successors:
			return l.handOver(ctx, successor)
		case <-l.driver.Failed():
			return fatalError{l.driver.Err()}
		case <-l.term.Done():
			return store.ErrFenced
		}
	}
}

func (l *leader) reportSpace() {
	cause, space := "", l.space.Load()
	if space.NearQuota() {
		cause = "etcd is near its quota: " + space.Use() + " is used"
	}
	l.core.SetSpace(space.Quota, cause)
}

// Store implements Outputs. The commit is encoded off the loop too.
func (l *leader) Store(commit Commit) {
	go func() {
		defer prometheus.NewTimer(l.metrics.commits).ObserveDuration()
		ctx, cancel := l.etcd.WithTimeout(l.lasting, commitTimeout)
		defer cancel()
		at, err := l.committer.Commit(ctx, commit.Groups())
		l.results <- commitResult{at, err}
	}()
}

// Publish implements Outputs.
func (l *leader) Publish(s *state.State, at store.Position) { l.committed.publish(s, at, false) }

// Send implements Outputs.
func (l *leader) Send(stream protocol.Stream, calls []protocol.Call) { l.driver.Send(stream, calls) }

// SetTimer implements Outputs.
func (l *leader) SetTimer(wait time.Duration) { l.timer.Reset(wait) }
