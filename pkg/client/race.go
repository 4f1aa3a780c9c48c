package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

const (
	// hedgeAfter is how long a replica may be silent before the next is asked too.
	hedgeAfter = 300 * time.Millisecond
	// retryAfter is the pause once every replica has been tried, at first. It doubles up to hedgeAfter.
	retryAfter = 10 * time.Millisecond
	// A request that meets a limit waits as it is told, for up to throttledPatience times the client's patience in all.
	throttledPatience = 4
)

// race is one request on its way to as many replicas as it takes, with at most one try in flight on each.
type race struct {
	client  *Client
	request request
	next    int
	cancels []context.CancelFunc // by replica; nil if no try is in flight
	errors  []error              // by replica
	// throttled is the time spent waiting as limits told it to.
	throttled time.Duration
	results   chan result
}

type result struct {
	replica  int
	response *response
	err      error
}

// do returns the first answer that any replica gives, unless that answer is "unavailable" or "too many".
func (c *Client) do(ctx context.Context, r request) (*response, error) {
	n := len(c.replicas.addrs)
	first, reached := c.replicas.start()
	run := &race{client: c, request: r, next: first, cancels: make([]context.CancelFunc, n), errors: make([]error, n), results: make(chan result, n)}
	defer run.abandon()

	deadline := time.Now().Add(c.patience + r.holds)
	giveUp := time.NewTimer(time.Until(deadline))
	defer giveUp.Stop()
	another := time.NewTimer(hedgeAfter + r.holds)
	defer another.Stop()
	run.try(ctx)
	for failures, pause := 0, retryAfter; ; {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-giveUp.C:
			return nil, run.failure()
		case <-another.C:
			run.try(ctx)
			another.Reset(hedgeAfter + r.holds)
		case got := <-run.results:
			if wait, told := run.throttle(got); told {
				deadline = deadline.Add(wait)
				giveUp.Reset(time.Until(deadline))
				another.Reset(wait)
				continue
			}
			if got.err == nil && !got.response.retryable() {
				run.win(got.response, first)
				return got.response, got.response.problem()
			}
			run.lose(got)
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			// A client that never reached anything is more likely misconfigured than in a failover.
			if !reached && !slices.ContainsFunc(run.errors, mayRecover) {
				return nil, run.failure()
			}
			if failures++; failures%n != 0 {
				another.Reset(0)
			} else {
				another.Reset(pause)
				pause = min(2*pause, hedgeAfter)
			}
		}
	}
}

// try sends the request to the next replica that does not have it already.
func (r *race) try(ctx context.Context) {
	for range r.cancels {
		replica := r.next
		r.next = (r.next + 1) % len(r.cancels)
		if r.cancels[replica] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		r.cancels[replica] = cancel
		go func() {
			response, err := r.client.send(ctx, replica, r.request)
			r.results <- result{replica, response, err}
		}()
		return
	}
}

// throttle reports whether a replica has said to come back later, and when. The next try goes to the same replica: the
// limit is there to be kept. Tries in flight go on, since one of them may be what fills the limit.
func (r *race) throttle(got result) (wait time.Duration, told bool) {
	if got.err != nil || got.response.status != http.StatusTooManyRequests {
		return 0, false
	}
	seconds, _ := strconv.ParseUint(got.response.header.Get("Retry-After"), 10, 16)
	// Those who were refused together should not come back together.
	wait = time.Duration(max(seconds, 1))*time.Second + rand.N(hedgeAfter)
	if r.throttled += wait; r.throttled > throttledPatience*r.client.patience {
		return 0, false
	}
	r.lose(got)
	r.next = got.replica
	return wait, true
}

func (r *race) win(answer *response, first int) {
	if answer.stream != nil {
		answer.stream.cancel, r.cancels[answer.replica] = r.cancels[answer.replica], nil
	}
	if answer.replica != first {
		r.client.replicas.failed(first)
	}
	r.client.replicas.answered(answer.replica, answer.header.Get(v1.LeaderHeader))
}

func (r *race) lose(got result) {
	r.cancels[got.replica]()
	r.cancels[got.replica], r.errors[got.replica] = nil, got.err
	if got.err == nil {
		r.errors[got.replica] = got.response.problem()
	}
}

// abandon ends the tries in flight. Cancelling also closes a stream that lost the race.
func (r *race) abandon() {
	for _, cancel := range r.cancels {
		if cancel != nil {
			cancel()
		}
	}
}

func (r *race) failure() error {
	causes := make([]string, len(r.errors))
	for i, err := range r.errors {
		cause := "no answer"
		if _, answered := errors.AsType[*v1.Problem](err); answered {
			cause = err.Error()
		} else if inner := errors.Unwrap(err); inner != nil {
			cause = inner.Error() // without the method and URL
		} else if err != nil {
			cause = err.Error()
		}
		causes[i] = r.client.replicas.addrs[i] + ": " + cause
	}
	return fmt.Errorf("%w: %s", ErrUnavailable, strings.Join(causes, "; "))
}

// mayRecover is false for a replica that was tried and is not there, or is not the one expected.
func mayRecover(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return false
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, http.ErrSchemeMismatch)
}
