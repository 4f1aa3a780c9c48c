package mesos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/go-zookeeper/zk"
)

const (
	zooKeeperScheme  = "zk://"
	zooKeeperExample = "zk://zk-1:2181,zk-2:2181/mesos"
	zooKeeperPort    = "2181"
	zooKeeperTimeout = 5 * time.Second
	// memberPrefix starts the name of the node that each running master keeps. A sequence number follows, and the lowest leads.
	memberPrefix = "json.info_"
)

// zooKeeper is where the masters list themselves.
type zooKeeper struct {
	servers []string
	path    string
	digest  string // USER:PASSWORD, or empty
	scheme  string // of the masters, which ZooKeeper does not record
}

// parseZooKeeper reads a URL as Mesos does: the path starts at the first slash, and nothing is percent-decoded.
func parseZooKeeper(text, scheme string) (*zooKeeper, error) {
	authority, chroot, _ := strings.Cut(strings.TrimPrefix(text, zooKeeperScheme), "/")
	at := strings.LastIndex(authority, "@")
	z := &zooKeeper{path: path.Join("/", chroot), digest: authority[:max(at, 0)], scheme: scheme}
	switch {
	case strings.Contains(chroot, zooKeeperScheme) || strings.Contains(chroot, ",") || strings.ContainsFunc(chroot, unicode.IsSpace):
		return nil, errors.New("give one ZooKeeper URL, with all the servers before its path, such as " + zooKeeperExample)
	case strings.Contains(chroot, "@"):
		return nil, errors.New("the ZooKeeper URL has a slash before its @, and Mesos allows none in a user or password")
	case z.path == "/":
		return nil, errors.New("the ZooKeeper URL lacks the path of the masters' --zk, as in " + zooKeeperExample)
	case at >= 0 && !strings.Contains(z.digest, ":"):
		return nil, errors.New("the ZooKeeper URL must have USER:PASSWORD before its @")
	}
	for i, server := range strings.Split(authority[at+1:], ",") {
		u, err := url.Parse("//" + strings.TrimSpace(server))
		if err != nil || u.Hostname() == "" {
			return nil, fmt.Errorf("server %d of the ZooKeeper URL is not HOST:PORT, as in %s", i+1, zooKeeperExample)
		}
		z.servers = append(z.servers, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), zooKeeperPort)))
	}
	return z, nil
}

// String leaves out the user and password.
func (z *zooKeeper) String() string { return zooKeeperScheme + strings.Join(z.servers, ",") + z.path }

// masters asks every server at once, so that one that is frozen or has lost its name costs no time. The first answer
// may be a little stale, which does no harm: only a master's own word makes it the leader.
func (z *zooKeeper) masters(ctx context.Context) ([]url.URL, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, zooKeeperTimeout, fmt.Errorf("no answer in %v", zooKeeperTimeout))
	defer cancel()
	type answer struct {
		masters []url.URL
		err     error
	}
	answers := make(chan answer, len(z.servers))
	for _, server := range z.servers {
		go func() {
			masters, err := z.read(ctx, server)
			answers <- answer{masters, z.explain(ctx, err)}
		}()
	}
	var failures []string
	for range z.servers {
		a := <-answers
		if a.err == nil {
			return a.masters, nil
		}
		failures = append(failures, a.err.Error())
	}
	slices.Sort(failures)
	return nil, fmt.Errorf("%v: %s", z, strings.Join(slices.Compact(failures), ", "))
}

func (z *zooKeeper) explain(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrAuthFailed):
		return errors.New("the user and password are missing or wrong")
	case errors.Is(err, zk.ErrNoNode):
		return errors.New("there is no such path: compare it with the masters' --zk")
	case errors.Is(err, zk.ErrNoServer):
		return errors.New("cannot connect")
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}

// read lists the masters in a session of its own, the leader first.
func (z *zooKeeper) read(ctx context.Context, server string) (masters []url.URL, err error) {
	// The library takes no context, and would wait long for a frozen server's handshake.
	dial := func(network, address string, _ time.Duration) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	session, _, err := zk.Connect([]string{server}, zooKeeperTimeout, zk.WithDialer(dial), zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	defer session.Close()
	if z.digest != "" {
		if err := session.AddAuth("digest", []byte(z.digest)); err != nil {
			return nil, err
		}
	}
	nodes, _, err := session.Children(z.path)
	if err != nil {
		return nil, err
	}
	var unreadable error
	for _, node := range slices.Sorted(slices.Values(nodes)) {
		if !strings.HasPrefix(node, memberPrefix) {
			continue // the replicated log keeps its members here too
		}
		data, _, err := session.Get(path.Join(z.path, node))
		if errors.Is(err, zk.ErrNoNode) {
			continue // that master's session has just ended
		} else if err != nil {
			return nil, err
		}
		if master, ok := z.masterOf(data); ok {
			masters = append(masters, master)
		} else {
			unreadable = fmt.Errorf("the node %q names no master's address", node)
		}
	}
	if len(masters) == 0 {
		return nil, cmp.Or(unreadable, errors.New("no master is listed"))
	}
	return masters, nil
}

// masterOf reads a MasterInfo. Like an agent, a master is reached at its IP address, unless a certificate must match its name.
func (z *zooKeeper) masterOf(data []byte) (master url.URL, ok bool) {
	var info struct {
		Address struct {
			Hostname, IP string
			Port         uint16
		}
	}
	err := json.Unmarshal(data, &info)
	host := cmp.Or(info.Address.IP, info.Address.Hostname)
	if z.scheme == "https" {
		host = cmp.Or(info.Address.Hostname, host)
	}
	master = url.URL{Scheme: z.scheme, Host: net.JoinHostPort(strings.ToLower(host), strconv.Itoa(int(info.Address.Port)))}
	return master, err == nil && host != "" && info.Address.Port != 0
}
