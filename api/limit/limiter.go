package limit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/berth-scheduler/berth/api/failure"
)

// Limiter holds what every token is using of one replica. It is safe for concurrent use.
type Limiter struct {
	config       Config
	open, memory *semaphore.Weighted
	lanes        [kinds]*semaphore.Weighted
	inLane       [kinds]atomic.Int64

	mu       sync.Mutex
	accounts map[string]*account // by the token's name, so only the operator can add one
}

// account is what one token is using.
type account struct {
	name                                       string
	requests, signOuts, upload, download, work *rate.Limiter
	reserved, reservedMemory                   *semaphore.Weighted
	open, memory                               share
	lanes                                      [kinds]share
}

// New returns a limiter with nothing in use.
func New(config Config) *Limiter {
	l := &Limiter{
		config: config, accounts: map[string]*account{},
		open: semaphore.NewWeighted(config.Open.Replica), memory: semaphore.NewWeighted(config.Memory.Replica),
	}
	for kind, lane := range config.Lanes {
		l.lanes[kind] = semaphore.NewWeighted(lane.Replica)
	}
	return l
}

// InLane counts the requests of all tokens that are in a lane.
func (l *Limiter) InLane(kind Kind) int { return int(l.inLane[kind].Load()) }

func (l *Limiter) account(name string) *account {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[name]; a != nil {
		return a
	}
	c := &l.config
	a := &account{
		name: name, requests: c.Requests.limiter(), signOuts: c.SignOuts.limiter(),
		upload: c.Upload.limiter(), download: c.Download.limiter(), work: c.Work.limiter(),
		reserved: semaphore.NewWeighted(c.Reserved), reservedMemory: semaphore.NewWeighted(c.ReservedMemory),
		open:   newShare(c.Open, l.open, name, "requests open"),
		memory: newShare(c.Memory, l.memory, name, "bytes of bodies and answers in memory"),
	}
	a.open.Token += c.Reserved // as errors state it
	for kind, lane := range c.Lanes {
		a.lanes[kind] = newShare(lane, l.lanes[kind], name, kindNames[kind])
	}
	l.accounts[name] = a
	return a
}

// Admit lets a token's request in, or refuses it at once. The request must be ended.
func (l *Limiter) Admit(token string) (*Request, error) {
	a := l.account(token)
	if wait := spend(a.requests, 1); wait > 0 {
		return nil, failure.RetryIn(wait, "the token %q is past its limit of %d requests a second on this replica", token, l.config.Requests.PerSecond)
	}
	r := &Request{limiter: l, account: a, reserved: a.reserved.TryAcquire(1)}
	if r.reserved {
		return r, nil
	}
	if err := a.open.try(1); err != nil {
		return nil, err
	}
	return r, nil
}

func (r Rate) limiter() *rate.Limiter { return rate.NewLimiter(rate.Limit(r.PerSecond), r.Burst) }

// spend takes n from a bucket, or takes nothing and returns how long it will be until it has that much.
// More than the bucket holds costs all that it holds.
func spend(bucket *rate.Limiter, n int) (wait time.Duration) {
	if n = min(n, bucket.Burst()); bucket.AllowN(time.Now(), n) {
		return 0
	}
	return max(timeUntil(bucket, n), time.Millisecond)
}

func timeUntil(bucket *rate.Limiter, n int) time.Duration {
	return time.Duration((float64(n) - bucket.Tokens()) / float64(bucket.Limit()) * float64(time.Second))
}

// share is one token's way into a Lane. Both semaphores serve their waiters in order.
type share struct {
	Lane
	own, all    *semaphore.Weighted
	token, what string
}

func newShare(lane Lane, all *semaphore.Weighted, token, what string) share {
	return share{lane, semaphore.NewWeighted(lane.Token), all, token, what}
}

func (s *share) try(n int64) error {
	if !s.own.TryAcquire(n) {
		return s.tokenFull()
	}
	if !s.all.TryAcquire(n) {
		s.own.Release(n)
		return s.replicaFull()
	}
	return nil
}

// acquire waits for as long as the lane's patience.
func (s *share) acquire(ctx context.Context, n int64) error {
	if err := s.try(n); err == nil || s.Patience == 0 {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	err := s.await(patient, n)
	if err != nil && ctx.Err() != nil {
		return failure.Unavailable.Errorf("the request ended while it waited for its turn: %v", ctx.Err())
	}
	return err
}

// await waits until ctx ends.
func (s *share) await(ctx context.Context, n int64) error {
	if s.own.Acquire(ctx, n) != nil {
		return s.tokenFull()
	}
	if s.all.Acquire(ctx, n) != nil {
		s.own.Release(n)
		return s.replicaFull()
	}
	return nil
}

func (s *share) release(n int64) {
	s.all.Release(n)
	s.own.Release(n)
}

func (s *share) tokenFull() error {
	return failure.RetryIn(time.Second, "the token %q is at its limit on this replica for %s, which is %d", s.token, s.what, s.Token)
}

func (s *share) replicaFull() error {
	return failure.RetryIn(time.Second, "this replica is at its limit for %s, which is %d for all tokens together", s.what, s.Replica)
}
