package scheduler

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

// move is the one routine that moves a service's tasks, whatever urges them, within one budget.
// It deals with a slot at most once; each change stirs the job, so the rest follows in the next step.
func (c *Core) move(t *tracked, r *roster) {
	var moving, staying []slot
	for _, s := range r.slots {
		if len(s.former) > 0 {
			moving = append(moving, s)
		} else if r.urge(s.holder) != state.NoCause && s.holder.State != state.Unreachable {
			staying = append(staying, s)
		}
	}
	// The budget goes first to moves that are complete, and moves start with tasks that serve nobody.
	moving = firstThose(moving, func(s slot) bool { return r.isProven(s.holder) })
	staying = firstThose(staying, func(s slot) bool { return !s.holder.Ready() })
	for _, s := range moving {
		if c.hasRoom() {
			c.continueMove(t, r, s)
			c.journal.seal()
		}
	}
	for _, s := range staying {
		if c.hasRoom() {
			c.startMove(t, r, s)
			c.journal.seal()
		}
	}
}

func firstThose(slots []slot, early func(slot) bool) []slot {
	var first, rest []slot
	for _, s := range slots {
		if early(s) {
			first = append(first, s)
		} else {
			rest = append(rest, s)
		}
	}
	return append(first, rest...)
}

// startMove starts the replacement first where the surge allows, and else kills first where the budget does.
func (c *Core) startMove(t *tracked, r *roster, s slot) {
	cause := r.urge(s.holder)
	switch {
	case r.live < r.ceiling:
		r.live++
		c.replace(t, s.holder, cause)
	case r.floor < int(r.job.Instances) && r.affords(s, s.holder):
		r.spend(s.holder)
		c.retire(t, s.holder, cause)
	}
}

func (c *Core) continueMove(t *tracked, r *roster, s slot) {
	holder := s.holder
	back := slices.IndexFunc(s.former, func(old *state.Task) bool { return old.Ready() && r.urge(old) == state.NoCause })
	switch misplaced := r.urge(holder) != state.NoCause; {
	case back >= 0 && (misplaced || !holder.Ready()):
		// The move was called off, or its task has returned.
		if r.affords(s, holder) {
			r.spend(holder)
			c.dismiss(t, holder, state.ByCancel)
			restored := *s.former[back]
			restored.Released, restored.Cause = false, state.NoCause
			c.setTask(t, s.former[back], &restored)
		}
	case misplaced && !holder.Ready() && holder.State != state.Unreachable && r.affords(s, holder):
		// The replacement itself should move, before it has served.
		c.retire(t, holder, r.urge(holder))
	default:
		for _, old := range s.former {
			// Before the replacement is proven, only max_unavailable lets the old task go.
			early := r.floor < int(r.job.Instances) && old.State != state.Unreachable && r.urge(old) != state.NoCause
			if (r.isProven(holder) || early) && r.affords(s, old) {
				r.spend(old)
				c.retire(t, old, cmp.Or(r.urge(old), old.Cause, state.ByCancel))
			}
		}
	}
}
