package apply

import (
	"cmp"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// In a store of more tasks than this, jobs without pending tasks are loaded a while after a takeover, so that new work goes first.
	smallStore = 5000
	loadDelay  = 200 * time.Millisecond
)

// loadedJob is the working state of one job. It is built when the job is first touched,
// so that a takeover does not wait for a pass over every task.
type loadedJob struct {
	view  plan.View // its Job and Current are always those of the state
	index *plan.Index
	// queues holds the job's slots that wait, for each obstacle. It is nil while none does.
	queues *[plan.Queued]agenda.Agenda[state.Slot, int]
	// sweepAt is the first task whose instance has yet to be planned, while the job is in work.sweeps.
	sweepAt state.TaskID

	listed       bool   // its own slot is in work.ready or work.nextStep
	plannedIn    uint64 // the last step in which it was planned
	reconciledAt state.Time
	fillAt       state.Time
	quietUntil   state.Time
}

// LoadAll has every stored job loaded: those with pending tasks before anything is placed, so that these keep their order, and system jobs too.
func (a *Applier) LoadAll() {
	later := a.now
	if a.state.TotalCounts().Records() > smallStore {
		later = a.now.Add(loadDelay)
	}
	for j := range a.state.AllJobs() {
		if a.state.JobCounts(j).Pending > 0 || j.Kind == job.System {
			a.unloaded.Set(j.Key, 0)
		} else {
			a.unloaded.Set(j.Key, later)
		}
	}
}

// Damage says why a stored job cannot be scheduled. It is empty if it can.
func (a *Applier) Damage(key state.JobKey) string {
	var what string
	if keys := a.damaged[key]; keys != nil {
		what = fmt.Sprintf("its stored record %q cannot be decoded", keys[0])
	} else if j := a.state.JobByKey(key); a.jobs[key] == nil && j != nil && !j.Deleted && !a.hasSpecs(j) {
		what = "its stored spec is missing"
	} else {
		return ""
	}
	return fmt.Sprintf("%s is not scheduled, because %s: restore a backup, or delete the job and submit it again", key.Name, what)
}

func (a *Applier) hasSpecs(j *state.Job) bool {
	for run := range a.state.Runs(j.Key) {
		if a.state.Version(j.Key, run.Version) == nil {
			return false
		}
	}
	return a.state.Version(j.Key, j.Version) != nil
}

// Damaged returns the keys of each job's records that cannot be decoded. The caller may not change it.
func (a *Applier) Damaged() map[state.JobKey][]string { return a.damaged }

// View returns what a plan may know of a job, or nil if the job is unknown or damaged. It is valid until the next change.
func (a *Applier) View(key state.JobKey) *plan.View {
	if j := a.load(key); j != nil {
		return a.view(j)
	}
	return nil
}

func (a *Applier) view(j *loadedJob) *plan.View {
	v, key := &j.view, j.view.Job.Key
	v.Conditions, v.Now, v.ActiveSince, v.ReconciledAt = a.conditions, a.now, a.activeSince, 0
	if a.observer.Reconciled(key) {
		v.ReconciledAt = max(j.reconciledAt, 1)
	}
	return v
}

func (a *Applier) load(key state.JobKey) *loadedJob {
	if j := a.jobs[key]; j != nil {
		return j
	}
	a.unloaded.Remove(key)
	record := a.state.JobByKey(key)
	if record == nil || a.Damage(key) != "" {
		return nil
	}
	j := &loadedJob{index: new(plan.Index)}
	a.guard(key, func() { j.index = plan.NewIndex(a.State(), key, a.now) })
	j.view = plan.View{State: a.State(), Job: record, Current: a.state.Version(key, record.Version), Index: j.index, Placer: unmetered{a}, Limit: 1}
	a.jobs[key] = j
	if a.readHosts(j); record.SetAside == "" {
		a.observePending(key, func(task *state.Task) { a.placer.Observe(nil, task, j.view.Stage(task)) })
	}
	for run := range a.state.Runs(key) {
		a.history.observe(a.State(), run)
	}
	if !a.observer.Loaded(key) {
		a.beginSweep(j)
	}
	a.replanJob(j)
	return j
}

func (a *Applier) observePending(key state.JobKey, observe func(*state.Task)) {
	left := a.state.JobCounts(a.state.JobByKey(key)).Pending
	for task := range a.state.JobTasks(key) {
		if left == 0 {
			return
		} else if task.State == state.Pending {
			observe(task)
			left, a.work.done = left-1, a.work.done+1
		}
	}
}

func (a *Applier) unload(j *loadedJob) {
	key := j.view.Job.Key
	delete(a.jobs, key)
	j.queues = nil
	a.work.sweeps.Remove(key)
	a.work.staleHosts.Remove(key)
	a.systemJobs.Remove(key)
	for obstacle := range a.work.waiting {
		a.work.waiting[obstacle].Remove(key)
	}
}

const (
	// keptRunTasks bounds the tasks of all ended runs together, apart from the last to end.
	keptRunTasks = 50_000
	// The tasks of a failed run are kept as if it had ended this much later, because `job retry` needs them.
	failedRunBonus = 24 * time.Hour
)

// runHistory orders the ended runs of all jobs that still have their tasks.
type runHistory struct {
	order agenda.Agenda[state.StageKey, state.Time]
	sizes map[state.StageKey]int32
	tasks int32 // the sum of sizes
}

func (h *runHistory) observe(s *state.Reader, run *state.Run) {
	key := state.StageKey{Job: run.Job, Run: run.Number}
	h.tasks -= h.sizes[key]
	delete(h.sizes, key)
	h.order.Remove(key)
	size, at := s.RunCounts(run.Job, run.Number).Records(), run.EndedAt
	if !run.State.Ended() || run.Final != nil || size == 0 {
		return
	}
	if run.State != state.RunFinished {
		at = at.Add(failedRunBonus)
	}
	if h.sizes == nil {
		h.sizes = map[state.StageKey]int32{}
	}
	h.sizes[key], h.tasks = size, h.tasks+size
	h.order.Set(key, at)
}

// historyFull reports whether the oldest run must give up its tasks. A small store keeps fewer.
func (a *Applier) historyFull() bool {
	return a.history.tasks > min(cmp.Or(a.conditions.StoreTasks, keptRunTasks), keptRunTasks) && len(a.history.sizes) > 1
}
