package api

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
)

// heartbeat is how often an open stream shows that it is alive, and checks that it may stay open.
const heartbeat = time.Second

// streamCounts counts the open streams of each token, so that one client's leak locks no other out.
type streamCounts struct {
	mu   sync.Mutex
	open map[string]int
}

func (c *streamCounts) add(token string, n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open = map[string]int{}
	}
	c.open[token] += n
	return c.open[token]
}

// hold admits a long request. The context that it returns also ends when the server shuts down.
func (s *server) hold(ctx context.Context) (held context.Context, release func(), err error) {
	name := callerOf(ctx).token.Name
	if s.streams.add(name, 1) > s.MaxStreams {
		s.streams.add(name, -1)
		return nil, nil, v1.Problemf(http.StatusTooManyRequests, "the token %q already has %d streams open on this replica, which is the limit", name, s.MaxStreams)
	}
	s.metrics.streams.Inc()
	held, cancel := UntilShutdown(ctx)
	return held, func() {
		cancel()
		s.metrics.streams.Dec()
		s.streams.add(name, -1)
	}, nil
}

// recheck fails once the caller's token has been withdrawn or changed.
func (s *server) recheck(ctx context.Context) error {
	c := callerOf(ctx)
	if now, known := s.Tokens.Lookup(c.secret); !known || now != c.token {
		return v1.Problemf(http.StatusUnauthorized, "the token has been withdrawn or changed")
	}
	return nil
}

// stream answers with what send writes. An error before the first byte is sent as a problem; a later
// one breaks the connection, so that no client takes a part for the whole.
func (s *server) stream(ctx context.Context, contentType string, send func(context.Context, http.ResponseWriter) error) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(hctx huma.Context) {
		w := &streamWriter{ResponseWriter: hctx.BodyWriter().(http.ResponseWriter), ctx: hctx}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("X-Accel-Buffering", "no")
		ctx, release, err := s.hold(ctx)
		if err == nil {
			defer release()
			err = send(ctx, w)
		}
		switch {
		case err == nil:
			w.begin()
		case !w.begun:
			s.refuse(hctx, err)
		default:
			s.Logger.Debug("a stream ended", "path", hctx.Operation().Path, "cause", err)
			panic(http.ErrAbortHandler)
		}
	}}
}

type streamWriter struct {
	http.ResponseWriter
	ctx   huma.Context
	begun bool
}

func (w *streamWriter) begin() {
	if !w.begun {
		w.begun = true
		w.ctx.SetStatus(http.StatusOK)
	}
}

// Write sends at once, even nothing but the headers.
func (w *streamWriter) Write(p []byte) (int, error) {
	w.begin()
	n, err := w.ResponseWriter.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(w.ResponseWriter).Flush()
}

func sleep(ctx context.Context, d time.Duration) error {
	if err := pause.For(ctx, d); err != nil {
		return fmt.Errorf("the request ended or this replica is shutting down: %w", err)
	}
	return nil
}
