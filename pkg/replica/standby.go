package replica

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-scheduler/berth/election"
)

// catchUpTimeout is how long a replica may hold a term without being able to lead.
const catchUpTimeout = 10 * time.Second

// standBy mirrors the store until this replica holds a term and every commit before it.
// It stands for election only after rest. Without a term, ctx has ended or the error is fatal.
func (r *Replica) standBy(ctx context.Context, rest time.Duration) (*election.Term, error) {
	from := r.committed.Load()
	sink := newMirror(r, from)
	mirroring, stop := context.WithCancel(ctx)
	var fatal error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := r.store.Mirror(mirroring, from.at, sink); mirroring.Err() == nil {
			fatal = err
		}
		stop()
	}()
	term := r.campaign(mirroring, sink, rest)
	stop()
	<-ended
	r.election.SetEligible(false)
	r.problems.set(mirrorProblem, nil)
	if fatal != nil && term != nil {
		term.End()
		term = nil
	}
	return term, fatal
}

func (r *Replica) campaign(ctx context.Context, sink *mirror, rest time.Duration) *election.Term {
	for rested := time.After(r.etcd.Scaled(rest)); ; r.election.SetEligible(rested == nil && sink.healthy.Load()) {
		select {
		case <-rested:
			rested = nil
		case <-sink.news:
		case term := <-r.election.Terms():
			if r.catchUp(ctx, term) {
				return term
			}
			r.election.SetEligible(false)
			term.End()
			rested = time.After(r.etcd.Scaled(restAfterFailure))
		case <-ctx.Done():
			return nil
		}
	}
}

// catchUp keeps a new term alive until the mirror equals the store, and reports whether it came to.
func (r *Replica) catchUp(ctx context.Context, term *election.Term) bool {
	ctx, cancel := r.etcd.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- r.awaitLatest(ctx) }()
	pulse := time.NewTicker(r.etcd.Scaled(election.PulseInterval))
	defer pulse.Stop()
	for {
		select {
		case <-pulse.C:
			term.Pulse(false)
		case <-term.Done():
			return false
		case err := <-done:
			if err != nil {
				r.log.Warn("giving up leadership: cannot catch up with the store", "error", err)
			}
			return err == nil
		}
	}
}

// awaitLatest needs the very commit that etcd holds, not just its number, which a rollback reuses.
// A replica that has just started also learns the others' clocks first.
func (r *Replica) awaitLatest(ctx context.Context) error {
	select {
	case <-r.clocksCompared:
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		at, have, err := r.barrier(ctx)
		if err == nil && have.at.Sequence == at.Sequence {
			return nil
		}
		if !r.etcd.Pause(ctx, retryPause) {
			return cmp.Or(err, ctx.Err())
		}
	}
}
