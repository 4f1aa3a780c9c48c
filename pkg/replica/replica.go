// Package replica is one Berth process's part in the cluster. As a standby it mirrors the
// store; as the leader it runs the loop that joins the core, the store and Mesos. In either
// role it is the API's backend.
package replica

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	// maxCalls bounds the API calls that wait on etcd or the leader at once.
	maxCalls = 16384
	// drainTimeout is how long a stopping replica lets such calls finish.
	drainTimeout = time.Second
	// idlePeerConnections lets concurrent forwarded commands reuse their connections.
	idlePeerConnections = 256
)

// Config describes a replica.
type Config struct {
	// ID names the replica, and must differ from every other's.
	ID string
	// URL is where the other replicas reach this one's PeerHandler.
	URL     string
	Version string

	Etcd      etcd.Config
	Space     store.SpaceConfig
	Mesos     mesos.Config
	Scheduler scheduler.Config
	// PeerTLS is for requests to other replicas.
	PeerTLS *tls.Config

	// Cores sets how many queries are answered at once. It defaults to GOMAXPROCS.
	Cores int

	// Log may be nil.
	Log hclog.Logger
	// Crash ends the process at once, for a drill. It defaults to exiting with status 1.
	Crash func()
	// Now reads this machine's clock. It defaults to time.Now.
	Now func() time.Time
}

// Replica implements backend.Backend. It is safe for concurrent use.
type Replica struct {
	config   Config
	log      hclog.Logger
	etcd     *etcd.Client
	store    *store.Store
	election *election.Election
	peers    *http.Client
	mesos    *mesos.Client
	metrics  metrics

	started        time.Time
	clocks         Clocks
	clocksCompared chan struct{} // closed once the others' clocks have been asked for

	committed      committed
	leading        leadership
	problems       problems
	space          atomic.Pointer[store.Space]
	roster         atomic.Pointer[roster] // as last read
	failedProbes   atomic.Int32           // of Mesos, in a row
	calls          *semaphore.Weighted
	queries        queryLanes
	forwardedLarge *semaphore.Weighted
	signOuts       signOuts
	stopped        context.Context
	stop           context.CancelFunc
}

// New checks the configuration. It connects to nothing; Run does.
func New(config Config) (*Replica, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	var r *Replica
	config.Mesos.Records = func() *state.Reader { return &r.committed.Load().state.Reader }
	masters, err := mesos.NewClient(config.Mesos)
	if err != nil {
		return nil, err
	}
	client, err := etcd.Open(config.Etcd)
	if err != nil {
		return nil, err
	}
	r = &Replica{config: config, log: config.Log, etcd: client, store: store.New(client), mesos: masters}
	r.calls, r.queries, r.metrics = semaphore.NewWeighted(maxCalls), newQueryLanes(cmp.Or(config.Cores, runtime.GOMAXPROCS(0))), newMetrics()
	r.forwardedLarge = semaphore.NewWeighted(1)
	r.started, r.clocksCompared = time.Now(), make(chan struct{})
	r.peers = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config.PeerTLS, MaxIdleConnsPerHost: idlePeerConnections, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	self := election.Replica{ID: config.ID, URL: config.URL, PID: os.Getpid(), Version: config.Version}
	r.election = election.New(client, self, r.peers, r.log.Named("election"))
	r.committed.publish(state.New(), store.Position{}, false)
	r.leading.set(nil)
	r.problems.log, r.signOuts.byToken = r.log, map[string]storedSignOuts{}
	r.space.Store(&store.Space{Members: len(config.Etcd.Endpoints)})
	r.roster.Store(&roster{})
	r.stopped, r.stop = context.WithCancel(context.Background())
	return r, nil
}

func (c *Config) complete() error {
	if c.ID == "" {
		return errors.New("a replica needs an ID")
	}
	c.URL = strings.TrimSuffix(c.URL, "/")
	if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fmt.Errorf("the replica's advertised address %q is not an http or https URL", c.URL)
	}
	if c.Log == nil {
		c.Log = hclog.NewNullLogger()
	}
	if c.Mesos.Logger == nil {
		c.Mesos.Logger = c.Log.Named("mesos")
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Crash == nil {
		c.Crash = func() { os.Exit(1) }
	}
	return nil
}

// Mesos returns the replica's client of the masters and agents.
func (r *Replica) Mesos() *mesos.Client { return r.mesos }

// Run serves as standby and leader until ctx ends, and then hands over and returns nil.
// It outlasts any outage of etcd or Mesos. An error means that Berth must not go on
// without an operator. Run may be called once.
func (r *Replica) Run(ctx context.Context) error {
	// The election outlives ctx, because handing over and finishing calls need it.
	var background sync.WaitGroup
	background.Go(func() { r.election.Run(r.stopped) })
	background.Go(func() { r.monitor(r.stopped) })
	background.Go(func() { r.compareClocks(r.stopped) })
	background.Go(func() { r.followSignOuts(r.stopped) })
	refuseTerms := func() { r.problems.set(stoppingProblem, errors.New("try another")) }
	defer context.AfterFunc(ctx, refuseTerms)()
	err := r.alternate(ctx)
	refuseTerms()

	drain, cancel := r.etcd.WithTimeout(r.stopped, drainTimeout)
	defer cancel()
	_ = r.calls.Acquire(drain, maxCalls) // calls that outlast it are told to try another replica
	r.stop()
	background.Wait()
	r.etcd.Close()
	r.mesos.Close()
	r.peers.CloseIdleConnections()
	return err
}

// alternate stands by and leads in turn.
func (r *Replica) alternate(ctx context.Context) error {
	var rest time.Duration
	for {
		term, err := r.standBy(ctx, rest)
		if term == nil {
			return err
		}
		if rest, err = r.lead(ctx, term); err != nil || ctx.Err() != nil {
			return err
		}
	}
}
