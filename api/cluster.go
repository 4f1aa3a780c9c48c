package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berth-scheduler/berth/api/auth"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// statusPatience is how long a status waits for etcd before it shows what this replica last saw.
const statusPatience = time.Second

type noteInput struct{ Body *v1.Note }

func (s *server) clusterRoutes() {
	handle(s, route{id: "get-status", pattern: "GET /v1/status", access: readers, summary: "Show the cluster at a glance"}, func(ctx context.Context, _ *struct{}) (*reply[v1.Status], error) {
		token := callerOf(ctx).token
		status := Describe(ctx, s.backend, token, s.HostSuffix)
		if err := s.Tokens.Problem(); err != nil && token.RequireCluster(auth.Admin) == nil {
			status.Problems = append(status.Problems, "The earlier tokens stay in force, because of "+err.Error()+".")
		}
		return answer(status, nil)
	})
	handle(s, route{id: "get-identity", pattern: "GET /v1/identity", access: readers, summary: "Show the caller's token"}, func(ctx context.Context, _ *struct{}) (*reply[v1.Identity], error) {
		token := callerOf(ctx).token
		return answer(v1.Identity{Name: token.Name, Role: token.Role.String(), Prefix: token.Prefix}, nil)
	})
	handle(s, route{id: "pause", pattern: "POST /v1/pause", access: operators, summary: "Hold all launches and kills"}, s.setBrake(true))
	handle(s, route{id: "resume", pattern: "POST /v1/resume", access: operators, summary: "Release the brake, whatever pulled it"}, s.setBrake(false))
	handle(s, route{id: "resign", pattern: "POST /v1/leader/resign", access: admins, summary: "Have the leader hand over"}, s.depose(s.backend.Resign))
	handle(s, route{id: "crash", pattern: "POST /v1/leader/crash", access: admins, summary: "Have the leader's process exit at once, for a drill"}, s.depose(s.backend.Crash))
	handle(s, route{id: "backup", pattern: "GET /v1/backup", access: admins, summary: "Download the store as it is at one revision", produces: "application/gzip"}, s.backup)
}

// Describe returns the status that a token is shown. It answers without etcd and without a leader.
func Describe(ctx context.Context, backend Backend, token auth.Token, hostSuffix string) v1.Status {
	replicas := make(chan Status, 1)
	go func() { replicas <- backend.Status(ctx) }()
	limited, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	stored, err := backend.Read(limited)
	status := (<-replicas).wire()
	if err != nil {
		stored, _ = backend.Watch()
		status.Problems = append(status.Problems, "The counts may be out of date, because etcd could not be read: "+err.Error()+".")
	}
	v := view.View{State: stored, Token: token, HostSuffix: hostSuffix}
	if status.Leader != "" && err == nil {
		v.Leader = backend
	}
	v.AddStatus(ctx, &status)
	return status
}

func (s Status) wire() v1.Status {
	status := v1.Status{
		Leader: s.Leader, Self: s.Self, Replicas: make([]v1.Replica, len(s.Replicas)), Etcd: v1.Etcd(s.Etcd),
		Mesos:    v1.Mesos{Connected: s.Mesos.Connected, Master: s.Mesos.Master, FrameworkName: s.Mesos.FrameworkName},
		Problems: append([]string{}, s.Problems...),
	}
	for i, r := range s.Replicas {
		status.Replicas[i] = v1.Replica{ID: r.ID, URL: r.URL, PID: r.PID, Version: r.Version, Leader: r.ID == s.Leader, CaughtUp: r.CaughtUp, Lag: r.Lag}
	}
	return status
}

func (s *server) setBrake(on bool) func(context.Context, *noteInput) (*reply[v1.Result], error) {
	return func(ctx context.Context, in *noteInput) (*reply[v1.Result], error) {
		return s.submitPlain(ctx, &scheduler.Command{Reason: orZero(in.Body).Reason, Brake: &scheduler.SetBrake{On: on}})
	}
}

func (s *server) depose(how func(ctx context.Context, actor string) error) func(context.Context, *struct{}) (*reply[v1.Handover], error) {
	return func(ctx context.Context, _ *struct{}) (*reply[v1.Handover], error) {
		ctx, cancel := context.WithTimeout(ctx, writePatience)
		defer cancel()
		handover := v1.Handover{Previous: s.backend.Status(ctx).Leader}
		if err := how(ctx, callerOf(ctx).token.Name); err != nil {
			return nil, err
		}
		if now := s.backend.Status(ctx).Leader; now != handover.Previous {
			handover.Leader = now
		}
		return answer(handover, nil)
	}
}

func (s *server) backup(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
	return s.stream(ctx, "application/gzip", func(ctx context.Context, w http.ResponseWriter) error {
		s.Logger.Info("sending a backup", "actor", callerOf(ctx).token.Name)
		return s.backend.Backup(ctx, w)
	}), nil
}
