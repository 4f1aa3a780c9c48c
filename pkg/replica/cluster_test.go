package replica

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store/etcd"
)

// cluster is real etcd, the simulated local master, and replicas in this process.
type cluster struct {
	t      testing.TB
	etcd   *etcdtest.Cluster
	master *local.Cluster
	nodes  []*node
	kills  atomic.Int32 // KILL calls that the master has seen
	// configure changes the configuration of each replica that starts later.
	configure func(*Config)
}

// node is a replica whose every link can fail.
type node struct {
	*Replica
	server                     *httptest.Server
	toEtcd, toMesos, fromPeers *etcdtest.Link
	cancel                     context.CancelFunc
	ended                      chan struct{}
	err                        error
	// diesBeforeReplying makes it serve the next forwarded request and die with the answer unsent.
	diesBeforeReplying atomic.Bool
}

func newCluster(t testing.TB, options ...etcdtest.Option) *cluster {
	return newClusterOn(t, local.Config{Simulate: true, Agents: 6, Racks: 3}, options...)
}

func newClusterOn(t testing.TB, agents local.Config, options ...etcdtest.Option) *cluster {
	c := &cluster{t: t, etcd: etcdtest.Start(t, 1, options...), configure: func(*Config) {}}
	var err error
	c.master, err = local.Start(agents)
	c.check(err)
	t.Cleanup(func() { c.master.Close() })
	c.master.Observe(func(call local.Call) {
		if call.Message.GetType() == pb.SchedulerCall_KILL {
			c.kills.Add(1)
		}
	})
	return c
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	etcdtest.Eventually(c.t, what, holds)
}

// start adds replicas, and waits for nothing.
func (c *cluster) start(replicas int) *cluster {
	for range replicas {
		c.nodes = append(c.nodes, c.startNode(fmt.Sprint("r", len(c.nodes)+1)))
	}
	return c
}

func (c *cluster) startNode(id string) *node {
	n := &node{ended: make(chan struct{})}
	n.server = httptest.NewUnstartedServer(n)
	n.fromPeers = etcdtest.NewLink(c.t, "http://"+n.server.Listener.Addr().String())
	n.toEtcd, n.toMesos = etcdtest.NewLink(c.t, c.etcd.Endpoints()[0]), etcdtest.NewLink(c.t, c.master.URL())
	principal, secret := c.master.Credentials()
	config := Config{
		ID: id, URL: n.fromPeers.URL(), Version: "test", Crash: n.die,
		Etcd:  etcd.Config{Endpoints: []string{n.toEtcd.URL()}},
		Mesos: mesos.Config{Masters: []string{n.toMesos.URL()}, Principal: principal, Secret: secret},
		Log:   hclog.New(&hclog.LoggerOptions{Name: id, Output: c.t.Output(), TimeFormat: "05.000"}),
	}
	c.configure(&config)
	var err error
	n.Replica, err = New(config)
	c.check(err)
	n.server.Start()
	ctx, cancel := context.WithCancel(c.t.Context())
	n.cancel = cancel
	go func() {
		defer close(n.ended)
		n.err = n.Run(ctx)
	}()
	c.t.Cleanup(func() {
		n.everyLink((*etcdtest.Link).Mend)
		n.terminate()
		n.fromPeers.Cut()
		n.server.Close()
	})
	return n
}

func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == leaderPath && n.diesBeforeReplying.Swap(false) {
		w = httptest.NewRecorder()
		defer n.die()
	}
	n.PeerHandler().ServeHTTP(w, r)
}

func (n *node) everyLink(do func(*etcdtest.Link)) {
	for _, link := range []*etcdtest.Link{n.toEtcd, n.toMesos, n.fromPeers} {
		do(link)
	}
}

// die is kill -9, as far as anybody else can tell.
func (n *node) die() {
	n.everyLink((*etcdtest.Link).Cut)
	n.cancel()
}

// terminate is SIGTERM.
func (n *node) terminate() {
	n.cancel()
	<-n.ended
}

func (n *node) depose(ctx context.Context, crash bool) error {
	_, _, err := n.Depose(ctx, backend.Deposition{Actor: "test", Crash: crash})
	return err
}

func (n *node) leads() bool { return n.leading.Load().leader != nil }

// settle waits until one of the nodes leads and is subscribed, and all of them are caught up.
func (c *cluster) settle(nodes ...*node) (leader *node, standbys []*node) {
	c.t.Helper()
	c.await("one replica leads and the others stand by", func() bool {
		i := slices.IndexFunc(nodes, (*node).leads)
		if i < 0 {
			return false
		}
		leader, standbys = nodes[i], slices.Delete(slices.Clone(nodes), i, i+1)
		replicas, _ := leader.replicas(c.t.Context())
		own, _ := leader.standing(c.t.Context(), standingRequest{})
		return own.Mesos.Connected && !slices.ContainsFunc(standbys, func(n *node) bool {
			url, _ := n.Leader()
			return n.leads() || n.Ready() != nil || url != leader.config.URL || !slices.Contains(replicas.registered, n.election.Self())
		})
	})
	return leader, standbys
}

func (c *cluster) putCommand(file string) *scheduler.Command {
	c.t.Helper()
	specs, err := job.Parse([]byte(file))
	c.check(err)
	return &scheduler.Command{Put: &scheduler.PutJob{Spec: specs[0]}}
}

func (c *cluster) submit(via *node, command *scheduler.Command) (state.Outcome, *state.State) {
	c.t.Helper()
	outcome, after, err := via.Submit(c.t.Context(), command)
	c.check(err)
	return outcome, after
}

func service(name string, instances int) string {
	return fmt.Sprintf("{name: %s, instances: %d, command: sleep 1000, resources: {cpus: 0.1, mem: 32}}", name, instances)
}

// run submits a job and waits until the store shows so many tasks running in all.
func (c *cluster) run(via *node, file string, running int32) {
	c.t.Helper()
	c.submit(via, c.putCommand(file))
	c.awaitRunning(via, running)
}

func (c *cluster) awaitRunning(via *node, running int32) {
	c.t.Helper()
	c.await(fmt.Sprint(running, " tasks are stored as running"), func() bool {
		s, err := via.Read(c.t.Context())
		return err == nil && s.TotalCounts().Running == running
	})
}

// wantUntouched checks by the master's books that so many tasks ever started, under one framework, and all still live.
func (c *cluster) wantUntouched(tasks int) {
	c.t.Helper()
	frameworks := map[string]bool{}
	for _, task := range c.master.Tasks() {
		frameworks[task.FrameworkID] = true
	}
	if counts := c.master.Counts(); counts.Launches != tasks || counts.Live != tasks || c.kills.Load() != 0 || len(frameworks) != 1 {
		c.t.Fatalf("want %d untouched tasks, got %+v with %d kills and %d frameworks", tasks, counts, c.kills.Load(), len(frameworks))
	}
}

func (c *cluster) awaitProblem(via *node, words string) {
	c.t.Helper()
	c.await("the status says "+words, func() bool {
		stored, _ := via.Watch()
		return strings.Contains(fmt.Sprint(view.View{State: stored}.Report(c.t.Context(), via.Status(c.t.Context()), time.Now()).Attention), words)
	})
}

// patient slows the election, for tests that must not see a takeover caused by an overloaded machine.
func (c *cluster) patient() *cluster {
	c.configure = func(config *Config) { config.Etcd.TimeScale = 10 }
	return c
}
