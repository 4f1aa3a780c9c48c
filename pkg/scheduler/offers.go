package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// An offer that no waiting task can use is kept this long, for a spread that needs others beside it.
	offerHold = 500 * time.Millisecond
	// Offers are kept this long after the last launch, so that a stream of small jobs does not revive for each.
	idleLinger = 20 * time.Millisecond
	// Work that waited through a failover arrives within this time of subscribing.
	subscribeLinger = 250 * time.Millisecond
	longFilter      = 5 * time.Minute

	reviveEvery = 200 * time.Millisecond
	reviveBurst = 5
	// While work waits, REVIVE is repeated, because one can be lost and filters can hide freed resources.
	firstReviveRepeat = time.Second
	maxReviveRepeat   = time.Minute
)

// offerPolicy decides when to ask for offers and when to hand them back.
type offerPolicy struct {
	due         state.Time
	suppressed  bool
	idleAt      state.Time
	launchAfter state.Time
	// outpaced is set when the last step left tasks unplaced for lack of time, not of room.
	outpaced bool
	// awaitedBy lists jobs that make their tasks when offers come.
	awaitedBy []state.JobKey

	revivedFor uint64     // the placer's Demand.Changes at the last REVIVE
	repeatAt   state.Time // of the next REVIVE that nothing new asks for
	repeatWait time.Duration
	// paidUntil limits the rate: each REVIVE moves it on, and it may be only a burst ahead of now.
	paidUntil state.Time
	mustClear bool // filters may be left from an earlier leader
}

func (p *offerPolicy) begin(now state.Time) {
	*p = offerPolicy{due: now, idleAt: now.Add(subscribeLinger), mustClear: true, awaitedBy: p.awaitedBy}
}

func (p *offerPolicy) mayReviveAt() state.Time {
	return p.paidUntil.Add(-(reviveBurst - 1) * reviveEvery)
}

func (c *Core) onOffered(e Offered) {
	for i := range e.Offers {
		c.learnFromOffer(&e.Offers[i])
		c.journal.seal()
		c.placer.AddOffer(e.Offers[i].Offer, c.now)
	}
	for _, key := range c.offers.awaitedBy {
		c.stir(key)
	}
	c.offers.awaitedBy = nil
}

func (c *Core) onRescinded(e Rescinded) { c.placer.Rescind(e.Offer) }

// mayPlace also waits for the pending tasks of an earlier leader to be loaded, so that they keep their order.
func (c *Core) mayPlace() bool {
	return c.stream != 0 && !c.paused() && c.queued == 0 && c.now >= c.offers.launchAfter
}

func (c *Core) place() {
	if c.offers.outpaced = false; !c.mayPlace() {
		return
	}
	placed := 0
	for _, launch := range c.placer.Place(c.now, stepPlacements) {
		placed += len(launch.Tasks)
		c.offers.outpaced = placed >= stepPlacements
		call := Launch{Launch: launch}
		for i := range launch.Tasks {
			task := c.launch(launch.Agent, &launch.Tasks[i])
			if !task.Batch() {
				continue
			}
			if at := c.state.Run(task.ID.Job, task.ID.Run).ScheduledAt; at != 0 {
				if call.ScheduledAt == nil {
					call.ScheduledAt = map[state.StageKey]state.Time{}
				}
				call.ScheduledAt[task.ID.StageKey] = at
			}
		}
		c.call(call)
		c.offers.idleAt = max(c.offers.idleAt, c.now.Add(idleLinger))
		c.offers.repeatWait = firstReviveRepeat
		c.offers.repeatAt = min(c.offers.repeatAt, c.now.Add(firstReviveRepeat))
	}
}

func (c *Core) launch(agent *state.Agent, a *placement.Assignment) *state.Task {
	next := *a.Task
	next.State, next.LaunchedAt, next.Message = state.Launching, c.now, ""
	next.Agent, next.Host, next.Rack, next.Ports, next.Local = agent.ID, agent.Host, agent.Rack, a.Ports, a.Local
	if a.Executor != nil {
		next.Executor = a.Executor.ID
	}
	if a.Stage.Health != nil {
		next.Health = state.Awaited
	}
	c.setTask(c.jobs[next.ID.Job], a.Task, &next)
	c.journal.seal()
	if c.reconciler.inFlight == nil {
		c.reconciler.inFlight = map[state.TaskID]bool{}
	}
	c.reconciler.inFlight[next.ID] = true
	a.Task = &next
	return &next
}

func (c *Core) manageOffers() {
	p := &c.offers
	if c.stream == 0 {
		return
	}
	demand := c.placer.Demand(c.now)
	p.due = state.Never
	if !c.paused() && demand.Wake > c.now {
		p.due = demand.Wake
	}
	if p.launchAfter > c.now {
		p.due = min(p.due, p.launchAfter)
	}
	if p.mustClear {
		p.mustClear = false
		c.revive(demand)
	}
	if demand.Waiting && !c.paused() {
		c.seekOffers(demand)
	} else {
		c.shedOffers()
	}
	c.decline(c.now.Add(-offerHold))
	if held, oldest := c.placer.Held(); held > 0 {
		p.due = min(p.due, oldest.Add(offerHold))
	}
}

func (c *Core) seekOffers(demand placement.Demand) {
	p := &c.offers
	p.idleAt = max(p.idleAt, c.now.Add(idleLinger))
	at := p.repeatAt
	if p.suppressed || demand.Changes != p.revivedFor {
		at, p.repeatWait = c.now, firstReviveRepeat
	}
	if at = max(at, p.mayReviveAt()); at > c.now {
		p.due = min(p.due, at)
	} else if held, _ := c.placer.Held(); held == 0 || !demand.More || !c.mayPlace() {
		c.revive(demand)
		p.due = min(p.due, p.repeatAt)
	}
}

func (c *Core) revive(demand placement.Demand) {
	p := &c.offers
	c.call(Revive{})
	p.suppressed, p.revivedFor = false, demand.Changes
	p.paidUntil = max(p.paidUntil, c.now).Add(reviveEvery)
	p.repeatWait = max(p.repeatWait, firstReviveRepeat)
	p.repeatAt, p.repeatWait = c.now.Add(p.repeatWait), min(2*p.repeatWait, maxReviveRepeat)
}

// shedOffers suppresses only once a REVIVE is allowed, so that new work never waits for the rate limit.
func (c *Core) shedOffers() {
	p := &c.offers
	if at := max(p.idleAt, p.mayReviveAt()); !p.suppressed && at > c.now {
		p.due = min(p.due, at)
		return
	}
	if !p.suppressed {
		p.suppressed = true
		c.call(Suppress{})
	}
	c.decline(state.Never)
}

func (c *Core) decline(heldSince state.Time) {
	if held, oldest := c.placer.Held(); held > 0 && oldest <= heldSince {
		c.call(Decline{Offers: c.placer.Release(heldSince), Refuse: longFilter})
	}
}
