// Package bench measures Berth from outside: three replica processes with default settings, on real etcd
// and simulated agents, driven through the public API. It makes its own clusters and touches no other.
package bench

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Options size the benchmarks.
type Options struct {
	Agents, Racks int
	Loads         []Load
	// Runs is the number of fresh clusters behind a median.
	Runs int
	// Samples is the number of single tasks behind the latency.
	Samples    int
	Submitters int
	// EtcdDelay is added to each round trip between a replica and etcd.
	EtcdDelay time.Duration
	// Duration is how long churn and crowd last.
	Duration time.Duration
	// ProfileDir, if set, gets a CPU profile of each process for the last run of each load.
	ProfileDir string
}

// Figure is one result.
type Figure struct {
	Name  string  `json:"figure"`
	Load  string  `json:"load,omitempty"`
	Value float64 `json:"value"` // the median, where there are several
	Unit  string  `json:"unit"`
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
	N     int     `json:"n"`
}

// Benchmark is a named set of figures.
type Benchmark struct {
	Name, Summary string
	// Quick ones run when none is named.
	Quick bool
	run   func(*session) error
}

// Benchmarks lists them all.
var Benchmarks = []Benchmark{
	{"throughput", "tasks placed, and taken through to running, a second; memory", true, throughput},
	{"latency", "one task from submission to placement, with no offers held", true, latency},
	{"backlog", "placing, and the idle leader's CPU, beside 10 times as many tasks that fit nowhere", false, backlog},
	{"drain", "previewing and emptying a rack", false, drain},
	{"scale", "10 times the agents with 100 tasks on each: placing, memory, takeover, cold start", false, scale},
	{"features", "10 times the agents: a system job and a job with three rules, beside plain tasks", false, features},
	{"churn", "memory and etcd's size under steady batch work", false, churn},
	{"crowd", "takeovers, steps, a second token's writes and memory, under odd requests and many watchers", false, crowd},
}

// session is one benchmark under way.
type session struct {
	Options
	ctx    context.Context
	report func(Figure)
}

// Run measures, and reports each figure as soon as it is known.
func (b Benchmark) Run(ctx context.Context, options Options, report func(Figure)) error {
	if err := b.run(&session{options, ctx, report}); err != nil {
		return fmt.Errorf("%s: %w", b.Name, err)
	}
	return nil
}

func (s *session) emit(name, load, unit string, values ...float64) {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	s.report(Figure{Name: name, Load: load, Unit: unit, Value: (sorted[n/2] + sorted[(n-1)/2]) / 2, Min: sorted[0], Max: sorted[n-1], N: n})
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
