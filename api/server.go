package api

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
)

// A client must take each writeChunk of a response within writeTimeout.
const (
	writeChunk   = 256 << 10
	writeTimeout = 30 * time.Second
)

// refusalPause holds a 429 back, so that a client which ignores Retry-After cannot keep a core busy with refusals.
const refusalPause = 50 * time.Millisecond

type shutdownKey struct{}

// NewServer returns a server that drops slow clients, and whose Shutdown ends open streams.
// It has no overall write timeout, which would cut streams that are doing well.
func NewServer(handler http.Handler, log hclog.Logger) *http.Server {
	shutdown, begin := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			paced := &pacedWriter{w, http.NewResponseController(w), writeTimeout}
			handler.ServeHTTP(paced, r)
			if w.Header().Get("Retry-After") != "" {
				time.Sleep(refusalPause) // the answer is still buffered, and the request holds nothing
			}
			paced.arm() // for what is still buffered
		}),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       bodyPatience,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		BaseContext: func(net.Listener) context.Context {
			return context.WithValue(context.Background(), shutdownKey{}, shutdown)
		},
	}
	server.RegisterOnShutdown(begin)
	return server
}

// untilShutdown derives from a request's context one that also ends when its NewServer begins to shut down.
func untilShutdown(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(request)
	shutdown, served := request.Value(shutdownKey{}).(context.Context)
	if !served {
		return ctx, cancel
	}
	stop := context.AfterFunc(shutdown, cancel)
	return ctx, func() { stop(); cancel() }
}

// pacedWriter has a deadline only while it writes.
type pacedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
}

func (w *pacedWriter) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(w.timeout)) }
func (w *pacedWriter) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *pacedWriter) Write(p []byte) (written int, err error) {
	defer w.disarm()
	for {
		w.arm()
		n, err := w.ResponseWriter.Write(p[written:min(written+writeChunk, len(p))])
		if written += n; err != nil || written == len(p) {
			return written, err
		}
	}
}

func (w *pacedWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *pacedWriter) Flush()                      { _ = w.FlushError() }
func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
