package local

import (
	"context"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
)

const minProbeInterval = 10 * time.Millisecond

// watchHealth runs without the lock, until the task ends. It reports each failure, except those in the grace period
// before the first success, and each success that is the first or follows a failure.
func (c *Cluster) watchHealth(ctx context.Context, t *task) {
	check := t.run.info.HealthCheck
	graceEnd := time.Now().Add(seconds(check.GetGracePeriodSeconds()))
	last, failures := unchecked, uint32(0)
	for wait := seconds(check.GetDelaySeconds()); ; wait = max(seconds(check.GetIntervalSeconds()), minProbeInterval) {
		if pause.For(ctx, wait) != nil {
			return
		}
		switch err := t.run.probe(ctx); {
		case err == nil && last != healthy:
			last, failures = healthy, 0
		case err != nil && (last != unchecked || time.Now().After(graceEnd)):
			last, failures = unhealthy, failures+1
		default:
			continue
		}
		c.locked(func() {
			if t.verdict != nil {
				return
			}
			c.report(t, healthResult(last))
			if last == unhealthy && failures >= check.GetConsecutiveFailures() {
				c.kill(t, killedUnhealthy, nil)
			}
		})
	}
}

func (r *run) probe(ctx context.Context) error {
	if timeout := seconds(r.info.HealthCheck.GetTimeoutSeconds()); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return r.box.Probe(ctx, r.info.HealthCheck)
}
