package drill

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/state"
)

var promises = []struct {
	name, title string
	check       func(*evidence, *Verdict)
}{
	{"P1", "writes survive, once", checkWrites},
	{"P2", "failover touches no task", checkTasksUntouched},
	{"P3", "batch work starts once", checkWorkStartsOnce},
	{"P4", "a deposed leader does nothing new", checkCallsWereCommitted},
	{"P5", "closed hosts get no launch", checkClosures},
	{"P6", "kills keep the budget", checkBudget},
	{"P7", "launches fit their offers", checkOffers},
	{"P8", "what waits says why", checkReasons},
	{"P9", "no job holds up the rest", checkPoisoning},
	{"P10", "what Berth reports is so", checkReports},
	{"P11", "volumes stay, and none is unknown", checkVolumes},
}

func judge(e *evidence) []Verdict {
	verdicts := untested("")
	for i, promise := range promises {
		promise.check(e, &verdicts[i])
	}
	return verdicts
}

// parse gives the zero ID for a task that is not Berth's.
func parse(task string) state.TaskID {
	id, _ := state.ParseTaskID(task)
	return id
}

func checkWrites(e *evidence, v *Verdict) {
	type run struct {
		job    string
		number int
	}
	acknowledged, started := map[run]bool{}, map[run]bool{}
	for _, s := range e.starts {
		if id := parse(s.task); s.scheduled.IsZero() && id.Job.Name != serviceJob {
			started[run{id.Job.Name, int(id.Run)}] = true
		}
	}
	for _, w := range e.writes {
		switch r := (run{w.job, w.run}); {
		case e.versions[w.job] != 1:
			v.violate("%s was stored once, and is at version %d", w.job, e.versions[w.job])
		case acknowledged[r]:
			v.violate("two writes were both answered with run %d of %s", w.run, w.job)
		case !started[r]:
			v.violate("run %d of %s was acknowledged, and no process of it started", w.run, w.job)
		}
		acknowledged[run{w.job, w.run}] = true
	}
	for r := range started {
		if !acknowledged[r] {
			v.violate("run %d of %s started without a write of its own", r.number, r.job)
		}
	}
	v.tested(len(e.writes) > 0, "acknowledged writes, each with one run of real processes: %d", len(e.writes))
}

// serving returns the service's tasks that the master lists as running.
func serving(tasks []mesos.Task) map[string]mesos.Task {
	found := map[string]mesos.Task{}
	for _, task := range tasks {
		if task.State == "TASK_RUNNING" && parse(task.ID).Job.Name == serviceJob {
			found[task.ID] = task
		}
	}
	return found
}

func checkTasksUntouched(e *evidence, v *Verdict) {
	before, after := serving(e.before), serving(e.after)
	steady, steadyInstances := map[string]bool{}, map[int32]bool{}
	for id, task := range before {
		if !e.moved && !e.lost[task.Agent] {
			steady[id], steadyInstances[parse(id).Instance] = true, true
			if _, still := after[id]; !still {
				v.violate("%s no longer runs", id)
			}
		}
	}
	for _, s := range e.starts {
		if id := parse(s.task); id.Job.Name != serviceJob {
			steady[s.task] = true
		} else if steadyInstances[id.Instance] {
			v.violate("instance %d of %s was started again, as %s", id.Instance, serviceJob, s.task)
		}
	}
	for _, m := range e.messages(kill) {
		if steady[m.task] && !e.lost[m.agent] {
			v.violate("%s sent a kill for %s", m.replica, m.task)
		}
	}
	checkCopies(after, v)
	samePlace := func(a, b v1.Task) bool {
		return a.ID == b.ID && a.Attempt == b.Attempt && a.CreatedAt.Equal(b.CreatedAt)
	}
	if !slices.EqualFunc(e.pendingBefore, e.pendingAfter, samePlace) {
		v.violate("the pending tasks changed their order, attempts or age")
	}
	v.tested(len(steady) > 0, "tasks neither killed nor restarted: %d; pending tasks unchanged: %d", len(steady), len(e.pendingAfter))
}

func checkCopies(tasks map[string]mesos.Task, v *Verdict) {
	var copies [serviceInstances]int
	for id := range tasks {
		copies[parse(id).Instance%serviceInstances]++
	}
	for instance, n := range copies {
		if n != 1 {
			v.violate("the master runs %d copies of instance %d of %s", n, instance, serviceJob)
		}
	}
}

// forgotten describes the work that should have started and has not.
func (e *evidence) forgotten() (missing []string) {
	slots, ticks := map[write]map[state.Slot]bool{}, map[int64]bool{}
	for _, s := range e.starts {
		id := parse(s.task)
		run := write{job: id.Job.Name, run: int(id.Run)}
		if slots[run] == nil {
			slots[run] = map[state.Slot]bool{}
		}
		slots[run][id.Slot], ticks[s.scheduled.Unix()] = true, true
	}
	for _, w := range e.writes {
		if n := len(slots[write{job: w.job, run: w.run}]); n < w.tasks {
			missing = append(missing, fmt.Sprintf("%d of the %d tasks of run %d of %s started", n, w.tasks, w.run, w.job))
		}
	}
	for _, tick := range e.ticks {
		if !ticks[tick.Unix()] && !e.rollback.excuses(tick) {
			missing = append(missing, "nothing started for the scheduled time "+tick.Format(time.RFC3339))
		}
	}
	return missing
}

