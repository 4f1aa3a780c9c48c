package replica

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"golang.org/x/sync/semaphore"

	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// internalFault is the kind of refusal for a query that Berth failed to answer. Unlike an error it is not tried again.
const internalFault scheduler.RefusalKind = "internal"

// queryLanes bounds the queries that are being answered, each of which holds a core and a copy of what it touches.
// They belong to the process, because an answer can outlast its term. Previews have a lane of their own, since one
// can take seconds, and every page and status waits for an explanation.
type queryLanes struct{ previews, explanations *semaphore.Weighted }

func newQueryLanes() queryLanes {
	room := int64(max(runtime.GOMAXPROCS(0)/4, 1))
	return queryLanes{semaphore.NewWeighted(room), semaphore.NewWeighted(room)}
}

func (l queryLanes) of(query scheduler.Query) *semaphore.Weighted {
	if query.Put != nil || query.Job != nil || len(query.Drain) > 0 {
		return l.previews
	}
	return l.explanations
}

// ask answers on a snapshot, so that only taking it occupies the loop. A query whose caller goes while it waits is dropped.
func (l *leader) ask(ctx context.Context, query scheduler.Query) (response, error) {
	reply, lane := make(chan response, 1), l.queries.of(query)
	errand := func() {
		go func(snapshot *scheduler.Snapshot) {
			defer lane.Release(1)
			if ctx.Err() == nil {
				reply <- l.answer(snapshot, query)
			}
		}(l.core.Snapshot())
	}
	if lane.Acquire(ctx, 1) == nil {
		select {
		case l.errands <- errand:
		case <-l.term.Done():
			lane.Release(1)
		case <-ctx.Done():
			lane.Release(1)
		}
	}
	return l.awaitReply(ctx, reply)
}

// answer survives a panic, which can have spoiled only the snapshot.
func (r *Replica) answer(snapshot *scheduler.Snapshot, query scheduler.Query) (resp response) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.Error("answering a query failed", "cause", cause, "stack", string(debug.Stack()))
			resp = response{Refusal: &scheduler.Refusal{Kind: internalFault, Message: fmt.Sprintf("the leader failed to work this out; the log of %s says why", r.config.ID)}}
		}
	}()
	answer := snapshot.Answer(query)
	return response{Answer: answer, Refusal: answer.Refusal}
}
