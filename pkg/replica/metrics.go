package replica

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are the figures that only the loop can see.
type metrics struct {
	registry       *prometheus.Registry
	commits, steps prometheus.Histogram
	terms          *prometheus.CounterVec
}

// stepBuckets are finest around 50 ms, which no step should exceed.
var stepBuckets = []float64{0.0001, 0.0003, 0.001, 0.003, 0.01, 0.02, 0.03, 0.04, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 3, 10}

func newMetrics() metrics {
	registry := prometheus.NewRegistry()
	registered := promauto.With(registry)
	seconds := func(name, help string, buckets []float64) prometheus.Histogram {
		return registered.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	return metrics{
		registry: registry,
		commits:  seconds("berth_commit_duration_seconds", "Time from the start of a fenced commit until the leader knew its outcome.", prometheus.ExponentialBuckets(0.0001, 3, 11)),
		steps:    seconds("berth_step_duration_seconds", "Time that one step of the scheduling loop took.", stepBuckets),
		terms: registered.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_leader_terms_total", Help: "Terms that this replica has led, by how they began.",
		}, []string{"cause"}),
	}
}

// Metrics gives commit and step times, and counts terms.
func (r *Replica) Metrics() prometheus.Gatherer { return r.metrics.registry }
