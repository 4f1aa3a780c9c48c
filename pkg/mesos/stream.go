package mesos

import (
	"math"
	"slices"
	"sync"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const (
	// maxYield bounds how long a batch of acknowledgements waits for launches. A task's next update waits behind it.
	maxYield = 50 * time.Millisecond
	// unreadableOfferFilter keeps a malformed offer from coming straight back.
	unreadableOfferFilter = time.Minute
)

// Queue names one of a stream's queues of calls. A call may overtake those of another queue.
type Queue int

// The queues, and their number.
const (
	TaskQueue  Queue = iota // launches, releases, kills and reconciliation, in any order
	OfferQueue              // what sets and clears filters, strictly in order
	AckQueue
	SurveyQueue
	Queues
)

// limits gives each queue the most batches that may be under way at once, and the most calls in one.
var limits = [Queues]struct{ batches, calls int }{
	TaskQueue: {3, 32}, OfferQueue: {1, 1}, AckQueue: {1, 256},
	SurveyQueue: {1, math.MaxInt}, // one survey answers all that have waited for a slow master
}

// queueOf returns false for a call that no stream carries.
func queueOf(call protocol.Call) (Queue, bool) {
	switch call.(type) {
	case protocol.Launch, protocol.Release, protocol.Kill, protocol.Shutdown, protocol.Reconcile:
		return TaskQueue, true
	case protocol.Decline, protocol.Suppress, protocol.Revive, protocol.AnswerInverse:
		return OfferQueue, true
	case protocol.Acknowledge:
		return AckQueue, true
	case protocol.Survey:
		return SurveyQueue, true
	}
	return 0, false
}

// Transport is what a Stream needs of its owner.
type Transport interface {
	// Emit passes an event to the core. It may block.
	Emit(protocol.Event)
	// EmitUpdate is Emit for a task's status, to which the owner may add. The source is nil for one of Berth's own.
	EmitUpdate(update *protocol.Update, source *pb.TaskStatus)
	// Ready says that Take may have a batch for the queue. It must neither block nor call the stream.
	Ready(Queue)
	// End asks the owner to close the subscription, and then to call Session.Ended.
	End(cause error)
}

// Stream is the logic of one subscription: it translates the master's events, and hands out calls in batches. Its
// queues end with it, so no call reaches another stream. They need no bound: each call stands for a record that the
// core holds anyway, and a master that stops answering ends the stream.
//
// One goroutine calls Receive. Any may call Take.
type Stream struct {
	id         protocol.Stream
	config     *Config
	framework  string
	transport  Transport
	translator translator

	mu     sync.Mutex
	queues [Queues]struct {
		calls    []protocol.Call
		underWay int // batches
	}
	burst      burst
	yieldUntil time.Time // zero unless acknowledgements wait for the task queue
}

func newStream(id protocol.Stream, config *Config, framework, scheme string, transport Transport) *Stream {
	s := &Stream{id: id, config: config, framework: framework, transport: transport}
	s.translator = translator{config: config, framework: framework, scheme: scheme, emit: transport.Emit, emitUpdate: transport.EmitUpdate, decline: func(offer string) {
		s.enqueue(protocol.Decline{Offers: []string{offer}, Refuse: unreadableOfferFilter})
	}}
	return s
}

// Receive takes the next record of the subscription. An error ends the stream.
func (s *Stream) Receive(record []byte) error {
	event, err := decodeEvent(record, s.framework)
	if err != nil {
		return err
	}
	if err := s.translator.translate(event); err != nil {
		s.config.Logger.Error("ignored a malformed event from Mesos", "type", event.GetType(), "cause", err)
	}
	return nil
}

func (s *Stream) send(now time.Time, calls []protocol.Call) {
	launches := 0
	for _, call := range calls {
		if launch, ok := call.(protocol.Launch); ok {
			launches += len(launch.Tasks)
		}
	}
	s.burst.note(launches, now)
	s.enqueue(calls...)
}

// enqueue adds the calls in one go, so that those that were decided together leave together.
func (s *Stream) enqueue(calls ...protocol.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range calls {
		if q, ok := queueOf(call); ok {
			s.queues[q].calls = append(s.queues[q].calls, call)
		}
	}
	for q := range Queues {
		s.announce(q)
	}
}

func (s *Stream) mayTake(q Queue) bool {
	return len(s.queues[q].calls) > 0 && s.queues[q].underWay < limits[q].batches
}

func (s *Stream) announce(q Queue) {
	if s.mayTake(q) {
		s.transport.Ready(q)
	}
}

// Take returns the queue's next batch, or nil. Then the owner asks again after Transport.Ready or, if it is not zero,
// after the wait.
func (s *Stream) Take(now time.Time, q Queue) (batch *Batch, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.mayTake(q) {
		return nil, 0
	}
	if q == AckQueue {
		if wait := s.holdAcks(now); wait > 0 {
			return nil, wait
		}
		s.yieldUntil = time.Time{}
	}
	queue := &s.queues[q]
	n := min(len(queue.calls), limits[q].calls)
	batch = newBatch(s, q, slices.Clone(queue.calls[:n]))
	clear(queue.calls[:n])
	if queue.calls = queue.calls[n:]; len(queue.calls) == 0 {
		queue.calls = nil
	}
	queue.underWay++
	s.announce(q)
	return batch, 0
}

// holdAcks returns how much longer acknowledgements give way to launches.
func (s *Stream) holdAcks(now time.Time) time.Duration {
	if wait := s.burst.left(now); wait > 0 || s.drained(TaskQueue) {
		return wait
	}
	if s.yieldUntil.IsZero() {
		s.yieldUntil = now.Add(maxYield)
	}
	return s.yieldUntil.Sub(now)
}

func (s *Stream) drained(q Queue) bool {
	return len(s.queues[q].calls) == 0 && s.queues[q].underWay == 0
}

// finish makes room for the queue's next batch.
func (s *Stream) finish(q Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[q].underWay--
	s.announce(q)
	if q == TaskQueue && s.drained(q) {
		s.announce(AckQueue)
	}
}
