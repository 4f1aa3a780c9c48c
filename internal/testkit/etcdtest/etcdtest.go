// Package etcdtest runs real etcd members inside a test's process, on loopback.
package etcdtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/berth-scheduler/berth/internal/base/etcdmember"
	"github.com/berth-scheduler/berth/internal/base/port"
	"github.com/berth-scheduler/berth/store/etcd"
)

// Cluster is an etcd cluster that ends with its test.
type Cluster struct {
	t       testing.TB
	configs []*embed.Config
	servers []*etcdmember.Member // nil while stopped
}

// Option changes each member's configuration before it first starts.
type Option func(*embed.Config)

// WithQuota sets the database's size limit in bytes.
func WithQuota(bytes int64) Option { return func(c *embed.Config) { c.QuotaBackendBytes = bytes } }

// WithFsync makes writes durable, as benchmarks need. Tests do without, for speed.
func WithFsync() Option { return func(c *embed.Config) { c.UnsafeNoFsync = false } }

// Start runs a cluster of so many members, and returns once it serves.
func Start(t testing.TB, members int, options ...Option) *Cluster {
	t.Helper()
	c := &Cluster{t: t, servers: make([]*etcdmember.Member, members)}
	var peers []string
	for i := range members {
		config := newConfig(t, fmt.Sprintf("m%d", i), members)
		for _, option := range options {
			option(config)
		}
		c.configs = append(c.configs, config)
		peers = append(peers, config.Name+"="+config.AdvertisePeerUrls[0].String())
	}
	t.Cleanup(func() {
		for i := range c.servers {
			c.Stop(i)
		}
	})
	for i, config := range c.configs {
		config.InitialCluster = strings.Join(peers, ",")
		c.launch(i)
	}
	for i := range c.servers {
		c.awaitReady(i)
	}
	return c
}

func newConfig(t testing.TB, name string, members int) *embed.Config {
	config := embed.NewConfig()
	config.Name, config.Dir = name, t.TempDir()
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	config.UnsafeNoFsync, config.EnableGRPCGateway = true, false
	config.BcryptCost = 4
	config.TickMs, config.ElectionMs = 50, 500
	if members == 1 {
		config.TickMs = 10 // a lone member starts after one tick
	}
	client, peer := []url.URL{{Scheme: "http", Host: FreeAddress(t)}}, []url.URL{{Scheme: "http", Host: FreeAddress(t)}}
	config.ListenClientUrls, config.AdvertiseClientUrls = client, client
	config.ListenPeerUrls, config.AdvertisePeerUrls = peer, peer
	return config
}

// FreeAddress returns a loopback address that nothing listens on, and that stays free for this test. Its port lies
// below those that the kernel and the dev cluster hand out, and holding the same UDP port keeps other tests off it.
func FreeAddress(t testing.TB) string {
	t.Helper()
	const first, count = 7200, 2800
	start := rand.IntN(count)
	for i := range count {
		number := first + (start+i)%count
		address := fmt.Sprint("127.0.0.1:", number)
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if port.Probe(port.Loopback, number) == nil {
			return address
		}
	}
	t.Fatalf("no port from %d to %d is free", first, first+count-1)
	return ""
}

func (c *Cluster) launch(member int) {
	c.t.Helper()
	server, err := etcdmember.Start(*c.configs[member])
	if err != nil {
		c.t.Fatalf("starting etcd: %v", err)
	}
	c.servers[member] = server
}

func (c *Cluster) awaitReady(member int) {
	c.t.Helper()
	select {
	case <-c.servers[member].Server.ReadyNotify():
	case <-time.After(patience):
		c.t.Fatal("etcd did not become ready")
	}
}

// Endpoints lists each member's client URL.
func (c *Cluster) Endpoints() []string {
	var endpoints []string
	for _, config := range c.configs {
		endpoints = append(endpoints, config.AdvertiseClientUrls[0].String())
	}
	return endpoints
}

// Client connects to the cluster, under the default prefix.
func (c *Cluster) Client() *etcd.Client { return Open(c.t, etcd.Config{Endpoints: c.Endpoints()}) }

// Open returns a client that is closed when the test ends.
func Open(t testing.TB, config etcd.Config) *etcd.Client {
	t.Helper()
	client, err := etcd.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// Stop ends a member without handing over its leadership, and keeps its data.
func (c *Cluster) Stop(member int) {
	if server := c.servers[member]; server != nil {
		server.Kill()
		c.servers[member] = nil
	}
}

// Restart starts a stopped member again, at the same address.
func (c *Cluster) Restart(member int) {
	c.t.Helper()
	c.launch(member)
	c.awaitReady(member)
}

// Snapshot restarts a cluster of one member, and returns a copy of its data for RollBack.
func (c *Cluster) Snapshot() string {
	snapshot := c.t.TempDir()
	c.replaceWhileStopped(snapshot, c.configs[0].Dir)
	return snapshot
}

// RollBack restarts a cluster of one member with the data that it had at a Snapshot.
func (c *Cluster) RollBack(snapshot string) { c.replaceWhileStopped(c.configs[0].Dir, snapshot) }

func (c *Cluster) replaceWhileStopped(to, from string) {
	c.t.Helper()
	c.Stop(0)
	if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from))); err != nil {
		c.t.Fatal(err)
	}
	c.Restart(0)
}

// Leader waits until a member leads the cluster, and returns it.
func (c *Cluster) Leader() (leader int) {
	c.t.Helper()
	Eventually(c.t, "etcd has a leader", func() bool {
		for i, s := range c.servers {
			if s != nil && s.Server.Leader() == s.Server.MemberID() {
				leader = i
				return true
			}
		}
		return false
	})
	return leader
}

// patience is generous, because tests must pass on an overloaded machine.
const patience = time.Minute

// Eventually waits until holds returns true, and fails the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
