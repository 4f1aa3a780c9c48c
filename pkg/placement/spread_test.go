package placement

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

var (
	large         = size(16, 65536)
	rackSensitive = job.Placement{RackSensitive: true}
)

func TestRackSensitiveCountsAreWithinOneWhateverTheOrderOfOffers(t *testing.T) {
	for instances, want := range map[int][]int{4: {1, 1, 2}, 7: {2, 2, 3}} {
		for _, order := range [][]string{{"h0", "h1", "h2"}, {"h2", "h2", "h1", "h0"}, {"h0", "h3", "h1", "h4", "h5"}} {
			w := newWorld(t)
			w.fleet(6, 3, large)
			w.submit("web", instances, small(rackSensitive))
			for _, host := range slices.Repeat(order, 4) {
				w.cycle(host)
			}
			w.expect(slices.Sorted(maps.Values(w.countBy("web", rackOf))), want)
		}
	}
}

func TestBalanceCountsOnlyTheRacksOfTheAffinity(t *testing.T) {
	w := newWorld(t)
	w.fleet(6, 3, large)
	w.submit("web", 6, small(job.Placement{RackSensitive: true, Racks: []string{"r1"}}))
	w.cycle()
	w.expectRacks("web", "r1:6")
}

func worldWithAFullRack(t *testing.T, stage *job.Stage) *world {
	w := newWorld(t)
	w.fleet(3, 3, large)
	w.submit("hog", 1, stageOf(large, job.Placement{Racks: []string{"r2"}}))
	w.cycle()
	w.submit("web", 6, stage)
	w.cycle("h0", "h1")
	w.expectRacks("web", "r0:1 r1:1")
	return w
}

func TestAFullRackIsWaitedForUntilPatienceEnds(t *testing.T) {
	w := worldWithAFullRack(t, small(rackSensitive))
	w.wait(patience - time.Millisecond)
	w.cycle("h0", "h1")
	w.expectWhy("web", RackSaturated, "waiting for room in rack r2, with 0 of the job's tasks, to keep the racks even; patience ends in 1s")
	before := w.Demand(w.now)
	w.expect(before.Wake, start.Add(patience))
	w.wait(time.Millisecond)
	after := w.Demand(w.now)
	w.expect(after.More && after.Changes > before.Changes, true)
	w.place()
	w.expectRacks("web", "r0:3 r1:3")
}

func TestPatienceForeverWaitsAndNamesTheRack(t *testing.T) {
	w := worldWithAFullRack(t, forever(small(rackSensitive)))
	w.wait(1000 * time.Hour)
	w.cycle("h0", "h1")
	w.expectWhy("web", RackSaturated, "waiting for room in rack r2, with 0 of the job's tasks, to keep the racks even; patience is forever")
	w.end(w.running("hog")[0])
	w.cycle()
	w.expectRacks("web", "r0:2 r1:2 r2:2")
}

func TestARackLeavesTheCountWithItsLastOpenAgent(t *testing.T) {
	w := newWorld(t)
	w.fleet(6, 3, large)
	w.want(state.HostScope, "h2", state.Decommission)
	w.submit("web", 6, forever(small(rackSensitive)))
	w.cycle("h0", "h1", "h2")
	w.expectRacks("web", "r0:1 r1:1")
	w.offer("h0", "h1", "h2")
	w.place()
	w.want(state.HostScope, "h5", state.Decommission)
	w.place()
	w.expectRacks("web", "r0:3 r1:3")
}

func TestTheReplacementOfASlowTaskStartsInItsRackAtOnce(t *testing.T) {
	for _, leave := range []func(*state.Task){
		func(t *state.Task) { t.State = state.Killing },
		func(t *state.Task) { t.State, t.Released = state.Unreachable, true },
	} {
		w := newWorld(t)
		w.fleet(3, 3, large)
		w.submit("web", 3, small(rackSensitive))
		w.cycle()
		slow := w.running("web")[1]
		w.edit(slow, leave)
		w.submit("web", 1, w.stages["web"])
		w.cycle()
		w.expect(w.countBy("web", rackOf)[slow.Rack], 2)
	}
}

