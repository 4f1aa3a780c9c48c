package scheduler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// finish ends a job's processes well, again and again, until it has none.
func (w *world) finish(name string) {
	for w.alive(name) > 0 {
		w.exitAll(name, protocol.Finished)
		w.pass(time.Second)
	}
}

func TestABatchLargerThanTheClusterRunsEachInstanceOnceThroughFailovers(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: work, kind: batch, instances: 100")
	for w.alive("work") > 0 {
		w.exitAll("work", protocol.Finished)
		w.pass(0)
		w.failover()
	}
	w.want("state, finished and launches", []any{w.progress("work"), w.counts("work").Finished, w.launches}, "[finished 100 100]")
}

func TestABatchTaskIsRetriedAsOftenAsItsSpecSays(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, retries: 2, command: crash")
	w.pass(time.Minute)
	w.want("state, launches and failed", []any{w.progress("work"), w.launches, w.counts("work").Failed}, "[failed 3 1]")
}

func TestATimeoutKillsTheTaskAndUsesARetry(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, retries: 1, timeout: 1m")
	w.pass(5 * time.Minute)
	w.want("state and launches", []any{w.progress("work"), w.launches}, "[failed 2]")
	w.want("message", w.tasks("work")[1].Message, "it ran past its timeout of 1m")
}

func TestARevokedTaskRerunsWithoutUsingARetry(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch")
	w.exit(w.tasks("work")[0], protocol.Gone, protocol.Preempted)
	w.pass(time.Second)
	w.finish("work")
	w.want("state and launches", []any{w.progress("work"), w.launches}, "[finished 2]")
}

func TestATaskKilledForMemoryRetriesWithMoreUpToItsCap(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, resources: {cpus: 1, mem: 100, max_mem: 300}")
	var sizes []int
	for w.alive("work") > 0 {
		task := w.tasks("work", state.Running)[0]
		sizes = append(sizes, int(task.Need.Mem/resource.Unit))
		w.exit(task, protocol.Failed, protocol.OutOfMemory)
		w.pass(time.Second)
	}
	w.want("sizes and state", []any{sizes, w.progress("work")}, "[[100 200 300] failed]")
}

func TestAWorkflowWaitsForParentsAndIsContinuedFromItsFailedStep(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(`name: flow, kind: workflow, resources: {cpus: 1, mem: 100}, steps: [
		{name: left, command: work, instances: 2}, {name: right, command: work}, {name: join, command: work, needs: [left, right]}]`)
	w.want("first processes", w.alive("flow"), 3)
	w.exit(w.tasks("flow")[0], protocol.Failed, protocol.Other)
	w.finish("flow")
	w.want("state and launches", []any{w.progress("flow"), w.launches}, "[failed 3]")
	w.failover()
	w.act(scheduler.Retry, "flow")
	w.want("processes after the retry", w.alive("flow"), 1)
	w.finish("flow")
	w.want("state and launches", []any{w.progress("flow"), w.launches}, "[finished 5]")
}

func TestAStoppedBatchGoesOnWhereItWas(t *testing.T) {
	for _, slow := range []bool{false, true} {
		w := newWorld(t, "r1")
		w.put("name: work, kind: batch, instances: 10")
		w.exitAll("work", protocol.Finished)
		w.pass(time.Second)
		w.slowExit = slow
		w.act(scheduler.Stop, "work")
		w.want("state", w.progress("work"), state.JobStopped)
		w.act(scheduler.Start, "work")
		w.slowExit = false
		w.pass(time.Minute)
		w.finish("work")
		w.want("runs, finished and launches", []any{w.runStates("work"), w.counts("work").Finished, w.launches}, "[[finished] 10 14]")
	}
}

func TestAChangedBatchSpecReplacesTheActiveRun(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, resources: {cpus: 64, mem: 100}")
	w.want("run", w.put("name: work, kind: batch").Run, 2)
	w.finish("work")
	w.want("runs", w.runStates("work"), "[stopped finished]")
}

func TestOldRunsLeaveTheStore(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch, instances: 2")
	for range 40 {
		w.finish("work")
		w.act(scheduler.Trigger, "work")
	}
	w.want("runs and tasks", []int{len(w.runStates("work")), len(w.tasks("work"))}, "[21 42]")
}

func TestAFailoverAroundATickGivesOneRun(t *testing.T) {
	for _, offset := range []time.Duration{-time.Millisecond, 0, time.Millisecond, 30 * time.Second} {
		for _, down := range []bool{false, true} {
			w := newWorld(t, "r1")
			tick := w.now.Add(time.Hour)
			w.put("name: tick, kind: batch, schedule: '0 * * * *'")
			w.wantWaiting("tick", placement.Scheduled, "13:00 UTC")
			if !down {
				w.pass(tick.Add(offset).Sub(w.now))
			}
			w.now = tick.Add(offset)
			w.failover()
			w.pass(time.Minute)
			w.want(fmt.Sprint("runs and launches at ", offset), []any{w.runStates("tick"), w.launches}, "[[running] 1]")
		}
	}
}

