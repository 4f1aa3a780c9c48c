package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A vacant instance needs no record, since its job's implies it. So tasks are made only as fast as they can be
// placed, and a job that fits nowhere costs the same whatever its count.
const (
	// Up to this many tasks are made without waiting for offers, and when the store is nearly full.
	eagerFill = 32
	// A job has up to maxBacklog pending tasks, or a share of a small store. That halves for each backlogStep such backlogs
	// in the cluster, down to minBacklog.
	maxBacklog, minBacklog   = 10_000, 8
	storeShares, backlogStep = 20, 5
	// Inputs that are tied to their hosts are not held back until the cluster has this many backlogs.
	pinnedBacklogs = 15
)

// backlog returns how many pending tasks the job may have, and how many it has with those of this plan.
func (p *planner) backlog() (limit, pending int32) {
	if p.pending == nil {
		p.pending = new(p.State.JobCounts(p.Job).Pending)
	}
	share := max(min(cmp.Or(p.StoreTasks/storeShares, maxBacklog), maxBacklog), 1)
	all := p.State.TotalCounts().Pending
	limit = max(share>>(all/(backlogStep*share)), minBacklog)
	if first := p.Current.Stages[0]; len(first.Inputs) > 0 && first.Patience == job.Forever {
		// Each input may wait for its own hosts for ever, and should not keep a later one from its turn.
		limit = max(limit, *p.pending+pinnedBacklogs*share-all)
	}
	return limit, *p.pending + int32(len(p.Steps))
}

// mayOpenStage reports whether one more stage may have a pending task. Each gets one beyond the backlog, since it
// may fit where the others do not, until the job has twice its backlog.
func (p *planner) mayOpenStage() bool {
	limit, pending := p.backlog()
	return p.may(pending < 2*limit, Backlog, nil)
}

// storeLacks says why a large job may not grow, if it may not. The store's own figures come too late to stop a burst, so tasks are counted too.
func (v *View) storeLacks() string {
	if live := v.State.TotalCounts().Live(); v.StoreFull == "" && v.StoreTasks > 0 && live >= v.StoreTasks {
		return fmt.Sprintf("etcd's quota has room for %d tasks, and the cluster has %d", v.StoreTasks, live)
	}
	return v.StoreFull
}

// fill makes tasks for up to missing vacant slots of a stage, the lowest first. Slots are below size.
func (p *planner) fill(stage state.StageKey, size, missing int32, task func(*instance) *state.Task) {
	if missing <= 0 {
		return
	}
	// One pending task is enough to have offers asked for.
	made := min(p.State.StageCounts(stage).Pending, 1)
	switch {
	case made+missing > eagerFill && !p.may(p.storeLacks() == "", StoreRoom, nil):
		return
	case made+missing > eagerFill && !p.may(p.due(p.FillAt), Offers, nil):
		missing = 1 - made // a task that is made and placed in one commit is written once
	case missing > 1-made:
		limit, pending := p.backlog()
		if room := max(limit-pending, 1-made); !p.may(missing <= room, Backlog, nil) {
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
