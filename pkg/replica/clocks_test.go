package replica

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const day = 24 * time.Hour

var trueStart = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// heard returns the Clocks of a replica that has just heard clocks that are off by so much.
func heard(offsets ...time.Duration) *Clocks {
	c := &Clocks{}
	for i, offset := range offsets {
		c.Observe(fmt.Sprint("r", i), trueStart.Add(offset), 0, 0)
	}
	return c
}

func TestAReplicaGoesByItsOwnClockUnlessMostOthersDisagree(t *testing.T) {
	type offsets = []time.Duration
	for name, test := range map[string]struct {
		own, want time.Duration
		others    offsets
		says      string
	}{
		"alone":             {own: day, want: day},
		"two that agree":    {own: time.Second, want: time.Second, others: offsets{0}},
		"three that agree":  {own: 2 * time.Second, want: 2 * time.Second, others: offsets{0, 0}},
		"another is wrong":  {others: offsets{day, 0}},
		"fast":              {own: day, others: offsets{0, 0}, says: "24h0m0s ahead of the other replicas'"},
		"slow":              {own: -3 * time.Second, others: offsets{0, 0}, says: "3s behind the other replicas'"},
		"all three differ":  {own: day, others: offsets{0, -day}, says: "24h0m0s ahead"},
		"one of four":       {own: day, others: offsets{0, 0, 0}, says: "24h0m0s ahead of the other"},
		"two of five":       {own: day, others: offsets{day, 0, 0, 0}, says: "24h0m0s ahead of the other"},
		"two that disagree": {own: -day, want: -day, others: offsets{0}, says: "24h0m0s behind another replica's, and no majority"},
		"two against two":   {own: day, want: day, others: offsets{0, day, 0}, says: "no majority"},
	} {
		verdict := heard(test.others...).Judge(trueStart.Add(time.Minute+test.own), time.Minute)
		if got := verdict.Now.Sub(trueStart) - time.Minute; got != test.want {
			t.Errorf("%s: goes by a time that is off by %v, want %v", name, got, test.want)
		}
		if problem := verdict.problem(); (problem == nil) != (test.says == "") || !strings.Contains(fmt.Sprint(problem), test.says) {
			t.Errorf("%s: says %q, want %q", name, problem, test.says)
		}
		if verdict.Disputed() != strings.Contains(test.says, "no majority") {
			t.Errorf("%s: disputed is %v", name, verdict.Disputed())
		}
	}
}

func TestAMinorityOfWrongClocksNeverMovesTheTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wrong := rapid.SliceOfN(rapid.Int64Range(-int64(9000*day), int64(9000*day)), 0, 3).Draw(t, "wrong")
		right := rapid.SliceOfN(rapid.Int64Range(0, int64(time.Second)), len(wrong)+1, 5).Draw(t, "right")
		var all []time.Duration
		for _, offset := range rapid.Permutation(append(wrong, right...)).Draw(t, "order") {
			all = append(all, time.Duration(offset))
		}
		verdict := heard(all[1:]...).Judge(trueStart.Add(all[0]), 0)
		if off := verdict.Now.Sub(trueStart); off < -ClockTolerance || off > time.Second+ClockTolerance || verdict.Disputed() {
			t.Fatalf("off by %v: %+v", off, verdict)
		}
	})
}

func TestClocksAreRememberedForAWhileAndSlowAnswersAreIgnored(t *testing.T) {
	c := heard(0, 0)
	c.Observe("r0", trueStart.Add(day), 0, 2*maxClockRoundTrip)
	if v := c.Judge(trueStart.Add(day+ClockMemory), ClockMemory); v.Ahead != day {
		t.Errorf("while the others are remembered: %+v", v)
	}
	if v := c.Judge(trueStart.Add(day), ClockMemory+time.Second); v.problem() != nil {
		t.Errorf("after they are forgotten: %+v", v)
	}
}

func TestAClockAtTheEdgeOfTheToleranceChangesSidesOnce(t *testing.T) {
	c := heard(0, 0)
	for _, step := range []struct{ own, ahead time.Duration }{{1990, 0}, {2010, 2010}, {1990, 1990}, {990, 0}, {1990, 0}} {
		if v := c.Judge(trueStart.Add(step.own*time.Millisecond), 0); v.Ahead != step.ahead*time.Millisecond {
			t.Fatalf("%d ms ahead: %+v", step.own, v)
		}
	}
}

func TestATermsTimeWaitsOutASmallStepBackAndEndsAtALargeOne(t *testing.T) {
	var c TermClock
	for _, step := range []struct {
		told, want time.Duration
		ends       bool
	}{{10, 10, false}, {8, 10, false}, {11, 11, false}, {500, 500, false}, {497, 500, true}} {
		now, err := c.Advance(trueStart.Add(step.told * time.Second))
		if now.Sub(trueStart) != step.want*time.Second || (err != nil) != step.ends {
			t.Fatalf("told %d s: got %v, %v", step.told, now.Sub(trueStart), err)
		}
	}
}
