package local

import (
	"fmt"
	"runtime"
	"testing"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// fill launches tasks on the first offer of each agent, and then reads events until the benchmark ends.
func fill(b *testing.B, c *Cluster, perAgent int, acknowledge bool) {
	s := subscribe(b, c, nil)
	s.call(pb.SchedulerCall_SUPPRESS, &pb.SchedulerCall{})
	agents := len(c.Agents())
	work := make(chan func(), agents*(perAgent+1))
	for range 8 {
		go func() {
			for do := range work {
				do()
			}
		}()
	}
	go func() {
		defer close(work)
		for event := range s.events {
			if event.Update != nil && acknowledge {
				work <- func() { s.acknowledge(event.Update.Status) }
			}
			for _, offer := range event.Offers.GetOffers() {
				work <- func() {
					tasks := make([]*pb.TaskInfo, perAgent)
					for i := range tasks {
						tasks[i] = shellTask(fmt.Sprint(offer.Id.GetValue(), ".", i), "./server")
					}
					s.accept(offer, launchOf(tasks...))
				}
			}
		}
	}()
	await(b, c, func(n Counts) bool {
		return n.Launches == agents*perAgent && (!acknowledge || n.Unacknowledged == 0)
	})
}

// The figures include the work and the memory of the client, which is in the same process.
func BenchmarkSimulatedLaunches(b *testing.B) {
	for _, size := range []struct {
		agents, perAgent int
		acknowledge      bool
	}{{1000, 10, false}, {1000, 10, true}, {10_000, 100, false}} {
		b.Run(fmt.Sprintf("%+v", size), func(b *testing.B) {
			tasks := float64(size.agents * size.perAgent)
			for b.Loop() {
				b.StopTimer()
				c := start(b, Config{Agents: size.agents, Simulate: true})
				b.StartTimer()
				fill(b, c, size.perAgent, size.acknowledge)
			}
			b.ReportMetric(tasks*float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/tasks/float64(b.N), "B/task")
		})
	}
}

func BenchmarkOfferingAThousandAgents(b *testing.B) {
	c := start(b, Config{Agents: 1000, Simulate: true, AllocationDelay: never})
	s := subscribe(b, c, nil)
	for b.Loop() {
		for offers := 0; offers < 1000; {
			offers += len(s.next(ofType(pb.SchedulerEvent_OFFERS)).Offers.Offers)
		}
		c.locked(func() { c.withdrawOffers(c.frameworks[s.id.GetValue()]) })
		s.call(pb.SchedulerCall_REVIVE, &pb.SchedulerCall{})
	}
}
