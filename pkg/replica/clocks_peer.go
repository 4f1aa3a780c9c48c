package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/election"
)

const clockInterval = time.Second

// clockRequest names the process that is asked. Clocks are compared before there is a leader, and so
// a token, but only those who can read the registry know an instance.
type clockRequest struct {
	Instance string `json:"instance"`
}

// tellClock answers with this machine's own time, never a corrected one, which would count twice.
func (r *Replica) tellClock(_ context.Context, ask clockRequest) (time.Time, error) {
	if ask.Instance != r.election.Self().Instance {
		return time.Time{}, errors.New("this is another process")
	}
	return r.config.Now().UTC(), nil
}

func (r *Replica) uptime() time.Duration { return time.Since(r.started) }

func (r *Replica) judgeClock() ClockVerdict { return r.clocks.Judge(r.config.Now(), r.uptime()) }

// compareClocks keeps the list of replicas and their clocks up to date. It closes
// clocksCompared once it has asked every registered replica.
func (r *Replica) compareClocks(ctx context.Context) {
	compared := sync.OnceFunc(func() { close(r.clocksCompared) })
	for wait := retryPause; ; {
		replicas, err := r.replicas(ctx) // with an error, the last known
		var asking sync.WaitGroup
		for _, replica := range replicas.registered {
			if replica.ID != r.config.ID {
				asking.Go(func() { r.askClock(ctx, replica) })
			}
		}
		asking.Wait()
		r.problems.report(clockProblem, r.judgeClock().problem())
		if err == nil {
			compared()
			wait = clockInterval
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

// askClock ignores a replica that does not answer, which the status reports by other means.
func (r *Replica) askClock(ctx context.Context, replica election.Replica) {
	ctx, cancel := context.WithTimeout(ctx, maxClockRoundTrip)
	defer cancel()
	var showed time.Time
	asked := r.uptime()
	if r.callPeer(ctx, replica, clockPath, clockRequest{replica.Instance}, &showed) == nil {
		r.clocks.Observe(replica.ID, showed, asked, r.uptime())
	}
}
