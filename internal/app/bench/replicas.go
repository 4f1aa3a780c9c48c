package bench

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// loops sums what the replicas have counted of their loops.
type loops struct {
	terms float64
	// steps counts those that took at most so many seconds. The last bound is infinite.
	steps map[float64]float64
}

func (c *cluster) readLoops() (loops, error) {
	sum := loops{steps: map[float64]float64{}}
	for _, replica := range c.Replicas {
		metrics, err := c.Metrics(c.ctx, replica)
		if err != nil {
			return sum, err
		}
		for name, value := range metrics {
			if strings.HasPrefix(name, "berth_leader_terms_total") {
				sum.terms += value
			} else if label, found := strings.CutPrefix(name, `berth_step_duration_seconds_bucket{le="`); found {
				bound, err := strconv.ParseFloat(strings.TrimSuffix(label, `"}`), 64)
				if err != nil {
					return sum, fmt.Errorf("%s: %w", name, err)
				}
				sum.steps[bound] += value
			}
		}
	}
	if _, found := sum.steps[stepTarget.Seconds()]; !found {
		return sum, fmt.Errorf("the replicas' histogram of steps has no bound at %v", stepTarget)
	}
	return sum, nil
}

func (l loops) since(before loops) loops {
	gained := loops{l.terms - before.terms, map[float64]float64{}}
	for bound, n := range l.steps {
		gained.steps[bound] = n - before.steps[bound]
	}
	return gained
}

func (l loops) stepsOver(seconds float64) float64 { return l.steps[math.Inf(1)] - l.steps[seconds] }

// longestStep returns the bounds, in seconds, of the last bucket that has a step.
func (l loops) longestStep() (over, atMost float64) {
	for _, atMost = range slices.Sorted(maps.Keys(l.steps)) {
		if l.stepsOver(atMost) == 0 {
			break
		}
		over = atMost
	}
	return over, atMost
}

func (c *cluster) reportLoops(before loops) error {
	after, err := c.readLoops()
	if err != nil {
		return err
	}
	gained := after.since(before)
	c.emit("takeovers", "", "takeovers", gained.terms)
	c.emit("steps of the loop", "all", "steps", gained.stepsOver(0))
	c.emit("steps of the loop", fmt.Sprint("over ", stepTarget), "steps", gained.stepsOver(stepTarget.Seconds()))
	over, atMost := gained.longestStep()
	c.emit("longest step", "over", "ms", 1000*over)
	if !math.IsInf(atMost, 1) {
		c.emit("longest step", "at most", "ms", 1000*atMost)
	}
	return nil
}

// reportPeakMemory asks the kernel, since samples would miss a short peak.
func (c *cluster) reportPeakMemory() error {
	for _, replica := range c.Replicas {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", replica.PID()))
		if err != nil {
			return fmt.Errorf("%s has ended: %w", replica.ID, err)
		}
		var kib float64
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		if _, err := fmt.Sscan(peak, &kib); err != nil {
			return fmt.Errorf("the peak memory of %s: %w", replica.ID, err)
		}
		c.emit("peak memory", replica.ID, "MiB", kib/1024)
	}
	return nil
}
