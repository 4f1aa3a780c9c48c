package scheduler

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A preview of a job places at most this many of its tasks.
const maxTrialTasks = 20_000

func (c *Core) candidate(slot state.Slot, version int32, stage *job.Stage) placement.Candidate {
	task := &state.Task{ID: state.TaskID{Slot: slot, Attempt: 1}, Version: version, Need: stage.Need, CreatedAt: c.now}
	return placement.Candidate{Task: task, Stage: stage}
}

func (c *Core) previewDrain(named []state.Target) ([]Move, *Refusal) {
	targets, refusal := c.resolveAll(named)
	if refusal != nil {
		return nil, refusal
	}
	trial := placement.Trial{Closed: targets}
	var moves []Move
	var tried []int // the move of each candidate
	seen := map[string]bool{}
	for _, target := range targets {
		for _, agent := range slices.Collect(c.state.AgentsOf(target)) {
			if seen[agent.ID] {
				continue
			}
			seen[agent.ID] = true
			for _, task := range slices.Collect(c.state.AgentTasks(agent.ID)) {
				t := c.track(task.ID.Job)
				if t == nil || task.Leaving() {
					continue
				}
				if !task.Batch() {
					tried = append(tried, len(moves))
					trial.Leaving = append(trial.Leaving, task)
					trial.Tasks = append(trial.Tasks, c.candidate(task.ID.Slot, c.state.JobByKey(t.key).Version, c.settings(t, task)))
				}
				moves = append(moves, Move{Task: task.ID.String(), Job: t.key.Name, FromHost: task.Host, Finishes: task.Batch()})
			}
		}
	}
	for i, forecast := range c.placer.Try(trial, c.now) {
		if move := &moves[tried[i]]; forecast.Agent != nil {
			move.ToHost, move.ToRack = forecast.Agent.Host, forecast.Agent.Rack
		} else {
			move.Why = &forecast.Why
		}
	}
	return moves, nil
}

func (c *Core) previewPut(spec *job.Spec) (*PutPreview, *Refusal) {
	old := c.state.Job(spec.Name)
	if refusal := c.checkPut(old, spec, ""); refusal != nil {
		return nil, refusal
	}
	count := int(wantedCount(old, spec))
	preview := &PutPreview{Created: old == nil, Changed: true}
	key, version, kept := state.JobKey{Name: spec.Name}, int32(1), 0
	trial := placement.Trial{Freed: true}
	if old != nil {
		key, version = old.Key, old.Version+1
		current := c.state.Version(key, old.Version).Spec
		preview.Changed = !spec.Equal(current) || count != int(old.Instances)
		same := spec.SameTasks(current)
		if !preview.Changed || old.Stopped || same && spec.Kind != job.Service {
			return preview, nil
		}
		for task := range c.state.JobTasks(key) {
			switch {
			case task.State.Ended() || task.Leaving() || spec.Schedule != "":
			case same:
				kept++
			case task.State.Placed():
				trial.Leaving = append(trial.Leaving, task)
			}
		}
		preview.Stop = len(trial.Leaving) + max(kept-count, 0)
	}
	for step, stage := range spec.Stages() {
		size := stage.Instances
		if spec.Kind != job.Workflow {
			size = max(count-kept, 0)
		}
		preview.Start += size
		if spec.Kind != job.Service {
			// Batch tasks take turns, so they fit if one does.
			size = min(size, 1)
		}
		slot := state.Slot{StageKey: state.StageKey{Job: key, Step: int32(step)}}
		for i := range min(size, maxTrialTasks) {
			slot.Instance = int32(kept + i)
			trial.Tasks = append(trial.Tasks, c.candidate(slot, version, stage))
		}
	}
	preview.Unfit = c.unfit(trial, spec.Kind == job.Workflow)
	return preview, nil
}

// unfit sums up the candidates that find no place: together, or each kind on its own.
func (c *Core) unfit(trial placement.Trial, apart bool) []placement.Waiting {
	forecasts := c.placer.Try(trial, c.now)
	if apart {
		// Steps need not fit all at once.
		alone := trial
		alone.Apart, alone.Tasks = true, nil
		for i, forecast := range forecasts {
			if forecast.Agent == nil {
				alone.Tasks = append(alone.Tasks, trial.Tasks[i])
			}
		}
		forecasts = c.placer.Try(alone, c.now)
	}
	var reasons []placement.Waiting
	const maxReasons = 20
	for _, forecast := range forecasts {
		if forecast.Agent != nil {
			continue
		}
		why := forecast.Why
		at := slices.IndexFunc(reasons, func(w placement.Waiting) bool { return w.Reason == why.Reason && w.Step == why.Step })
		if at >= 0 {
			reasons[at].Tasks++
		} else if why.Tasks = 1; len(reasons) < maxReasons {
			reasons = append(reasons, why)
		}
	}
	return reasons
}

// previewResume lists what the brake holds back.
func (c *Core) previewResume() []Held {
	doomed := map[state.JobKey][]string{}
	for ref := range c.strays.doomed.entries {
		id, _ := state.ParseTaskID(ref.Task)
		doomed[id.Job] = append(doomed[id.Job], ref.Task)
	}
	var held []Held
	for _, j := range slices.Collect(c.state.AllJobs()) {
		t := c.track(j.Key)
		if t == nil {
			continue
		}
		counts := c.liveCounts(j)
		h := Held{Job: j.Key.Name, Launch: int(counts.Pending), Kill: doomed[j.Key]}
		if counts.Killing > 0 {
			for task := range c.state.JobTasks(j.Key) {
				if task.State == state.Killing {
					h.Kill = append(h.Kill, task.ID.String())
				}
			}
		}
		if j.Kind == job.Service && t.unsettled {
			for _, task := range c.rosterOf(j, c.state.Version(j.Key, j.Version)).leavers() {
				h.Kill = append(h.Kill, task.ID.String())
			}
		}
		if slices.Sort(h.Kill); h.Launch > 0 || len(h.Kill) > 0 {
			held = append(held, h)
		}
	}
	return held
}
