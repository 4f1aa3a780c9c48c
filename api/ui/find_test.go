package ui_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// lists waits until the texts of all that a selector finds are these, joined by commas.
func (b browser) lists(selector, texts string) {
	b.t.Helper()
	b.until("[...document.querySelectorAll(%q)].map((e) => e.innerText).join() === %q", selector, texts)
}

// fill replaces a field's text, and sends its form.
func (b browser) fill(selector, text string) {
	b.t.Helper()
	b.until("(document.querySelector(%q).value = '') === ''", selector)
	b.keys(selector, text+enter)
}

// edit changes the state that is served, which shows on open pages within a refresh.
func (f *fixture) edit(change func(*world)) {
	w := &world{State: f.stored.Load().Snapshot(), t: f.t, now: state.At(time.Now())}
	w.agents = slices.Collect(w.Agents(""))[:1]
	change(w)
	f.stored.Store(w.State)
}

const firstColumn = "tbody td:first-child > a"

func searchesFind(b browser, f *fixture) {
	f.change(&state.Agent{ID: "x", Host: "node-777.example.com", Rack: "r10", Liveness: state.Alive})
	address := serve(b.t, f)
	b.signIn(address+"/ui/agents", reader)
	for _, text := range []string{"777", "Node-777", " node 777 "} {
		b.open(address + "/ui/agents")
		b.fill("[name=search]", text)
		b.lists(firstColumn, "node-777")
	}
	b.follow("/ui/racks")
	b.lists(firstColumn, "r1,r2,r3,r4,r10")
	b.follow("/ui/jobs")
	b.fill("[name=search]", "ACH")
	b.lists(firstColumn, "cache")
	b.follow("/ui/jobs")
	b.keys("[name=state]", "b\t"+enter)
	b.lists(firstColumn, "cache")

	b.open(address + "/ui/tasks?job=report&run=2&step=count")
	b.fill("[name=job]", "")
	b.sees("tbody", "cache #0")

	b.open(address + "/ui/racks/r3")
	b.follow("/ui/events?rack=r3")
	b.lists("tbody .tag", "agent.freeze,agent.freeze,agent.freeze")
	b.open(address + "/ui/events")
	b.fill("[name=host]", "Node-3")
	b.lists("tbody .tag", "agent.freeze,agent.freeze,agent.freeze")
}

func longTextsOpen(b browser, f *fixture) {
	script := "{name: long, kind: batch, schedule: '30 2 * * *', time_zone: Asia/Tokyo, resources: {cpus: 2, mem: 3GiB}, command: START" + strings.Repeat(" word", 200)
	f.edit(func(w *world) {
		w.addJob(1, script+" before}", script+" after}")
		w.put(&state.Event{Seq: 99, Type: "job.stop", Job: "long", Reason: strings.Repeat("because ", 100) + "THE END"})
	})
	b.signIn(serve(b.t, f)+"/ui/jobs/long", reader)
	b.sees("#facts", "2 cpus, 3 GiB mem")
	b.sees("#facts", "02:30 JST")
	b.follow("/ui/jobs/long/history")
	b.sees("del", "word before")
	b.sees("ins", "word after")
	b.assert("!document.querySelector('ins').innerText.includes('START')")
	b.keys("ins button", enter)
	b.sees("ins", "START")

	b.follow("/ui/events")
	b.assert("!document.body.innerText.includes('THE END')")
	b.keys(".fold button", enter)
	f.change(&state.Event{Seq: 100, Type: "job.scale", Message: "something new"})
	b.sees("tbody", "something new")
	b.sees("tbody", "THE END")
}

