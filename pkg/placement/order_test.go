package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// oneByOne names the jobs that n offers with room for one small task go to.
func (w *world) oneByOne(n int, between func()) string {
	var names []string
	for range n {
		task := w.cycle()[0].Tasks[0].Task
		names = append(names, task.ID.Job.Name)
		w.end(w.s.Task(task.ID))
		between()
	}
	return strings.Join(names, " ")
}

func oneSlot(t *testing.T) *world {
	w := newWorld(t)
	w.fleet(1, 1, size(1, 1000))
	return w
}

func TestPriorityGoesFirstThenRecoveryThenTurns(t *testing.T) {
	w := oneSlot(t)
	urgent := small(job.Placement{})
	urgent.Priority = 1
	w.submit("a", 3, small(job.Placement{}))
	w.submit("b", 2, small(job.Placement{}))
	w.submit("lost", 2, small(job.Placement{}), func(t *state.Task) { t.Recovery = true })
	w.submit("urgent", 2, urgent)
	w.expect(w.oneByOne(9, func() {}), "urgent urgent lost lost a b a b a")
}

func TestAStreamOfNewJobsDoesNotStarveAnOldOne(t *testing.T) {
	w, n := oneSlot(t), 0
	w.submit("old", 10, small(job.Placement{}))
	order := w.oneByOne(30, func() {
		for range 2 {
			n++
			w.submit(fmt.Sprint("new", n), 1, small(job.Placement{}))
		}
	})
	if strings.Count(order, "old") < 4 {
		t.Error(order)
	}
}

func TestAWorkflowGetsOneTurnHoweverManyStepsWait(t *testing.T) {
	for _, steps := range []int32{3, 10 * fewQueues} {
		w := oneSlot(t)
		for step := range steps {
			w.submit("flow", 5, small(job.Placement{}), func(t *state.Task) { t.ID.Step = step })
		}
		w.submit("job", 10, small(job.Placement{}))
		w.expect(w.oneByOne(16, func() {})+" ", strings.Repeat("flow job ", 8))
	}
}

func TestAnOfferGetsTheLargestTasksThatFit(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(100, 1000))
	for step, mem := range []int{100, 2000, 300, 400} {
		w.submit("flow", 2, stageOf(size(1, mem), job.Placement{}), func(t *state.Task) { t.ID.Step = int32(step) })
	}
	var sizes []string
	for _, a := range w.cycle()[0].Tasks {
		sizes = append(sizes, a.Task.Need.Mem.String())
	}
	w.expect(sizes, "[400 400 100 100]")
}

func TestBackoffHoldsOnlyItsOwnTask(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, large)
	w.submit("web", 1, small(job.Placement{}), func(t *state.Task) { t.NotBefore, t.Message = start+4500, "exit 1" })
	w.submit("web", 1, w.stages["web"])
	w.cycle()
	w.expect(w.where("web"), "[1@h0]")
	w.expectWhy("web", Backoff, "the next attempt starts in 5s; the last one ended with: exit 1")
	before := w.Demand(w.now)
	w.expect(before, Demand{Changes: before.Changes, Wake: start + 4500})
	w.now = before.Wake
	after := w.Demand(w.now)
	w.expect(after.Waiting && after.Changes > before.Changes, true)
	w.expect(len(w.cycle()), 1)
}

func TestPlaceStopsAtItsLimitAndSaysThatThereIsMore(t *testing.T) {
	w := newWorld(t)
	w.fleet(10, 2, size(1, 1000))
	w.submit("web", 20, small(job.Placement{}))
	w.offer()
	w.expect(len(w.placeUpTo(4)), 4)
	w.expect(w.Demand(w.now).More, true)
	w.expect(len(w.place()), 6)
	w.expect(w.Demand(w.now).More, false)
}

func TestARemovedTaskIsNotPlaced(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, large)
	w.submit("web", 3, small(job.Placement{}))
	w.end(slices.Collect(w.s.JobTasks(key("web")))[1])
	w.cycle()
	w.expect(w.where("web"), "[0@h0 2@h0]")
	w.expect(w.Explain(key("web"), w.now), "[]")
}

// starving fills two agents with a stream of small batch tasks, behind which a large one waits.
func starving(t *testing.T) *world {
	w := newWorld(t)
	w.fleet(2, 1, size(4, 1000))
	w.submit("stream", 500, small(job.Placement{}), batch)
	w.cycle()
	w.submit("large", 1, stageOf(size(4, 100), job.Placement{}), batch)
	return w
}

func TestALargeTaskIsNotStarvedByAStreamOfSmallOnes(t *testing.T) {
	w := starving(t)
	for len(w.running("large")) == 0 {
		if w.wait(5 * time.Second); w.now > start.Add(2*time.Minute) {
			t.Fatal("it starves")
		}
		w.end(w.running("stream")[0])
		w.cycle()
		if n := len(w.running("stream")); n < 4 {
			t.Fatalf("only %d small tasks run", n)
		}
	}
	w.end(w.running("large")[0])
	w.cycle()
	w.expectHosts("stream", "h0:4 h1:4")
}

func TestAHoldIsExplainedYieldsToPriorityAndLapses(t *testing.T) {
	w := starving(t)
	w.wait(starvedAfter)
	w.end(w.running("stream")[0])
	w.expect(len(w.cycle()), 1) // nothing is held until the large task is overtaken
	w.wait(reviewEvery)
	w.Demand(w.now)
	for _, task := range slices.Collect(w.s.AgentTasks("h0"))[:2] {
		w.end(task)
	}
	urgent := small(job.Placement{})
	urgent.Priority = 1
	w.submit("urgent", 1, urgent, batch)
	w.cycle()
	w.expectHosts("urgent", "h0:1")
	w.expect(len(w.cycle()), 0)
	w.expectWhy("stream", HeldBack, "h0 has room, but is held back for a larger task that has waited long")
	w.wait(shortestHold)
	w.expect(len(w.place()), 1)
}

func TestNoAgentIsHeldThatServicesKeepTooFull(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(4, 1000))
	w.submit("web", 1, small(job.Placement{}))
	w.submit("stream", 1, small(job.Placement{}), batch)
	w.cycle()
	w.submit("large", 1, stageOf(size(4, 100), job.Placement{}), batch)
	for range 2 {
		w.wait(time.Minute)
		w.submit("stream", 1, w.stages["stream"], batch)
		w.cycle()
	}
	w.expectHosts("stream", "h0:3")
}

func TestWhatIsKeptOfJobsThatNoLongerWaitIsBounded(t *testing.T) {
	w := newWorld(t)
	w.fleet(3, 3, size(1000, 100_000))
	for i := range 2 * spareEntries {
		name := fmt.Sprint("job", i)
		w.submit(name, 1, stageOf(size(1, 1+i), rackSensitive))
		w.cycle()
		w.end(w.running(name)[0])
	}
	w.Release(state.Never)
	w.Demand(w.now)
	w.expect([]int{len(w.jobs), len(w.queues), w.timers.Len(), len(w.heldOn), w.arrivals.Len()}, "[0 0 0 0 0]")
	w.expect(len(w.classes)+len(w.spreads) <= spareEntries && len(w.racks[0].offers[offered].offers) < 50, true)
}
