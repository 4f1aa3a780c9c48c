package placement

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

// Check compares what the placer keeps with what the state gives, once every pending task has been observed.
// It is for tests: it reads every task, and changes no decision.
func (p *Placer) Check() error {
	var kept, wanted []*state.Task // a task that is both queued and nominated is there twice
	for _, q := range p.queues {
		kept = append(kept, q.tasks.Items()...)
	}
	for _, list := range p.nominations.Scan {
		for _, c := range list {
			kept = append(kept, c.Task)
		}
	}
	for t := range p.state.TasksFrom(state.TaskID{}) {
		for _, isKept := range [...]bool{!t.Gated, t.Nominated != ""} {
			if isKept && t.State == state.Pending && p.state.Stage(t) != nil {
				wanted = append(wanted, t)
			}
		}
	}
	if slices.SortFunc(kept, func(a, b *state.Task) int { return a.ID.Compare(&b.ID) }); !reflect.DeepEqual(kept, wanted) {
		return fmt.Errorf("the %d queued and nominated tasks are not the %d of the state", len(kept), len(wanted))
	}
	if p.stale {
		return nil // the rest may be about to be dropped
	}
	if !slices.EqualFunc(p.agents, slices.Collect(p.state.Agents("")), func(a *agent, record *state.Agent) bool {
		return placesAlike(a.Agent, record) && a.closed == whyClosed(record, p.state.Governing(a.Host, a.Rack))
	}) {
		return errors.New("an agent or an intent changed, and AgentsChanged was not called")
	}
	for key, spreads := range p.spreads {
		for _, s := range spreads {
			if fresh := p.newSpread(key, s.class, s.byRack, s.agents); !maps.Equal(s.hosts, fresh.hosts) || !reflect.DeepEqual(s.racks, fresh.racks) {
				return fmt.Errorf("the tasks of %s are miscounted by rack or host", key.Job)
			}
		}
	}
	for _, a := range p.agents {
		if a.closed == eligible && !a.touched[estimated] {
			fresh := p.estimate(a, nil)
			if p.keepRoom(fresh, nil); !reflect.DeepEqual(a.offers[estimated][0].pool, fresh.pool) {
				return fmt.Errorf("the estimate of agent %s is out of date", a.ID)
			}
		}
	}
	return nil
}