func failedTaskIsFound(b browser, f *fixture) {
	f.output = strings.Repeat("a line\n", 1500) + "\x1b[1;31mred\x1b[0m\x1b[2K \x1b]0;title\aend\x1b(B\r\n"
	var run state.StageKey
	f.edit(func(w *world) {
		j := w.addJob(41, "{name: scan, kind: batch, command: x, resources: {cpus: 1, mem: 64}}")
		w.put(&state.Run{Job: j.Key, Number: 1, Version: 1, Instances: 41, State: state.RunFailed, StartedAt: w.now, EndedAt: w.now})
		run = state.StageKey{Job: j.Key, Run: 1}
		w.addTasks(run, 0, 40, 1, state.Finished)
		w.addTasks(run, 40, 41, 1, state.Failed)
	})
	b.signIn(serve(b.t, f)+"/ui/jobs/scan", reader)
	b.sees("#tasks tbody tr", "scan #40")
	b.keys("#failure a", enter)
	b.sees("#ending", "exited with status 1")
	b.until(`document.getElementById("log-stderr").textContent.endsWith("a line\nred end\n")`)
	b.sees(".cut", "Earlier output is left out")

	f.edit(func(w *world) {
		w.Apply(state.Change{Record: slices.Collect(w.SlotTasks(state.Slot{StageKey: run, Instance: 40}))[0], Delete: true})
	})
	b.sees("#gone", "no longer stored")
	b.sees("#log", "red end")
	b.keys("#gone a", enter)
	b.sees("h1", "Jobs / scan")
	b.assert("document.getElementById('gone').hidden")
}

func phoneHidesNothing(b browser, f *fixture) {
	for name, progress := range map[string]state.DeployState{"web": state.RolledBack, "cache": state.DeployHeld} {
		j := *f.stored.Load().Job(name)
		j.Deploy = &state.Deploy{State: progress, From: 1, To: 2}
		f.change(&j)
	}
	b.signIn(serve(b.t, f)+"/ui/jobs", reader)
	run(b, chromedp.EmulateViewport(360, 740))
	defer run(b, chromedp.ResetViewport())
	b.sees("[data-key=web]", "rolled back")
	b.sees("[data-key=cache]", "paused")
	b.follow("/ui/racks")
	b.sees("[data-key=r1]", "% in use")
	b.follow("/ui/events")
	b.sees("tbody tr", "by deployer")
}

func offersAreAccepted(b browser, f *fixture) {
	f.edit(func(w *world) {
		w.addJob(2, "{name: once, kind: batch, command: x, resources: {cpus: 1, mem: 64}}")
		w.addJob(1, "{name: parts, kind: batch, command: x, inputs: [a], resources: {cpus: 1, mem: 64}}")
		lost := *w.FindAgent("node-1.example.com")
		lost.Liveness = state.Missing
		w.put(&lost)
		w.put(&state.Agent{ID: "old", Host: "old", Rack: "r1", Liveness: state.Gone})
	})
	address := serve(b.t, f) + "/ui/"
	b.signIn(address, operator)
	for _, offer := range [][2]string{
		{"jobs/web", "Scale…,Restart…,Stop…,Delete…"},
		{"jobs/once", "Run…,Scale…,Stop…,Delete…"},
		{"jobs/parts", "Run…,Stop…,Delete…"},
		{"jobs/report", "Run…,Stop…,Delete…"},
		{"agents/node-1", "Freeze…,Decommission…,Mark as gone…"},
		{"agents/old", "Freeze…,Decommission…,Forget…"},
		{"racks/r2", "Set a deadline…,Activate…"},
	} {
		b.open(address + offer[0])
		b.lists("main > .heading .button", offer[1])
	}
}

