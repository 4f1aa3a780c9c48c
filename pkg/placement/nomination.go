package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

func (p *Placer) isNominee(t *state.Task) bool {
	list, _ := p.nominations.Get(t.Nominated)
	return slices.ContainsFunc(list, func(c Candidate) bool { return c.Task.ID == t.ID })
}

// nominate keeps a pending task's room, unless a snapshot has already told of it.
func (p *Placer) nominate(t *state.Task, stage *job.Stage) {
	if t.Nominated != "" && !p.isNominee(t) {
		list, _ := p.nominations.Get(t.Nominated)
		p.nominations.Set(t.Nominated, append(slices.Clip(list), Candidate{t, stage}))
		p.recount(t, t.Nominated, 1)
		p.nomineeCount++
	}
}

func (p *Placer) withdraw(t *state.Task) {
	if t.Nominated != "" && p.isNominee(t) {
		if list, _ := p.nominations.Delete(t.Nominated); len(list) > 1 {
			p.nominations.Set(t.Nominated, slices.DeleteFunc(slices.Clone(list), func(c Candidate) bool { return c.Task.ID == t.ID }))
		}
		p.recount(t, t.Nominated, -1)
		p.changes, p.nomineeCount = p.changes+1, p.nomineeCount-1
	}
}

// nominee is a nomination that counts, with what its predecessor on the agent has yet to give back.
type nominee struct {
	Candidate
	request      resource.Request
	awaited      resource.Amounts
	awaitedPorts []uint16
}

// nominees returns the nominated tasks that may use their agent, as they will be after the end of a task, which may be nil.
func (p *Placer) nominees(agentID string, ended *state.Task) (found []nominee) {
	list, _ := p.nominations.Get(agentID)
	for _, candidate := range list {
		c := p.classOf(candidate.Task, candidate.Stage)
		n := nominee{Candidate: candidate, request: c.whole}
		for t := range p.state.SlotTasks(n.Task.ID.Slot) {
			if t.State.Placed() && t.Leaving() && t.Agent == agentID && (ended == nil || t.ID != ended.ID) {
				if freed, revocable := p.freedBy(t); revocable == c.revocable {
					n.awaited, n.awaitedPorts = freed, t.Ports
				}
			}
		}
		if a := p.agentByID[agentID]; a != nil && c.mayUse(a) {
			found = append(found, n)
		}
	}
	return found
}

// keepRoom takes out of a new offer what the nominated tasks need, beyond what their predecessors will give back.
// The offer is one for after the end of a task, which may be nil.
func (p *Placer) keepRoom(o *offer, ended *state.Task) {
	nominees := p.nominees(o.agent.ID, ended)
	if nominees == nil {
		return
	}
	// Mesos may offer a task's room before it tells of its end. So what is offered beyond
	// the estimate may be a predecessor's, and cannot be awaited a second time.
	free, expected, freePorts := o.free, o.free, o.pool.PortSet()
	if !o.estimated {
		expected = p.estimate(o.agent, nil).free
	}
	// Fixed ports go first, or one could be kept for a task that takes any port.
	o.kept = make(map[state.TaskID]resource.Pool, len(nominees))
	var fixed []uint16
	for _, n := range nominees {
		ports := slices.DeleteFunc(slices.Clone(n.request.Ports), func(port uint16) bool { return port == 0 })
		o.kept[n.Task.ID], _ = o.take(resource.Request{Revocable: n.request.Revocable, Ports: ports})
		fixed = append(fixed, ports...)
	}
	for _, n := range nominees {
		r := n.request
		r.Amounts = r.Amounts.Minus(n.awaited.Minus(free.of(r.Revocable).Minus(*expected.of(r.Revocable))))
		awaited := slices.DeleteFunc(slices.Clone(n.awaitedPorts), func(port uint16) bool { return slices.Contains(fixed, port) || freePorts.Contains(port) })
		r.Ports = slices.DeleteFunc(slices.Clone(r.Ports), func(port uint16) bool { return port != 0 })
		r.Ports = r.Ports[min(len(awaited), len(r.Ports)):]
		taken, _ := o.take(r)
		o.kept[n.Task.ID] = append(o.kept[n.Task.ID], taken...)
	}
}
