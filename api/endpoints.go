package api

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"iter"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/goccy/go-json"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

func endpoints(ctx context.Context, c caller, q *v1.EndpointQuery) (*writtenReply, error) {
	ctx, cancel := untilShutdown(ctx)
	defer cancel()
	v, err := c.AwaitEndpoints(ctx, *q)
	if err != nil {
		return nil, err
	}
	tag := v.EndpointTag(q.Job)
	if q.Tag == tag {
		return &writtenReply{quoteTag(tag), func(ctx huma.Context) { ctx.SetStatus(http.StatusNotModified) }}, nil
	}
	items, next, err := v.Endpoints(*q)
	return listReply(v1.Endpoints{Items: []v1.Endpoint{}, Next: next, Tag: tag}, items, tag), err
}

func targets(ctx context.Context, c caller, q *v1.TargetQuery) (*writtenReply, error) {
	v, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := v.Targets(*q)
	return listReply([]v1.TargetGroup{}, groups, ""), err
}

// writtenReply is a JSON response that is sent while it is encoded.
type writtenReply struct {
	ETag string `header:"ETag"`
	Body func(huma.Context)
}

func listReply[T any](envelope any, items iter.Seq[T], tag string) *writtenReply {
	return &writtenReply{quoteTag(tag), func(ctx huma.Context) {
		ctx.SetHeader("Content-Type", "application/json")
		ctx.SetStatus(http.StatusOK)
		_ = encodeList(ctx.BodyWriter(), envelope, items) // it fails only when the client has gone
	}}
}

// encodeList writes an envelope with the items in its first list, which must be empty. It holds one item at a time,
// because the endpoints have no pages and each repeats its job's labels. encoding/json takes three times as long for them.
func encodeList[T any](w io.Writer, envelope any, items iter.Seq[T]) error {
	empty, err := json.Marshal(envelope)
	if err != nil {
		return err
	}
	inside := bytes.IndexByte(empty, '[') + 1
	out := bufio.NewWriterSize(w, 64<<10) // it keeps its first error, and returns it from every later call
	encoder, separator := json.NewEncoder(out), ""
	_, _ = out.Write(empty[:inside])
	for item := range items {
		_, _ = out.WriteString(separator)
		if err := encoder.Encode(item); err != nil {
			return err
		}
		separator = ","
	}
	_, _ = out.Write(append(empty[inside:], '\n'))
	return out.Flush()
}
