package mesos

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// The errors that end a Session for good. Session.Err wraps them.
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

// Status describes a Session's subscription.
type Status struct {
	Connected bool
	// Master is the one of the current stream, or of the last.
	Master string
	// Since is when Connected last changed, or when the Session was made.
	Since time.Time
	// Problem says why it is not connected.
	Problem string
}

// Session is the logic that keeps one leader subscribed and binds its calls to streams. It does no I/O and reads no
// clock, so that a Driver and the simulation run the same code.
//
// Once Send has reported the core's Connect, the owner repeats these steps: make an Attempt; if the master accepts
// it, call Opened and serve the Stream; call Ended with the cause, and wait as told.
// Any goroutine may call Send, Status and Err meanwhile.
type Session struct {
	config *Config
	emit   func(protocol.Event)
	retry  backoff.ExponentialBackOff
	last   protocol.Stream

	mu      sync.Mutex
	connect *protocol.Connect // nil until the core asks
	stream  *Stream           // nil between subscriptions
	status  Status
	err     error
}

// NewSession returns a Session that waits for a Connect call. It tells emit of Subscribed and Disconnected.
func NewSession(config Config, now time.Time, emit func(protocol.Event)) *Session {
	return &Session{
		config: new(config.withDefaults()), emit: emit, status: Status{Since: now},
		// Only the leader subscribes, so there is no herd for jitter to spread out.
		retry: backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: longestRetry, Multiplier: 2},
	}
}

// Send queues calls, and never blocks. Those of a stream that has ended are dropped. It reports whether they hold the
// first Connect.
func (s *Session) Send(now time.Time, id protocol.Stream, calls []protocol.Call) (connect bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range calls {
		if first, ok := call.(protocol.Connect); ok && s.connect == nil {
			s.connect, connect = new(first), true
		}
	}
	if s.stream != nil && s.stream.id == id {
		s.stream.send(now, calls)
	}
	return connect
}

// Status returns the state of the subscription.
func (s *Session) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Err says why the Session has given up, or is nil.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Attempt begins one try to subscribe.
func (s *Session) Attempt() Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Attempt{*s.connect, s.config}
}

// Opened begins the stream of an attempt that the master has accepted.
func (s *Session) Opened(now time.Time, master url.URL, transport Transport) *Stream {
	s.last++
	s.mu.Lock()
	stream := newStream(s.last, s.config, s.connect.FrameworkID, master.Scheme, transport)
	s.stream, s.connect.First = stream, false
	s.status = Status{Connected: true, Master: master.String(), Since: now}
	s.mu.Unlock()
	s.config.Logger.Info("subscribed to Mesos", "master", master.String(), "framework", stream.framework)
	s.emit(protocol.Subscribed{Stream: stream.id})
	return stream
}

// Ended takes why an attempt failed, or why its stream ended once nothing more of that can be emitted.
// It returns the wait before the next attempt, unless no retry can help.
func (s *Session) Ended(now time.Time, cause error) (wait time.Duration, retry bool) {
	s.mu.Lock()
	before := s.status
	if before.Connected {
		cause = fmt.Errorf("the subscription at %s ended: %w", before.Master, cause)
		s.stream, s.status = nil, Status{Master: before.Master, Since: now}
	}
	s.status.Problem = cause.Error()
	if retry = !errors.Is(cause, ErrRemoved) && !errors.Is(cause, ErrNameTaken); !retry {
		s.err = cause
	}
	s.mu.Unlock()
	if before.Connected {
		s.emit(protocol.Disconnected{Cause: cause.Error()})
		if now.Sub(before.Since) > settled {
			s.retry.Reset()
		}
	}
	if retry && before.Problem != cause.Error() {
		s.config.Logger.Warn("not subscribed to Mesos; trying again", "cause", cause)
	}
	return s.retry.NextBackOff(), retry
}

// Attempt is one try to subscribe: CheckName if it is First, then Subscribe, then Accepted.
type Attempt struct {
	protocol.Connect
	config *Config
}

// CheckName keeps an empty store from starting a second copy of every job beside the first.
func (a Attempt) CheckName(ask Ask) error {
	listed, err := frameworks(ask)
	ids := a.config.namesakes(listed)
	if err != nil || len(ids) == 0 || slices.Contains(ids, a.FrameworkID) {
		return err
	}
	return fmt.Errorf("%w: %q has the ID %s, which this store does not hold. Check the etcd address and prefix, "+
		"or restore a backup, which adopts its tasks. To take over only the framework, start with --framework-id %[3]s: "+
		"its tasks are then listed and left alone. To run beside it, choose another name",
		ErrNameTaken, a.config.Name, ids[0])
}

// Subscribe returns the SUBSCRIBE call, given the result of a check of the fence that has just been made.
// A master lets the last subscriber win, so a deposed leader must not send one.
func (a Attempt) Subscribe(fence error) (*pb.SchedulerCall, error) {
	if fence != nil {
		return nil, fmt.Errorf("this replica cannot confirm that it leads: %w", fence)
	}
	return a.config.subscribeCall(a.FrameworkID), nil
}

// Accepted reads the first record of the master's answer.
func (a Attempt) Accepted(record []byte) (*pb.SchedulerEvent_Subscribed, error) {
	first, err := decodeEvent(record, a.FrameworkID)
	switch id := first.GetSubscribed().GetFrameworkId().GetValue(); {
	case err != nil:
		return nil, err
	case first.GetType() != pb.SchedulerEvent_SUBSCRIBED:
		return nil, fmt.Errorf("the first event is %v, not SUBSCRIBED", first.GetType())
	case id != a.FrameworkID:
		return nil, fmt.Errorf("the master subscribed framework %q, not %q", id, a.FrameworkID)
	}
	return first.Subscribed, nil
}
