package sim

import (
	"iter"
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// ledger follows what etcd has applied, group by group, and checks each group as it lands.
type ledger struct {
	*world
	state *state.State
	// published is the leader's own copy of the state, unless a commit is only partly stored.
	published *state.State
	writer    *leader
	rewound   bool // a backup has been restored

	// These are never pruned.
	tasks    map[string]*state.Task
	started  map[state.Slot][]*process
	receipts map[string]bool
	ticks    map[tick]int32 // the run of each scheduled time
	asked    map[request]bool
}

// request is a command that took effect, with the job or task that it named.
type request struct {
	verb    scheduler.JobVerb
	subject string
}

const killVerb scheduler.JobVerb = "kill"

func newLedger(w *world) *ledger {
	return &ledger{
		world: w, state: state.New(), tasks: map[string]*state.Task{}, started: map[state.Slot][]*process{},
		receipts: map[string]bool{}, ticks: map[tick]int32{}, asked: map[request]bool{},
	}
}

func (g *ledger) commit(from *leader, groups [][]state.Change) {
	if from.deposed() {
		g.fail("P4", "%s writes after it was deposed", from)
	}
	g.writer, g.published = from, nil
	for _, group := range groups {
		g.log("etcd", group)
		g.apply(group)
	}
}

// apply checks each change against the record before it, and the state after its whole group.
func (g *ledger) apply(group []state.Change) {
	before := make([]state.Record, len(group))
	commanded := false
	for i, change := range group {
		switch record := change.Record.(type) {
		case *state.Task:
			before[i] = g.state.Task(record.ID)
		case *state.Job:
			before[i] = g.state.JobByKey(record.Key)
		case *state.Run:
			before[i] = g.state.Run(record.Job, record.Number)
		case *state.Intent:
			before[i] = g.state.Intent(record.Target)
		case *state.Control:
			if record.Brake != nil {
				g.coverage["brakes: "+string(record.Brake.Cause)]++
			}
		case *state.Clock:
			if record.Now < g.state.Clock() {
				g.fail("P2", "the stored clock goes backwards")
			}
		}
		g.state.Apply(change)
		if receipt, ok := change.Record.(*state.Receipt); ok && !change.Delete {
			commanded = true
			g.checkReceipt(receipt)
		}
	}
	for i, change := range group {
		if !g.rewound {
			g.checkChange(before[i], change, commanded)
		} else if old, ok := before[i].(*state.Task); ok {
			g.checkRewoundTask(old, change)
		}
	}
}

func (g *ledger) checkChange(before state.Record, change state.Change, commanded bool) {
	switch old := before.(type) {
	case *state.Task:
		g.checkTask(old, change)
	case *state.Job:
		if !commanded && !change.Delete {
			g.checkOwnChange(old, change.Record.(*state.Job))
		}
	case *state.Run:
		if !change.Delete {
			g.checkRun(old, change.Record.(*state.Run))
		}
	case *state.Intent:
		g.checkIntent(old, change, commanded)
	}
}

// checkReceipt checks that a command is stored once, together with its effect.
func (g *ledger) checkReceipt(receipt *state.Receipt) {
	if g.receipts[receipt.ID] && !g.rewound {
		g.fail("P1", "%s takes effect twice", receipt.ID)
	}
	g.receipts[receipt.ID] = true
	if receipt.Refused == "" && !g.inEffect(g.operator.commands[receipt.ID], receipt.Outcome) {
		g.fail("P1", "%s is stored without its effect", receipt.ID)
	}
}

func (g *ledger) inEffect(cmd *scheduler.Command, outcome state.Outcome) bool {
	switch {
	case cmd.Put != nil:
		j := g.state.Job(cmd.Put.Spec.Name)
		return j != nil && g.state.Spec(j).Equal(cmd.Put.Spec)
	case cmd.Job != nil:
		g.asked[request{cmd.Job.Verb, cmd.Job.Name}] = true
		return g.jobActionInEffect(cmd.Job, outcome)
	case cmd.Kill != nil:
		g.asked[request{killVerb, cmd.Kill.ID}] = true
		id, _ := state.ParseTaskID(cmd.Kill.ID)
		task := g.state.Task(id)
		return task.State == state.Killing || task.State.Ended()
	case cmd.Brake != nil:
		return (g.state.Control().Brake != nil) == cmd.Brake.On
	}
	target := cmd.Machine.Targets[0]
	switch intent := g.state.Intent(target); cmd.Machine.Verb {
	case scheduler.MarkGone:
		return g.state.Agent(target.Name).Liveness == state.Gone && g.state.Usage(target.Name).Tasks == 0
	case scheduler.Activate:
		return intent == nil
	default:
		return intent != nil && string(intent.Want) == string(cmd.Machine.Verb)
	}
}

func (g *ledger) jobActionInEffect(action *scheduler.JobAction, outcome state.Outcome) bool {
	j := g.state.Job(action.Name)
	switch action.Verb {
	case scheduler.Delete:
		return j == nil
	case scheduler.Scale:
		return j.Instances == action.Instances
	case scheduler.Stop, scheduler.Start:
		return j.Stopped == (action.Verb == scheduler.Stop)
	case scheduler.Trigger, scheduler.Retry:
		return !g.state.Run(j.Key, outcome.Run).State.Ended()
	}
	return j.Version == outcome.Version
}

// checkOwnChange checks that without a command, nothing that an operator asked of a job changes.
func (g *ledger) checkOwnChange(old, j *state.Job) {
	if old == nil || old.Instances != j.Instances || old.Stopped != j.Stopped || old.Deleted != j.Deleted {
		g.fail("P1", "%s changes without a command", j.Key.Name)
	}
	if old.Version != j.Version && (j.Deploy == nil || j.Deploy.State != state.RollingBack) {
		g.fail("P1", "%s changes its version without a command or a rollback", j.Key.Name)
	}
	if j.Deploy != nil && old.Deploy.State != j.Deploy.State {
		g.coverage["deploys "+string(j.Deploy.State)]++
	}
	g.checkTicks(old, j)
}

func (g *ledger) checkIntent(old *state.Intent, change state.Change, commanded bool) {
	intent := change.Record.(*state.Intent)
	if !commanded && intent.Target.Scope != state.MaintenanceScope && (old == nil || change.Delete || old.Want != intent.Want) {
		g.fail("P5", "what is wanted of %s changes without a command", intent.Target)
	}
	if change.Delete || intent.EmptiedAt == 0 || old != nil && old.EmptiedAt != 0 {
		return
	}
	g.coverage["drains finished"]++
	for p := range g.master.running {
		if p.agent.host.within(intent.Target) && !g.tasks[p.id].State.Ended() {
			g.fail("P5", "%s counts as empty, and runs %s", intent.Target, p.id)
		}
	}
}

func (h *host) within(target state.Target) bool {
	return target.Name == h.name || target.Scope == state.RackScope && target.Name == h.rack
}

// checkDecoded checks that a new leader reads from the bytes just what the old ones committed.
func (g *ledger) checkDecoded(decoded *state.State) {
	for _, committed := range []*state.State{g.state, g.published} {
		if committed == nil {
			continue
		}
		if !reflect.DeepEqual(decoded.Control(), committed.Control()) || decoded.Clock() != committed.Clock() || decoded.TotalCounts() != committed.TotalCounts() {
			g.fail("P2", "the decoded control record, clock or counts differ from those committed")
		}
		compare(g, decoded.AllJobs(), committed.AllJobs())
		compare(g, decoded.AllRuns(), committed.AllRuns())
		compare(g, decoded.TasksFrom(state.TaskID{}), committed.TasksFrom(state.TaskID{}))
		compare(g, decoded.Agents(""), committed.Agents(""))
		compare(g, decoded.Intents(), committed.Intents())
	}
	compare(g, decoded.Events(0), g.state.Events(0))
	for j := range decoded.AllJobs() {
		compare(g, decoded.Versions(j.Key), g.state.Versions(j.Key))
	}
}

func compare[R any](g *ledger, decoded, committed iter.Seq[*R]) {
	got, want := slices.Collect(decoded), slices.Collect(committed)
	if len(got) != len(want) {
		g.fail("P2", "%d records of type %T are decoded, and %d were committed", len(got), got, len(want))
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			g.fail("P2", "%+v is decoded, and %+v was committed", got[i], want[i])
		}
	}
}
