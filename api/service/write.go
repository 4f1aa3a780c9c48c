package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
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
	return cmp.Or(c.Require(p), w.check())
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
	c.pause()
	if err := c.request.Enter(ctx, limit.Write); err != nil {
		return state.Outcome{}, view.View{}, err
	}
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
	stored, err := c.read(ctx)
	if err != nil {
		return scheduler.Answer{}, view.View{}, err
	}
	answer, err := c.ask(ctx, query)
	return answer, c.view(stored), err
}

// ask has the leader rehearse a command. The turn lasts until Answer, so it covers describing the result too.
func (c Caller) ask(ctx context.Context, query scheduler.Query) (scheduler.Answer, error) {
	if err := c.request.Enter(ctx, limit.Preview); err != nil {
		return scheduler.Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	answer, err := c.service.backend.Ask(ctx, query)
	return answer, classify(err)
}

// KillTask kills one task. A service replaces it; batch work does not.
func (c Caller) KillTask(ctx context.Context, task string, w Write) (v1.Result, error) {
	id, err := c.view(nil).TaskID(task)
	if err = cmp.Or(c.admit(Deploy, w), checkNames("task", task), err); err != nil {
		return v1.Result{}, err
	}
	// A sidecar stands for its task, unless it is a stray, which is known by its own ID.
	if c.service.Mirror().Task(id) != nil {
		task = id.String()
	}
	return c.submitPlain(ctx, w, scheduler.Command{Kill: &scheduler.KillTask{ID: task}})
}
