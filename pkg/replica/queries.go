package replica

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// queryLanes bounds the queries that are being answered, each of which holds a core and a copy of what it touches.
// They belong to the process, because an answer can outlast its term. Previews have a lane of their own, since one
// can take seconds, and every page and status waits for an explanation.
type queryLanes struct{ previews, explanations *semaphore.Weighted }

func newQueryLanes(cores int) queryLanes {
	room := int64(max(cores/4, 1))
	return queryLanes{semaphore.NewWeighted(room), semaphore.NewWeighted(room)}
}

func isPreview(query scheduler.Query) bool {
	return query.Put != nil || query.Job != nil || len(query.Drain) > 0
}

func (l queryLanes) of(query scheduler.Query) *semaphore.Weighted {
	if isPreview(query) {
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
				answer := snapshot.Answer(query)
				reply <- response{Answer: answer, Refusal: answer.Refusal}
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
