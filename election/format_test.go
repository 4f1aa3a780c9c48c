package election

import (
	"strconv"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

func older(n *node) { n.self.Format-- }

func awaitRegistered(t *testing.T, n *node, replicas int) {
	t.Helper()
	etcdtest.Eventually(t, "all have registered", func() bool {
		registered, _ := n.Replicas(t.Context())
		return len(registered) == replicas
	})
}

func TestOlderReplicasWinElectionsWhileTheyCan(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	leader, standbys := settle(t, startNode(t, cluster, "old1", patientScale, older), startNode(t, cluster, "old2", patientScale, older))
	last := standbys[0]
	newer := []*node{startNode(t, cluster, "new1", 1), startNode(t, cluster, "new2", 1)} // with quicker timings, they would win a race
	awaitRegistered(t, leader, 4)

	leader.stop()
	if next, _ := settle(t, append(newer, last)...); next != last {
		t.Fatalf("%s took over", next.self.ID)
	}
	if err := last.term.Load().Vacate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if next, _ := settle(t, append(newer, last)...); next != last {
		t.Fatalf("%s filled the vacancy", next.self.ID)
	}

	if err := last.term.Load().HandOver(t.Context(), newer[0].self); err != nil {
		t.Fatal(err)
	}
	etcdtest.Eventually(t, "the newer replica leads", func() bool { return newer[0].term.Load() != nil })
	if cause := newer[0].term.Load().Origin.Cause; cause != Handover {
		t.Fatalf("it leads by %s", cause)
	}
}

func TestANewerReplicaLeadsWhenNoOlderOneDoes(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*Term){
		"vacancy":  func(term *Term) { _ = term.Vacate(t.Context()) },
		"takeover": (*Term).End,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := etcdtest.Start(t, 1)
			old, _ := settle(t, startNode(t, cluster, "old", 1, older))
			newer := startNode(t, cluster, "new", 1)
			awaitRegistered(t, old, 2)
			old.SetEligible(false)
			began := time.Now()
			fail(old.term.Load())
			etcdtest.Eventually(t, "the newer replica leads", newer.leads)
			if waited := time.Since(began); waited < olderHeadStart {
				t.Fatalf("it waited only %v", waited)
			}
		})
	}
}

func TestOnlyALiveReplicaThatReadsTheStoreGetsAHeadStart(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	e := New(client, Replica{ID: "new"}, nil, nil)
	for name, test := range map[string]struct {
		stored, format int
		dead           string
		want           time.Duration
	}{
		"older":                     {stored: store.Format - 1, format: store.Format - 1, want: olderHeadStart},
		"older and dead":            {stored: store.Format - 1, format: store.Format - 1, dead: "other"},
		"older than the store":      {stored: store.Format, format: store.Format - 1},
		"as new, on an older store": {stored: store.Format - 1, format: store.Format},
	} {
		_, err := client.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{
			etcd.Put(e.formatKey, []byte(strconv.Itoa(test.stored))),
			etcd.Put(client.Key(store.ReplicasPrefix+"other"), encode(Replica{ID: "other", Instance: "other", Format: test.format})),
		}})
		if err != nil {
			t.Fatal(err)
		}
		formats, err := client.Read(t.Context(), e.readFormats()...)
		if err != nil {
			t.Fatal(err)
		}
		if got := e.headStart(formats, test.dead); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
