package api

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// sign gives a command its actor and ID. With an idempotency key the ID stands for the token, the key and the
// command together, so that a key which is used again for something else, or by someone else, swallows nothing.
func sign(ctx context.Context, command *scheduler.Command) error {
	c := callerOf(ctx)
	command.Actor = c.token.Name
	if c.key == "" {
		command.ID = uuid.NewString()
		return nil
	}
	command.ID = c.key
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode(command); err != nil {
		return err
	}
	command.ID = base64.RawURLEncoding.EncodeToString(sum.Sum(nil)[:18])
	return nil
}

// submit has a command committed, and returns a view that holds it.
func (s *server) submit(ctx context.Context, command *scheduler.Command) (state.Outcome, view.View, error) {
	if command.ID == "" {
		if err := sign(ctx, command); err != nil {
			return state.Outcome{}, view.View{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	outcome, stored, err := s.backend.Submit(ctx, command)
	return outcome, s.view(ctx, stored), err
}

func (s *server) submitPlain(ctx context.Context, command *scheduler.Command) (*reply[v1.Result], error) {
	outcome, _, err := s.submit(ctx, command)
	return answer(v1.Result{Changed: outcome.Changed}, err)
}

// preview asks the leader what a command would do.
func (s *server) preview(ctx context.Context, query scheduler.Query) (scheduler.Answer, view.View, error) {
	v, err := s.read(ctx)
	if err != nil {
		return scheduler.Answer{}, v, err
	}
	v.Leader = nil
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	result, err := s.backend.Ask(ctx, query)
	return result, v, err
}

// orZero reads an optional body.
func orZero[T any](body *T) T {
	if body == nil {
		body = new(T)
	}
	return *body
}

// parseTag reads If-Match. Proxies that compress make tags weak, and people leave the quotes out.
func parseTag(header string) (string, error) {
	tag := strings.Trim(strings.TrimPrefix(strings.TrimSpace(header), "W/"), `"`)
	if header != "" && (tag == "" || strings.Contains(tag, ",")) {
		return "", badInput("If-Match takes one ETag, or *")
	}
	return tag, nil
}

func quoteTag(tag string) string {
	if tag == "" {
		return ""
	}
	return `"` + tag + `"`
}
