package service

import (
	"cmp"
	"context"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

const (
	maxEndpointWait = 5 * time.Minute
	// Every look goes through each name that a watcher gave, so one with many counts as several streams.
	namesPerStream = 50
)

// OpenStreams counts the long requests that are being served.
func (s *Service) OpenStreams() int {
	return s.limiter.InLane(limit.Stream) + s.limiter.InLane(limit.Backup)
}

// FollowEvents calls send with a view and the query to list in it, until either fails or the context ends. It calls at
// once, whenever there are events that match, and for each heartbeat. send returns the cursor that follows what it
// has sent, and whether the view has more. To list the events it must take a turn, by Open.
func (c Caller) FollowEvents(ctx context.Context, query v1.EventQuery, send func(view.View, v1.EventQuery) (resume string, more bool, err error)) error {
	if err := c.request.Enter(ctx, limit.Stream); err != nil {
		return err
	}
	defer c.request.Leave(limit.Stream)
	stored, err := c.read(ctx)
	for err == nil {
		resume, more, sendErr := send(c.view(stored), query)
		c.request.Drop()
		if query.After = resume; sendErr != nil {
			return sendErr
		}
		if more {
			continue
		}
		// Each look goes on where the last ended, so that events which do not match are passed over once.
		rest := query
		seen := c.service.eventWatchers.await(ctx, c, heartbeat, func(l *look) (news bool) {
			rest.After, news = c.view(l.state).SkipEvents(rest)
			return news
		})
		stored, err = seen.state, seen.err
	}
	return err
}

// AwaitEndpoints returns a view whose endpoints have another tag than the query's, with the caller's turn as from Read.
// If the query's wait is over first, it returns the query's tag and no view. For a query without a tag, it works none out.
func (c Caller) AwaitEndpoints(ctx context.Context, q v1.EndpointQuery) (v view.View, tag string, err error) {
	wait, err := endpointWait(q)
	if err != nil {
		return v, "", err
	}
	services, err := c.selectServices(ctx, q)
	if err != nil {
		return v, "", err
	}
	if q.Tag == "" {
		v, err = c.Read(ctx)
		return v, "", err
	}
	if err := c.request.EnterAs(ctx, limit.Stream, 1+int64(services.Names()/namesPerStream)); err != nil {
		return v, "", err
	}
	var latest string // the looking goroutine's, until it has answered
	seen := c.service.endpointWatchers.await(ctx, c, wait, func(l *look) bool {
		latest = l.tags.Of(l.state, services)
		return latest != q.Tag
	})
	c.request.Leave(limit.Stream)
	if seen.err != nil || !seen.news {
		return v, q.Tag, seen.err
	}
	v, err = c.Open(ctx, seen.state)
	return v, latest, err
}

// selectServices takes a turn to parse a long list of names.
func (c Caller) selectServices(ctx context.Context, q v1.EndpointQuery) (view.Services, error) {
	if len(q.Jobs) > TrivialBytes {
		if err := c.request.Enter(ctx, limit.Parse); err != nil {
			return view.Services{}, err
		}
		defer c.request.Leave(limit.Parse)
	}
	return c.view(nil).SelectServices(q)
}

func endpointWait(q v1.EndpointQuery) (time.Duration, error) {
	wait, err := parseWait("wait", cmp.Or(q.Wait, "30s"))
	switch {
	case q.Tag == "" && q.Wait != "":
		err = failure.BadInput.Errorf("wait needs tag: the tag of the list that you have")
	case wait > maxEndpointWait:
		err = failure.BadInput.Errorf("wait: %v is above the limit of %v", wait, maxEndpointWait)
	}
	return wait, err
}
