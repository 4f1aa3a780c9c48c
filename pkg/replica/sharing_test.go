package replica

import (
	"sync/atomic"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

func TestWithNothingToLaunchASecondFrameworkIsOfferedAllThatIsFree(t *testing.T) {
	t.Parallel()
	c := newClusterOn(t, local.Config{Simulate: true, Hosts: []local.Agent{
		{Host: "a", Rack: "r1", Resources: "cpus:2;mem:1000"}, {Host: "b", Rack: "r2", Resources: "cpus:2;mem:1000"},
	}}).patient()
	var suppressed atomic.Bool
	c.master.Observe(func(call local.Call) {
		if kind := call.Message.GetType(); kind == pb.SchedulerCall_SUPPRESS || kind == pb.SchedulerCall_REVIVE {
			suppressed.Store(kind == pb.SchedulerCall_SUPPRESS)
		}
	})
	c.run(c.start(1).nodes[0], service("web", 3), 3)
	c.await("Berth has suppressed offers and holds none", func() bool { return suppressed.Load() && c.master.Counts().Offers == 0 })

	principal, secret := c.master.Credentials()
	second := drivertest.Start(t, mesos.Config{Name: "second", Masters: []string{c.master.URL()}, Principal: principal, Secret: secret})
	var pools []resource.Pool
	for len(pools) < 2 {
		for _, offer := range drivertest.Next[protocol.Offered](second).Offers {
			pools = append(pools, offer.Pool)
		}
	}
	want := resource.Amounts{CPUs: 4*resource.Unit - 3*resource.Unit/10, Mem: (2000 - 3*32) * resource.Unit}
	if got := resource.Merge(pools...).Amounts(false); got != want {
		t.Errorf("the second framework is offered %+v, want %+v", got, want)
	}
}
