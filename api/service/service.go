// Package service holds what a request to Berth means, whatever protocol brought it: who may make it, what the
// operator's policy allows, and that a write which is sent again takes effect once.
//
// A front end, such as /v1 or the dashboard, turns a secret into a Caller and calls its methods. Each method checks
// the caller's rights and its own input, so no front end can leave a check out. Errors have a failure.Kind.
package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// How long a request waits for the backend before it fails as unavailable.
const (
	readPatience  = 5 * time.Second
	writePatience = 20 * time.Second
)

// Config configures a Service. Only Tokens is required.
type Config struct {
	Tokens *auth.Tokens
	// Policy is checked for every spec that is stored or rolled back to.
	Policy job.Policy
	// HostSuffix may be left out of host names.
	HostSuffix string
	Version    string
	Logs       Logs
	// CheckSecret says why this replica could not give a secret to a task, or returns nil. Dry runs call it.
	CheckSecret func(name string) error
	Logger      hclog.Logger
	// MaxStreams is how many event streams, logs, backups and waiting endpoint requests one token may have open. Default 1000.
	MaxStreams int
}

// Service serves requests on one replica. It is safe for concurrent use.
type Service struct {
	Config
	backend backend.Backend
	streams streamCounts
}

// New returns the service of a replica.
func New(replica backend.Backend, config Config) *Service {
	if config.Tokens == nil {
		panic("service: Config.Tokens is required")
	}
	config.MaxStreams = cmp.Or(config.MaxStreams, 1000)
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	return &Service{Config: config, backend: replica}
}

// Leader returns the leader's advertised URL, or "" if there is none. It answers from memory.
func (s *Service) Leader() (url string, self bool) { return s.backend.Leader() }

// Ready returns nil on a leader, and on a standby that is caught up.
func (s *Service) Ready() error {
	if err := s.backend.Ready(); err != nil {
		return failure.Unavailable.Errorf("%v", err)
	}
	return nil
}

// Replicas describes the replicas, etcd and Mesos. It answers promptly even when they cannot be reached.
func (s *Service) Replicas(ctx context.Context) backend.Status { return s.backend.Status(ctx) }

// Mirror returns the whole state as this replica last saw it. It is for the replica's own use, such as its metrics.
func (s *Service) Mirror() *state.State {
	stored, _ := s.backend.Watch()
	return stored
}

// Read returns the caller's view of every write that was acknowledged before now.
func (c Caller) Read(ctx context.Context) (view.View, error) {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	stored, err := c.service.backend.Read(ctx)
	v := c.view(stored)
	v.Leader = c.service.backend
	return v, classify(err)
}

// ReadOrLast is Read for what must answer without etcd. If etcd cannot be read within a second,
// it returns what this replica last saw, with the cause.
func (c Caller) ReadOrLast(ctx context.Context) (v view.View, stale error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if v, stale = c.Read(ctx); stale != nil {
		v = c.view(c.service.Mirror())
	}
	return v, stale
}

// view returns the caller's view of a state, which asks the leader nothing.
func (c Caller) view(stored *state.State) view.View {
	return view.View{State: stored, Token: c.token, HostSuffix: c.service.HostSuffix}
}

var refusalKinds = map[scheduler.RefusalKind]failure.Kind{
	scheduler.NotFound: failure.NotFound,
	scheduler.BadInput: failure.BadInput,
	scheduler.Conflict: failure.Conflict,
	scheduler.Stale:    failure.Stale,
	scheduler.Full:     failure.Full,
}

// classify gives an error of the backend its kind. It accepts nil.
func classify(err error) error {
	if refusal, ok := errors.AsType[*scheduler.Refusal](err); ok {
		return refusalKinds[refusal.Kind].Errorf("%s", refusal.Message)
	}
	switch {
	case errors.Is(err, backend.ErrUnavailable), errors.Is(err, context.Canceled):
		return failure.Unavailable.Errorf("%v", err)
	case errors.Is(err, context.DeadlineExceeded):
		return failure.Unavailable.Errorf("etcd or the leader did not answer in time: %v", err)
	}
	return err
}
