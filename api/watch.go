package api

import (
	"context"
	"time"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/state"
)

// settle is the least time between two looks at a changing state, so that a busy cluster's watchers cost little.
const settle = 5 * time.Millisecond

func (s *server) watchRoutes() {
	handleRead(s, "list-events", "/v1/event-log", "List events, oldest first", func(_ context.Context, v view.View, q *v1.EventQuery) (v1.List[v1.Event], error) {
		list, _, err := v.Events(*q)
		return list, err
	})
	handle(s, route{id: "follow-events", pattern: "GET /v1/events", access: readers, summary: "Follow events; the data of each is an Event", produces: "text/event-stream"}, s.followEvents)
	op := handle(s, route{id: "list-endpoints", pattern: "GET /v1/endpoints", access: readers, summary: "List the ready tasks of services, or wait for a change"}, s.endpoints)
	describeAnswer[v1.Endpoints](s.huma.OpenAPI(), op)
	op.Responses["304"] = &huma.Response{Description: "The list still has this tag."}
	op = handle(s, route{id: "list-targets", pattern: "GET /v1/prometheus/targets", access: readers, summary: "List the endpoints for Prometheus's HTTP service discovery"}, s.targets)
	describeAnswer[[]v1.TargetGroup](s.huma.OpenAPI(), op)
}

// awaitChange returns when a mark of the state has moved from its value in seen, or after the wait.
func (s *server) awaitChange(ctx context.Context, seen *state.State, mark func(*state.State) uint64, wait time.Duration) error {
	timeout := time.After(wait)
	for {
		if err := sleep(ctx, settle); err != nil {
			return err
		}
		latest, changed := s.backend.Watch()
		if mark(latest) != mark(seen) {
			return s.recheck(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-timeout:
			return s.recheck(ctx)
		}
	}
}
