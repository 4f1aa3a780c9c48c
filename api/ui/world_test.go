package ui_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// hostile would run, or show an element, if a page took it for markup.
const hostile = `"><img src=x id=injected onerror="document.title='injected'"><script>document.title='injected'</script>`

// size describes a made-up cluster. Half of its tasks belong to the service "web".
type size struct{ racks, agents, tasks int }

var (
	empty   = size{}
	typical = size{racks: 4, agents: 16, tasks: 240}
	large   = size{racks: 250, agents: 10_000, tasks: 100_000}
)

// world builds a state with something of everything that the pages show.
type world struct {
	*state.State
	t      testing.TB
	agents []*state.Agent
	placed int
	now    state.Time
}

func (w *world) put(record state.Record) { w.Apply(state.Change{Record: record}) }

func (w *world) before(d time.Duration) state.Time { return w.now.Add(-d) }

func newWorld(t testing.TB, s size) *state.State {
	w := &world{State: state.New(), t: t, now: state.At(time.Now())}
	w.put(&state.Control{FrameworkID: "made-up"})
	if s == empty {
		return w.State
	}
	w.addMachines(s)
	w.addServices(s)
	w.addWorkflow()
	w.addEvents(min(s.agents, 10_000))
	return w.State
}

func (w *world) addMachines(s size) {
	for i := range s.agents {
		a := &state.Agent{
			ID: fmt.Sprintf("5f1c-S%d", i), Host: fmt.Sprintf("node-%d.example.com", i+1), Rack: fmt.Sprintf("r%d", i%s.racks+1), IP: "192.0.2.7",
			Total:    resource.Amounts{CPUs: 16 * resource.Unit, Mem: 65536 * resource.Unit, Disk: 1 << 20 * resource.Unit},
			Liveness: state.Alive, Since: w.before(72 * time.Hour), Attributes: map[string][]string{"ssd": {"true"}},
		}
		if i%331 == 11 {
			a.Liveness, a.Since = state.Missing, w.before(4*time.Minute)
		} else {
			w.agents = append(w.agents, a)
		}
		w.put(a)
	}
	w.put(&state.Intent{Target: state.Target{Scope: state.HostScope, Name: "node-3.example.com"}, Want: state.Freeze, Actor: "operator", Since: w.before(time.Hour), Reason: hostile})
	w.put(&state.Intent{
		Target: state.Target{Scope: state.RackScope, Name: "r2"}, Want: state.Decommission, Actor: "operator", Reason: "new switch",
		Since: w.before(3 * time.Minute), Deadline: w.now.Add(time.Hour), Tasks: int32(2 * s.tasks / s.racks),
	})
}

func (w *world) addJob(instances int, specs ...string) *state.Job {
	j := &state.Job{Instances: int32(instances), CreatedAt: w.before(200 * time.Hour), UpdatedAt: w.before(9 * time.Minute), LastTick: w.now}
	for _, text := range specs {
		parsed, err := job.Parse([]byte(text))
		if err != nil {
			w.t.Fatal(err)
		}
		j.Key, j.Kind, j.Version = state.JobKey{Name: parsed[0].Name, UID: 1}, parsed[0].Kind, j.Version+1
		w.put(state.NewVersion(state.Version{Job: j.Key, Number: j.Version, Generation: j.Version, Spec: parsed[0], Origin: "update", Actor: "deployer", CreatedAt: j.UpdatedAt}))
	}
	w.put(j)
	return j
}

func (w *world) addTasks(stage state.StageKey, from, to int, version int32, progress state.TaskState) {
	for i := from; i < to; i++ {
		t := &state.Task{
			ID: state.TaskID{Slot: state.Slot{StageKey: stage, Instance: int32(i)}, Attempt: 1}, Version: version, State: progress,
			Need: resource.Amounts{CPUs: resource.Unit * 6 / 10, Mem: 2048 * resource.Unit}, CreatedAt: w.before(8 * time.Minute),
		}
		if progress != state.Pending {
			w.placed++
			a := w.agents[(w.placed+w.placed*w.placed%7*(w.placed%5))%len(w.agents)]
			t.Agent, t.Host, t.Rack, t.Ports = a.ID, a.Host, a.Rack, []uint16{31000}
			t.LaunchedAt, t.StartedAt, t.ChangedAt = t.CreatedAt+40, t.CreatedAt+310, t.CreatedAt+900
		}
		if progress == state.Failed {
			t.Message = "exited with status 1: " + hostile
		}
		w.put(t)
	}
}

func serviceSpec(name, image string) string {
	return fmt.Sprintf("{name: %s, image: %q, env: {PASSWORD: hush-%s}, labels: {team: edge, note: %q}, resources: {cpus: 0.6, mem: 2GiB}}", name, image, image, hostile)
}

