package replica

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	etcdpb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// tamper writes to etcd as another client would.
func (c *cluster) tamper(client *etcd.Client, op *etcdpb.RequestOp) error {
	_, err := client.Txn(c.t.Context(), &etcdpb.TxnRequest{Success: []*etcdpb.RequestOp{op}})
	return err
}

func (c *cluster) terminateAll() {
	for _, n := range c.nodes {
		n.terminate()
	}
	c.nodes = nil
}

// loseATask has the master end a task, which Berth must store, acknowledge and replace.
func (c *cluster) loseATask() (acknowledgedBefore int) {
	before := c.master.Counts().Acknowledgements
	c.check(c.master.RevokeTask(c.master.Tasks()[0].ID))
	return before
}

func (c *cluster) wantNothingDoneSince(acknowledged, launched int) {
	c.t.Helper()
	if counts := c.master.Counts(); counts.Acknowledgements != acknowledged || counts.Launches != launched {
		c.t.Fatalf("effects left without a commit: %+v", counts)
	}
}

func TestWhileEtcdIsDownNothingLeavesAndTheStatusSaysWhy(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	leader, standbys := c.settle(c.nodes...)
	c.run(leader, service("web", 2), 2)
	c.await("every update is acknowledged", func() bool { return c.master.Counts().Unacknowledged == 0 })
	c.etcd.Stop(0)
	acknowledged := c.loseATask()
	c.awaitProblem(standbys[0], "cannot use etcd")
	c.await("the leader is not ready", func() bool { return leader.Ready() != nil })
	ctx, cancel := context.WithTimeout(t.Context(), 4*retryPause)
	defer cancel()
	if _, err := leader.Read(ctx); !errors.Is(err, backend.ErrUnavailable) {
		t.Fatalf("a read without etcd gave %v", err)
	}
	c.wantNothingDoneSince(acknowledged, 2)
	c.etcd.Restart(0)
	c.await("the lost task is replaced", func() bool { return c.master.Counts().Running == 2 })
	c.await("no problem is left", func() bool { return len(leader.Status(t.Context()).Problems) == 0 })
}

func TestAFullEtcdStopsAllEffectsUntilAReplicaMakesRoom(t *testing.T) {
	t.Parallel()
	c := newCluster(t, etcdtest.WithQuota(4<<20))
	c.configure = func(config *Config) { config.Space.NoCompaction = true }
	leader, _ := c.start(1).settle(c.nodes...)
	c.run(leader, service("web", 2), 2)
	c.await("every update is acknowledged", func() bool { return c.master.Counts().Unacknowledged == 0 })
	tenant := c.etcd.Client()
	c.await("another tenant has filled etcd", func() bool {
		return errors.Is(c.tamper(tenant, etcd.Put("/other", make([]byte, 100_000))), rpctypes.ErrNoSpace)
	})
	c.awaitProblem(leader, "out of space")
	acknowledged := c.loseATask()
	c.await("the leader has stepped down", func() bool { return !leader.leads() })
	if _, _, err := leader.Submit(t.Context(), c.putCommand(service("more", 1))); !errors.Is(err, store.ErrNoSpace) {
		t.Fatalf("a write gave %v", err)
	}
	c.wantNothingDoneSince(acknowledged, 2)
	c.configure = func(*Config) {}
	c.start(1)
	c.await("the lost task is replaced", func() bool { return c.master.Counts().Running == 2 })
}

func TestWhileMesosIsDownJobsAreTakenAndTheLeaderStays(t *testing.T) {
	t.Parallel()
	c := newCluster(t).patient().start(2)
	leader, standbys := c.settle(c.nodes...)
	c.run(leader, service("web", 2), 2)
	c.master.StopMaster()
	c.awaitProblem(standbys[0], "not subscribed to Mesos")
	c.submit(standbys[0], c.putCommand(service("new", 1)))
	c.master.RestartMaster(0)
	c.awaitRunning(leader, 3)
	if c.wantUntouched(3); !leader.leads() {
		t.Fatal("leadership moved")
	}
}

func TestADamagedRecordIsReportedByKeyAndOtherJobsRun(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(1)
	c.run(c.nodes[0], service("web", 1), 1)
	c.terminateAll()
	client, key := c.etcd.Client(), "task/"+c.master.Tasks()[0].ID
	c.check(c.tamper(client, etcd.Put(client.Key("store/data/"+key), []byte("\xff"))))
	c.awaitProblem(c.start(1).nodes[0], key)
	c.run(c.nodes[0], service("other", 1), 1)
	c.wantUntouched(2)
}

