package mesos

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	// callTimeout is how long the master may take over the next answer.
	callTimeout = 30 * time.Second
	// maxIdle is shorter than proxies keep an idle connection. A launch sent into a closed one would cost the stream.
	maxIdle = 5 * time.Second
	// fullBatch is the size at which a batch should be sent, however few calls it has.
	fullBatch = 1 << 20
)

// pipe sends the calls of one stream over one connection. It writes a batch at once and then reads the answers
// (HTTP/1.1 pipelining), which net/http cannot do and which saves a round trip and two system calls for each call.
type pipe struct {
	sub  *subscription
	tls  *tls.Config // nil for plain HTTP
	head []byte      // of every request, up to the value of Content-Length

	out    []byte
	starts []int // of each request in out

	conn     net.Conn
	in       *bufio.Reader
	unwatch  func() bool
	lastUsed time.Time
}

func (c *Client) newPipe(sub *subscription) *pipe {
	p := &pipe{sub: sub}
	if sub.master.Scheme == "https" {
		p.tls = c.config.clientTLS()
		if p.tls.ServerName == "" {
			p.tls.ServerName = sub.master.Hostname()
		}
	}
	header := c.header()
	header.Set(streamHeader, sub.streamID)
	var head bytes.Buffer
	fmt.Fprintf(&head, "POST %s%s HTTP/1.1\r\nHost: %s\r\n", sub.master.EscapedPath(), schedulerPath, sub.master.Host)
	_ = header.Write(&head) // a Buffer takes every write
	p.head = append(head.Bytes(), "Content-Length: "...)
	return p
}

// add encodes a call for the next flush.
func (p *pipe) add(call *pb.SchedulerCall) error {
	size := call.SizeVT()
	out := append(strconv.AppendInt(append(p.out, p.head...), int64(size), 10), "\r\n\r\n"...)
	out, err := appendMessage(out, call, size)
	if err != nil {
		return err
	}
	p.starts, p.out = append(p.starts, len(p.out)), out
	return nil
}

func (p *pipe) full() bool { return len(p.out) >= fullBatch }

// flush sends the added calls, and tells answered of each in turn.
// After an error the outcome of the remaining calls is unknown.
func (p *pipe) flush(answered func(status int, text string) error) error {
	defer p.reset()
	for i, start := range p.starts {
		// A peer that announces the end of a connection has handled no later request, so those are sent again.
		if i == 0 || p.conn == nil {
			if err := p.write(p.out[start:]); err != nil {
				return err
			}
		}
		status, text, err := p.read()
		if err != nil {
			return err
		}
		if err := answered(status, text); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipe) reset() {
	p.out, p.starts = p.out[:0], p.starts[:0]
	if cap(p.out) > 2*fullBatch {
		p.out = nil
	}
}

func (p *pipe) write(requests []byte) error {
	if time.Since(p.lastUsed) > maxIdle {
		p.close()
	}
	if p.conn == nil {
		if err := p.dial(); err != nil {
			return err
		}
	}
	if err := p.conn.SetWriteDeadline(time.Now().Add(callTimeout)); err != nil {
		return err
	}
	_, err := p.conn.Write(requests)
	return err
}

func (p *pipe) dial() error {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(p.sub.ctx, "tcp", p.sub.address)
	if err != nil {
		return err
	}
	p.unwatch = context.AfterFunc(p.sub.ctx, func() { conn.Close() })
	p.conn = conn
	if p.tls != nil {
		p.conn = tls.Client(conn, p.tls)
	}
	p.in = bufio.NewReaderSize(p.conn, 16<<10)
	return p.conn.SetDeadline(time.Now().Add(callTimeout)) // a handshake reads during the first write
}

func (p *pipe) read() (status int, text string, err error) {
	p.lastUsed = time.Now()
	if err := p.conn.SetReadDeadline(p.lastUsed.Add(callTimeout)); err != nil {
		return 0, "", err
	}
	response, err := http.ReadResponse(p.in, nil)
	if err != nil {
		return 0, "", err
	}
	if response.StatusCode != http.StatusAccepted {
		text = readRefusal(response).text
	}
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return 0, "", err
	}
	if response.Close {
		p.close()
	}
	return response.StatusCode, text, nil
}

func (p *pipe) close() {
	if p.conn != nil {
		p.unwatch()
		p.conn.Close()
		p.conn = nil
	}
}