func (w *world) addServices(s size) {
	cache := w.addJob(4, serviceSpec("cache", "cache:7"))
	w.addTasks(state.StageKey{Job: cache.Key}, 0, 2, 1, state.Running)
	w.addTasks(state.StageKey{Job: cache.Key}, 2, 4, 1, state.Pending)

	half := s.tasks / 2
	web := *w.addJob(half, serviceSpec("web", "web:1.8"), serviceSpec("web", "web:1.9"))
	web.Deploy = &state.Deploy{State: state.Deploying, From: 1, To: 2, StartedAt: web.UpdatedAt, Deadline: w.now.Add(10 * time.Minute)}
	w.put(&web)
	w.addTasks(state.StageKey{Job: web.Key}, 0, half/3, 2, state.Running)
	w.addTasks(state.StageKey{Job: web.Key}, half/3, half, 1, state.Running)

	services := max(s.agents/10, 4)
	for i := range services {
		j := w.addJob(half/services, serviceSpec(fmt.Sprintf("shop-%d", i), "shop:3"))
		w.addTasks(state.StageKey{Job: j.Key}, 0, half/services, 1, state.Running)
	}
}

func (w *world) addWorkflow() {
	j := w.addJob(0, `{name: report, kind: workflow, schedule: "30 2 * * *", command: ./step, resources: {cpus: 1, mem: 64}, steps: [
		{name: fetch}, {name: count, needs: [fetch], instances: 8}, {name: thumbnails, needs: [fetch], instances: 2},
		{name: merge, needs: [count]}, {name: publish, needs: [merge, thumbnails, fetch]}]}`)
	w.put(&state.Run{Job: j.Key, Number: 1, Version: 1, State: state.RunFailed, Message: "step fetch failed", StartedAt: w.before(24 * time.Hour), EndedAt: w.before(23 * time.Hour)})
	w.addTasks(state.StageKey{Job: j.Key, Run: 1}, 0, 1, 1, state.Failed)
	w.put(&state.Run{Job: j.Key, Number: 2, Version: 1, State: state.RunRunning, Actor: "deployer", StartedAt: w.before(8 * time.Minute)})
	step := func(n int32) state.StageKey { return state.StageKey{Job: j.Key, Run: 2, Step: n} }
	w.addTasks(step(0), 0, 1, 1, state.Finished)
	w.addTasks(step(1), 0, 5, 1, state.Finished)
	w.addTasks(step(1), 5, 8, 1, state.Running)
	w.addTasks(step(2), 0, 2, 1, state.Finished)
}

func (w *world) addEvents(n int) {
	kinds := []state.Event{
		{Type: "job.update", Job: "web", Actor: "deployer", Message: "version 2: update"},
		{Type: "leader.elected", Actor: "b", Message: "b leads", Reason: "the leader's connection was reset"},
		{Type: "agent.freeze", Host: "node-3.example.com", Actor: "operator", Message: "host node-3 is frozen", Reason: hostile},
		{Type: "job.scale", Job: "shop-1", Actor: "deployer", Message: "from 20 to 30 instances"},
		{Type: "rack.decommission", Rack: "r2", Actor: "operator", Message: "rack r2 is being decommissioned", Reason: "new switch"},
	}
	for i := range n {
		e := kinds[i%len(kinds)]
		e.Seq, e.At = uint64(i+1), w.before(time.Duration(n-i)*7*time.Minute)
		if e.Type == "leader.elected" {
			e.TakeoverMillis = int64(110 + i*37%300)
		}
		w.put(&e)
	}
}

// everyPage gives the address of each page, under a short name.
func everyPage(s size) map[string]string {
	pages := map[string]string{
		"overview": "/ui/", "jobs": "/ui/jobs", "tasks": "/ui/tasks", "agents": "/ui/agents", "racks": "/ui/racks", "volumes": "/ui/volumes",
		"events": "/ui/events", "failovers": "/ui/failovers", "pause": "/ui/act/cluster/pause",
	}
	if s == empty {
		return pages
	}
	task := state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: state.JobKey{Name: "web", UID: 1}}}, Attempt: 1}
	for name, path := range map[string]string{
		"service": "jobs/web", "waiting": "jobs/cache", "history": "jobs/web/history", "spec": "jobs/web/spec", "workflow": "jobs/report",
		"runs": "jobs/report/runs", "run": "jobs/report/runs/1", "task": "tasks/" + task.String(), "lost-tasks": "tasks?state=lost",
		"agent": "agents/node-3", "rack": "racks/r2", "preview": "act/racks/decommission?name=r1", "scale": "act/jobs/scale?name=web",
	} {
		pages[name] = "/ui/" + path
	}
	return pages
}
