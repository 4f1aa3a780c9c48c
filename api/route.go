package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berth-scheduler/berth/api/service"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/job"
)

const (
	maxBodyBytes = 1 << 20
	bodyPatience = time.Minute
)

// anyone marks a route that needs no token.
var anyone service.Permission

// route describes one operation.
type route struct {
	id      string
	pattern string // METHOD PATH
	needs   service.Permission
	summary string
	// takesJob marks a route whose handler parses the body itself, as a job.
	takesJob bool
	// shared marks a route that answers with a sharedReply.
	shared bool
	// produces is the content type of a response that is not JSON.
	produces string
}

func (r route) maxBody() int64 {
	if r.takesJob {
		return job.MaxBytes
	}
	return maxBodyBytes
}

// reply is a JSON response.
type reply[T any] struct{ Body T }

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// A handler answers one route. Its caller is the zero value if the route needs no token.
type handler[I, O any] = func(context.Context, caller, *I) (*O, error)

// handle adds a route, and returns its description for last touches.
func handle[I, O any](s *server, r route, serve handler[I, O]) *huma.Operation {
	op := r.operation()
	op.Middlewares = huma.Middlewares{s.metrics.observe, s.guard(r)}
	huma.Register(s.huma, op, func(ctx context.Context, in *I) (*O, error) {
		c, admitted := ctx.Value(callerKey{}).(caller)
		if admitted {
			c.EndParsing()
		}
		out, err := serve(ctx, c, in)
		if err != nil {
			return nil, Problem(err, s.service.Logger)
		}
		return out, nil
	})
	item := s.huma.OpenAPI().Paths[op.Path]
	added := map[string]*huma.Operation{http.MethodGet: item.Get, http.MethodPut: item.Put, http.MethodPost: item.Post, http.MethodDelete: item.Delete}[op.Method]
	allowNullBody(s.huma.OpenAPI(), added)
	return added
}

// handleRead adds a route for readers that answers from the committed state.
func handleRead[I, T any](s *server, id, path, summary string, serve func(context.Context, view.View, *I) (T, error)) {
	handle(s, route{id: id, pattern: "GET " + path, needs: service.Read, summary: summary}, func(ctx context.Context, c caller, in *I) (*reply[T], error) {
		v, err := c.Read(ctx)
		if err != nil {
			return nil, err
		}
		return answer(serve(ctx, v, in))
	})
}

// orZero reads an optional body.
func orZero[T any](body *T) T {
	if body == nil {
		body = new(T)
	}
	return *body
}
