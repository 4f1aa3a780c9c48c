package replica

import (
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// benchmarkLeader is one replica, linked straight to a durable etcd and to 1,000 simulated agents.
func benchmarkLeader(b *testing.B) (*cluster, *node) {
	c := newClusterOn(b, local.Config{Simulate: true, Agents: 1000, Racks: 20}, etcdtest.WithFsync())
	c.configure = func(config *Config) {
		config.Etcd.Endpoints, config.Mesos.Masters, config.Log = c.etcd.Endpoints(), []string{c.master.URL()}, hclog.NewNullLogger()
	}
	leader, _ := c.start(1).settle(c.nodes...)
	return c, leader
}

// BenchmarkCommands times commands from submission to acknowledgement. Those in flight together share commits.
func BenchmarkCommands(b *testing.B) {
	for _, inFlight := range []int{1, 64} {
		b.Run(fmt.Sprint(inFlight, "inFlight"), func(b *testing.B) {
			c, leader := benchmarkLeader(b)
			template := c.putCommand(service("job", 0)).Put.Spec
			var submitting errgroup.Group
			submitting.SetLimit(inFlight)
			for i := 0; b.Loop(); i++ {
				spec := *template
				spec.Name = fmt.Sprint("job", i)
				submitting.Go(func() error {
					_, _, err := leader.Submit(b.Context(), &scheduler.Command{Put: &scheduler.PutJob{Spec: &spec}})
					return err
				})
			}
			c.check(submitting.Wait())
		})
	}
}

// BenchmarkPlacement times 10,000 tasks from submission until each launch is committed and the master has accepted it.
func BenchmarkPlacement(b *testing.B) {
	const tasks = 10_000
	for range b.N {
		b.StopTimer()
		c, leader := benchmarkLeader(b)
		b.StartTimer()
		c.submit(leader, c.putCommand(service("job", tasks)))
		c.check(c.master.Wait(b.Context(), func(counts local.Counts) bool { return counts.Launches >= tasks }))
		b.StopTimer()
		c.terminateAll()
	}
	b.ReportMetric(float64(b.N*tasks)/b.Elapsed().Seconds(), "placements/s")
}

// BenchmarkHandover times a resignation until a task submitted after it is launched, with few and with many tasks stored.
func BenchmarkHandover(b *testing.B) {
	for _, tasks := range []int{100, 100_000} {
		b.Run(fmt.Sprint(tasks, "tasks"), func(b *testing.B) {
			c, first := benchmarkLeader(b)
			c.run(first, service("stored", tasks), int32(tasks))
			c.start(1).settle(c.nodes...)
			for launched := tasks + 1; b.Loop(); launched++ {
				c.check(first.depose(b.Context(), false))
				c.submit(first, c.putCommand(service(fmt.Sprint("job", launched), 1)))
				c.check(c.master.Wait(b.Context(), func(counts local.Counts) bool { return counts.Launches >= launched }))
			}
		})
	}
}
