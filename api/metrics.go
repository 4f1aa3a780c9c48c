package api

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/berth-scheduler/berth/api/service"
)

// metrics counts the API's own work. No label takes a value that a caller chooses.
type metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newMetrics(svc *service.Service) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_http_requests_total", Help: "Requests answered, by operation and status.",
		}, []string{"operation", "code"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "berth_http_request_duration_seconds", Help: "Time to answer, without the operations that stream or wait.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}, []string{"method"}),
	}
	streams := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_http_open_streams", Help: "Open streams and waiting requests."},
		func() float64 { return float64(svc.OpenStreams()) })
	build := prometheus.NewGauge(prometheus.GaugeOpts{Name: "berth_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": svc.Version}})
	build.Set(1)
	m.registry.MustRegister(m.requests, m.durations, streams, build, clusterCollector{svc},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

var untimed = map[string]bool{"follow-events": true, "get-logs": true, "backup": true, "list-endpoints": true}

func (m *metrics) observe(ctx huma.Context, next func(huma.Context)) {
	start, op := time.Now(), ctx.Operation()
	defer func() {
		m.requests.WithLabelValues(op.OperationID, strconv.Itoa(ctx.Status())).Inc()
		if !untimed[op.OperationID] {
			m.durations.WithLabelValues(op.Method).Observe(time.Since(start).Seconds())
		}
	}()
	next(ctx)
}

type health struct {
	Status string `json:"status" enum:"ok"`
}

func (s *server) monitoringRoutes(others prometheus.Gatherers) {
	handle(s, route{id: "healthz", pattern: "GET /healthz", needs: anyone, summary: "The process serves"}, func(context.Context, caller, *struct{}) (*reply[health], error) {
		return answer(health{"ok"}, nil)
	})
	handle(s, route{id: "readyz", pattern: "GET /readyz", needs: anyone, summary: "The replica leads, or is a standby that is caught up"}, func(context.Context, caller, *struct{}) (*reply[health], error) {
		return answer(health{"ok"}, s.service.Ready())
	})

	gatherers := append(prometheus.Gatherers{s.metrics.registry}, others...)
	scrape := promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true})
	handle(s, route{id: "metrics", pattern: "GET /metrics", needs: service.Monitor, summary: "Prometheus metrics", produces: "text/plain"}, func(ctx context.Context, c caller, _ *struct{}) (*huma.StreamResponse, error) {
		if err := c.BeginScrape(ctx); err != nil {
			return nil, err
		}
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			scrape.ServeHTTP(&streamWriter{ResponseWriter: w, ctx: ctx}, r)
		}}, nil
	})

	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(s.huma.OpenAPI()) })
	handle(s, route{id: "openapi", pattern: "GET /openapi.json", needs: service.Read, summary: "This description"}, func(context.Context, caller, *struct{}) (*reply[json.RawMessage], error) {
		return answer[json.RawMessage](document())
	})
}
