package service

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// heartbeat is how often an open stream shows that it is alive, and checks that it may stay open.
	heartbeat = time.Second
	// settle is the least time between two looks at a changing state, so that a busy cluster's watchers cost little.
	settle          = 5 * time.Millisecond
	maxEndpointWait = 5 * time.Minute
)

// streamCounts counts the open streams of each token, so that one client's leak locks no other out.
type streamCounts struct {
	mu    sync.Mutex
	open  map[string]int
	total int
}

// add returns how many streams the token then has.
func (c *streamCounts) add(token string, n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open = map[string]int{}
	}
	c.open[token] += n
	c.total += n
	return c.open[token]
}

// OpenStreams counts the long requests that are being served.
func (s *Service) OpenStreams() int {
	s.streams.mu.Lock()
	defer s.streams.mu.Unlock()
	return s.streams.total
}

// stream serves a long request, unless the caller has too many of them.
func (c Caller) stream(serve func() error) error {
	s, name := c.service, c.token.Name
	defer s.streams.add(name, -1)
	if s.streams.add(name, 1) > s.MaxStreams {
		return failure.TooMany.Errorf("the token %q already has %d streams open on this replica, which is the limit", name, s.MaxStreams)
	}
	return serve()
}

// FollowEvents calls send with the events that match and the cursor that follows them, until either fails or the context
// ends. It reads and calls anew for each heartbeat, so that a replica which has lost etcd fails instead of looking idle.
func (c Caller) FollowEvents(ctx context.Context, query v1.EventQuery, send func(events []v1.Event, resume string) error) error {
	return c.stream(func() error {
		for {
			v, err := c.Read(ctx)
			if err != nil {
				return err
			}
			list, resume, err := v.Events(query)
			if err == nil {
				err = send(list.Items, resume)
			}
			if err == nil && list.Next == "" {
				err = c.awaitChange(ctx, v.State, lastEvent, heartbeat)
			}
			if err != nil {
				return err
			}
			query.After = resume
		}
	})
}

func lastEvent(s *state.State) uint64 {
	_, last := s.EventRange()
	return last
}

// AwaitEndpoints returns a view whose endpoints have another tag than the query's, or the latest when the query's wait is over.
// Every look is a full read, so a client that changes replicas never sees an older list than it has.
func (c Caller) AwaitEndpoints(ctx context.Context, q v1.EndpointQuery) (view.View, error) {
	wait, err := c.endpointWait(q)
	if err != nil {
		return view.View{}, err
	}
	v, err := c.Read(ctx)
	if err != nil || q.Tag == "" {
		return v, err
	}
	err = c.stream(func() (err error) {
		for end := time.Now().Add(wait); err == nil && time.Now().Before(end) && v.EndpointTag(q.Job) == q.Tag; {
			if err = c.awaitChange(ctx, v.State, (*state.State).EndpointChanges, min(heartbeat, time.Until(end))); err == nil {
				v, err = c.Read(ctx)
			}
		}
		return err
	})
	return v, err
}

func (c Caller) endpointWait(q v1.EndpointQuery) (time.Duration, error) {
	wait, err := parseWait("wait", cmp.Or(q.Wait, "30s"))
	switch {
	case q.Tag == "" && q.Wait != "":
		err = failure.BadInput.Errorf("wait needs tag: the tag of the list that you have")
	case wait > maxEndpointWait:
		err = failure.BadInput.Errorf("wait: %s is above the limit of %v", q.Wait, maxEndpointWait)
	case err == nil && q.Job != "":
		err = c.token.RequireJob(q.Job)
	}
	return wait, err
}

// awaitChange returns when a mark of the state has moved from its value in seen, or after the wait.
func (c Caller) awaitChange(ctx context.Context, seen *state.State, mark func(*state.State) uint64, wait time.Duration) error {
	timeout := time.After(wait)
	for {
		if err := sleep(ctx, settle); err != nil {
			return err
		}
		latest, changed := c.service.backend.Watch()
		if mark(latest) != mark(seen) {
			return c.recheck()
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-timeout:
			return c.recheck()
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if err := pause.For(ctx, d); err != nil {
		return failure.Unavailable.Errorf("the request ended or this replica is shutting down: %v", err)
	}
	return nil
}
