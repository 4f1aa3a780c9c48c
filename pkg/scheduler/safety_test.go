package scheduler_test

import (
	"maps"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestNoStrayIsKilledDuringTheColdHold(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	first := w.processesOf("web", nil)[0]
	w.exitAll("web", protocol.Failed)
	w.pass(time.Second)
	w.processes[first.task.ID.String()] = first
	w.outage(time.Minute)
	w.pass(900 * time.Millisecond)
	w.want("kills during the hold", w.kills, 0)
	w.pass(10 * time.Second)
	w.want("kills after it", w.kills, 1)
}

func TestAKillWaitsUntilItsLaunchHasReachedTheMaster(t *testing.T) {
	w := newWorld(t, "r1")
	w.slowDelivery = true
	w.put("name: web, command: hang")
	id := w.tasks("web")[0].ID
	w.act(scheduler.Stop, "web")
	w.pass(time.Minute)
	w.want("kills before", w.kills, 0)
	w.emit(protocol.Delivered{Tasks: []state.TaskID{id}})
	w.pass(0)
	w.want("kills after", w.kills, 1)
}

func TestAScheduledTimeBetweenABackupAndItsRestoreDoesNotRunAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: cron, kind: batch, schedule: '@every 10m', catch_up: all")
	backup := maps.Clone(w.stored)
	w.pass(11 * time.Minute)
	w.exitAll("cron", protocol.Finished)
	w.pass(time.Second)
	w.stored = backup
	w.lead(scheduler.Term{Restored: true})
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.pass(time.Minute)
	w.want("launches", w.launches, 1)
}

func TestATaskThatWasGivenUpIsKilledOnItsReturnEvenIfItsJobWasDeleted(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	w.cut("a1")
	w.act(scheduler.Delete, "web")
	w.pass(24 * time.Hour)
	w.failover()
	w.mend("a1")
	w.pass(time.Minute)
	w.want("processes and task records", []int{w.alive("web"), int(w.state.TotalCounts().Records())}, "[0 0]")
}

func TestADeadlineStartsNoSecondAttemptBesideOneThatCannotBeReached(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.crowd("name: work, kind: batch", rack("r2"))
	w.cut("a1")
	w.do(drainBy(time.Second, true, rack("r1")))
	w.pass(time.Hour)
	w.want("launches while it may run", w.launches, 1)
	w.mend("a1")
	w.pass(time.Minute)
	w.want("racks", w.byRack("work"), "map[r2:1]")
}

func TestNoPendingTaskOfALargeJobIsLaunchedAfterItsStop(t *testing.T) {
	w := newWorld(t, "r1")
	w.do(machines(scheduler.Freeze, rack("r1")))
	w.put("name: web, instances: 5000")
	activate := machines(scheduler.Activate, rack("r1"))
	activate.ID = "activate"
	w.emit(&activate)
	w.act(scheduler.Stop, "web")
	w.want("launches", w.launches, 0)
}
