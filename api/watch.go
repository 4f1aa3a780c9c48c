package api

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

func (s *server) watchRoutes() {
	handleRead(s, "list-events", "/v1/event-log", "List events, oldest first", func(_ context.Context, v view.View, q *v1.EventQuery) (v1.List[v1.Event], error) {
		list, _, err := v.Events(*q)
		return list, err
	})
	handle(s, route{id: "follow-events", pattern: "GET /v1/events", needs: service.Read, summary: "Follow events; the data of each is an Event", produces: "text/event-stream"}, s.followEvents)
	op := handle(s, route{id: "list-endpoints", pattern: "GET /v1/endpoints", needs: service.Read, summary: "List the ready tasks of services, or wait for a change", shared: true}, s.endpoints)
	describeAnswer[v1.Endpoints](s.huma.OpenAPI(), op)
	op.Responses["304"] = &huma.Response{Description: "The list still has this tag."}
	op = handle(s, route{id: "list-targets", pattern: "GET /v1/prometheus/targets", needs: service.Read, summary: "List the endpoints for Prometheus's HTTP service discovery", shared: true}, s.targets)
	describeAnswer[[]v1.TargetGroup](s.huma.OpenAPI(), op)
}
