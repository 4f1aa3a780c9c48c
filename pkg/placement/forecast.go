package placement

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// refusal remembers why FindRoom last found no room, since the wording takes a walk over the agents.
type refusal struct {
	version uint64
	class   *class
	spread  *spread
	why     Waiting
}

// trialQueue returns a queue, known to nothing else, that holds a copy of a task whose patience is over.
func (p *Placer) trialQueue(t state.Task, stage *job.Stage, now state.Time) *queue {
	if t.CreatedAt = now; stage.Patience != job.Forever {
		t.CreatedAt = now.After(-stage.Patience)
	}
	t.NotBefore = t.CreatedAt
	q := &queue{queueKey: queueKeyOf(&t, stage), stage: stage, tasks: newTree(waitedLonger), serial: uint64(t.ID.Instance)}
	q.tasks.Load(&t)
	p.prepare(q)
	return q
}

// FindRoom says where a candidate would be placed once its patience is over, on what should be free
// after the end of a task that is leaving, which may be nil. It changes nothing.
func (p *Placer) FindRoom(c Candidate, leaving *state.Task, now state.Time) Forecast {
	p.sync(estimated)
	task := *c.Task
	if _, i := p.nominees(&task); i < 0 {
		task.Nominated = ""
	}
	ps, q := p.newPass(estimated, now), p.trialQueue(task, c.Stage, now)
	if leaving != nil {
		leaving = p.state.Task(leaving.ID) // as the spreads have counted it
	}
	if quotas := p.quotas; len(quotas) > 0 {
		p.quotas = slices.Clone(quotas)
		defer func() { p.quotas = quotas }()
		p.chargeNominees(&task, leaving)
	}
	if leaving != nil && leaving.State.Placed() {
		p.refund(leaving)
		if a := p.agentByID[leaving.Agent]; a != nil && q.class.mayUse(a) {
			ps.freed = p.estimate(a, leaving)
			p.keepRoom(ps.freed, leaving)
		}
		if leaving.ID.Job == q.Job && leaving.ID.Step == q.Step {
			p.count(q.spread, leaving, -1)
			defer p.count(q.spread, leaving, 1)
		}
	}
	allowed := ps.withinQuota(q)
	if best := ps.choose(q); best.offer != nil && allowed {
		return Forecast{Agent: best.offer.agent.Agent}
	}
	r := &p.lastRefusal
	if r.version != p.version || r.class != q.class || r.spread != q.spread || q.locality != nil || allowed == (r.why.Reason == RoleQuota) {
		*r = refusal{p.version, q.class, q.spread, ps.obstacles(q, p.diagnose(q.class, estimated))[0]}
	}
	if q.locality != nil {
		r.class = nil // what it says of hosts is not true of the class
	}
	return Forecast{Why: Waiting{r.why.Reason, r.why.Detail, 1, c.Stage.Name}}
}

// Rebalance returns those of a service's placed tasks that should move for it to be as even as its stage asks,
// the most useful move first. Each move improves evenness and has room. It changes nothing.
func (p *Placer) Rebalance(stage *job.Stage, tasks []*state.Task) (moves []*state.Task) {
	p.sync(estimated)
	ps := p.newPass(estimated, p.state.Clock())
	for _, t := range mostCrowdedFirst(tasks, stage.Placement.RackSensitive) {
		from, q := p.agentByID[t.Agent], p.trialQueue(state.Task{ID: t.ID, Need: stage.Need}, stage, ps.now)
		s := q.spread
		if s == nil || from == nil || !t.State.Placed() || t.Leaving() {
			continue
		}
		// The move is played on the spread and the estimates, and taken back when all are known.
		s.add(from.host, from.rack, 0, -1)
		stay := s.score(from)
		if !q.class.mayUse(from) {
			stay = s.rackScore(from.rack) // its host does not count toward evenness
		}
		to := ps.choose(q)
		if to.offer == nil || to.score/perHostTask >= stay/perHostTask {
			s.add(from.host, from.rack, 0, 1)
			continue
		}
		a := to.offer.agent
		to.offer.take(q.class.whole)
		s.add(a.host, a.rack, 1, 1)
		moves = append(moves, t)
		defer func() {
			s.add(a.host, a.rack, -1, -1)
			s.add(from.host, from.rack, 0, 1)
			p.touchHost(a.host)
		}()
	}
	return moves
}

// mostCrowdedFirst orders tasks so that taking them in turn lowers the fullest rack, and in it the fullest host.
func mostCrowdedFirst(tasks []*state.Task, byRack bool) []*state.Task {
	tasks = slices.Clone(tasks)
	sortByPosition := func(place func(*state.Task) string) {
		counts, position := map[string]int{}, make(map[*state.Task]int, len(tasks))
		for _, t := range tasks {
			counts[place(t)]++
			position[t] = counts[place(t)]
		}
		slices.SortStableFunc(tasks, func(a, b *state.Task) int { return cmp.Compare(position[a], position[b]) })
	}
	if sortByPosition(func(t *state.Task) string { return t.Host }); byRack {
		sortByPosition(func(t *state.Task) string { return t.Rack })
	}
	slices.Reverse(tasks)
	return tasks
}
