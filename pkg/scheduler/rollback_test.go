package scheduler_test

import (
	"maps"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func (w *world) braked() bool { return w.state.Control().Brake.Is(state.Restored) }

func TestATaskThatRunsThoughItIsStoredAsPendingShowsARollback(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 4")
	w.put("name: work, kind: batch, resources: {cpus: 4, mem: 100}")
	snapshot := maps.Clone(w.stored)
	w.join("a2", "h2", "r1")
	w.pass(time.Minute)

	w.stored = snapshot
	w.failover()
	w.pass(time.Minute)
	w.want("brake, launches and adopted", []any{w.braked(), w.launches, w.counts("work").Running}, "[true 5 1]")
}

func TestAColdStartNoticesARollbackBeforeItLaunchesOrKills(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2")
	snapshot := maps.Clone(w.stored)
	w.exit(w.tasks("web")[0], protocol.Failed, protocol.Other)
	w.put("name: web, instances: 3")
	launches := w.launches

	w.stored = snapshot
	w.lead(scheduler.Term{Cold: true})
	w.pass(time.Hour)
	w.want("brake, launches, kills and adopted", []any{w.braked(), w.launches, w.kills, w.counts("web").Running}, []any{true, launches, 0, 3})
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.pass(time.Hour)
	w.want("brake, launches and processes", []any{w.braked(), w.launches, w.alive("web")}, []any{false, launches, 2})
}

func TestAColdStartOnASoundStoreHoldsBrieflyAndGoesOn(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2")
	w.put("name: old")
	pruned := w.tasks("web")[0].ID
	pruned.Instance = 7
	w.lead(scheduler.Term{Cold: true})
	for _, phase := range []protocol.Phase{protocol.Running, protocol.Killed} {
		w.emit(&protocol.Update{Task: pruned.String(), Agent: "a1", Phase: phase, UUID: []byte{1}})
	}
	for _, fields := range []string{"name: web, instances: 1", "name: new"} {
		w.try(scheduler.Command{Put: &scheduler.PutJob{Spec: w.spec(fields)}})
	}
	w.try(scheduler.Command{Job: &scheduler.JobAction{Name: "old", Verb: scheduler.Stop}})
	w.pass(900 * time.Millisecond)
	w.want("launches and kills", []int{w.launches, w.kills}, "[3 0]")
	w.pass(300 * time.Millisecond)
	w.want("brake, launches and kills", []any{w.braked(), w.launches, w.kills}, "[false 4 2]")
}

func TestAStrayIsLeftAloneUntilAnOperatorKillsIt(t *testing.T) {
	w := newWorld(t, "r1")
	snapshot := maps.Clone(w.stored)
	w.put("name: later")
	id := w.tasks("later")[0].ID.String()
	w.stored = snapshot
	w.failover()
	w.pass(time.Hour)
	w.want("processes", w.alive("later"), 1)
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: id}})
	w.want("processes and strays", []any{w.alive("later"), w.ask(scheduler.Query{Overview: true}).Overview.Strays}, "[0 []]")
}
