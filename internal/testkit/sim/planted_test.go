//go:build !race

package sim

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// unfenced shows etcd whichever fence it wants to see.
type unfenced struct{ *etcdClient }

func (u unfenced) Transact(ctx context.Context, txn store.Txn) (store.Outcome, error) {
	txn.Fence = u.etcd.fence
	return u.etcdClient.Transact(ctx, txn)
}

// sendEarly lets the calls of one type leave as their commit begins.
func sendEarly[C protocol.Call]() plantedFault {
	return plantedFault{batch: func(l *leader, batch *scheduler.Batch) {
		batch.Calls = slices.DeleteFunc(batch.Calls, func(call protocol.Call) bool {
			_, early := call.(C)
			if early {
				l.send(batch.Stream, []protocol.Call{call})
			}
			return early
		})
	}}
}

// misread has the core act on other settings than the operator wrote.
func misread(kind job.Kind, change func(*job.Spec)) plantedFault {
	return plantedFault{spec: func(spec *job.Spec) {
		if spec.Kind == kind && (kind == job.Service || spec.Schedule != "") {
			change(spec)
		}
	}}
}

// mishear changes the events of one type on their way to the core. It drops those for which change returns nil.
func mishear[E protocol.Event](change func(E) protocol.Event) plantedFault {
	return plantedFault{events: func(_ *leader, events []protocol.Event) (heard []protocol.Event) {
		for _, event := range events {
			if e, ok := event.(E); ok {
				event = change(e)
			}
			if event != nil {
				heard = append(heard, event)
			}
		}
		return heard
	}}
}

// rewrite changes the records of one type on their way to the store.
func rewrite[R any](change func(*state.State, *R)) plantedFault {
	return plantedFault{batch: func(_ *leader, batch *scheduler.Batch) {
		for _, group := range batch.Groups {
			for i := range group {
				if record, ok := any(group[i].Record).(*R); ok && !group[i].Delete {
					changed := *record
					change(batch.State, &changed)
					group[i].Record = any(&changed).(state.Record)
				}
			}
		}
	}}
}

// neverDelete keeps every record of one type in the store.
func neverDelete[R state.Record]() plantedFault {
	return plantedFault{batch: func(_ *leader, batch *scheduler.Batch) {
		for i, group := range batch.Groups {
			batch.Groups[i] = slices.DeleteFunc(group, func(c state.Change) bool {
				_, kept := c.Record.(R)
				return kept && c.Delete
			})
		}
		batch.Groups = slices.DeleteFunc(batch.Groups, func(group []state.Change) bool { return len(group) == 0 })
	}}
}

// forEachTask lets a fault add to every batch, for each live task.
func forEachTask(add func(*leader, *scheduler.Batch, *state.Job, state.Task)) plantedFault {
	return plantedFault{batch: func(l *leader, batch *scheduler.Batch) {
		for task := range batch.State.TasksFrom(state.TaskID{}) {
			if !task.State.Ended() {
				add(l, batch, batch.State.JobByKey(task.ID.Job), *task)
			}
		}
	}}
}

func forge(batch *scheduler.Batch, change state.Change) {
	batch.Groups = append(batch.Groups, []state.Change{change})
}

// endDeploy has a deploy that is under way end in a state, under the leaders that when picks.
func endDeploy(in state.DeployState, when func(*leader) bool) plantedFault {
	return forEachTask(func(l *leader, batch *scheduler.Batch, j *state.Job, _ state.Task) {
		if j.Deploy != nil && j.Deploy.State == state.Deploying && when(l) {
			ended := *j
			ended.Deploy = new(*j.Deploy)
			ended.Deploy.State = in
			forge(batch, state.Change{Record: &ended})
		}
	})
}

// useFailedVersion gives the tasks in a state the last version that failed.
func useFailedVersion(in state.TaskState) plantedFault {
	return rewrite(func(s *state.State, task *state.Task) {
		if j := s.JobByKey(task.ID.Job); j != nil && len(j.Failed) > 0 && task.State == in {
			task.Version = j.Failed[len(j.Failed)-1]
		}
	})
}

type plantedCase struct {
	name          string
	mix           Mix
	fault         plantedFault
	check, detail string
}

var all = &job.Share{Value: 100, Percent: true}

