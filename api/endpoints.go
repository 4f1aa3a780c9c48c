package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

func endpoints(ctx context.Context, c caller, q *v1.EndpointQuery) (*writtenReply, error) {
	ctx, cancel := untilShutdown(ctx)
	defer cancel()
	v, err := c.AwaitEndpoints(ctx, *q)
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

func targets(ctx context.Context, c caller, q *v1.TargetQuery) (*writtenReply, error) {
	v, err := c.Read(ctx)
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
