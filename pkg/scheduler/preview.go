package scheduler

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// A preview of a job makes at most this many of its tasks.
	maxPreviewedTasks = 20_000
	// An instance that has failed this often in a row is not expected to come up on the same spec.
	crashLoop     = 3
	maxUnfitSteps = 20
)

// rehearsal is a copied core that runs against a Mesos in which every agent offers what should be free, every task
// starts and passes its check, and every kill works. Time jumps to whatever is due next. Only services take part:
// what batch work holds counts as taken, because nobody knows when it will end.
type rehearsal struct {
	*copied
	before   *Snapshot
	launched map[state.JobKey]int
	killed   map[state.JobKey][]state.TaskID
}

// rehearse carries a command out as if Berth were free to act. Nothing has been planned yet when it returns.
func (s *Snapshot) rehearse(cmd *Command) (*rehearsal, Reply) {
	r := &rehearsal{s.copy(plan.Conditions{StoreFull: s.conditions.StoreFull, StoreTasks: s.conditions.StoreTasks}, nil), s, map[state.JobKey]int{}, map[state.JobKey][]state.TaskID{}}
	control := *r.state.Control()
	control.Brake = nil
	r.applier.Put(&control)
	result := request{r.Core, cmd}.decideSafely()
	r.applier.Apply(result.Step)
	return r, Reply{Outcome: result.Outcome, Refusal: result.refusal}
}

// run goes on until nothing more happens, or until it has made a number of tasks, and reports which.
// Besides the jobs named, those services take part that are on their way somewhere, because they compete for the room.
func (r *rehearsal) run(jobs []state.JobKey, limit int32) (ended bool) {
	for j := range r.state.AllJobs() {
		if !r.before.atRest(r.before.state.JobByKey(j.Key)) {
			jobs = append(jobs, j.Key)
		}
	}
	for _, key := range jobs {
		if !plan.HasRuns(r.state.JobByKey(key)) && r.applier.View(key) != nil && !r.before.atRest(r.before.state.JobByKey(key)) {
			for _, task := range slices.Collect(r.state.JobTasks(key)) {
				if task.State == state.Launching || task.State == state.Running && task.Health == state.Awaited {
					r.report(task, protocol.Running)
				}
			}
		}
	}
	made, now := int32(0), r.applier.Now()
	for now != state.Never {
		r.applier.Begin(now)
		if before := r.state.TotalCounts().Pending; made < limit {
			r.applier.Run(false)
			made += max(r.state.TotalCounts().Pending-before, 0)
		}
		placed := r.applier.MayPlace() && r.place(now)
		r.kill()
		if !placed {
			next := r.placer.Demand(now).Wake
			if next <= now {
				next = state.Never // it is only waiting to be looked at again
			}
			if now = next; made < limit {
				now = max(min(next, r.applier.Next()), r.applier.Now())
			}
		}
	}
	clear(r.waits)
	return made < limit
}

func (r *rehearsal) place(now state.Time) (placed bool) {
	for _, launch := range r.placer.PlaceOnEstimates(now, math.MaxInt) {
		for _, assigned := range r.applier.Launch(launch).Tasks {
			r.launched[assigned.Task.ID.Job]++
			r.report(assigned.Task, protocol.Running)
		}
		placed = true
	}
	return placed
}

func (r *rehearsal) kill() {
	_, calls := r.applier.Take()
	for _, call := range calls {
		main, _ := state.CutMember(call.(protocol.Kill).Task)
		if id, _ := state.ParseTaskID(main); r.state.Task(id) != nil && r.state.Task(id).State.Placed() {
			r.report(r.state.Task(id), protocol.Killed)
			r.killed[id.Job] = append(r.killed[id.Job], id)
		}
	}
}

func (r *rehearsal) report(task *state.Task, phase protocol.Phase) {
	if phase == protocol.Running && task.Failures >= crashLoop {
		return
	}
	update := &protocol.Update{Phase: phase, Health: state.Healthy}
	if task.Group == nil {
		r.applier.Apply(plan.Update(r.applier.View(task.ID.Job), task, update))
	}
	for _, name := range task.Group.Names() {
		if now := r.state.Task(task.ID); now.State.Placed() {
			update.Task = task.ID.Member(name)
			r.applier.Apply(plan.Update(r.applier.View(task.ID.Job), now, update))
		}
	}
}

