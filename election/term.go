package election

import (
	"context"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	checkInterval = 200 * time.Millisecond
	// checkTimeout is short so that, after an outage of etcd, a fresh answer is sent within the grace.
	checkTimeout = 250 * time.Millisecond
	// A call that has timed out may still reach etcd. A leader that answered challenges with such calls would keep a term
	// in which it can commit nothing, so it answers only if etcd has replied within slowReply in the last cutOffLimit.
	slowReply   = time.Second
	cutOffLimit = 5 * time.Second
)

// Term is one spell of leadership. It is safe for concurrent use.
type Term struct {
	Leader
	// Fence guards the term's commits. Only they are sure that the term still lasts.
	Fence store.Fence

	election *Election
	began    time.Time
	ended    context.Context
	end      context.CancelFunc

	mu          sync.Mutex
	lastPulse   time.Time
	lastContact time.Time     // etcd's last reply within checkTimeout
	lastReply   time.Time     // and within slowReply
	beat        chan struct{} // closed at each heartbeat
}

func newTerm(e *Election, leader Leader, revision int64) *Term {
	now := time.Now()
	t := &Term{
		Fence: store.Fence{Key: e.leaderKey, Revision: revision}, election: e, Leader: leader,
		began: now, lastPulse: now, lastContact: now, lastReply: now, beat: make(chan struct{}),
	}
	t.ended, t.end = context.WithCancel(context.Background())
	return t
}

// Gap returns how long nobody has led, up to now, or zero if it is not known when the last leader stopped.
func (t *Term) Gap() time.Duration {
	if t.Origin.Cause != Handover && t.Origin.Silence == 0 {
		return 0
	}
	return t.Origin.Silence + time.Since(t.began)
}

// Done is closed when the term is known to be over.
func (t *Term) Done() <-chan struct{} { return t.ended.Done() }

// End gives the term up. Any eligible replica may win the next, this one included.
func (t *Term) End() { t.end() }

func (t *Term) live() bool { return t.ended.Err() == nil }

// Pulse shows that the leader's loop is turning, and sends a heartbeat unless it is
// stalled: its commit has waited for StallLimit. It never blocks.
func (t *Term) Pulse(stalled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastPulse = time.Now()
	if !stalled && t.lastPulse.Sub(t.lastContact) < t.election.etcd.Scaled(StallLimit) {
		close(t.beat)
		t.beat = make(chan struct{})
	}
}

func (t *Term) nextBeat() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.beat
}

// Confirm returns nil if etcd shows that the term lasted until after the call began.
func (t *Term) Confirm(ctx context.Context) error {
	ctx, cancel := t.election.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := t.checkOnce(ctx, false); err != nil || t.live() {
		return err
	}
	return store.ErrFenced
}

// HandOver ends the term and begins one for successor, with no election in between.
// After an error the term is over all the same, and the standbys elect.
func (t *Term) HandOver(ctx context.Context, successor Replica) error {
	return t.leave(ctx, etcd.Put(t.Fence.Key, leaderValue(successor, Origin{Cause: Handover, Previous: t.ID})))
}

// Vacate ends the term and removes the leader key, so that the next replica need not challenge.
func (t *Term) Vacate(ctx context.Context) error { return t.leave(ctx, etcd.Delete(t.Fence.Key)) }

func (t *Term) leave(ctx context.Context, write *pb.RequestOp) error {
	defer t.End()
	e := t.election
	ctx, cancel := e.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	// If the guard fails the term has already ended, perhaps by an earlier copy of this call.
	_, err := e.etcd.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{etcd.Unchanged(t.Fence.Key, t.Fence.Revision)},
		Success: []*pb.RequestOp{write, etcd.Delete(e.challengeKey)},
	})
	return err
}

// defend delivers the term to the replica and answers challenges for as long as it lasts.
func (t *Term) defend(ctx context.Context) {
	defer t.End()
	e := t.election
	go t.awaitSlowReplies()
	deliver := e.terms
	ticker := time.NewTicker(e.etcd.Scaled(checkInterval))
	defer ticker.Stop()
	for v := e.current(); ; {
		select {
		case deliver <- t:
			deliver = nil
		case <-v.changed:
		case <-ticker.C:
		case <-t.Done():
			return
		case <-ctx.Done():
			return
		}
		v = e.current()
		t.check(ctx, v.challenged)
	}
}

// check reads the election's keys, which the watch may be late with, and answers any challenge.
func (t *Term) check(ctx context.Context, challenged bool) {
	for ctx.Err() == nil && t.live() {
		callCtx, cancel := t.election.etcd.WithTimeout(ctx, checkTimeout)
		stillChallenged, err := t.checkOnce(callCtx, challenged && !t.hung() && t.repliedWithin(cutOffLimit))
		cancel()
		switch {
		case err != nil:
			t.election.etcd.Pause(ctx, gracePoll)
			challenged = challenged || t.election.current().challenged
		case !stillChallenged || t.hung():
			return
		default:
			challenged = true
		}
	}
}

func (t *Term) checkOnce(ctx context.Context, answer bool) (challenged bool, err error) {
	e := t.election
	op := etcd.Get(e.challengeKey)
	if answer {
		op = etcd.Delete(e.challengeKey)
	}
	resp, err := e.etcd.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{etcd.Unchanged(t.Fence.Key, t.Fence.Revision)},
		Success: []*pb.RequestOp{op},
	})
	if err != nil {
		return false, err
	}
	if !resp.Succeeded {
		t.End()
		return false, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastContact = time.Now()
	t.lastReply = t.lastContact
	return etcd.First(resp, 0) != nil, nil
}

// awaitSlowReplies finds out, while check hears nothing, whether etcd is only slow.
func (t *Term) awaitSlowReplies() {
	e := t.election
	for ; t.live(); e.etcd.Pause(t.ended, checkInterval) {
		if t.repliedWithin(slowReply) {
			continue
		}
		ctx, cancel := e.etcd.WithTimeout(t.ended, slowReply)
		_, err := e.etcd.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{etcd.Get(t.Fence.Key)}})
		if cancel(); err == nil {
			t.mu.Lock()
			t.lastReply = time.Now()
			t.mu.Unlock()
		}
	}
}

func (t *Term) repliedWithin(limit time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.lastReply) < t.election.etcd.Scaled(limit)
}

func (t *Term) hung() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.lastPulse) > t.election.etcd.Scaled(hangLimit)
}
