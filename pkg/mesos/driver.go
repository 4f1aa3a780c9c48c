package mesos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// The errors that stop a Driver for good. Driver.Err wraps them.
var (
	ErrRemoved   = errors.New("the master has removed this framework")
	ErrNameTaken = errors.New("the master already has a framework of this name")
)

const (
	firstRetry   = 4 * time.Millisecond
	longestRetry = time.Second
	// settled is how long a stream must last before its end is retried at full speed.
	settled = 5 * time.Second
)

// Status describes a Driver's subscription.
type Status struct {
	Connected bool
	// Master is the one of the current stream, or of the last.
	Master string
	// Since is when Connected last changed, or when the Driver was made.
	Since time.Time
	// Problem says why it is not connected.
	Problem string
}

// Driver keeps one leader subscribed, and carries its calls.
type Driver struct {
	client     *Client
	checkFence func(context.Context) error
	emit       func(protocol.Event)

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	failed  chan struct{}

	mu      sync.Mutex
	started bool
	stream  *stream // nil between subscriptions
	status  Status
	err     error
}

// NewDriver returns a Driver that waits for a Connect call.
//
// No SUBSCRIBE is sent unless checkFence has just returned nil. Several goroutines call emit; the events of one stream
// lie between its Subscribed and its Disconnected. It may block, which holds the stream back, but Close waits for it.
func NewDriver(client *Client, checkFence func(context.Context) error, emit func(protocol.Event)) *Driver {
	d := &Driver{client: client, checkFence: checkFence, emit: emit, failed: make(chan struct{}), status: Status{Since: time.Now()}}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// Send queues calls, and never blocks. Those of a stream that has ended are dropped, except Connect.
func (d *Driver) Send(id protocol.Stream, calls []protocol.Call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, call := range calls {
		if connect, ok := call.(protocol.Connect); ok && !d.started && d.ctx.Err() == nil {
			d.started = true
			d.running.Go(func() { d.run(connect) })
		}
	}
	if d.stream != nil && d.stream.id == id {
		d.stream.send(calls)
	}
}

// Status returns the state of the subscription.
func (d *Driver) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status
}

// Failed is closed when the Driver has given up, because no retry can help. Err says why.
func (d *Driver) Failed() <-chan struct{} { return d.failed }

// Err returns nil until Failed is closed.
func (d *Driver) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

// Close drops the stream and the calls that are still queued. The framework and its tasks live on.
func (d *Driver) Close() {
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.running.Wait()
}

func (d *Driver) run(connect protocol.Connect) {
	retry := &backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: longestRetry, Multiplier: 2, RandomizationFactor: 0.25}
	for next := protocol.Stream(1); ; {
		s, err := d.open(connect, next)
		if err == nil {
			connect.First = false
			next++
			began := time.Now()
			err = d.serve(s)
			if time.Since(began) > settled {
				retry.Reset()
			}
		}
		if d.ctx.Err() != nil || !d.recordProblem(err) {
			return
		}
		if pause.For(d.ctx, retry.NextBackOff()) != nil {
			return
		}
	}
}

func (d *Driver) open(connect protocol.Connect, id protocol.Stream) (*stream, error) {
	if connect.First {
		if err := d.checkName(connect.FrameworkID); err != nil {
			return nil, err
		}
	}
	sub, err := d.client.subscribe(d.ctx, connect.FrameworkID, d.checkFence)
	if err != nil {
		return nil, err
	}
	return newStream(id, d.client, sub, d.emit), nil
}

// checkName keeps an empty store from starting a second copy of every job beside the first.
func (d *Driver) checkName(self string) error {
	leader, _, err := d.client.findLeader(d.ctx)
	if err != nil {
		return err
	}
	ids, err := d.client.namesakes(d.ctx, leader)
	if err != nil || len(ids) == 0 || slices.Contains(ids, self) {
		return err
	}
	return fmt.Errorf("%w: %q has the ID %s, which this store does not hold. Check the etcd address and prefix, "+
		"or restore a backup, which adopts its tasks. To take over only the framework, start with --framework-id %[3]s: "+
		"its tasks are then listed and left alone. To run beside it, choose another name",
		ErrNameTaken, d.client.config.Name, ids[0])
}

// serve returns why the stream ended.
func (d *Driver) serve(s *stream) error {
	master := s.master.String()
	d.client.config.Logger.Info("subscribed to Mesos", "master", master, "framework", s.framework)
	d.setStream(s, Status{Connected: true, Master: master, Since: time.Now()})
	d.emit(protocol.Subscribed{Stream: s.id})
	err := fmt.Errorf("the subscription at %s ended: %w", master, s.run())
	d.setStream(nil, Status{Master: master, Since: time.Now()})
	if d.ctx.Err() == nil {
		d.emit(protocol.Disconnected{Cause: err.Error()})
	}
	return err
}

func (d *Driver) setStream(s *stream, status Status) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stream, d.status = s, status
}

// recordProblem reports whether another try can help.
func (d *Driver) recordProblem(err error) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	repeated := d.status.Problem == err.Error()
	d.status.Problem = err.Error()
	if errors.Is(err, ErrRemoved) || errors.Is(err, ErrNameTaken) {
		d.err = err
		close(d.failed)
		return false
	}
	if !repeated {
		d.client.config.Logger.Warn("not subscribed to Mesos; trying again", "cause", err)
	}
	return true
}
