package bench

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestAPercentileIsAValueThatSoManyDoNotExceed(t *testing.T) {
	var values []time.Duration
	for n := range 200 {
		values = append(values, time.Duration(200-n))
	}
	if p50, p99, only := percentile(values, 50), percentile(values, 99), percentile(values[:1], 50); p50 != 100 || p99 != 198 || only != 200 {
		t.Errorf("got %d, %d and %d", p50, p99, only)
	}
}

func TestStepsBeforeTheCrowdDoNotCount(t *testing.T) {
	all := math.Inf(1)
	before := loops{1, map[float64]float64{0.01: 5, 0.05: 5, 0.1: 5, 1: 6, all: 6}}
	gained := loops{3, map[float64]float64{0.01: 10, 0.05: 12, 0.1: 15, 1: 16, all: 16}}.since(before)
	over, atMost := gained.longestStep()
	if got := []float64{gained.terms, gained.stepsOver(0), gained.stepsOver(0.05), over, atMost}; !slices.Equal(got, []float64{2, 10, 3, 0.05, 0.1}) {
		t.Errorf("takeovers, steps, slow steps and the bounds of the longest are %v", got)
	}
}

func TestATagIsFoundWhereverTheAnswerIsCut(t *testing.T) {
	const answer = `{"items":[{"job":"web"}],"tag":"new"}`
	for cut := range len(answer) {
		var finder tagFinder
		for _, part := range []string{`{"tag":"old"}`, answer[:cut], answer[cut:]} {
			if _, err := finder.Write([]byte(part)); err != nil {
				t.Fatal(err)
			}
		}
		if finder.found != "new" {
			t.Errorf("cut at %d, the tag is %q", cut, finder.found)
		}
	}
}
