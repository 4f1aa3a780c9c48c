package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// nominees returns the nominations on a task's nominated agent, and the index of its own or -1.
func (p *Placer) nominees(t *state.Task) ([]Candidate, int) {
	list, _ := p.nominations.Get(t.Nominated)
	return list, slices.IndexFunc(list, func(c Candidate) bool { return c.Task.ID == t.ID })
}

// nominate keeps a pending task's room, unless a snapshot has already told of it.
func (p *Placer) nominate(t *state.Task, stage *job.Stage) {
	if list, i := p.nominees(t); i < 0 && t.Nominated != "" {
		p.nominations.Set(t.Nominated, append(slices.Clip(list), Candidate{t, stage}))
		p.recount(t, t.Nominated, 1)
	}
}

func (p *Placer) withdraw(t *state.Task) {
	list, i := p.nominees(t)
	if i < 0 {
		return
	}
	if p.nominations.Set(t.Nominated, slices.Concat(list[:i], list[i+1:])); len(list) == 1 {
		p.nominations.Delete(t.Nominated)
	}
	p.recount(t, t.Nominated, -1)
	p.changes++
}

// nominationsOn returns the nominations that count on an agent: those of the tasks that may use it.
func (p *Placer) nominationsOn(a *agent) []Candidate {
	list, _ := p.nominations.Get(a.ID)
	return slices.DeleteFunc(slices.Clone(list), func(c Candidate) bool { return !p.classOf(c.Task, c.Stage).mayUse(a) })
}

// predecessor returns the task of the same instance that is leaving and still holds its room, or nil.
func (p *Placer) predecessor(nominee, ended *state.Task) *state.Task {
	for t := range p.state.SlotTasks(nominee.ID.Slot) {
		if t.State.Placed() && t.Leaving() && t.Agent == nominee.Nominated && (ended == nil || t.ID != ended.ID) {
			return t
		}
	}
	return nil
}

// keepRoom takes out of a new offer what the nominated tasks need, beyond what their predecessors will give back.
// The offer is one for after the end of a task, which may be nil.
func (p *Placer) keepRoom(o *offer, ended *state.Task) {
	nominees := p.nominationsOn(o.agent)
	if len(nominees) == 0 {
		return
	}
	// Mesos may offer a task's room before it tells of its end. So what is offered beyond
	// the estimate may be a predecessor's, and cannot be expected a second time.
	expected, offeredRoom := o.free, o.free
	if !o.estimated {
		expected = p.estimate(o.agent, nil).free
	}
	// Fixed ports go first, or one could be kept for a task that takes any port.
	offeredPorts, fixed := o.pool.PortSet(), []uint16(nil)
	o.kept = make(map[state.TaskID]resource.Pool, len(nominees))
	for _, n := range nominees {
		ports := slices.DeleteFunc(hostPorts(n.Stage), func(port uint16) bool { return port == 0 })
		o.kept[n.Task.ID], _ = o.take(resource.Request{Revocable: n.Stage.Revocable, Ports: ports})
		fixed = append(fixed, ports...)
	}
	for _, n := range nominees {
		r := p.classOf(n.Task, n.Stage).whole
		r.Ports = slices.DeleteFunc(slices.Clone(r.Ports), func(port uint16) bool { return port != 0 })
		if t := p.predecessor(n.Task, ended); t != nil {
			if freed, revocable := p.freedBy(t); revocable == r.Revocable {
				r.Amounts = r.Amounts.Minus(freed.Minus(offeredRoom.of(revocable).Minus(*expected.of(revocable))))
			}
			for _, port := range t.Ports {
				if len(r.Ports) > 0 && !slices.Contains(fixed, port) && !offeredPorts.Contains(port) {
					r.Ports = r.Ports[1:]
				}
			}
		}
		taken, _ := o.take(r)
		o.kept[n.Task.ID] = append(o.kept[n.Task.ID], taken...)
	}
}
