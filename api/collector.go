package api

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	scrapePatience = 5 * time.Second
	// One scrape has the series of this many jobs, and of as many items of attention, so that it stays within a few megabytes.
	maxSubjects = 10_000
)

// clusterCollector reads the cluster's gauges at each scrape, from this replica's mirror. It needs neither etcd nor the leader.
type clusterCollector struct{ service *service.Service }

// Describe sends nothing, which makes the collector unchecked.
func (clusterCollector) Describe(chan<- *prometheus.Desc) {}

func (c clusterCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	g, report := gauges(out), c.service.Report(ctx)
	g.replicas(report.Control, c.service.Ready() == nil)
	g.attention(report.Attention)
	g.work(report)
	g.jobs(report)
	g.machines(report.View.State, report.Census)
	by(g, "volumes", "Persistent volumes by state.", "state", report.View.VolumeCounts())
	g.schedules(report.View.State)
	g.store(report)
}

type gauges chan<- prometheus.Metric

func (g gauges) one(name, help string, value float64) {
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc("berth_"+name, help, nil, nil), prometheus.GaugeValue, value)
}

func by[N int | float64](g gauges, name, help, label string, values map[string]N) {
	desc := prometheus.NewDesc("berth_"+name, help, []string{label}, nil)
	for key, value := range values {
		g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), key)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (g gauges) replicas(status backend.Status, ready bool) {
	var standbys, lag float64
	for _, r := range status.Replicas {
		standbys += truth(r.CaughtUp && r.ID != status.Leader)
		if r.ID == status.Self {
			lag = float64(r.Lag)
		}
	}
	g.one("leader", "1 if this replica leads.", truth(status.Leader != "" && status.Leader == status.Self))
	g.one("ready", "1 if this replica leads or is a standby that is caught up.", truth(ready))
	g.one("standbys", "Standbys that are caught up.", standbys)
	g.one("lag_commits", "Commits that this replica is behind the leader.", lag)
	g.one("problems", "Problems that the status lists.", float64(len(status.Problems)))
	g.one("mesos_connected", "1 if the leader is subscribed to Mesos.", truth(status.Mesos.Connected))
	g.one("etcd_members", "Members of etcd.", float64(status.Etcd.Members))
	g.one("etcd_healthy_members", "Members of etcd that answer.", float64(status.Etcd.Healthy))
	g.one("etcd_quorum", "1 if etcd has a quorum.", truth(status.Etcd.Quorum))
	g.one("etcd_size_bytes", "Size of etcd's database.", float64(status.Etcd.SizeBytes))
	g.one("etcd_quota_bytes", "The size at which etcd refuses writes.", float64(status.Etcd.QuotaBytes))
}

func (g gauges) work(c view.Report) {
	j, t := c.Jobs, c.Tasks
	by(g, "jobs", "Jobs by state.", "state", map[string]int{
		"pending": j.Pending, "running": j.Running, "finished": j.Finished, "failed": j.Failed, "stopped": j.Stopped, "suspended": j.Suspended,
	})
	by(g, "tasks", "Stored tasks by state.", "state", map[string]int{
		"pending": t.Pending, "launching": t.Launching, "running": t.Running, "killing": t.Killing, "unreachable": t.Unreachable,
		"finished": t.Finished, "failed": t.Failed, "killed": t.Killed, "lost": t.Lost, "retried": t.Retried,
	})
	g.one("tasks_unhealthy", "Running tasks that fail their health check.", float64(t.Unhealthy))
	g.one("tasks_unheard", "Running tasks whose agents a new master has not heard from.", float64(t.Unheard))
	listed := countKinds(c.Attention)
	g.one("jobs_below_budget", "Services with fewer healthy instances than their budget allows.", float64(listed[v1.BelowBudget]))
	g.one("jobs_waiting", "Jobs with pending tasks.", float64(c.JobsWaiting))
	g.one("jobs_set_aside", "Jobs that are left as they are, because planning them failed.", float64(listed[v1.JobSetAside]))
	g.one("deploys_canary", "Deploys whose canaries wait to be promoted.", float64(c.Canaries))
	g.one("deploys_failed", "Deploys that failed and are paused or rolling back.", float64(listed[v1.DeployFailed]))
}

func countKinds(items []v1.Attention) map[v1.AttentionKind]int {
	counts := map[v1.AttentionKind]int{}
	for _, item := range items {
		counts[item.Kind]++
	}
	return counts
}

// The label is not "job", which Prometheus keeps for the scrape's own.
const jobLabel = "berth_job"

func (g gauges) attention(items []v1.Attention) {
	desc := prometheus.NewDesc("berth_attention", "1 for each item that the status lists as needing attention.", []string{"kind", "severity", "subject", jobLabel}, nil)
	sent := map[[2]string]bool{}
	for _, item := range items[:min(len(items), maxSubjects)] {
		// A replica can have two problems of one kind, and a rack's name may not be UTF-8.
		if key := [2]string{string(item.Kind), strings.ToValidUTF8(item.Subject(), "?")}; !sent[key] {
			sent[key] = true
			g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, 1, key[0], string(item.Severity), key[1], item.Job)
		}
	}
	g.one("attention_items", "Items that need attention, with any that have no series of their own.", float64(len(items)))
}

