package scheduler

import "github.com/berth-scheduler/berth/pkg/state"

func (c *Core) onSubscribed(e Subscribed) {
	c.endStream()
	c.stream, c.disconnected = e.Stream, ""
	if control := *c.state.Control(); !control.Registered {
		control.Registered = true
		c.put(&control)
	}
	c.offers.begin(c.now)
	c.machines.surveyAt = c.now
	c.beginRound()
	if c.state.Control().Brake.Is(state.Restored) {
		c.askForAllFirst(adoptionTime)
	} else if c.coldStart.holding {
		c.askForAllFirst(coldHold)
		c.coldStart.waryUntil = c.now.Add(coldWatch)
	}
	c.unpark()
}

func (c *Core) onDisconnected(e Disconnected) {
	if c.stream != 0 {
		c.log(state.Event{Type: "mesos.disconnected", Message: e.Cause})
	}
	c.endStream()
	c.disconnected = e.Cause
}

func (c *Core) endStream() {
	c.stream = 0
	c.journal.voidCalls()
	c.placer.Release(state.Never)
	c.reconciler = reconciler{}
}
