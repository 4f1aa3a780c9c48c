package replica

import (
	"sync"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// eventsPerStep keeps a step short enough for the heartbeats between steps.
const eventsPerStep = 2048

// inbox carries events to the loop, and replies back. Adding never blocks. It stays short
// because the loop goes on stepping while a commit is in flight.
type inbox struct {
	wake chan struct{}

	mu      sync.Mutex
	events  []protocol.Event
	waiting map[string][]chan<- response // by command ID, oldest first
}

func newInbox() *inbox {
	return &inbox{wake: make(chan struct{}, 1), waiting: map[string][]chan<- response{}}
}

func (in *inbox) add(event protocol.Event) {
	in.mu.Lock()
	in.events = append(in.events, event)
	in.mu.Unlock()
	signal(in.wake)
}

// submit adds a command, and returns the channel that its reply will come on.
func (in *inbox) submit(command *scheduler.Command) <-chan response {
	reply := make(chan response, 1)
	in.mu.Lock()
	in.events = append(in.events, command)
	in.waiting[command.ID] = append(in.waiting[command.ID], reply)
	in.mu.Unlock()
	signal(in.wake)
	return reply
}

// take returns the oldest events, for one step.
func (in *inbox) take() []protocol.Event {
	in.mu.Lock()
	defer in.mu.Unlock()
	events := in.events
	if in.events = nil; len(events) > eventsPerStep {
		events, in.events = events[:eventsPerStep], events[eventsPerStep:]
		signal(in.wake)
	}
	return events
}

// answer passes on the replies that a commit has released.
func (in *inbox) answer(replies []scheduler.Reply, commit uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, reply := range replies {
		waiting := in.waiting[reply.ID]
		if len(waiting) == 0 {
			continue
		}
		waiting[0] <- response{Outcome: reply.Outcome, Refusal: reply.Refusal, Commit: commit}
		if in.waiting[reply.ID] = waiting[1:]; len(waiting) == 1 {
			delete(in.waiting, reply.ID)
		}
	}
}
