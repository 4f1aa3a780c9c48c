package sim

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

var (
	masterURL = url.URL{Scheme: "http", Host: "master:5050"}

	errNoMaster = errors.New("no master answers")
	errClosed   = errors.New("the connection was closed")
)

// connection stands in for the sockets of one subscription, and is its stream's mesos.Transport.
// Its events keep their order, as do the calls of one batch. Each end learns of the other's closing late.
type connection struct {
	leader *leader
	stream *mesos.Stream
	closed bool // at the leader's end
	events fifo
	// polling marks the queues that are about to be asked for batches.
	polling [mesos.Queues]bool
}

// subscribe makes one attempt, with time to lose the fence between its check and the SUBSCRIBE.
func (l *leader) subscribe() {
	attempt := l.session.Attempt()
	// Through a long outage the attempt hangs, which spares simulating a retry each second.
	hang := max(l.master.upAt-l.now-5*time.Second, 0)
	l.after(hang+l.latency(), func() {
		var call *pb.SchedulerCall
		var err error
		if attempt.First {
			err = attempt.CheckName(l.master.answer)
		}
		if err == nil {
			call, err = attempt.Subscribe(l.client.confirmFence())
		}
		if err != nil {
			l.retry(err)
			return
		}
		if l.deposed() {
			l.fail("P4", "%s subscribes though its check of the fence has failed", l)
		}
		l.after(l.latency(), func() { l.open(attempt, must(call.MarshalVT())) })
		l.mayFreeze()
	})
}

func (l *leader) open(attempt mesos.Attempt, request []byte) {
	if l.master.down() {
		l.retry(errNoMaster)
		return
	}
	c := &connection{leader: l}
	must(attempt.Accepted(l.master.subscribe(c, request)))
	l.connection, c.stream = c, l.session.Opened(l.trueTime(), masterURL, c)
}

func (l *leader) retry(cause error) {
	wait, retry := l.session.Ended(l.trueTime(), cause)
	if !retry {
		l.fail("P2", "%s gives up on Mesos: %v", l, cause)
	}
	l.after(wait, l.subscribe)
}

// run does something at the leader's end, unless that has closed by then.
func (c *connection) run(do func()) {
	c.leader.run(func() {
		if !c.closed {
			do()
		}
	})
}

func (c *connection) after(wait time.Duration, do func()) {
	c.leader.world.after(wait, func() { c.run(do) })
}

// write sends an event from the master.
func (c *connection) write(event *pb.SchedulerEvent) {
	record := must(event.MarshalVT())
	c.leader.inOrder(&c.events, func() {
		c.run(func() {
			if err := c.stream.Receive(record); err != nil {
				c.End(err)
			}
		})
	})
}

// hangUp closes the master's end.
func (c *connection) hangUp() {
	c.leader.inOrder(&c.events, func() { c.run(func() { c.End(errClosed) }) })
}

// Emit implements mesos.Transport.
func (c *connection) Emit(event protocol.Event) { c.leader.inbox.Add(event) }

// EmitUpdate implements mesos.Transport.
func (c *connection) EmitUpdate(update *protocol.Update, _ *pb.TaskStatus) { c.Emit(update) }

// End implements mesos.Transport. Calls that are under way may still reach the master.
func (c *connection) End(cause error) {
	l := c.leader
	c.closed, l.connection = true, nil
	l.world.after(l.upTo(pick(l.world, 5*time.Millisecond, maxLatency)), func() { l.master.disconnect(c) })
	if !l.stopped {
		l.retry(cause)
	}
}

// Ready implements mesos.Transport.
func (c *connection) Ready(q mesos.Queue) {
	if !c.polling[q] {
		c.polling[q] = true
		c.after(0, func() { c.poll(q) })
	}
}

func (c *connection) poll(q mesos.Queue) {
	c.polling[q] = false
	if c.leader.crashes(crashAmongEffects) {
		return
	}
	switch batch, wait := c.stream.Take(c.leader.trueTime(), q); {
	case wait > 0:
		c.after(wait, func() { c.Ready(q) })
	case batch == nil:
	case q == mesos.SurveyQueue:
		c.survey(batch)
	default:
		c.deliver(batch)
	}
}

// response is the master's answer to a call. Its status is zero if none came.
type response struct {
	status int
	text   string
}

// deliver writes some of a batch's calls to one socket, and reads their answers.
func (c *connection) deliver(batch *mesos.Batch) {
	l, socket := c.leader, new(fifo)
	var responses []response
	// Of a socket that breaks, the master gets some first calls, and the leader some of their answers.
	broken := l.happens(callFails)
	for more := true; more; more = batch.More() && !l.chance(0.05) {
		request, i := must(batch.Next().MarshalVT()), len(responses)
		responses = append(responses, response{})
		if broken && l.chance(0.3) {
			break
		}
		l.inOrder(socket, func() { responses[i] = l.master.call(c, request) })
	}
	l.inOrder(socket, func() {
		c.after(l.latency(), func() {
			if broken {
				responses[l.random.IntN(len(responses))] = response{}
			}
			err := readResponses(batch, responses)
			if batch.Flushed(err); err == nil && batch.More() {
				c.deliver(batch)
			}
		})
	})
}

func readResponses(batch *mesos.Batch, responses []response) error {
	for _, r := range responses {
		if r.status == 0 {
			return http.ErrServerClosed
		}
		if err := batch.Answered(r.status, r.text); err != nil {
			return err
		}
	}
	return nil
}

// survey lets the master's list of agents grow old on its way, while events overtake it.
func (c *connection) survey(batch *mesos.Batch) {
	l := c.leader
	c.after(l.latency(), func() {
		agents, err := l.master.answer(pb.MasterCall_GET_AGENTS)
		if l.happens(callLost) {
			err = errNoMaster
		}
		c.after(l.master.surveyTime+l.latency(), func() {
			failure := batch.Survey(func(question pb.MasterCall_Type) (*pb.MasterResponse, error) {
				if question == pb.MasterCall_GET_AGENTS {
					return agents, err
				}
				return l.master.answer(question)
			})
			if failure != nil && !errors.Is(failure, errNoMaster) {
				panic(failure)
			}
		})
	})
}
