package sim

import (
	"maps"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// planRestore takes a backup in the storm, and later stops every leader and puts the backup in place of the store.
func (w *world) planRestore() {
	w.after(time.Second+w.upTo(stormLength/2), func() {
		data, records := maps.Clone(w.etcd.data), w.ledger.state.Snapshot()
		w.after(w.upTo(stormLength-w.now), func() {
			w.log("fault", "a backup is restored")
			w.coverage["restores"]++
			for _, l := range w.leaders {
				l.stopped = true
			}
			w.master.disconnect(w.master.stream)
			data[store.RestoredKey] = []byte("from a backup")
			w.etcd.data, w.etcd.mirror = data, nil
			w.ledger.state, w.ledger.published, w.ledger.rewound = records, nil, true
			w.takeOver()
		})
	})
}

// checkRewoundTask stands in for the checks of a task that rest on history, which a restore has made void.
func (g *ledger) checkRewoundTask(old *state.Task, change state.Change) {
	task := change.Record.(*state.Task)
	if change.Delete {
		return
	}
	g.tasks[task.ID.String()] = task
	g.checkSlot(task.ID.Slot)
	switch {
	case old != nil && old.State != state.Pending:
	case task.State == state.Launching && g.state.Control().Brake.Is(state.Restored):
		g.coverage["adoptions"]++
	default:
		g.checkWaiting(old, task)
	}
}

// portsOfTasks is the part of a survey from which adopted tasks get their ports.
func (m *master) portsOfTasks() map[string][]uint16 {
	ports := map[string][]uint16{}
	for p := range m.running {
		if p.agent.standing == registered {
			ports[p.id] = p.Ports
		}
	}
	return ports
}

// checkHeld checks that nothing is launched or killed between a restore and the operator's word.
func (g *ledger) checkHeld(call protocol.Call) {
	switch call.(type) {
	case protocol.Launch, protocol.Kill:
		if g.state.Control().Brake.Is(state.Restored) {
			g.fail("P2", "%s leaves before the operator has resumed", describe(call))
		}
	}
}