var plantedInCommits = []plantedCase{
	{"no fence", Faults, plantedFault{transactor: func(c *etcdClient) store.Transactor { return unfenced{c} }}, "P4", "after it was deposed"},
	{"acknowledge before commit", Faults, sendEarly[protocol.Acknowledge](), "P4", "acknowledged before it is stored"},
	{"launch before commit", Faults, sendEarly[protocol.Launch](), "P4", "launched before that is stored"},
	{"reply before commit", Faults, plantedFault{batch: func(l *leader, batch *scheduler.Batch) {
		for _, reply := range batch.Replies {
			l.operator.answered(reply)
		}
	}}, "P1", "answered, and not stored"},
	{"a launch takes more than was offered", Faults, plantedFault{batch: func(_ *leader, batch *scheduler.Batch) {
		for _, call := range batch.Calls {
			if launch, ok := call.(protocol.Launch); ok {
				launch.Tasks[0].Takes = slices.Repeat(launch.Tasks[0].Takes, 50)
			}
		}
	}}, "P7", "are left of its offers"},
	{"a record changes behind the indexes", Faults, plantedFault{batch: func(_ *leader, batch *scheduler.Batch) {
		for task := range batch.State.TasksFrom(state.TaskID{}) {
			task.Released = task.Released || task.State == state.Pending
		}
	}}, "index", ""},
	{"the core oversleeps", Faults, plantedFault{wake: func(wait time.Duration) time.Duration { return 2 * wait }}, "wake", "has work"},
	{"a clock stays a day ahead", Operations, plantedFault{now: func(l *leader, now time.Time) time.Time { return now.Add(day) }}, "convergence", "a fast clock left behind"},
}

var plantedInMoves = []plantedCase{
	{"no budget", Operations, misread(job.Service, func(s *job.Spec) { s.Budget = &job.Budget{MaxUnavailable: all, MaxSurge: s.Budget.MaxSurge} }), "P6", "instances serving"},
	{"no limit to the surge", Operations, misread(job.Service, func(s *job.Spec) { s.Budget = &job.Budget{MaxUnavailable: s.Budget.MaxUnavailable, MaxSurge: all} }), "P6", "and a surge of"},
	{"a replacement counts before min_healthy", Operations, misread(job.Service, func(s *job.Spec) {
		s.Deploy = &job.Deploy{MinHealthy: seconds(0), Deadline: s.Deploy.Deadline, OnFailure: s.Deploy.OnFailure}
	}), "P6", "instances serving"},
	{"room that is not there", Operations, mishear(func(s protocol.Surveyed) protocol.Event {
		for i := range s.Agents {
			s.Agents[i].Total.Mem *= 8
		}
		return s
	}), "P6", "has no room"},
	{"a working task is traded for a failed version", Operations, useFailedVersion(state.Pending), "P6", "whose version has failed"},
	{"a lower count takes effect before its version works", Operations, forEachTask(func(_ *leader, batch *scheduler.Batch, j *state.Job, task state.Task) {
		if j.Deploy.Active() && j.Deploy.Keep > j.Instances && task.Ready() && !task.Released {
			task.State, task.Cause, task.Released = state.Killing, state.ByScale, true
			forge(batch, state.Change{Record: &task})
		}
	}), "P6", "for a lower count"},
	{"a successor starts beside the process that it replaces", Faults, misread(job.Service, func(s *job.Spec) {
		s.Budget = &job.Budget{MaxUnavailable: s.Budget.MaxUnavailable, MaxSurge: all}
	}), "max_surge", "starts while"},
	{"replace_after is not waited for", Operations, misread(job.Service, func(s *job.Spec) { s.Unreachable = &job.Unreachable{ReplaceAfter: seconds(0)} }), "P2", `"unreachable", which nothing calls for`},
	{"one failed check is enough", Faults, misread(job.Service, func(s *job.Spec) {
		if s.Health != nil {
			s.Health = new(*s.Health)
			s.Health.Failures = 1
		}
	}), "P2", `"unhealthy", which nothing calls for`},
	{"a new master's recovered agents are taken for lost", Outages, mishear(func(s protocol.Surveyed) protocol.Event {
		s.Recovered = nil
		return s
	}), "P2", "was never cut off"},
	{"dropped launches do not back off", Faults, plantedFault{batch: func(_ *leader, batch *scheduler.Batch) {
		for task := range batch.State.TasksFrom(state.TaskID{}) {
			task.Losses = 0 // in the record that the core holds too
		}
	}}, "backoff", "that were dropped"},
	{"KILL is repeated within the grace", Operations, forEachTask(func(_ *leader, batch *scheduler.Batch, _ *state.Job, task state.Task) {
		if task.State == state.Killing {
			batch.Calls = append(batch.Calls, protocol.Kill{TaskRef: protocol.RefOf(&task)})
		}
	}), "grace", "killed again"},
}