func figuresAreTrue(b browser, f *fixture) {
	var killed *state.Task
	f.edit(func(w *world) {
		for i, liveness := range []state.Liveness{state.Alive, state.Missing, state.Missing, state.Missing} {
			a := &state.Agent{ID: fmt.Sprint("d", i), Host: fmt.Sprint("d", i), Rack: "dim", Liveness: liveness, Total: resource.Amounts{CPUs: 8 * resource.Unit, Mem: 1 << 30}}
			w.put(a)
			w.agents = []*state.Agent{a}
			w.addTasks(state.StageKey{Job: w.Job("web").Key}, 1000+5*i, 1005+5*i, 2, state.Running)
		}
		w.put(&state.Agent{ID: "d0-before", Host: "d0", Rack: "dim", Liveness: state.Gone})
		w.put(&state.Agent{ID: "off", Host: "off", Rack: "r1", Liveness: state.Alive, Deactivated: true})
		w.put(&state.Intent{Target: state.Target{Scope: state.HostScope, Name: "off-2"}, Want: state.Decommission, Tasks: 8, Killed: 6,
			Actor: "ann", DeadlineActor: "bob", Deadline: w.now, KillAtDeadline: true})
		w.put(&state.Agent{ID: "off-2", Host: "off-2", Rack: "r1", Liveness: state.Alive})
		w.addJob(0, serviceSpec("none", "none:1"))

		j := w.addJob(2, "{name: shrunk, kind: batch, schedule: '@daily', instances: 4, command: x, resources: {cpus: 1, mem: 64}}")
		w.put(&state.Run{Job: j.Key, Number: 1, Version: 1, Instances: 4, State: state.RunRunning})
		w.addTasks(state.StageKey{Job: j.Key, Run: 1}, 0, 3, 1, state.Finished)
		w.put(&state.Run{Job: j.Key, Number: 2, Version: 1, State: state.RunSkipped, ScheduledAt: j.LastTick, AlsoSkipped: 2})
		stopped := *w.Run(w.Job("report").Key, 2)
		stopped.State = state.RunStopped
		w.put(&stopped)
		w.addTasks(state.StageKey{Job: stopped.Job, Run: 2, Step: 1}, 5, 8, 1, state.Killed)

		killed = new(*slices.Collect(w.JobTasks(w.Job("cache").Key))[0])
		killed.State, killed.Health, killed.Cause = state.Killed, state.Healthy, state.ByDeploy
		w.put(killed)
		for e := range w.Snapshot().Events(0) {
			w.Apply(state.Change{Record: e, Delete: true})
		}
		w.put(&state.Event{Seq: 50, Type: "leader.elected", TakeoverMillis: 18})
		w.put(&state.Event{Seq: 51, Type: "leader.elected", TakeoverMillis: 162})
	})
	address := serve(b.t, f) + "/ui/"
	b.signIn(address, reader)
	for _, want := range [][3]string{
		{"", "[data-key=dim] footer", "38% in use"},
		{"racks/dim", ".figures", "3 of 8"},
		{"agents/off-2", "#intent", "2 moved, 6 killed at the deadline"},
		{"agents/off-2", "#intent", "set by bob"},
		{"", "#attention", "3 scheduled times got no run"},
		{"jobs/shrunk", "#progress", "3 of 4 instances finished"},
		{"failovers", ".figures > :nth-child(2)", "90 ms"},
		{"agents/off", ".heading .state", "deactivated"},
		{"jobs/none", ".heading .state", "suspended"},
		{"jobs/report/runs/2", ".step[title^=count]", "stopped"},
		{"tasks/" + killed.ID.String(), ".heading .state", "killed"},
	} {
		b.open(address + want[0])
		b.assert("document.querySelector('details')?.toggleAttribute('open') ?? true")
		b.sees(want[1], want[2])
	}
	b.assert("!document.querySelector('main').innerText.includes('healthy')")
	b.open(address + "agents?rack=dim")
	b.lists(firstColumn, "d0,d1,d2,d3")
}

func focusOutlivesItsRow(b browser, f *fixture) {
	f.change(&state.Agent{ID: "x", Host: "spare", Rack: "r9", Liveness: state.Alive})
	b.signIn(serve(b.t, f)+"/ui/racks", reader)
	b.keys("[data-key=r9] a", "")
	f.edit(func(w *world) { w.Apply(state.Change{Record: w.Agent("x"), Delete: true}) })
	b.lists(firstColumn, "r1,r2,r3,r4")
	run(b, chromedp.KeyEvent("\t"))
	b.assert("document.activeElement.closest('tbody') && document.activeElement.matches(':focus-visible')")
	if stops := b.walk(); !slices.Equal(stops[len(stops)-5:], []string{"Filter", "r1", "r2", "r3", "r4"}) {
		b.t.Errorf("Tab goes through %q", stops)
	}
}
