package scheduler_test

import (
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func retry(name string, run int32, latest bool) scheduler.Command {
	return scheduler.Command{Job: &scheduler.JobAction{Name: name, Verb: scheduler.Retry, Run: run, Latest: latest}}
}

func TestARetryQueuesBehindAnActiveRunUnlessOverlapAllowsBoth(t *testing.T) {
	for overlap, want := range map[string]string{"skip": "[queued running]", "queue": "[queued running]", "replace": "[queued running]", "allow": "[running running]"} {
		w := newWorld(t, "r1")
		w.put("name: cron, kind: batch, schedule: '@daily', overlap: " + overlap)
		w.act(scheduler.Trigger, "cron")
		w.exitAll("cron", protocol.Failed)
		w.pass(time.Second)
		w.act(scheduler.Trigger, "cron")
		w.do(retry("cron", 1, false))
		w.failover()
		w.want(overlap, w.runStates("cron"), want)
		for range 2 {
			w.exitAll("cron", protocol.Finished)
			w.pass(time.Second)
		}
		w.want(overlap, w.runStates("cron"), "[finished finished]")
	}
}

func TestCatchUpHoldsWhateverHeldTheScheduleBack(t *testing.T) {
	for name, holdUp := range holdUps {
		for catchUp, want := range map[string]int{"none": 0, "latest": 1, "all": 6} {
			w := newWorld(t, "r1", "r2")
			w.put("name: cron, kind: batch, schedule: '@every 10m', overlap: allow, catch_up: " + catchUp)
			w.pass(5 * time.Minute)
			holdUp(w)
			w.pass(5 * time.Second)
			w.want(name+", catch_up "+catchUp, w.launches, want)
		}
	}
}

func TestAStartThatHangsSaysSoAndTimesOut(t *testing.T) {
	w := newWorld(t, "r1")
	w.behave["serve"] = "hang"
	w.put("name: web")
	w.put("name: work, kind: batch, timeout: 5s, retries: 1")
	w.pass(2 * time.Second)
	w.wantWaiting("web", placement.Starting, "not yet running")
	w.wantWaiting("work", placement.Starting, "not yet running")
	delete(w.behave, "serve")
	w.pass(4 * time.Second)
	tasks := w.tasks("work")
	w.want("attempts", []any{tasks[0].Message, tasks[1].State}, "[it did not start within its timeout of 5s running]")
}

func TestARunThatHasStartedNothingTakesTheNewSpec(t *testing.T) {
	for _, first := range []string{"instances: 40, resources: {cpus: 1, mem: 512GiB}", "instances: 2, placement: {racks: [r9]}"} {
		w := newWorld(t, "r1")
		w.put("name: cron, kind: batch, schedule: '@every 1m', " + first)
		w.pass(150 * time.Second)
		w.wantWaiting("cron", placement.Scheduled, "holds up later scheduled times")
		w.put("name: cron, kind: batch, schedule: '@every 1m', instances: 3")
		w.want("run 1's version and processes", []any{w.state.Run(w.state.Job("cron").Key, 1).Version, w.alive("cron")}, "[2 3]")
	}
}

func TestARunThatHasStartedKeepsItsSpec(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: cron, kind: batch, schedule: '@daily', retries: 20, command: crash")
	w.act(scheduler.Trigger, "cron")
	w.put("name: cron, kind: batch, schedule: '@daily'")
	w.pass(time.Minute)
	w.want("version", w.state.Run(w.state.Job("cron").Key, 1).Version, 1)
}

func TestARetrySaysWhichVersionItRunsAndCanUseTheNewOne(t *testing.T) {
	w := newWorld(t, "r1")
	const flow = "name: flow, kind: workflow, schedule: '@daily', steps: [{name: a}, {name: b, needs: [a], command: "
	w.put(flow + "crash}], command: serve")
	w.act(scheduler.Trigger, "flow")
	w.exitAll("flow", protocol.Finished)
	w.put(flow + "mended, resources: {cpus: 2}}], command: serve, resources: {cpus: 1, mem: 100}")
	w.want("note", w.do(retry("flow", 0, false)).Note, "run 1 goes on with version 1, not the job's version 2; --latest uses that")
	w.want("note", w.do(retry("flow", 0, true)).Note, "run 1 goes on with version 2")
	w.want("commands and cpus", []any{w.commandsOf("flow"), w.agent("a1").used.CPUs}, "[map[mended:1] 2]")

	w.exitAll("flow", protocol.Failed)
	w.put(flow + "mended}, {name: c}], command: serve")
	w.wantRefusal(retry("flow", 0, true), "has other steps")
}

func TestSkippedTimesPushNoRunOutOfTheHistory(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: cron, kind: batch, schedule: '@every 10s'")
	w.pass(1000 * time.Second)
	w.exitAll("cron", protocol.Failed)
	w.pass(10 * time.Second)
	skipped := w.state.Run(w.state.Job("cron").Key, 2)
	w.want("runs and skipped times", []any{w.runStates("cron"), 1 + skipped.AlsoSkipped}, "[[failed skipped running] 99]")
}

func TestABatchJobResubmittedWithoutACountHasOneInstance(t *testing.T) {
	for _, first := range []string{"inputs: [a, b, c]", "instances: 3"} {
		w := newWorld(t, "r1")
		w.put("name: work, kind: batch, " + first)
		w.put("name: work, kind: batch, command: serve-2")
		w.want(first, w.commandsOf("work"), "map[serve-2:1]")
	}
}

func TestLaunchesThatAreLostBackOff(t *testing.T) {
	for _, kind := range []string{"batch", "service"} {
		w := newWorld(t, "r1")
		w.put("name: work, command: vanish, kind: " + kind)
		w.pass(4 * time.Second)
		w.want("launches in 5 s", w.launches, 9)
		w.wantWaiting("work", placement.Backoff, "its process ended")
	}
}

func TestATriggeredRunIsToldTheTimeOfItsTrigger(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: cron, kind: batch, schedule: '@daily'")
	var told []state.Time
	w.drop = func(call protocol.Call) bool {
		if launch, ok := call.(protocol.Launch); ok {
			told = append(told, launch.ScheduledAt[launch.Tasks[0].Task.ID.StageKey])
		}
		return false
	}
	at := state.At(w.now)
	w.act(scheduler.Trigger, "cron")
	w.want("time", told, []state.Time{at})
}

func TestQueuedRunsStartOnceOverlapAllowsIt(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: cron, kind: batch, schedule: '@every 1m', overlap: queue")
	w.pass(3 * time.Minute)
	w.put("name: cron, kind: batch, schedule: '@every 1m', overlap: allow")
	w.want("runs", w.runStates("cron"), "[running running running]")
}

func TestAJobThatLosesItsScheduleBeforeAnyRunRunsOnce(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: cron, kind: batch, schedule: '@daily'")
	w.want("run", w.put("name: cron, kind: batch").Run, 1)
}

func TestStartGoesOnWithARetryThatWasStopped(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, command: crash")
	w.act(scheduler.Trigger, "work")
	w.behave["crash"] = "serve"
	w.do(retry("work", 1, false))
	w.act(scheduler.Stop, "work")
	w.act(scheduler.Start, "work")
	w.want("runs", w.runStates("work"), "[running failed]")
}

func TestAnUpdateSaysThatAnActiveRunKeepsItsSpec(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: cron, kind: batch, schedule: '@daily'")
	w.act(scheduler.Trigger, "cron")
	w.want("note", w.put("name: cron, kind: batch, schedule: '@daily', command: mended").Note,
		"run 1 keeps version 1: to go on with version 2, stop and start the job, and run `berth job retry cron --run 1 --latest`")
}
