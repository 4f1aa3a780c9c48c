package mesos

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// maxYield bounds how long a batch of acknowledgements waits for launches. A task's next update waits behind it.
	maxYield = 50 * time.Millisecond
	// unreadableOfferFilter keeps a malformed offer from coming straight back.
	unreadableOfferFilter = time.Minute
)

// stream is a subscription with the lanes that carry its calls. They end together, so no call reaches another stream.
type stream struct {
	*subscription
	id     protocol.Stream
	client *Client
	emit   func(protocol.Event)

	tasks   *lane // launches, kills and reconciliation, in any order
	offers  *lane // what sets and clears filters, strictly in order
	acks    *lane
	surveys *lane
	burst   burst

	diagnoser *diagnoser
}

func newStream(id protocol.Stream, client *Client, sub *subscription, emit func(protocol.Event)) *stream {
	return &stream{
		subscription: sub, id: id, client: client, emit: emit,
		tasks: newLane(3, 32), offers: newLane(1, 1), acks: newLane(1, 256), surveys: newLane(1, 1024),
		diagnoser: newDiagnoser(sub.ctx, client, sub.framework, emit),
	}
}

func (s *stream) send(calls []protocol.Call) {
	launches := 0
	for _, call := range calls {
		if launch, ok := call.(protocol.Launch); ok {
			launches += len(launch.Tasks)
			s.diagnoser.launched(&launch)
		}
		switch call.(type) {
		case protocol.Launch, protocol.Kill, protocol.Shutdown, protocol.Reconcile:
			s.tasks.push(call)
		case protocol.Decline, protocol.Suppress, protocol.Revive, protocol.AnswerInverse:
			s.offers.push(call)
		case protocol.Acknowledge:
			s.acks.push(call)
		case protocol.Survey:
			s.surveys.push(call)
		}
	}
	s.burst.note(launches, time.Now())
	for _, l := range []*lane{s.tasks, s.offers, s.acks, s.surveys} {
		l.wake()
	}
}

// run returns why the stream ended, once nothing more of it can be emitted.
func (s *stream) run() error {
	var workers sync.WaitGroup
	for _, l := range []*lane{s.tasks, s.offers, s.acks} {
		for range l.workers {
			workers.Go(func() { s.carry(l) })
		}
	}
	workers.Go(func() { s.surveys.work(s.ctx, s.survey) })
	cause := s.close(s.listen())
	workers.Wait()
	s.diagnoser.wait()
	if errors.Is(cause, errSilent) {
		s.client.distrust(s.master)
	}
	return cause
}

func (s *stream) listen() error {
	t := translator{config: &s.client.config, scheme: s.master.Scheme, emit: s.emit, diagnoser: s.diagnoser, decline: func(offer string) {
		s.send([]protocol.Call{protocol.Decline{Offers: []string{offer}, Refuse: unreadableOfferFilter}})
	}}
	for {
		event, err := s.next()
		if err != nil {
			return err
		}
		if err := t.translate(event); err != nil {
			s.client.config.Logger.Error("ignored a malformed event from Mesos", "type", event.GetType(), "cause", err)
		}
	}
}

// carry is one worker of a lane.
func (s *stream) carry(l *lane) {
	p := s.client.newPipe(s.subscription)
	defer p.close()
	l.work(s.ctx, func(calls []protocol.Call) {
		if l == s.acks {
			s.yield()
		}
		if err := s.deliver(p, calls); err != nil {
			s.end(fmt.Errorf("a call failed: %w", err))
		}
	})
}

func (s *stream) yield() {
	for wait := s.burst.left(time.Now()); wait > 0; wait = s.burst.left(time.Now()) {
		if pause.For(s.ctx, wait) != nil {
			return
		}
	}
	select {
	case <-s.tasks.drained():
	case <-time.After(maxYield):
	case <-s.ctx.Done():
	}
}

// deliver sends a batch. After an error the core must assume nothing of these calls, so the stream has to end.
func (s *stream) deliver(p *pipe, calls []protocol.Call) error {
	e := encoder{config: &s.client.config, framework: &pb.FrameworkID{Value: &s.framework}, reject: s.reject}
	first := 0
	for i, call := range calls {
		if err := p.add(e.encode(call)); err != nil {
			return err
		}
		if p.full() || i == len(calls)-1 {
			if err := s.flush(p, calls[first:i+1]); err != nil {
				return err
			}
			first = i + 1
		}
	}
	return nil
}

// flush sends the calls that the pipe holds, and tells the core which launches the master has answered.
func (s *stream) flush(p *pipe, calls []protocol.Call) error {
	var delivered []state.TaskID
	err := p.flush(func(i int, refused *refusal) error {
		if refused != nil {
			if !refused.aboutTheCall() {
				return refused
			}
			s.giveUp(calls[i], refused)
		}
		if launch, ok := calls[i].(protocol.Launch); ok {
			for _, assignment := range launch.Tasks {
				delivered = append(delivered, assignment.Task.ID)
			}
		}
		return nil
	})
	if len(delivered) > 0 {
		s.emit(protocol.Delivered{Tasks: delivered})
	}
	return err
}

// aboutTheCall reports whether the same call would be refused on any stream.
func (r *refusal) aboutTheCall() bool {
	aboutTheStream := strings.Contains(r.text, "stream ID") || strings.Contains(r.text, streamHeader) || strings.Contains(r.text, "Framework cannot be found")
	return r.status == http.StatusRequestEntityTooLarge || r.status == http.StatusBadRequest && !aboutTheStream
}

func (s *stream) giveUp(call protocol.Call, refused *refusal) {
	s.client.config.Logger.Error("the Mesos master refused a call", "call", fmt.Sprintf("%T", call), "cause", refused)
	if launch, ok := call.(protocol.Launch); ok {
		for _, assignment := range launch.Tasks {
			s.reject(assignment.Task, fmt.Errorf("the Mesos master refused the launch: %w", refused))
		}
		s.send([]protocol.Call{protocol.Decline{Offers: launch.Offers}})
	}
}

// reject ends a task that Mesos will never hear of.
func (s *stream) reject(task *state.Task, why error) {
	s.diagnoser.update(&protocol.Update{Task: task.ID.String(), Agent: task.Agent, Phase: protocol.Invalid, Message: clip(why.Error())}, nil)
}

// survey gives one answer to all the surveys that have piled up.
func (s *stream) survey(calls []protocol.Call) {
	var asked protocol.Survey
	for _, call := range calls {
		next := call.(protocol.Survey)
		asked = protocol.Survey{Round: next.Round, WithTasks: asked.WithTasks || next.WithTasks, WithPorts: asked.WithPorts || next.WithPorts}
	}
	surveyed, err := s.client.survey(s.ctx, s.master)
	if err == nil {
		err = s.client.surveyTasks(s.ctx, s.master, s.framework, asked, &surveyed)
	}
	if err == nil {
		surveyed.Round, surveyed.WithTasks = asked.Round, asked.WithTasks
		s.diagnoser.surveyed(&surveyed)
		s.emit(surveyed)
	} else if s.ctx.Err() == nil {
		s.client.config.Logger.Warn("cannot list the Mesos agents", "master", s.master.String(), "cause", err)
	}
}