var plantedInDeploys = []plantedCase{
	{"an outage uses up the deadline", Outages, endDeploy(state.DeployHeld, func(l *leader) bool { return l.core.cold }), "rollback", "after Berth has had"},
	{"a sound version is given no offers", Outages, plantedFault{events: func(l *leader, events []protocol.Event) []protocol.Event {
		return slices.DeleteFunc(events, func(e protocol.Event) bool {
			_, offered := e.(protocol.Offered)
			return offered && l.coverage["versions that serve"] > 0
		})
	}}, "rollback", "nothing stood in the way"},
	{"a rollback keeps the failed version's count", Operations, rewrite(func(s *state.State, j *state.Job) {
		if j.Deploy != nil && j.Deploy.State == state.RollingBack && s.Version(j.Key, j.Deploy.To) != nil {
			j.Instances = s.Version(j.Key, j.Deploy.To).Instances
		}
	}), "rollback", "is rolled back to"},
	{"a failed version is launched", Operations, useFailedVersion(state.Launching), "failed version", "nobody has named"},
	{"overlap is ignored", Faults, misread(job.Batch, func(s *job.Spec) { s.Overlap = job.Allow }), "overlap", "starts while run"},
	{"a task counts as ended while it is being killed", Faults, mishear(func(u *protocol.Update) protocol.Event {
		if u.Phase == protocol.Killing {
			u.Phase = protocol.Killed
		}
		return u
	}), "P2", "and lives"},
	{"every missed time is caught up", Faults, misread(job.Batch, func(s *job.Spec) { s.CatchUp = &job.CatchUp{Within: *seconds(1200)} }), "catch_up", "after its time"},
	{"no missed time is caught up", Faults, misread(job.Batch, func(s *job.Spec) { s.CatchUp = &job.CatchUp{} }), "P3", "has no run for"},
}

var plantedInHoldsAndHistory = []plantedCase{
	{"no cold hold", Faults, plantedFault{term: func(t *scheduler.Term) { t.Cold = false }}, "hold", "during the cold hold"},
	{"an executor is shut down while paused", Faults, forEachTask(func(l *leader, batch *scheduler.Batch, _ *state.Job, task state.Task) {
		if task.Agent != "" && l.core.brake.Pauses() {
			batch.Calls = append(batch.Calls, protocol.Shutdown{Executor: "idle", Agent: task.Agent})
		}
	}), "hold", "while Berth is paused"},
	{"an executor is shut down under its task", Faults, forEachTask(func(_ *leader, batch *scheduler.Batch, _ *state.Job, task state.Task) {
		if task.Executor != "" {
			batch.Calls = append(batch.Calls, protocol.Shutdown{Executor: task.Executor, Agent: task.Agent})
		}
	}), "P2", "shut down while it runs"},
	{"a version that a task uses is pruned", Operations, forEachTask(func(_ *leader, batch *scheduler.Batch, j *state.Job, task state.Task) {
		if j.Deploy.Active() && task.Version != j.Version && task.Version != j.Deploy.From {
			forge(batch, state.Change{Record: batch.State.Version(j.Key, task.Version), Delete: true})
		}
	}), "history", "a live task needs it"},
	{"versions are never pruned", Operations, neverDelete[*state.Version](), "history", "were in use"},
	{"runs are never pruned", Faults, neverDelete[*state.Run](), "convergence", "skipped ones"},
	{"ended tasks are never pruned", Operations, plantedFault{batch: func(l *leader, batch *scheduler.Batch) {
		batch.Groups = slices.DeleteFunc(batch.Groups, func(group []state.Change) bool {
			task, ok := group[0].Record.(*state.Task)
			return ok && group[0].Delete && task.State.Ended()
		})
		for task := range l.checker.state.TasksFrom(state.TaskID{}) {
			if task.State.Ended() && batch.State.Task(task.ID) == nil {
				batch.State.Apply(state.Change{Record: task})
			}
		}
	}}, "convergence", "ended tasks"},
}

func unlisted(kind v1.AttentionKind) plantedFault {
	return plantedFault{attention: func(items []v1.Attention) []v1.Attention {
		return slices.DeleteFunc(items, func(item v1.Attention) bool { return item.Kind == kind })
	}}
}

