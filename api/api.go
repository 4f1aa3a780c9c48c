// Package api serves Berth's HTTP API over a Backend. The wire types are in api/v1, tokens in
// api/auth, and the reading of stored state in api/view.
package api

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/api/auth"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// How long a request waits for the backend before it is answered with 503.
const (
	readPatience  = 5 * time.Second
	writePatience = 20 * time.Second
)

// Options configure the routes. Only Tokens is required.
type Options struct {
	Tokens *auth.Tokens
	// Policy is checked for every spec that is stored or rolled back to.
	Policy job.Policy
	// HostSuffix may be left out of host names.
	HostSuffix string
	Version    string
	Logs       Logs
	Logger     hclog.Logger
	// Metrics are served beside the API's own.
	Metrics prometheus.Gatherer
	// MaxStreams is how many event streams, logs, backups and waiting endpoint requests one token may have open. Default 1000.
	MaxStreams int
}

type server struct {
	Options
	backend Backend
	mux     *http.ServeMux
	huma    huma.API
	metrics *metrics
	streams streamCounts
}

// New returns the handler of /v1, /healthz, /readyz, /metrics and /openapi.json.
func New(backend Backend, options Options) http.Handler {
	if options.Tokens == nil {
		panic("api: Options.Tokens is required")
	}
	s := &server{Options: options, backend: backend, mux: http.NewServeMux()}
	s.MaxStreams = cmp.Or(s.MaxStreams, 1000)
	if s.Logger == nil {
		s.Logger = hclog.NewNullLogger()
	}
	s.metrics = newMetrics(backend, s.Version)
	s.huma = humago.New(s.mux, humaConfig(s.Version))
	s.jobRoutes()
	s.taskRoutes()
	s.machineRoutes()
	s.clusterRoutes()
	s.watchRoutes()
	s.monitoringRoutes()
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.refuse(humago.NewContext(nil, r, w), s.noRoute(w, r)) })
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	// Bodies are read as JSON whatever they claim, since curl -d claims a form. No cookie opens these routes.
	r.Header.Set("Content-Type", "application/json")
	s.mux.ServeHTTP(w, r)
}

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.authenticate(r); err != nil {
		return err
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
		probe := *r
		probe.Method = method
		if _, pattern := s.mux.Handler(&probe); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return v1.Problemf(http.StatusNotFound, "there is no route %q; /openapi.json lists them", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return v1.Problemf(http.StatusMethodNotAllowed, "%q takes %s, not %s", r.URL.Path, strings.Join(allowed, " or "), r.Method)
}

// read returns the caller's view of every write that was acknowledged before now.
func (s *server) read(ctx context.Context) (view.View, error) {
	limited, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	stored, err := s.backend.Read(limited)
	v := s.view(ctx, stored)
	v.Leader = s.backend
	return v, err
}

// view returns the caller's view of a state, which asks the leader nothing.
func (s *server) view(ctx context.Context, stored *state.State) view.View {
	return view.View{State: stored, Token: callerOf(ctx).token, HostSuffix: s.HostSuffix}
}
