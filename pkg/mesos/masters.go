package mesos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	masterPort = "5050"
	// rereadAfter spaces out the readings of ZooKeeper, each of which opens sessions.
	rereadAfter = 500 * time.Millisecond
)

// masterList holds the masters that may be asked who leads, and that may be sent credentials: those that the operator
// has listed, or those that ZooKeeper listed last. So a master that is known stays reachable while ZooKeeper is not.
type masterList struct {
	zooKeeper *zooKeeper // nil if the operator lists the masters

	mu      sync.Mutex
	urls    []url.URL // replaced, never changed
	readAt  time.Time
	readErr error
}

// newMasterList reads Config.Masters. No error quotes a text that may hold a password.
func newMasterList(items []string, secure bool) (*masterList, error) {
	scheme := "http"
	if secure {
		scheme = "https"
	}
	text := strings.TrimSpace(strings.Join(items, ","))
	if path, isFile := strings.CutPrefix(text, "file://"); isFile && !strings.Contains(path, zooKeeperScheme) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("reading the Mesos masters' address: %w", err)
		}
		if text = strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF")); !strings.HasPrefix(text, zooKeeperScheme) {
			return nil, fmt.Errorf("%s must hold a ZooKeeper URL, such as %s", path, zooKeeperExample)
		}
	}
	switch {
	case strings.HasPrefix(text, zooKeeperScheme):
		z, err := parseZooKeeper(text, scheme)
		return &masterList{zooKeeper: z}, err
	case strings.Contains(text, zooKeeperScheme) || strings.Contains(text, "file://"):
		return nil, errors.New("give either the Mesos masters' URLs, or one zk:// or file:// URL")
	case strings.Contains(text, "@"):
		return nil, errors.New("a Mesos master's URL holds credentials: give them as the principal and the secret")
	}
	list := &masterList{}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			master, err := parseMaster(item, scheme)
			if err != nil {
				return nil, err
			}
			list.urls = append(list.urls, master)
		}
	}
	if len(list.urls) == 0 {
		return nil, errors.New("no Mesos master is given")
	}
	return list, nil
}

// parseMaster returns a base URL without a trailing slash.
func parseMaster(text, defaultScheme string) (url.URL, error) {
	full, bare := text, !strings.Contains(text, "://")
	if bare {
		full = defaultScheme + "://" + text
	}
	u, err := url.Parse(full)
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return url.URL{}, fmt.Errorf("%q is not a Mesos master's URL, such as http://master-1:5050", text)
	case bare && u.Port() == "":
		u.Host = net.JoinHostPort(u.Hostname(), masterPort)
	}
	return url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/")}, nil
}

func (l *masterList) known() []url.URL {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.urls
}

// refresh reads ZooKeeper, unless there is none or it has just been read.
func (l *masterList) refresh(ctx context.Context) error {
	l.mu.Lock()
	fresh, err := time.Since(l.readAt) < rereadAfter, l.readErr
	l.mu.Unlock()
	if l.zooKeeper == nil || fresh {
		return err
	}
	urls, err := l.zooKeeper.masters(ctx)
	if ctx.Err() != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readAt, l.readErr = time.Now(), err; err == nil {
		l.urls = urls
	}
	return err
}

// addressesOf returns the master under each IP address of its name.
func addressesOf(ctx context.Context, master url.URL) (urls []url.URL) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupHost(ctx, master.Hostname()) // a name that does not resolve has none
	for _, ip := range ips {
		urls = append(urls, url.URL{Scheme: master.Scheme, Host: net.JoinHostPort(ip, master.Port()), Path: master.Path})
	}
	return urls
}
