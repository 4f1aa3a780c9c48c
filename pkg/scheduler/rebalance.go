package scheduler

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// crowded returns the tasks that must move for a service to be even over racks and, if it asks for that, hosts.
func (c *Core) crowded(r *roster) []*state.Task {
	stage := r.version.Stages[0]
	racks, hosts := map[string][]*state.Task{}, map[string][]*state.Task{}
	for _, agent := range c.placer.Usable(stage) {
		racks[agent.Rack], hosts[agent.Host] = nil, nil
	}
	var moves []*state.Task
	if stage.Placement.RackSensitive {
		moves = r.excess(racks, func(task *state.Task) string { return task.Rack })
	}
	if len(moves) == 0 && stage.Placement.Agents == job.Optimistic {
		moves = r.excess(hosts, func(task *state.Task) string { return task.Host })
	}
	return moves
}

// excess deals the tasks into their places, and returns what each place has above an even share.
func (r *roster) excess(places map[string][]*state.Task, placeOf func(*state.Task) string) []*state.Task {
	total := 0
	for _, s := range r.slots {
		if there, usable := places[placeOf(s.holder)]; usable && s.holder.State.Placed() {
			places[placeOf(s.holder)] = append(there, s.holder)
			total++
		}
	}
	names := slices.Sorted(maps.Keys(places))
	slices.SortStableFunc(names, func(a, b string) int { return len(places[b]) - len(places[a]) })
	var moves []*state.Task
	for i, name := range names {
		share := total / len(names)
		if i < total%len(names) {
			share++
		}
		moves = append(moves, places[name][min(share, len(places[name])):]...)
	}
	return moves
}
