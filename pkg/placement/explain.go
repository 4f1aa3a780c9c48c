package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/base/plural"
	"github.com/berth-scheduler/berth/internal/base/span"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxNamedSteps is about how many reasons name their step. Those of further steps are summed.
const maxNamedSteps = 50

// Explain says why a job's pending tasks wait, the most telling reason first. It leaves out gated tasks.
func (p *Placer) Explain(key state.JobKey, now state.Time) (all []Waiting) {
	if p.jobs[key] == nil {
		return nil
	}
	p.sync(offered)
	p.sync(estimated)
	ps := p.newPass(estimated, now)
	queues := slices.DeleteFunc(slices.Collect(maps.Keys(p.jobs[key].queues)), func(q *queue) bool { return q.tasks.Len() == 0 })
	// The order depends on the tasks alone, so that a snapshot says the same.
	slices.SortFunc(queues, func(a, b *queue) int {
		s, t := a.head(), b.head()
		return cmp.Or(cmp.Compare(max(since(s), now), max(since(t), now)), cmp.Compare(a.Step, b.Step), cmp.Compare(s.CreatedAt, t.CreatedAt), s.ID.Compare(&t.ID))
	})
	for _, q := range queues {
		earlier := len(all)
		for _, w := range ps.explainQueue(q) {
			if len(all) >= maxNamedSteps {
				w.Step = ""
			}
			if i := slices.IndexFunc(all[:earlier], func(o Waiting) bool { return o.Reason == w.Reason && o.Step == w.Step }); i >= 0 {
				all[i].Tasks += w.Tasks
			} else {
				all = append(all, w)
			}
		}
	}
	return all
}

// explainQueue gives at least one reason for a queue that has tasks, and none twice.
func (ps *pass) explainQueue(q *queue) (reasons []Waiting) {
	backoff := Waiting{Reason: Backoff, Step: q.stage.Name}
	for t := range q.delayed(ps.now) {
		if backoff.Tasks++; backoff.Tasks == 1 {
			if backoff.Detail = "the next attempt starts in " + timeLeft(since(t), ps.now); t.Message != "" {
				backoff.Detail += "; the last one ended with: " + t.Message
			}
		}
	}
	if waiting := q.tasks.Len() - backoff.Tasks; waiting > 0 {
		ps.prepare(q)
		for _, w := range ps.obstacles(q, offered) {
			if !slices.ContainsFunc(reasons, func(o Waiting) bool { return o.Reason == w.Reason }) {
				reasons = append(reasons, Waiting{w.Reason, w.Detail, waiting, q.stage.Name})
			}
		}
	}
	if backoff.Tasks > 0 {
		reasons = append(reasons, backoff)
	}
	return reasons
}

func timeLeft(until, now state.Time) string {
	return span.Of(until.Since(now) + time.Second - 1)
}

// obstacles lists what keeps a queue's first task from being placed. There is always something.
func (ps *pass) obstacles(q *queue, from source) []Waiting {
	if ps.isNominee(q.head()) { // its own nomination does not count against it
		ps.count(q.spread, q.head(), -1)
		defer ps.count(q.spread, q.head(), 1)
	}
	if _, lacks := ps.roleFor(q); q.pinned && lacks != nil {
		return []Waiting{{Reason: RoleQuota, Detail: strings.Join(lacks, "; ")}}
	} else if q.pinned {
		return []Waiting{ps.pinnedObstacle(q)}
	}
	d := ps.diagnose(q.class, from)
	if q.class.racks == nil {
		return d.reasons
	}
	found, free := ps.ruleObstacles(q, d)
	if !free {
		found = append(found, d.reasons...)
	}
	if _, lacks := ps.roleFor(q); lacks != nil {
		return slices.Insert(found, 0, Waiting{Reason: RoleQuota, Detail: strings.Join(lacks, "; ")})
	} else if found != nil {
		return found
	}
	detail := fmt.Sprintf("%s room for %s; waiting for an offer from Mesos", plural.Of(max(d.roomy, 1), "agent should have", "agents should have"), q.class.whole.Amounts)
	if q.stage.Role != "" {
		detail += " to role " + q.stage.Role
	}
	return []Waiting{{Reason: NoOffers, Detail: detail}}
}

