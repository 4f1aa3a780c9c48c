package plan

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// shrink gives up the instances that a service has too many of, so that the rest are the fittest, and as even as the job asks.
func (p *planner) shrink(count int32) {
	type ranked struct {
		*instance
		unfit, crowding int
	}
	var all []ranked
	wanted := p.Wanted(0)
	for task := range p.State.JobTasks(p.Job.Key) {
		if !task.Released {
			in := p.instance(task.ID.Slot)
			all = append(all, ranked{instance: in, unfit: p.unfitness(in, wanted)})
		}
	}
	// Each pass ranks an instance by how many better ones share its place.
	spread := func(placeOf func(*state.Task) string) {
		ahead := map[string]int{}
		for i := range all {
			ahead[placeOf(all[i].holder)]++
			all[i].crowding = ahead[placeOf(all[i].holder)]
		}
		slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(a.unfit-b.unfit, a.crowding-b.crowding) })
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return a.unfit - b.unfit })
	rules := wanted.Stages[0].Placement
	if rules.Agents == job.Optimistic {
		spread(func(t *state.Task) string { return t.Host })
	}
	if rules.RackSensitive {
		spread(func(t *state.Task) string { return t.Rack })
	}
	for _, surplus := range slices.Backward(all[count:]) {
		if !p.full() {
			p.do(p.dismissAll(surplus.instance, state.ByScale))
		}
	}
}

// unfitness ranks an instance for keeping: zero is best.
func (v *View) unfitness(in *instance, wanted *state.Version) int {
	task := in.holder
	switch {
	case task.Available() && v.causeToMove(task, wanted) == state.NoCause:
		return 0
	case task.Available() && v.matches(task, wanted):
		return 1
	case task.Available() || slices.ContainsFunc(in.released, (*state.Task).Available):
		return 2
	case task.Ready() || slices.ContainsFunc(in.released, (*state.Task).Ready):
		return 3
	case task.State == state.Launching || task.State == state.Running && task.Health == state.Awaited:
		return 4
	}
	return 5
}
