package scheduler_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// inZones has two hosts in each of four racks. Zone a has three of the racks.
func inZones(t *testing.T) *world {
	w := newWorld(t)
	for i := range 8 {
		w.join(fmt.Sprint("a", i+1), fmt.Sprint("h", i+1), fmt.Sprint("r", i/2+1))
		w.agents[i].Attributes = map[string][]string{"zone": {string("aaaaaabb"[i])}}
	}
	w.join("a9", "h9", "r5")
	w.pass(time.Minute)
	return w
}

func TestSpreadRulesNestAndHoldThroughAScaleDownAndARebalance(t *testing.T) {
	w := inZones(t)
	w.put("name: web, instances: 12, placement: {rules: [{attribute: rack, spread: true}, {attribute: zone, spread: true}]}")
	w.want("placed at once", w.byRack("web"), "map[r1:2 r2:2 r3:2 r4:6]")
	w.scale("web", 6)
	w.want("scaled down", w.byRack("web"), "map[r1:1 r2:1 r3:1 r4:3]")
	w.do(machines(scheduler.Decommission, rack("r4")))
	w.pass(time.Minute)
	w.want("drained", w.byRack("web"), "map[r1:2 r2:2 r3:2]")
	w.do(machines(scheduler.Activate, rack("r4")))
	w.act(scheduler.Rebalance, "web")
	w.pass(time.Minute)
	w.want("rebalanced", w.byRack("web"), "map[r1:1 r2:1 r3:1 r4:3]")
}

func TestRulesSayWhyTheyRefuse(t *testing.T) {
	for rules, want := range map[string]struct {
		running int
		words   string
	}{
		"{attribute: zone, max_per: 2}":                                    {4, "zone a has 2 of the job's tasks, and the job allows 2 for each zone"},
		"{attribute: host, max_per: 2, like: 'h[12]'}":                     {4, "host h1 has 2 of the job's tasks"},
		"{attribute: host, like: h}":                                       {0, "9 agents do not meet the rule {attribute: host, like: 'h'}"},
		"{attribute: zone, unlike: 'a|b'}":                                 {4, "8 agents do not meet the rule"},
		"{attribute: colour, spread: true}":                                {0, "9 agents do not meet the rule {attribute: colour, spread: true}"},
		"{attribute: zone, spread: true}, {attribute: host, unlike: 'h8'}": {9, "waiting for room in zone b, with 4 of the job's tasks"},
	} {
		w := inZones(t)
		w.put("name: web, instances: 12, placement: {rules: [" + rules + "]}")
		w.want(rules, len(w.tasks("web", state.Running)), want.running)
		w.wantWaiting("web", placement.RuleMismatch, want.words)
	}
}

func TestSpellingAPlacementAsRulesRestartsNothing(t *testing.T) {
	w := inZones(t)
	w.put("name: web, instances: 4, placement: {rack_sensitive: true, agents: separate}")
	w.put("name: web, placement: {rules: [{attribute: host, max_per: 1}, {attribute: rack, spread: true}]}")
	w.pass(time.Minute)
	w.want("launches", w.launches, 4)
}

func TestSiblingDomainsDifferByAtMostOneTaskWhateverTheFleet(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(rapidTB{t, rt})
		// The counts below are by zone, by rack within its zone, and by host within its rack.
		siblings := map[string]map[string]int{}
		for i, rack := range rapid.SliceOfN(rapid.IntRange(0, 5), 1, 12).Draw(rt, "racks") {
			name, zone := fmt.Sprint("h", i), fmt.Sprint("z", rack*rack%4)
			w.join(name, name, fmt.Sprint("r", rack))
			w.agents[i].Attributes = map[string][]string{"zone": {zone}}
			for parent, child := range map[string]string{"": zone, zone: w.agents[i].Rack, w.agents[i].Rack: name} {
				if siblings[parent] == nil {
					siblings[parent] = map[string]int{}
				}
				siblings[parent][child] = 0
			}
		}
		w.pass(time.Minute)
		w.put("name: web, instances: 0, resources: {cpus: 0.01, mem: 1}, placement: {rules: [{attribute: zone, spread: true}, {attribute: rack, spread: true}, {attribute: host, spread: true}]}")
		count := rapid.Int32Range(1, 40).Draw(rt, "instances")
		w.scale("web", count+rapid.Int32Range(0, 20).Draw(rt, "more at first"))
		w.pass(10 * time.Second)
		w.scale("web", count)
		for _, task := range w.tasks("web", state.Running) {
			zone := w.agent(task.Agent).Attributes["zone"][0]
			siblings[""][zone]++
			siblings[zone][task.Rack]++
			siblings[task.Rack][task.Host]++
		}
		w.want("running", w.counts("web").Running, count)
		for parent, counts := range siblings {
			if sizes := slices.Sorted(maps.Values(counts)); sizes[len(sizes)-1] > sizes[0]+1 {
				rt.Fatalf("below %q the counts are %v", parent, counts)
			}
		}
	})
}