// ruleObstacles says why a queue's own rules refuse the agents that have room, or reports that one is free to take it.
func (ps *pass) ruleObstacles(q *queue, d *diagnosis) (found []Waiting, free bool) {
	s, unbound := q.spread, q.firstUnbound(ps.now)
	if s.hasLimits() && !slices.ContainsFunc(ps.agents, func(a *agent) bool { return q.class.mayUse(a) && !s.taken(a) }) {
		why := s.describeLimit(ps.agents[slices.IndexFunc(ps.agents, q.class.mayUse)], &q.stage.Placement)
		why.Detail = "every host that the job may use has reached a limit: " + why.Detail
		if q.stage.Placement.Agents == job.Separate && s.Limits[0].Max == 0 {
			why.Detail = "every host that the job may use has one of its tasks, and `agents: separate` allows one a host"
		}
		return []Waiting{why}, false
	}
	t, agents := cmp.Or(unbound, q.head()), ps.agents
	if unbound == nil {
		agents = nil
		for _, name := range q.preferred(t) {
			if h := ps.host(name); q.locality.byHost[h] != nil {
				agents = append(agents, h.agents...)
			}
		}
	} else if d.roomy == 0 && q.own == nil {
		return nil, false
	}
	var barred, uneven *agent
	held, unevenHosts, taken := "", 0, 0
	for _, a := range agents {
		switch ownRoom := slices.Contains(q.own, a) && ps.chooseOn(q, a).offer != nil; {
		case !ownRoom && !d.hasRoom[a.index]:
		case s.taken(a):
			barred, taken = cmp.Or(barred, a), taken+1
		case s.score(a) >= perDomainTask && q.patient(t, ps.now):
			uneven = cmp.Or(uneven, a)
		case !s.score(a).even() && q.patient(t, ps.now):
			unevenHosts++
		case !ownRoom && (ps.hold.bars(q.class, a) || q.class.batch && a.offers[estimated][0].barsBatch):
			held = a.Host
		default:
			return nil, true
		}
	}
	patience := "; patience ends in " + timeLeft(since(t).After(q.stage.Patience), ps.now)
	if q.stage.Patience == job.Forever {
		patience = "; patience is forever"
	}
	add := func(applies bool, reason Reason, detail string) {
		if applies {
			found = append(found, Waiting{Reason: reason, Detail: detail})
		}
	}
	add(held != "", HeldBack, held+" has room, but is held back for a larger task that has waited long")
	if uneven != nil {
		why := s.describeUneven(uneven, &q.stage.Placement)
		add(true, why.Reason, why.Detail+patience)
	}
	add(unevenHosts > 0, spelled(q.stage.Placement.Agents == job.Optimistic, AgentSaturated),
		plural.Of(unevenHosts, "agent has", "agents have")+" room, but more of the job's tasks than other hosts"+patience)
	if barred != nil {
		why := s.describeLimit(barred, &q.stage.Placement)
		if why.Reason == AgentSaturated {
			why.Detail = "also one of the job's tasks, and `agents: separate` allows one a host"
		}
		add(true, why.Reason, plural.Of(taken, "agent has", "agents have")+" room, but "+why.Detail)
	}
	add(unbound == nil && agents == nil, PreferredHosts, "waiting for "+listNames(q.preferred(t))+", which the job cannot use now"+patience)
	add(unbound == nil && found == nil, PreferredHosts, "waiting for room on "+listNames(q.preferred(t))+patience)
	return found, false
}

// spelled returns the reason that a short spelling of a rule has of its own, if the job uses that.
func spelled(short bool, reason Reason) Reason {
	if short {
		return reason
	}
	return RuleMismatch
}

// describeLimit says which limit bars an agent.
func (s *spread) describeLimit(a *agent, placement *job.Placement) Waiting {
	limit, value, claims := job.Limit{Attribute: job.HostAttribute, Max: s.PerHost}, a.Host, s.hosts[a.host].claims
	if c := s.cell(a); !s.hostFull(a) {
		i := s.limitReached(c)
		limit, value, claims = s.Limits[i], s.values[c.values[i]], s.claims[c.values[i]]
	}
	return Waiting{
		Reason: spelled(s.hostFull(a) && placement.Agents == job.Separate, AgentSaturated),
		Detail: fmt.Sprintf("%s %s has %d of the job's tasks, and the job allows %d for each %[1]s", limit.Attribute, value, claims, limit.Max),
	}
}

// describeUneven names the domains that should have a task before an agent's does, at the coarsest level where there are any.
func (s *spread) describeUneven(a *agent, placement *job.Placement) Waiting {
	var parent int32
	var name string
	for d, level := s.cell(a).domain, len(s.levels)-1; d != 0; d, level = s.domains[d].parent, level-1 {
		if above := s.domains[d].parent; s.loads[d].load > s.loads[above].below.least {
			parent, name = above, s.levels[level]
		}
	}
	least, values := s.loads[parent].below.least, []string(nil)
	for i, d := range s.domains {
		if i > 0 && d.parent == parent && d.eligible && s.loads[i].load == least {
			values = append(values, d.value)
		}
	}
	spread := "the job even by " + name
	if name == job.RackAttribute {
		spread = "the racks even"
	}
	return Waiting{
		Reason: spelled(name == job.RackAttribute && placement.RackSensitive, RackSaturated),
		Detail: fmt.Sprintf("waiting for room in %s %s, with %d of the job's tasks, to keep %s", name, listNames(values), least, spread),
	}
}
