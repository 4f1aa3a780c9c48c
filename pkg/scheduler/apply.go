package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// A command that is sent again within these bounds gets its first answer.
const (
	receiptKept = 10 * time.Minute
	maxReceipts = 50_000
)

func (cmd *Command) deliver(c *Core) {
	receipt := c.state.Receipt(cmd.ID)
	if receipt == nil {
		outcome, refusal := c.apply(cmd)
		if refusal == nil {
			outcome.Tag = c.tagAfter(cmd)
		}
		receipt = &state.Receipt{ID: cmd.ID, At: c.now, Outcome: outcome}
		if refusal != nil {
			receipt.Refused, receipt.Message = string(refusal.Kind), refusal.Message
		}
		c.put(receipt)
		c.expireReceipts()
	}
	reply := Reply{ID: cmd.ID, Outcome: receipt.Outcome}
	if receipt.Refused != "" {
		reply.Refusal = &Refusal{RefusalKind(receipt.Refused), receipt.Message}
	}
	c.journal.replies = append(c.journal.replies, reply)
}

// apply carries a command out, or refuses it before it has changed anything.
func (c *Core) apply(cmd *Command) (state.Outcome, *Refusal) {
	switch {
	case cmd.Put != nil && cmd.Put.Spec != nil:
		return c.putJob(cmd)
	case cmd.Job != nil:
		return c.actOnJob(cmd)
	case cmd.Kill != nil:
		return c.killTask(cmd)
	case cmd.Machine != nil:
		return c.actOnMachines(cmd)
	case cmd.Brake != nil:
		return c.applyBrake(cmd)
	}
	return state.Outcome{}, refuse(BadInput, "the leader does not know this command; it may run an older version of Berth")
}

// tagAfter returns the tag of the job that a command wrote, if it wrote one. By the time of the reply, others may have.
func (c *Core) tagAfter(cmd *Command) string {
	var j *state.Job
	if cmd.Put != nil {
		j = c.state.Job(cmd.Put.Spec.Name)
	} else if cmd.Job != nil {
		j = c.state.Job(cmd.Job.Name)
	}
	if j == nil {
		return ""
	}
	return Tag(j)
}

// expireReceipts deletes more than a command adds, so that they shrink after a burst.
func (c *Core) expireReceipts() {
	for range 4 {
		oldest, count := c.state.OldestReceipt()
		if count <= maxReceipts && c.now < oldest.At.Add(receiptKept) {
			return
		}
		c.delete(oldest)
	}
}

func (c *Core) logCommand(cmd *Command, e state.Event) {
	e.Actor, e.Reason = cmd.Actor, cmd.Reason
	c.log(e)
}

func (c *Core) killTask(cmd *Command) (state.Outcome, *Refusal) {
	if ref, stray := c.strays.spared[cmd.Kill.ID]; stray {
		c.doom(ref)
		c.logCommand(cmd, state.Event{Type: "task.kill", Message: "killing a task that the store lacks", Task: ref.Task})
		return state.Outcome{Changed: true}, nil
	}
	id, err := state.ParseTaskID(cmd.Kill.ID)
	task := c.state.Task(id)
	if err != nil || task == nil {
		return state.Outcome{}, refuse(NotFound, "there is no task %q", cmd.Kill.ID)
	}
	t := c.track(id.Job)
	switch {
	case t == nil:
		return state.Outcome{}, c.refuseDamaged(id.Job)
	case task.State == state.Killing && rerunsAfterKill(task):
		final := *task
		final.Cause = state.ByOperator
		c.setTask(t, task, &final)
	case task.State.Ended() || task.State == state.Killing:
		return state.Outcome{}, nil
	default:
		c.evict(t, task, state.ByOperator)
	}
	c.logCommand(cmd, state.Event{Type: "task.kill", Message: "killing a task", Job: id.Job.Name, Task: cmd.Kill.ID, Host: task.Host, Rack: task.Rack})
	return state.Outcome{Changed: true}, nil
}
