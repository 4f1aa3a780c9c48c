//go:build !race

package sim

import (
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var seeds = flag.String("seeds", "", "the seeds to run, as FIRST-LAST; or one, whose trace -v prints")

// maxReported ends a long run that has found enough.
const maxReported = 20

// TestMain trades a few megabytes for less collecting: a run's garbage is many times what it keeps.
func TestMain(m *testing.M) {
	debug.SetGCPercent(1000)
	m.Run()
}

func TestFaultsBreakNoPromiseAndEndInConvergence(t *testing.T) {
	covered := runSeeds(t, Options{Mix: Faults}, 250)
	for kind, f := range faults {
		if fault(kind) != operationFails {
			requireCovered(t, covered, f.name)
		}
	}
	requireCovered(t, covered, "ticks", "runs finished", "runs failed", "runs stopped", "shared executors", "waits explained", "early steps",
		"departures: operator", "departures: stop", "departures: timeout", "departures: unhealthy", "departures: deadline")
}

func TestOperationsKeepBudgetsAndClosedHostsAndConverge(t *testing.T) {
	requireCovered(t, runSeeds(t, Options{Mix: Operations}, 60), "budgeted kills", "drains finished", "deploys deployed", "deploys rolled_back",
		"departures: decommission", "departures: cancelled", "departures: scale", "departures: unreachable")
}

func TestOutagesOfAnyLengthRollNothingBack(t *testing.T) {
	requireCovered(t, runSeeds(t, Options{Mix: Outages}, 60), "deploys deployed", "outages of over an hour", "cold starts", "stalls")
}

func TestARestoredStoreWaitsAdoptsAndConverges(t *testing.T) {
	requireCovered(t, runSeeds(t, Options{Mix: Restore}, 40), "restores", "adoptions")
}

func TestFeaturesKeepBudgetsAndDataThroughFaults(t *testing.T) {
	requireCovered(t, runSeeds(t, Options{Mix: Faults, Features: true}, 150), faults[operationFails].name, "operations undone", "volumes destroyed", "starts on the same volumes",
		"starts on new volumes", "departures: drain", "system tasks stopped: drain", "canaries made", "canaries promoted by time", "launches under a rule")
}

func TestOutagesWithFeaturesRollNothingBack(t *testing.T) {
	requireCovered(t, runSeeds(t, Options{Mix: Outages, Features: true}, 20), "deploys deployed", "starts on the same volumes")
}

func TestRestoresWithFeaturesDestroyNothing(t *testing.T) {
	requireCovered(t, runSeeds(t, Options{Mix: Restore, Features: true}, 30), "restores", "adoptions")
}

func TestLargeJobsBreakNoPromiseWhileTheCorePacesItsWork(t *testing.T) {
	requireCovered(t, runSeeds(t, Options{Mix: LargeJobs}, 2), "processes started", "processes killed")
}

func TestSeedsThatOnceFoundAFaultOfTheCore(t *testing.T) {
	for fault, run := range map[string]struct {
		mix  Mix
		seed uint64
	}{
		"a standby instance restarts on a failed version":            {Operations, 187},
		"a drain that is about to move gives no reason":              {Operations, 94},
		"a move takes the place of a missing instance":               {Outages, 51},
		"a task that is not ready waits behind an unproven one":      {Faults, 2371},
		"a skipped time joins a record from the future":              {Faults, 327},
		"a task that is launched again inherits a future time":       {Faults, 3451},
		"one plan deletes a task twice":                              {Faults, 1188},
		"an unproven task waits behind one that is proven":           {Faults, 1645},
		"a fast clock forgets a task that was given up and runs":     {Faults, 19373},
		"a deploy's deadline runs while a deleted namesake stops":    {Faults, 27351},
		"a failed version that serves alone is traded for no room":   {Operations, 20190},
		"a sick former task keeps the surge for ever":                {Operations, 29409},
		"a scale-down keeps an unproven task for a proven one":       {Operations, 8178},
		"a standby instance is not planned when its version changes": {Operations, 9504},
		"a job of just over 32 tasks is not planned":                 {Operations, 21589},
		"a fast clock's correction shortens a deploy's deadline":     {Faults, 12354},
		"an unreachable task on an agent that is back is not listed": {Faults, 454},
		"a job that waits only for a clock is listed as stalled":     {Faults, 3245},
		"a kill is not planned when its agent's time is moved back":  {Faults, 13320},
	} {
		if _, violation := Run(run.seed, Options{Mix: run.mix}); violation != nil {
			t.Errorf("%s: seed %d: %s", fault, run.seed, violation)
		}
	}
}

func TestSeedsThatOnceFoundAFaultInAFeature(t *testing.T) {
	for fault, seed := range map[string]uint64{
		"a volume that was never made waits for a host's earlier agent":  188,
		"superseded canaries keep a fix from instances that are down":    321,
		"a system job's canary is doubled while its host is closed":      955,
		"a lower count drops a working instance for one that only waits": 4559,
		"a drain kills a replacement that has to stay with its volumes":  6041,
		"a new job's first task leaves an older reservation too large":   6807,
	} {
		if _, violation := Run(seed, Options{Features: true}); violation != nil {
			t.Errorf("%s: seed %d: %s", fault, seed, violation)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(5) {
		var first, second strings.Builder
		traced, _ := Run(seed, Options{Trace: &first})
		Run(seed, Options{Trace: &second})
		if first.Len() == 0 || first.String() != second.String() {
			t.Errorf("seed %d gives traces of %d and %d bytes that differ", seed, first.Len(), second.Len())
		}
		if untraced, _ := Run(seed, Options{}); !maps.Equal(traced, untraced) {
			t.Errorf("seed %d covers %v with a trace, and %v without", seed, traced, untraced)
		}
	}
}

// runSeeds runs the seeds that the flag names, or else the first few, and returns what they covered together.
func runSeeds(t *testing.T, options Options, few uint64) Coverage {
	first, last := seedRange(t, few)
	if first == last && *seeds != "" {
		options.Trace = t.Output()
	}
	total, failed, began := Coverage{}, 0, cpuTime(t)
	for seed := first; seed <= last && failed < maxReported; seed++ {
		covered, violation := Run(seed, options)
		if violation != nil {
			failed++
			t.Errorf("seed %d: %s\nreplay: go test ./internal/testkit/sim -run %s -seeds %[1]d", seed, violation, t.Name())
		}
		for name, n := range covered {
			total[name] += n
		}
		total["seeds"]++
	}
	var report strings.Builder
	for _, name := range slices.Sorted(maps.Keys(total)) {
		fmt.Fprintf(&report, "\n%10d %s", total[name], name)
	}
	t.Logf("%s of CPU a seed:%s", (cpuTime(t)-began)/time.Duration(total["seeds"]), &report)
	return total
}

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func seedRange(t *testing.T, few uint64) (first, last uint64) {
	if *seeds == "" {
		return 0, few - 1
	}
	ends := strings.SplitN(*seeds, "-", 2)
	first, firstErr := strconv.ParseUint(ends[0], 10, 63)
	last, lastErr := strconv.ParseUint(ends[len(ends)-1], 10, 63)
	if firstErr != nil || lastErr != nil || last < first {
		t.Fatalf("-seeds %s is neither a number nor a range such as 0-999", *seeds)
	}
	return first, last
}

// requireCovered keeps the default seeds from passing because nothing happens in them.
func requireCovered(t *testing.T, covered Coverage, names ...string) {
	for _, name := range names {
		if *seeds == "" && covered[name] == 0 {
			t.Errorf("no seed covers %q", name)
		}
	}
}
