package wire

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

const (
	maxBacklog = 1 << 30 // a subscriber that is this many bytes behind is cut off
	keptBuffer = 4 << 20
)

// Why a Stream stopped.
var (
	errEnded   = errors.New("ended")
	errAborted = errors.New("aborted")
	errBacklog = errors.New("the subscriber does not read its events")
)

// Stream carries events to one subscriber. Send never blocks; events that gather during a write share the next one.
type Stream struct {
	encoding Encoding
	wake     chan struct{}

	mu       sync.Mutex
	pending  []byte
	silenced bool
	stopped  error
}

// NewStream returns a stream in the encoding that the request accepts.
func NewStream(r *http.Request) (*Stream, error) {
	encoding, err := Negotiate(r)
	return &Stream{encoding: encoding, wake: make(chan struct{}, 1)}, err
}

// Send encodes the event at once, so the caller may reuse it.
func (s *Stream) Send(event Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped != nil || s.silenced {
		return
	}
	if len(s.pending) == 0 {
		s.signal()
	}
	if s.stopped = s.append(event); len(s.pending) > maxBacklog {
		s.stopped, s.pending = errBacklog, nil
	}
}

func (s *Stream) append(event Message) error {
	if s.encoding == JSON {
		record, err := JSON.marshal(event)
		s.pending = recordio.Append(s.pending, record)
		return err
	}
	size := event.SizeVT()
	framed := recordio.AppendHeader(s.pending, size)
	s.pending = slices.Grow(framed, size)[:len(framed)+size]
	_, err := event.MarshalToSizedBufferVT(s.pending[len(framed):])
	return err
}

func (s *Stream) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// End closes the stream in good order, after the events sent so far.
func (s *Stream) End() { s.stop(errEnded) }

// Abort breaks the connection, as the death of the server would.
func (s *Stream) Abort() { s.stop(errAborted) }

func (s *Stream) stop(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil && !s.silenced {
		s.stopped = why
		s.signal()
	}
}

// Silence keeps the connection open, but nothing passes any more, not even its end.
func (s *Stream) Silence() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silenced = true
}

// Serve writes events until the stream stops or the subscriber leaves.
func (s *Stream) Serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", string(s.encoding))
	control := http.NewResponseController(w)
	var batch []byte
	for {
		select {
		case <-s.wake:
		case <-r.Context().Done():
			return
		}
		if cap(batch) > keptBuffer {
			batch = nil
		}
		s.mu.Lock()
		batch, s.pending = s.pending, batch[:0]
		stopped := s.stopped
		s.mu.Unlock()
		if stopped != nil && !errors.Is(stopped, errEnded) {
			_ = control.SetWriteDeadline(time.Unix(1, 0)) // fails the final chunk, and so closes the connection
			return
		}
		if _, err := w.Write(batch); err != nil || control.Flush() != nil || stopped != nil {
			return
		}
	}
}
