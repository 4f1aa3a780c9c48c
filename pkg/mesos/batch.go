package mesos

import (
	"fmt"
	"net/http"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Batch is calls that travel in order on one connection. It belongs to whoever took it.
//
// A batch of the SurveyQueue needs only Survey. For the others the owner repeats: write some messages from Next, pass
// each answer to Answered, and call Flushed.
type Batch struct {
	stream  *Stream
	queue   Queue
	calls   []protocol.Call
	encoder encoder

	encoded, answered int
	delivered         []state.TaskID // answered since the last Flushed
}

func newBatch(s *Stream, q Queue, calls []protocol.Call) *Batch {
	b := &Batch{stream: s, queue: q, calls: calls}
	b.encoder = encoder{config: s.config, framework: &pb.FrameworkID{Value: &s.framework}, reject: b.reject}
	return b
}

// More reports whether Next has another message.
func (b *Batch) More() bool { return b.encoded < len(b.calls) }

// Next encodes the next call.
func (b *Batch) Next() *pb.SchedulerCall {
	b.encoded++
	return b.encoder.encode(b.calls[b.encoded-1])
}

// Answered takes the HTTP status and body that answer the oldest open call. An error must go to Flushed.
func (b *Batch) Answered(status int, text string) error {
	call := b.calls[b.answered]
	if status != http.StatusAccepted {
		refused := &refusal{status: status, text: text}
		final := refused.aboutTheCall()
		if refused.text = b.encoder.censorAnswer(text); !final {
			return refused
		}
		b.giveUp(call, refused)
	}
	b.answered++
	if launch, ok := call.(protocol.Launch); ok {
		for _, assignment := range launch.Tasks {
			b.delivered = append(b.delivered, assignment.Task.ID)
		}
	}
	return nil
}

// Flushed tells the core which launches the master has answered. After a failure the core must assume nothing of the
// other calls, so the stream has to end.
func (b *Batch) Flushed(failure error) {
	if len(b.delivered) > 0 {
		b.stream.transport.Emit(protocol.Delivered{Tasks: b.delivered})
		b.delivered = nil
	}
	if failure != nil {
		b.stream.transport.End(fmt.Errorf("a call failed: %w", failure))
	} else if b.answered == len(b.calls) {
		b.stream.finish(b.queue)
	}
}

// aboutTheCall reports whether the same call would be refused on any stream.
func (r *refusal) aboutTheCall() bool {
	aboutTheStream := strings.Contains(r.text, "stream ID") || strings.Contains(r.text, streamHeader) || strings.Contains(r.text, "Framework cannot be found")
	return r.status == http.StatusRequestEntityTooLarge || r.status == http.StatusBadRequest && !aboutTheStream
}

func (b *Batch) giveUp(call protocol.Call, refused *refusal) {
	b.stream.config.Logger.Error("the Mesos master refused a call", "call", fmt.Sprintf("%T", call), "cause", refused)
	switch call := call.(type) {
	case protocol.Launch:
		for _, assignment := range call.Tasks {
			b.reject(assignment.Task, fmt.Errorf("the Mesos master refused the launch: %w", refused))
		}
		b.stream.enqueue(protocol.Decline{Offers: call.Offers})
	case protocol.Release:
		b.stream.enqueue(protocol.Decline{Offers: []string{call.Offer}})
	}
}

// reject ends a task that Mesos will never hear of.
func (b *Batch) reject(task *state.Task, why error) {
	b.stream.transport.EmitUpdate(&protocol.Update{Task: task.ID.String(), Agent: task.Agent, Phase: protocol.Invalid, Message: clip(why.Error())}, nil)
}

// Survey gives one answer to all the surveys that have piled up. One that fails is not answered: the core asks again.
func (b *Batch) Survey(ask Ask) error {
	s := b.stream
	defer s.finish(b.queue)
	var asked protocol.Survey
	for _, call := range b.calls {
		next := call.(protocol.Survey)
		asked = protocol.Survey{Round: next.Round, WithTasks: asked.WithTasks || next.WithTasks, WithOwn: asked.WithOwn || next.WithOwn}
	}
	surveyed, err := s.config.survey(ask, s.framework, s.translator.scheme)
	if err == nil {
		err = surveyTasks(ask, s.framework, asked, &surveyed)
	}
	if err == nil {
		surveyed.Round, surveyed.WithTasks, surveyed.WithOwn = asked.Round, asked.WithTasks, asked.WithOwn
		s.transport.Emit(surveyed)
	}
	return err
}
