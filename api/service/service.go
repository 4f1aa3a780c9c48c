// Package service holds what a request to Berth means, whatever protocol brought it: who may make it, what the
// operator's policy allows, and that a write which is sent again takes effect once.
//
// A front end, such as /v1 or the dashboard, turns a secret into a Caller and calls its methods. Each method checks
// the caller's rights, its limits and its own input, so no front end can leave a check out. Errors have a failure.Kind.
package service

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/internal/base/share"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/mesos"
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
	// Limits default to limit.Defaults for the cores that this process may use.
	Limits limit.Config
}

// Service serves requests on one replica. It is safe for concurrent use.
type Service struct {
	Config
	backend backend.Backend
	limiter *limit.Limiter

	endpointWatchers, eventWatchers *watchers
	answers                         share.Values[scheduler.Answer]
	statuses                        share.Values[backend.Status]
	logs                            share.Values[mesos.LogChunk]
}

// New returns the service of a replica.
func New(replica backend.Backend, config Config) *Service {
	if config.Tokens == nil {
		panic("service: Config.Tokens is required")
	}
	config.Limits = cmp.Or(config.Limits, limit.Defaults(runtime.GOMAXPROCS(0)))
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	s := &Service{Config: config, backend: replica, limiter: limit.New(config.Limits)}
	s.endpointWatchers, s.eventWatchers = newWatchers(s, view.EditionOf), newWatchers(s, view.EventEdition)
	return s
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
// Those who ask at the same time, and know of the same leader, share one round of questions.
func (s *Service) Replicas(ctx context.Context) backend.Status {
	leader, _ := s.backend.Leader()
	status, _ := s.statuses.Get(ctx, leader, func() (backend.Status, error) { return s.backend.Status(ctx), nil })
	return status
}

// Mirror returns the whole state as this replica last saw it. It is for the replica's own use, such as its metrics.
func (s *Service) Mirror() *state.State {
	stored, _ := s.backend.Watch()
	return stored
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
