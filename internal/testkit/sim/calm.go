package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	lookEvery = 3 * time.Second
	// calmLimit is shorter than the period of reconciliation, which would make up for much that the core forgot.
	calmLimit = 12 * time.Minute
	// lossyCalmLimit allows for that period, where the only word of something may have been lost.
	lossyCalmLimit = 25 * time.Minute
)

// beginCalm ends the faults, and looks at the cluster until it has converged.
func (w *world) beginCalm() {
	w.log("the calm begins")
	w.calm = true
	limit, closed := calmLimit, pick(w, racks...)
	if w.coverage[faults[newsLost].name]+w.coverage[faults[callLost].name] > 0 {
		limit = lossyCalmLimit
	}
	var look func()
	look = func() {
		if w.operator.unanswered == 0 {
			w.operator.mend(closed)
		}
		lack := w.lack()
		if w.done = lack == ""; !w.done && w.now > stormLength+limit {
			w.fail("convergence", "%s%s", lack, w.reasons())
		}
		w.after(lookEvery, look)
	}
	look()
}

// mend does what only an operator can. Drains and freezes stay in one rack.
func (o *operator) mend(closed string) {
	stored := o.ledger.state
	if brake := stored.Control().Brake; brake == nil {
		o.confirmDeaths()
	} else if !brake.Is(state.MassLoss) {
		o.resume()
	}
	for intent := range stored.Intents() {
		for _, h := range o.master.hosts {
			if h.within(intent.Target) && h.rack != closed && intent.Target.Scope != state.MaintenanceScope {
				o.actOn(intent.Target, scheduler.MachineAction{Verb: scheduler.Activate})
				break
			}
		}
	}
	for j := range stored.Jobs("") {
		if j.Kind != job.Service || j.Stopped || j.Deploy.Active() {
			continue
		}
		if behaviourOf(stored.Spec(j).Command) != serves || j.Deploy != nil && j.Deploy.State == state.DeployHeld {
			o.revise(o.original(j.Key.Name), serves)
		}
	}
}

// lack returns one way in which the cluster has not converged, if there is any.
func (w *world) lack() string {
	l := w.leader()
	switch {
	case l == nil || l.stream == nil || l.stream != w.master.stream:
		return "no leader is subscribed"
	case w.operator.unanswered > 0 || l.taken != nil:
		return "a command or a commit is under way"
	case w.ledger.state.Control().Brake != nil:
		return "the brake is on"
	}
	for j := range w.ledger.state.AllJobs() {
		if lack := w.jobLack(j, l); lack != "" {
			return j.Key.Name + " " + lack
		}
	}
	overview := l.core.Snapshot().Answer(scheduler.Query{Overview: true}).Overview
	return cmp.Or(w.machineLack(), w.processLack(overview), w.offerLack(overview))
}

func (w *world) jobLack(j *state.Job, l *leader) string {
	stored, wanted := w.ledger.state, !j.Stopped && !j.Deleted
	current := stored.Version(j.Key, j.Version)
	serving := int32(0)
	for task := range stored.JobTasks(j.Key) {
		if task.State.Ended() {
			continue
		}
		p := w.master.processes[task.ID.String()]
		if p == nil || !p.serving() || !task.Ready() || task.Released || task.Batch() || !wanted {
			return fmt.Sprintf("has the task %s", describe(task))
		}
		if p.Stage.Command != current.Spec.Command && !w.ledger.rewound || stored.Version(j.Key, task.Version).Generation != current.Generation {
			return fmt.Sprintf("has the outdated task %s", describe(task))
		}
		serving++
	}
	if j.Kind == job.Service {
		if wanted && (serving != j.Instances || j.Deploy.Active()) {
			return fmt.Sprintf("has %d of %d instances, and the deploy %+v", serving, j.Instances, j.Deploy)
		}
		return ""
	}
	ran := false
	for run := range stored.Runs(j.Key) {
		if !run.State.Ended() {
			return fmt.Sprintf("has run %d %s", run.Number, run.State)
		}
		ran = ran || (run.State == state.RunFinished || run.State == state.RunFailed) && stored.Version(j.Key, run.Version).Generation == current.Generation
	}
	if scheduled := current.Spec.Schedule != ""; wanted && (scheduled && j.LastTick < state.At(l.wallClock())/tickEvery*tickEvery || !scheduled && !ran) {
		return "lacks a run that is due"
	}
	return ""
}

func (w *world) machineLack() string {
	stored := w.ledger.state
	for _, a := range w.master.agents {
		known := stored.Agent(a.id)
		if alive := known != nil && known.Liveness == state.Alive; alive == a.retired || !a.retired && !a.connected() {
			return fmt.Sprintf("agent %s is away, or stored as %+v", a.id, known)
		}
	}
	for intent := range stored.Intents() {
		if intent.Target.Scope == state.MaintenanceScope {
			return fmt.Sprintf("%s is still closed for maintenance", intent.Target.Name)
		}
		if intent.Want == state.Decommission && !intent.Failed() && (intent.EmptiedAt == 0 || !intent.Surveyed) {
			return fmt.Sprintf("the drain of %s has not finished", intent.Target)
		}
	}
	return ""
}

// processLack allows strays only after a restore, and only if the leader lists them.
func (w *world) processLack(overview *scheduler.Overview) string {
	for _, h := range w.master.hosts {
		for _, p := range h.agent.tasks {
			stored := w.ledger.state.Task(p.Task.ID)
			listed := w.ledger.rewound && slices.Contains(overview.Strays, protocol.TaskRef{Task: p.id, Agent: p.agent.id})
			switch {
			case len(p.unacknowledged) > 0:
				return p.id + " has an update that is not acknowledged"
			case (stored == nil || !stored.Ready()) && !listed:
				return p.id + " is a stray"
			}
		}
	}
	return ""
}

func (w *world) offerLack(overview *scheduler.Overview) string {
	for _, a := range w.master.agents {
		if len(a.offers) > 0 {
			return fmt.Sprintf("offer %s is held", a.offers[0].id)
		}
	}
	if !w.master.suppressed {
		return "offers are not suppressed"
	}
	if overview.Offers > 0 || overview.Unanswered > 0 || len(overview.Strays) > 0 && !w.ledger.rewound {
		return fmt.Sprintf("the leader reports %+v", overview)
	}
	return ""
}

// reasons returns the leader's own account of what waits.
func (w *world) reasons() string {
	var query scheduler.Query
	for j := range w.ledger.state.Jobs("") {
		query.Waiting = append(query.Waiting, j.Key.Name)
	}
	if l := w.leader(); l != nil {
		return fmt.Sprintf("; the leader says %+v", l.core.Snapshot().Answer(query).Waiting)
	}
	return ""
}
