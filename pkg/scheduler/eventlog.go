package scheduler

import "github.com/berth-scheduler/berth/pkg/state"

func (c *Core) log(e state.Event) {
	first, last := c.state.EventRange()
	e.Seq, e.At = last+1, c.now
	c.put(&e)
	if e.Seq-first >= maxEvents && first > 0 {
		c.delete(&state.Event{Seq: first})
	}
}

func (c *Core) logJob(j *state.Job, kind, message string) {
	c.log(state.Event{Type: kind, Job: j.Key.Name, Message: message})
}
