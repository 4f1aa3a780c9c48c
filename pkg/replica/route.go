package replica

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

const retryPause = 25 * time.Millisecond

var (
	errNoLeader   = errors.New("no replica leads")
	errNotLeading = errors.New("this replica does not lead")
)

// request is something that only the leader can do. One of its fields is set. Each is safe to repeat.
type request struct {
	Command *scheduler.Command `json:"command,omitempty"`
	Query   *scheduler.Query   `json:"query,omitempty"`
	Order   *order             `json:"order,omitempty"`
}

// order tells the leader of one term to resign, or to crash.
type order struct {
	Token string `json:"token"`
	backend.Deposition
}

type response struct {
	Outcome state.Outcome `json:"outcome,omitzero"`
	// Commit is the number of a commit that holds the command.
	Commit  uint64             `json:"commit,omitempty"`
	Answer  scheduler.Answer   `json:"answer,omitzero"`
	Refusal *scheduler.Refusal `json:"refusal,omitempty"`
	// Repeated marks an order that an earlier leader has followed.
	Repeated bool `json:"repeated,omitempty"`
}

// leadership holds the running leader of this replica, if there is one.
type leadership struct{ atomic.Pointer[office] }

type office struct {
	leader   *leader
	replaced chan struct{}
}

func (l *leadership) set(holder *leader) {
	if old := l.Swap(&office{holder, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// toLeader has whoever leads serve the request, and holds it through an election.
func (r *Replica) toLeader(ctx context.Context, req request) (response, error) {
	for {
		known, changed := r.election.Leader()
		resp, err := r.tryLeader(ctx, known, req)
		switch {
		case err == nil && resp.Refusal != nil:
			return resp, resp.Refusal
		case err == nil:
			return resp, nil
		case r.space.Load().Full:
			return resp, store.ErrNoSpace
		}
		select {
		case <-changed:
		case <-time.After(r.etcd.Scaled(retryPause)):
		case <-ctx.Done():
			return resp, err
		}
	}
}

// tryLeader gives up as soon as another term begins: a frozen leader would never answer.
func (r *Replica) tryLeader(ctx context.Context, known election.Leader, req request) (resp response, err error) {
	switch known.Instance {
	case "":
		return resp, errNoLeader
	case r.election.Self().Instance:
		return r.serveIfLeading(ctx, req)
	}
	if refusal := refuseForOlderLeader(known, req); refusal != nil {
		return response{Refusal: refusal}, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		r.awaitLeader(ctx, func(now election.Leader) bool { return now.Token != known.Token })
		cancel()
	}()
	return resp, r.callPeer(ctx, known.Replica, leaderPath, req, &resp)
}

// awaitLeader reports whether the leader key came to be as wanted before ctx ended.
func (r *Replica) awaitLeader(ctx context.Context, wanted func(election.Leader) bool) bool {
	for {
		known, changed := r.election.Leader()
		if wanted(known) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// serveIfLeading allows a moment for a replica that has just won to start leading.
func (r *Replica) serveIfLeading(ctx context.Context, req request) (response, error) {
	current := r.leading.Load()
	if current.leader == nil {
		select {
		case <-current.replaced:
			current = r.leading.Load()
		case <-time.After(r.etcd.Scaled(retryPause)):
		}
	}
	if current.leader == nil {
		return response{}, errNotLeading
	}
	return current.leader.serve(ctx, req)
}

func (l *leader) serve(ctx context.Context, req request) (response, error) {
	switch {
	case req.Command != nil:
		req.Command.Prepare()
		return l.awaitReply(ctx, l.inbox.submit(req.Command))
	case req.Query != nil:
		return l.ask(ctx, *req.Query)
	case req.Order != nil:
		return l.stepAside(ctx, req.Order)
	}
	return response{Refusal: &scheduler.Refusal{Kind: scheduler.BadInput, Message: "the leader does not know this request; is it an older version?"}}, nil
}

func (l *leader) awaitReply(ctx context.Context, reply <-chan response) (response, error) {
	select {
	case resp := <-reply:
		return resp, nil
	case <-l.term.Done():
		return response{}, errNotLeading
	case <-ctx.Done():
		return response{}, errors.New("the leader did not answer in time")
	}
}
