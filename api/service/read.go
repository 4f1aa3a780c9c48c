package service

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/berth-scheduler/berth/api/limit"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Read returns the caller's view of every write that was acknowledged before now. It also takes the caller's turn
// to build an answer, which lasts until Answer or Done, or until the caller waits for something else.
func (c Caller) Read(ctx context.Context) (view.View, error) {
	stored, err := c.read(ctx)
	if err != nil {
		return view.View{}, err
	}
	return c.Open(ctx, stored)
}

// Latest is the first half of Read, for what must answer without etcd. If etcd cannot be read within a second,
// it returns what this replica last saw, with the cause.
func (c Caller) Latest(ctx context.Context) (stored *state.State, stale error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if stored, stale = c.read(ctx); stale != nil {
		stored = c.service.Mirror()
	}
	return stored, stale
}

// Open is the second half of Read: it takes the turn, and returns the caller's view of a state.
func (c Caller) Open(ctx context.Context, stored *state.State) (view.View, error) {
	v := c.view(stored)
	v.Leader = explainer{c, ctx, stored}
	return v, c.request.Enter(ctx, limit.Read)
}

func (c Caller) read(ctx context.Context) (*state.State, error) {
	c.pause()
	return c.service.read(ctx)
}

func (s *Service) read(ctx context.Context) (*state.State, error) {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	stored, err := s.backend.Read(ctx)
	return stored, classify(err)
}

// pause ends the caller's turn to build an answer. Whatever waits for etcd, the leader or an agent calls it first.
func (c Caller) pause() { c.request.Leave(limit.Read) }

// view returns the caller's view of a state, which asks the leader nothing.
func (c Caller) view(stored *state.State) view.View {
	return view.View{State: stored, Token: c.token, HostSuffix: c.service.HostSuffix}
}

// explainer asks the leader on behalf of a view.
type explainer struct {
	Caller
	whole  context.Context // the request's, which outlasts the question's
	stored *state.State
}

// Ask lends the caller's turn to others while the leader answers. The token's requests that have read the same state
// share an answer, which is therefore no older than what they read.
func (e explainer) Ask(ctx context.Context, query scheduler.Query) (scheduler.Answer, error) {
	question, err := json.Marshal(query)
	if err == nil {
		err = e.request.Enter(ctx, limit.Asking)
	}
	if err != nil {
		return scheduler.Answer{}, err
	}
	defer e.request.Leave(limit.Asking)
	e.pause()
	defer e.request.Return(e.whole, limit.Read)
	return e.service.answers.Get(ctx, fmt.Sprintf("%q %p %s", e.token.Name, e.stored, question), func() (scheduler.Answer, error) {
		if err := e.request.Enter(ctx, limit.Explain); err != nil {
			return scheduler.Answer{}, err
		}
		defer e.request.Leave(limit.Explain)
		return e.service.backend.Ask(ctx, query)
	})
}

// Answer ends the caller's turns, and makes room for an encoded answer for as long as the client takes to read it.
// It refuses only the answer to a request that changed nothing.
func (c Caller) Answer(size int) error {
	c.endTurns()
	if err := c.request.Hold(size); err != nil && !c.request.In(limit.Write) {
		return err
	}
	return nil
}

// AnswerShared is Answer for bytes that many requests share.
func (c Caller) AnswerShared(ctx context.Context, size int) error {
	c.endTurns()
	return c.request.HoldShared(ctx, size)
}

func (c Caller) endTurns() { c.request.Leave(limit.Parse, limit.Large, limit.Preview, limit.Read) }

// Paced returns a writer for the caller's answer, which keeps to the token's share of what this replica sends.
func (c Caller) Paced(ctx context.Context, to io.Writer) io.Writer { return c.request.Paced(ctx, to) }