// moves says, after a run, what has become of some of a job's tasks as they were.
func (r *rehearsal) moves(tasks []*state.Task) (moves []Move) {
	staying := map[state.TaskID]bool{}
	for _, task := range tasks {
		if now := r.state.Task(task.ID); now != nil && now.State.Placed() {
			staying[task.ID] = true
		}
	}
	var why *placement.Waiting
	for _, task := range tasks {
		move := Move{Task: task.ID.String(), Job: task.ID.Job.Name, FromHost: task.Host, Finishes: task.Batch()}
		switch {
		case move.Finishes:
		case task.System:
			move.Stops = true
		case staying[task.ID]:
			if why == nil {
				why = &append(r.explain(task.ID.Job, staying), placement.Waiting{Reason: placement.Budget, Detail: "it would not move"})[0]
			}
			move.Why = why
		default:
			if holder, _ := r.applier.View(task.ID.Job).Holder(task.ID.Slot); holder != nil {
				move.ToHost, move.ToRack = holder.Host, holder.Rack
				move.Stops, move.Abandons = task.Pinned() && holder.Reservation == task.Reservation, task.Pinned() && holder.Reservation != task.Reservation
			}
		}
		moves = append(moves, move)
	}
	return moves
}

func (s *Snapshot) previewDrain(named []state.Target, volumes state.VolumePolicy) (moves []Move, note string, _ *Refusal) {
	cmd := &Command{Machine: &MachineAction{Verb: Decommission, Targets: named, Volumes: volumes}}
	r, reply := s.rehearse(cmd)
	if reply.Refusal != nil {
		return nil, "", reply.Refusal
	}
	targets, _ := request{r.Core, cmd}.targets()
	jobs, ids := r.tasksOn(targets...)
	r.run(slices.Clone(jobs), math.MaxInt32)
	for _, key := range jobs {
		var tasks []*state.Task
		for id := range ids[key] {
			if task := s.state.Task(id); task.State != state.Killing && !s.state.JobByKey(key).Stopped && !s.state.JobByKey(key).Deleted {
				tasks = append(tasks, task)
			}
		}
		slices.SortFunc(tasks, func(a, b *state.Task) int { return a.ID.Compare(&b.ID) })
		moves = append(moves, r.moves(tasks)...)
	}
	if volumes == state.AbandonVolumes {
		note = reply.Outcome.Note
	}
	return moves, note, nil
}

func (s *Snapshot) previewJob(name string, cmd *Command) (*PutPreview, *Refusal) {
	r, reply := s.rehearse(cmd)
	preview, j := &PutPreview{Created: reply.Outcome.Created, Changed: reply.Outcome.Changed, Note: reply.Outcome.Note}, r.state.Job(name)
	switch {
	case reply.Refusal != nil:
		return nil, reply.Refusal
	case !preview.Changed || j == nil || j.Stopped:
	case !plan.HasRuns(j):
		r.previewService(j.Key, preview)
	default:
		r.previewRuns(j, s.state.Job(name), preview)
	}
	return preview, nil
}

func (r *rehearsal) previewService(key state.JobKey, preview *PutPreview) {
	var marked []*state.Task
	for task := range r.state.JobTasks(key) {
		if task.Cause == state.ByRebalance && !task.Released {
			marked = append(marked, task)
		}
	}
	dying := int(r.state.RunCounts(key, 0).Killing)
	ended := r.run([]state.JobKey{key}, maxPreviewedTasks)
	if v := r.applier.View(key); ended && v.Job.Deploy.AwaitsPromotion() { // the preview is of the whole deploy
		e := v.Edit("")
		e.Promote()
		r.applier.Apply(e.Done())
		ended = r.run([]state.JobKey{key}, maxPreviewedTasks)
	}
	if ended {
		preview.Unfit, preview.Moves = r.explain(key, nil), r.moves(marked)
	} else {
		preview.Unfit = r.placer.Explain(key, r.applier.Now())
	}
	preview.Unfit = slices.DeleteFunc(preview.Unfit, func(w placement.Waiting) bool { return w.Reason == placement.DeployPaused })
	// What did not come to pass is counted too.
	v := r.applier.View(key)
	all, updated := r.state.RunCounts(key, 0), r.state.GenerationCounts(v.Wanted(0))
	preview.Start, preview.Stop = r.launched[key]+int(max(v.Job.Instances-updated.Launched, 0)), len(r.killed[key])-dying
	if v.Job.Deploy.Active() && v.Job.Kind == job.System {
		preview.Stop += int(all.Launched - updated.Launched)
	} else if v.Job.Deploy.Active() {
		preview.Stop += int(all.Placed() - updated.Placed())
	}
}

