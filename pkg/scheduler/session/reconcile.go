package session

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	reconcileBatch  = 1000
	reconcilePace   = 100 * time.Millisecond // between full batches
	reconcilePeriod = 15 * time.Minute
	firstRepeat     = 2 * time.Second
	maxRepeat       = time.Minute
)

// The ranks of the jobs in a round.
const (
	urgent = iota // it waits to launch again, or to kill
	routine
)

// reconciler asks Mesos about every placed task, job by job, and asks again about those that get no answer.
type reconciler struct {
	// inFlight holds the tasks whose ACCEPT may still arrive.
	inFlight map[state.TaskID]bool
	// round holds the jobs that have yet to be asked about, and resume where a job larger than a batch goes on.
	round  agenda.Agenda[state.JobKey, int]
	resume map[state.JobKey]state.TaskID
	// doubts has an entry for each job that is not reconciled.
	doubts           map[state.JobKey]*doubt
	batchAt, roundAt state.Time
	// implicitAt is when to ask for all that the master knows, which finds the tasks that the store lacks. It waits for the round's end.
	implicitAt state.Time
	repeats    agenda.Agenda[*repeat, state.Time]
	// recovered counts the agents that a new master has not heard from, and returning says that they have become fewer.
	recovered int
	returning bool
}

type doubt struct {
	unasked    bool // some of its tasks have not been asked about on this stream
	unanswered map[state.TaskID]bool
}

// repeat is a list of tasks to ask about, if by then they are still in doubt or have not begun.
type repeat struct {
	tasks []state.TaskID
	wait  time.Duration
}

func newReconciler() reconciler {
	return reconciler{inFlight: map[state.TaskID]bool{}, resume: map[state.JobKey]state.TaskID{}, doubts: map[state.JobKey]*doubt{}}
}

func (r *reconciler) next() state.Time {
	if r.round.Len() > 0 {
		return r.repeats.Next(r.batchAt)
	}
	return r.repeats.Next(min(r.roundAt, r.implicitAt))
}

func (r *reconciler) doubtOf(key state.JobKey) *doubt {
	if r.doubts[key] == nil {
		r.doubts[key] = &doubt{}
	}
	return r.doubts[key]
}

func (r *reconciler) awaitAnswer(id state.TaskID) {
	d := r.doubtOf(id.Job)
	if d.unanswered == nil {
		d.unanswered = map[state.TaskID]bool{}
	}
	d.unanswered[id] = true
}

// beginRound lists the jobs with placed tasks. The first round of a stream takes nothing for granted.
func (s *Session) beginRound(first bool) {
	r := &s.reconciler
	r.roundAt, r.implicitAt = s.now().Add(reconcilePeriod), s.now().Add(firstRepeat)
	for j := range s.state.AllJobs() {
		counts := s.state.JobCounts(j)
		if counts.Placed() == 0 {
			continue
		}
		if r.round.Set(j.Key, routine); counts.Launching > 0 {
			r.round.Set(j.Key, urgent)
		}
		if first {
			r.doubtOf(j.Key).unasked = true
		}
	}
}

// Reconciled reports whether Mesos has spoken of each of a job's tasks on this stream.
func (s *Session) Reconciled(key state.JobKey) bool {
	return s.stream != 0 && s.reconciler.doubts[key] == nil
}

// Unreconciled counts the jobs that are not.
func (s *Session) Unreconciled() int { return len(s.reconciler.doubts) }

// Hurry has a job asked about first.
func (s *Session) Hurry(key state.JobKey) {
	if s.reconciler.round.Has(key) {
		s.reconciler.round.Set(key, urgent)
	}
}

// InFlight reports whether a task's launch may still be on its way to the master.
func (s *Session) InFlight(id state.TaskID) bool { return s.reconciler.inFlight[id] }

func (s *Session) answered(id state.TaskID) {
	if d := s.reconciler.doubts[id.Job]; d != nil {
		if delete(d.unanswered, id); !d.unasked && len(d.unanswered) == 0 {
			delete(s.reconciler.doubts, id.Job)
			s.applier.Reconciled(id.Job)
		}
	}
}

func (s *Session) askAboutAgent(agent string) {
	var ids []state.TaskID
	for task := range s.state.AgentTasks(agent) {
		if s.applier.Damage(task.ID.Job) == "" {
			ids = append(ids, task.ID)
			s.reconciler.awaitAnswer(task.ID)
		}
	}
	s.reconciler.repeats.Set(&repeat{ids, firstRepeat}, s.now())
}

