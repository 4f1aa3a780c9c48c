package view

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Census is what the stored state says of the cluster, without a word from the leader.
type Census struct {
	Jobs          v1.JobCounts
	Tasks         v1.Counts
	Agents, Racks v1.MachineCounts
	Total, Used   v1.Resources

	SetAside, BelowBudget, DeployFailed, Waiting []*state.Job
	// Drains are the decommissions that still have tasks to move.
	Drains []*state.Intent
}

// Census counts the token's jobs and tasks, and all machines.
func (v View) Census() Census {
	c := Census{Tasks: counts(v.State.TotalCounts()), Drains: v.drains()}
	for j := range v.jobsAfter("", "") {
		v.countJob(&c, j)
	}
	if v.Token.Prefix != "" {
		c.Tasks = v.ownTasks()
	}
	for t := range v.unheardTasks() {
		countUnheard(&c.Tasks, t)
	}
	var total, used resource.Amounts
	for _, id := range v.State.RackIDs() {
		rack := v.State.Rack(id)
		countMachine(&c.Racks, rack.State)
		total, used = total.Plus(rack.Total), used.Plus(rack.Usage.Total)
		for _, a := range rack.Agents {
			countMachine(&c.Agents, v.State.AgentState(a))
		}
	}
	c.Total, c.Used = resources(total), resources(used)
	return c
}

func (v View) countJob(c *Census, j *state.Job) {
	progress, tally := v.State.JobProgress(j)
	c.Jobs.Total++
	switch progress {
	case state.JobPending:
		c.Jobs.Pending++
	case state.JobRunning:
		c.Jobs.Running++
	case state.JobFinished:
		c.Jobs.Finished++
	case state.JobFailed:
		c.Jobs.Failed++
	case state.JobStopped:
		c.Jobs.Stopped++
	}
	if j.Idle() {
		c.SetAside = append(c.SetAside, j)
	}
	if tally.Healthy < j.Instances && int(tally.Healthy) < v.floor(j) {
		c.BelowBudget = append(c.BelowBudget, j)
	}
	if d := j.Deploy; d != nil && !j.Stopped && (d.State == state.DeployHeld || d.State == state.RollingBack) {
		c.DeployFailed = append(c.DeployFailed, j)
	}
	if tally.Pending > 0 {
		c.Waiting = append(c.Waiting, j)
	}
}

func (v View) ownTasks() (sum v1.Counts) {
	for j := range v.jobsAfter("", "") {
		addCounts(&sum, v.State.RunCounts(j.Key, 0))
		for r := range v.State.Runs(j.Key) {
			addCounts(&sum, v.State.RunCounts(j.Key, r.Number))
		}
	}
	return sum
}

