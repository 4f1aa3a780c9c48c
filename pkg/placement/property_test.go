package placement

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	someHosts = 6
	someRacks = 3
)

func drawHost(t *rapid.T) string {
	return fmt.Sprint("h", rapid.IntRange(0, someHosts-1).Draw(t, "host"))
}
func drawRack(t *rapid.T) string {
	return fmt.Sprint("r", rapid.IntRange(0, someRacks-1).Draw(t, "rack"))
}
func rarely(t *rapid.T, what string) bool { return rapid.IntRange(0, 3).Draw(t, what) == 3 }

func drawStage(t *rapid.T) *job.Stage {
	stage := stageOf(size(float64(rapid.IntRange(1, 5).Draw(t, "cpus")), 100*rapid.IntRange(1, 3).Draw(t, "mem")), job.Placement{
		RackSensitive: rapid.Bool().Draw(t, "rack sensitive"),
		Agents:        rapid.SampledFrom([]job.Spread{job.Greedy, job.Separate, job.Optimistic}).Draw(t, "agents"),
	})
	stage.Patience = rapid.SampledFrom([]job.Duration{0, job.Duration(patience), job.Forever}).Draw(t, "patience")
	stage.Priority, stage.Revocable = rapid.IntRange(0, 1).Draw(t, "priority"), rarely(t, "revocable")
	stage.Ports = rapid.SampledFrom([]job.Ports{nil, {{}}, {{Host: 31001}, {}}}).Draw(t, "ports")
	if rarely(t, "affinity") {
		stage.Placement.Racks = []string{drawRack(t), drawRack(t)}
	}
	if rarely(t, "prefers") {
		stage.Placement.PreferHosts = []string{drawHost(t)}
	}
	if rarely(t, "inputs") {
		withInputs(stage, rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(drawHost), 0, 2), 1, 8).Draw(t, "hosts")...)
	}
	if rarely(t, "executor") {
		withExecutor(stage, 3, size(0.5, 50)).Executor.Ports = job.Ports{{}}
	}
	return stage
}

func drawFleet(t *rapid.T, worlds ...*world) {
	for i := range someHosts {
		total, rack := size(float64(rapid.IntRange(2, 12).Draw(t, "cpus")), 1000), drawRack(t)
		for _, w := range worlds {
			w.agent(fmt.Sprint("h", i), rack, total, func(a *state.Agent) { a.Revocable = size(float64(i), 0) })
		}
	}
}

// usable lists the open agents that a stage may use and that are large enough.
func (w *world) usable(stage *job.Stage) []*state.Agent {
	return slices.DeleteFunc(slices.Collect(w.s.Agents("")), func(a *state.Agent) bool {
		return w.s.Governing(a.Host, a.Rack) != nil || !allowed(stage, a) || !resource.NewPool(a.Total, a.Revocable, a.Ports).Fits(requestOf(stage))
	})
}

func requestOf(stage *job.Stage) resource.Request {
	return resource.Request{Amounts: stage.Need.Plus(overheadOf(stage)), Revocable: stage.Revocable, Ports: hostPorts(stage)}
}

