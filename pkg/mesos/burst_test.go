package mesos

import (
	"testing"
	"time"
)

func TestOnlyTheStartOfABurstOfLaunchesHoldsAcknowledgements(t *testing.T) {
	var b burst
	start := time.Unix(1000, 0)
	if b.note(burstTasks-1, start); b.left(start) > 0 {
		t.Fatal("a few launches hold acknowledgements")
	}
	for since := time.Duration(0); since < 4*maxBurstHold; since += burstGap / 2 {
		now := start.Add(since)
		if b.note(burstTasks, now); b.left(now) > 0 != (since < maxBurstHold) {
			t.Fatalf("%s into a burst, acknowledgements wait %s", since, b.left(now))
		}
	}
	later := start.Add(time.Minute)
	if b.note(burstTasks, later); b.left(later) != burstGap || b.left(later.Add(burstGap)) > 0 {
		t.Fatalf("a new burst holds them for %s", b.left(later))
	}
}
