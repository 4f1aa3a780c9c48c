package mesos

import (
	"sync"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// connection is the Transport of a real subscription: one goroutine reads its events, and workers carry its calls.
type connection struct {
	*subscription
	client    *Client
	emit      func(protocol.Event)
	diagnoser *diagnoser
	ready     [Queues]chan struct{}
	quotas    quotaReading // of the worker that surveys
}

func newConnection(client *Client, sub *subscription, emit func(protocol.Event)) *connection {
	c := &connection{subscription: sub, client: client, emit: emit, diagnoser: newDiagnoser(sub.ctx, client, sub.framework, emit)}
	for q := range c.ready {
		c.ready[q] = make(chan struct{}, 1)
	}
	return c
}

func (c *connection) Emit(event protocol.Event) {
	if surveyed, ok := event.(protocol.Surveyed); ok {
		c.diagnoser.surveyed(&surveyed)
		surveyed.Quotas = c.quotas.quotas
		event = surveyed
	}
	c.emit(event)
}

func (c *connection) EmitUpdate(update *protocol.Update, source *pb.TaskStatus) {
	c.diagnoser.update(update, source)
}

func (c *connection) Ready(q Queue) {
	select {
	case c.ready[q] <- struct{}{}:
	default:
	}
}

func (c *connection) End(cause error) { c.end(cause) }

// serve returns why the stream ended, once nothing more of it can be emitted.
func (c *connection) serve(stream *Stream) error {
	var workers sync.WaitGroup
	for q := range Queues {
		for range limits[q].batches {
			workers.Go(func() { c.work(stream, q) })
		}
	}
	cause := c.close(c.listen(stream))
	workers.Wait()
	c.diagnoser.wait()
	return cause
}

func (c *connection) listen(stream *Stream) error {
	for {
		record, err := c.next()
		if err == nil {
			err = stream.Receive(record)
		}
		if err != nil {
			return err
		}
	}
}

// work carries one queue's batches until the subscription ends.
func (c *connection) work(stream *Stream, q Queue) {
	p := c.client.newPipe(c.subscription)
	defer p.close()
	for held := (<-chan time.Time)(nil); ; {
		select {
		case <-c.ready[q]:
		case <-held:
		case <-c.ctx.Done():
		}
		if c.ctx.Err() != nil {
			return
		}
		held = nil
		switch batch, wait := stream.Take(time.Now(), q); {
		case wait > 0:
			held = time.After(wait)
		case batch == nil:
		case q == SurveyQueue:
			c.survey(batch)
		default:
			c.deliver(p, batch)
		}
	}
}

func (c *connection) deliver(p *pipe, batch *Batch) {
	for _, call := range batch.calls {
		if launch, ok := call.(protocol.Launch); ok {
			c.diagnoser.launched(&launch)
		}
	}
	for err := error(nil); err == nil && batch.More(); batch.Flushed(err) {
		for err == nil && batch.More() && !p.full() {
			err = p.add(batch.Next())
		}
		if err == nil {
			err = p.flush(batch.Answered)
		}
	}
}

func (c *connection) survey(batch *Batch) {
	if time.Now().After(c.quotas.until) {
		c.quotas = c.client.readQuotas(c.ctx, c.master)
	}
	if err := batch.Survey(c.client.asker(c.ctx, c.master)); err != nil && c.ctx.Err() == nil {
		c.client.config.Logger.Warn("cannot list the Mesos agents", "master", c.master.String(), "cause", err)
	}
}
