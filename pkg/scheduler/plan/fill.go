package plan

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

// A vacant instance needs no record, since its job's implies it. So tasks are made only as fast as they can be
// placed, and a job that fits nowhere costs the same whatever its count.
const (
	// Up to this many tasks are made without waiting for offers, and when the store is nearly full.
	eagerFill = 32
	// A job has up to maxBacklog pending tasks. That halves for each backlogStep of them in the cluster, down to minBacklog.
	maxBacklog, minBacklog = 10_000, 8
	backlogStep            = 50_000
)

// backlogRoom returns how many more pending tasks a run may have, beyond those of this plan.
func (p *planner) backlogRoom(run int32) int32 {
	limit := max(int32(maxBacklog)>>(p.State.TotalCounts().Pending/backlogStep), minBacklog)
	return limit - p.State.RunCounts(p.Job.Key, run).Pending - int32(len(p.Steps))
}

// fill makes tasks for up to missing vacant slots of a stage, the lowest first. Slots are below size.
func (p *planner) fill(stage state.StageKey, size, missing int32, task func(*instance) *state.Task) {
	if missing <= 0 {
		return
	}
	// Each stage has one pending task at least: it has offers asked for, and may fit where another stage's do not.
	made := min(p.State.StageCounts(stage).Pending, 1)
	switch {
	case made+missing > eagerFill && !p.may(p.StoreFull == "", StoreRoom, nil):
		return
	case made+missing > eagerFill && !p.may(p.due(p.FillAt), Offers, nil):
		missing = 1 - made // a task that is made and placed in one commit is written once
	case missing > 1-made:
		if room := max(p.backlogRoom(stage.Run), 1-made); !p.may(missing <= room, Backlog, nil) {
			missing = room
		}
	}
	// The cursor only saves a search. It wraps, because a slot behind it may have been vacated.
	for n := p.Index.cursors[stage]; missing > 0 && !p.full(); n++ {
		if in := p.instance(state.Slot{StageKey: stage, Instance: n % size}); in.holder == nil {
			p.do(Step{Changes: []state.Change{{Record: task(in)}}, Fills: true})
			missing--
		}
	}
}

// awaits reports whether the job as a whole waits for an obstacle.
func (p *planner) awaits(obstacle Obstacle) bool {
	return slices.Contains(p.Waits, Wait{For: obstacle})
}
