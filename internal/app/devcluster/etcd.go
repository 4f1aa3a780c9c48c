package devcluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/berth-scheduler/berth/internal/base/etcdmember"
)

// Etcd is an etcd cluster inside this process. Whoever writes to it can run commands, so clients
// reach it only by unix sockets in a private directory, and members reach each other by mutual TLS.
type Etcd struct {
	sockets string
	configs []*embed.Config

	mu      sync.Mutex
	members []*etcdmember.Member // nil while stopped
}

func startEtcd(ctx context.Context, dir string, members int) (*Etcd, error) {
	sockets, err := makeSocketDir()
	if err != nil {
		return nil, err
	}
	e := &Etcd{sockets: sockets, members: make([]*etcdmember.Member, members)}
	err = e.configure(dir)
	if err == nil {
		err = e.startAll(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting etcd in %s: %w", dir, err), e.close())
	}
	return e, nil
}

func (e *Etcd) startAll(ctx context.Context) (err error) {
	for i := 0; i < len(e.members) && err == nil; i++ {
		err = e.StartMember(i)
	}
	for i := 0; i < len(e.members) && err == nil; i++ {
		select {
		case <-e.members[i].Server.ReadyNotify():
		case <-e.members[i].Server.StopNotify():
			err = errors.New("it stopped at once")
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// Save writes a snapshot to a file, from the member that leads, which lacks nothing that was acknowledged.
func (e *Etcd) Save(ctx context.Context, file string) error {
	member, _ := e.Leader()
	return etcdmember.SaveSnapshot(ctx, e.URLs()[member], file)
}

// Restore stops every member, restores it from a snapshot, and returns once all serve again.
func (e *Etcd) Restore(ctx context.Context, file string) error {
	for i := range e.members {
		e.StopMember(i)
	}
	for _, config := range e.configs {
		if err := etcdmember.RestoreSnapshot(config, file); err != nil {
			return err
		}
	}
	return e.startAll(ctx)
}

// makeSocketDir returns a private directory whose sockets' paths stay under the limit of about 100 bytes.
func makeSocketDir() (string, error) {
	const longestParent = 60
	parent := os.TempDir()
	if len(parent) > longestParent || !filepath.IsAbs(parent) || (&url.URL{Path: parent}).EscapedPath() != parent {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "berth-etcd-")
}

func (e *Etcd) configure(dir string) error {
	var peers []string
	for i := range e.members {
		config := e.memberConfig(dir, fmt.Sprintf("etcd-%d", i+1))
		e.configs = append(e.configs, config)
	}
	if len(e.configs) > 1 {
		if err := e.connectPeers(); err != nil {
			return err
		}
	}
	for _, config := range e.configs {
		peers = append(peers, config.Name+"="+config.AdvertisePeerUrls[0].String())
	}
	for _, config := range e.configs {
		config.InitialCluster = strings.Join(peers, ",")
	}
	return nil
}

// memberConfig describes a lone member, which listens for no peer.
func (e *Etcd) memberConfig(dir, name string) *embed.Config {
	config := embed.NewConfig()
	config.Name, config.Dir = name, filepath.Join(dir, name)
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	config.EnableGRPCGateway = false
	// One to two minutes of history are enough for any load or backup, and keep the size level under churn.
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "1m"
	config.TickMs, config.ElectionMs = 10, 500 // it starts after one tick
	socket := []url.URL{{Scheme: "unix", Path: filepath.Join(e.sockets, name)}}
	config.ListenClientUrls, config.AdvertiseClientUrls = socket, socket
	config.ListenPeerUrls, config.AdvertisePeerUrls = nil, []url.URL{{Scheme: "unix", Host: name + ":0"}}
	return config
}

func (e *Etcd) connectPeers() error {
	cert, key, err := WriteCertificate(e.sockets)
	if err != nil {
		return err
	}
	ports, err := choosePorts(0, len(e.configs))
	if err != nil {
		return err
	}
	for i, config := range e.configs {
		peer := []url.URL{{Scheme: "https", Host: loopback(ports[i])}}
		config.ListenPeerUrls, config.AdvertisePeerUrls = peer, peer
		config.PeerTLSInfo = transport.TLSInfo{CertFile: cert, KeyFile: key, TrustedCAFile: cert, ClientCertAuth: true}
		config.TickMs = 50
	}
	return nil
}

// URLs lists each member's socket, as unix:///PATH.
func (e *Etcd) URLs() []string {
	urls := make([]string, len(e.configs))
	for i, config := range e.configs {
		urls[i] = config.ListenClientUrls[0].String()
	}
	return urls
}

// StartMember starts a stopped member with its data, and does not wait for it to serve.
func (e *Etcd) StartMember(i int) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.members[i] == nil {
		e.members[i], err = etcdmember.Start(*e.configs[i])
	}
	return err
}

// StopMember ends a member without handing over its leadership.
func (e *Etcd) StopMember(i int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if member := e.members[i]; member != nil {
		member.Kill()
		e.members[i] = nil
	}
}

// Leader returns the running member that leads, if there is one.
func (e *Etcd) Leader() (member int, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i, m := range e.members {
		if m != nil && m.Server.Leader() == m.Server.MemberID() {
			return i, true
		}
	}
	return 0, false
}

func (e *Etcd) close() error {
	for i := range e.members {
		e.StopMember(i)
	}
	return os.RemoveAll(e.sockets)
}
