package scheduler_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// world runs a core against a store of bytes and an obedient master, on a clock that only the test moves.
type world struct {
	testing.TB
	*master
	core   *scheduler.Core
	state  *state.State
	stored map[string][]byte
	// skew is how wrong the leader's clock is.
	skew     time.Duration
	disputed bool
	// unchecked leaves out the check of invariants after each step, which reads every record.
	unchecked bool
	stream    protocol.Stream
	commands  int
	replies   map[string]scheduler.Reply
	// always is checked after every commit.
	always func()
	// longestStep is in CPU time, and true only while the goroutine is locked to its thread.
	longestStep time.Duration
}

// newWorld has one agent of 4 cpus for each rack named, as hosts h1, h2, ...
func newWorld(t testing.TB, racks ...string) *world {
	w := &world{TB: t, master: newMaster(), stored: map[string][]byte{}, replies: map[string]scheduler.Reply{}}
	w.now = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	for i, rack := range racks {
		w.join(fmt.Sprint("a", i+1), fmt.Sprint("h", i+1), rack)
	}
	w.failover()
	return w
}

func (w *world) load() *state.State {
	s := state.New()
	for _, key := range slices.Sorted(maps.Keys(w.stored)) {
		_ = s.Load(state.Entry{Key: key, Value: w.stored[key]}) // some tests damage records
	}
	return s
}

func (w *world) failover() { w.lead(scheduler.Term{}) }

// outage lets time pass with no leader, and then starts one.
func (w *world) outage(d time.Duration) {
	w.Helper()
	w.now = w.now.Add(d)
	w.lead(scheduler.Term{Cold: true})
}

// withoutMesos lets time pass under a leader that has lost its subscription.
func (w *world) withoutMesos(d time.Duration) {
	w.Helper()
	w.core.Step(w.now.Add(w.skew), []protocol.Event{protocol.Disconnected{Cause: "the master is down"}})
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(min(w.core.Wake(), end.Sub(w.now))) {
		w.core.Step(w.now.Add(w.skew), nil)
		if batch := w.core.Take(); batch != nil {
			w.commit(batch)
		}
	}
	w.stream++
	w.resubscribe(w.stream)
	w.pass(0)
}

func (w *world) ask(q scheduler.Query) scheduler.Answer { return w.core.Snapshot().Answer(q) }

func (w *world) lead(term scheduler.Term) {
	w.Helper()
	w.stream++
	term.Leader, term.Random = fmt.Sprint("replica-", w.stream), rand.NewChaCha8([32]byte{byte(w.stream)})
	var err error
	if w.core, err = scheduler.New(scheduler.Config{Poison: true, Roles: []string{"berth"}, Principal: "berth"}, w.load(), term, w.now.Add(w.skew)); err != nil {
		w.Fatal(err)
	}
	w.core.DisputeClock(w.disputed)
	w.resubscribe(w.stream)
	w.pass(0)
}

// pass lets time go by, with the core stepped only when it has events or asks to be.
func (w *world) pass(d time.Duration) {
	w.Helper()
	end := w.now.Add(d)
	for spins := 0; ; spins++ {
		if spins > 10_000 {
			w.Fatal("the core never comes to rest")
		}
		events, began := w.drain(), cost.ThreadTime()
		w.core.Step(w.now.Add(w.skew), events)
		w.longestStep = max(w.longestStep, cost.ThreadTime()-began)
		if !w.unchecked && (w.state == nil || w.state.TotalCounts().Records() < 500) {
			if err := w.core.Check(); err != nil {
				w.Fatal(err)
			}
		}
		if batch := w.core.Take(); batch != nil {
			w.commit(batch)
			continue
		}
		wake := time.Duration(w.timers.Next(w.now.Add(w.core.Wake()).UnixNano()) - w.now.UnixNano())
		if wake > 0 && !w.now.Before(end) {
			return
		}
		if wake > 0 {
			w.now, spins = w.now.Add(min(wake, end.Sub(w.now))), 0
		}
	}
}

func (w *world) commit(batch *scheduler.Batch) {
	for _, changes := range batch.Groups {
		groups := state.Encode(nil, changes)
		w.checkSize(groups[len(groups)-1])
		for _, entry := range slices.Concat(groups...) {
			if w.stored[entry.Key] = entry.Value; entry.Value == nil {
				delete(w.stored, entry.Key)
			}
		}
	}
	w.state = batch.State
	for _, reply := range batch.Replies {
		w.replies[reply.ID] = reply
	}
	for _, call := range batch.Calls {
		w.handle(call)
	}
	if w.always != nil {
		w.always()
	}
}

