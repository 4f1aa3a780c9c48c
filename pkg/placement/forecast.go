package placement

import (
	"slices"
	"sync"

	"github.com/berth-scheduler/berth/internal/base/ranks"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// refusal remembers why FindRoom last found no room, since the wording takes a walk over the agents.
type refusal struct {
	class  *class // nil once anything has changed
	spread *spread
	local  bool // it speaks of one task's preferred hosts, and is true of no other
	why    Waiting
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
	if !p.isNominee(&task) && !task.Pinned() {
		task.Nominated = ""
	}
	ps, q := p.newPass(estimated, now), p.trialQueue(task, c.Stage, now)
	if quotas := p.quotas; len(quotas) > 0 {
		p.quotas = slices.Clone(quotas)
		defer func() { p.quotas = quotas }()
		p.chargeNominees(&task, leaving)
	}
	if leaving != nil && p.state.Task(leaving.ID) != nil && p.state.Task(leaving.ID).State.Placed() {
		leaving = p.state.Task(leaving.ID) // as the spreads have counted it
		p.refund(leaving)
		if a := p.agentByID[leaving.Agent]; a != nil && q.class.mayUse(a) {
			ps.freed, q.own = p.estimate(a, leaving), append(q.own, a)
			p.keepRoom(ps.freed, leaving)
		}
		if spreadKey(leaving.ID.StageKey) == spreadKey(q.StageKey) {
			p.count(q.spread, leaving, -1)
			defer p.count(q.spread, leaving, 1)
		}
	}
	allowed := ps.withinQuota(q)
	if best := ps.choose(q); best.offer != nil && allowed {
		return Forecast{Agent: best.offer.agent.Agent}
	}
	if q.pinned {
		why := ps.obstacles(q, estimated)[0]
		return Forecast{Why: Waiting{why.Reason, why.Detail, 1, c.Stage.Name}}
	}
	r := &p.lastRefusal
	if r.class != q.class || r.spread != q.spread || r.local || q.locality != nil || allowed == (r.why.Reason == RoleQuota) {
		*r = refusal{q.class, q.spread, q.locality != nil, ps.obstacles(q, estimated)[0]}
	}
	return Forecast{Why: Waiting{r.why.Reason, r.why.Detail, 1, c.Stage.Name}}
}

// Rebalance returns those of a service's placed tasks that should move for it to be as even as its stage asks,
// the most useful move first. Each move improves evenness and has room. It returns at most limit, from among
// twice as many of the most crowded. It changes nothing.
func (p *Placer) Rebalance(stage *job.Stage, tasks []*state.Task, limit int) (moves []*state.Task) {
	p.sync(estimated)
	ps := p.newPass(estimated, 1) // the time only tells which agents are a last resort, and none of those is ruled out
	for _, t := range p.mostCrowdedFirst(tasks, stage.Placement.Balance())[:min(len(tasks), 2*limit)] {
		if len(moves) == limit {
			break
		}
		from, q := p.agentByID[t.Agent], p.trialQueue(state.Task{ID: t.ID, Need: stage.Need}, stage, ps.now)
		s := q.spread
		if s == nil || from == nil || !t.State.Placed() || t.Leaving() {
			continue
		}
		// Each move is played on the spread and the estimates, and taken back when all are known.
		p.count(s, t, -1)
		stay, to := s.score(from), ps.choose(q)
		if !q.class.mayUse(from) {
			stay = s.cellScore(s.cell(from)) // its host does not count toward evenness
		}
		if to.offer == nil || to.score/perHostTask >= stay/perHostTask {
			p.count(s, t, 1)
			continue
		}
		a := to.offer.agent
		to.offer.take(q.class.whole)
		s.addOn(a, 1)
		moves = append(moves, t)
		defer p.touchHost(a.host)
		defer s.addOn(a, -1)
		defer p.count(s, t, 1)
	}
	return moves
}

// mostCrowdedFirst orders tasks so that taking them in turn lowers the fullest domain, and in it the fullest host.
func (p *Placer) mostCrowdedFirst(tasks []*state.Task, balance job.Balance) []*state.Task {
	balance.SpreadHosts = true
	for _, valueOf := range Groupings(&p.state.Reader, balance) {
		tasks = ranks.Deal(tasks, valueOf)
	}
	slices.Reverse(tasks)
	return tasks
}

// Snapshot is what a placer knew beyond the state at one moment. It is safe for concurrent use.
type Snapshot struct {
	mu    sync.Mutex // copying a tree writes to its header
	known knowledge
}

func (k knowledge) clone() knowledge {
	k.others, k.nominations, k.arrivals = k.others.Copy(), k.nominations.Copy(), k.arrivals.Copy()
	k.quotas, k.hold.queue = slices.Clone(k.quotas), nil
	return k
}

// Snapshot takes a time that grows only with the number of quotas.
func (p *Placer) Snapshot() *Snapshot { return &Snapshot{known: p.clone()} }

// Placer returns a placer for explanations and previews, on a copy of the state from the same moment. It has
// no pending tasks until they are observed, though it keeps the room of all that are nominated. It holds no
// offers, though its explanations go by those that were held.
func (s *Snapshot) Placer(st *state.State) *Placer {
	p := New(st, "")
	s.mu.Lock()
	p.knowledge, p.source = s.known.clone(), estimated
	s.mu.Unlock()
	for _, h := range p.arrivals.Scan {
		p.heldOn[h.Agent] = append(p.heldOn[h.Agent], h)
	}
	p.arrivals.Clear()
	p.hold.reviewAt = p.hold.until
	return p
}
