package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/state"
)

const maxEndpointWait = 5 * time.Minute

func (s *server) endpoints(ctx context.Context, q *v1.EndpointQuery) (*writtenReply, error) {
	if q.Tag == "" && q.Wait != "" {
		return nil, badInput("wait needs tag: the tag of the list that you have")
	}
	v, err := s.read(ctx)
	if err == nil && q.Tag != "" {
		v, err = s.awaitEndpoints(ctx, v, q)
	}
	if err != nil {
		return nil, err
	}
	tag := v.EndpointTag(q.Job)
	if q.Tag == tag {
		return &writtenReply{quoteTag(tag), func(ctx huma.Context) { ctx.SetStatus(http.StatusNotModified) }}, nil
	}
	write, err := v.Endpoints(*q, tag)
	return written(write, tag), err
}

func (s *server) targets(ctx context.Context, q *v1.TargetQuery) (*writtenReply, error) {
	v, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	write, err := v.Targets(*q)
	return written(write, ""), err
}

// writtenReply is a JSON response that is sent while it is encoded.
type writtenReply struct {
	ETag string `header:"ETag"`
	Body func(huma.Context)
}

func written(write view.Writer, tag string) *writtenReply {
	return &writtenReply{quoteTag(tag), func(ctx huma.Context) {
		ctx.SetHeader("Content-Type", "application/json")
		ctx.SetStatus(http.StatusOK)
		_ = write(ctx.BodyWriter()) // it fails only when the client has gone
	}}
}

// awaitEndpoints returns a view whose list has another tag, or the latest when the wait is over.
// Every look is a full read, so a client that changes replicas never sees an older list than it has.
func (s *server) awaitEndpoints(ctx context.Context, v view.View, q *v1.EndpointQuery) (view.View, error) {
	wait, err := parseWait("wait", cmp.Or(q.Wait, "30s"))
	if err != nil || wait > maxEndpointWait {
		return v, cmp.Or(err, badInput("wait: %s is above the limit of %v", q.Wait, maxEndpointWait))
	}
	if q.Job != "" {
		if err := v.Token.RequireJob(q.Job); err != nil {
			return v, err
		}
	}
	ctx, release, err := s.hold(ctx)
	if err != nil {
		return v, err
	}
	defer release()
	for end := time.Now().Add(wait); err == nil && time.Now().Before(end) && v.EndpointTag(q.Job) == q.Tag; {
		if err = s.awaitChange(ctx, v.State, (*state.State).EndpointChanges, min(heartbeat, time.Until(end))); err == nil {
			v, err = s.read(ctx)
		}
	}
	return v, err
}
