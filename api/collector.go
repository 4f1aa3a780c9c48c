package api

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/state"
)

const scrapePatience = 5 * time.Second

// clusterCollector reads the cluster's gauges at each scrape, from this replica's mirror. It needs neither etcd nor the leader.
type clusterCollector struct{ service *service.Service }

// Describe sends nothing, which makes the collector unchecked.
func (clusterCollector) Describe(chan<- *prometheus.Desc) {}

func (c clusterCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	g := gauges(out)
	g.replicas(c.service.Replicas(ctx), c.service.Ready() == nil)

	stored := c.service.Mirror()
	census := view.View{State: stored, Token: auth.Token{Role: auth.Read}}.Census()
	g.work(census)
	g.machines(stored, census)
	g.schedules(stored)
	g.store(stored)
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
	g.one("problems", "Problems that the status lists.", float64(len(status.Problems)+len(status.Damaged)))
	g.one("mesos_connected", "1 if the leader is subscribed to Mesos.", truth(status.Mesos.Connected))
	g.one("etcd_members", "Members of etcd.", float64(status.Etcd.Members))
	g.one("etcd_healthy_members", "Members of etcd that answer.", float64(status.Etcd.Healthy))
	g.one("etcd_quorum", "1 if etcd has a quorum.", truth(status.Etcd.Quorum))
	g.one("etcd_size_bytes", "Size of etcd's database.", float64(status.Etcd.SizeBytes))
	g.one("etcd_quota_bytes", "The size at which etcd refuses writes.", float64(status.Etcd.QuotaBytes))
}

func (g gauges) work(c view.Census) {
	j, t := c.Jobs, c.Tasks
	by(g, "jobs", "Jobs by state.", "state", map[string]int{
		"pending": j.Pending, "running": j.Running, "finished": j.Finished, "failed": j.Failed, "stopped": j.Stopped,
	})
	by(g, "tasks", "Stored tasks by state.", "state", map[string]int{
		"pending": t.Pending, "launching": t.Launching, "running": t.Running, "killing": t.Killing, "unreachable": t.Unreachable,
		"finished": t.Finished, "failed": t.Failed, "killed": t.Killed, "lost": t.Lost, "retried": t.Retried,
	})
	g.one("tasks_unhealthy", "Running tasks that fail their health check.", float64(t.Unhealthy))
	g.one("tasks_unheard", "Running tasks whose agents a new master has not heard from.", float64(t.Unheard))
	g.one("jobs_below_budget", "Services with fewer healthy instances than their budget allows.", float64(len(c.BelowBudget)))
	g.one("jobs_waiting", "Jobs with pending tasks.", float64(len(c.Waiting)))
	g.one("jobs_set_aside", "Jobs that are left as they are, because planning them failed.", float64(len(c.SetAside)))
	g.one("deploys_failed", "Deploys that failed and are paused or rolling back.", float64(len(c.DeployFailed)))
}

func (g gauges) machines(s *state.State, c view.Census) {
	states := func(m v1.MachineCounts) map[string]int {
		return map[string]int{
			"active": m.Active, "frozen": m.Frozen, "decommissioning": m.Decommissioning, "decommissioned": m.Decommissioned,
			"unheard": m.Unheard, "dead": m.Dead,
		}
	}
	amounts := func(r v1.Resources) map[string]float64 {
		return map[string]float64{"cpus": r.CPUs, "mem": r.Mem, "disk": r.Disk, "gpus": r.GPUs}
	}
	by(g, "agents", "Agents by state.", "state", states(c.Agents))
	by(g, "racks", "Racks by state.", "state", states(c.Racks))
	by(g, "resources_capacity", "What the live agents have; mem and disk in MiB.", "resource", amounts(c.Total))
	by(g, "resources_used", "What Berth's tasks hold; mem and disk in MiB.", "resource", amounts(c.Used))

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

func (g gauges) store(s *state.State) {
	brake, damaged := map[string]float64{}, 0.0
	for _, cause := range []state.BrakeCause{state.ManualPause, state.Restored, state.MassLoss} {
		brake[string(cause)] = truth(s.Control().Brake.Is(cause))
	}
	for range s.Damaged() {
		damaged++
	}
	by(g, "brake", "1 while the brake is on for this cause.", "cause", brake)
	g.one("damaged_records", "Stored records that cannot be decoded.", damaged)
}
