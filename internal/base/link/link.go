// Package link relays connections to one server, and fails in the ways that networks do.
package link

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Link is as private as its server: it listens on loopback for an http URL, and in a directory of its own for a unix one.
type Link struct {
	listener net.Listener
	target   *url.URL
	dir      string

	mu     sync.Mutex
	thawed *sync.Cond
	frozen bool
	cut    bool
	delay  time.Duration
	conns  map[net.Conn]struct{}
}

// Open returns a working link to the server at an http or unix URL.
func Open(target string) (*Link, error) {
	parsed, err := url.Parse(target)
	if err != nil {
		return nil, err
	}
	l := &Link{target: parsed, conns: map[net.Conn]struct{}{}}
	l.thawed = sync.NewCond(&l.mu)
	if parsed.Scheme != "unix" {
		l.listener, err = net.Listen("tcp", "127.0.0.1:0")
	} else if l.dir, err = os.MkdirTemp(filepath.Dir(parsed.Path), ""); err == nil {
		l.listener, err = net.Listen("unix", filepath.Join(l.dir, "s"))
	}
	if err != nil {
		return nil, fmt.Errorf("opening a link to %s: %w", target, err)
	}
	go l.serve()
	return l, nil
}

// URL is what clients use in place of the server's own.
func (l *Link) URL() string { return l.target.Scheme + "://" + l.listener.Addr().String() }

// Close ends the link and its connections.
func (l *Link) Close() error {
	l.listener.Close()
	l.Cut()
	return os.RemoveAll(l.dir)
}

// Freeze holds back all traffic and keeps the connections open, as a stopped process does.
func (l *Link) Freeze() { l.set(true, false) }

// Cut closes every connection, and each new one.
func (l *Link) Cut() { l.set(false, true) }

// Mend makes the link work again. What a freeze held back is delivered.
func (l *Link) Mend() { l.set(false, false) }

// Delay adds this much to each round trip, half in each direction.
func (l *Link) Delay(roundTrip time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = roundTrip / 2
}

func (l *Link) set(frozen, cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen, l.cut = frozen, cut
	l.thawed.Broadcast()
	l.enforceCut()
}

func (l *Link) enforceCut() {
	if l.cut {
		for conn := range l.conns {
			conn.Close()
		}
	}
}

func (l *Link) serve() {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial(l.listener.Addr().Network(), cmp.Or(l.target.Host, l.target.Path))
		if err != nil {
			client.Close()
			continue
		}
		l.mu.Lock()
		l.conns[client], l.conns[server] = struct{}{}, struct{}{}
		l.enforceCut()
		l.mu.Unlock()
		go l.relay(client, server)
		go l.relay(server, client)
	}
}

type packet struct {
	data []byte
	due  time.Time
}

// relay reads ahead of its writes, so that a delay costs latency and not bandwidth.
func (l *Link) relay(to, from net.Conn) {
	packets := make(chan packet, 256)
	go l.receive(from, packets)
	for p := range packets {
		time.Sleep(time.Until(p.due))
		l.awaitThaw()
		if _, err := to.Write(p.data); err != nil {
			from.Close()
		}
	}
	l.awaitThaw()
	to.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, to)
}

func (l *Link) receive(from net.Conn, packets chan<- packet) {
	defer close(packets)
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.mu.Lock()
		due := time.Now().Add(l.delay)
		l.mu.Unlock()
		packets <- packet{append([]byte(nil), buffer[:n]...), due}
	}
}

func (l *Link) awaitThaw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.frozen {
		l.thawed.Wait()
	}
}
