package election

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// patientScale keeps an overloaded machine from looking like a fault, where a test forbids a takeover.
const patientScale = 3

// node is a replica that does nothing but take part. Its links can fail.
type node struct {
	*Election
	server     *httptest.Server
	peerLink   *etcdtest.Link
	etcdLinks  []*etcdtest.Link
	stop       func()
	term       atomic.Pointer[Term]
	hung, deaf atomic.Bool // deaf cuts its requests to other replicas
	requests   atomic.Int32
}

func (n *node) RoundTrip(r *http.Request) (*http.Response, error) {
	if n.requests.Add(1); n.deaf.Load() {
		return nil, errors.New("the link is cut")
	}
	return n.server.Client().Transport.RoundTrip(r)
}

func startNode(t *testing.T, cluster *etcdtest.Cluster, id string, scale float64, options ...func(*node)) *node {
	n := &node{}
	var endpoints []string
	for i, endpoint := range cluster.Endpoints() {
		n.etcdLinks = append(n.etcdLinks, etcdtest.NewLink(t, endpoint))
		endpoints = append(endpoints, n.etcdLinks[i].URL())
	}
	n.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { n.ServeHeartbeats(w, r) }))
	n.peerLink = etcdtest.NewLink(t, "http://"+n.server.Listener.Addr().String())
	client := etcdtest.Open(t, etcd.Config{Endpoints: endpoints, TimeScale: scale})
	n.Election = New(client, Replica{ID: id, URL: n.peerLink.URL(), PID: 7, Version: "test"}, &http.Client{Transport: n}, hclog.NewNullLogger())
	for _, option := range options {
		option(n)
	}
	n.server.Start()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	running.Go(func() { n.loop(ctx) })
	n.stop = func() { cancel(); running.Wait() }
	t.Cleanup(func() { n.stop(); n.server.Close() })
	n.SetEligible(true)
	return n
}

