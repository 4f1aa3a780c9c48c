package mesos

import (
	"context"
	"sync"

	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// lane is a queue of calls that some workers take in batches. It needs no bound: each call stands for a record that the
// core holds anyway, and a master that stops answering ends the stream.
type lane struct {
	workers int
	batch   int // the most calls that a worker sends before it reads their answers
	ready   chan struct{}

	mu    sync.Mutex
	queue []protocol.Call
	open  int           // queued or being sent
	idle  chan struct{} // closed while open is zero
}

func newLane(workers, batch int) *lane {
	l := &lane{workers: workers, batch: batch, ready: make(chan struct{}, 1), idle: make(chan struct{})}
	close(l.idle)
	return l
}

func (l *lane) push(call protocol.Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == 0 {
		l.idle = make(chan struct{})
	}
	l.open++
	l.queue = append(l.queue, call)
}

// wake tells a worker of the queued calls. It is apart from push so that calls queued together leave together.
func (l *lane) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) > 0 {
		select {
		case l.ready <- struct{}{}:
		default:
		}
	}
}

// work hands batches to handle until ctx ends.
func (l *lane) work(ctx context.Context, handle func([]protocol.Call)) {
	var batch []protocol.Call
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.ready:
		}
		batch = l.take(batch[:0])
		l.wake()
		if len(batch) > 0 && ctx.Err() == nil {
			handle(batch)
			l.finish(len(batch))
		}
		clear(batch)
	}
}

func (l *lane) take(batch []protocol.Call) []protocol.Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.queue), l.batch)
	batch = append(batch, l.queue[:n]...)
	clear(l.queue[:n])
	if l.queue = l.queue[n:]; len(l.queue) == 0 {
		l.queue = nil
	}
	return batch
}

func (l *lane) finish(calls int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open -= calls; l.open == 0 {
		close(l.idle)
	}
}

// drained returns a channel that is closed once every call has been answered.
func (l *lane) drained() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.idle
}
