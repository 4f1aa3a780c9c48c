package placement

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

func (w *world) candidates(name string, count int, stage *job.Stage) []Candidate {
	list := make([]Candidate, count)
	for i := range list {
		list[i] = Candidate{w.newTask(name, stage), stage}
	}
	return list
}

// successor is the next attempt of a task's instance.
func (w *world) successor(t *state.Task) Candidate {
	next := &state.Task{ID: t.ID, Version: t.Version, Need: t.Need, CreatedAt: w.now}
	next.ID.Attempt++
	return Candidate{next, w.s.Stage(t)}
}

// room gives the host that FindRoom names, or else its reason.
func (w *world) room(c Candidate, leaving *state.Task) string {
	f := w.FindRoom(c, leaving, w.now)
	if f.Agent == nil {
		return string(f.Why.Reason)
	}
	return f.Agent.Host
}

// killFor stops a task for a gated successor that is nominated to an agent, and returns the successor.
func (w *world) killFor(t *state.Task, agent string) *state.Task {
	next := w.successor(t).Task
	next.Nominated, next.Gated = agent, true
	w.edit(t, func(t *state.Task) { t.State = state.Killing })
	w.change(nil, next)
	return next
}

func (w *world) ungate(t *state.Task) { w.edit(t, func(t *state.Task) { t.Gated = false }) }

func (w *world) pending() []*state.Task {
	return slices.DeleteFunc(slices.Collect(w.s.TasksFrom(state.TaskID{})), func(t *state.Task) bool { return t.State != state.Pending })
}

// fork returns a world on a copy of the state, with a placer from a snapshot that has observed the pending tasks.
func (w *world) fork() *world {
	c := *w
	c.s, c.placed, c.nextID = w.s.Snapshot(), maps.Clone(w.placed), maps.Clone(w.nextID)
	c.Placer = w.Snapshot().Placer(c.s)
	for _, t := range c.pending() {
		c.Observe(nil, t, c.s.Stage(t))
	}
	return &c
}

func (w *world) placeOnEstimates() []Launch { return w.launch(w.PlaceOnEstimates(w.now, math.MaxInt)) }

func TestFindRoomCountsOnWhatTheLeavingTaskHolds(t *testing.T) {
	for reason, stage := range map[Reason]*job.Stage{
		InsufficientPorts: withPorts(job.Port{Host: 31000}),
		AgentSaturated:    small(job.Placement{Agents: job.Separate}),
		InsufficientMem:   stageOf(resource.Amounts{Mem: large.Mem}, job.Placement{}),
		InsufficientCPUs:  withExecutor(stageOf(size(8, 1), job.Placement{}), 1, size(8, 1)),
	} {
		w := newWorld(t)
		w.fleet(2, 1, large)
		w.submit("db", 2, stage)
		w.cycle()
		before := w.Demand(w.now)
		for _, old := range w.running("db") {
			w.expect(w.room(w.successor(old), nil), reason)
			w.expect(w.room(w.successor(old), old), old.Host)
		}
		w.expect(w.Demand(w.now), before)
		w.expect(w.Check(), nil)
	}
}

func TestFindRoomSharesOutTheRoomOfADrain(t *testing.T) {
	w := newWorld(t)
	w.fleet(3, 3, size(4, 1000))
	w.submit("web", 9, small(rackSensitive))
	w.cycle()
	w.want(state.RackScope, "r0", state.Decommission)
	old := slices.Collect(w.s.AgentTasks("h0"))
	var hosts []string
	for _, task := range old[:2] {
		hosts = append(hosts, w.room(w.successor(task), task))
		nominee := w.killFor(task, hosts[len(hosts)-1])
		w.expect(w.room(Candidate{nominee, w.stages["web"]}, nil) == string(InsufficientCPUs), false)
	}
	w.expect(slices.Sorted(slices.Values(hosts)), "[h1 h2]")
	w.expect(w.FindRoom(w.successor(old[2]), old[2], w.now).Why, Waiting{InsufficientCPUs, "2 agents lack cpus: 1 cpu needed, the best has 0 cpus free", 1, ""})
}

func TestFindRoomKeepsToEvennessOnlyIfPatienceIsForever(t *testing.T) {
	for want, stage := range map[bool]*job.Stage{false: small(rackSensitive), true: forever(small(rackSensitive))} {
		w := worldWithAFullRack(t, stage)
		w.expect(w.room(w.candidates("web", 1, stage)[0], nil) == string(RackSaturated), want)
	}
}

