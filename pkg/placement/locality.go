package placement

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// locality indexes a queue's tasks by the hosts that they prefer and may use.
// If the stage names the hosts, every list that is not empty is the queue's own.
type locality struct {
	byHost  map[*host]*taskList
	stops   []stop    // the agents of those hosts
	unbound *taskList // the tasks that may use none of the hosts that they prefer
}

// stop is an agent on which some tasks would like to run.
type stop struct {
	agent *agent
	tasks *taskList
}

func inputHosts(t *state.Task, stage *job.Stage) []string {
	if int(t.ID.Instance) < len(stage.Inputs) {
		return stage.Inputs[t.ID.Instance].PreferHosts
	}
	return nil
}

func (q *queue) preferred(t *state.Task) []string {
	if q.ownHosts {
		return inputHosts(t, q.stage)
	}
	return q.stage.Placement.PreferHosts
}

func (p *Placer) prefers(q *queue, t *state.Task, a *agent) bool {
	p.effort += 2 * len(q.preferred(t))
	return slices.ContainsFunc(q.preferred(t), func(name string) bool { return p.host(name) == a.host })
}

func (p *Placer) indexLocality(q *queue) {
	if len(q.preferred(q.head())) == 0 {
		return
	}
	q.locality = &locality{byHost: map[*host]*taskList{}, unbound: newTree(waitedLonger)}
	if q.ownHosts {
		for t := range q.tasks.Scan {
			p.eachList(q, t, (*taskList).Load)
		}
	} else if p.eachList(q, q.head(), (*taskList).Get); q.locality.stops == nil {
		q.locality.unbound = q.tasks
	}
}

// eachList applies an operation to each list in which a task belongs, and makes the lists that are missing.
func (p *Placer) eachList(q *queue, t *state.Task, apply func(*taskList, *state.Task) (*state.Task, bool)) {
	l, bound := q.locality, false
	for _, name := range q.preferred(t) {
		h := p.host(name)
		if p.effort += 10; l.byHost[h] == nil && q.class.agentOn(h) != nil {
			if l.byHost[h] = q.tasks; q.ownHosts {
				l.byHost[h] = newTree(waitedLonger)
			}
			for _, a := range h.agents {
				l.stops = append(l.stops, stop{a, l.byHost[h]})
			}
		}
		if tasks := l.byHost[h]; tasks != nil {
			apply(tasks, t)
			bound = true
		}
	}
	if !bound {
		apply(l.unbound, t)
	}
}

// firstUnbound returns the first task that would take any host now, or nil.
func (q *queue) firstUnbound(now state.Time) *state.Task {
	switch head := ready(q.tasks, now); {
	case head == nil || q.locality == nil || !q.patient(head, now):
		return head
	case q.stage.Patience == job.Forever:
		return nil
	}
	if q.nominated != "" {
		return q.head() // its instance is down, so it waits for no better host
	}
	return ready(q.locality.unbound, now)
}

// chooseLocal finds a task for one of its preferred hosts. It goes round the hosts, so that
// they fill evenly and the last tasks still find room on one of theirs.
func (ps *pass) chooseLocal(q *queue) (fallback choice) {
	for g, tried := &q.progress, 0; tried < len(g.stops); {
		g.nextStop %= len(g.stops)
		c := ps.chooseOn(q, g.stops[g.nextStop].agent)
		if c.task, c.local = ready(g.stops[g.nextStop].tasks, ps.now), true; c.task == nil || c.offer == nil {
			last := len(g.stops) - 1
			g.stops[g.nextStop], g.stops, tried = g.stops[last], g.stops[:last], 0
			continue
		}
		if c.score.even() && c.score&onLastResort == 0 {
			return c
		} else if c.score.even() && fallback.offer == nil {
			fallback = c
		}
		g.nextStop++
		tried++
	}
	return fallback
}
