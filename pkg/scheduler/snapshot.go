package scheduler

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/fault"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Snapshot is a core at one moment, for answering questions beside the loop. It belongs to one goroutine.
type Snapshot struct {
	config     Config
	state      *state.State
	placer     *placement.Snapshot
	now        state.Time
	conditions plan.Conditions
	overview   Overview
	doomed     []protocol.TaskRef
	waiting    [plan.Queued]map[state.JobKey]bool // the jobs that wait for each obstacle
}

// Snapshot copies no record, so its cost does not grow with the number of tasks.
func (c *Core) Snapshot() *Snapshot {
	s := &Snapshot{
		config: c.config, state: c.applier.Snapshot(), placer: c.placer.Snapshot(), now: c.applier.Now(), conditions: c.applier.Conditions(),
		waiting: c.applier.Waiting(),
	}
	s.overview = Overview{Subscribed: c.session.Stream() != 0, Cause: s.conditions.Disconnected, Suppressed: c.session.Suppressed(), Unanswered: c.session.Unreconciled()}
	s.overview.Offers, _ = c.placer.Held()
	s.overview.Strays, s.doomed = c.session.Strays()
	return s
}

// Answer answers a query. A panic costs only this answer, since it works on copies.
func (s *Snapshot) Answer(q Query) (a Answer) {
	if failure := fault.Catch(func() { a = s.answer(q) }); failure != "" {
		return Answer{Refusal: refuse(Conflict, "there is no answer, because of a fault in Berth: %s", failure)}
	}
	return a
}

func (s *Snapshot) answer(q Query) (a Answer) {
	var present *copied
	if len(q.Waiting)+len(q.Blocked) > 0 {
		present = s.copy(s.conditions, s.waiting[plan.Mesos])
	}
	for _, name := range q.Waiting {
		if j := s.state.Job(name); j != nil {
			if a.Waiting == nil {
				a.Waiting = map[string][]placement.Waiting{}
			}
			a.Waiting[name] = append(s.strayOnVolumes(j), present.explain(j.Key, nil)...)
		}
	}
	for _, target := range q.Blocked {
		a.Blocked = append(a.Blocked, present.blockers(target))
	}
	switch {
	case len(q.Drain) > 0:
		a.Drain, a.DrainNote, a.Refusal = s.previewDrain(q.Drain, q.Volumes)
	case q.Put != nil:
		a.Put, a.Refusal = s.previewJob(q.Put.Name, &Command{Put: &PutJob{Spec: q.Put}})
	case q.Job != nil:
		a.Put, a.Refusal = s.previewJob(q.Job.Name, &Command{Job: q.Job})
	}
	if q.Overview {
		a.Overview = new(s.overview)
		for _, obstacle := range []plan.Obstacle{plan.Room, plan.Volumes, plan.Mesos, plan.Retirement, plan.Turn} {
			for key := range s.waiting[obstacle] {
				a.Overview.Waiting = append(a.Overview.Waiting, key.Name)
			}
		}
		if slices.Sort(a.Overview.Waiting); !q.Brief && s.state.Control().Brake.Pauses() {
			a.Overview.OnResume = s.previewResume()
		}
	}
	return a
}

// strayOnVolumes names a task that the store lacks, as after a restore, and that holds the volumes which an instance waits for.
func (s *Snapshot) strayOnVolumes(j *state.Job) []placement.Waiting {
	for _, stray := range s.overview.Strays {
		id, err := state.ParseTaskID(stray.Task)
		if r := s.state.CurrentReservation(j.Key.Name, id.Instance); err == nil && id.Job.Name == j.Key.Name && r != nil && r.Agent == stray.Agent && id.Instance < j.Instances {
			detail := fmt.Sprintf("the volumes of instance %d are used by a task that the store lacks: `berth task kill %s` ends it", id.Instance, stray.Task)
			return []placement.Waiting{{Reason: placement.VolumePinned, Detail: detail, Tasks: 1}}
		}
	}
	return nil
}

// copied is a second core, on a copy of a snapshot's state. No event from Mesos reaches it, and it loads only the jobs that it is asked about.
type copied struct {
	*Core
	waits map[state.JobKey][]plan.Wait // as last explained; many drains share a job
}

// detached is the observer of a copied core.
type detached struct {
	*Snapshot
	unreconciled map[state.JobKey]bool
}