func TestOptimisticSpreadsOverHostsAndGivesUpAfterPatience(t *testing.T) {
	w := newWorld(t)
	w.fleet(10, 2, large)
	optimistic := small(job.Placement{Agents: job.Optimistic})
	w.submit("web", 2, optimistic)
	w.cycle("h3")
	w.cycle("h3")
	w.expectHosts("web", "h3:1")
	w.wait(patience)
	w.place()
	w.expectHosts("web", "h3:2")
	w.submit("web", 28, optimistic)
	w.cycle()
	w.expect(slices.Collect(maps.Values(w.countBy("web", hostOf))), slices.Repeat([]int{3}, 10))
}

func TestOptimisticDoesNotFightTheBalanceOfUnequalRacks(t *testing.T) {
	w := newWorld(t)
	w.fleet(4, 1, large)
	w.agent("lone", "r1", large)
	w.submit("web", 8, small(job.Placement{RackSensitive: true, Agents: job.Optimistic}))
	w.cycle()
	w.expectHosts("web", "h0:1 h1:1 h2:1 h3:1 lone:4")
}

func TestSeparateCountsALeavingTaskAndEveryAgentOfAHost(t *testing.T) {
	w := newWorld(t)
	w.fleet(2, 1, large)
	w.agent("h0", "r0", large, func(a *state.Agent) { a.ID = "again" })
	w.submit("db", 3, small(job.Placement{Agents: job.Separate}))
	w.cycle()
	w.edit(w.running("db")[0], func(t *state.Task) { t.State = state.Killing })
	w.wait(time.Hour)
	w.expect(len(w.cycle()), 0)
	w.expectWhy("db", AgentSaturated, "every host that the job may use has one of its tasks, and `agents: separate` allows one a host")
	w.end(w.running("db")[0])
	w.expect(len(w.place()), 1)
	w.expectHosts("db", "h0:1 h1:1")
}

func TestANewRuleOfSpreadCountsTheTasksOfTheOldVersion(t *testing.T) {
	w := newWorld(t)
	w.fleet(3, 3, large)
	w.submit("db", 1, small(job.Placement{}))
	w.cycle("h1")
	w.submit("db", 3, small(job.Placement{Agents: job.Separate}), func(t *state.Task) { t.Version = 2 })
	w.cycle()
	w.expectHosts("db", "h0:1 h1:1 h2:1")
}

func TestADeployThatChangesTheAffinityIsPlaced(t *testing.T) {
	w := newWorld(t)
	w.fleet(2, 2, large)
	w.submit("web", 2, forever(small(job.Placement{RackSensitive: true, Racks: []string{"r0"}})))
	w.cycle()
	w.submit("web", 2, forever(small(job.Placement{RackSensitive: true, Racks: []string{"r1"}})), func(t *state.Task) { t.Version = 2 })
	w.cycle()
	w.expectRacks("web", "r0:2 r1:2")
}

func TestTasksThatAreLoadedAfterAFailoverCountOnce(t *testing.T) {
	w := newWorld(t)
	w.fleet(2, 2, large)
	w.submit("web", 6, small(rackSensitive))
	w.cycle("h0")
	w.Placer = New(w.s, suffix)
	for _, task := range slices.Backward(slices.Collect(w.s.JobTasks(key("web")))) {
		if task.State == state.Pending {
			w.Observe(nil, task, w.stages["web"])
		}
		w.Demand(w.now)
	}
	w.cycle("h1")
	w.expectRacks("web", "r0:1 r1:2")
}

func TestAffinityMatchesEachRackAsWritten(t *testing.T) {
	w := newWorld(t)
	racks := []string{"us-east-1a", "r-1", "r_1", "1", "2"}
	for i, rack := range racks {
		w.agent(fmt.Sprint("h", i), rack, large)
		w.submit(rack, 2, small(job.Placement{Racks: []string{rack}}))
	}
	w.cycle()
	for _, rack := range racks {
		w.expectRacks(rack, rack+":2")
	}
}

