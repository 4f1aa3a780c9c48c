package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/local"
)

// ensemble is a Berth on three masters: real ones on ZooKeeper if Mesos is installed, and otherwise the local cluster's.
// Masters are counted from 0, in the order of --mesos.
type ensemble struct {
	*world
	urls []string
	// Exactly one is set.
	real  *mesostest.Cluster
	local *local.Cluster
}

type ensembleOptions struct {
	replicas  int
	zooKeeper bool // Berth is given zk://, if there is a ZooKeeper
	tls       bool // it needs mesostest.Isolate
	flags     []string
}

const zooKeeperPassword = "never-shown"

var quickMoves = fields{"deploy": fields{"min_healthy": "100ms"}}

func startEnsemble(t *testing.T, options ensembleOptions) *ensemble {
	t.Parallel()
	e, access := &ensemble{}, devcluster.Mesos{Principal: "berth", Secret: rand.Text()}
	if mesostest.Available() {
		e.real = mesostest.Start(t, mesostest.Options{
			Masters: 3, ZooKeeperDigest: "mesos:" + zooKeeperPassword, Agents: agents, Resources: agentResources,
			Principal: access.Principal, Secret: access.Secret, FirstPort: 20000 + int(realClusters.Add(1)%40)*agents*100,
			UnreachableAfter: time.Minute, TLS: options.tls,
		})
		e.urls = e.real.URLs()
	} else {
		config := localConfig()
		config.Masters, config.Secret = 3, access.Secret
		e.local, _ = drivertest.Local(t, config)
		e.urls = e.local.URLs()
	}
	if access.URLs = e.urls; options.zooKeeper && e.real != nil {
		access.URLs = []string{e.real.ZooKeeperURL()}
	}
	m := &mesos{access: access}
	if options.tls {
		m.client, options.flags = e.real.Client(), append(options.flags, "--mesos-ca="+e.real.CAFile)
	}
	e.world = join(t, m, max(1, options.replicas), options.flags...)
	e.leader()
	return e
}

// leader waits for a leading master, and has the test's own calls go to it.
func (e *ensemble) leader() (n int) {
	if e.real != nil {
		n = slices.Index(e.real.Masters, e.real.Leader())
	} else {
		n = e.local.Leader()
	}
	e.access.URLs = []string{e.urls[n]}
	return n
}

func (e *ensemble) freezeMaster(n int) {
	if e.real != nil {
		e.real.Masters[n].Freeze()
	} else {
		e.local.FreezeMaster(n)
	}
}

func (e *ensemble) killMaster(n int) {
	if e.real != nil {
		e.real.Masters[n].Kill()
	} else {
		e.local.KillMaster(n)
	}
}

func (e *ensemble) startMaster(n int) {
	if e.real != nil {
		e.real.Masters[n].Start()
	} else {
		e.local.StartMaster(n)
	}
}

// elect returns the master that leads after one that has failed. Real masters elect it by themselves.
func (e *ensemble) elect(failed int) int {
	if e.local != nil {
		e.local.Elect((failed+1)%len(e.urls), 0)
	}
	return e.leader()
}

func (e *ensemble) powerOff(agent int) {
	if e.real != nil {
		e.real.Agents[agent-1].PowerOff()
	} else {
		e.check(e.local.PowerOff(fmt.Sprint("agent-", agent)))
	}
}

func (e *ensemble) boot(agent int) {
	if e.real != nil {
		e.real.Agents[agent-1].Boot()
	} else {
		e.check(e.local.Reconnect(fmt.Sprint("agent-", agent)))
	}
}

// awaitStart waits for a job's first process, and logs how long after an event that was. The limit is not the aim,
// which a busy machine may miss: it is below what the fault cost when Berth waited it out.
func (w *world) awaitStart(job, event string, at time.Time, limit time.Duration) {
	w.t.Helper()
	w.await(job+" has started", func() error { return atLeast(len(w.starts(job)), 1) })
	took := time.Since(at).Round(time.Millisecond)
	loads, _ := os.ReadFile("/proc/loadavg") // only Linux has it
	load, _, _ := strings.Cut(string(loads), " ")
	if w.t.Logf("measured: %s started %v after %s, at a load average of %s", job, took, event, load); took > limit {
		w.t.Errorf("%s started %v after %s", job, took, event)
	}
}
