package plan

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// system keeps one task on each host. It is a service whose instances are hosts: those in service have a holder, which
// deploys and the budget treat as any service's. A task on another host is released, and runs on until it has to stop.
type system struct{ service }

func (system) planJob(p *planner) {
	if p.ending() {
		return
	}
	if hosts := p.Index.hosts.inService; hosts != p.Job.Instances {
		j := *p.Job
		j.Instances = hosts
		p.do(Put(&j))
	} else if hosts == 0 {
		p.wait(NoHosts, nil)
	}
	p.fillHosts()
	p.superviseDeploy(p.budget())
}

// SystemHosts returns the hosts of a system job, given those that each stage allows. Until its canaries are promoted they are the hosts
// that both versions allow, since any of them may need the old one. If none of those is in service, the canaries get new hosts.
func (v *View) SystemHosts(hostsFor func(*job.Stage) map[string]placement.SystemHost) map[string]placement.SystemHost {
	hosts, d := hostsFor(v.Wanted(0).Stages[0]), v.Job.Deploy
	if !d.OnCanaries() || v.version(d.From) == nil {
		return hosts
	}
	before, spare := hostsFor(v.version(d.From).Stages[0]), d.Canaries
	for name, host := range hosts {
		if _, both := before[name]; both && host.InService {
			spare = 0
		}
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		if _, both := before[name]; !both && spare > 0 && hosts[name].InService {
			spare--
		} else if !both {
			delete(hosts, name)
		}
	}
	return hosts
}

// fillHosts makes a task for each host that has none. They wait for no offer, because a pending task keeps its host's room.
func (p *planner) fillHosts() {
	vacant, stage := &p.Index.hosts.vacant, state.StageKey{Job: p.Job.Key}
	if vacant.Len() == 0 || !p.may(p.namesakeTasks() == 0, EarlierProcess, nil) || vacant.Len() > eagerFill && !p.may(p.storeLacks() == "", StoreRoom, nil) {
		return
	}
	number, first := p.Index.cursors[stage], p.firstTasks()
	for host := range vacant.All() {
		in := p.instance(state.Slot{StageKey: stage, Instance: number})
		for ; in.holder != nil || in.released != nil; in = p.instance(state.Slot{StageKey: stage, Instance: number}) {
			number++
		}
		task := first(in)
		task.Host, task.Nominated, number = host, p.Index.hosts.allowed[host].Agent, number+1
		if p.do(Step{Changes: []state.Change{{Record: task}}, Fills: true}); p.full() {
			return
		}
	}
}

func (s system) planInstance(p *planner, in *instance) {
	task, former := in.holder, in.former()
	if task == nil && former != nil {
		task, former = former[0], former[1:]
	}
	if task == nil || p.ending() {
		s.service.planInstance(p, in)
		return
	}
	host := p.Index.hosts.allowed[task.Host]
	inService := host.InService && (task.State == state.Pending || p.agentAlive(task))
	switch {
	case len(former) > 0: // only a restore brings a second task into a slot
		if p.mayChoose(former[0]) {
			p.do(p.dismiss(Step{}, former[0], state.ByCancel))
		}
	case task.Host == "" || task.State == state.Killing:
	case task.State == state.Pending && !inService, p.doubles(task):
		if task.State == state.Pending || p.mayChoose(task) {
			p.do(p.dismiss(Step{}, task, state.ByCancel))
		}
	case task.Released == inService:
		next := *task
		next.Released, next.Cause = !inService, state.NoCause
		p.do(Put(&next))
	case inService:
		s.service.planInstance(p, in)
	default:
		p.leaveHost(task)
	}
}

func (v *View) agentAlive(task *state.Task) bool {
	agent := v.State.Agent(task.Agent)
	return agent != nil && agent.Liveness == state.Alive
}

// doubles reports whether another instance has a better claim to a task's host, as one can that was adopted after a restore.
func (v *View) doubles(task *state.Task) bool {
	return slices.ContainsFunc(v.Index.hosts.instances[task.Host], func(number int32) bool {
		if number == task.ID.Instance {
			return false
		}
		other, _ := v.Holder(state.Slot{StageKey: task.ID.StageKey, Instance: number})
		return other != nil && other.Host == task.Host && other.State != state.Killing &&
			(other.State.Placed() && !task.State.Placed() || other.State.Placed() == task.State.Placed() && number < task.ID.Instance)
	})
}

// leaveHost ends a task on a host that is out of service, once that is due. On a frozen host it never is.
func (p *planner) leaveHost(task *state.Task) {
	host, allowed := p.Index.hosts.allowed[task.Host]
	cause := state.NoCause
	switch usage := p.State.Usage(task.Agent); {
	case !p.agentAlive(task):
		// A host that is back under another ID does not wait for its earlier registration.
		if p.may(host.InService || p.due(p.replaceAt(task)), Unreachable, task) && p.may(p.State.Control().Brake == nil, Held, task) {
			cause = state.ByUnreachable
		}
	case p.intent(task).Drains():
		if p.may(usage.Tasks == usage.System, OtherTasks, task) {
			cause = state.ByDrainStop
		}
	case !allowed && !p.Job.Deploy.Unfinished(): // a version that rules a host out has to prove itself first
		cause = state.ByScale
	}
	if cause != state.NoCause && p.mayChoose(task) {
		p.do(p.dismiss(Step{}, task, cause))
	}
}

// replaceLost leaves the host vacant, so that it gets a task if it is in service.
func (system) replaceLost(p *planner, in *instance) Step {
	return p.dismissAll(in, state.ByUnreachable)
}

// count follows the hosts, and no spec.
func (system) count(v *View, _ *job.Spec) int32 { return v.Job.Instances }
