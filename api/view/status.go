package view

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/api/backend"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Status returns the cluster at a glance, given what the replicas say of themselves.
func (v View) Status(ctx context.Context, control backend.Status, now time.Time) v1.Status {
	r := v.report(ctx, control, now, true)
	status := v1.Status{
		Leader: control.Leader, Self: control.Self, FrameworkID: v.State.Control().FrameworkID, HostSuffix: v.HostSuffix, Etcd: v1.Etcd(control.Etcd),
		Replicas: convert(control.Replicas, func(r backend.Replica) v1.Replica {
			return v1.Replica{ID: r.ID, URL: r.URL, PID: r.PID, Version: r.Version, Leader: r.ID == control.Leader, CaughtUp: r.CaughtUp, Lag: r.Lag, Down: r.Down}
		}),
		Mesos: v1.Mesos{
			Connected: control.Mesos.Connected, Master: control.Mesos.Master, FrameworkName: control.Mesos.FrameworkName,
			Offers: r.overview.Offers, Suppressed: r.overview.Suppressed, Reconciling: r.overview.Unanswered,
		},
		Problems: convert(r.Control.Problems, func(p backend.Problem) string { return p.Detail }),
		Jobs:     r.Jobs, Tasks: r.Tasks, Agents: r.Agents, Racks: r.Racks, Total: r.Total, Used: r.Used,
		Brake: v.brake(r.overview.OnResume),
	}
	status.Attention, status.AttentionTotal = firstListed(r.Attention), len(r.Attention)
	status.Strays, status.StraysTotal = firstListed(r.strays), len(r.strays)
	status.Damaged, status.DamagedTotal = firstListed(r.Damaged), len(r.Damaged)
	return status
}

// Report is the one account of the cluster from which the status and the metrics are both made.
type Report struct {
	Census
	View    View
	Control backend.Status
	// Attention is the whole list, most urgent first.
	Attention []v1.Attention
	Damaged   []v1.Damaged

	overview scheduler.Overview
	strays   []v1.Stray
}

// Report lists the same items as Status, but spares the leader the work of putting their causes into words.
func (v View) Report(ctx context.Context, control backend.Status, now time.Time) Report {
	return v.report(ctx, control, now, false)
}

func (v View) report(ctx context.Context, control backend.Status, now time.Time, explained bool) Report {
	if control.Leader == "" {
		v = v.Quiet()
	}
	r := Report{Census: v.census(), View: v, Control: control}
	var drains drainSet
	for _, i := range r.Drains {
		target := i.Target
		if target.Scope == state.MaintenanceScope {
			target = hostTarget(target.Name)
		}
		drains.add(target, v.drain(target, i))
	}
	answer, heard := v.ask(ctx, scheduler.Query{Blocked: drains.targets, Overview: true, Brief: !explained})
	if !heard && v.Leader != nil {
		r.Control = r.Control.With(v1.ReplicaProblem, "the leader did not answer in time, so strays, blocked drains and the reasons for waiting are missing")
	} else if answer.Overview != nil {
		r.overview = *answer.Overview
	}
	v.fillBlockers(drains, answer)
	if r.strays, r.Damaged = v.oddities(r.overview.Strays); len(r.Damaged) > 0 {
		detail := fmt.Sprintf("%s cannot be decoded, such as %q: %s", wording.Count(len(r.Damaged), "stored record"), r.Damaged[0].Key, r.Damaged[0].Cause)
		r.Control.Problems = append(slices.Clip(r.Control.Problems), backend.Problem{Kind: v1.RecordsDamaged, Detail: detail})
	}

	list := attentionList{View: v, now: state.At(now)}
	list.addControlPlane(r.Control)
	list.addMachines(r.Census, drains)
	list.addVolumes()
	list.addJobs(r.overview.Waiting, r.strays)
	if r.Attention = list.sorted(); explained {
		if !heard {
			v = v.Quiet()
		}
		v.explainAttention(ctx, r.Attention[:min(len(r.Attention), v1.MaxListed)])
	}
	return r
}

func firstListed[T any](items []T) []T {
	return append([]T{}, items[:min(len(items), v1.MaxListed)]...)
}

func (v View) brake(held []scheduler.Held) *v1.Brake {
	b := v.State.Control().Brake
	if b == nil {
		return nil
	}
	own := slices.Collect(where(slices.Values(held), func(h scheduler.Held) bool { return v.Token.Covers(h.Job) }))
	onResume := convert(own, func(h scheduler.Held) v1.Held { return v1.Held{Job: h.Job, Launch: h.Launch, Kill: h.Kill} })
	if b.Is(state.Restored) {
		onResume = v.withDoubts(onResume)
	}
	return &v1.Brake{Cause: string(b.Cause), Actor: b.Actor, Reason: b.Reason, Since: instant(b.Since), OnResume: onResume}
}

// oddities lists what Berth cannot account for. What names no job is shown only to a token without a prefix.
func (v View) oddities(unknown []protocol.TaskRef) (strays []v1.Stray, damaged []v1.Damaged) {
	for _, ref := range unknown {
		task, _ := state.CutMember(ref.Task)
		if id, _ := state.ParseTaskID(task); v.Token.Covers(id.Job.Name) {
			strays = append(strays, v1.Stray(ref))
		}
	}
	if v.Token.Prefix == "" {
		for key, cause := range v.State.Damaged() {
			damaged = append(damaged, v1.Damaged{Key: key, Cause: cause})
		}
	}
	return strays, damaged
}
