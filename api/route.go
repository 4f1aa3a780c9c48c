package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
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
	// maxBody overrides maxBodyBytes.
	maxBody int64
	// produces is the content type of a response that is not JSON.
	produces string
}

// reply is a JSON response.
type reply[T any] struct{ Body T }

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// A handler answers one route. Its caller is the zero value if the route needs no token.
type handler[I, O any] = func(context.Context, caller, *I) (*O, error)

// handle adds a route, and returns its description for last touches.
func handle[I, O any](s *server, r route, serve handler[I, O]) *huma.Operation {
	op := r.operation()
	op.Middlewares = huma.Middlewares{s.metrics.observe, s.guard(r.needs)}
	huma.Register(s.huma, op, func(ctx context.Context, in *I) (*O, error) {
		c, _ := ctx.Value(callerKey{}).(caller)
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

// caller is who sent a request.
type caller struct {
	service.Caller
	key string // for idempotency
}

type callerKey struct{}

func (c caller) write(note v1.Note) service.Write {
	return service.Write{Key: c.key, Reason: note.Reason}
}

// guard runs before a request's body is read.
func (s *server) guard(needs service.Permission) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		if needs == anyone {
			next(ctx)
			return
		}
		r, _ := humago.Unwrap(ctx)
		c, err := s.admit(r, needs)
		if err != nil {
			s.refuse(ctx, err)
			return
		}
		if leader, self := s.service.Leader(); self {
			ctx.SetHeader(v1.LeaderHeader, v1.LeaderIsSelf)
		} else if leader != "" {
			ctx.SetHeader(v1.LeaderHeader, leader)
		}
		next(huma.WithValue(ctx, callerKey{}, c))
	}
}

func (s *server) admit(r *http.Request, needs service.Permission) (caller, error) {
	c, err := s.authenticate(r)
	if err != nil {
		return caller{}, err
	}
	return caller{c, r.Header.Get(v1.IdempotencyHeader)}, cmp.Or(c.Require(needs), checkQuery(r.URL.RawQuery))
}

func (s *server) authenticate(r *http.Request) (service.Caller, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); secret == "" || !strings.EqualFold(scheme, "Bearer") {
		return service.Caller{}, failure.Unauthenticated.Errorf("a token is required: send it as Authorization: Bearer TOKEN")
	}
	return s.service.Authenticate(secret)
}

// orZero reads an optional body.
func orZero[T any](body *T) T {
	if body == nil {
		body = new(T)
	}
	return *body
}

// checkQuery refuses what would otherwise be dropped in silence. A bare ?dry_run must not turn into the real thing.
func checkQuery(raw string) error {
	if raw == "" {
		return nil
	}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return failure.BadInput.Errorf("the query is malformed: %v", err)
	}
	for name, given := range values {
		if len(given) > 1 {
			return failure.BadInput.Errorf("the query parameter %q is given %d times", name, len(given))
		}
		if given[0] == "" && (name == "dry_run" || name == "follow" || name == "live" || name == "brief") {
			return failure.BadInput.Errorf("the query parameter %s needs a value: true or false", name)
		}
	}
	return nil
}
