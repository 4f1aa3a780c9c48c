package api

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

// caller is who sent a request.
type caller struct {
	service.Caller
	key  string // for idempotency
	body []byte
}

type callerKey struct{}

func (c caller) write(note v1.Note) service.Write {
	return service.Write{Key: c.key, Reason: note.Reason}
}

// guard admits a request and reads its body, in that order, and keeps its answer within the token's limits.
func (s *server) guard(to route) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		if to.needs == anyone {
			next(ctx)
			return
		}
		r, _ := humago.Unwrap(ctx)
		admitted, err := s.admit(r)
		if err != nil {
			s.refuse(ctx, err)
			return
		}
		defer admitted.Done()
		c := caller{Caller: admitted, key: r.Header.Get(v1.IdempotencyHeader)}
		if err = cmp.Or(c.Require(to.needs), checkAddress(r)); err == nil && r.Method != http.MethodGet {
			c.body, err = c.receive(r, to)
		}
		if err != nil {
			s.refuse(ctx, err)
			return
		}
		if leader, self := s.service.Leader(); self {
			ctx.SetHeader(v1.LeaderHeader, v1.LeaderIsSelf)
		} else if leader != "" {
			ctx.SetHeader(v1.LeaderHeader, leader)
		}
		if ctx = huma.WithValue(ctx, callerKey{}, c); to.produces != "" || to.shared {
			next(ctx)
			return
		}
		held := &heldAnswer{humaContext: ctx, server: s, caller: c}
		next(held)
		held.sendStatus()
	}
}

func (s *server) admit(r *http.Request) (service.Caller, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); secret == "" || !strings.EqualFold(scheme, "Bearer") {
		return service.Caller{}, failure.Unauthenticated.Errorf("a token is required: send it as Authorization: Bearer TOKEN")
	}
	return s.service.Admit(secret)
}

// receive reads a body, and leaves it for huma to parse unless it is a job. The handler ends the turn to parse it.
func (c caller) receive(r *http.Request, to route) ([]byte, error) {
	body, err := c.Receive(cmp.Or[io.Reader](r.Body, http.NoBody), r.ContentLength, to.maxBody())
	if err != nil || to.takesJob {
		return body, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if len(body) <= service.TrivialBytes {
		return nil, nil
	}
	return nil, c.BeginParsing(r.Context(), len(body))
}

// checkAddress refuses what is too long, and what would otherwise be dropped in silence. A bare ?dry_run must not turn into the real thing.
func checkAddress(r *http.Request) error {
	if err := service.CheckParameter("path", r.URL.Path); err != nil || r.URL.RawQuery == "" {
		return err
	}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return failure.BadInput.Errorf("the query is malformed: %v", err)
	}
	for name, given := range values {
		if err := service.CheckParameter(name, given[0]); err != nil {
			return err
		}
		if len(given) > 1 {
			return failure.BadInput.Errorf("the query parameter %q is given %d times", name, len(given))
		}
		if given[0] == "" && (name == "dry_run" || name == "follow" || name == "live" || name == "brief" || name == "omit_labels") {
			return failure.BadInput.Errorf("the query parameter %s needs a value: true or false", name)
		}
	}
	return nil
}

// humaContext can be embedded, which huma.Context cannot: it has a method of its own name.
type humaContext = huma.Context

// heldAnswer keeps the status back until huma has encoded the body, which it writes in one piece.
// An answer for which the token has no memory left can then still become a 429.
type heldAnswer struct {
	humaContext
	server *server
	caller caller
	status int // until it is sent
}

func (a *heldAnswer) Unwrap() huma.Context  { return a.humaContext }
func (a *heldAnswer) SetStatus(status int)  { a.status = status }
func (a *heldAnswer) BodyWriter() io.Writer { return a }

func (a *heldAnswer) sendStatus() {
	if a.status != 0 {
		a.humaContext.SetStatus(a.status)
		a.status = 0
	}
}

// Write reports no error: nobody is left to tell, and huma would panic.
func (a *heldAnswer) Write(body []byte) (int, error) {
	if err := a.caller.Answer(len(body)); err != nil {
		a.status = 0
		a.server.refuse(a.humaContext, err)
		return len(body), nil
	}
	a.sendStatus()
	_, _ = a.caller.Paced(a.Context(), a.humaContext.BodyWriter()).Write(body)
	return len(body), nil
}
