package sim

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// receiptKept is how long after a command its repetition gets the first answer.
const receiptKept = 10 * time.Minute

// preview is what a leader said that a command would do, just before it got that command.
type preview struct {
	by     *leader
	answer scheduler.Answer
}

// preview asks about a command that is the first event of a step, so that both meet the same state.
func (c *checker) preview(l *leader, command *scheduler.Command) {
	// A command that this leader has seen before may have been carried out already, and its first preview is out of date.
	delete(c.previews, command.ID)
	if l.core.commands[command.ID] || command.Put == nil && command.Job == nil || !c.chance(0.5) {
		return
	}
	query := scheduler.Query{Job: command.Job}
	if command.Put != nil {
		query.Put = command.Put.Spec
	}
	if !l.deposed() {
		c.previews[command.ID] = preview{l, l.core.answer(query)}
	}
}

// remembers reports whether Berth must still know that it has carried out a command.
func (c *checker) remembers(id string) bool {
	return !c.restored && c.now-c.receipts[id] < receiptKept-c.slack()
}

// checkReceipt checks that a command is stored once, together with the effect that it reports.
func (c *checker) checkReceipt(receipt *state.Receipt, command *scheduler.Command, group []state.Change) {
	if _, stored := c.receipts[receipt.ID]; !stored {
		c.receipts[receipt.ID] = receipt.At.Since(state.At(c.epoch))
	} else if c.remembers(receipt.ID) {
		c.fail("P1", "%s takes effect twice", receipt.ID)
	}
	if receipt.Refused == "" && !c.inEffect(command, receipt.Outcome) {
		c.fail("P1", "%s is stored without its effect", receipt.ID)
	}
	changed := slices.ContainsFunc(group, func(change state.Change) bool {
		switch change.Record.(type) {
		case *state.Job, *state.Version, *state.Run, *state.Task, *state.Agent, *state.Reservation:
			return true
		case *state.Intent:
			// A decommission that is repeated only has the other frameworks' tasks counted again.
			return receipt.Outcome.Changed || command.Machine.Verb != scheduler.Decommission
		case *state.Control:
			return command.Brake != nil
		case *state.Event:
			// The kill of a stray has no other record.
			return command.Kill != nil
		}
		return false
	})
	if changed != receipt.Outcome.Changed {
		c.fail("P10", "%s reports %+v, and stores %s", receipt.ID, receipt.Outcome, describe(group))
	}
	if said, ok := c.previews[receipt.ID]; ok && said.by == c.writer {
		c.checkPreview(said.answer, receipt)
	}
	delete(c.previews, receipt.ID)
}

func (c *checker) checkPreview(said scheduler.Answer, receipt *state.Receipt) {
	c.coverage["previews compared"]++
	agrees := (said.Refusal != nil) == (receipt.Refused != "")
	if said.Refusal == nil {
		agrees = agrees && said.Put != nil && said.Put.Created == receipt.Outcome.Created && said.Put.Changed == receipt.Outcome.Changed
	}
	if !agrees {
		c.fail("P10", "the preview of %s says %s, and the command gives %s", receipt.ID, describe(said), describe(receipt))
	}
}

func (c *checker) inEffect(command *scheduler.Command, outcome state.Outcome) bool {
	switch {
	case command.Put != nil:
		j, spec := c.state.Job(command.Put.Spec.Name), command.Put.Spec
		return j != nil && c.state.Spec(j).Equal(spec) && (spec.Instances == nil || int(j.Instances) == *spec.Instances)
	case command.Job != nil:
		c.asked[request{command.Job.Verb, command.Job.Name}] = true
		return c.jobActionInEffect(command.Job, outcome)
	case command.Kill != nil:
		id, _ := state.ParseTaskID(command.Kill.ID)
		task := c.state.Task(id)
		return task == nil || task.State == state.Killing || task.State.Ended() // a stray has no record
	case command.Destroy != nil:
		for _, volume := range command.Destroy.Volumes {
			c.destroyed[volume] = true
		}
		id, _, _ := state.ParseVolumeID(command.Destroy.Volumes[0])
		return !c.state.Reservation(id).Kept()
	case command.Brake != nil:
		return (c.state.Control().Brake != nil) == command.Brake.On
	}
	target := command.Machine.Targets[0]
	if command.Machine.Volumes == state.AbandonVolumes {
		c.abandoned = append(c.abandoned, target)
	}
	switch intent := c.state.Intent(target); command.Machine.Verb {
	case scheduler.MarkGone:
		return c.state.Agent(target.Name).Liveness == state.Gone
	case scheduler.Activate:
		return intent == nil
	default:
		return intent != nil && string(intent.Want) == string(command.Machine.Verb)
	}
}

func (c *checker) jobActionInEffect(action *scheduler.JobAction, outcome state.Outcome) bool {
	j := c.state.Job(action.Name)
	switch action.Verb {
	case scheduler.Delete:
		return j == nil
	case scheduler.Scale:
		return j.Instances == action.Instances
	case scheduler.Stop, scheduler.Start:
		return j.Stopped == (action.Verb == scheduler.Stop)
	case scheduler.Trigger, scheduler.Retry:
		return !c.state.Run(j.Key, outcome.Run).State.Ended()
	}
	return j.Version == outcome.Version
}
