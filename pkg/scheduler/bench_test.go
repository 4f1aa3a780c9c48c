package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// BenchmarkCore takes 10,000 tasks on 1,000 agents from submission to running, with every change encoded.
func BenchmarkCore(b *testing.B) {
	racks := make([]string, 1000)
	for i := range racks {
		racks[i] = fmt.Sprint("r", i%20)
	}
	for _, load := range []struct {
		jobs   int
		spread bool
	}{{1, false}, {100, false}, {100, true}, {10_000, false}} {
		b.Run(fmt.Sprintf("jobs=%d/spread=%t", load.jobs, load.spread), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				w := newWorld(b, racks...)
				w.unchecked = true
				for i := range load.jobs {
					spec := w.spec(fmt.Sprintf("name: job-%d, instances: %d, resources: {cpus: 0.1, mem: 16}, placement: {rack_sensitive: %t}", i, 10_000/load.jobs, load.spread))
					w.emit(&scheduler.Command{ID: spec.Name, Put: &scheduler.PutJob{Spec: spec}})
				}
				b.StartTimer()
				w.pass(time.Second)
				w.want("running", w.state.TotalCounts().Healthy, 10_000)
			}
			b.ReportMetric(float64(b.N*10_000)/b.Elapsed().Seconds(), "tasks/s")
		})
	}
}

// BenchmarkQuery asks a leader with 100 services of 1,000 tasks on 1,000 agents in 20 racks.
func BenchmarkQuery(b *testing.B) {
	racks := make([]string, 1000)
	for i := range racks {
		racks[i] = fmt.Sprint("r", i%20)
	}
	w := newWorld(b, racks...)
	const rest = ", instances: 1000, resources: {cpus: 0.02, mem: 16}, placement: {rack_sensitive: true}"
	for i := range 100 {
		w.put(fmt.Sprint("name: job-", i, rest))
	}
	for name, query := range map[string]scheduler.Query{
		"drain of 5,000":  {Drain: []state.Target{rack("r1")}},
		"deploy of 1,000": {Put: w.spec("name: job-1, command: serve-2" + rest)},
		"reasons":         {Waiting: []string{"job-1"}},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				w.want("refusal", w.ask(query).Refusal, (*scheduler.Refusal)(nil))
			}
		})
	}
}