// drawAction returns something that can be done to several worlds alike.
func drawAction(t *rapid.T, stages []*job.Stage) func(*world) {
	n, host := rapid.IntRange(0, 99).Draw(t, "n"), drawHost(t)
	switch rapid.IntRange(0, 9).Draw(t, "action") {
	case 0, 1, 2:
		delay, recovery := state.Time(rapid.SampledFrom([]int{0, 0, 5000}).Draw(t, "backoff")), rarely(t, "recovery")
		return func(w *world) {
			i := n % len(stages)
			w.submit(fmt.Sprint("j", i), 1+n%7, stages[i], func(t *state.Task) { t.ID.Run, t.NotBefore, t.Recovery = int32(i%2), w.now+delay, recovery })
		}
	case 3:
		return func(w *world) { w.offer() }
	case 4:
		return func(w *world) { w.offer(host) }
	case 5:
		return func(w *world) { w.wait(time.Duration(n) * time.Second) }
	case 6:
		target := rapid.SampledFrom([]state.Target{{Scope: state.HostScope, Name: host}, {Scope: state.RackScope, Name: drawRack(t)}}).Draw(t, "target")
		return func(w *world) {
			w.s.Apply(state.Change{Record: &state.Intent{Target: target, Want: state.Freeze}, Delete: w.s.Intent(target) != nil})
			w.AgentsChanged()
		}
	}
	return func(w *world) {
		switch tasks := slices.Collect(w.s.TasksFrom(state.TaskID{})); {
		case len(tasks) == 0:
		case tasks[n%len(tasks)].State == state.Launching && n%2 == 0:
			w.edit(tasks[n%len(tasks)], func(t *state.Task) { t.State = state.Killing })
		default:
			w.end(tasks[n%len(tasks)])
		}
	}
}

func TestRandomHistoriesKeepEveryRuleAndRepeatExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, twin := newWorld(t), newWorld(t)
		drawFleet(t, w, twin)
		stages := rapid.SliceOfN(rapid.Custom(drawStage), 1, 5).Draw(t, "stages")
		for range 60 {
			action, limit := drawAction(t, stages), rapid.SampledFrom([]int{math.MaxInt, 0, 2}).Draw(t, "limit")
			action(w)
			action(twin)
			before, held := w.s.Snapshot(), w.heldPools()
			launches := w.placeUpTo(limit)
			// Only one of the two is asked for explanations, which must change nothing.
			if again := twin.placeUpTo(limit); !reflect.DeepEqual(launches, again) {
				t.Fatalf("%+v\n%+v", launches, again)
			}
			for _, l := range launches {
				w.checkLaunch(l, held[l.Agent.ID])
			}
			w.checkBalance(before)
			w.checkWaiting(limit == math.MaxInt)
			twin.Demand(twin.now)
			w.expect(w.Check(), nil)
		}
	})
}

func (w *world) heldPools() map[string]resource.Pool {
	pools := map[string]resource.Pool{}
	for _, o := range w.held {
		pools[o.Agent] = o.Pool
	}
	return pools
}

// checkLaunch checks that a launch is on an open agent, and asks only for what it was offered.
func (w *world) checkLaunch(l Launch, offered resource.Pool) {
	w.expect(w.s.Governing(l.Agent.Host, l.Agent.Rack) == nil, true)
	var all resource.Pool
	slots := map[*Executor]int{}
	for _, a := range l.Tasks {
		w.expect(a.Takes.Amounts(false).Plus(a.Takes.Amounts(true)), a.Task.Need)
		w.expect(a.Task.NotBefore <= w.now && allowed(a.Stage, l.Agent), true)
		w.expect(a.Local, slices.Contains(preferredBy(a.Task, a.Stage), l.Agent.Host))
		w.expect(a.Local || a.Stage.Patience != job.Forever || len(preferredBy(a.Task, a.Stage)) == 0, true)
		all = append(all, a.Takes...)
		if a.Executor != nil {
			if slots[a.Executor]++; slots[a.Executor] == 1 {
				all = append(all, a.Executor.Takes...)
			}
			w.expect(slots[a.Executor] <= a.Stage.Executor.Slots, true)
		}
	}
	claimed := 0
	for _, part := range all {
		claimed += part.Ports.Len()
	}
	w.expect(all.PortSet().Len(), claimed)
	w.expect(offered.PortSet().Covers(all.PortSet()) && offered.Amounts(false).Covers(all.Amounts(false)) && offered.Amounts(true).Covers(all.Amounts(true)), true)
}

func allowed(stage *job.Stage, a *state.Agent) bool {
	return len(stage.Placement.Racks) == 0 || slices.Contains(stage.Placement.Racks, a.Rack)
}

