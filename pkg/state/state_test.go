package state_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

func taskGenerator() *rapid.Generator[*state.Task] {
	return rapid.Custom(func(t *rapid.T) *state.Task {
		small := func(label string) int32 { return rapid.Int32Range(0, 2).Draw(t, label) }
		at := func(label string) state.Time { return state.Time(rapid.Int64Min(0).Draw(t, label)) }
		key := state.JobKey{Name: rapid.SampledFrom([]string{"web", "web.1", "a-0-0.1"}).Draw(t, "name"), UID: 7}
		task := &state.Task{
			ID:      state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: key, Run: small("run"), Step: small("step")}, Instance: small("instance")}, Attempt: 1, Launch: uuid.UUID{1}},
			Version: small("version"), Round: small("round"), Retries: small("retries"), Failures: rapid.Int32Min(0).Draw(t, "failures"),
			State: state.TaskState(rapid.IntRange(0, int(state.Lost)).Draw(t, "state")), Health: state.Health(small("health")),
			Cause:    state.Cause(rapid.IntRange(0, int(state.ByCancel)).Draw(t, "cause")),
			Recovery: rapid.Bool().Draw(t, "recovery"), Released: rapid.Bool().Draw(t, "released"), Begun: rapid.Bool().Draw(t, "begun"), Local: rapid.Bool().Draw(t, "local"),
			Need:  resource.Amounts{CPUs: resource.Milli(small("cpus")), Mem: 1 << 40, Disk: resource.Milli(small("disk")), GPUs: resource.Milli(small("gpus"))},
			Agent: fmt.Sprint("agent-", small("agent")), Host: rapid.String().Draw(t, "host"), Rack: "r", Executor: rapid.String().Draw(t, "executor"), Message: rapid.String().Draw(t, "message"),
			CreatedAt: at("created"), NotBefore: at("not before"), LaunchedAt: at("launched"), StartedAt: at("started"), ChangedAt: at("changed"), KillAt: at("kill"),
		}
		task.Ports = append(task.Ports, rapid.SliceOfN(rapid.Uint16(), 0, 3).Draw(t, "ports")...)
		return task
	})
}

func entriesOf(changes ...state.Change) []state.Entry {
	return slices.Concat(state.Encode(nil, changes)...)
}

func load(t interface{ Fatal(...any) }, s *state.State, entries []state.Entry) *state.State {
	for _, entry := range entries {
		if err := s.Load(entry); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// indexes prints everything that a state derives from its tasks.
func indexes(s *state.State) string {
	var b strings.Builder
	fmt.Fprint(&b, s.TotalCounts())
	for task := range s.TasksFrom(state.TaskID{}) {
		fmt.Fprint(&b, *task, s.StageCounts(task.ID.StageKey), s.RunCounts(task.ID.Job, task.ID.Run))
	}
	for i := range 3 {
		agent := fmt.Sprint("agent-", i)
		fmt.Fprint(&b, s.Usage(agent))
		for task := range s.AgentTasks(agent) {
			fmt.Fprint(&b, *task)
		}
	}
	return b.String()
}

func TestAMirrorAndAFreshLoadAgreeWithTheWriterAndSnapshotsNeverChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writer, mirror, stored := state.New(), state.New(), map[string]state.Entry{}
		snapshot := writer.Snapshot()
		seen := indexes(snapshot)
		for _, task := range rapid.SliceOfN(taskGenerator(), 1, 40).Draw(t, "tasks") {
			change := state.Change{Record: task, Delete: rapid.IntRange(0, 3).Draw(t, "delete") == 0}
			writer.Apply(change)
			entry := entriesOf(change)[0]
			load(t, mirror, []state.Entry{entry})
			stored[entry.Key] = entry
			if !change.Delete && !reflect.DeepEqual(mirror.Task(task.ID), task) {
				t.Fatalf("stored %+v, read %+v", task, mirror.Task(task.ID))
			}
			if indexes(snapshot) != seen {
				t.Fatal("a write changed an earlier snapshot")
			}
			snapshot = writer.Snapshot()
			seen = indexes(snapshot)
		}
		fresh := load(t, state.New(), slices.Collect(maps.Values(stored)))
		if indexes(mirror) != seen || indexes(fresh) != seen {
			t.Fatalf("writer %s\nmirror %s\nfresh  %s", seen, indexes(mirror), indexes(fresh))
		}
	})
}

func TestATaskRecordThatIsCutShortIsReportedByKey(t *testing.T) {
	entry := entriesOf(state.Change{Record: taskGenerator().Example(1)})[0]
	for size := range entry.Value {
		s := state.New()
		err := s.Load(state.Entry{Key: entry.Key, Value: entry.Value[:size]})
		if err == nil || !strings.Contains(err.Error(), entry.Key) || len(s.DamagedJobs()) != 1 || s.TotalCounts().Records() != 0 {
			t.Fatalf("%d bytes: error %v, damaged jobs %v", size, err, s.DamagedJobs())
		}
	}
}

func TestAHostWhoseIntentIsDamagedTakesNoTasks(t *testing.T) {
	intent := &state.Intent{Target: state.Target{Scope: state.HostScope, Name: "odd/host name"}, Want: state.Decommission}
	s := state.New()
	if err := s.Load(state.Entry{Key: entriesOf(state.Change{Record: intent})[0].Key, Value: []byte("{")}); err == nil {
		t.Fatal("no error")
	}
	if s.Governing("odd/host name", "r1") == nil {
		t.Fatal("the host is open")
	}
}

func TestASpecLargerThanOneRequestIsStoredInPartsAndDeletedWhole(t *testing.T) {
	spec := &job.Spec{Name: "big", Kind: job.Batch, Template: job.Template{Command: "work", Resources: job.Resources{CPUs: 1000, Mem: 1000}}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		spec.Inputs = append(spec.Inputs, job.Input{Value: fmt.Sprint(random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64())})
	}
	if err := spec.Normalize(); err != nil {
		t.Fatal(err)
	}
	key := state.JobKey{Name: "big", UID: 1}
	entries := entriesOf(state.Change{Record: state.NewVersion(state.Version{Job: key, Number: 1, Spec: spec})})
	slices.SortFunc(entries, func(a, b state.Entry) int { return strings.Compare(a.Key, b.Key) })
	s := load(t, state.New(), entries)
	if len(entries) < 3 || !reflect.DeepEqual(s.Version(key, 1).Spec, spec.Sealed()) {
		t.Fatalf("%d entries, or another spec", len(entries))
	}
	deletes := entriesOf(state.Change{Record: s.Version(key, 1), Delete: true})
	if len(deletes) != len(entries) || load(t, s, deletes).Version(key, 1) != nil {
		t.Fatalf("%d keys deleted of %d", len(deletes), len(entries))
	}
}

func TestOtherFrameworksTaskIDsAreNotParsed(t *testing.T) {
	launch := strings.Repeat("ab", 16)
	for _, text := range []string{"", "web", "web." + launch, ".00000001.0-0-0.1." + launch, "web.00000001.0-0.1." + launch, "web.00000001.0-0-x.1." + launch, "web.00000001.0-0-0.1.zz"} {
		if id, err := state.ParseTaskID(text); err == nil {
			t.Errorf("%q parsed as %v", text, id)
		}
	}
}