// checkSize fails on an atomic group that one request to etcd could not hold.
func (w *world) checkSize(group []state.Entry) {
	size := 0
	for _, entry := range group {
		size += len(entry.Key) + len(entry.Value)
	}
	if len(group) > 3900 || size > 1_400_000 {
		w.Fatalf("a group has %d changes and %d bytes", len(group), size)
	}
}

func (w *world) try(cmd scheduler.Command) scheduler.Reply {
	w.Helper()
	if w.commands++; cmd.ID == "" {
		cmd.ID = fmt.Sprint("command-", w.commands)
	}
	cmd.Actor = cmp.Or(cmd.Actor, "operator")
	cmd.Prepare()
	w.emit(&cmd)
	w.pass(0)
	return w.replies[cmd.ID]
}

func (w *world) do(cmd scheduler.Command) state.Outcome {
	w.Helper()
	reply := w.try(cmd)
	if reply.Refusal != nil {
		w.Fatal(reply.Refusal)
	}
	w.pass(time.Second)
	return reply.Outcome
}

// spec completes the fields of a YAML job with a command and 1 cpu, unless they give those.
func (w *world) spec(fields string) *job.Spec {
	w.Helper()
	if !strings.Contains(fields, ", command:") {
		fields += ", command: serve"
	}
	if !strings.Contains(fields, "resources:") {
		fields += ", resources: {cpus: 1, mem: 100}"
	}
	specs, err := job.Parse([]byte("{" + fields + "}"))
	if err != nil {
		w.Fatal(err)
	}
	return specs[0]
}

func (w *world) put(fields string) state.Outcome {
	w.Helper()
	return w.do(scheduler.Command{Put: &scheduler.PutJob{Spec: w.spec(fields)}})
}

func (w *world) act(verb scheduler.JobVerb, name string) state.Outcome {
	w.Helper()
	return w.do(scheduler.Command{Job: &scheduler.JobAction{Name: name, Verb: verb}})
}

func host(name string) state.Target { return state.Target{Scope: state.HostScope, Name: name} }
func rack(name string) state.Target { return state.Target{Scope: state.RackScope, Name: name} }

func machines(verb scheduler.MachineVerb, targets ...state.Target) scheduler.Command {
	return scheduler.Command{Machine: &scheduler.MachineAction{Verb: verb, Targets: targets}}
}

func (w *world) tasks(name string, states ...state.TaskState) []*state.Task {
	tasks := slices.Collect(w.state.JobTasks(w.state.Job(name).Key))
	return slices.DeleteFunc(tasks, func(t *state.Task) bool { return len(states) > 0 && !slices.Contains(states, t.State) })
}

func (w *world) progress(name string) state.JobState {
	progress, _ := w.state.JobProgress(w.state.Job(name))
	return progress
}

func (w *world) counts(name string) state.Counts {
	_, counts := w.state.JobProgress(w.state.Job(name))
	return counts
}

func (w *world) runStates(name string) (states []state.RunState) {
	for run := range w.state.Runs(w.state.Job(name).Key) {
		states = append(states, run.State)
	}
	return states
}

func (w *world) hostState(name string) state.MachineState {
	return w.state.AgentState(w.state.FindAgent(name))
}

// byRack counts a job's running tasks in each rack.
func (w *world) byRack(name string) map[string]int {
	counts := map[string]int{}
	for _, task := range w.tasks(name, state.Running) {
		counts[task.Rack]++
	}
	return counts
}

func (w *world) wantWaiting(name string, reason placement.Reason, words string) {
	w.Helper()
	reasons := w.core.Snapshot().Answer(scheduler.Query{Waiting: []string{name}}).Waiting[name]
	if !slices.ContainsFunc(reasons, func(r placement.Waiting) bool { return r.Reason == reason && strings.Contains(r.Detail, words) }) {
		w.Fatalf("%s waits with %+v, want %s and %q", name, reasons, reason, words)
	}
}

// keepServing fails the test as soon as fewer of a job's processes serve, by the master's books.
func (w *world) keepServing(name string, least int) {
	w.always = func() {
		if n := len(w.processesOf(name, func(p *process) bool { return p.health != state.Unhealthy && !p.dying })); n < least {
			w.Fatalf("%d processes of %s serve, want at least %d", n, name, least)
		}
	}
}

// want compares printed forms, so that a test can give maps and lists as text.
func (w *world) want(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
