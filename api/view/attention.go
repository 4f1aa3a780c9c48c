package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/api/backend"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// attentionList works out what needs an operator's eye. Nothing else does, so the status, the overview, the metrics and
// the alerts cannot differ. An item follows from what is so now, and goes by itself with its cause.
type attentionList struct {
	View
	now   state.Time
	items []v1.Attention
}

func (l *attentionList) add(item v1.Attention) {
	item.Severity = item.Kind.Severity()
	l.items = append(l.items, item)
}

func (l *attentionList) sorted() []v1.Attention {
	urgency := map[v1.AttentionKind]int{}
	for i, kind := range v1.AttentionKinds() {
		urgency[kind] = i
	}
	slices.SortStableFunc(l.items, func(a, b v1.Attention) int { return urgency[a.Kind] - urgency[b.Kind] })
	return l.items
}

var problemAdvice = map[v1.AttentionKind]string{
	v1.NoLeader:          "check that a replica runs and reaches etcd; their logs say why none takes over",
	v1.EtcdUnavailable:   "check etcd with `etcdctl endpoint status --cluster`, and the replicas' way to it",
	v1.MesosDisconnected: "check that a Mesos master leads; `berth server --check` tests a replica's settings against it",
	v1.RecordsDamaged:    "delete the job that the record belongs to and submit it again, or restore a backup",
	v1.ReplicaProblem:    "read that replica's log; `berth server --check` tests its settings",
	v1.EtcdDegraded:      "check etcd's members with `etcdctl endpoint status --cluster`",
	v1.EtcdSpace:         "delete jobs that have ended, or raise etcd's --quota-backend-bytes",
}

var brakeDetails = map[state.BrakeCause]string{
	state.ManualPause: "Berth is paused: nothing is launched or killed until it is resumed",
	state.Restored:    "the store was restored: nothing is launched or killed until Berth is resumed",
	state.MassLoss:    "many agents vanished at once: their tasks are not replaced until they return or Berth is resumed",
}

func (l *attentionList) addControlPlane(s backend.Status) {
	for _, p := range s.Problems {
		next := problemAdvice[p.Kind]
		if p.Kind == v1.ReplicaDown {
			next = "start it again; if it is gone for good, run " + wording.Command("replica forget", p.Replica)
		}
		l.add(v1.Attention{Kind: p.Kind, Replica: p.Replica, Detail: p.Detail, Next: next})
	}
	lacks := func(kind v1.AttentionKind) bool {
		return !slices.ContainsFunc(s.Problems, func(p backend.Problem) bool { return p.Kind == kind })
	}
	// A leader reports its subscription a moment after losing it, and may itself be out of reach.
	if s.Leader != "" && !s.Mesos.Connected && lacks(v1.MesosDisconnected) {
		l.add(v1.Attention{Kind: v1.MesosDisconnected, Detail: "the leader is not known to be subscribed to Mesos", Next: problemAdvice[v1.MesosDisconnected]})
	}
	if s.Leader != "" && !slices.ContainsFunc(s.Replicas, func(r backend.Replica) bool { return r.ID != s.Leader && r.CaughtUp }) {
		l.add(v1.Attention{Kind: v1.NoStandby, Detail: "no standby is caught up, so nothing could take over from " + s.Leader, Next: "start another replica"})
	}
	if e := s.Etcd; e.Quorum && e.Healthy > 0 && e.Healthy < e.Members {
		l.add(v1.Attention{Kind: v1.EtcdDegraded, Detail: fmt.Sprintf("%d of etcd's %d members answer", e.Healthy, e.Members), Next: problemAdvice[v1.EtcdDegraded]})
	}
	if b := l.State.Control().Brake; b != nil {
		l.add(v1.Attention{Kind: v1.BrakeHeld, Detail: brakeDetails[b.Cause], Next: "`berth status` lists what resuming would launch and kill; then run `berth resume`"})
	}
}

// explainAttention completes the items of jobs with the leader's reason for their wait, and with the attempt that failed last.
func (v View) explainAttention(ctx context.Context, items []v1.Attention) {
	var query scheduler.Query
	waits := func(item *v1.Attention) bool {
		return slices.Contains([]v1.AttentionKind{v1.BelowBudget, v1.TasksUnreachable, v1.JobStalled, v1.WorkWaiting}, item.Kind)
	}
	for i := range items {
		if item := &items[i]; waits(item) && !slices.Contains(query.Waiting, item.Job) {
			query.Waiting = append(query.Waiting, item.Job)
		}
	}
	var answer scheduler.Answer
	if len(query.Waiting) > 0 {
		answer, _ = v.ask(ctx, query) // without it, an item still has its own words
	}
	for i := range items {
		item := &items[i]
		reasons := answer.Waiting[item.Job]
		if item.Kind == v1.TasksUnreachable {
			reasons = slices.DeleteFunc(slices.Clone(reasons), func(w placement.Waiting) bool { return w.Reason != placement.Unreachable })
		}
		switch {
		case !waits(item) || len(reasons) == 0:
		case item.Kind == v1.WorkWaiting || item.Kind == v1.TasksUnreachable:
			item.Detail = reasons[0].Detail
		default:
			item.Detail += "; " + reasons[0].Detail
		}
		failing := slices.Contains([]v1.AttentionKind{v1.DeployFailed, v1.LastRunFailed, v1.TasksRestarting}, item.Kind) ||
			waits(item) && slices.ContainsFunc(reasons, func(w placement.Waiting) bool { return w.Reason == placement.Backoff })
		if !failing {
			continue
		}
		j := v.State.Job(item.Job)
		t := v.lastFailure(j)
		if item.Kind == v1.DeployFailed {
			t = cmp.Or(v.deployFailure(j), t)
		}
		if t != nil {
			item.Task = t.ID.String()
			item.Next = wording.Command("logs --failed", item.Job) + " shows the attempt that failed; " + item.Next
		}
	}
}
