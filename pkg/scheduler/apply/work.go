package apply

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A step makes about this many changes and plans of its own, so that the loop stays responsive.
	stepChanges = 2000
	stepPlans   = 4000
	// Planning pauses while this many changes wait to be taken, so that a slow store slows the core down.
	maxUntaken = 4000
	// A sweep reads this many tasks at a time.
	sweepTasks = 512
	// A large job waits this long for offers before it makes its tasks all the same.
	fillWait = 100 * time.Millisecond
	// Moves that wait for room look again this long after there may be more, because that news comes in bursts.
	roomDelay = 250 * time.Millisecond
)

// work is what has to be planned. Its unit is a slot: an instance's, or the jobSlot of a job as a whole.
//
// Invariant: every slot whose plan would have a step is in ready or nextStep, due in timers, ahead of its
// job's sweep, or in the queue of an obstacle behind another slot that is. Check verifies it.
type work struct {
	ready    []state.Slot
	nextStep []state.Slot // jobs that have had their turn in this step
	timers   agenda.Agenda[state.Slot, state.Time]
	// sweeps holds the jobs whose every instance is to be planned. Rank 0 have pending tasks, which may no longer be wanted.
	sweeps     agenda.Agenda[state.JobKey, int]
	staleHosts agenda.Agenda[state.JobKey, int]              // the system jobs that have yet to follow a change of the hosts
	waiting    [plan.Queued]agenda.Agenda[state.JobKey, int] // the jobs with a slot in each queue
	staleSince state.Time
	roomAt     state.Time

	step      uint64
	backedUp  bool // when this step began
	allowance int  // the size of the journal at which this step stops
	done      int  // plans in this step
}

func jobSlot(key state.JobKey) state.Slot {
	return state.Slot{StageKey: state.StageKey{Job: key}, Instance: -1}
}

func (a *Applier) replan(slot state.Slot) {
	// The changes of one step name a slot and its job in turn. To plan one twice would do no harm.
	if ready := a.work.ready; !slices.Contains(ready[max(len(ready)-2, 0):], slot) {
		a.work.ready = append(a.work.ready, slot)
	}
}

// replanJob gives a job one turn in a step, so that a large one cannot keep others waiting.
func (a *Applier) replanJob(j *loadedJob) {
	switch slot := jobSlot(j.view.Job.Key); {
	case j.listed:
	case j.plannedIn == a.work.step && j.plannedIn != 0:
		a.work.nextStep = append(a.work.nextStep, slot)
	default:
		a.replan(slot)
	}
	j.listed = true
}

// Lift has everything planned again that waits for an obstacle.
func (a *Applier) Lift(obstacle plan.Obstacle) {
	for key := range a.work.waiting[obstacle].All() {
		a.work.ready = slices.AppendSeq(a.work.ready, a.jobs[key].queues[obstacle].All())
	}
}

// Waiting returns, for each obstacle, the jobs of which something waits for it.
func (a *Applier) Waiting() (jobs [plan.Queued]map[state.JobKey]bool) {
	for obstacle := range jobs {
		jobs[obstacle] = map[state.JobKey]bool{}
		for key := range a.work.waiting[obstacle].All() {
			jobs[obstacle][key] = true
		}
	}
	return jobs
}

// Reconciled says that Mesos has now answered for each of a job's tasks.
func (a *Applier) Reconciled(key state.JobKey) {
	if j := a.jobs[key]; j != nil {
		if j.reconciledAt = a.now; j.queues != nil {
			a.work.ready = slices.AppendSeq(a.work.ready, j.queues[plan.Mesos].All())
		}
	}
}

// RoomChanged says that some agent, or the store, may have more room than before.
func (a *Applier) RoomChanged() {
	if a.work.waiting[plan.Room].Len()+a.work.waiting[plan.Volumes].Len()+a.work.waiting[plan.StoreRoom].Len() > 0 {
		a.work.roomAt = min(a.work.roomAt, a.now.Add(roomDelay))
	}
}

// Untaken counts the changes that wait for the store.
func (a *Applier) Untaken() int { return a.journal.size }

// BackedUp reports whether so much waits for the store that no more should be decided.
func (a *Applier) BackedUp() bool { return a.journal.size >= maxUntaken }

// MayPlace reports whether every pending task is known to the placer, and known to be wanted.
func (a *Applier) MayPlace() bool {
	return a.unloaded.Next(1) > 0 && a.work.sweeps.Next(1) > 0 && !a.followsHosts()
}

