package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/goccy/go-json"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/job"
)

func (s *server) endpoints(ctx context.Context, c caller, q *v1.EndpointQuery) (*sharedReply, error) {
	waiting, cancel := untilShutdown(ctx)
	defer cancel()
	v, tag, err := c.AwaitEndpoints(waiting, *q)
	if err != nil {
		return nil, err
	}
	if q.Tag != "" && tag == q.Tag {
		return &sharedReply{quoteTag(q.Tag), func(ctx huma.Context) { ctx.SetStatus(http.StatusNotModified) }}, nil
	}
	services, err := v.SelectServices(*q)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("endpoints %s %d %q %t", services, q.Limit, q.After, q.OmitLabels)
	return s.sharedList(ctx, c, v, key, func() (*encodedList, error) { return encodeEndpoints(v, services, *q, tag) })
}

// encodeEndpoints works the tag out unless it is given.
func encodeEndpoints(v view.View, services view.Services, q v1.EndpointQuery, tag string) (*encodedList, error) {
	items, next, err := v.Endpoints(services, q.After, q.Limit)
	if err != nil {
		return nil, err
	}
	if tag == "" {
		tag = new(view.EndpointTags).Of(v.State, services)
	}
	return encodeList(v1.Endpoints{Items: []v1.Endpoint{}, Next: next, Tag: tag}, tag, items, "}", func(stage *job.Stage) ([]byte, error) {
		if q.OmitLabels || len(stage.Labels) == 0 {
			return []byte("}"), nil
		}
		labels, err := json.Marshal(stage.Labels)
		return fmt.Appendf(nil, `,"labels":%s}`, labels), err
	})
}

func (s *server) targets(ctx context.Context, c caller, q *v1.TargetQuery) (*sharedReply, error) {
	v, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	services, err := v.SelectServices(v1.EndpointQuery{Job: q.Job})
	if err != nil {
		return nil, err
	}
	return s.sharedList(ctx, c, v, fmt.Sprintf("targets %s %q", services, q.Port), func() (*encodedList, error) {
		return encodeList([]v1.TargetGroup{}, "", v.Targets(services, q.Port), "}}", func(stage *job.Stage) ([]byte, error) {
			if len(stage.Labels) == 0 {
				return []byte("}}"), nil
			}
			labels, err := json.Marshal(view.TargetLabels(stage))
			if err != nil {
				return nil, err
			}
			return fmt.Appendf(nil, ",%s}", labels[1:]), nil
		})
	})
}

// sharedReply is a response whose body is encoded already.
type sharedReply struct {
	ETag string `header:"ETag"`
	Body func(huma.Context)
}

// sharedList encodes a list once for all who ask for the same key in the same edition of the state, whatever their tokens.
func (s *server) sharedList(ctx context.Context, c caller, v view.View, key string, encode func() (*encodedList, error)) (*sharedReply, error) {
	// Encoding never stops early, so the list is whole even if this caller leaves.
	list, err := s.lists.Get(context.WithoutCancel(ctx), view.EditionOf(v.State).String()+" "+key, encode)
	if err == nil {
		err = c.AnswerShared(ctx, list.memory)
	}
	if err != nil {
		return nil, err
	}
	return &sharedReply{quoteTag(list.tag), func(hctx huma.Context) {
		hctx.SetHeader("Content-Type", "application/json")
		hctx.SetHeader("Content-Length", fmt.Sprint(list.length))
		hctx.SetStatus(http.StatusOK)
		to := c.Paced(ctx, hctx.BodyWriter())
		for _, part := range list.parts {
			if _, err := to.Write(part); err != nil {
				return // the client has gone
			}
		}
	}}, nil
}
