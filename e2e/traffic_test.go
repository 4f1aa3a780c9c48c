package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// traffic is a load balancer that follows a service's endpoints, and never tries a request again.
type traffic struct {
	endpoints atomic.Pointer[[]v1.Endpoint]
	stop      func()

	// These may be read after stop.
	fewest   int
	watchErr error
	answers  map[string]int
	failures []error
}

func (w *world) sendTraffic(job string) *traffic {
	w.t.Helper()
	load := &traffic{fewest: math.MaxInt, answers: map[string]int{}}
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	load.stop = func() { cancel(); running.Wait() }
	w.t.Cleanup(load.stop)
	running.Go(func() {
		load.watchErr = w.api.WatchEndpoints(ctx, job, func(list v1.Endpoints) error {
			load.fewest = min(load.fewest, len(list.Items))
			load.endpoints.Store(&list.Items)
			return nil
		})
	})
	w.await("the endpoints are known", func() error { return equal(load.endpoints.Load() != nil, true) })
	running.Go(func() {
		for turn := 0; ctx.Err() == nil; turn++ {
			if answer, err := load.request(turn); err != nil {
				load.failures = append(load.failures, err)
			} else {
				load.answers[answer]++
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	return load
}

// request opens a connection of its own, since Go would resend a request that failed on an old one.
func (load *traffic) request(turn int) (string, error) {
	endpoints := *load.endpoints.Load()
	if len(endpoints) == 0 {
		return "", errors.New("there is no endpoint")
	}
	endpoint := endpoints[turn%len(endpoints)]
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://%s:%d/", endpoint.Address(), endpoint.Ports[0]))
	if err != nil {
		return "", fmt.Errorf("%s: %w", endpoint.Task, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", endpoint.Task, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// expectNoOutage stops the traffic, and checks that a service never had fewer healthy instances than its budget.
func (w *world) expectNoOutage(load *traffic, budget int) {
	w.t.Helper()
	load.stop()
	w.t.Logf("answers by version: %v; failed: %d; fewest endpoints: %d", load.answers, len(load.failures), load.fewest)
	w.expect("the watch lasted", equal(errors.Is(load.watchErr, context.Canceled), true))
	w.expect("no request failed", errors.Join(load.failures...))
	w.expect("the endpoints kept to the budget", atLeast(load.fewest, budget))
	serving := 0
	for i, line := range w.lines("capacity") {
		change, err := strconv.Atoi(line)
		w.check(err)
		if serving += change; i >= budget-1 {
			w.expect("the servers, by their own record, kept to the budget", atLeast(serving, budget))
		}
	}
}
