package placement

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
)

// addPicky adds jobs that each ask for attributes of their own, which no agent has.
func (w *world) addPicky(jobs int) {
	for i := range jobs {
		w.submit(fmt.Sprint("picky-", i), 1, small(job.Placement{Attributes: map[string]string{"serial": fmt.Sprint("none-", i)}}))
	}
}

func TestManyQueuesAreBroughtUpToDateOverSeveralCallsAndKeepTheirOrder(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(1, 1000))
	w.submit("ordinary", 1, small(job.Placement{}))
	w.addPicky(5000)
	urgent := small(job.Placement{})
	urgent.Priority = 10
	w.submit("urgent", 1, urgent)
	w.offer()
	calls := 0
	for ; w.place() == nil; calls++ {
		w.expect(w.Demand(w.now).More, true)
	}
	w.expect([]any{calls > 0, len(w.running("urgent")), len(w.running("ordinary"))}, "[true 1 0]")
}

func TestAgentsThatNeverStopChangingHoldPlacementUpOnlyBriefly(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(1, 1000))
	w.addPicky(5000)
	w.submit("web", 1, small(job.Placement{}))
	w.offer()
	for n := 0; len(w.running("web")) == 0; n++ {
		if n == 100 {
			t.Fatal("web is never placed")
		}
		w.invalidate()
		w.place()
		w.wait(orderWait / 10)
	}
}

func TestAPanicOverOneQueueNamesItsJobAndLosesNoOtherTask(t *testing.T) {
	for when, corrupt := range map[string]func(*world, *queue){
		"in a pass":    func(_ *world, q *queue) { q.spread = &spread{} },
		"in an update": func(w *world, q *queue) { q.class = &class{}; w.recheck(q) },
	} {
		w := newWorld(t)
		w.fleet(2, 2, size(4, 1000))
		w.submit("first", 3, small(job.Placement{}))
		w.submit("odd", 1, small(job.Placement{}))
		w.offer()
		w.Demand(w.now)
		for _, q := range w.queues {
			if q.Job.Name == "odd" {
				corrupt(w, q)
			}
		}
		w.expect(len(w.place()), 0)
		for key, cause := range maps.Collect(w.TakeFailures()) {
			if key.Name != "odd" || !strings.Contains(cause, "runtime error") {
				t.Fatalf("%s: %s is blamed for %q", when, key, cause)
			}
		}
		w.place()
		w.expect(len(w.running("first")), 3)
	}
}
