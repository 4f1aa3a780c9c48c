package service

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// Status returns the cluster at a glance. It answers without etcd and without a leader.
func (c Caller) Status(ctx context.Context) (v1.Status, error) {
	replicas := make(chan backend.Status, 1)
	go func() { replicas <- c.service.Replicas(ctx) }()
	stored, stale := c.Latest(ctx)
	control := <-replicas
	v, err := c.Open(ctx, stored)
	if err != nil {
		return v1.Status{}, err
	}
	if stale != nil {
		control = control.With(v1.EtcdUnavailable, "the counts may be out of date, because etcd could not be read: "+stale.Error())
	}
	if err := c.service.Tokens.Problem(); err != nil {
		detail := "the earlier tokens stay in force, because the tokens file cannot be used"
		if c.Require(Administer) == nil {
			detail += ": " + err.Error()
		}
		control = control.With(v1.ReplicaProblem, detail)
	}
	return v.Status(ctx, control, time.Now()), nil
}

// Report returns what the metrics show, from this replica's mirror. It answers without etcd and without a leader.
func (s *Service) Report(ctx context.Context) view.Report {
	control := s.Replicas(ctx)
	if s.Tokens.Problem() != nil {
		control = control.With(v1.ReplicaProblem, "the tokens file cannot be used")
	}
	return view.View{State: s.Mirror(), Token: auth.Token{Role: auth.Read}, Leader: s.backend}.Report(ctx, control, time.Now())
}

// SetBrake holds all launches and kills, or releases the brake, whatever pulled it. ifMatch may be empty, or a scheduler.BrakeTag.
func (c Caller) SetBrake(ctx context.Context, on bool, ifMatch string, w Write) (v1.Result, error) {
	if err := cmp.Or(c.admit(Operate, w), checkNames("If-Match", ifMatch)); err != nil {
		return v1.Result{}, err
	}
	return c.submitPlain(ctx, w, scheduler.Command{Brake: &scheduler.SetBrake{On: on, IfMatch: ifMatch}})
}

// Resign has the leader hand over, and returns once another leads.
func (c Caller) Resign(ctx context.Context, w Write) (v1.Handover, error) {
	return c.depose(ctx, w, false)
}

// Crash has the leader's process exit at once, for a drill.
func (c Caller) Crash(ctx context.Context, w Write) (v1.Handover, error) {
	return c.depose(ctx, w, true)
}

func (c Caller) depose(ctx context.Context, w Write, crash bool) (handover v1.Handover, err error) {
	signed, err := c.sign(w, scheduler.Command{Depose: &scheduler.Depose{Crash: crash}})
	if err = cmp.Or(c.admit(Administer, w), err); err != nil {
		return handover, err
	}
	c.pause()
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	previous, leader, err := c.service.backend.Depose(ctx, backend.Deposition{ID: signed.ID, Actor: signed.Actor, Reason: signed.Reason, Crash: crash})
	if err != nil {
		return v1.Handover{}, classify(err)
	}
	if handover.Previous = previous; leader != previous {
		handover.Leader = leader
	}
	return handover, nil
}

// ForgetReplica ends the listing of a replica that is down, and is not to return.
func (c Caller) ForgetReplica(ctx context.Context, id string, w Write) (v1.Result, error) {
	if err := cmp.Or(c.admit(Operate, w), checkNames("replica", id)); err != nil {
		return v1.Result{}, err
	}
	if err := c.service.backend.ForgetReplica(ctx, id); err != nil {
		return v1.Result{}, classify(err)
	}
	c.service.Logger.Info("a replica is forgotten", "replica", id, "actor", c.token.Name, "reason", w.Reason)
	return v1.Result{Changed: true}, nil
}

// Backup writes the store as it is at one revision.
func (c Caller) Backup(ctx context.Context, to io.Writer) error {
	if err := c.Require(Administer); err != nil {
		return err
	}
	if err := c.request.Enter(ctx, limit.Backup); err != nil {
		return err
	}
	defer c.request.Leave(limit.Backup)
	c.service.Logger.Info("sending a backup", "actor", c.token.Name)
	return classify(c.service.backend.Backup(ctx, to))
}

// BeginScrape waits for the turn to gather the metrics, which lasts until Done.
func (c Caller) BeginScrape(ctx context.Context) error {
	if err := c.Require(Monitor); err != nil {
		return err
	}
	return c.request.Enter(ctx, limit.Scrape)
}
