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
// That takes hours of simulated time, in which all tasks are also reconciled now and then. The cost of as long a time at rest is given apart.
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
			var moving, resting time.Duration
			version, period := 0, time.Duration(instances+1)*5*time.Second
			for b.Loop() {
				began := cpuTime()
				version++
				w.put(fmt.Sprint(spec, version))
				w.pass(period)
				w.want("deploy", w.state.Job("web").Deploy.State, state.Deployed)
				deployed := cpuTime()
				w.pass(period)
				moving, resting = moving+deployed-began, resting+cpuTime()-deployed
			}
			b.ReportMetric(float64((moving-resting).Microseconds())/float64(b.N*instances), "cpu-µs/move")
			b.ReportMetric(float64(resting.Microseconds())/float64(b.N*instances), "at-rest-cpu-µs/move")
		})
	}
}