func TestOverlapDecidesWhatATickDoesDuringALongRun(t *testing.T) {
	for overlap, want := range map[string]string{
		"skip": "[[running skipped] 1]", "queue": "[[running queued] 1]", "allow": "[[running running] 2]", "replace": "[[stopped running] 1]",
	} {
		w := newWorld(t, "r1")
		w.put("name: tick, kind: batch, schedule: '0 * * * *', overlap: " + overlap)
		w.pass(90 * time.Minute)
		w.failover()
		w.pass(time.Hour)
		w.want(overlap, []any{w.runStates("tick"), w.alive("tick")}, want)
	}
}

func TestCatchUpDecidesWhichMissedTimesRun(t *testing.T) {
	for catchUp, want := range map[string]int{"none": 0, "latest": 1, "2h": 2, "all": 5} {
		w := newWorld(t, "r1")
		w.put("name: tick, kind: batch, schedule: '0 * * * *', catch_up: " + catchUp)
		w.now = w.now.Add(5*time.Hour + 30*time.Minute)
		w.failover()
		w.finish("tick")
		w.want(catchUp, w.launches, want)
	}
}

func TestADailyScheduleRunsOnceEachCalendarDayAcrossAClockChange(t *testing.T) {
	for _, start := range []time.Time{time.Date(2027, 3, 26, 12, 0, 0, 0, time.UTC), time.Date(2027, 10, 29, 12, 0, 0, 0, time.UTC)} {
		w := newWorld(t, "r1")
		w.now = start
		w.put("name: tick, kind: batch, command: crash, schedule: '30 2 * * *', time_zone: Europe/Berlin")
		for day := 1; day <= 4; day++ {
			w.pass(24 * time.Hour)
			w.want("launches", w.launches, day)
		}
	}
}

func chain(steps int) string {
	var b strings.Builder
	b.WriteString("name: work, kind: workflow, resources: {cpus: 1, mem: 100}, steps: [{name: s0, command: work}")
	for i := 1; i < steps; i++ {
		fmt.Fprintf(&b, ", {name: s%d, command: work, needs: [s%d]}", i, i-1)
	}
	return b.String() + "]"
}

func inputs(n int) string {
	var b strings.Builder
	b.WriteString("name: work, kind: batch, resources: {cpus: 0.01, mem: 1}, inputs: [")
	for i := range n {
		fmt.Fprintf(&b, "{value: /data/part-%d},", i)
	}
	return b.String() + "]"
}

// BenchmarkBatch takes a job from its submission to its last task's end, with every change encoded.
func BenchmarkBatch(b *testing.B) {
	for _, c := range []struct {
		name   string
		tasks  int
		fields func(int) string
	}{{"steps", 1000, chain}, {"steps", 10_000, chain}, {"inputs", 10_000, inputs}, {"inputs", 100_000, inputs}} {
		b.Run(fmt.Sprint(c.name, "=", c.tasks), func(b *testing.B) {
			spec := newWorld(b).spec(c.fields(c.tasks))
			for b.Loop() {
				w := newWorld(b, "r1", "r2", "r3")
				w.do(scheduler.Command{Put: &scheduler.PutJob{Spec: spec}})
				w.finish("work")
				w.want("launches", w.launches, c.tasks)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*c.tasks), "µs/task")
		})
	}
}

func TestAJobThatIsBetweenTwoRunsIsPending(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch")
	w.always = func() {
		if progress := w.progress("work"); progress != state.JobPending && progress != state.JobRunning {
			t.Fatalf("the job is %s with runs %v", progress, w.runStates("work"))
		}
	}
	w.put("name: work, kind: batch, command: other")
	w.act(scheduler.Trigger, "work")
	w.exitAll("work", protocol.Finished)
	w.pass(time.Second)
	w.want("runs", w.runStates("work"), "[stopped finished running]")
}

func TestReplaceRunsOnlyTheLatestOfTheTimesThatWaitedForASlowExit(t *testing.T) {
	w := newWorld(t, "r1")
	w.slowExit = true
	w.put("name: work, kind: batch, schedule: '* * * * *', overlap: replace")
	w.pass(4 * time.Minute)
	w.exitAll("work", protocol.Killed)
	w.pass(time.Second)
	w.want("runs", w.runStates("work"), "[stopped skipped skipped running]")
}

func TestAPreviewOfALargeWorkflowNamesOnlyTheStepsThatCannotFit(t *testing.T) {
	w := newWorld(t, "r1")
	steps := "{name: huge, resources: {cpus: 64, mem: 100}}"
	for i := range 300 {
		steps += fmt.Sprintf(", {name: step-%d, resources: {cpus: 1, mem: 100}}", i)
	}
	unfit := w.ask(scheduler.Query{Put: w.spec("name: flow, kind: workflow, steps: [" + steps + "]")}).Put.Unfit
	w.want("reasons and the step", []any{len(unfit), unfit[0].Step}, "[1 huge]")
}