func TestTasksWithoutAFrameworkIDStopTheReplicaWithAClearMessage(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(1)
	c.run(c.nodes[0], service("web", 1), 1)
	c.terminateAll()
	client := c.etcd.Client()
	c.check(c.tamper(client, etcd.Delete(client.Key("store/data/control"))))
	c.wantFatal(c.start(1).nodes[0], "framework ID")
	c.wantUntouched(1)
}

func TestAnEmptyStoreDoesNotRegisterASecondFrameworkOfTheSameName(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(1)
	c.run(c.nodes[0], service("web", 1), 1)
	c.configure = func(config *Config) { config.Etcd.Prefix = "/mistyped" }
	c.wantFatal(c.start(1).nodes[1], "already has a framework")
	c.wantUntouched(1)
}

func TestARemovedFrameworkStopsTheReplicaWithAClearMessage(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(1)
	c.run(c.nodes[0], service("web", 1), 1)
	call, err := proto.Marshal(&pb.MasterCall{
		Type:     pb.MasterCall_TEARDOWN.Enum(),
		Teardown: &pb.MasterCall_Teardown{FrameworkId: &pb.FrameworkID{Value: &c.master.Tasks()[0].FrameworkID}},
	})
	c.check(err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.master.URL()+"/api/v1", bytes.NewReader(call))
	c.check(err)
	req.Header.Set("Content-Type", "application/x-protobuf")
	req.SetBasicAuth(c.master.Credentials())
	resp, err := http.DefaultClient.Do(req)
	c.check(err)
	resp.Body.Close()
	c.wantFatal(c.nodes[0], "removed this framework")
}

func TestANewerStoreFormatStopsTheReplica(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	client := c.etcd.Client()
	c.check(c.tamper(client, etcd.Put(client.Key("store/format"), []byte("99"))))
	c.wantFatal(c.start(1).nodes[0], "newer version")
}

func (c *cluster) wantFatal(n *node, words string) {
	c.t.Helper()
	c.await("the replica has stopped", func() bool { return n.stopped.Err() != nil })
	if <-n.ended; n.err == nil || !strings.Contains(n.err.Error(), words) {
		c.t.Fatalf("it stopped with %v, which does not say %q", n.err, words)
	}
}

func TestARestoredStoreStartsPausedOnceAndTouchesNothingUntilResumed(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(1)
	c.run(c.nodes[0], service("web", 1), 1)
	var backup bytes.Buffer
	c.check(c.nodes[0].Backup(t.Context(), &backup))
	c.run(c.nodes[0], service("web", 3), 3)
	c.terminateAll()
	c.await("the backup is restored", func() bool {
		_, err := store.New(c.etcd.Client()).Restore(t.Context(), bytes.NewReader(backup.Bytes()), true)
		return err == nil
	})

	leader, _ := c.start(1).settle(c.nodes...)
	if _, after := c.submit(leader, c.putCommand(service("new", 1))); !after.Control().Brake.Is(state.Restored) {
		t.Fatalf("the brake is %+v", after.Control().Brake)
	}
	c.await("the held launch is listed", func() bool {
		answer, err := leader.Ask(t.Context(), scheduler.Query{Overview: true})
		return err == nil && answer.Overview.Unanswered == 0 && len(answer.Overview.OnResume) > 0
	})
	c.wantUntouched(3)
	c.await("the master has listed its tasks", func() bool {
		_, _, err := leader.Submit(t.Context(), &scheduler.Command{Brake: &scheduler.SetBrake{On: false}})
		return err == nil
	})
	c.await("the new job starts", func() bool { return c.master.Counts().Launches == 4 })
	c.terminateAll()
	if _, after := c.submit(c.start(1).nodes[0], c.putCommand(service("new", 1))); after.Control().Brake != nil {
		t.Fatal("the next leader paused again")
	}
}

func TestRunningReplicasPauseWhenEtcdGoesBackInTime(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	c.run(c.nodes[0], service("web", 1), 1)
	snapshot := c.etcd.Snapshot()
	c.run(c.nodes[0], service("web", 3), 3)
	c.etcd.RollBack(snapshot)
	c.await("the brake is on", func() bool {
		s, err := c.nodes[1].Read(t.Context())
		return err == nil && s.Control().Brake.Is(state.Restored)
	})
	c.settle(c.nodes...)
	c.wantUntouched(3)
}