func (s *Session) askForAllSoon() {
	s.reconciler.implicitAt = min(s.reconciler.implicitAt, s.now().Add(firstRepeat))
}

// NoteRecovered asks for all tasks again after agents have registered with a new master, which knew nothing of theirs.
// That answer is large, so it waits until no more are coming.
func (s *Session) NoteRecovered(count int) {
	r := &s.reconciler
	fewer := count < r.recovered
	if fewer && count == 0 || r.returning && !fewer {
		s.askForAllSoon()
	}
	if fewer {
		// Their tasks can be answered for now, so no question waits out its backoff.
		for _, again := range slices.Collect(r.repeats.All()) {
			r.repeats.By(again, s.now())
		}
	}
	r.recovered, r.returning = count, fewer && count > 0
}

// Delivered says that the master has answered a launch.
func (s *Session) Delivered(ids []state.TaskID) {
	for _, id := range ids {
		delete(s.reconciler.inFlight, id)
		s.applier.Delivered(id)
	}
	s.askLater(ids...)
}

func (s *Session) askLater(ids ...state.TaskID) {
	s.reconciler.repeats.Set(&repeat{ids, 2 * firstRepeat}, s.now().Add(firstRepeat))
}

func (s *Session) reconcile() {
	r, now := &s.reconciler, s.now()
	if r.round.Len() == 0 && now >= r.roundAt {
		s.beginRound(false)
	}
	if r.round.Len() > 0 && now >= r.batchAt {
		s.askBatch()
	}
	if r.round.Len() == 0 && now >= r.implicitAt {
		r.implicitAt = state.Never
		s.applier.Call(protocol.Reconcile{})
	}
	for looked := 0; looked < reconcileBatch; {
		again, due := r.repeats.Pop(now)
		if !due {
			return
		}
		looked += len(again.tasks) + 1
		s.askAgain(again)
	}
}

func (s *Session) askBatch() {
	r := &s.reconciler
	var tasks []*state.Task
	for jobs := 0; len(tasks) < reconcileBatch && jobs < reconcileBatch && r.round.Len() > 0; jobs++ {
		key, _, _ := r.round.First()
		tasks = s.askJob(key, tasks)
	}
	if ids := s.ask(tasks); len(ids) > 0 {
		s.askLater(ids...)
		r.batchAt = s.now().Add(reconcilePace * time.Duration(len(ids)) / reconcileBatch)
	}
	if r.round.Len() == 0 {
		r.implicitAt = s.now().Add(firstRepeat)
	}
}

// askJob adds a job's placed tasks to a batch, and takes the job out of the round if they all fit.
func (s *Session) askJob(key state.JobKey, tasks []*state.Task) []*state.Task {
	r := &s.reconciler
	from, d, sound := r.resume[key], r.doubts[key], s.applier.Damage(key) == ""
	from.Job = key
	for task := range s.state.TasksFrom(from) {
		if task.ID.Job != key || !sound {
			break
		}
		if !task.State.Placed() || r.inFlight[task.ID] {
			continue
		}
		if len(tasks) == reconcileBatch {
			r.resume[key] = task.ID
			return tasks
		}
		if tasks = append(tasks, task); d != nil && d.unasked {
			r.awaitAnswer(task.ID)
		}
	}
	delete(r.resume, key)
	if r.round.Remove(key); d != nil {
		d.unasked = false
		s.answered(state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: key}}})
	}
	return tasks
}

// ask sends one question about those of the tasks that the master can know of, and returns the IDs of all.
func (s *Session) ask(tasks []*state.Task) (ids []state.TaskID) {
	var refs []protocol.TaskRef
	for _, task := range tasks {
		if ids = append(ids, task.ID); !s.reconciler.inFlight[task.ID] {
			refs = append(refs, protocol.RefOf(task))
		}
	}
	if len(refs) > 0 {
		s.applier.Call(protocol.Reconcile{Tasks: refs})
	}
	return ids
}

func (s *Session) askAgain(again *repeat) {
	var left []*state.Task
	for _, id := range again.tasks {
		task, d := s.state.Task(id), s.reconciler.doubts[id.Job]
		if task != nil && task.State.Placed() && (task.State == state.Launching && !task.Begun || d != nil && d.unanswered[id]) {
			left = append(left, task)
		}
	}
	if len(left) > 0 {
		s.reconciler.repeats.Set(&repeat{s.ask(left), min(2*again.wait, maxRepeat)}, s.now().Add(again.wait))
	}
}
