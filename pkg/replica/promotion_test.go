package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	etcdpb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/pkg/local"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/store/etcd"
)

func TestAFirstLeaderThatDiesAsItSubscribesLeavesNoSecondFramework(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var first atomic.Pointer[node]
	var frameworks sync.Map
	started := make(chan struct{})
	c.master.Observe(func(call local.Call) {
		if call.Message.GetType() != pb.SchedulerCall_SUBSCRIBE {
			return
		}
		frameworks.Store(call.Message.GetFrameworkId().GetValue(), true)
		// The master has taken the call, and its answer has not left.
		<-started
		for _, n := range c.nodes {
			if n.leads() && first.CompareAndSwap(nil, n) {
				n.die()
			}
		}
	})
	c.start(3)
	close(started)
	c.await("the first leader has died", func() bool { return first.Load() != nil })
	survivor := c.nodes[0]
	if survivor == first.Load() {
		survivor = c.nodes[1]
	}
	c.run(survivor, service("web", 3), 3)
	s, _ := survivor.Watch()
	for id := range frameworks.Range {
		if id != s.Control().FrameworkID {
			t.Errorf("framework %q subscribed beside %q", id, s.Control().FrameworkID)
		}
	}
}

func TestAStandbyThatMissedCompactedCommitsBringsNothingBackWhenItLeads(t *testing.T) {
	t.Parallel()
	c := newCluster(t).patient().start(2)
	leader, standbys := c.settle(c.nodes...)
	late := standbys[0]
	c.run(late, service("deleted", 2), 2)
	late.toEtcd.Cut()
	c.submit(leader, &scheduler.Command{Job: &scheduler.JobAction{Name: "deleted", Verb: scheduler.Delete}})
	c.awaitRunning(leader, 0)
	c.run(leader, service("kept", 1), 1)
	c.await("the deleted job's tasks have ended", func() bool { return c.master.Counts().Live == 1 })
	_, err := etcd.CallMember(t.Context(), c.etcd.Client().Members()[0], func(ctx context.Context, conn *grpc.ClientConn) (*etcdpb.CompactionResponse, error) {
		return etcdpb.NewKVClient(conn).Compact(ctx, &etcdpb.CompactionRequest{Revision: leader.committed.Load().at.Revision})
	})
	c.check(err)
	leader.terminate()
	late.toEtcd.Mend()
	c.run(late, service("new", 1), 2)
	s, _ := late.Watch()
	if j, counts := s.Job("deleted"), c.master.Counts(); j != nil && !j.Deleted || counts.Launches != 4 || counts.Live != 2 {
		t.Fatalf("the deleted job is %+v, and the master counts %+v", j, counts)
	}
}