func TestNominatedRoomIsKeptOnceThoughThePredecessorStillHoldsIt(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(3, 1000))
	w.submit("web", 2, small(job.Placement{}))
	w.cycle()
	first, second := w.running("web")[0], w.running("web")[1]
	nominee := w.killFor(first, "h0")
	w.expect([]any{w.Demand(w.now).Waiting, w.Explain(key("web"), w.now)}, "[false []]")
	urgent := small(job.Placement{})
	urgent.Priority = 1
	w.submit("urgent", 3, urgent)
	w.cycle()
	w.expectHosts("urgent", "h0:1")
	w.expect(w.room(w.successor(second), second), "h0")

	w.offerPool("h0", "*", poolOf(first.Need)) // Mesos offers the room before it tells of the end
	w.expect(len(w.place()), 0)
	w.end(w.s.Task(first.ID))
	w.expect(len(w.cycle()), 0)
	w.expectWhy("urgent", InsufficientCPUs, "1 agent lacks cpus: 1 cpu needed, the best has 0 cpus free")
	w.Release(state.Never)
	w.ungate(nominee)
	w.expectWhy("web", NoOffers, "1 agent should have room for 1 cpu, 100 MiB mem; waiting for an offer from Mesos")
	w.cycle()
	w.expectHosts("web", "h0:2")
}

func TestANominationEndsWithItsTaskAndIsIgnoredOnAClosedAgent(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(1, 1000))
	apart := small(job.Placement{Agents: job.Separate})
	w.submit("db", 1, apart, func(t *state.Task) { t.Nominated, t.Gated = "h0", true })
	w.submit("db", 1, apart)
	w.expect(len(w.cycle()), 0)
	w.end(w.pending()[0])
	w.expect(len(w.place()), 1)

	w.agent("h1", "r0", large, func(a *state.Agent) { a.ID, a.Liveness = "dead", state.Gone })
	w.agent("h1", "r0", large)
	w.submit("db", 1, apart, func(t *state.Task) { t.Nominated, t.Gated = "dead", true })
	w.submit("db", 1, apart)
	w.cycle()
	w.expectHosts("db", "h0:1 h1:1")
}

func cpuQuota(role string, used, limit float64) Quota {
	return Quota{Role: role, Limited: []resource.Kind{resource.CPUs}, Limit: size(limit, 0), Used: size(used, 0)}
}

func TestAQuotaIsNamedAndFollowsLaunchesAndEnds(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, large)
	w.SetQuotas([]Quota{cpuQuota("eng", 0, 0), cpuQuota("eng/web", 1, 3)})
	stage := small(job.Placement{})
	stage.Role = "eng/web"
	w.submit("web", 3, stage)

	preview := w.fork()
	preview.placeOnEstimates()
	preview.expectHosts("web", "h0:2")
	preview.end(preview.running("web")[0])
	w.expect(preview.placeOnEstimates()[0].Role, "eng/web")

	w.offerPool("h0", "eng/web", poolOf(size(2, 1000)))
	w.place()
	w.expect(w.Explain(key("web"), w.now), "[{ROLE_QUOTA the quota of role eng/web lacks cpus: 1 cpu needed, 3 cpus of 3 cpus in use 1 }]")
	old := w.running("web")[0]
	w.expect([]string{w.room(w.successor(old), nil), w.room(w.successor(old), old)}, "[ROLE_QUOTA h0]")
	nominee := w.killFor(old, "h0")
	w.end(w.s.Task(old.ID))
	w.expect([]string{w.room(w.candidates("web", 1, stage)[0], nil), w.room(Candidate{nominee, stage}, nil)}, "[ROLE_QUOTA h0]")
}

func TestAJobWithoutARoleMayUseTheQuotaOfAny(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, large)
	w.SetRoles([]string{"a", "b"})
	w.SetQuotas([]Quota{cpuQuota("a", 0, 1), cpuQuota("b", 0, 2)})
	w.submit("web", 4, small(job.Placement{}))
	w = w.fork()
	w.placeOnEstimates()
	w.expectHosts("web", "h0:3")
	w.expectWhy("web", RoleQuota, "the quota of role a lacks cpus: 1 cpu needed, 1 cpu of 1 cpu in use; the quota of role b lacks cpus: 1 cpu needed, 2 cpus of 2 cpus in use")
}

