package scheduler_test

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func withSidecar(fields, sidecar string) string {
	return fields + ", command: serve, resources: {cpus: 1, mem: 100}, sidecars: [{name: proxy, resources: {cpus: 0.5, mem: 50}, " + sidecar + "}]"
}

func TestATaskIsReadyWhenAllOfItsProcessesAre(t *testing.T) {
	for _, sidecar := range []string{"command: hang", "command: mute, health: {command: check}"} {
		w := newWorld(t, "r1")
		w.put(withSidecar("name: web", sidecar))
		task := w.tasks("web")[0]
		w.want("before", []any{task.Ready(), task.Need.CPUs}, "[false 1.5]")
		w.reportSidecar(task.ID.Member("proxy"), state.Healthy)
		w.pass(0)
		w.failover()
		w.want("after", w.tasks("web")[0].Ready(), true)
	}
}

func TestASidecarsFailureIsItsInstancesAndNamesIt(t *testing.T) {
	for name, fail := range map[string]func(w *world, id string){
		"it fails": func(w *world, id string) { w.exitSidecar(id, protocol.Failed) },
		"it exits": func(w *world, id string) { w.exitSidecar(id, protocol.Finished) },
		"it is sick": func(w *world, id string) {
			for range 3 {
				w.reportSidecar(id, state.Unhealthy)
			}
		},
		"its failure is told last": func(w *world, id string) {
			w.exitAll("web", protocol.Killed)
			w.exitSidecar(id, protocol.Failed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "r1")
			w.put(withSidecar("name: web", "command: relay, health: {command: check}"))
			fail(w, w.tasks("web")[0].ID.Member("proxy"))
			w.pass(time.Minute)
			tasks := w.tasks("web")
			w.want(tasks[0].Message, []any{tasks[0].EndedBadly(), strings.Contains(tasks[0].Message, "sidecar proxy"), tasks[1].Ready(), len(w.sidecars), w.alive("web")}, "[true true true 1 1]")
		})
	}
}

func TestABatchTaskFinishesWithItsMainProcessOnceItsSidecarsAreStopped(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(withSidecar("name: report, kind: batch", "command: relay"))
	w.dropOnce(protocol.Kill{})
	w.exitAll("report", protocol.Finished)
	w.pass(0)
	w.want("while the sidecar runs", w.progress("report"), state.JobRunning)
	w.failover()
	w.pass(time.Minute)
	w.want("afterwards", []any{w.progress("report"), len(w.sidecars), w.launches}, "[finished 0 1]")
}

func TestABatchTaskOutlivesASidecarThatFinishesAndKeepsItsResultWhenItsAgentIsLost(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(withSidecar("name: report, kind: batch, instances: 2", "command: relay"))
	w.exitSidecar(w.tasks("report")[0].ID.Member("proxy"), protocol.Finished)
	w.pass(time.Minute)
	w.want("running", w.counts("report").Running, 2)
	w.dropOnce(protocol.Kill{})
	w.exitAll("report", protocol.Finished)
	w.pass(0)
	w.cut("a1")
	w.pass(time.Minute)
	w.want("result", w.progress("report"), state.JobFinished)
	w.mend("a1")
	w.pass(time.Minute)
	w.want("sidecars left", len(w.sidecars), 0)
}

func TestADrainMovesATaskWithItsSidecarsAsItsPreviewSays(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(withSidecar("name: web", "command: relay"))
	from := w.tasks("web")[0].Host
	to := w.ask(scheduler.Query{Drain: []state.Target{host(from)}}).Drain[0].ToHost
	w.keepServing("web", 1)
	w.do(machines(scheduler.Decommission, host(from)))
	w.pass(time.Minute)
	w.want("afterwards", []any{w.hostsOf("web"), w.hostState(from), len(w.sidecars)}, []any{[]string{to}, state.Decommissioned, 1})
}
