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

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

type followInput struct {
	v1.EventQuery
	LastEventID string `header:"Last-Event-ID" maxLength:"20" doc:"The id of the last event received, from any replica. It overrides after."`
}

// encodedEvents is one page of a stream.
type encodedEvents struct {
	text   []byte
	resume string
	more   bool
}

func (s *server) followEvents(ctx context.Context, c caller, in *followInput) (*huma.StreamResponse, error) {
	query := in.EventQuery
	query.After = cmp.Or(in.LastEventID, query.After)
	return s.stream(ctx, "text/event-stream", func(ctx context.Context, w http.ResponseWriter) error {
		to := c.Paced(ctx, w)
		return c.FollowEvents(ctx, query, func(v view.View, q v1.EventQuery) (string, bool, error) { return s.sendEvents(ctx, c, to, v, q) })
	}), nil
}

// sendEvents takes a client from its cursor to the next. A message without data moves its cursor past
// what was filtered out, and a comment is the heartbeat.
func (s *server) sendEvents(ctx context.Context, c caller, to io.Writer, v view.View, q v1.EventQuery) (resume string, more bool, err error) {
	if resume, news := v.SkipEvents(q); !news {
		idle := ":alive\n\n"
		if resume != q.After {
			idle = "id: " + resume + "\n\n"
		}
		_, err := io.WriteString(to, idle)
		return resume, false, err
	}
	if _, err := c.Open(ctx, v.State); err != nil {
		return "", false, err
	}
	// Streams that keep up have the same cursor.
	key := fmt.Sprintf("%s %q %#v", view.EventEdition(v.State), v.Token.Prefix, q)
	page, err := s.events.Get(context.WithoutCancel(ctx), key, func() (encodedEvents, error) { return encodeEvents(v, q) })
	if err == nil {
		err = c.AnswerShared(ctx, len(page.text))
	}
	if err == nil {
		_, err = to.Write(page.text)
	}
	return page.resume, page.more, err
}

func encodeEvents(v view.View, q v1.EventQuery) (encodedEvents, error) {
	list, resume, err := v.Events(q)
	if err != nil {
		return encodedEvents{}, err
	}
	var text bytes.Buffer
	cursor := q.After
	for _, event := range list.Items {
		data, err := json.Marshal(event)
		if err != nil {
			return encodedEvents{}, err
		}
		cursor = strconv.FormatUint(event.Seq, 10)
		fmt.Fprintf(&text, "id: %s\ndata: %s\n\n", cursor, data)
	}
	if cursor != resume {
		fmt.Fprintf(&text, "id: %s\n\n", resume)
	}
	return encodedEvents{text.Bytes(), resume, list.Next != ""}, nil
}
