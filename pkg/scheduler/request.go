package scheduler

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/internal/base/fault"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A command that is sent again within these bounds gets its first answer.
const (
	receiptKept = 10 * time.Minute
	maxReceipts = 50_000
	// A command deletes more receipts than it adds, so that they shrink after a burst.
	expiredAtOnce = 4
)

// request is a command on its way to becoming a step.
type request struct {
	core *Core
	*Command
}

// result is what a command does. A refused one has no changes.
type result struct {
	plan.Step
	state.Outcome
	refusal *Refusal
}

func refused(kind RefusalKind, format string, args ...any) result {
	return result{refusal: refuse(kind, format, args...)}
}

// needless is the result of a command that finds nothing to do, with the reason.
func needless(format string, args ...any) result {
	return result{Outcome: state.Outcome{Note: fmt.Sprintf(format, args...)}}
}

// remark adds to what whoever asked should read.
func (r *result) remark(format string, args ...any) {
	if r.Note != "" {
		r.Note += "; "
	}
	r.Note += fmt.Sprintf(format, args...)
}

// reply carries the command out, unless it has been already. Its receipt is in the same atomic group.
func (r request) reply() Reply {
	s, now := r.core.state, r.core.applier.Now()
	receipt := s.Receipt(r.ID)
	if receipt == nil {
		result := r.decideSafely()
		if result.Changed && s.Control().Brake.Pauses() {
			r.remarkOnPause(&result)
		}
		receipt = &state.Receipt{ID: r.ID, At: now, Outcome: result.Outcome}
		if result.refusal != nil {
			receipt.Refused, receipt.Message = string(result.refusal.Kind), result.refusal.Message
		}
		result.Put(receipt)
		r.core.applier.Apply(result.Step)
		for range expiredAtOnce {
			if oldest, count := s.OldestReceipt(); count > maxReceipts || now >= oldest.At.Add(receiptKept) {
				r.core.applier.Apply(plan.Delete(oldest))
			}
		}
	}
	reply := Reply{ID: r.ID, Outcome: receipt.Outcome}
	if receipt.Refused != "" {
		reply.Refusal = &Refusal{RefusalKind(receipt.Refused), receipt.Message}
	}
	return reply
}

// remarkOnPause says what a pause holds back of a command's effect.
func (r request) remarkOnPause(res *result) {
	switch {
	case r.Kill != nil && r.core.state.Control().Brake.Is(state.ManualPause):
		res.remark("Berth is paused: it kills a task that you name all the same, and launches no replacement until `berth resume`")
	case r.Destroy != nil:
		res.remark("Berth is paused, and destroys nothing until `berth resume`")
	case r.Put != nil, r.Job != nil, r.Kill != nil, r.Machine != nil && r.Machine.Verb == Decommission:
		res.remark("Berth is paused, and launches and kills nothing for this until `berth resume`")
	}
}

// decideSafely refuses a command that makes Berth panic. Deciding changes nothing, so nothing is left half done.
func (r request) decideSafely() (res result) {
	if failure := fault.Catch(func() { res = r.decide() }); failure != "" {
		return refused(Conflict, "nothing has changed, because of a fault in Berth: %s", failure)
	}
	return res
}

func (r request) decide() result {
	switch {
	case r.Put != nil && r.Put.Spec != nil:
		return r.putJob()
	case r.Job != nil:
		return r.actOnJob()
	case r.Kill != nil:
		return r.killTask()
	case r.Machine != nil:
		return r.actOnMachines()
	case r.Destroy != nil:
		return r.destroyVolumes()
	case r.Brake != nil:
		return r.setBrake()
	case r.Depose != nil:
		return r.depose()
	}
	return refused(BadInput, "the leader does not know this command; it may run an older version of Berth")
}

// done is the result of a step that changes something, with the event that says who asked.
func (r request) done(step plan.Step, e state.Event) result {
	e.Actor, e.Reason = r.Actor, r.Reason
	step.Put(&e)
	return result{Step: step, Outcome: state.Outcome{Changed: true}}
}

func (r request) killTask() result {
	if ref, stray := r.core.session.Stray(r.Kill.ID); stray {
		r.core.session.Doom(ref)
		return r.done(plan.Step{}, state.Event{Type: "task.kill", Message: "killing a task that the store lacks", Task: ref.Task})
	}
	id, err := state.ParseTaskID(r.Kill.ID)
	task := r.core.state.Task(id)
	if err != nil || task == nil {
		return refused(NotFound, "there is no task %q", r.Kill.ID)
	}
	v := r.core.applier.View(id.Job)
	if v == nil {
		return refused(Conflict, "%s", r.core.applier.Damage(id.Job))
	}
	step := plan.Kill(v, task)
	if len(step.Changes) == 0 && task.State.Ended() {
		return needless("the task has ended already, as %s", task.State)
	} else if len(step.Changes) == 0 {
		return needless("the task is being killed already")
	}
	return r.done(step, state.Event{Type: "task.kill", Message: "killing a task", Job: id.Job.Name, Task: r.Kill.ID, Host: task.Host, Rack: task.Rack})
}

func (r request) setBrake() result {
	control, now := *r.core.state.Control(), r.core.applier.Now()
	switch disconnected := r.core.applier.Conditions().Disconnected; {
	case r.Brake.IfMatch != "" && r.Brake.IfMatch != BrakeTag(control.Brake):
		return refused(Stale, "Berth has been paused or resumed since you looked: check what holds now, and ask again")
	case r.Brake.On && !control.Brake.Pauses():
		control.Brake = &state.Brake{Cause: state.ManualPause, Actor: r.Actor, Reason: r.Reason, Since: now}
		return r.done(plan.Put(&control), state.Event{Type: "brake.pause", Message: "nothing is launched or killed until `berth resume`"})
	case r.Brake.On:
		return needless("Berth is paused already")
	case control.Brake == nil:
		return needless("Berth is not paused")
	case control.Brake.Is(state.Restored) && disconnected != "":
		return refused(Conflict, "the restored store has not been compared with Mesos yet: %s", disconnected)
	case control.Brake.Is(state.Restored) && !r.core.machines.OwnListed():
		return refused(Conflict, "the restored store has not been compared with Mesos yet: the master has yet to list its tasks")
	}
	// The operator has seen the losses so far.
	control.Brake, control.ResumedAt = nil, now
	return r.done(plan.Put(&control), state.Event{Type: "brake.resume", Message: "launches and kills go on"})
}

func (r request) depose() result {
	e := state.Event{Type: "leader.resign", Message: r.Depose.Leader + " hands over"}
	if r.Depose.Crash {
		e = state.Event{Type: "leader.crash", Message: r.Depose.Leader + " exits at once, for a drill"}
	}
	result := r.done(plan.Step{}, e)
	result.Tag = r.Depose.Term
	return result
}