// previewRuns judges each stage alone: batch tasks take turns, so they fit if one does.
func (r *rehearsal) previewRuns(j, old *state.Job, preview *PutPreview) {
	v, size := r.applier.View(j.Key), 0
	next := &state.Run{Instances: j.Instances}
	for _, stage := range v.Current.Stages {
		size += int(next.Size(stage))
	}
	for _, run := range slices.Collect(r.state.Runs(j.Key)) {
		for _, task := range slices.Collect(r.state.RunTasks(j.Key, run.Number)) {
			if run.State == state.RunStopping && task.State.Placed() {
				preview.Stop++
				r.applier.Apply(plan.Delete(task))
			}
		}
		if run.Version == j.Version && (run.State == state.RunRunning || run.State == state.RunQueued) {
			preview.Start += max(size-int(r.state.RunCounts(j.Key, run.Number).Holders), 0)
		}
	}
	if v.Current.Spec.Schedule != "" && (old == nil || r.state.Version(j.Key, old.Version).Generation != v.Current.Generation) {
		preview.Start = size
	}
	for step, stage := range v.Current.Stages {
		if preview.Start == 0 || len(preview.Unfit) == maxUnfitSteps {
			return
		}
		task := v.NewTask(state.Slot{StageKey: state.StageKey{Job: j.Key, Step: int32(step)}}, 1, v.Current)
		if forecast := r.placer.FindRoom(placement.Candidate{Task: task, Stage: stage}, nil, v.Now); forecast.Agent == nil {
			forecast.Why.Tasks, forecast.Why.Step = 1, stage.Name
			preview.Unfit = append(preview.Unfit, forecast.Why)
		}
	}
}

// previewResume lists what the brake holds back.
func (s *Snapshot) previewResume() (held []Held) {
	r, _ := s.rehearse(&Command{Brake: &SetBrake{}})
	r.noteBatchKills()
	r.run(nil, maxPreviewedTasks)
	for _, ref := range s.doomed {
		main, _ := state.CutMember(ref.Task)
		id, _ := state.ParseTaskID(main)
		r.killed[id.Job] = append(r.killed[id.Job], id)
	}
	for j := range s.state.AllJobs() {
		counts, kills := s.state.JobCounts(j), r.killed[j.Key]
		for task := range s.state.JobTasks(j.Key) {
			if counts.Killing == 0 {
				break
			} else if task.State == state.Killing {
				kills = append(kills, task.ID)
			}
		}
		h := Held{Job: j.Key.Name, Launch: max(int(counts.Pending), r.launched[j.Key])}
		for _, id := range kills {
			h.Kill = append(h.Kill, id.String())
		}
		slices.Sort(h.Kill)
		if h.Kill = slices.Compact(h.Kill); h.Launch > 0 || len(h.Kill) > 0 {
			held = append(held, h)
		}
	}
	return held
}

// noteBatchKills counts the batch tasks whose kill is due now, at a deadline or a timeout. Batch work takes no further part in a rehearsal.
func (r *rehearsal) noteBatchKills() {
	present := r.before.copy(r.applier.Conditions(), nil)
	present.applier.Put(r.state.Control())
	for j := range r.before.state.AllJobs() {
		if !plan.HasRuns(j) || present.state.JobCounts(j).Placed() == 0 || present.applier.View(j.Key) == nil {
			continue
		}
		for task := range r.before.state.JobTasks(j.Key) {
			if task.State.Placed() && plan.Retires(present.applier.View(j.Key), task) {
				r.killed[j.Key] = append(r.killed[j.Key], task.ID)
			}
		}
	}
}
