package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

// stream answers with what send writes. An error before the first byte is sent as a problem; a later
// one breaks the connection, so that no client takes a part for the whole.
func (s *server) stream(ctx context.Context, contentType string, send func(context.Context, http.ResponseWriter) error) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(hctx huma.Context) {
		w := &streamWriter{ResponseWriter: hctx.BodyWriter().(http.ResponseWriter), ctx: hctx}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("X-Accel-Buffering", "no")
		ctx, cancel := untilShutdown(ctx)
		defer cancel()
		switch err := send(ctx, w); {
		case err == nil:
			w.begin()
		case !w.begun:
			s.refuse(hctx, err)
		default:
			s.service.Logger.Debug("a stream ended", "path", hctx.Operation().Path, "cause", err)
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
