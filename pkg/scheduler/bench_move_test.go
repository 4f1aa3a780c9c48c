package scheduler_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkMove deploys a whole service on 100 agents with the default budget, one instance at a time, with every change encoded.
func BenchmarkMove(b *testing.B) {
	racks := make([]string, 100)
	for i := range racks {
		racks[i] = fmt.Sprint("r", i%10)
	}
	for _, instances := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("instances=", instances), func(b *testing.B) {
			w := newWorld(b, racks...)
			w.unchecked = true
			spec := fmt.Sprintf("name: web, instances: %d, resources: {cpus: 0.01, mem: 1}, %s, command: serve-", instances, checked)
			w.put(spec + "0")
			w.pass(time.Minute)
			began, version := cpuTime(), 0
			for b.Loop() {
				version++
				w.put(fmt.Sprint(spec, version))
				w.pass(time.Duration(instances+1) * 5 * time.Second)
				w.want("deploy", w.state.Job("web").Deploy.State, state.Deployed)
			}
			b.ReportMetric(float64((cpuTime()-began).Microseconds())/float64(b.N*instances), "cpu-µs/move")
		})
	}
}
