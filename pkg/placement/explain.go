package placement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxNamedSteps is about how many reasons name their step. Those of further steps are summed.
const maxNamedSteps = 50

// Explain says why a job's pending tasks wait, the most telling reason first. It is empty if there are none.
func (p *Placer) Explain(key state.JobKey, now state.Time) []Waiting {
	o := p.jobs[key]
	if o == nil {
		return nil
	}
	p.refresh()
	queues := slices.Clone(o.queues.items)
	slices.SortFunc(queues, func(a, b *queue) int {
		return cmp.Or(trueFirst(ready(a.tasks, now) != nil, ready(b.tasks, now) != nil), cmp.Compare(a.group.step, b.group.step), cmp.Compare(a.number, b.number))
	})
	var all []Waiting
	for _, q := range queues {
		p.prepare(q)
		earlier := len(all)
		for _, w := range p.explainQueue(q, now) {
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
func (p *Placer) explainQueue(q *queue, now state.Time) []Waiting {
	backoff := Waiting{Reason: Backoff, Step: q.stage.Name}
	for t := range q.delayed(now) {
		if backoff.Tasks++; backoff.Tasks == 1 {
			backoff.Detail = "the next attempt starts in " + timeLeft(since(t), now)
			if t.Message != "" {
				backoff.Detail += "; the last one ended with: " + t.Message
			}
		}
	}
	var reasons []Waiting
	if waiting := q.tasks.Len() - backoff.Tasks; waiting > 0 {
		for _, w := range p.obstacles(q, now) {
			if !slices.ContainsFunc(reasons, func(o Waiting) bool { return o.Reason == w.Reason }) {
				w.Tasks, w.Step = waiting, q.stage.Name
				reasons = append(reasons, w)
			}
		}
	}
	if backoff.Tasks > 0 {
		reasons = append(reasons, backoff)
	}
	return reasons
}

func timeLeft(until, now state.Time) string {
	return (until.Since(now) + time.Second - 1).Truncate(time.Second).String()
}

// obstacles lists what keeps a queue's first task from being placed.
func (p *Placer) obstacles(q *queue, now state.Time) []Waiting {
	f := p.findingFor(q.shape)
	var own []Waiting
	switch {
	case len(q.shape.racks) == 0 && len(f.reasons) == 0:
		return []Waiting{{Reason: NoOffers, Detail: "no agent is registered with Mesos"}}
	case len(q.shape.racks) == 0:
	case q.hostsTaken():
		own = []Waiting{{Reason: AgentSaturated, Detail: "every host that the job may use has one of its tasks, and `agents: separate` allows one a host"}}
	default:
		var free bool
		if own, free = p.ownObstacles(q, f.roomy, now); free {
			return []Waiting{p.awaitingOffers(q.shape, len(f.roomy))}
		}
	}
	return append(own, f.reasons...)
}

func (p *Placer) awaitingOffers(s *shape, roomy int) Waiting {
	detail := fmt.Sprintf("%s room for %s; waiting for an offer from Mesos", agents(roomy, "should have", "should have"), s.whole.Amounts)
	if s.role != "" {
		detail += " to role " + s.role
	}
	return Waiting{Reason: NoOffers, Detail: detail}
}

// ownObstacles says why a queue's own rules refuse the agents that have room, or reports that one is free to take it.
func (p *Placer) ownObstacles(q *queue, roomy []*node, now state.Time) (found []Waiting, free bool) {
	t := q.roamer(now)
	if t == nil {
		t, _ = q.tasks.Min()
		if roomy = p.preferredAmong(q, t, roomy); len(roomy) == 0 {
			return []Waiting{{Reason: PreferredHosts, Detail: p.wishDetail(q, t) + q.patienceLeft(t, now)}}, false
		}
	}
	even, patient := level{queue: q}, q.patient(t, now)
	var taken, unevenRacks, unevenHosts, held int
	for _, n := range roomy {
		switch {
		case q.taken(n):
			taken++
		case patient && !even.rackEven(n.rack):
			unevenRacks++
		case patient && !even.hostEven(n):
			unevenHosts++
		case p.guard.bars(q.shape, n):
			held++
		default:
			return nil, true
		}
	}
	if held > 0 {
		detail := fmt.Sprintf("%s has room, but is held back for a larger task of %s that has waited long", p.guard.node.agent.Host, p.guard.queue.group.job.Name)
		found = append(found, Waiting{Reason: HeldBack, Detail: detail})
	}
	if unevenRacks > 0 {
		found = append(found, Waiting{Reason: RackSaturated, Detail: q.rackDetail() + q.patienceLeft(t, now)})
	}
	if unevenHosts > 0 {
		detail := agents(unevenHosts, "has", "have") + " room, but more of the job's tasks than other hosts" + q.patienceLeft(t, now)
		found = append(found, Waiting{Reason: AgentSaturated, Detail: detail})
	}
	if taken > 0 {
		detail := agents(taken, "has", "have") + " room, but also one of the job's tasks, and `agents: separate` allows one a host"
		found = append(found, Waiting{Reason: AgentSaturated, Detail: detail})
	}
	return found, false
}

// preferredAmong returns the agents of a task's preferred hosts that are in a list that is sorted by host.
func (p *Placer) preferredAmong(q *queue, t *state.Task, sorted []*node) []*node {
	var found []*node
	for _, host := range q.preferred(t) {
		for _, n := range q.wishes.byName[p.shortName(host)].nodes {
			if _, ok := slices.BinarySearchFunc(sorted, n, byHost); ok {
				found = append(found, n)
			}
		}
	}
	return found
}

func (p *Placer) wishDetail(q *queue, t *state.Task) string {
	if !p.hasUsableHost(q, t) {
		return fmt.Sprintf("waiting for %s, which the job cannot use now", namesOf(q.preferred(t)))
	}
	return fmt.Sprintf("waiting for room on %s", namesOf(q.preferred(t)))
}

func byHost(a, b *node) int {
	return cmp.Or(cmp.Compare(a.agent.Host, b.agent.Host), cmp.Compare(a.agent.ID, b.agent.ID))
}

func (q *queue) rackDetail() string {
	var lightest names
	for r := range q.lightestRacks() {
		lightest.add(r.name)
	}
	return fmt.Sprintf("waiting for room in rack %s, with %d of the job's tasks, to keep the racks even", lightest, q.leastRackLoad())
}

func (q *queue) patienceLeft(t *state.Task, now state.Time) string {
	if q.stage.Patience == job.Forever {
		return "; patience is forever"
	}
	return "; patience ends in " + timeLeft(since(t).After(q.stage.Patience), now)
}
