package local

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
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
		switch passed := t.run.probe(ctx); {
		case passed && last != healthy:
			last, failures = healthy, 0
		case !passed && (last != unchecked || time.Now().After(graceEnd)):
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

// probe reports whether one check passed. Like Mesos, it tells only the executor's stderr why it did not.
func (r *run) probe(task context.Context) bool {
	ctx, check := task, r.info.HealthCheck
	if timeout := seconds(check.GetTimeoutSeconds()); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	failure := r.box.Probe(ctx, check)
	if failure != "" && task.Err() == nil {
		r.home.Warn(fmt.Sprintf("%v health check for task '%s' failed: %s", sandbox.CheckType(check), r.info.TaskId.GetValue(), failure))
	}
	return failure == ""
}
