package sim

import (
	"maps"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// planRestore takes a backup in the fault phase, and later stops every leader and puts the backup in place of the store.
func (w *world) planRestore() {
	at := time.Second + w.upTo(faultPhase/2)
	w.afterOutages(at, func() {
		data, records := maps.Clone(w.etcd.data), w.checker.state.Snapshot()
		w.afterOutages(at+w.upTo(faultPhase-at), func() {
			if records.Control().FrameworkID == "" {
				return
			}
			w.log("fault", "a backup is restored")
			w.coverage["restores"]++
			for _, l := range w.leaders {
				l.stopped = true
			}
			w.master.disconnect(w.master.subscriber)
			data[store.RestoredKey] = []byte("from a backup")
			w.etcd.data, w.etcd.mirror, w.cold = data, nil, true
			w.checker.state, w.checker.published, w.checker.restored = records, nil, true
			w.takeOver()
		})
	})
}

// checkRestoredTask stands in for the checks of a task that rest on history, which a restore has made void.
func (c *checker) checkRestoredTask(old *state.Task, change state.Change) {
	task := change.Record.(*state.Task)
	if change.Delete {
		return
	}
	c.tasks[task.ID.String()] = task
	c.checkSlot(task.ID.Slot)
	switch {
	case old != nil && old.State != state.Pending:
	case task.State != state.Pending && c.state.Control().Brake.Is(state.Restored):
		c.coverage["adoptions"]++
	default:
		c.checkWaiting(old, task)
	}
}
