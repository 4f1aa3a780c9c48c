package sim

import (
	"context"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/api/backend"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// stuckAfter is how long a job may wait before the status must name it. It is more than any clock is wrong by.
const stuckAfter = 7 * 24 * time.Hour

var standsFor = map[v1.AttentionKind][]placement.Reason{
	v1.DrainBlocked: {placement.Finishing, placement.Budget, placement.VolumePinned}, v1.DrainFailed: {placement.Budget},
	v1.StrayTasks: {placement.VolumePinned}, v1.MesosDisconnected: {placement.NoOffers}, v1.BrakeHeld: {placement.Paused},
}

// Ask implements view.Leader.
func (c *checkedCore) Ask(_ context.Context, query scheduler.Query) (scheduler.Answer, error) {
	return c.answer(query), nil
}

// attention returns the status's list as it would be if nothing happened for a while. The replicas and etcd count as sound.
func (l *leader) attention(after time.Duration) []v1.Attention {
	control := backend.Status{Leader: "leader", Replicas: []backend.Replica{{ID: "standby", CaughtUp: true}}}
	control.Mesos.Connected = l.core.answer(scheduler.Query{Overview: true, Brief: true}).Overview.Subscribed
	items := view.View{State: l.checker.state, Leader: l.core}.Report(context.Background(), control, l.core.steppedAt.Add(after)).Attention
	if l.planted.attention != nil {
		items = l.planted.attention(items)
	}
	return items
}

// checkAttention checks that the status names just the services that are below their budgets, and every job that is stuck.
func (l *leader) checkAttention() {
	stored, items := l.checker.state, l.attention(stuckAfter)
	var unlisted scheduler.Query
	for j := range stored.Jobs("") {
		name := j.Key.Name
		listed := slices.ContainsFunc(items, func(item v1.Attention) bool { return item.Job == name && item.Kind == v1.BelowBudget })
		if below := belowBudget(stored, j); below != listed {
			l.fail("P10", "%s is below its budget: %t; and the status says %t", name, below, listed)
		} else if below {
			l.coverage["services named as below their budgets"]++
		}
		if !slices.ContainsFunc(items, func(item v1.Attention) bool { return item.Job == name }) {
			unlisted.Waiting = append(unlisted.Waiting, name)
		}
	}
	// The item of a drain, or of what holds every job, stands for those that wait for it.
	excused := map[placement.Reason]bool{placement.Scheduled: true, placement.Canary: true, placement.StopsLast: true, placement.NoOffers: l.core.cold} // a cold start holds for a second
	for _, item := range items {
		for _, reason := range standsFor[item.Kind] {
			excused[reason] = true
		}
	}
	waiting := l.core.answer(unlisted).Waiting
	for _, name := range unlisted.Waiting {
		for _, why := range waiting[name] {
			if !excused[why.Reason] {
				l.fail("P10", "%s is stuck, and the status does not name it: %s", name, why.Detail)
			}
		}
	}
}

// belowBudget counts the records, and not the tallies that the status reads.
func belowBudget(stored *state.State, j *state.Job) bool {
	if j.Kind.Finishes() || j.Stopped {
		return false
	}
	spare, _ := stored.Spec(j).Budget.Resolve(int(j.Instances))
	for task := range stored.JobTasks(j.Key) {
		if task.Ready() && (!task.System || !task.Released) {
			spare++
		}
	}
	return spare < int(j.Instances)
}

// checkClear checks that, once the cluster has converged, the status lists only what convergence does not undo.
func (l *leader) checkClear() {
	lasting := []v1.AttentionKind{v1.LastRunFailed, v1.ScheduleMissed, v1.DrainFailed}
	if l.checker.restored {
		lasting = append(lasting, v1.StrayTasks)
	}
	if slices.ContainsFunc(l.master.agents, func(a *agent) bool { return a.retired }) {
		lasting = append(lasting, v1.AgentsLost, v1.RackLost)
	}
	for _, item := range l.attention(stuckAfter) {
		j := l.checker.state.Job(item.Job)
		if hostless := item.Kind == v1.WorkWaiting && j.Kind == job.System && j.Instances == 0; !hostless && !slices.Contains(lasting, item.Kind) {
			l.fail("P10", "all is well again, and the status still lists %+v", item)
		}
	}
}
