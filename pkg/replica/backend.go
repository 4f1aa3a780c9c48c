package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// A call is held this long for an election or an outage to pass.
const (
	writePatience = 15 * time.Second
	readPatience  = 5 * time.Second
)

var _ backend.Backend = (*Replica)(nil)

// hold runs an API call within its limits. Any failure but a refusal makes it backend.ErrUnavailable.
func (r *Replica) hold(ctx context.Context, patience time.Duration, call func(context.Context) error) error {
	if !r.calls.TryAcquire(1) {
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, cmp.Or(r.problems.first(stoppingProblem), fmt.Errorf("%d calls are already waiting", maxCalls)))
	}
	defer r.calls.Release(1)
	ctx, cancel := r.etcd.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(r.stopped, cancel)()
	err := call(ctx)
	if err == nil || errors.As(err, new(*scheduler.Refusal)) {
		return err
	}
	return fmt.Errorf("%w: %w", backend.ErrUnavailable, cmp.Or(r.problems.first(stoppingProblem, etcdProblem), err))
}

// barrier returns the store's position, and a snapshot that is at least as new.
func (r *Replica) barrier(ctx context.Context) (store.Position, *snapshot, error) {
	at, err := r.store.Latest(ctx)
	if err != nil {
		return at, nil, err
	}
	have, err := r.committed.await(ctx, at.Number)
	return at, have, err
}

// Read returns committed state that holds every write acknowledged before the call.
func (r *Replica) Read(ctx context.Context) (current *state.State, err error) {
	err = r.hold(ctx, readPatience, func(ctx context.Context) error {
		for {
			_, have, err := r.barrier(ctx)
			if err == nil {
				current = have.state
			}
			if err == nil || !r.etcd.Pause(ctx, retryPause) {
				return err
			}
		}
	})
	return current, err
}

// Watch returns the latest committed state that this replica has, and a channel that closes when there is a newer one.
func (r *Replica) Watch() (*state.State, <-chan struct{}) {
	have := r.committed.Load()
	return have.state, have.replaced
}

// Submit has the leader commit a command, and returns a state that holds it.
// After backend.ErrUnavailable it may have taken effect; sending it again with the same ID is safe.
func (r *Replica) Submit(ctx context.Context, command *scheduler.Command) (outcome state.Outcome, after *state.State, err error) {
	identified := *command
	if identified.ID == "" {
		identified.ID = uuid.NewString()
	}
	err = r.hold(ctx, writePatience, func(ctx context.Context) error {
		resp, err := r.toLeader(ctx, request{Command: &identified})
		if err != nil {
			return err
		}
		have, err := r.committed.await(ctx, resp.Commit)
		if err == nil {
			outcome, after = resp.Outcome, have.state
		}
		return err
	})
	return outcome, after, err
}

// Ask has the leader answer a query.
func (r *Replica) Ask(ctx context.Context, query scheduler.Query) (answer scheduler.Answer, err error) {
	patience := readPatience
	if isPreview(query) {
		patience = writePatience // it may wait behind other tokens' previews
	}
	err = r.hold(ctx, patience, func(ctx context.Context) error {
		resp, err := r.toLeader(ctx, request{Query: &query})
		answer = resp.Answer
		return err
	})
	return answer, err
}

// Leader returns the leader's advertised URL as last seen, or "", and whether it is this replica.
func (r *Replica) Leader() (url string, self bool) {
	known, _ := r.election.Leader()
	return known.URL, known.Instance == r.election.Self().Instance
}

// Depose has the leader hand over or crash, once for each ID, and returns which replica that was, and which leads now.
func (r *Replica) Depose(ctx context.Context, d backend.Deposition) (previous, leader string, err error) {
	err = r.hold(ctx, writePatience, func(ctx context.Context) error {
		var asked election.Leader
		if !r.awaitLeader(ctx, func(known election.Leader) bool { asked = known; return known.Token != "" }) {
			return errNoLeader
		}
		resp, err := r.toLeader(ctx, request{Order: &order{asked.Token, d}})
		_, deposed, _ := strings.Cut(resp.Outcome.Tag, " ")
		if previous = cmp.Or(deposed, asked.ID); err != nil || d.Crash {
			return err
		}
		if !resp.Repeated && !r.awaitLeader(ctx, func(known election.Leader) bool { return known.Token != asked.Token }) {
			return errNoLeader
		}
		// Only a leader that has started answers a query.
		_, err = r.toLeader(ctx, request{Query: &scheduler.Query{}})
		return err
	})
	known, _ := r.election.Leader()
	return previous, known.ID, err
}

// Backup writes the store as it is at one revision.
func (r *Replica) Backup(ctx context.Context, to io.Writer) error {
	if _, err := r.store.Backup(ctx, to); err != nil {
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	return nil
}
