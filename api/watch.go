package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	maxEndpointWait = 5 * time.Minute
	// settle is the least time between two looks at a changing state, so that a busy cluster's watchers cost little.
	settle = 5 * time.Millisecond
)

type followInput struct {
	v1.EventQuery
	LastEventID string `header:"Last-Event-ID" doc:"The id of the last event received, from any replica. It overrides after."`
}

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

// followEvents reads anew for each heartbeat, so that a replica which has lost etcd ends the stream instead of looking idle.
func (s *server) followEvents(ctx context.Context, in *followInput) (*huma.StreamResponse, error) {
	query := in.EventQuery
	query.After = cmp.Or(in.LastEventID, query.After)
	return s.stream(ctx, "text/event-stream", func(ctx context.Context, w http.ResponseWriter) error {
		for {
			v, err := s.read(ctx)
			if err != nil {
				return err
			}
			list, resume, err := v.Events(query)
			if err == nil {
				err = writeEvents(w, list.Items, query.After, resume)
			}
			if err == nil && list.Next == "" {
				err = s.awaitChange(ctx, v.State, lastEvent, heartbeat)
			}
			if err != nil {
				return err
			}
			query.After = resume
		}
	}), nil
}

func lastEvent(s *state.State) uint64 {
	_, last := s.EventRange()
	return last
}

// writeEvents takes a client from one cursor to the next. A message without data moves its cursor past
// what was filtered out, and a comment is the heartbeat.
func writeEvents(w io.Writer, events []v1.Event, cursor, resume string) error {
	var text bytes.Buffer
	for _, event := range events {
		data, err := json.Marshal(event)
		if err != nil {
			return err
		}
		cursor = strconv.FormatUint(event.Seq, 10)
		fmt.Fprintf(&text, "id: %s\ndata: %s\n\n", cursor, data)
	}
	if cursor != resume {
		fmt.Fprintf(&text, "id: %s\n\n", resume)
	} else if len(events) == 0 {
		text.WriteString(":alive\n\n")
	}
	_, err := text.WriteTo(w)
	return err
}

func (s *server) endpoints(ctx context.Context, q *v1.EndpointQuery) (*writtenReply, error) {
	if q.Tag == "" && q.Wait != "" {
		return nil, badInput("wait needs tag: the tag of the list that you have")
	}
	v, err := s.read(ctx)
	if err == nil && q.Tag != "" {
		v, err = s.awaitEndpoints(ctx, v, q)
	}
	if err != nil {
		return nil, err
	}
	tag := v.EndpointTag(q.Job)
	if q.Tag == tag {
		return &writtenReply{quoteTag(tag), func(ctx huma.Context) { ctx.SetStatus(http.StatusNotModified) }}, nil
	}
	write, err := v.Endpoints(*q, tag)
	return written(write, tag), err
}

func (s *server) targets(ctx context.Context, q *v1.TargetQuery) (*writtenReply, error) {
	v, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	write, err := v.Targets(*q)
	return written(write, ""), err
}

// writtenReply is a JSON response that is sent while it is encoded.
type writtenReply struct {
	ETag string `header:"ETag"`
	Body func(huma.Context)
}

func written(write view.Writer, tag string) *writtenReply {
	return &writtenReply{quoteTag(tag), func(ctx huma.Context) {
		ctx.SetHeader("Content-Type", "application/json")
		ctx.SetStatus(http.StatusOK)
		_ = write(ctx.BodyWriter()) // it fails only when the client has gone
	}}
}

// awaitEndpoints returns a view whose list has another tag, or the latest when the wait is over.
// Every look is a full read, so a client that changes replicas never sees an older list than it has.
func (s *server) awaitEndpoints(ctx context.Context, v view.View, q *v1.EndpointQuery) (view.View, error) {
	wait, err := parseWait("wait", cmp.Or(q.Wait, "30s"))
	if err != nil || wait > maxEndpointWait {
		return v, cmp.Or(err, badInput("wait: %s is above the limit of %v", q.Wait, maxEndpointWait))
	}
	if q.Job != "" {
		if err := v.Token.RequireJob(q.Job); err != nil {
			return v, err
		}
	}
	ctx, release, err := s.hold(ctx)
	if err != nil {
		return v, err
	}
	defer release()
	for end := time.Now().Add(wait); err == nil && time.Now().Before(end) && v.EndpointTag(q.Job) == q.Tag; {
		if err = s.awaitChange(ctx, v.State, (*state.State).EndpointChanges, min(heartbeat, time.Until(end))); err == nil {
			v, err = s.read(ctx)
		}
	}
	return v, err
}
