package election

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	// After eagerChallenges were answered, the link is at fault and not the leader.
	eagerChallenges   = 2
	challengeInterval = time.Second
	// healthyBeats in a row make a standby eager again.
	healthyBeats = 20

	gracePoll = 25 * time.Millisecond
	// slowPoll is a delay, in etcd or in this process, that may have held up the leader's answer too.
	slowPoll = 100 * time.Millisecond
	// slownessLimit ends the allowance for slow polls: an etcd that stays slow must still elect.
	slownessLimit = 5 * time.Second
)

// standby watches over one leader's term.
type standby struct {
	*Election
	leader   Leader
	revision int64
	answered int
	heard    time.Time // the last heartbeat
	dead     string    // the leader's instance, while its address refuses connections
}

// run listens and challenges until ctx ends, which it does when the leader key changes.
func (s *standby) run(ctx context.Context) {
	for {
		beats, gone := s.listen(ctx)
		if ctx.Err() != nil {
			return
		}
		if beats >= healthyBeats {
			s.answered = 0
		}
		grace := longGrace
		if gone && s.answered < eagerChallenges {
			grace = shortGrace
		}
		s.log.Debug("challenging the leader", "leader", s.leader.ID, "grace", s.etcd.Scaled(grace))
		if err := s.challenge(ctx, grace); err != nil {
			s.log.Debug("cannot challenge the leader", "error", err)
			s.etcd.Pause(ctx, retryPause)
		} else if s.answered++; s.answered >= eagerChallenges {
			s.etcd.Pause(ctx, challengeInterval)
		}
	}
}

// evidence is what a live leader would change: it deletes the challenge, or commits.
type evidence struct{ challenge, commit int64 }

func (s *standby) readEvidence() []*pb.RequestOp {
	return []*pb.RequestOp{etcd.Get(s.challengeKey), etcd.Get(s.commitKey)}
}

func evidenceIn(resp *pb.TxnResponse) evidence {
	last := len(resp.Responses) - 1
	return evidence{etcd.First(resp, last-1).GetModRevision(), etcd.First(resp, last).GetModRevision()}
}

// challenge raises a challenge, or joins one, and takes over if it goes unanswered.
func (s *standby) challenge(ctx context.Context, grace time.Duration) error {
	callCtx, cancel := s.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := s.etcd.Txn(callCtx, &pb.TxnRequest{
		Compare: []*pb.Compare{etcd.Unchanged(s.leaderKey, s.revision), etcd.Unchanged(s.challengeKey, 0)},
		Success: slices.Concat(s.readFormats(), []*pb.RequestOp{etcd.Put(s.challengeKey, []byte(s.self.ID))}, s.readEvidence()),
		Failure: slices.Concat(s.readFormats(), s.readEvidence()),
	})
	if err != nil {
		return err
	}
	seen := evidenceIn(resp)
	if seen.challenge == 0 {
		return nil
	}
	g := newGrace(time.Now(), grace, resp.Header.RaftTerm, s.etcd.Scaled)
	g.headStart = s.etcd.Scaled(s.headStart(resp, s.dead))
	unanswered, err := s.outwait(ctx, seen, g)
	if unanswered {
		s.log.Warn("the leader does not answer; taking over", "leader", s.leader.ID)
		origin := Origin{Cause: Takeover, Previous: s.leader.ID}
		if !s.heard.IsZero() {
			origin.Silence = time.Since(s.heard)
		}
		s.claim(ctx, s.revision, origin, etcd.Unchanged(s.challengeKey, seen.challenge), etcd.Unchanged(s.commitKey, seen.commit))
	}
	return err
}

// outwait reports whether the grace ran out with the evidence unchanged.
func (s *standby) outwait(ctx context.Context, seen evidence, g grace) (bool, error) {
	for s.etcd.Pause(ctx, gracePoll) {
		callCtx, cancel := s.etcd.WithTimeout(ctx, callTimeout)
		resp, err := s.etcd.Read(callCtx, s.readEvidence()...)
		cancel()
		if err != nil || evidenceIn(resp) != seen {
			return false, err
		}
		if g.over(time.Now(), resp.Header.RaftTerm) {
			return true, nil
		}
	}
	return false, nil
}

// grace is the time that a leader has to answer, counted only while etcd is healthy.
type grace struct {
	scaled                    func(time.Duration) time.Duration
	began, lastPoll, deadline time.Time
	raftTerm                  uint64
	// headStart follows the deadline, however often that is renewed.
	headStart time.Duration
}

func newGrace(now time.Time, length time.Duration, raftTerm uint64, scaled func(time.Duration) time.Duration) grace {
	return grace{scaled: scaled, began: now, lastPoll: now, deadline: now.Add(scaled(length)), raftTerm: raftTerm}
}

// over takes a poll's time and etcd's term in it.
func (g *grace) over(now time.Time, raftTerm uint64) bool {
	slow := now.Sub(g.lastPoll) > g.scaled(gracePoll+slowPoll) && g.lastPoll.Sub(g.began) < g.scaled(slownessLimit)
	if slow || raftTerm != g.raftTerm {
		g.deadline = now.Add(g.scaled(longGrace))
	}
	g.lastPoll, g.raftTerm = now, raftTerm
	return !now.Before(g.deadline.Add(g.headStart))
}

// claim tries once to replace the leader key as of revision. Whether that worked, even
// after an error, only the watch tells; claim gives it time to, and ends with ctx.
func (e *Election) claim(ctx context.Context, revision int64, origin Origin, guards ...*pb.Compare) {
	callCtx, cancel := e.etcd.WithTimeout(ctx, longGrace)
	defer cancel()
	_, err := e.etcd.Txn(callCtx, &pb.TxnRequest{
		Compare: append(guards, etcd.Unchanged(e.leaderKey, revision)),
		Success: []*pb.RequestOp{etcd.Put(e.leaderKey, leaderValue(e.self, origin)), etcd.Delete(e.challengeKey)},
	})
	if err != nil {
		e.log.Debug("cannot claim leadership", "error", err)
	}
	e.etcd.Pause(ctx, retryPause)
}
