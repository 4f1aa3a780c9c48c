package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/store"
)

const (
	// mesosPatience is how long a leader goes without Mesos before it looks for a better placed standby.
	mesosPatience  = time.Second
	mesosInterval  = 250 * time.Millisecond
	probeTimeout   = time.Second
	successorLimit = 2 * time.Second
	// crashDelay lets the answer to a crash request get out.
	crashDelay = 50 * time.Millisecond
)

var errNoStandby = &scheduler.Refusal{Kind: scheduler.Conflict, Message: "no standby is caught up and ready to lead"}

// handOver finishes the commit in flight and passes the term on.
func (l *leader) handOver(ctx context.Context, successor *election.Replica) error {
	if committing := l.loop.Stop(); committing {
		select {
		case result := <-l.results:
			if err := l.loop.Committed(time.Now(), result.at, result.err); err != nil {
				return err
			}
		case <-time.After(l.etcd.Scaled(election.StallLimit)):
		}
	}
	l.driver.Close()
	var err error
	if successor == nil {
		l.log.Info("leaving without a successor")
		err = l.term.Vacate(ctx)
	} else {
		l.log.Info("handing over", "successor", successor.ID)
		err = l.term.HandOver(ctx, *successor)
	}
	if err != nil {
		return err
	}
	return errHandedOver
}

// findSuccessor returns the first standby that shows itself caught up, or nil.
func (l *leader) findSuccessor(ctx context.Context, mustReachMesos bool) *election.Replica {
	ctx, cancel := l.etcd.WithTimeout(ctx, successorLimit)
	defer cancel()
	replicas, _ := l.replicas(ctx) // if etcd is slow, the last known will do
	ask := standingRequest{Commit: l.committed.Load().at.Number, ProbeMesos: mustReachMesos}
	for answer := range l.askStandings(ctx, replicas.registered, ask) {
		// An older replica cannot read what this one has stored.
		if answer.err == nil && answer.replica.Format >= store.Format && !answer.Leading && answer.CaughtUp && (answer.ReachesMesos || !mustReachMesos) {
			return &answer.replica
		}
	}
	return nil
}

// leave has the loop hand over, and returns when the term has ended.
func (l *leader) leave(ctx context.Context, successor *election.Replica) error {
	for successors := l.successors; ; successors = nil {
		select {
		case successors <- successor:
		case <-l.term.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// leaveWhenDone hands over when the replica is told to stop.
func (l *leader) leaveWhenDone(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
		_ = l.leave(ctx, l.findSuccessor(ctx, false)) // ctx ends only with the term
	case <-ctx.Done():
	}
}

// stepAside carries out an operator's order to resign or crash. The order is stored first, with this term in its receipt,
// so that no successor follows it again. The outcome is that receipt's.
func (l *leader) stepAside(ctx context.Context, o *order) (response, error) {
	term := fmt.Sprint(l.term.Fence.Revision, " ", l.config.ID)
	if receipt := l.committed.Load().state.Receipt(o.ID); receipt != nil && receipt.Outcome.Tag != term {
		return response{Outcome: receipt.Outcome, Repeated: true}, nil
	} else if o.Token != l.term.Token {
		return response{}, nil // that leader has gone already, and its successor must stay
	}
	successor := l.findSuccessor(ctx, false)
	if successor == nil {
		return response{Refusal: errNoStandby}, nil
	}
	resp, err := l.awaitReply(ctx, l.inbox.submit(&scheduler.Command{
		ID: cmp.Or(o.ID, uuid.NewString()), Actor: o.Actor, Reason: o.Reason, Depose: &scheduler.Depose{Leader: l.config.ID, Term: term, Crash: o.Crash},
	}))
	if err != nil {
		return resp, err
	}
	if o.Crash {
		l.log.Warn("crashing on request", "actor", o.Actor)
		time.AfterFunc(crashDelay, l.config.Crash)
		return resp, nil
	}
	l.log.Info("resigning on request", "actor", o.Actor)
	// What is stored as done is done, even if whoever asked has gone.
	return resp, l.leave(context.WithoutCancel(ctx), successor)
}

// superviseMesos reports a lost subscription, and hands over if only a standby can reach Mesos.
func (l *leader) superviseMesos(ctx context.Context) {
	for lastFine := time.Now(); l.etcd.Pause(ctx, mesosInterval); {
		status := l.driver.Status()
		if status.Connected {
			l.problems.set(mesosProblem, nil)
			lastFine = time.Now()
			continue
		}
		l.problems.set(mesosProblem, errors.New(cmp.Or(status.Problem, "no master has answered yet"))) // the driver logs it
		// A master that answers this replica and refuses it would refuse a standby too.
		if time.Since(lastFine) < l.etcd.Scaled(mesosPatience) || l.reachesMesos(ctx) {
			continue
		}
		// Mesos may just have come back for everybody, or be only busy, so this replica gets the last try.
		if successor := l.findSuccessor(ctx, true); successor != nil && !l.reachesMesos(ctx) && !l.driver.Status().Connected {
			l.log.Warn("a standby reaches Mesos and this replica does not", "standby", successor.ID)
			_ = l.leave(ctx, successor) // ctx ends only with the term
		}
		lastFine = time.Now()
	}
}

func (r *Replica) reachesMesos(ctx context.Context) bool {
	ctx, cancel := r.etcd.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return r.mesos.Probe(ctx) == nil
}