func (g gauges) jobs(report view.Report) {
	series := func(name, help string, of prometheus.ValueType) func(view.JobFigures, float64) {
		desc := prometheus.NewDesc("berth_job_"+name, help, []string{jobLabel, "kind"}, nil)
		return func(j view.JobFigures, value float64) {
			g <- prometheus.MustNewConstMetric(desc, of, value, j.Name, string(j.Kind))
		}
	}
	wanted := series("instances_wanted", "Instances that a service should have, hosts in service for a system job, or instances that the active run of a job has.", prometheus.GaugeValue)
	healthy := series("instances_healthy", "Tasks that run and pass their health check, if they have one.", prometheus.GaugeValue)
	restarts := series("restarts_total", "Attempts that followed a failure or a loss.", prometheus.CounterValue)
	lastRun := series("last_run_timestamp_seconds", "When a run last finished, failed or was replaced by the next.", prometheus.GaugeValue)
	result := series("last_run_success", "1 if that run finished, and otherwise 0.", prometheus.GaugeValue)
	lastSuccess := series("last_success_timestamp_seconds", "When a run last finished, or 0 if none has.", prometheus.GaugeValue)
	nextRun := series("next_run_timestamp_seconds", "The first scheduled time that has not been dealt with.", prometheus.GaugeValue)
	sent := 0
	for j := range report.View.JobFigures() {
		wanted(j, float64(j.Wanted))
		healthy(j, float64(j.Healthy))
		restarts(j, float64(j.Restarts))
		if j.Kind.Finishes() {
			lastSuccess(j, j.SucceededAt.Since(0).Seconds())
		}
		if j.Last != nil {
			lastRun(j, j.Last.EndedAt.Since(0).Seconds())
			result(j, truth(j.Last.State == state.RunFinished))
		}
		if j.NextRun != state.Never {
			nextRun(j, j.NextRun.Since(0).Seconds())
		}
		if sent++; sent == maxSubjects {
			break
		}
	}
	g.one("jobs_without_series", "Jobs beyond the most that one scrape describes.", float64(report.Jobs.Total-sent))
}

func (g gauges) machines(s *state.State, c view.Census) {
	states := func(m v1.MachineCounts) map[string]int {
		return map[string]int{
			"active": m.Active, "frozen": m.Frozen, "decommissioning": m.Decommissioning, "decommissioned": m.Decommissioned,
			"deactivated": m.Deactivated, "unheard": m.Unheard, "dead": m.Dead,
		}
	}
	amounts := func(r v1.Resources) map[string]float64 {
		return map[string]float64{"cpus": r.CPUs, "mem": r.Mem, "disk": r.Disk, "gpus": r.GPUs}
	}
	by(g, "agents", "Agents by state.", "state", states(c.Agents))
	by(g, "racks", "Racks by state.", "state", states(c.Racks))
	by(g, "resources_capacity", "What is used, and the free room on the agents that take tasks; mem and disk in MiB.", "resource", amounts(c.Total))
	by(g, "resources_used", "What Berth's tasks and reservations hold on live agents; mem and disk in MiB.", "resource", amounts(c.Used))

	drains, remaining := map[string]int{"moving": 0, "failed": 0}, 0
	for _, intent := range c.Drains {
		if remaining += int(s.UsageOf(intent.Target).Tasks); intent.Failed() {
			drains["failed"]++
		} else {
			drains["moving"]++
		}
	}
	by(g, "drains", "Decommissions with tasks left.", "state", drains)
	g.one("drain_remaining_tasks", "Tasks left, summed over the decommissions.", float64(remaining))
}

func (g gauges) schedules(s *state.State) {
	now := state.At(time.Now())
	earliest, missed := now, state.Time(0)
	for j := range s.Jobs("") {
		earliest = min(earliest, view.NextTick(s, j))
	}
	for e := range s.Events(0) {
		if e.Type == "schedule.missed" || e.Type == "run.skipped" {
			missed = e.At
		}
	}
	g.one("schedule_overdue_seconds", "Age of the oldest scheduled time that has not been dealt with.", now.Since(earliest).Seconds())
	g.one("schedule_last_missed_timestamp_seconds", "When a scheduled time last went without a run, as far as the event log goes back; or 0.", missed.Since(0).Seconds())
}

func (g gauges) store(report view.Report) {
	brake := map[string]float64{}
	for _, cause := range []state.BrakeCause{state.ManualPause, state.Restored, state.MassLoss} {
		brake[string(cause)] = truth(report.View.State.Control().Brake.Is(cause))
	}
	by(g, "brake", "1 while the brake is on for this cause.", "cause", brake)
	g.one("damaged_records", "Stored records that cannot be decoded.", float64(len(report.Damaged)))
}