// Next returns when Run next has something to do.
func (a *Applier) Next() state.Time {
	switch w := &a.work; {
	case a.BackedUp():
		return state.Never
	case len(w.ready)+len(w.nextStep)+w.sweeps.Len()+w.staleHosts.Len()+len(a.failures) > 0 || a.historyFull() || a.placer.HasFailures():
		return a.now
	default:
		return a.unloaded.Next(w.timers.Next(w.roomAt))
	}
}

// Run plans and applies what is due, up to one step's work, and reports whether it could run at all.
// outpaced says that tasks are being made faster than they are placed, which costs each one more write.
func (a *Applier) Run(outpaced bool) bool {
	w := &a.work
	if w.backedUp {
		return false
	}
	w.step, w.done, w.allowance = w.step+1, 0, a.journal.size+stepChanges
	if outpaced {
		w.allowance -= stepChanges * 3 / 4
	}
	if w.ready, w.nextStep = append(w.ready, w.nextStep...), w.nextStep[:0]; a.now >= w.roomAt {
		w.roomAt = state.Never
		a.Lift(plan.Room)
		a.Lift(plan.Volumes)
		a.Lift(plan.StoreRoom)
	}
	for a.setAside(); a.hasAllowance() && a.runOne(); {
		a.setAside()
	}
	return true
}

func (a *Applier) hasAllowance() bool {
	return a.journal.size < a.work.allowance && a.work.done < stepPlans
}

// runOne does the most urgent piece of work, and reports whether there was any.
func (a *Applier) runOne() bool {
	w := &a.work
	if key, due := a.unloaded.Pop(0); due {
		a.load(key)
	} else if w.staleHosts.Len() > 0 && w.done < stepPlans/2 {
		key, _ := w.staleHosts.Pop(0)
		a.followHosts(a.jobs[key])
	} else if key, due := w.sweeps.Pop(0); due {
		a.sweep(a.jobs[key], 0)
	} else if slot, due := w.timers.Pop(a.now); due {
		a.planSlot(slot)
	} else if len(w.ready) > 0 {
		slot := w.ready[0]
		w.ready = w.ready[1:]
		a.planSlot(slot)
	} else if key, due := w.sweeps.Pop(1); due {
		a.sweep(a.jobs[key], 1)
	} else if key, due := a.unloaded.Pop(a.now); due {
		a.load(key)
	} else if oldest, _, _ := a.history.order.First(); a.historyFull() {
		a.Apply(plan.Summarize(a.State(), a.state.Run(oldest.Job, oldest.Run)))
	} else {
		return false
	}
	w.done++
	return true
}

func (a *Applier) beginSweep(j *loadedJob) {
	key := j.view.Job.Key
	for range a.state.JobTasks(key) {
		j.sweepAt = state.TaskID{Slot: jobSlot(key)}
		a.work.sweeps.Set(key, 1-min(int(a.state.JobCounts(j.view.Job).Pending), 1))
		return
	}
}

// sweep plans the next few instances of a job.
func (a *Applier) sweep(j *loadedJob, rank int) {
	var slots []state.Slot
	key, read := j.view.Job.Key, 0
	for task := range a.state.TasksFrom(j.sweepAt) {
		if task.ID.Job != key {
			break
		}
		if read++; read > sweepTasks {
			j.sweepAt = task.ID
			a.work.sweeps.Set(key, rank)
			break
		}
		if task.MayLive || !task.State.Ended() || !task.Released && task.State != state.Finished || task.Rewound(a.now) != nil {
			slots = append(slots, task.ID.Slot)
		}
	}
	a.work.done += read - len(slots)
	for _, slot := range slices.Compact(slots) {
		if len(a.failures) == 0 || j.view.Job.SetAside != "" { // or else it is about to be set aside, and swept again
			a.planInstance(j, slot)
		}
	}
	if !a.work.sweeps.Has(key) {
		a.replanJob(j)
	}
}

func (a *Applier) planSlot(slot state.Slot) {
	j := a.jobs[slot.Job]
	if j == nil && a.unloaded.Has(slot.Job) {
		j = a.load(slot.Job)
	}
	switch {
	case j == nil:
	case slot.Instance >= 0:
		a.planInstance(j, slot)
	case j.plannedIn == a.work.step:
		j.listed = false
		a.replanJob(j)
	default:
		a.planJob(j)
	}
}