func preferredBy(t *state.Task, stage *job.Stage) []string {
	if own := inputHosts(t, stage); len(own) > 0 {
		return own
	}
	return stage.Placement.PreferHosts
}

func staying(s *state.State, name string, field func(*state.Task) string) map[string]int {
	counts := map[string]int{}
	for t := range s.JobTasks(key(name)) {
		if t.State.Placed() && !t.Leaving() {
			counts[field(t)]++
		}
	}
	return counts
}

// checkBalance checks that no rack or host of a job with hard rules grew to more than one above the least.
func (w *world) checkBalance(before *state.State) {
	for name, stage := range w.stages {
		rules := stage.Placement
		if rules.Agents == job.Separate {
			w.expect(len(w.countBy(name, hostOf)), len(w.running(name)))
		}
		if stage.Patience != job.Forever {
			continue
		}
		racks, hosts := staying(w.s, name, rackOf), staying(w.s, name, hostOf)
		oldRacks, oldHosts := staying(before, name, rackOf), staying(before, name, hostOf)
		usable := w.usable(stage)
		for _, a := range usable {
			for _, other := range usable {
				if rules.RackSensitive && racks[a.Rack] > oldRacks[a.Rack] {
					w.expect(racks[a.Rack] <= racks[other.Rack]+1, true)
				}
				if rules.Agents == job.Optimistic && hosts[a.Host] > oldHosts[a.Host] && (!rules.RackSensitive || a.Rack == other.Rack) {
					w.expect(hosts[a.Host] <= hosts[other.Host]+1, true)
				}
			}
		}
	}
}

// checkWaiting checks that each pending task has a reason and, after a whole pass, that none could use a held offer.
func (w *world) checkWaiting(wholePass bool) {
	// The launches of a pass can even out the racks for another queue of their job.
	wholePass = !w.Demand(w.now).More && wholePass
	for _, name := range slices.Sorted(maps.Keys(w.stages)) {
		stage, pending := w.stages[name], 0
		for t := range w.s.JobTasks(key(name)) {
			if t.State != state.Pending {
				continue
			}
			pending++
			if wholePass && w.hold.agent == "" && since(t) <= w.now {
				w.checkFitsNowhere(t, stage, w.now < since(t).After(stage.Patience))
			}
		}
		why := w.Explain(key(name), w.now)
		w.expect(len(why) > 0, pending > 0)
		w.expect(slices.ContainsFunc(why, func(r Waiting) bool { return r.Detail == "" || r.Tasks < 1 || r.Tasks > pending }), false)
	}
}

func (w *world) checkFitsNowhere(t *state.Task, stage *job.Stage, patient bool) {
	request := requestOf(stage)
	for id, pool := range w.heldPools() {
		a := w.s.Agent(id)
		taken := stage.Placement.Agents == job.Separate && w.countBy(t.ID.Job.Name, hostOf)[a.Host] > 0
		if pool.Fits(request) && allowed(stage, a) && !taken && (!patient || w.ideal(t, stage, a)) && w.s.Governing(a.Host, a.Rack) == nil {
			w.t.Fatalf("%v waits, though it fits %s", t.ID, id)
		}
	}
}

// ideal reports whether an agent is one that a task prefers, and keeps the spread of its job.
func (w *world) ideal(t *state.Task, stage *job.Stage, a *state.Agent) bool {
	if hosts := preferredBy(t, stage); len(hosts) > 0 && !slices.Contains(hosts, a.Host) {
		return false
	}
	rules, racks, hosts := stage.Placement, staying(w.s, t.ID.Job.Name, rackOf), staying(w.s, t.ID.Job.Name, hostOf)
	return !slices.ContainsFunc(w.usable(stage), func(o *state.Agent) bool {
		rival := !rules.RackSensitive || o.Rack == a.Rack
		return rules.RackSensitive && racks[o.Rack] < racks[a.Rack] || rules.Agents == job.Optimistic && rival && hosts[o.Host] < hosts[a.Host]
	})
}
