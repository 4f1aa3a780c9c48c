package replica

import (
	"sync"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// Inbox carries events to a Loop, and replies back. Any goroutine may add to it, and adding never blocks. It stays
// short because the loop goes on stepping while a commit is in flight.
type Inbox struct {
	ready func()

	mu      sync.Mutex
	events  []protocol.Event
	waiting map[string][]ReplyFunc // by command ID, oldest first
}

// ReplyFunc gets a command's reply, with the number of a commit that holds its effect. It must not block or use the inbox.
type ReplyFunc func(reply scheduler.Reply, commit uint64)

// NewInbox returns an empty inbox. It calls ready, which must not block, whenever its events need a Loop.Step.
func NewInbox(ready func()) *Inbox {
	return &Inbox{ready: ready, waiting: map[string][]ReplyFunc{}}
}

// Add queues an event.
func (in *Inbox) Add(event protocol.Event) {
	in.mu.Lock()
	in.events = append(in.events, event)
	in.mu.Unlock()
	in.ready()
}

// Submit queues a command. Unless the term ends first, reply is called once.
func (in *Inbox) Submit(command *scheduler.Command, reply ReplyFunc) {
	in.mu.Lock()
	in.events = append(in.events, command)
	in.waiting[command.ID] = append(in.waiting[command.ID], reply)
	in.mu.Unlock()
	in.ready()
}

// submit is Submit for a caller that waits on a channel.
func (in *Inbox) submit(command *scheduler.Command) <-chan response {
	replied := make(chan response, 1)
	in.Submit(command, func(reply scheduler.Reply, commit uint64) {
		replied <- response{Outcome: reply.Outcome, Refusal: reply.Refusal, Commit: commit}
	})
	return replied
}

// take returns the events so far, oldest first.
func (in *Inbox) take() []protocol.Event {
	in.mu.Lock()
	defer in.mu.Unlock()
	events := in.events
	in.events = nil
	return events
}

// answer passes on the replies that a commit has released.
func (in *Inbox) answer(replies []scheduler.Reply, commit uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, reply := range replies {
		waiting := in.waiting[reply.ID]
		if len(waiting) == 0 {
			continue
		}
		waiting[0](reply, commit)
		if in.waiting[reply.ID] = waiting[1:]; len(waiting) == 1 {
			delete(in.waiting, reply.ID)
		}
	}
}
