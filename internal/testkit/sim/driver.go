package sim

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// stream is one subscription. As with the real driver, its events are in order, and so are its calls about offers
// and its surveys. All else may overtake. Each end learns of the other's closing late.
type stream struct {
	leader *leader
	id     protocol.Stream
	closed bool // at the leader's end

	events, offerCalls, surveys, answers lane
}

// subscribe checks the fence and then subscribes, with time in between to lose the fence.
func (l *leader) subscribe() {
	l.after(l.latency(), func() {
		if l.deposed() {
			return
		}
		l.after(l.latency(), func() {
			if l.master.down {
				l.after(500*time.Millisecond, l.subscribe)
				return
			}
			l.streams++
			l.stream = &stream{leader: l, id: l.streams}
			l.receive(protocol.Subscribed{Stream: l.streams})
			l.master.subscribe(l.stream)
		})
		l.mayFreeze()
	})
}

// emit sends an event, which is dropped if the stream has ended when it arrives.
func (s *stream) emit(by *lane, event protocol.Event) {
	s.leader.inOrder(by, func() {
		s.leader.run(func() {
			if s.closed {
				return
			}
			if u, ok := event.(*protocol.Update); ok {
				if p := s.leader.master.processes[u.Task]; p != nil {
					p.toldTerm = max(p.toldTerm, s.leader.term)
				}
			}
			s.leader.receive(event)
		})
	})
}

// breakOff ends the stream at the leader. Calls that are under way may still reach the master.
func (s *stream) breakOff() {
	l := s.leader
	l.world.after(l.upTo(pick(l.world, 5*time.Millisecond, 2*time.Second)), func() { l.master.disconnect(s) })
	s.close()
}

func (s *stream) close() {
	l := s.leader
	l.run(func() {
		if !s.closed {
			s.closed, l.stream = true, nil
			l.receive(protocol.Disconnected{Cause: "the stream ended"})
			l.subscribe()
		}
	})
}

// send is where an effect leaves the leader.
func (l *leader) send(id protocol.Stream, call protocol.Call) {
	l.log(l, "->", call)
	l.ledger.checkCall(call)
	s := l.stream
	if _, connect := call.(protocol.Connect); connect {
		l.subscribe()
		return
	}
	if s == nil || s.id != id {
		return
	}
	if l.happens(callFails) {
		s.breakOff()
	}
	by := new(lane)
	switch call.(type) {
	case protocol.Decline, protocol.Suppress, protocol.Revive, protocol.AnswerInverse:
		by = &s.offerCalls
	case protocol.Survey:
		by = &s.surveys
	}
	l.inOrder(by, func() { s.arrive(call) })
}

func (s *stream) arrive(call protocol.Call) {
	m := s.leader.master
	if m.stream != s {
		return
	}
	m.handle(call)
	if launch, ok := call.(protocol.Launch); ok {
		ids := make([]state.TaskID, len(launch.Tasks))
		for i, assignment := range launch.Tasks {
			ids[i] = assignment.Task.ID
		}
		s.emit(new(lane), protocol.Delivered{Tasks: ids})
	}
}
