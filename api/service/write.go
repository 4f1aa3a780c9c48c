package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// The limits of a Write.
const (
	MaxKeyLength    = 256
	maxReasonLength = 1000
)

// Write is what every request to change something may carry.
type Write struct {
	// Key makes the same request, sent again with the same token, take effect once.
	Key string
	// Reason is kept in the event log.
	Reason string
}

// admit refuses a write that the caller may not make, or that is past a limit.
func (c Caller) admit(p Permission, w Write) error {
	switch err := c.Require(p); {
	case err != nil:
		return err
	case len(w.Key) > MaxKeyLength:
		return failure.BadInput.Errorf("the idempotency key is longer than %d characters", MaxKeyLength)
	case utf8.RuneCountInString(w.Reason) > maxReasonLength:
		return failure.BadInput.Errorf("the reason is longer than %d characters", maxReasonLength)
	}
	return nil
}

// sign gives a command its actor, reason and ID. With an idempotency key the ID stands for the token, the key and the
// command together, so that a key which is used again for something else, or by someone else, swallows nothing.
func (c Caller) sign(w Write, command scheduler.Command) (*scheduler.Command, error) {
	command.ID, command.Actor, command.Reason = w.Key, c.token.Name, w.Reason
	if w.Key == "" {
		command.ID = uuid.NewString()
		return &command, nil
	}
	sum := sha256.New()
	err := json.NewEncoder(sum).Encode(command)
	command.ID = base64.RawURLEncoding.EncodeToString(sum.Sum(nil)[:18])
	return &command, err
}

// submit has a command committed, and returns a view that holds it.
func (c Caller) submit(ctx context.Context, w Write, command scheduler.Command) (state.Outcome, view.View, error) {
	signed, err := c.sign(w, command)
	if err != nil {
		return state.Outcome{}, view.View{}, err
	}
	return c.submitSigned(ctx, signed)
}

func (c Caller) submitSigned(ctx context.Context, command *scheduler.Command) (state.Outcome, view.View, error) {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	outcome, stored, err := c.service.backend.Submit(ctx, command)
	return outcome, c.view(stored), classify(err)
}

// submitPlain is submit for a write that has nothing else to show.
func (c Caller) submitPlain(ctx context.Context, w Write, command scheduler.Command) (v1.Result, error) {
	outcome, _, err := c.submit(ctx, w, command)
	return v1.Result{Changed: outcome.Changed, Note: outcome.Note}, err
}

// preview asks the leader what a command would do, and returns a view in which to describe that.
func (c Caller) preview(ctx context.Context, query scheduler.Query) (scheduler.Answer, view.View, error) {
	v, err := c.Read(ctx)
	if err != nil {
		return scheduler.Answer{}, v, err
	}
	answer, err := c.ask(ctx, query)
	return answer, v.Quiet(), err
}

func (c Caller) ask(ctx context.Context, query scheduler.Query) (scheduler.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	answer, err := c.service.backend.Ask(ctx, query)
	return answer, classify(err)
}

// KillTask kills one task. A service replaces it; batch work does not.
func (c Caller) KillTask(ctx context.Context, task string, w Write) (v1.Result, error) {
	id, err := c.view(nil).TaskID(task)
	if err = cmp.Or(c.admit(Deploy, w), err); err != nil {
		return v1.Result{}, err
	}
	return c.submitPlain(ctx, w, scheduler.Command{Kill: &scheduler.KillTask{ID: id.String()}})
}
