package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/berth-scheduler/berth/api/auth"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

const (
	maxBodyBytes = 1 << 20
	maxKeyLength = 256
	bodyPatience = time.Minute
)

// access is who may use a route.
type access struct {
	role auth.Role // zero needs no token
	// cluster marks what concerns every job, and so is closed to tokens with a prefix.
	cluster bool
}

var (
	anyone         = access{}
	readers        = access{role: auth.Read}
	clusterReaders = access{auth.Read, true}
	deployers      = access{role: auth.Deploy}
	operators      = access{auth.Operate, true}
	admins         = access{auth.Admin, true}
)

func (a access) check(token auth.Token) error {
	if a.cluster {
		return token.RequireCluster(a.role)
	}
	return token.Require(a.role)
}

// route describes one operation. The only way to add one is with its access.
type route struct {
	id      string
	pattern string // METHOD PATH
	access  access
	summary string
	// maxBody overrides maxBodyBytes.
	maxBody int64
	// produces is the content type of a response that is not JSON.
	produces string
}

// reply is a JSON response.
type reply[T any] struct{ Body T }

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// handle adds a route, and returns its description for last touches.
func handle[I, O any](s *server, r route, handler func(context.Context, *I) (*O, error)) *huma.Operation {
	op := r.operation()
	op.Middlewares = huma.Middlewares{s.metrics.observe, s.guard(r.access)}
	huma.Register(s.huma, op, func(ctx context.Context, in *I) (*O, error) {
		out, err := handler(ctx, in)
		if err != nil {
			return nil, s.problem(err)
		}
		return out, nil
	})
	item := s.huma.OpenAPI().Paths[op.Path]
	added := map[string]*huma.Operation{http.MethodGet: item.Get, http.MethodPut: item.Put, http.MethodPost: item.Post, http.MethodDelete: item.Delete}[op.Method]
	allowNullBody(s.huma.OpenAPI(), added)
	return added
}

// handleRead adds a route for readers that answers from the committed state.
func handleRead[I, T any](s *server, id, path, summary string, handler func(context.Context, view.View, *I) (T, error)) {
	handle(s, route{id: id, pattern: "GET " + path, access: readers, summary: summary}, func(ctx context.Context, in *I) (*reply[T], error) {
		v, err := s.read(ctx)
		if err != nil {
			return nil, err
		}
		return answer(handler(ctx, v, in))
	})
}

// caller is who sent a request.
type caller struct {
	token  auth.Token
	secret string
	key    string // for idempotency
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

// guard runs before a request's body is read.
func (s *server) guard(a access) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		if a == anyone {
			next(ctx)
			return
		}
		r, _ := humago.Unwrap(ctx)
		c, err := s.admit(r, a)
		if err != nil {
			s.refuse(ctx, err)
			return
		}
		if leader, self := s.backend.Leader(); self {
			ctx.SetHeader(v1.LeaderHeader, v1.LeaderIsSelf)
		} else if leader != "" {
			ctx.SetHeader(v1.LeaderHeader, leader)
		}
		next(huma.WithValue(ctx, callerKey{}, c))
	}
}

func (s *server) admit(r *http.Request, a access) (*caller, error) {
	c, err := s.authenticate(r)
	if err != nil {
		return nil, err
	}
	if err := a.check(c.token); err != nil {
		return nil, err
	}
	if c.key = r.Header.Get(v1.IdempotencyHeader); len(c.key) > maxKeyLength {
		return nil, badInput("%s is longer than %d characters", v1.IdempotencyHeader, maxKeyLength)
	}
	return c, checkQuery(r.URL.RawQuery)
}

func (s *server) authenticate(r *http.Request) (*caller, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); secret == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, v1.Problemf(http.StatusUnauthorized, "a token is required: send it as Authorization: Bearer TOKEN")
	}
	token, known := s.Tokens.Lookup(secret)
	if !known {
		return nil, v1.Problemf(http.StatusUnauthorized, "the token is not one that this cluster knows")
	}
	return &caller{token: token, secret: secret}, nil
}

// checkQuery refuses what would otherwise be dropped in silence. A bare ?dry_run must not turn into the real thing.
func checkQuery(raw string) error {
	if raw == "" {
		return nil
	}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return badInput("the query is malformed: %v", err)
	}
	for name, given := range values {
		if len(given) > 1 {
			return badInput("the query parameter %q is given %d times", name, len(given))
		}
		if given[0] == "" && (name == "dry_run" || name == "follow" || name == "live" || name == "brief") {
			return badInput("the query parameter %s needs a value: true or false", name)
		}
	}
	return nil
}
