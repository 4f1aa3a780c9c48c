// Package plan decides what should happen to a job and to each of its instances. It changes nothing.
//
// Job and Instance take a read-only View and return a Plan: the steps to take now, what the rest waits
// for, and when to look again. The applier takes the steps; explanations are made from the waits; and a
// preview applies the same plans to a copy of the state. So the three cannot disagree.
//
// Job decides how many instances there are and judges deploys and runs. Instance decides everything about
// the tasks of one instance. It reads only those tasks and the job's tallies, so its cost does not depend
// on the size of the job. It returns at most one step, after which the instance is planned again.
//
// What differs between kinds of job is behind the policy interface, in service.go, system.go and batch.go.
package plan

import (
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Plan is what to do about a job or an instance at one moment.
type Plan struct {
	Steps []Step
	// Kills are the tasks that are due a KILL.
	Kills []*state.Task
	Waits []Wait
	// Wake is when to plan again although nothing has changed, or Never.
	Wake state.Time
}

// Step is an atomic group of changes.
// The applier completes a new task with its launch ID, and an event with its number and time.
type Step struct {
	Changes []state.Change
	// Fills marks the first task of a vacant instance. Its job's record implies it, so nothing is lost if it is never stored.
	Fills bool
}

// Put returns a step that stores records.
func Put(records ...state.Record) (s Step) {
	s.Put(records...)
	return s
}

// Delete returns a step that deletes a record.
func Delete(record state.Record) (s Step) {
	s.Delete(record)
	return s
}

// Put adds records to store.
func (s *Step) Put(records ...state.Record) {
	for _, r := range records {
		s.Changes = append(s.Changes, state.Change{Record: r})
	}
}

// Delete adds a record to delete.
func (s *Step) Delete(record state.Record) {
	s.Changes = append(s.Changes, state.Change{Record: record, Delete: true})
}

// Wait is something that cannot be done yet.
type Wait struct {
	For  Obstacle
	Task *state.Task // nil if it is the job that waits
}

// Obstacle is what a plan waits for.
type Obstacle uint8

// The obstacles, the most telling first.
const (
	Held        Obstacle = iota // the Conditions or the brake forbid acting
	Room                        // a working task stays, because its replacement would have no place
	Volumes                     // a drain cannot move a task that has persistent volumes, and may not stop it
	Mesos                       // Mesos has yet to say which of the job's tasks run
	Retirement                  // a replacement is proven, and the budget cannot spare the old task
	Turn                        // the budget lets no further move begin
	Pace                        // enough unhealthy tasks have been killed for now
	AgentReturn                 // a task that was given up may still run
	Offers                      // a large job makes its tasks when offers come
	Backlog                     // so many tasks are pending that no more are made for now
	StoreRoom                   // the store is too full for a large job to grow

	// Those above are lifted by something outside the instance, so the applier keeps a queue for each.
	// The rest end with a change of the instance itself, or at its Wake, and only serve explanations.
	Replacement
	EarlierProcess
	Proof // a scale-down waits for new instances to prove themselves
	Unreachable
	Finishing
	OtherTasks // a system task stops last in a drain
	NoHosts
	Promotion
	NextStep // it could move now, and the applier has yet to come to it
	DrainFailed
	DeployPaused
	Starting
	ActiveRun
	Schedule
)

// Queued is the number of obstacles that have a queue.
const Queued = Replacement

// policy is what one kind of job does in its own way.
type policy interface {
	// planJob decides which instances there should be.
	planJob(p *planner)
	// planInstance decides what is particular to the kind about one instance.
	planInstance(p *planner, in *instance)
	// successor returns the task that follows a holder with this ending, or nil.
	successor(p *planner, in *instance, ended *state.Task, e ending) *state.Task
	// evict ends a task whatever the budget. replaceLost gives up an instance's unreachable holder.
	evict(p *planner, in *instance, task *state.Task, cause state.Cause) Step
	replaceLost(p *planner, in *instance) Step
	// runsOnce reports whether a task's result counts, so that it must be learnt, and two attempts may not overlap.
	runsOnce() bool

	// count returns the instances that a spec gives the job.
	count(v *View, spec *job.Spec) int32
	// revised and started complete an operator's change with what it means for the kind. before is nil for a new job.
	revised(e *Edit, before *state.Version)
	started(e *Edit)
}

func policyOf(kind job.Kind) policy {
	switch kind {
	case job.Service:
		return service{}
	case job.System:
		return system{}
	default:
		return batch{}
	}
}

// HasRuns reports whether a job's tasks belong to runs and end by themselves. Otherwise they are kept running, and can be moved.
func HasRuns(j *state.Job) bool { return policyOf(j.Kind).runsOnce() }

// CountFor returns the instances that the job would have with a spec.
func (v *View) CountFor(spec *job.Spec) int32 { return policyOf(v.Job.Kind).count(v, spec) }

// planner builds one Plan.
type planner struct {
	*View
	Plan
	policy  policy
	pending *int32 // the job's pending tasks, once they are counted
}

func newPlanner(v *View) *planner {
	return &planner{View: v, Plan: Plan{Wake: state.Never}, policy: policyOf(v.Job.Kind)}
}

// Job plans what concerns a job as a whole.
func Job(v *View) Plan {
	p := newPlanner(v)
	if v.Job.Idle() {
		return p.Plan
	}
	if next := v.Job.Rewound(v.Now); next == nil || !p.rewind(next, nil) {
		p.policy.planJob(p)
		p.pruneTasks()
		p.erase()
	}
	if p.full() {
		p.Wake = p.Now
	}
	return p.Plan
}

// amendJob has a step change the job's record, on top of any change that the step makes to it already.
func (p *planner) amendJob(step *Step, change func(*state.Job)) {
	for _, c := range step.Changes {
		if j, amended := c.Record.(*state.Job); amended {
			change(j)
			return
		}
	}
	j := *p.Job
	change(&j)
	step.Put(&j)
}

func (p *planner) do(step Step) { p.Steps = append(p.Steps, step) }

// full reports whether the plan has as many steps as the applier will take at once.
func (p *planner) full() bool { return len(p.Steps) >= p.Limit }

func (p *planner) wait(obstacle Obstacle, task *state.Task) {
	if task != nil || !p.awaits(obstacle) {
		p.Waits = append(p.Waits, Wait{obstacle, task})
	}
}

// due reports whether a time has come, and otherwise asks to be woken then.
func (p *planner) due(at state.Time) bool {
	if at > p.Now {
		p.Wake = min(p.Wake, at)
	}
	return at <= p.Now
}

// may reports whether a condition holds, and otherwise notes that the task waits.
func (p *planner) may(condition bool, obstacle Obstacle, task *state.Task) bool {
	if !condition {
		p.wait(obstacle, task)
	}
	return condition
}

// mayAct reports whether Berth may launch and kill.
func (p *planner) mayAct(task *state.Task) bool {
	return p.may(p.Permits(p.State, state.NoCause), Held, task)
}

// mayChoose reports whether Berth may also rely on what it has stored of the job's tasks.
func (p *planner) mayChoose(task *state.Task) bool {
	return p.mayAct(task) && p.may(p.ReconciledAt != 0, Mesos, task)
}

// rewind stores a record whose times were moved back, unless it may be this leader's clock that is wrong.
func (p *planner) rewind(record state.Record, task *state.Task) bool {
	if p.may(!p.ClockDisputed, Held, task) {
		p.do(Put(record))
	}
	return !p.ClockDisputed
}

func (v *View) event(kind, message string) *state.Event {
	return &state.Event{Type: kind, Job: v.Job.Key.Name, Message: message}
}

func taskEvent(kind, message string, task *state.Task) *state.Event {
	return &state.Event{Type: kind, Message: message, Job: task.ID.Job.Name, Task: task.ID.String(), Host: task.Host, Rack: task.Rack}
}