func checkWorkStartsOnce(e *evidence, v *Verdict) {
	slots, due := map[state.Slot]bool{}, map[int64]bool{}
	for _, tick := range e.ticks {
		due[tick.Unix()] = true
	}
	for _, s := range e.starts {
		id := parse(s.task)
		switch {
		case id.Job.Name == serviceJob:
			continue
		case slots[id.Slot] && (e.rollback == nil || s.scheduled.IsZero()):
			// The workload allows no retries. But a restored store gives the numbers of lost runs to later times.
			v.violate("%s is the second start of its instance", s.task)
		case !s.scheduled.IsZero() && !due[s.scheduled.Unix()]:
			v.violate("%s is the second start for %s", s.task, s.scheduled.Format(time.RFC3339))
		}
		slots[id.Slot] = true
		delete(due, s.scheduled.Unix())
	}
	for _, missing := range e.forgotten() {
		v.violate("%s", missing)
	}
	v.tested(len(slots) > 0, "batch tasks, steps and ticks that started once each: %d, of which ticks: %d", len(slots), len(e.ticks)-len(due))
}

func checkCallsWereCommitted(e *evidence, v *Verdict) {
	last := map[string]term{}
	for _, t := range e.terms {
		last[t.leader] = t
	}
	calls := slices.Concat(e.messages(launch), e.messages(kill), e.messages(ackEnd))
	for _, m := range calls {
		switch t, led := last[m.replica]; {
		case m.committed == 0:
			v.violate("%s sent the %s of %s, which etcd never stored", m.replica, m.kind, m.task)
		case !led || t.until != 0 && m.committed >= t.until:
			v.violate("%s sent the %s of %s, which was stored when it no longer led", m.replica, m.kind, m.task)
		}
	}
	if !e.survived {
		v.tested(false, "no deposed leader lived on")
		return
	}
	v.tested(len(calls) > 0, "launches, kills and acknowledgements that etcd had stored before their sender was deposed: %d", len(calls))
}

func checkClosures(e *evidence, v *Verdict) {
	launches, hosts := 0, []string{}
	for _, c := range e.closures {
		hosts = append(hosts, c.hosts...)
		for _, m := range e.messages(launch) {
			if m.committed <= c.from || m.committed > c.until {
				continue
			}
			if launches++; slices.Contains(c.hosts, m.host) {
				v.violate("%s was launched on %s, which was closed", m.task, m.host)
			}
		}
	}
	if len(hosts) == 0 {
		v.tested(false, "nothing was frozen or decommissioned")
		return
	}
	v.tested(launches > 0, "launches that kept off %s, also under a new agent ID: %d", strings.Join(hosts, " and "), launches)
}

func checkBudget(e *evidence, v *Verdict) {
	const floor = serviceInstances - serviceMaxUnavailable
	up, gone := map[string]bool{}, map[string]bool{}
	for id, task := range serving(e.before) {
		up[id] = !e.lost[task.Agent]
	}
	maps.DeleteFunc(up, func(_ string, reachable bool) bool { return !reachable })
	kills, lowest := 0, serviceInstances
	for _, m := range e.traffic {
		if parse(m.task).Job.Name != serviceJob || e.lost[m.agent] || gone[m.task] {
			continue
		}
		if m.kind == kill && up[m.task] {
			if kills, lowest = kills+1, min(lowest, len(up)-1); len(up)-1 < floor {
				v.violate("the kill of %s left %d tasks running, and the budget is %d", m.task, len(up)-1, floor)
			}
		}
		switch m.kind {
		case running:
			up[m.task] = true
		case kill, ended:
			gone[m.task] = true
			delete(up, m.task)
		}
	}
	if kills == 0 {
		v.tested(false, "Berth chose no kill")
		return
	}
	v.tested(true, "kills: %d; they left at least %d tasks running, and the budget is %d", kills, lowest, floor)
}

func checkOffers(e *evidence, v *Verdict) {
	launches := e.messages(launch)
	for _, m := range launches {
		if excess := m.asked.beyond(m.offered); len(excess) > 0 {
			v.violate("the launch of %s exceeds its offers: %s", m.task, strings.Join(excess, "; "))
		}
	}
	v.tested(len(launches) > 0, "launches within their offers, reservation by reservation: %d", len(launches))
}

func checkReasons(e *evidence, v *Verdict) {
	explains := func(w v1.Waiting) bool {
		return w.Reason == "INSUFFICIENT_MEM" && strings.Contains(w.Detail, oversizedMem)
	}
	if i := slices.IndexFunc(e.waiting, explains); i >= 0 {
		v.tested(true, "%s: %s", e.waiting[i].Reason, e.waiting[i].Detail)
	} else {
		v.violate("%s needs %s of memory, which no agent has, and it says %v", oversizedJob, oversizedMem, e.waiting)
	}
}