func (d *detached) Reconciled(key state.JobKey) bool { return !d.unreconciled[key] }
func (d *detached) Loaded(key state.JobKey) bool     { return d.atRest(d.state.JobByKey(key)) }
func (*detached) Changed(_, _ state.Record)          {}
func (*detached) Hurry(state.JobKey)                 {}
func (*detached) InFlight(state.TaskID) bool         { return false }

// atRest reports whether nothing of a service is on its way anywhere, or waits to be. j may be nil.
func (s *Snapshot) atRest(j *state.Job) bool {
	if j == nil {
		return true
	}
	counts := s.state.RunCounts(j.Key, 0)
	return counts.Live() == counts.Proven && !j.Deploy.Active() &&
		!slices.ContainsFunc(s.waiting[:], func(jobs map[state.JobKey]bool) bool { return jobs[j.Key] })
}

func (s *Snapshot) copy(conditions plan.Conditions, unreconciled map[state.JobKey]bool) *copied {
	records := s.state.Snapshot()
	c := assemble(s.config, records, s.placer.Placer(records), &detached{s, unreconciled}, rand.NewChaCha8([32]byte{}), s.now, false)
	c.applier.SetConditions(conditions)
	c.applier.StopDeadlines()
	return &copied{c, map[state.JobKey][]plan.Wait{}}
}

// explain gives every reason why a job waits, the most telling first; or, given some of its tasks, why these stay where they are.
func (c *copied) explain(key state.JobKey, only map[state.TaskID]bool) []placement.Waiting {
	v := c.applier.View(key)
	if v == nil {
		return []placement.Waiting{{Reason: placement.Damaged, Tasks: int(c.state.JobByKey(key).Instances), Detail: c.applier.Damage(key)}}
	}
	if v.Job.Idle() {
		return []placement.Waiting{{Reason: placement.SetAside, Tasks: int(c.state.JobCounts(v.Job).Pending), Detail: v.WayOn()}}
	}
	if _, known := c.waits[key]; !known {
		waits, failure := c.applier.Waits(v)
		if failure != "" {
			return []placement.Waiting{{Reason: placement.SetAside, Detail: "the job cannot be planned: " + failure}}
		}
		c.waits[key] = waits
	}
	waits, pending := c.waits[key], only == nil
	if only != nil {
		// A replacement stays for as long as the move that it belongs to waits.
		slots := map[state.Slot]bool{}
		for id := range only {
			slots[id.Slot] = true
		}
		waits = slices.DeleteFunc(slices.Clone(waits), func(w plan.Wait) bool { return w.Task == nil || !slots[w.Task.ID.Slot] })
		// Pending tasks are the reason only if they are the replacements.
		has := func(o plan.Obstacle) bool {
			return slices.ContainsFunc(waits, func(w plan.Wait) bool { return w.For == o })
		}
		pending = has(plan.Replacement) || has(plan.Turn) && !has(plan.Retirement) && !slices.ContainsFunc(waits, func(w plan.Wait) bool { return w.Task.Pinned() })
	}
	var reasons []placement.Waiting
	if tasks := int(c.state.JobCounts(v.Job).Pending); pending && tasks > 0 && v.Permits(c.state, state.NoCause) {
		reasons = c.placer.Explain(key, v.Now)
	} else if pending && tasks > 0 {
		reasons = []placement.Waiting{v.ExplainHold(tasks)}
	}
	return append(reasons, plan.Explain(v, waits)...)
}

// tasksOn returns, by job, the placed tasks on hosts or racks.
func (c *copied) tasksOn(targets ...state.Target) (jobs []state.JobKey, tasks map[state.JobKey]map[state.TaskID]bool) {
	tasks = map[state.JobKey]map[state.TaskID]bool{}
	for _, target := range targets {
		for agent := range c.state.AgentsOf(target) {
			for task := range c.state.AgentTasks(agent.ID) {
				if tasks[task.ID.Job] == nil {
					tasks[task.ID.Job] = map[state.TaskID]bool{}
				}
				tasks[task.ID.Job][task.ID] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(tasks), state.JobKey.Compare), tasks
}

// blockers says, for each job with tasks on a host or rack, why they are still there.
func (c *copied) blockers(target state.Target) (blockers []Blocker) {
	jobs, tasks := c.tasksOn(target)
	for _, key := range jobs {
		// A system task waits for the others, and blocks nothing.
		reasons := slices.DeleteFunc(c.explain(key, tasks[key]), func(w placement.Waiting) bool { return w.Reason == placement.StopsLast })
		if len(reasons) > 0 {
			reasons[0].Tasks = len(tasks[key])
			blockers = append(blockers, Blocker{key.Name, reasons[0]})
		}
	}
	return blockers
}
