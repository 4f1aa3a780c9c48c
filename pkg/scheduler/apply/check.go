package apply

import (
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Check verifies that each index equals what the records give, that no slot has two holders, and that
// no wake-up was lost: once there is no work left, no plan has a step. It reads everything, so it is for tests.
func (a *Applier) Check() error {
	errs := []error{a.state.Check()}
	if a.MayPlace() {
		errs = append(errs, a.placer.Check())
	}
	idle := !a.BackedUp() && a.Next() > a.now
	for key, j := range a.jobs {
		errs = append(errs, j.index.Check(a.State(), key))
		if j.view.Job != a.state.JobByKey(key) {
			errs = append(errs, fmt.Errorf("the view of %s has an old record", key))
		}
		if idle {
			errs = append(errs, a.checkRests(j, jobSlot(key), plan.Job(a.jobView(j))))
		}
		var holder state.Slot
		for task := range a.state.JobTasks(key) {
			if !task.Released && task.ID.Slot == holder {
				errs = append(errs, fmt.Errorf("%s is the second holder of its slot", task.ID))
			} else if !task.Released {
				holder = task.ID.Slot
			}
			if idle && (!task.State.Ended() || task.MayLive || !task.Released) {
				errs = append(errs, a.checkRests(j, task.ID.Slot, plan.Instance(a.view(j), task.ID.Slot)))
			}
		}
	}
	return errors.Join(errs...)
}

func (a *Applier) checkRests(j *loadedJob, slot state.Slot, p plan.Plan) error {
	queued := func(obstacle plan.Obstacle) bool { return j.queues != nil && j.queues[obstacle].Has(slot) }
	switch {
	case queued(plan.Room), queued(plan.Volumes), queued(plan.StoreRoom), queued(plan.Pace): // these look again only after roomDelay, or when the pace allows a kill
	case queued(plan.Backlog): // a fall in the cluster's pending tasks wakes no job
	case len(p.Steps) > 0:
		return fmt.Errorf("%v is to store %+v, and nothing has it planned", slot, p.Steps[0].Changes[0].Record)
	case len(p.Kills) > 0:
		return fmt.Errorf("%s is to be killed, and nothing has it planned", p.Kills[0].ID)
	case p.Wake != state.Never && !a.work.timers.Has(slot) && slot.Instance >= 0:
		return fmt.Errorf("%v is due at %d, and has no timer", slot, p.Wake)
	}
	return nil
}
