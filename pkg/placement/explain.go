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
		for _, w := range ps.obstacles(q, ps.diagnose(q.class, offered)) {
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
func (ps *pass) obstacles(q *queue, d *diagnosis) []Waiting {
	if q.class.racks == nil {
		return d.reasons
	}
	ps.count(q.spread, q.head(), -1) // its own nomination does not count against it
	defer ps.count(q.spread, q.head(), 1)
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
	if q.stage.Placement.Agents == job.Separate && !slices.ContainsFunc(ps.agents, func(a *agent) bool { return q.class.mayUse(a) && !s.taken(a) }) {
		return []Waiting{{Reason: AgentSaturated, Detail: "every host that the job may use has one of its tasks, and `agents: separate` allows one a host"}}, false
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
	held, unevenRacks, unevenHosts, taken := "", 0, 0, 0
	for _, a := range agents {
		switch ownRoom := slices.Contains(q.own, a) && ps.chooseOn(q, a).offer != nil; {
		case !ownRoom && !d.hasRoom[a.index]:
		case s.taken(a):
			taken++
		case s.score(a) >= perRackTask && q.patient(t, ps.now):
			unevenRacks++
		case !s.score(a).even() && q.patient(t, ps.now):
			unevenHosts++
		case !ownRoom && ps.hold.bars(q.class, a):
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
	if unevenRacks > 0 {
		var names []string
		for _, r := range s.lightestRacks() {
			names = append(names, r.name)
		}
		add(true, RackSaturated, fmt.Sprintf("waiting for room in rack %s, with %d of the job's tasks, to keep the racks even", listNames(names), s.rackLevels.least)+patience)
	}
	add(unevenHosts > 0, AgentSaturated, plural.Of(unevenHosts, "agent has", "agents have")+" room, but more of the job's tasks than other hosts"+patience)
	add(taken > 0, AgentSaturated, plural.Of(taken, "agent has", "agents have")+" room, but also one of the job's tasks, and `agents: separate` allows one a host")
	add(unbound == nil && agents == nil, PreferredHosts, "waiting for "+listNames(q.preferred(t))+", which the job cannot use now"+patience)
	add(unbound == nil && found == nil, PreferredHosts, "waiting for room on "+listNames(q.preferred(t))+patience)
	return found, false
}