func TestAPreviewWakesForPatienceAndBackoffAndThenNever(t *testing.T) {
	w := worldWithAFullRack(t, small(rackSensitive))
	w.submit("late", 1, small(job.Placement{}), func(t *state.Task) { t.NotBefore = start + 5000 })
	w.submit("stuck", 1, stageOf(large, job.Placement{}))
	w = w.fork()
	var wakes []time.Duration
	for w.placeOnEstimates(); w.Demand(w.now).Wake != state.Never && len(wakes) < 10; w.placeOnEstimates() {
		w.now = w.Demand(w.now).Wake
		wakes = append(wakes, w.now.Since(start))
	}
	w.expect([]any{wakes, len(w.pending())}, "[[5s 30s] 1]")
}

func TestASnapshotIsUsedBesideThePlacer(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, large)
	w.SetOthers("h0", size(16, 0))
	w.submit("web", 1, small(job.Placement{}))
	snapshot, task, stage := w.Snapshot(), w.pending()[0], w.stages["web"]
	var readers sync.WaitGroup
	for range 4 {
		st := w.s.Snapshot()
		readers.Go(func() {
			p := snapshot.Placer(st)
			if p.Observe(nil, task, stage); p.Explain(key("web"), start)[0].Reason != InsufficientCPUs {
				t.Error(p.Explain(key("web"), start))
			}
		})
	}
	w.SetOthers("h0", size(0, 0))
	w.expect(len(w.cycle()), 1)
	readers.Wait()
}

// rebalance marks the tasks that should move, replaces them one by one, and counts them.
func (w *world) rebalance(name string) int {
	moves := w.Rebalance(w.stages[name], w.running(name), 1000)
	w.expect(w.Check(), nil)
	for _, t := range moves {
		w.edit(t, func(t *state.Task) { t.Cause = state.ByRebalance })
	}
	for _, t := range moves {
		w.change(nil, w.successor(t).Task)
		w.wait(patience)
		w.expect(len(w.cycle()), 1)
		w.end(w.s.Task(t.ID))
	}
	return len(moves)
}

// crowd puts a job's tasks on hosts h0, h1, ... in these numbers, and then gives it a rule of spread.
func (w *world) crowd(name string, rules job.Placement, counts ...int) {
	stage := small(job.Placement{})
	for i, n := range counts {
		w.submit(name, n, stage)
		w.cycle(fmt.Sprint("h", i))
	}
	w.stages[name] = small(rules)
	for _, t := range w.running(name) {
		w.edit(t, func(t *state.Task) { t.Version = 2; w.store(t, w.stages[name]) })
	}
}

func TestOneRebalanceEvensRacksAndHosts(t *testing.T) {
	for _, racks := range []int{1, 2, 3} {
		w := newWorld(t)
		w.fleet(6, racks, large)
		w.crowd("web", job.Placement{RackSensitive: true, Agents: job.Optimistic}, 6, 6)
		w.expect(w.rebalance("web"), 8)
		w.expectHosts("web", "h0:2 h1:2 h2:2 h3:2 h4:2 h5:2")
		w.expect(w.rebalance("web"), 0)
	}
}

func TestARebalanceMovesOnlyWhatHasRoomToImprove(t *testing.T) {
	w := newWorld(t)
	w.fleet(2, 2, large)
	w.crowd("web", rackSensitive, 8)
	w.SetOthers("h1", size(14, 0))
	w.expect(len(w.Rebalance(small(job.Placement{}), w.running("web"), 1000)), 0)
	w.expect(w.rebalance("web"), 2)
	w.expect(w.rebalance("web"), 0)
}

func TestCheckNoticesWhatThePlacerWasNotTold(t *testing.T) {
	for name, change := range map[string]func(*world) state.Change{
		"new":    func(w *world) state.Change { return state.Change{Record: w.newTask("web", w.stages["web"])} },
		"queued": func(w *world) state.Change { return state.Change{Record: w.pending()[0], Delete: true} },
		"spread": func(w *world) state.Change { return state.Change{Record: w.running("web")[0], Delete: true} },
		"usage":  func(w *world) state.Change { return state.Change{Record: w.running("hog")[0], Delete: true} },
		"agent":  func(w *world) state.Change { return state.Change{Record: w.s.Agent("h0"), Delete: true} },
	} {
		w := worldWithAFullRack(t, small(rackSensitive))
		w.Explain(key("web"), w.now)
		w.expect(w.Check(), nil)
		if w.s.Apply(change(w)); w.Check() == nil {
			t.Error(name)
		}
	}
}
