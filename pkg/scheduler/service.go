package scheduler

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

// controlService keeps a service at its count, and has its tasks moved.
func (c *Core) controlService(t *tracked, j *state.Job) {
	if j.Stopped || j.Deleted {
		c.stopService(t, j)
		return
	}
	version := c.state.Version(j.Key, j.Version)
	if !c.fillService(t, j, version) {
		return
	}
	r := c.rosterOf(j, version)
	if t.unsettled = r.unsettled(); !t.unsettled || c.paused() || !c.reconciled(t) {
		return
	}
	if c.coldStart.holding {
		c.dueJobs.by(j.Key, c.offers.launchAfter)
		return
	}
	if len(r.slots) > int(j.Instances) || len(r.orphans) > 0 {
		c.shrink(t, r)
		return
	}
	if c.judgeDeploy(j, r) {
		return
	}
	c.move(t, r)
	c.cullUnhealthy(t, r)
	if r.wake != state.Never {
		c.dueJobs.by(j.Key, r.wake)
	}
}

func (c *Core) stopService(t *tracked, j *state.Job) {
	t.cursor, t.unsettled = 0, false
	if counts := c.state.RunCounts(j.Key, 0); counts.Live() == counts.Killing && counts.Holders == 0 {
		return
	}
	for _, task := range slices.Collect(c.state.JobTasks(j.Key)) {
		if !task.State.Ended() && c.hasRoom() {
			c.dismiss(t, task, state.ByStop)
			c.journal.seal()
		}
	}
}

// fillService gives the lowest free instance numbers a task, and reports whether none is missing.
func (c *Core) fillService(t *tracked, j *state.Job, version *state.Version) bool {
	missing := j.Instances - c.state.RunCounts(j.Key, 0).Holders
	if missing <= 0 {
		t.cursor, t.fillBy = 0, 0
		return true
	}
	for quota := c.fillQuota(t, missing); quota > 0; t.cursor++ {
		slot := state.Slot{StageKey: state.StageKey{Job: j.Key}, Instance: t.cursor}
		if holder, attempts := c.inSlot(slot); holder == nil {
			c.draft(t, c.newTask(slot, attempts+1, version))
			quota, missing = quota-1, missing-1
		}
	}
	if missing > 0 {
		c.fillAgain(t)
		return false
	}
	t.cursor, t.fillBy = 0, 0
	return true
}

// shrink gives up the slots that a service has too many of, and the tasks that have none.
func (c *Core) shrink(t *tracked, r *roster) {
	for _, task := range r.orphans {
		c.dismiss(t, task, state.ByStop)
		c.journal.seal()
	}
	for _, s := range r.surplus() {
		if !c.hasRoom() {
			break
		}
		for _, task := range append(s.former, s.holder) {
			c.dismiss(t, task, state.ByScale)
		}
		c.journal.seal()
	}
	c.stir(t.key)
}
