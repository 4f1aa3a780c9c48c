package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	start    state.Time = 1_000_000
	patience            = 30 * time.Second
	suffix              = ".example.com"
)

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world plays the core and Mesos around a placer.
type world struct {
	t tester
	*Placer
	s      *state.State
	now    state.Time
	stages map[string]*job.Stage
	nextID map[string]int32
	placed map[state.TaskID]Assignment
	offers int
}

func newWorld(t tester) *world {
	s := state.New()
	return &world{t: t, Placer: New(s, suffix), s: s, now: start, stages: map[string]*job.Stage{}, nextID: map[string]int32{}, placed: map[state.TaskID]Assignment{}}
}

func size(cpus float64, mem int) resource.Amounts {
	return resource.Amounts{CPUs: resource.Milli(math.Round(cpus * 1000)), Mem: resource.Milli(mem) * resource.Unit}
}

func stageOf(need resource.Amounts, rules job.Placement) *job.Stage {
	return &job.Stage{Template: job.Template{Placement: rules}, Need: need, Patience: job.Duration(patience)}
}

func small(rules job.Placement) *job.Stage { return stageOf(size(1, 100), rules) }

func forever(stage *job.Stage) *job.Stage {
	stage.Patience = job.Forever
	return stage
}

func (w *world) put(record state.Record) {
	w.s.Apply(state.Change{Record: record})
	w.AgentsChanged()
}

// agent adds an agent whose ID is its host name.
func (w *world) agent(host, rack string, total resource.Amounts, edits ...func(*state.Agent)) {
	a := &state.Agent{ID: host, Host: host, Rack: rack, Total: total, Ports: resource.PortSet{{First: 31000, Last: 31099}}, Liveness: state.Alive}
	for _, edit := range edits {
		edit(a)
	}
	w.put(a)
}

// fleet adds agents h0, h1, ... over racks r0, r1, ...
func (w *world) fleet(agents, racks int, total resource.Amounts) {
	for i := range agents {
		w.agent(fmt.Sprint("h", i), fmt.Sprint("r", i%racks), total)
	}
}

func (w *world) want(scope state.Scope, name string, want state.Want) *state.Intent {
	intent := &state.Intent{Target: state.Target{Scope: scope, Name: name}, Want: want}
	w.put(intent)
	return intent
}

func key(name string) state.JobKey { return state.JobKey{Name: name, UID: 1} }

func batch(t *state.Task) { t.ID.Run = 1 }

func (w *world) newTask(name string, stage *job.Stage, edits ...func(*state.Task)) *state.Task {
	t := &state.Task{Need: stage.Need, CreatedAt: w.now}
	t.ID.Job, t.ID.Instance = key(name), w.nextID[name]
	w.nextID[name]++
	for _, edit := range edits {
		edit(t)
	}
	return t
}

func (w *world) submit(name string, count int, stage *job.Stage, edits ...func(*state.Task)) {
	w.stages[name] = stage
	for range count {
		t := w.newTask(name, stage, edits...)
		w.store(t, stage)
		w.change(nil, t)
	}
}

// store puts a stage into the version of a task, where the placer looks for it once the task is placed.
func (w *world) store(t *state.Task, stage *job.Stage) {
	if w.s.Stage(t) == stage {
		return
	}
	v := &state.Version{Content: new(state.Content), Job: t.ID.Job, Number: t.Version}
	if old := w.s.Version(v.Job, v.Number); old != nil {
		v.Stages = old.Stages
	}
	v.Stages = append(v.Stages, make([]*job.Stage, max(int(t.ID.Step)+1-len(v.Stages), 0))...)
	v.Stages[t.ID.Step] = stage
	w.s.Apply(state.Change{Record: v})
}

func (w *world) change(old, now *state.Task) {
	either := cmp.Or(now, old)
	w.s.Apply(state.Change{Record: either, Delete: now == nil})
	w.Observe(old, now, w.s.Stage(either))
}

