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
	pollEvery = 3 * time.Second
	// calmLimit is shorter than the period of reconciliation, which would make up for much that the core forgot.
	calmLimit = 12 * time.Minute
	// lossyCalmLimit allows for that period, where the only word of something may have been lost.
	lossyCalmLimit = 25 * time.Minute
	// clockTolerance is how far in the future a stored time may stay.
	clockTolerance = 10 * time.Second
)

// beginCalm ends the faults, and polls the cluster until it has converged.
func (w *world) beginCalm() {
	w.log("the calm begins")
	w.calm = true
	limit, closed := calmLimit, pick(w, racks...)
	if w.coverage[faults[eventLost].name]+w.coverage[faults[callLost].name] > 0 {
		limit = lossyCalmLimit
	}
	// Runs that were queued before the calm take their turns, and each gets a minute more.
	for run := range w.checker.state.AllRuns() {
		if run.State == state.RunQueued {
			limit += time.Minute
		}
	}
	var poll func()
	poll = func() {
		if w.operator.unanswered == 0 {
			w.operator.repair(closed)
		}
		w.checker.checkUnheard()
		why := w.unconverged()
		if w.done = why == ""; !w.done && w.now > w.calmAt()+limit {
			w.fail("convergence", "%s%s", why, w.reasons())
		} else if w.done {
			w.leader().checkClear()
		}
		w.after(pollEvery, poll)
	}
	poll()
}

// repair does what only an operator can. Drains and freezes stay in one rack.
func (o *operator) repair(closed string) {
	stored := o.checker.state
	if brake := stored.Control().Brake; brake.Pauses() {
		o.resume()
	} else {
		o.confirmDeaths() // the brake for a mass loss must then release itself
	}
	if o.Features {
		o.repairFeatures()
	}
	for intent := range stored.Intents() {
		for _, a := range o.master.agents {
			if h := a.host; h.within(intent.Target) && h.rack != closed && intent.Target.Scope != state.MaintenanceScope {
				o.actOn(intent.Target, scheduler.MachineAction{Verb: scheduler.Activate})
				break
			}
		}
	}
	for j := range stored.Jobs("") {
		if j.Kind.Finishes() || j.Stopped || j.Deploy.Active() {
			continue
		}
		if stored.Spec(j).Args[0] != serves || j.Deploy != nil && j.Deploy.State == state.DeployHeld {
			o.revise(o.original(j.Key.Name), serves)
		}
	}
}

// unconverged returns one way in which the cluster has not converged, if there is any.
func (w *world) unconverged() string {
	l := w.leader()
	switch {
	case l == nil || l.connection == nil || l.connection != w.master.subscriber:
		return "no leader is subscribed"
	case w.operator.unanswered > 0 || l.committing:
		return "a command or a commit is under way"
	case w.checker.state.Control().Brake != nil:
		return "the brake is on"
	case l.clocks.heard < len(l.clocks.peers):
		return "the leader has not compared its clock"
	}
	for j := range w.checker.state.AllJobs() {
		if why := cmp.Or(w.unconvergedJob(j), w.checker.excessHistory(j)); why != "" {
			return j.Key.Name + " " + why
		}
	}
	overview := l.core.answer(scheduler.Query{Overview: true}).Overview
	return cmp.Or(w.unconvergedMachine(), w.unconvergedReservation(), w.unconvergedProcess(overview), w.unconvergedOffer(overview))
}

func (w *world) unconvergedJob(j *state.Job) string {
	stored, wanted := w.checker.state, !j.Stopped && !j.Deleted
	current := stored.Version(j.Key, j.Version)
	serving, limit := int32(0), state.At(w.trueTime().Add(clockTolerance))
	if max(j.UpdatedAt, j.LastTick) > limit {
		return "keeps a time that a fast clock left behind"
	}
	for task := range stored.JobTasks(j.Key) {
		if task.ChangedAt > limit {
			return fmt.Sprintf("keeps a time that a fast clock left behind, in %s", task.ID)
		}
		if task.State.Ended() {
			continue
		}
		p := w.master.processes[task.ID.String()]
		if p == nil || p.anyMember(func(m *process) bool { return !m.serving() }) || !task.Available() || task.Released || task.Batch() || !wanted {
			return fmt.Sprintf("has the task %s", describe(task))
		}
		if own := stored.Version(j.Key, task.Version); program(p.args) != program(current.Spec.Args) || own == nil || own.Generation != current.Generation {
			return fmt.Sprintf("has the outdated task %s", describe(task))
		}
		serving++
	}
	if hosts := slices.DeleteFunc(slices.Clone(w.master.hosts), func(h *host) bool {
		return j.Kind != job.System || !wanted || w.checker.closed(h) || !h.allowedBy(current.Spec.Placement)
	}); j.Kind == job.System && int(serving) != len(hosts) {
		return fmt.Sprintf("runs on %d of %d hosts", serving, len(hosts))
	}
	if !j.Kind.Finishes() {
		if wanted && (serving != j.Instances || j.Deploy.Active() && j.Instances > 0) { // a deploy stands still at 0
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
	if scheduled := current.Spec.Schedule != ""; wanted && (scheduled && j.LastTick < state.At(w.trueTime())/tickEvery*tickEvery || !scheduled && !ran) {
		return "lacks a run that is due"
	}
	return ""
}

func (w *world) unconvergedMachine() string {
	stored := w.checker.state
	for _, a := range w.master.agents {
		known := stored.Agent(a.id)
		if alive := known != nil && known.Liveness == state.Alive; alive == a.retired || !a.retired && (!a.connected() || known.Unheard()) {
			return fmt.Sprintf("agent %s is away, or stored as %+v", a.id, known)
		}
	}
	for intent := range stored.Intents() {
		// Only a host's agent tells of its window, so one that never returns stays closed.
		inService := slices.ContainsFunc(w.master.hosts, func(h *host) bool { return h.within(intent.Target) })
		if intent.Target.Scope == state.MaintenanceScope && inService {
			return fmt.Sprintf("%s is still closed for maintenance", intent.Target.Name)
		}
		if intent.Want == state.Decommission && !intent.Failed() && (intent.EmptiedAt == 0 || !intent.Surveyed) {
			return fmt.Sprintf("the drain of %s has not finished", intent.Target)
		}
	}
	return ""
}

// unconvergedProcess allows strays only after a restore, and only if the leader lists them.
func (w *world) unconvergedProcess(overview *scheduler.Overview) string {
	for _, h := range w.master.hosts {
		for _, p := range h.agent.tasks {
			stored := w.checker.state.Task(p.task.ID)
			listed := w.checker.restored && slices.Contains(overview.Strays, protocol.TaskRef{Task: p.id, Agent: p.agent.id})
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

func (w *world) unconvergedOffer(overview *scheduler.Overview) string {
	for _, a := range w.master.agents {
		if len(a.offers) > 0 {
			return fmt.Sprintf("offer %s is held", a.offers[0].id)
		}
	}
	if !w.master.suppressed {
		return "offers are not suppressed"
	}
	if overview.Offers > 0 || overview.Unanswered > 0 || len(overview.Strays) > 0 && !w.checker.restored {
		return fmt.Sprintf("the leader reports %+v", overview)
	}
	return ""
}

// reasons returns the leader's own account of what waits.
func (w *world) reasons() string {
	var query scheduler.Query
	for j := range w.checker.state.Jobs("") {
		query.Waiting = append(query.Waiting, j.Key.Name)
	}
	if l := w.leader(); l != nil {
		return fmt.Sprintf("; the leader says %+v", l.core.answer(query).Waiting)
	}
	return ""
}
