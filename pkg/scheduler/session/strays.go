package session

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	maxStrays = 10_000
	// Mesos does not remember a KILL, so a stray's is repeated: this often until Mesos confirms it, and after
	// that seldom, because each one starts the task's grace anew, and no record says how long that is.
	strayKillRepeat     = 5 * time.Second
	confirmedKillRepeat = 15 * time.Minute
)

// strays are tasks that Mesos runs and the store does not count as live.
type strays struct {
	// doomed are those that the store shows to be superseded or removed, with the time of their next KILL.
	doomed agenda.Agenda[protocol.TaskRef, state.Time]
	// spared are the rest, by task ID. Berth lists them and leaves them alone.
	spared map[string]protocol.TaskRef
}

// Strays lists the tasks that the store lacks: those that are left alone, and those that are to be killed.
func (s *Session) Strays() (spared, doomed []protocol.TaskRef) {
	spared = slices.SortedFunc(maps.Values(s.strays.spared), func(a, b protocol.TaskRef) int { return cmp.Compare(a.Task, b.Task) })
	return spared, slices.Collect(s.strays.doomed.All())
}

// Stray returns the spared task with this ID, if there is one.
func (s *Session) Stray(id string) (protocol.TaskRef, bool) {
	ref, ok := s.strays.spared[id]
	return ref, ok
}

// Doom has a task killed that has no live record.
func (s *Session) Doom(ref protocol.TaskRef) {
	if !s.strays.doomed.Has(ref) {
		s.strays.doomed.Set(ref, s.now())
	}
}

// followDoomed applies news of a task to its KILL, if it has one.
func (s *Session) followDoomed(ref protocol.TaskRef, phase protocol.Phase) {
	if !phase.Alive() {
		s.strays.doomed.Remove(ref)
	} else if phase == protocol.Killing && s.strays.doomed.Has(ref) {
		s.strays.doomed.Set(ref, s.now().Add(confirmedKillRepeat))
	}
}

func (s *Session) killStrays() {
	for {
		ref, due := s.strays.doomed.Pop(s.now())
		if !due {
			return
		}
		s.strays.doomed.Set(ref, s.now().Add(strayKillRepeat))
		s.applier.Call(protocol.Kill{TaskRef: ref})
	}
}

// updateEnded handles news of a task whose end is stored. That end is final, so a task that lives on is killed.
func (s *Session) updateEnded(task *state.Task, u *protocol.Update) {
	ref := protocol.TaskRef{Task: u.Task, Agent: task.Agent}
	s.Doom(ref)
	s.followDoomed(ref, u.Phase)
	if task.MayLive && u.Phase.Ended() && ref == protocol.RefOf(task) {
		confirmed := *task
		confirmed.MayLive, confirmed.Message = false, "given up while its agent could not be reached; it has since ended"
		s.applier.Put(&confirmed)
	}
}

// updateStray handles news of a task that the store lacks, or has never launched. v is nil if its job is unknown.
// It returns the task's new record if it is adopted.
func (s *Session) updateStray(v *plan.View, id state.TaskID, u *protocol.Update) *state.Task {
	ref := protocol.TaskRef{Task: u.Task, Agent: u.Agent}
	if v != nil && u.Phase.Alive() && s.state.Control().Brake.Is(state.Restored) {
		s.applier.Apply(v.AdoptRun(id.Run))
	}
	switch {
	case v != nil && (u.Phase.Alive() || u.UUID != nil) && adoptable(v, id) && s.knownRolledBack(v, id, u):
		delete(s.strays.spared, u.Task)
		return s.adopt(v, id, u)
	case !u.Phase.Alive():
		delete(s.strays.spared, u.Task)
	case v != nil && superseded(v, id):
		s.Doom(ref)
	case s.strays.spared[u.Task] != ref && len(s.strays.spared) < maxStrays:
		if len(s.strays.spared) == 0 {
			s.applier.Put(&state.Event{Type: "task.stray", Task: u.Task, Message: "Mesos runs tasks that the store lacks; `berth status` lists them, and they are left alone"})
		}
		s.strays.spared[u.Task] = ref
	}
	s.followDoomed(ref, u.Phase)
	return nil
}

func superseded(v *plan.View, id state.TaskID) bool {
	if run := v.State.Run(id.Job, id.Run); v.Job.Deleted || id.Run > 0 && id.Run <= v.Job.LastRun && (run == nil || run.State.Ended()) {
		return true
	}
	for task := range v.State.SlotTasks(id.Slot) {
		if task.ID.Attempt >= id.Attempt && task.ID != id {
			return true
		}
	}
	return false
}