func (w *world) edit(t *state.Task, edit func(*state.Task)) {
	changed := *t
	edit(&changed)
	w.change(t, &changed)
}

func (w *world) end(t *state.Task) { w.change(t, nil) }

// unused is what Mesos would offer of an agent.
func (w *world) unused(a *state.Agent) resource.Pool {
	used := [2]resource.Amounts{}
	var ports []uint16
	executors := map[*Executor]bool{}
	for t := range w.s.AgentTasks(a.ID) {
		assigned := w.placed[t.ID]
		takes := assigned.Takes
		ports = append(ports, assigned.Ports...)
		if e := assigned.Executor; e != nil && !executors[e] {
			executors[e], takes, ports = true, slices.Concat(takes, e.Takes), append(ports, e.Ports...)
		}
		used = [2]resource.Amounts{used[0].Plus(takes.Amounts(false)), used[1].Plus(takes.Amounts(true))}
	}
	return resource.NewPool(a.Total.Minus(used[0]), a.Revocable.Minus(used[1]), a.Ports.Without(ports))
}

func (w *world) offerPool(agent, role string, pool resource.Pool) string {
	w.offers++
	id := fmt.Sprint("o", w.offers)
	w.AddOffer(Offer{ID: id, Agent: agent, Role: role, Pool: pool}, w.now)
	return id
}

// offer replaces the held offers with what is unused on these agents, or on all.
func (w *world) offer(agents ...string) {
	w.Release(state.Never)
	if agents == nil {
		for a := range w.s.Agents("") {
			agents = append(agents, a.ID)
		}
	}
	for _, id := range agents {
		w.offerPool(id, "*", w.unused(w.s.Agent(id)))
	}
}

func launched(l Launch, a Assignment) *state.Task {
	t := *a.Task
	t.State, t.Agent, t.Host, t.Rack, t.Ports, t.Local = state.Launching, l.Agent.ID, l.Agent.Host, l.Agent.Rack, a.Ports, a.Local
	if a.Executor != nil {
		t.Executor = a.Executor.ID
	}
	return &t
}

func (w *world) placeUpTo(limit int) []Launch { return w.launch(w.Place(w.now, limit)) }

func (w *world) launch(launches []Launch) []Launch {
	for _, l := range launches {
		for _, a := range l.Tasks {
			w.placed[a.Task.ID] = a
			w.change(a.Task, launched(l, a))
		}
	}
	return launches
}

func (w *world) place() []Launch { return w.placeUpTo(math.MaxInt) }

// cycle offers these agents, or all, and places.
func (w *world) cycle(agents ...string) []Launch {
	w.offer(agents...)
	return w.place()
}

func (w *world) wait(d time.Duration) { w.now = w.now.Add(d) }

// running lists a job's placed tasks.
func (w *world) running(name string) []*state.Task {
	return slices.DeleteFunc(slices.Collect(w.s.JobTasks(key(name))), func(t *state.Task) bool { return !t.State.Placed() })
}

func (w *world) countBy(name string, field func(*state.Task) string) map[string]int {
	counts := map[string]int{}
	for _, t := range w.running(name) {
		counts[field(t)]++
	}
	return counts
}

func rackOf(t *state.Task) string { return t.Rack }
func hostOf(t *state.Task) string { return t.Host }

// expect compares values as they print, such as map[r0:2 r1:1].
func (w *world) expect(got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func (w *world) expectRacks(name, want string) {
	w.t.Helper()
	w.expect(w.countBy(name, rackOf), "map["+want+"]")
}

func (w *world) expectHosts(name, want string) {
	w.t.Helper()
	w.expect(w.countBy(name, hostOf), "map["+want+"]")
}

// expectWhy checks a job's most telling reason.
func (w *world) expectWhy(name string, reason Reason, detail string) {
	w.t.Helper()
	why := w.Explain(key(name), w.now)
	if len(why) == 0 || why[0].Reason != reason || why[0].Detail != detail {
		w.t.Fatalf("got  %v\nwant %s %s", why, reason, detail)
	}
}
