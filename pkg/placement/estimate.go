package placement

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// usage is what Berth's placed tasks and its reservations hold on one agent.
type usage struct {
	total     resource.Amounts // with shared executors
	revocable resource.Amounts // the share of total that revocable tasks and their executors hold
	overhead  resource.Amounts // the share of total that the other executors hold
	executors map[string]int   // how many tasks each has
	ports     []uint16
	disks     []resource.DiskSpace
}

// usageOn sums an agent's tasks but for one, which may be nil.
func (p *Placer) usageOn(a *state.Agent, without *state.Task) usage {
	var u usage
	for r := range p.state.AgentReservations(a.ID) {
		if amounts, disks := r.Footprint(); r.Phase != state.Destroyed {
			u.total, u.disks = u.total.Plus(amounts), append(u.disks, disks...)
		}
	}
	for t := range p.state.AgentTasks(a.ID) {
		if without != nil && t.ID == without.ID {
			continue
		} else if t.Reservation != 0 {
			holds, _ := p.holding(t, true)
			u.ports, u.overhead = append(u.ports, t.Ports...), u.overhead.Plus(holds.Minus(t.Need))
			continue
		}
		u.total, u.ports = u.total.Plus(t.Need), append(u.ports, t.Ports...)
		if t.Executor == "" && a.Revocable == (resource.Amounts{}) {
			continue // its stage has nothing to add, and costs a look-up
		}
		if u.executors == nil {
			u.executors = map[string]int{}
		}
		u.executors[t.Executor]++
		holds, revocable := p.holding(t, u.executors[t.Executor] == 1)
		overhead := holds.Minus(t.Need)
		if u.total = u.total.Plus(overhead); revocable {
			u.revocable = u.revocable.Plus(holds)
		} else {
			u.overhead = u.overhead.Plus(overhead)
		}
	}
	return u
}

// holding returns what a placed task holds, with its shared executor or without, and whether that is revocable.
func (p *Placer) holding(t *state.Task, withExecutor bool) (holds resource.Amounts, revocable bool) {
	stage := p.state.Stage(t)
	if stage != nil && withExecutor && t.Executor != "" {
		return t.Need.Plus(overheadOf(stage)), stage.Revocable
	}
	return t.Need, stage != nil && stage.Revocable
}

// freedBy returns what the end of a task gives back. That includes its executor, unless other tasks share it.
func (p *Placer) freedBy(t *state.Task) (freed resource.Amounts, revocable bool) {
	if t.Reservation != 0 {
		return resource.Amounts{}, false
	}
	a := p.state.Agent(t.Agent)
	return p.holding(t, t.Executor != "" && a != nil && p.usageOn(a, t).executors[t.Executor] == 0)
}

// SetOthers reports what is in use on an agent beyond state.Usage: by other frameworks,
// and by Berth's own shared executors, which the placer follows by itself.
func (p *Placer) SetOthers(agent string, used resource.Amounts) {
	if a := p.state.Agent(agent); a != nil && used != (resource.Amounts{}) {
		used = used.Minus(p.usageOn(a, nil).overhead)
	}
	if before, _ := p.others.Get(agent); before != used {
		p.others.Set(agent, used)
		p.touch(agent)
	}
}

// estimate returns what an agent should be able to offer once a task, which may be nil, has ended.
func (p *Placer) estimate(a *agent, without *state.Task) *offer {
	if a.Unheard() {
		// It may be dead, so it is no room. It still counts toward evenness, because after a master failover most agents are soon back.
		return &offer{agent: a, estimated: true}
	}
	if a.usage == nil {
		a.usage = new(p.usageOn(a.Agent, nil))
	}
	u := *a.usage
	if without != nil {
		u = p.usageOn(a.Agent, without)
	}
	others, _ := p.others.Get(a.ID)
	for _, kind := range resource.Scalars {
		// Revocable tasks take ordinary resources of the kinds that the agent does not lend.
		if kind != resource.CPUs && a.Revocable.Of(kind) == 0 {
			u.revocable = u.revocable.With(kind, 0)
		}
	}
	pool := resource.NewPool(a.Total.Minus(u.total.Plus(others).Minus(u.revocable)), a.Revocable.Minus(u.revocable), a.ports.Without(u.ports))
	return &offer{agent: a, estimated: true, pool: pool, free: roomIn(pool), disks: a.Disks.Minus(u.disks...)}
}

// SetQuotas replaces the quotas. The placer adds its own launches and ends to their use until the next call.
func (p *Placer) SetQuotas(quotas []Quota) {
	p.quotas, p.lastRefusal = slices.Clone(quotas), refusal{}
	p.wake(p.quotaWaiters)
}

// SetRoles names the framework's roles, any of which a job without a role may use. Call it before placing.
func (p *Placer) SetRoles(roles []string) { p.roles, p.lastRefusal = slices.Clone(roles), refusal{} }

func (p *Placer) rolesOf(stage *job.Stage) []string {
	if stage.Role == "" && len(p.roles) > 0 {
		return p.roles
	}
	return []string{stage.Role}
}

// charged is the share of an amount that counts toward a quota. Revocable cpus do not.
func charged(amounts resource.Amounts, revocable bool) resource.Amounts {
	if revocable {
		amounts.CPUs = 0
	}
	return amounts
}

// charge counts an amount toward the quotas of these roles.
func (p *Placer) charge(amounts resource.Amounts, roles ...string) {
	for i := range p.quotas {
		if q := &p.quotas[i]; slices.Contains(roles, q.Role) {
			q.Used = q.Used.Plus(amounts)
		}
	}
}

// refund gives back what a task held. Its record names no role, so only
// the quotas gain that cover every role that it could have been launched in.
func (p *Placer) refund(t *state.Task) {
	for i := range p.quotas {
		q, stage := &p.quotas[i], p.state.Stage(t)
		if stage != nil && !slices.ContainsFunc(p.rolesOf(stage), func(role string) bool { return role != q.Role }) {
			q.Used = q.Used.Minus(charged(p.freedBy(t)))
		}
	}
}

// chargeNominees counts what the nominated tasks, but for one, need beyond what their predecessors will give back.
func (p *Placer) chargeNominees(except, ended *state.Task) {
	for id := range p.nominations.Scan {
		for _, n := range p.nominees(id, ended) {
			if n.Task.ID != except.ID {
				p.charge(charged(n.request.Amounts.Minus(n.awaited), n.request.Revocable), p.rolesOf(n.Stage)...)
			}
		}
	}
}

// roleFor returns the first role whose quotas leave room for a task of a queue, or else says which are in the way.
func (p *Placer) roleFor(q *queue) (role string, lacks []string) {
	need := charged(p.requestOf(q.class, q.head()).Amounts, q.class.revocable)
	for _, role := range p.rolesOf(q.stage) {
		before := len(lacks)
		for _, quota := range p.quotas {
			for _, kind := range quota.Limited {
				if quota.Role == role && need.Of(kind) > quota.Limit.Minus(quota.Used).Of(kind) {
					lacks = append(lacks, fmt.Sprintf("the quota of role %s lacks %s: %s needed, %s of %s in use",
						quota.Role, nounOf(kind), formatBeside(need.Of(kind), kind, need.Of(kind)),
						formatBeside(need.Of(kind), kind, quota.Used.Of(kind)), formatBeside(need.Of(kind), kind, quota.Limit.Of(kind))))
				}
			}
		}
		if len(lacks) == before {
			return role, nil
		}
	}
	return "", slices.Compact(slices.Sorted(slices.Values(lacks)))
}
