// Package local is a Mesos cluster on one machine: a master and its agents, reached over the Mesos v1 HTTP API.
//
// Agents run real processes in sandboxes or, with Config.Simulate, only keep their books. Methods of Cluster inject
// faults and give evidence of what a scheduler did. Errors and updates that go over the wire keep the wording of Mesos.
package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const version = "1.11.0" // the release whose API the cluster speaks

// Cluster is a running master with its agents. Its methods may be called from any goroutine.
type Cluster struct {
	config     Config
	dir        string
	masters    []*master
	leader     atomic.Pointer[master] // the one elected last, which may have failed since
	acls       agentACLs
	masterACLs masterACLs
	supervisor *sandbox.Supervisor // nil when simulating
	observer   atomic.Pointer[func(Call)]
	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	close      func() error

	// mu guards the rest, and all that it leads to. Unexported methods expect it to be held, unless they say
	// otherwise. It is released through unlock.
	mu      sync.Mutex
	agenda  clock
	servers []*http.Server

	masterID string
	elected  time.Time
	down     bool
	serial   uint64 // of the last ID issued

	frameworks map[string]*framework
	removed    map[string]*framework
	bidders    []bidder

	agents        []*agent // in order of arrival, whatever became of them
	agentsByID    map[string]*agent
	agentsByHost  map[string]*agent // the newest on each host
	retired       map[string]bool   // IDs of agents that ended with an earlier run
	recovering    int               // agents that have not been back since the master restarted
	homecoming    *alarm
	simulatedPort uint16
	schedule      *pb.MaintenanceSchedule
	windows       map[string]*pb.Unavailability // by lower-case host
	machinesDown  map[string]bool
	limits        map[string]map[string]float64 // by role and resource

	offers     map[string]*offer
	changed    []*agent // those to look at in the next allocation
	allocation *alarm
	writer     ledger.Writer
	scratch    statusScratch
	random     *rand.ChaCha8 // for the IDs of updates, without a system call for each

	counts  Counts
	waiters map[*waiter]struct{}
	drops   map[pb.SchedulerCall_Type]int
	// agentListDelay is how long the master takes over GET_AGENTS.
	agentListDelay time.Duration
}

// Start starts a cluster. When it returns, the master listens and all agents are registered.
func Start(config Config) (*Cluster, error) {
	config, err := config.complete()
	if err != nil {
		return nil, fmt.Errorf("local cluster: %w", err)
	}
	c := &Cluster{
		config:       config,
		masterID:     uuid.NewString(),
		elected:      time.Now(),
		random:       rand.NewChaCha8(sha256.Sum256([]byte(uuid.NewString()))),
		frameworks:   map[string]*framework{},
		removed:      map[string]*framework{},
		agentsByID:   map[string]*agent{},
		agentsByHost: map[string]*agent{},
		retired:      map[string]bool{},
		schedule:     &pb.MaintenanceSchedule{},
		limits:       map[string]map[string]float64{},
		machinesDown: map[string]bool{},
		offers:       map[string]*offer{},
		waiters:      map[*waiter]struct{}{},
		drops:        map[pb.SchedulerCall_Type]int{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	c.agenda.start(func() { c.locked(c.agenda.runDue) })
	c.locked(func() { err = c.open() })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("local cluster: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) open() (err error) {
	if err := c.makeDir(); err != nil {
		return err
	}
	if err := c.parseACLs(); err != nil {
		return err
	}
	if err := c.startMasters(); err != nil {
		return err
	}
	if c.config.Simulate {
		// Ten thousand agents cannot each have a listener, and simulated ones have no files to tell apart.
		address, err := c.serve(c.agentIP()+":0", c.agentRoutes(&agent{dir: filepath.Join(c.dir, "simulated")}))
		if err != nil {
			return err
		}
		c.simulatedPort = address.Port()
	} else if c.supervisor, err = sandbox.NewSupervisor(); err != nil {
		return err
	}
	return c.restoreAgents()
}

func (c *Cluster) makeDir() (err error) {
	dir := c.config.Dir
	if dir == "" {
		if dir, err = os.MkdirTemp("", "berth-local-"); err != nil {
			return err
		}
	}
	if c.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	return os.MkdirAll(c.dir, 0o700)
}

// Credentials returns what callers must give as HTTP Basic authentication.
func (c *Cluster) Credentials() (principal, secret string) {
	return c.config.Principal, c.config.Secret
}

// Close kills all tasks, tells no framework, and stops the cluster.
func (c *Cluster) Close() error { return c.close() }

// shutDown runs without the lock, which the goroutines that it waits for need.
func (c *Cluster) shutDown() error {
	var servers []*http.Server
	c.locked(func() {
		c.stopMaster()
		c.cancel()
		c.agenda.stop()
		servers = c.servers
	})
	var err error
	for _, server := range servers {
		err = errors.Join(err, server.Close())
	}
	c.goroutines.Wait()
	if c.supervisor != nil {
		err = errors.Join(err, c.supervisor.Close())
	}
	if c.config.Dir == "" {
		err = errors.Join(err, os.RemoveAll(c.dir))
	}
	return err
}

// locked takes the lock for the length of do.
func (c *Cluster) locked(do func()) {
	c.mu.Lock()
	defer c.unlock()
	do()
}

func (c *Cluster) unlock() {
	defer c.mu.Unlock()
	c.wakeWaiters()
}

// newID returns an ID that no other run of the master issues.
func (c *Cluster) newID(letter string) string {
	c.serial++
	return c.masterID + "-" + letter + strconv.FormatUint(c.serial, 10)
}

func (c *Cluster) masterInfo() *pb.MasterInfo {
	address := c.leader.Load().address
	ip, port := address.Addr().String(), address.Port()
	return &pb.MasterInfo{
		Id:       new(c.masterID),
		Ip:       new(uint32(0x0100007f)),
		Port:     new(uint32(port)),
		Pid:      new("master@" + address.String()),
		Hostname: &ip,
		Version:  new(version),
		Address:  &pb.Address{Hostname: &ip, Ip: &ip, Port: new(int32(port))},
	}
}
