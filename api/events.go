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
)

type followInput struct {
	v1.EventQuery
	LastEventID string `header:"Last-Event-ID" doc:"The id of the last event received, from any replica. It overrides after."`
}

func (s *server) followEvents(ctx context.Context, c caller, in *followInput) (*huma.StreamResponse, error) {
	query := in.EventQuery
	query.After = cmp.Or(in.LastEventID, query.After)
	return s.stream(ctx, "text/event-stream", func(ctx context.Context, w http.ResponseWriter) error {
		cursor := query.After
		return c.FollowEvents(ctx, query, func(events []v1.Event, resume string) error {
			err := writeEvents(w, events, cursor, resume)
			cursor = resume
			return err
		})
	}), nil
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