func (a *Applier) planInstance(j *loadedJob, slot state.Slot) {
	a.work.done++
	p := plan.Plan{Wake: state.Never}
	a.planSafely(a.view(j), planReads, func(v *plan.View) { p = plan.Instance(v, slot) })
	a.take(j, slot, p)
}

// jobView adds what only the plan of a whole job reads.
func (a *Applier) jobView(j *loadedJob) *plan.View {
	v := a.view(j)
	v.Swept, v.Limit = !a.work.sweeps.Has(v.Job.Key), min(max(a.work.allowance-a.journal.size, stepChanges/50), stepChanges/2)
	if v.FillAt = cmp.Or(j.fillAt, a.now.Add(fillWait)); a.activeSince == state.Never {
		v.FillAt = 0
	} else if offers, _ := a.placer.Held(); offers > 0 {
		v.FillAt = 0
	}
	return v
}

// planJob reports whether the plan was cut short at its limit.
func (a *Applier) planJob(j *loadedJob) (more bool) {
	j.listed, j.plannedIn = false, a.work.step
	v, p := a.jobView(j), plan.Plan{Wake: state.Never}
	a.planSafely(v, a.jobReads(v.Job), func(v *plan.View) { p = plan.Job(v) })
	if slices.Contains(p.Waits, plan.Wait{For: plan.Offers}) {
		j.fillAt = v.FillAt
	} else if len(p.Steps) < v.Limit {
		j.fillAt = 0
	}
	more = len(p.Steps) >= v.Limit
	a.take(j, jobSlot(v.Job.Key), p)
	// The slots in each of these queues wait for the same thing, so if the first still waits, all do.
	for _, obstacle := range []plan.Obstacle{plan.Retirement, plan.Turn, plan.Pace, plan.Room} {
		for j.queues != nil && j.queues[obstacle].Len() > 0 {
			if !a.hasAllowance() {
				a.replanJob(j)
				return more
			}
			first, _, _ := j.queues[obstacle].First()
			if a.planInstance(j, first); j.queues != nil && j.queues[obstacle].Has(first) {
				break
			}
		}
	}
	return more
}

// take carries a plan out, and arranges the slot's next.
func (a *Applier) take(j *loadedJob, slot state.Slot, p plan.Plan) {
	if p.Wake == state.Never {
		a.work.timers.Remove(slot)
	} else {
		a.work.timers.Set(slot, p.Wake)
	}
	a.enqueue(j, slot, p.Waits)
	for _, task := range p.Kills {
		a.kill(j, task)
		a.work.allowance-- // a call is work too
	}
	for _, step := range p.Steps {
		a.Apply(step)
	}
}

// enqueue puts a slot in the queues of its obstacles, and in no other.
func (a *Applier) enqueue(j *loadedJob, slot state.Slot, waits []plan.Wait) {
	if j.queues == nil {
		if !slices.ContainsFunc(waits, func(w plan.Wait) bool { return w.For < plan.Queued }) {
			return
		}
		j.queues = new([plan.Queued]agenda.Agenda[state.Slot, int])
	}
	queued := 0
	for obstacle := range plan.Queued {
		queue := &j.queues[obstacle]
		if i := slices.IndexFunc(waits, func(w plan.Wait) bool { return w.For == obstacle }); i < 0 {
			if queue.Len() == 0 {
				continue
			}
			queue.Remove(slot)
		} else {
			queue.Set(slot, a.rank(j, waits[i].Task))
		}
		if queued += queue.Len(); queue.Len() == 0 {
			a.work.waiting[obstacle].Remove(slot.Job)
		} else {
			a.work.waiting[obstacle].Set(slot.Job, 0)
		}
	}
	if j.queues[plan.Mesos].Has(slot) {
		a.observer.Hurry(slot.Job)
	}
	if queued == 0 {
		j.queues = nil
	}
}

// rank orders a queue. The tasks that are easiest to spare go first, those that are not ready and then the unproven:
// if they wait, all do. Among equals, drains go first.
func (a *Applier) rank(j *loadedJob, task *state.Task) (rank int) {
	switch {
	case task == nil || j.view.Works(task) && !task.Unproven:
		rank = 4
	case task.Ready():
		rank = 2
	}
	if task == nil || !a.state.Governing(task.Host, task.Rack).Drains() {
		rank++
	}
	return rank
}
