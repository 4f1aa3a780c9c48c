package service

import (
	"context"
	"io"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// Status returns the cluster at a glance. It answers without etcd and without a leader.
func (c Caller) Status(ctx context.Context) (v1.Status, error) {
	replicas := make(chan backend.Status, 1)
	go func() { replicas <- c.service.Replicas(ctx) }()
	stored, stale := c.Latest(ctx)
	status := c.describeReplicas(<-replicas)
	v, err := c.Open(ctx, stored)
	if err != nil {
		return v1.Status{}, err
	}
	if stale != nil {
		status.Problems = append(status.Problems, "The counts may be out of date, because etcd could not be read: "+stale.Error()+".")
	}
	if status.Leader == "" {
		v = v.Quiet()
	}
	v.AddStatus(ctx, &status)
	if err := c.service.Tokens.Problem(); err != nil && c.Require(Administer) == nil {
		status.Problems = append(status.Problems, "The earlier tokens stay in force, because of "+err.Error()+".")
	}
	return status, nil
}

func (c Caller) describeReplicas(s backend.Status) v1.Status {
	status := v1.Status{
		Leader: s.Leader, Self: s.Self, Replicas: make([]v1.Replica, len(s.Replicas)), Etcd: v1.Etcd(s.Etcd),
		Mesos:    v1.Mesos{Connected: s.Mesos.Connected, Master: s.Mesos.Master, FrameworkName: s.Mesos.FrameworkName},
		Problems: append([]string{}, s.Problems...),
	}
	if c.token.Prefix == "" {
		status.Problems = append(status.Problems, s.Damaged...)
	}
	for i, r := range s.Replicas {
		status.Replicas[i] = v1.Replica{ID: r.ID, URL: r.URL, PID: r.PID, Version: r.Version, Leader: r.ID == s.Leader, CaughtUp: r.CaughtUp, Lag: r.Lag}
	}
	return status
}

// SetBrake holds all launches and kills, or releases the brake, whatever pulled it.
func (c Caller) SetBrake(ctx context.Context, on bool, w Write) (v1.Result, error) {
	if err := c.admit(Operate, w); err != nil {
		return v1.Result{}, err
	}
	return c.submitPlain(ctx, w, scheduler.Command{Brake: &scheduler.SetBrake{On: on}})
}

// Resign has the leader hand over, and returns once another leads.
func (c Caller) Resign(ctx context.Context) (v1.Handover, error) {
	return c.depose(ctx, c.service.backend.Resign)
}

// Crash has the leader's process exit at once, for a drill.
func (c Caller) Crash(ctx context.Context) (v1.Handover, error) {
	return c.depose(ctx, c.service.backend.Crash)
}

func (c Caller) depose(ctx context.Context, how func(ctx context.Context, actor string) error) (v1.Handover, error) {
	if err := c.Require(Administer); err != nil {
		return v1.Handover{}, err
	}
	c.pause()
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	handover := v1.Handover{Previous: c.service.backend.Status(ctx).Leader}
	if err := how(ctx, c.token.Name); err != nil {
		return v1.Handover{}, classify(err)
	}
	if now := c.service.backend.Status(ctx).Leader; now != handover.Previous {
		handover.Leader = now
	}
	return handover, nil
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