func (n *node) loop(ctx context.Context) {
	for {
		select {
		case term := <-n.Terms():
			n.term.Store(term)
		case <-time.After(n.etcd.Scaled(PulseInterval)):
			if term := n.term.Load(); term != nil && !n.hung.Load() {
				term.Pulse(false)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (n *node) leads() bool { return n.term.Load() != nil && n.term.Load().live() }

func (n *node) everyLink(do func(*etcdtest.Link)) {
	for _, link := range append(n.etcdLinks, n.peerLink) {
		do(link)
	}
}

// settle waits until one of the nodes leads and all agree.
func settle(t *testing.T, nodes ...*node) (leader *node, standbys []*node) {
	t.Helper()
	etcdtest.Eventually(t, "one replica leads", func() bool {
		i := slices.IndexFunc(nodes, (*node).leads)
		if i < 0 {
			return false
		}
		leader, standbys = nodes[i], slices.Delete(slices.Clone(nodes), i, i+1)
		return !slices.ContainsFunc(standbys, func(n *node) bool { return n.leads() || n.current().leader.Token != leader.term.Load().Token })
	})
	return leader, standbys
}

func startThree(t *testing.T, cluster *etcdtest.Cluster, scale float64) (leader *node, standbys []*node) {
	var nodes []*node
	for i := range 3 {
		nodes = append(nodes, startNode(t, cluster, fmt.Sprint("r", i), scale))
	}
	return settle(t, nodes...)
}

func checkFence(t *testing.T, cluster *etcdtest.Cluster, term *Term) error {
	_, err := store.NewCommitter(store.New(cluster.Client()), term.Fence, store.Position{}, uuid.NewString).Commit(t.Context(), nil)
	return err
}

func TestAStandbyReplacesAndFencesALeaderThatFails(t *testing.T) {
	for name, fault := range map[string]func(*node){
		"it dies":          func(n *node) { n.everyLink((*etcdtest.Link).Cut) },
		"it is frozen":     func(n *node) { n.everyLink((*etcdtest.Link).Freeze) },
		"it loses etcd":    func(n *node) { n.etcdLinks[0].Freeze() },
		"its loop hangs":   func(n *node) { n.hung.Store(true) },
		"it ends its term": func(n *node) { n.SetEligible(false); n.term.Load().End() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := etcdtest.Start(t, 1)
			old, standbys := startThree(t, cluster, 0.5)
			term := old.term.Load()
			fault(old)
			settle(t, standbys...)
			if err := checkFence(t, cluster, term); !errors.Is(err, store.ErrFenced) {
				t.Fatalf("the old leader's commit gave %v", err)
			}
			old.everyLink((*etcdtest.Link).Mend)
			settle(t, append(standbys, old)...)
			if term.live() {
				t.Fatal("the old leader has not noticed")
			}
		})
	}
}

func TestALeaderWhoseAnswersOnlyArriveLateIsReplaced(t *testing.T) {
	t.Parallel()
	old, standbys := startThree(t, etcdtest.Start(t, 1), 0.5)
	term := old.term.Load()
	old.etcdLinks[0].Delay(2 * slowReply)
	defer old.etcdLinks[0].Delay(0)
	etcdtest.Eventually(t, "it stops answering", func() bool { return !term.repliedWithin(cutOffLimit) || !term.live() })
	settle(t, standbys...)
}

func TestALeaderOutlastsACutLinkAndTheLossOfEtcdsLeader(t *testing.T) {
	t.Run("it is killed", func(t *testing.T) { loseEtcdsLeader(t, (*etcdtest.Link).Cut) })
	// A frozen member keeps its connections open, and answers neither clients nor peers.
	t.Run("it is frozen", func(t *testing.T) { loseEtcdsLeader(t, (*etcdtest.Link).Freeze) })
}

func loseEtcdsLeader(t *testing.T, fault func(*etcdtest.Link)) {
	t.Parallel()
	cluster := etcdtest.Start(t, 3)
	leader, standbys := startThree(t, cluster, patientScale)
	term, cutOff := leader.term.Load(), standbys[0]
	cutOff.deaf.Store(true)
	// The link stays cut until the standby has asked again, or a request already on its way could get through.
	asked := cutOff.requests.Load()
	leader.peerLink.Cut()
	etcdtest.Eventually(t, "the standby loses its stream", func() bool { return cutOff.requests.Load() > asked })
	leader.peerLink.Mend()
	// A standby dials again only once its challenge is settled.
	awaitChallenge := func() {
		before := cutOff.requests.Load()
		etcdtest.Eventually(t, "a challenge is settled", func() bool { return cutOff.requests.Load() > before+redials || !term.live() })
	}
	awaitChallenge()
	member := cluster.Leader()
	for _, n := range append(standbys, leader) {
		fault(n.etcdLinks[member])
		defer n.etcdLinks[member].Mend()
	}
	cluster.Stop(member)
	cluster.Leader()
	awaitChallenge()
	if err := checkFence(t, cluster, term); err != nil {
		t.Fatal(err)
	}
}

func TestAHandoverGoesToTheChosenStandby(t *testing.T) {
	t.Parallel()
	leader, standbys := startThree(t, etcdtest.Start(t, 1), patientScale)
	for range 4 {
		chosen := standbys[1]
		if err := leader.term.Load().HandOver(t.Context(), chosen.Self()); err != nil {
			t.Fatal(err)
		}
		if leader, standbys = settle(t, append(standbys, leader)...); leader != chosen {
			t.Fatalf("%s leads in place of %s", leader.self.ID, chosen.self.ID)
		}
	}
}

func TestALoneReplicaWinsAgainAfterEndingItsTermAndAfterARestart(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	n, _ := settle(t, startNode(t, cluster, "only", 1))
	first := n.term.Load()
	first.End()
	if settle(t, n); n.term.Load().Fence == first.Fence {
		t.Fatal("the new term has the old fence")
	}
	n.stop()
	settle(t, startNode(t, cluster, "only", 1))
}

func TestTheRegistryListsRunningReplicas(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	a, b := startNode(t, cluster, "a", patientScale), startNode(t, cluster, "b", patientScale)
	lists := func(want ...Replica) func() bool {
		return func() bool {
			got, err := a.Replicas(t.Context())
			return err == nil && slices.Equal(got, want)
		}
	}
	etcdtest.Eventually(t, "both are listed", lists(a.Self(), b.Self()))
	if _, err := a.etcd.Txn(t.Context(), &pb.TxnRequest{Success: []*pb.RequestOp{etcd.Delete(b.registryKey())}}); err != nil {
		t.Fatal(err)
	}
	etcdtest.Eventually(t, "one whose key was lost is listed again", lists(a.Self(), b.Self()))
	b.stop()
	etcdtest.Eventually(t, "one is listed", lists(a.Self()))
}

func TestTheGraceCountsOnlyTimeInWhichEtcdIsHealthy(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		poll func(i int) (after time.Duration, raftTerm uint64)
		want time.Duration
	}{
		"healthy":            {func(int) (time.Duration, uint64) { return 25 * ms, 1 }, 100 * ms},
		"etcd elects":        {func(i int) (time.Duration, uint64) { return 25 * ms, uint64(1 + min(i, 1)) }, 450 * ms},
		"one read is slow":   {func(i int) (time.Duration, uint64) { return max(25*ms, time.Duration(1-i)*7*time.Second), 1 }, 7400 * ms},
		"all reads are slow": {func(int) (time.Duration, uint64) { return 200 * ms, 1 }, 5400 * ms},
	} {
		var start time.Time
		g, now := newGrace(start, shortGrace, 1, func(d time.Duration) time.Duration { return d }), start
		for i, over := 0, false; !over && i < 1000; i++ {
			after, raftTerm := test.poll(i)
			now = now.Add(after)
			over = g.over(now, raftTerm)
		}
		if got := now.Sub(start); got != test.want {
			t.Errorf("%s: the grace lasted %v, want %v", name, got, test.want)
		}
	}
}
