// Package api serves Berth's HTTP API. It reads requests and writes answers; what they mean is in api/service.
// The wire types are in api/v1.
package api

import (
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/share"
)

type server struct {
	service *service.Service
	mux     *http.ServeMux
	huma    huma.API
	metrics *metrics
	lists   share.Values[*encodedList]
	events  share.Values[encodedEvents]
}

// sharedFor is how long an encoded answer is kept for the others who were woken by the same change.
const sharedFor = time.Second

// New returns the handler of /v1, /healthz, /readyz, /metrics and /openapi.json. Any other metrics are served beside its own.
func New(svc *service.Service, otherMetrics ...prometheus.Gatherer) http.Handler {
	s := &server{service: svc, mux: http.NewServeMux(), metrics: newMetrics(svc)}
	s.lists.Keep, s.events.Keep = sharedFor, sharedFor
	s.huma = humago.New(s.mux, humaConfig(svc.Version))
	s.jobRoutes()
	s.taskRoutes()
	s.volumeRoutes()
	s.machineRoutes()
	s.clusterRoutes()
	s.watchRoutes()
	s.monitoringRoutes(otherMetrics)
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
	c, err := s.admit(r)
	if err != nil {
		return err
	}
	defer c.Done()
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
		probe := *r
		probe.Method = method
		if _, pattern := s.mux.Handler(&probe); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return v1.Problemf(http.StatusNotFound, "there is no route %.300q; /openapi.json lists them", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return v1.Problemf(http.StatusMethodNotAllowed, "%.300q takes %s, not %.20s", r.URL.Path, strings.Join(allowed, " or "), r.Method)
}
