package scheduler_test

import (
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestACustomExecutorIsShutDownOnlyAfterItsLastTaskEvenAcrossAFailover(t *testing.T) {
	for _, failover := range []bool{false, true} {
		w := newWorld(t, "r1")
		var shutDown []protocol.Shutdown
		w.drop = func(call protocol.Call) bool {
			if s, ok := call.(protocol.Shutdown); ok {
				shutDown = append(shutDown, s)
			}
			return false
		}
		w.put("name: work, kind: batch, instances: 2, resources: {cpus: 1, mem: 100}, executor: {command: run, slots: 2}")
		tasks := w.tasks("work", state.Running)
		w.want("running", len(tasks), 2)
		w.exit(tasks[0], protocol.Finished, protocol.Other)
		w.pass(time.Minute)
		w.want("while a task runs", shutDown, "[]")

		w.exit(tasks[1], protocol.Finished, protocol.Other)
		w.pass(time.Second)
		w.want("while it may exit by itself", shutDown, "[]")
		if failover {
			w.failover()
		}
		w.pass(15 * time.Second)
		w.want("after that", shutDown, []protocol.Shutdown{{Executor: tasks[0].Executor, Agent: "a1"}})

		w.do(scheduler.Command{Brake: &scheduler.SetBrake{On: true}})
		w.pass(time.Hour)
		w.want("while paused", len(shutDown), 1)
		w.cut("a1")
		w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
		w.pass(time.Hour)
		w.want("while its agent is away", len(shutDown), 1)
		w.mend("a1")
		w.pass(24 * time.Hour)
		w.want("in the end", len(shutDown), 7)
	}
}