var plantedInReports = []plantedCase{
	{"a service below its budget is not listed", Faults, unlisted(v1.BelowBudget), "P10", "below its budget"},
	{"a job that has stalled is not listed", Faults, unlisted(v1.JobStalled), "P10", "is stuck"},
	{"an item never goes", Faults, plantedFault{attention: func(items []v1.Attention) []v1.Attention {
		return append(items, v1.Attention{Kind: v1.AgentsUnheard})
	}}, "P10", "still lists"},
	{"a wait has no reason", Faults, plantedFault{answer: func(a *scheduler.Answer) { a.Waiting = nil }}, "P8", "does not say why"},
	{"a preview disagrees", Faults, plantedFault{answer: func(a *scheduler.Answer) {
		if a.Put != nil {
			a.Put.Changed = true
		}
	}}, "P10", "the preview of"},
	{"a command that changes nothing reports a change", Faults, rewrite(func(_ *state.State, r *state.Receipt) { r.Outcome.Changed = r.Refused == "" }), "P10", "and stores"},
	{"a task is ready before its first check", Operations, mishear(func(u *protocol.Update) protocol.Event {
		u.Health = state.Healthy
		return u
	}), "P10", "has never served"},
	{"a deploy is done at once", Operations, endDeploy(state.Deployed, func(*leader) bool { return true }), "P10", "is reported as deployed"},
	{"a recovered agent is waited for without end", Faults, plantedFault{events: func(l *leader, events []protocol.Event) []protocol.Event {
		return slices.DeleteFunc(events, func(e protocol.Event) bool {
			s, ok := e.(protocol.Surveyed)
			return ok && len(s.Recovered) > 0
		})
	}}, "P10", "nobody has heard from it"},
	{"an inverse offer is accepted before its agent is empty", Faults, forEachTask(func(l *leader, batch *scheduler.Batch, _ *state.Job, task state.Task) {
		if a := l.master.byID[task.Agent]; a != nil && a.inverseOffer != "" {
			batch.Calls = append(batch.Calls, protocol.AnswerInverse{ID: a.inverseOffer, Accept: true})
		}
	}), "P10", "the inverse offer"},
}

// firstSeeds only saves time: the search for a rare fault begins at a seed that has shown it.
var firstSeeds = map[string]uint64{
	"a lower count takes effect before its version works":    65,
	"a successor starts beside the process that it replaces": 117,
	"dropped launches do not back off":                       78,
	"a rollback keeps the failed version's count":            27,
	"overlap is ignored":                                     44,
	"every missed time is caught up":                         46,
	"no missed time is caught up":                            67,
}

// A planted fault may break several promises. The test wants the check that is meant for it.
var plantedInFeatures = []plantedCase{
	{"an excess is released with its volumes", Operations, plantedFault{batch: func(_ *leader, batch *scheduler.Batch) {
		for _, call := range batch.Calls {
			if release, ok := call.(protocol.Release); ok {
				release.Reserved[0].Volumes = batch.State.Reservation(release.Reserved[0].ID).Volumes
			}
		}
	}}, "P11", "no operator has asked"},
	{"every drain abandons volumes", Operations, mishear(func(c *scheduler.Command) protocol.Event {
		if c.Machine == nil || c.Machine.Verb != scheduler.Decommission {
			return c
		}
		heard := *c
		heard.Machine = new(*c.Machine)
		heard.Machine.Volumes = state.AbandonVolumes
		return &heard
	}), "P2", "nothing calls for"},
	{"a reservation is not stored", Faults, plantedFault{batch: func(_ *leader, batch *scheduler.Batch) {
		for _, group := range batch.Groups {
			for i := range group {
				if _, ok := group[i].Record.(*state.Reservation); ok {
					group[i].Delete = true
				}
			}
		}
	}}, "P11", ""},
	{"too many canaries", Operations, misread(job.Service, func(s *job.Spec) {
		if s.Deploy.Canary != nil {
			s.Deploy = new(*s.Deploy)
			s.Deploy.Canary = all
		}
	}), "canary", "canaries"},
	{"no rules", Operations, misread(job.Service, func(s *job.Spec) { s.Placement.Rules = nil }), "rules", ""},
	{"a sidecar's health is not heard", Faults, mishear(func(u *protocol.Update) protocol.Event {
		if _, sidecar := state.CutMember(u.Task); sidecar != "" && u.Phase == protocol.Running {
			u = new(*u)
			u.Health = state.Healthy
		}
		return u
	}), "P10", "has never served"},
}

func TestEachPlantedFaultIsCaught(t *testing.T) {
	for _, planted := range slices.Concat(plantedInCommits, plantedInMoves, plantedInDeploys, plantedInHoldsAndHistory, plantedInReports, plantedInFeatures) {
		features := slices.ContainsFunc(plantedInFeatures, func(c plantedCase) bool { return c.name == planted.name })
		t.Run(planted.name, func(t *testing.T) {
			var other *Violation
			for i := range uint64(600) {
				seed := firstSeeds[planted.name] + i
				_, v := Run(seed, Options{Mix: planted.mix, Features: features, planted: planted.fault, fillHistory: strings.HasSuffix(planted.name, "never pruned")})
				if v != nil && v.Check == planted.check && strings.Contains(v.Detail, planted.detail) {
					t.Logf("seed %d: %s", seed, v)
					return
				}
				if v != nil {
					other = v
				}
			}
			t.Fatalf("no seed notices; the last other violation was %v", other)
		})
	}
}
