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
	"github.com/berth-scheduler/berth/pkg/state"
)

type followInput struct {
	v1.EventQuery
	LastEventID string `header:"Last-Event-ID" doc:"The id of the last event received, from any replica. It overrides after."`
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