// AddStatus fills in the parts of a status that come from the stored state and from the leader.
func (v View) AddStatus(ctx context.Context, status *v1.Status) {
	c := v.Census()
	status.FrameworkID, status.HostSuffix = v.State.Control().FrameworkID, v.HostSuffix
	status.Jobs, status.Tasks, status.Agents, status.Racks, status.Total, status.Used = c.Jobs, c.Tasks, c.Agents, c.Racks, c.Total, c.Used

	var drains drainSet
	for _, i := range c.Drains {
		target := i.Target
		if target.Scope == state.MaintenanceScope {
			target = hostTarget(target.Name)
		}
		drains.add(target, v.drain(target, i))
	}
	names := convert(firstListed(c.Waiting), func(j *state.Job) string { return j.Key.Name })
	answer, heard := v.ask(ctx, scheduler.Query{Waiting: names, Blocked: drains.targets, Overview: true})
	if !heard && v.Leader != nil {
		status.Problems = append(status.Problems, "The leader did not answer in time, so strays and the reasons for waiting are missing.")
	}
	v.fillBlockers(drains, answer)
	overview := answer.Overview
	if overview == nil {
		overview = &scheduler.Overview{}
	}
	status.Mesos.Offers, status.Mesos.Suppressed, status.Mesos.Reconciling = overview.Offers, overview.Suppressed, overview.Unanswered
	status.Brake = v.brake(overview.OnResume)

	attention := v.attention(c, drains, answer)
	status.Attention, status.AttentionTotal = firstListed(attention), len(attention)
	strays, damaged := v.oddities(overview.Strays)
	status.Strays, status.StraysTotal = firstListed(strays), len(strays)
	status.Damaged, status.DamagedTotal = firstListed(damaged), len(damaged)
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
		if id, _ := state.ParseTaskID(ref.Task); v.Token.Covers(id.Job.Name) {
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

var brakeDetails = map[state.BrakeCause]string{
	state.ManualPause: "Berth is paused: nothing is launched or killed until it is resumed",
	state.Restored:    "the store was restored: nothing is launched or killed until Berth is resumed",
	state.MassLoss:    "many agents vanished at once: their tasks are not replaced until they return or Berth is resumed",
}

// attention lists what needs an operator's eye, most urgent first.
func (v View) attention(c Census, drains drainSet, answer scheduler.Answer) (list []v1.Attention) {
	if b := v.State.Control().Brake; b != nil {
		list = append(list, v1.Attention{Kind: v1.BrakeHeld, Detail: brakeDetails[b.Cause]})
	}
	for _, j := range c.SetAside {
		list = append(list, v1.Attention{Kind: v1.JobSetAside, Job: j.Key.Name, Detail: j.DescribeSetAside()})
	}
	for _, j := range c.BelowBudget {
		detail := fmt.Sprintf("%d of %d instances are healthy, and the budget asks for %d", v.State.RunCounts(j.Key, 0).Healthy, j.Instances, v.floor(j))
		list = append(list, v1.Attention{Kind: v1.BelowBudget, Job: j.Key.Name, Detail: detail})
	}
	stalled := v.stalledSince(state.At(time.Now().Add(-pacePatience)))
	for i, d := range drains.drains {
		if item, needed := drainAttention(drains.targets[i], d, stalled); needed {
			list = append(list, item)
		}
	}
	for _, j := range c.DeployFailed {
		detail := fmt.Sprintf("the deploy of version %d failed and is %s: %s", j.Deploy.To, wording.Words(j.Deploy.State), j.Deploy.Message)
		if j.Deploy.State == state.DeployHeld {
			detail += "; " + wording.WayOn("berth", j.Key.Name, int(j.Deploy.From))
		}
		list = append(list, v1.Attention{Kind: v1.DeployFailed, Job: j.Key.Name, Detail: detail})
	}
	if c.Agents.Unheard > 0 {
		detail := fmt.Sprintf("the new Mesos master has not heard from %s, so the health of %s is not known", wording.Count(c.Agents.Unheard, "agent"), wording.Count(c.Tasks.Unheard, "task"))
		list = append(list, v1.Attention{Kind: v1.AgentsUnheard, Detail: detail})
	}
	for _, j := range c.Waiting {
		if j.Idle() {
			continue // it is listed above, for the same reason
		}
		item := v1.Attention{Kind: v1.WorkWaiting, Job: j.Key.Name, Detail: "tasks are waiting"}
		if reasons := answer.Waiting[j.Key.Name]; len(reasons) > 0 {
			item.Detail = reasons[0].Detail
		}
		list = append(list, item)
	}
	return list
}

// pacePatience is how long a job's budget may hold a drain up without a new task, before that needs an eye.
const pacePatience = time.Minute

// stalledSince tells real blockers from the jobs that are moving at their budgets' pace.
func (v View) stalledSince(since state.Time) func(v1.Blocker) bool {
	moving := map[string]bool{}
	return func(b v1.Blocker) bool {
		j := v.State.Job(b.Job)
		if j == nil || b.Reason != string(placement.Budget) {
			return true
		}
		if _, known := moving[b.Job]; !known {
			moving[b.Job] = false
			for t := range v.State.JobTasks(j.Key) {
				if t.LaunchedAt > since && !t.Recovery {
					moving[b.Job] = true
					break
				}
			}
		}
		return !moving[b.Job]
	}
}

func drainAttention(target state.Target, d *v1.Drain, stalled func(v1.Blocker) bool) (item v1.Attention, needed bool) {
	if item.Host = target.Name; target.Scope == state.RackScope {
		item.Host, item.Rack = "", target.Name
	}
	switch first := slices.IndexFunc(d.Blocked, stalled); {
	case d.Failed:
		item.Kind, item.Detail = v1.DrainFailed, fmt.Sprintf("the deadline passed; tasks left: %d", d.Remaining)
	case first >= 0:
		item.Kind, item.Detail = v1.DrainBlocked, fmt.Sprintf("tasks left: %d; %s: %s", d.Remaining, d.Blocked[first].Job, d.Blocked[first].Detail)
	}
	return item, item.Kind != ""
}
