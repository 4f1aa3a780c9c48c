package e2e

import "testing"

func TestATaskOfTheDefaultExecutorRunsOutOfMemoryAlone(t *testing.T) {
	t.Parallel()
	w := join(t, nil, 1)
	w.submit(w.idle("service", 2, inRack("r1"), fields{"executor": fields{"slots": 2}}))
	before := w.settled("service", 2)

	w.check(w.Local.ExhaustMemory(before[0].task))
	w.await("it is replaced", func() error { return atLeast(len(w.starts("service")), 3) })
	w.expect("the other task runs on", equal(w.settled("service", 2)[0], before[1]))
}
