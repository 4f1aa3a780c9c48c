package plan

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/base/ranks"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// shrink gives up the instances that a service has too many of, so that the rest are the fittest, and as even as the job asks.
func (p *planner) shrink(count int32) {
	type ranked struct {
		*instance
		unfit int
	}
	var all []ranked
	wanted := p.Wanted(0)
	balance := wanted.Stages[0].Placement.Balance()
	for in := range p.instances() {
		if in.holder == nil {
			continue
		}
		// To drop an instance that was just added could undo the spread, and to keep it for a proven one could break the budget.
		added := in.holder.Ready() && in.holder.Unproven && in.holder.Failures == 0 && len(in.released) == 0 && !p.Job.Deploy.Unfinished()
		if !p.may(!added || count == 0 || !balance.Evens() || p.hasVolumes(), Proof, nil) {
			return
		}
		all = append(all, ranked{in, p.unfitness(in, wanted)})
	}
	unfit := func(r ranked) int { return r.unfit }
	// With volumes the highest numbers go, so that a count always means the same data.
	if !p.hasVolumes() {
		all = ranks.Sort(all, unfit)
		// Among instances that are as fit, those come first that have fewer better ones in their place.
		for _, valueOf := range placement.Groupings(p.State, balance) {
			all = ranks.Sort(ranks.Deal(all, func(r ranked) string { return valueOf(r.holder) }), unfit)
		}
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
