package election

import (
	"net/http"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// listenTo returns the status with which a leader answers a request for its heartbeats.
func listenTo(t *testing.T, leader *node, sign func(*http.Request)) int {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, leader.server.URL+HeartbeatPath, nil)
	if err != nil {
		t.Fatal(err)
	}
	sign(req)
	resp, err := leader.server.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	return resp.StatusCode
}

func TestWhatEtcdHoldsIsNotEnoughToPassForAReplica(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	leader, _ := settle(t, startNode(t, cluster, "only", patientScale))
	term, _ := leader.Leader()
	stranger, impostor := New(cluster.Client(), Replica{ID: "only"}, nil, nil), New(cluster.Client(), Replica{ID: "only"}, nil, nil)
	impostor.self = leader.Self()
	etcdtest.Eventually(t, "a replica is let in", func() bool {
		return listenTo(t, leader, func(r *http.Request) { leader.Sign(r, term, term.Replica) }) == http.StatusOK
	})
	for name, sign := range map[string]func(*http.Request){
		"nothing":                      func(*http.Request) {},
		"the term's token":             func(r *http.Request) { r.Header.Set("Authorization", term.credential()) },
		"a key that is not registered": func(r *http.Request) { stranger.Sign(r, term, term.Replica) },
		"a registered public key":      func(r *http.Request) { impostor.Sign(r, term, term.Replica) },
		"a proof for another address":  func(r *http.Request) { leader.Sign(r, term, Replica{URL: "http://127.0.0.1:1"}) },
		"a proof for another term": func(r *http.Request) {
			leader.Sign(r, Leader{Token: "earlier"}, term.Replica)
			r.Header.Set("Authorization", term.credential())
		},
	} {
		if status := listenTo(t, leader, sign); status != http.StatusUnauthorized {
			t.Errorf("%s got %d", name, status)
		}
	}
}

func TestTheTokenAloneDoesOnlyWhileAReplicaWithoutAKeyIsRegistered(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	leader, _ := settle(t, startNode(t, cluster, "new", patientScale))
	term, _ := leader.Leader()
	key := leader.etcd.Key(store.ReplicasPrefix + "old")
	for _, step := range []struct {
		change *pb.RequestOp
		want   int
	}{{etcd.Put(key, encode(Replica{ID: "old", Format: 1})), http.StatusOK}, {etcd.Delete(key), http.StatusUnauthorized}} {
		if _, err := leader.etcd.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{step.change}}); err != nil {
			t.Fatal(err)
		}
		etcdtest.Eventually(t, "the token alone gets "+http.StatusText(step.want), func() bool {
			return listenTo(t, leader, func(r *http.Request) { r.Header.Set("Authorization", term.credential()) }) == step.want
		})
	}
}
