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

func newMetrics() metrics {
	registry := prometheus.NewRegistry()
	registered := promauto.With(registry)
	seconds := func(name, help string) prometheus.Histogram {
		return registered.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0001, 3, 11)})
	}
	return metrics{
		registry: registry,
		commits:  seconds("berth_commit_duration_seconds", "Time from the start of a fenced commit until the leader knew its outcome."),
		steps:    seconds("berth_step_duration_seconds", "Time that one step of the scheduling loop took."),
		terms: registered.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_leader_terms_total", Help: "Terms that this replica has led, by how they began.",
		}, []string{"cause"}),
	}
}

// Metrics gives commit and step times, and counts terms.
func (r *Replica) Metrics() prometheus.Gatherer { return r.metrics.registry }
