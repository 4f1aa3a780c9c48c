package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
)

const (
	// eventSilence is three of the event stream's heartbeats.
	eventSilence = 3 * time.Second
	// endpointWait is short, because only an answer shows that a replica is neither frozen nor cut off from etcd.
	endpointWait = time.Second
	logSilence   = 10 * time.Second
	logPoll      = 250 * time.Millisecond
)

// stream is a response's body, which fails when it stays silent for too long.
type stream struct {
	body    io.ReadCloser
	cancel  context.CancelFunc
	silence time.Duration
	broken  bool
}

func (s *stream) Read(p []byte) (int, error) {
	watchdog := time.AfterFunc(s.silence, s.cancel)
	n, err := s.body.Read(p)
	if !watchdog.Stop() && err != nil {
		err = fmt.Errorf("the replica was silent for %v", s.silence)
	}
	s.broken = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

func (s *stream) Close() error {
	defer s.cancel()
	return s.body.Close()
}

func (c *Client) open(ctx context.Context, path string, silence time.Duration) (*response, error) {
	answer, err := c.do(ctx, request{method: http.MethodGet, path: path, streams: true})
	if err != nil {
		return nil, err
	}
	if answer.stream == nil {
		return nil, fmt.Errorf("the answer is not from Berth's API: HTTP %d", answer.status)
	}
	answer.stream.silence = silence
	return answer, nil
}

// passing reports whether something that is being followed should outlast this error.
func passing(err error) bool {
	return errors.Is(err, ErrUnavailable) || HasStatus(err, http.StatusTooManyRequests)
}

// Events lists the event log, oldest first.
func (c *Client) Events(ctx context.Context, query v1.EventQuery) (v1.List[v1.Event], error) {
	return get[v1.List[v1.Event]](ctx, c, withQuery(route("event-log"), query))
}

// FollowEvents calls visit with each event, once and in order, until the context ends or visit fails.
// Once it has begun, it outlasts any outage.
func (c *Client) FollowEvents(ctx context.Context, query v1.EventQuery, visit func(v1.Event) error) error {
	query.Limit = 0
	for begun := false; ; {
		answer, err := c.open(ctx, withQuery(route("events"), query), eventSilence)
		if err == nil {
			begun = true
			err = readEvents(answer.stream, &query.After, visit)
			answer.stream.Close()
			if err != nil {
				return err
			}
			if ctx.Err() == nil {
				c.replicas.failed(answer.replica)
			}
		} else if !begun || !passing(err) {
			return err
		}
		if err := pause.For(ctx, 5*retryAfter); err != nil {
			return err
		}
	}
}

// readEvents keeps cursor at the last whole message. The end of the stream, however it comes, is no error.
func readEvents(from io.Reader, cursor *string, visit func(v1.Event) error) error {
	lines := bufio.NewReader(from)
	var id, data []byte
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil //nolint:nilerr // the caller resumes from the cursor
		}
		switch field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); string(field) {
		case "id":
			id = value
		case "data":
			data = value
		case "":
			if data != nil {
				var event v1.Event
				if err := json.Unmarshal(data, &event); err != nil {
					return fmt.Errorf("read an event: %w", err)
				}
				if err := visit(event); err != nil {
					return err
				}
			}
			if id != nil {
				*cursor = string(id)
			}
			id, data = nil, nil
		}
	}
}

// Endpoints lists the ready tasks of one service, or of all if job is empty.
func (c *Client) Endpoints(ctx context.Context, job string) (v1.Endpoints, error) {
	return get[v1.Endpoints](ctx, c, withQuery(route("endpoints"), v1.EndpointQuery{Job: job}))
}

// Targets lists the endpoints as Prometheus's service discovery does.
func (c *Client) Targets(ctx context.Context, query v1.TargetQuery) ([]v1.TargetGroup, error) {
	return get[[]v1.TargetGroup](ctx, c, withQuery(route("prometheus", "targets"), query))
}

// WatchEndpoints calls visit with the whole list, at once and after each change, until the context ends or
// visit fails. It never goes back to an older list. Once it has begun, it outlasts any outage.
func (c *Client) WatchEndpoints(ctx context.Context, job string, visit func(v1.Endpoints) error) error {
	list, err := c.Endpoints(ctx, job)
	for err == nil {
		if err = visit(list); err == nil {
			list, err = c.nextEndpoints(ctx, v1.EndpointQuery{Job: job, Tag: list.Tag, Wait: endpointWait.String()})
		}
	}
	return err
}

func (c *Client) nextEndpoints(ctx context.Context, query v1.EndpointQuery) (v1.Endpoints, error) {
	poll := request{method: http.MethodGet, path: withQuery(route("endpoints"), query), holds: endpointWait}
	for {
		answer, err := c.do(ctx, poll)
		if passing(err) {
			if err := pause.For(ctx, hedgeAfter); err != nil {
				return v1.Endpoints{}, err
			}
		} else if err != nil || answer.status != http.StatusNotModified {
			return decode[v1.Endpoints](answer, err)
		}
	}
}

// Logs copies a task's output, each byte once, whichever replicas it takes. With Follow it returns when the task has ended.
func (c *Client) Logs(ctx context.Context, task string, query v1.LogQuery, to io.Writer) error {
	// Polling, unlike a quiet stream, tells a task that prints nothing from a frozen replica.
	follow := query.Follow
	query.Follow = false
	for {
		answer, err := c.open(ctx, withQuery(route("tasks", task, "logs"), query), logSilence)
		if follow && HasStatus(err, http.StatusTooEarly) {
			if err := pause.For(ctx, logPoll); err != nil {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		start, _ := strconv.ParseInt(answer.header.Get(v1.LogOffsetHeader), 10, 64)
		copied, err := io.Copy(to, answer.stream)
		answer.stream.Close()
		query.Offset, query.Tail = start+copied, 0
		switch {
		case answer.stream.broken:
			c.replicas.failed(answer.replica)
		case err != nil || !follow || answer.header.Get(v1.LogCompleteHeader) == "true":
			return err
		}
		if err := pause.For(ctx, logPoll); err != nil {
			return err
		}
	}
}