func TestAttributesMatchAnyValueAndNumbersAsNumbers(t *testing.T) {
	w := newWorld(t)
	w.agent("plain", "7", large)
	w.agent("fast", "7", large, func(a *state.Agent) { a.Attributes = map[string][]string{"disk": {"hdd", "ssd"}, "gen": {"7"}} })
	w.submit("db", 3, small(job.Placement{Racks: []string{"007"}, Attributes: map[string]string{"disk": "ssd", "gen": "007"}}))
	w.submit("new", 1, small(job.Placement{Attributes: map[string]string{"gen": "8"}}))
	w.cycle()
	w.expectHosts("db", "fast:3")
	w.expectWhy("new", AttributeMismatch, "2 agents lack the attributes gen=8")
}

func TestGreedyDealsAJobOverRacksAndAFewDozenHosts(t *testing.T) {
	w := newWorld(t)
	w.fleet(300, 3, large)
	w.submit("web", 6, small(job.Placement{}))
	w.expect(len(w.cycle()), 6)
	w.expectRacks("web", "r0:2 r1:2 r2:2")
	w.submit("many", 300, small(job.Placement{}))
	w.expect(len(w.cycle()), 33)
}

func TestRackSensitiveJobsShareAFewOffersOfEachRack(t *testing.T) {
	w := newWorld(t)
	w.fleet(1000, 20, size(100, 65536))
	for i := range 20 {
		w.submit(fmt.Sprint("web", i), 100, small(rackSensitive))
	}
	w.expect(len(w.cycle()), 40)
	w.expect(w.s.TotalCounts().Pending, 0)
}

func TestAnAgentThatAwaitsMaintenanceIsALastResort(t *testing.T) {
	for _, rules := range []job.Placement{{}, rackSensitive, prefer("due", "past")} {
		w := newWorld(t)
		w.agent("due", "r", size(2, 1000), func(a *state.Agent) { a.Maintenance = state.Window{Start: start + 5000, End: state.Never} })
		w.agent("past", "r", size(2, 1000), func(a *state.Agent) { a.Maintenance = state.Window{Start: 1, End: start} })
		w.submit("web", 3, small(rules))
		w.cycle()
		w.expectHosts("web", "due:1 past:2")
	}
}

func TestAnAgentThatAwaitsMaintenanceIsPassedOverWhileAnotherOfferIsDue(t *testing.T) {
	w := newWorld(t)
	w.agent("due", "r", large, func(a *state.Agent) { a.Maintenance = state.Window{Start: start, End: state.Never} })
	w.agent("sound", "r", size(1, 1000))
	w.submit("web", 1, small(job.Placement{}))
	w.expect(len(w.cycle("due")), 0)
	w.expect(w.Demand(w.now).Wake, start.Add(offerWait))
	w.wait(offerWait)
	w.expect(len(w.place()), 1)
	w.SetOthers("sound", size(1, 0))
	w.submit("web", 1, w.stages["web"])
	w.expect(len(w.cycle("due")), 1)
}

func TestOptimisticTakesAnEvenHostOfAnotherRackOverAnUnevenLighterOne(t *testing.T) {
	w := newWorld(t)
	w.fleet(3, 1, large)
	w.agent("lone", "r1", large)
	w.submit("web", 5, small(job.Placement{RackSensitive: true, Agents: job.Optimistic}))
	w.cycle("h0", "h1", "lone")
	w.expectHosts("web", "h0:1 h1:1 lone:3")
}

func TestAnAgentWithGPUsIsTheLastResortOfATaskThatNeedsNone(t *testing.T) {
	for _, rules := range []job.Placement{{}, rackSensitive, {Agents: job.Optimistic}} {
		w := newWorld(t)
		w.agent("gpu", "r", large.With(resource.GPUs, resource.Unit))
		w.agent("plain", "r", size(1, 1000))
		w.submit("web", 1, small(rules))
		w.submit("train", 1, stageOf(size(1, 100).With(resource.GPUs, resource.Unit), rules))
		w.cycle("gpu")
		w.expect([]any{w.where("web"), w.where("train"), w.Demand(w.now).Wake}, []any{"[]", "[0@gpu]", start.Add(offerWait)})
		w.cycle()
		w.submit("web", 1, w.stages["web"])
		w.cycle("gpu")
		w.expect(w.where("web"), "[0@plain 1@gpu]")
	}
}
