package etcdtest

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// Link relays TCP connections to one server, and can fail in the ways that networks do.
type Link struct {
	listener net.Listener
	mu       sync.Mutex
	thawed   *sync.Cond
	frozen   bool
	cut      bool
	conns    []net.Conn
}

// NewLink returns a working link to the server at an http URL. It ends with the test.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{listener: listener}
	l.thawed = sync.NewCond(&l.mu)
	t.Cleanup(func() {
		listener.Close()
		l.Cut()
	})
	go l.serve(strings.TrimPrefix(target, "http://"))
	return l
}

// URL is what clients use in place of the server's own.
func (l *Link) URL() string { return "http://" + l.listener.Addr().String() }

// Freeze holds back all traffic and keeps the connections open, as a stopped process does.
func (l *Link) Freeze() { l.set(true, false) }

// Cut closes every connection, and each new one.
func (l *Link) Cut() { l.set(false, true) }

// Mend makes the link work again. What a freeze held back is delivered.
func (l *Link) Mend() { l.set(false, false) }

func (l *Link) set(frozen, cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen, l.cut = frozen, cut
	l.thawed.Broadcast()
	l.enforceCut()
}

func (l *Link) enforceCut() {
	if l.cut {
		for _, conn := range l.conns {
			conn.Close()
		}
		l.conns = nil
	}
}

func (l *Link) serve(target string) {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			client.Close()
			continue
		}
		l.mu.Lock()
		l.conns = append(l.conns, client, server)
		l.enforceCut()
		l.mu.Unlock()
		go l.relay(client, server)
		go l.relay(server, client)
	}
}

func (l *Link) relay(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(heldWriter{l, to}, from) // either side closing is the normal end
}

type heldWriter struct {
	link *Link
	to   io.Writer
}

func (w heldWriter) Write(p []byte) (int, error) {
	w.link.mu.Lock()
	for w.link.frozen {
		w.link.thawed.Wait()
	}
	w.link.mu.Unlock()
	return w.to.Write(p)
}
