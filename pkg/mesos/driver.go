package mesos

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// Driver runs one leader's Session on goroutines, timers and sockets.
type Driver struct {
	client     *Client
	session    *Session
	checkFence func(context.Context) error
	emit       func(protocol.Event)

	ctx     context.Context
	cancel  context.CancelFunc
	closing sync.Mutex // keeps Send from starting what Close would not wait for
	running sync.WaitGroup
	failed  chan struct{}
	serving atomic.Pointer[subscription]
}

// NewDriver returns a Driver that waits for a Connect call.
//
// No SUBSCRIBE is sent unless checkFence has just returned nil. Several goroutines call emit; the events of one stream
// lie between its Subscribed and its Disconnected. It may block, which holds the stream back, but Close waits for it.
func NewDriver(client *Client, checkFence func(context.Context) error, emit func(protocol.Event)) *Driver {
	d := &Driver{client: client, session: NewSession(client.config, time.Now(), emit), checkFence: checkFence, emit: emit, failed: make(chan struct{})}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// Send queues calls, and never blocks. Those of a stream that has ended are dropped, except Connect.
func (d *Driver) Send(id protocol.Stream, calls []protocol.Call) {
	d.closing.Lock()
	defer d.closing.Unlock()
	if d.ctx.Err() == nil && d.session.Send(time.Now(), id, calls) {
		d.running.Go(d.run)
	}
}

// Status returns the state of the subscription.
func (d *Driver) Status() Status {
	status := d.session.Status()
	status.Connected = status.Connected && d.ctx.Err() == nil
	if status.Connected {
		return d.serving.Load().qualify(status)
	}
	return status
}

// Failed is closed when the Driver has given up, because no retry can help. Err says why.
func (d *Driver) Failed() <-chan struct{} { return d.failed }

// Err says why the Driver has given up, or is nil.
func (d *Driver) Err() error { return d.session.Err() }

// Close drops the stream and the calls that are still queued. The framework and its tasks live on.
func (d *Driver) Close() {
	d.closing.Lock()
	d.cancel()
	d.closing.Unlock()
	d.running.Wait()
}

func (d *Driver) run() {
	for {
		cause := d.subscribeAndServe(d.session.Attempt())
		if d.ctx.Err() != nil {
			return
		}
		wait, retry := d.session.Ended(time.Now(), cause)
		if !retry {
			close(d.failed)
			return
		}
		if pause.For(d.ctx, wait) != nil {
			return
		}
	}
}

// subscribeAndServe returns why the attempt failed, or why its stream ended.
func (d *Driver) subscribeAndServe(attempt Attempt) error {
	if attempt.First {
		leader, _, err := d.client.findLeader(d.ctx)
		if err != nil {
			return err
		}
		if err := attempt.CheckName(d.client.asker(d.ctx, leader)); err != nil {
			return err
		}
	}
	sub, err := d.client.subscribe(d.ctx, attempt, d.checkFence)
	if err != nil {
		return err
	}
	d.serving.Store(sub)
	conn := newConnection(d.client, sub, d.emit)
	return conn.serve(d.session.Opened(time.Now(), sub.master, conn))
}
