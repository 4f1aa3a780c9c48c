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
	surplus := 0 // the queued and the nominated tasks, less those that the state accounts for
	for _, q := range p.queues {
		if surplus += q.tasks.Len(); q.tasks.Len() == 0 && !q.changed {
			return fmt.Errorf("an empty queue of %s is kept", q.Job)
		}
	}
	for _, list := range p.nominations.Scan {
		surplus += len(list)
	}
	for t := range p.state.TasksFrom(state.TaskID{}) {
		if t.State != state.Pending || p.state.Stage(t) == nil {
			continue
		}
		var queued *state.Task
		if q := p.queues[queueKeyOf(t, p.state.Stage(t))]; q != nil {
			queued, _ = q.tasks.Get(t)
		}
		_, i := p.nominees(t)
		if reflect.DeepEqual(queued, t) == t.Gated || (i >= 0) != (t.Nominated != "") {
			return fmt.Errorf("pending task %s is not queued or nominated as its record says", t.ID)
		}
		if !t.Gated {
			surplus--
		}
		if i >= 0 {
			surplus--
		}
	}
	if surplus != 0 {
		return fmt.Errorf("%d tasks are queued or nominated, and not pending", surplus)
	}
	if p.stale {
		return nil // the rest may be about to be dropped
	}
	return p.checkDerived()
}

func (p *Placer) checkDerived() error {
	if !slices.EqualFunc(p.agents, slices.Collect(p.state.Agents("")), func(a *agent, record *state.Agent) bool {
		return placesAlike(a.Agent, record) && a.closed == whyClosed(record, p.state.Governing(a.Host, a.Rack))
	}) {
		return errors.New("an agent or an intent changed, and AgentsChanged was not called")
	}
	for key, spreads := range p.spreads {
		for _, s := range spreads {
			if fresh := p.newSpread(key, s.class, s.byRack, s.agents); !maps.Equal(s.hosts, fresh.hosts) || !reflect.DeepEqual(s.racks, fresh.racks) {
				return fmt.Errorf("the tasks of %s are miscounted by rack or host", key.job)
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
