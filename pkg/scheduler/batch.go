package scheduler

import (
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Batch is what the core has decided since the last one. Its calls and replies may leave only after
// a fenced commit of its groups, and of every earlier batch, that began after it was taken.
type Batch struct {
	Groups  [][]state.Change // each is atomic, and they are in order
	State   *state.State     // with every group applied
	Stream  protocol.Stream  // the calls are void on any other, except Connect
	Calls   []protocol.Call
	Replies []Reply
}
