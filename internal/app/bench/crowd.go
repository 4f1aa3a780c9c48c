package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/client"
)

const (
	standingPrefix, steadyPrefix = "job", "steady"
	// The second token scales each of its jobs once a second.
	steadyJobs     = 10
	steadyInterval = time.Second / steadyJobs
	// stepTarget is the longest that a step of the loop should take. It is a bound of the histogram's buckets.
	stepTarget = 50 * time.Millisecond
)

// crowdTokens are the secrets of the three parties.
type crowdTokens struct{ odd, steady, watching string }

func (t crowdTokens) file() []byte {
	return fmt.Appendf(nil, `tokens:
- {name: odd, role: operate, token: %q}
- {name: steady, role: deploy, prefix: %s-, token: %q}
- {name: watching, role: read, token: %q}
`, t.odd, steadyPrefix, t.steady, t.watching)
}

// crowd has ten times the agents with ten tasks on each, and as many standing jobs and watchers as the option gives agents.
func crowd(s *session) (err error) {
	dir, err := os.MkdirTemp("", "berth-crowd-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	tokens, file := crowdTokens{rand.Text(), rand.Text(), rand.Text()}, filepath.Join(dir, "tokens")
	if err := os.WriteFile(file, tokens.file(), 0o600); err != nil {
		return err
	}
	return s.withCluster(10*s.Agents, func(c *cluster) error { return c.measureCrowd(tokens) }, "--tokens-file="+file)
}

func (c *cluster) measureCrowd(tokens crowdTokens) error {
	standing := Load{Jobs: c.Agents, Tasks: 100}
	if _, err := c.place(slices.Concat(standing.specs(standingPrefix), Load{Jobs: steadyJobs, Tasks: 1}.specs(steadyPrefix))); err != nil {
		return err
	}
	steady, err := client.New(client.Config{Addrs: c.URLs(), Token: tokens.steady})
	if err != nil {
		return err
	}
	defer steady.Close()
	odd, watching := newCaller(tokens.odd), newCaller(tokens.watching)
	defer odd.close()
	defer watching.close()
	before, err := c.readLoops()
	if err != nil {
		return err
	}

	var writes steadyWrites
	var fewest, most int
	err = c.profiled("crowd", max(int(c.Duration.Seconds()), 1), func() error {
		ctx, cancel := context.WithTimeout(c.ctx, c.Duration)
		defer cancel()
		var parties sync.WaitGroup
		for n := range oddConnections {
			parties.Go(func() { c.sendOddRequests(ctx, odd, n) })
		}
		for n := range c.Agents {
			parties.Go(func() { c.watch(ctx, watching, n) })
		}
		parties.Go(func() { writes = c.writeSteadily(ctx, steady) })
		fewest, most = c.followRunning(ctx)
		parties.Wait()
		return c.ctx.Err()
	})
	if err != nil {
		return err
	}

	what := fmt.Sprintf("%s on %d agents", standing, 10*c.Agents)
	c.emit("fewest running", what, "tasks", float64(fewest))
	c.emit("most running", what, "tasks", float64(most))
	c.emit("second token's writes", "made", "writes", float64(len(writes.latencies)))
	c.emit("second token's writes", "failed", "writes", float64(writes.failed))
	for _, percent := range []int{50, 99} {
		c.emit("second token's writes", fmt.Sprint("p", percent), "ms", millis(percentile(writes.latencies, percent)))
	}
	odd.report(c.session, "odd requests")
	watching.report(c.session, "watchers' requests")
	return errors.Join(c.reportPeakMemory(), c.reportLoops(before))
}

// followRunning returns the range of the master's count of running tasks, until ctx ends.
func (c *cluster) followRunning(ctx context.Context) (fewest, most int) {
	fewest = c.Local.Counts().Running
	for most = fewest; pause.For(ctx, time.Second) == nil; {
		running := c.Local.Counts().Running
		fewest, most = min(fewest, running), max(most, running)
	}
	return fewest, most
}

type steadyWrites struct {
	latencies []time.Duration // of those that failed too
	failed    int
}

// writeSteadily begins each write on time and measures from then, so that a stall counts for every write that it delays.
// The writes that are under way when ctx ends are seen through.
func (c *cluster) writeSteadily(ctx context.Context, api *client.Client) (writes steadyWrites) {
	var underWay sync.WaitGroup
	var recording sync.Mutex
	for n, due := 0, time.Now(); n == 0 || pause.For(ctx, time.Until(due)) == nil; n, due = n+1, due.Add(steadyInterval) {
		underWay.Go(func() {
			_, err := api.ScaleJob(c.ctx, fmt.Sprint(steadyPrefix, "-", n%steadyJobs), v1.ScaleRequest{Instances: 2 - n/steadyJobs%2})
			took := time.Since(due)
			recording.Lock()
			defer recording.Unlock()
			if writes.latencies = append(writes.latencies, took); err != nil {
				writes.failed++
			}
		})
	}
	underWay.Wait()
	return writes
}

// percentile returns the least of the values that so many percent do not exceed. There must be one.
func percentile(values []time.Duration, percent int) time.Duration {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}
