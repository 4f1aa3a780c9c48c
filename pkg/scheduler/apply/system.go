package apply

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// The instances of a system job follow the hosts. Its list of them is read again before other work, and
// nothing is placed meanwhile, so that a new host's room is kept before another task can take it.

// Hosts may never stop changing. So reading them gets half of a step, and holds placement up for hostsWait at most.
const hostsWait = time.Second

// SystemJobs counts the system jobs, with those that are deleted and still have tasks.
func (a *Applier) SystemJobs() int { return a.systemJobs.Len() }

func (a *Applier) hostsChanged() {
	if a.work.staleHosts.Len() == 0 {
		a.work.staleSince = a.now
	}
	if a.work.staleHosts.Len() < a.systemJobs.Len() {
		for key := range a.systemJobs.All() {
			a.work.staleHosts.By(key, 0)
		}
	}
}

func (a *Applier) followsHosts() bool {
	return a.work.staleHosts.Len() > 0 && a.now < a.work.staleSince.Add(hostsWait)
}

// readHosts gives a system job its hosts, and has the instances planned that this concerns.
func (a *Applier) readHosts(j *loadedJob) {
	v := &j.view
	if v.Job.Kind != job.System || v.Job.SetAside != "" || v.Current == nil {
		return
	}
	a.systemJobs.By(v.Job.Key, 0)
	a.guard(v.Job.Key, func() {
		for _, number := range j.index.SetHosts(v.SystemHosts(a.placer.HostsFor)) {
			a.replan(state.Slot{StageKey: state.StageKey{Job: v.Job.Key}, Instance: number})
		}
	})
	a.work.done += a.state.AgentCount() / 10
}

// followHosts brings a system job up to date with the hosts. It stays stale until each new host has its pending task.
func (a *Applier) followHosts(j *loadedJob) {
	a.readHosts(j)
	if a.planJob(j) {
		a.work.staleHosts.Set(j.view.Job.Key, 0)
	}
}

// replanSystemTasks follows a change of a task that concerns system tasks beside it.
func (a *Applier) replanSystemTasks(j *loadedJob, old, now *state.Task) {
	if now != nil && now.System && len(j.index.InstancesOn(now.Host)) > 1 {
		for _, number := range j.index.InstancesOn(now.Host) {
			a.replan(state.Slot{StageKey: now.ID.StageKey, Instance: number})
		}
	}
	if old != nil && !old.System && old.State.Placed() && (now == nil || now.State.Ended()) {
		if usage := a.state.Usage(old.Agent); usage.Tasks == usage.System && a.state.Governing(old.Host, old.Rack).Drains() {
			a.replanAgent(old.Agent)
		}
	}
}
