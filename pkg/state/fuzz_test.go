package state_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

var (
	seedJob  = state.JobKey{Name: "web.1", UID: 7}
	seedTask = state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: seedJob, Run: 1, Step: 2}, Instance: 3}, Attempt: 4, Launch: uuid.UUID{0xab}}
)

func FuzzTaskID(f *testing.F) {
	id := seedTask.String()
	for _, seed := range []string{id, strings.ToUpper(id), strings.Replace(id, "-2-", "-02-", 1), strings.Replace(id, "00000007", "7", 1), "web.0-0", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var id state.TaskID
		var err error
		cost.Limit{PerByte: 20}.Check(t, len(text), func() { id, err = state.ParseTaskID(text) })
		// Berth names a task by String, so under any other spelling it would kill or acknowledge another one.
		if err == nil && id.String() != text {
			t.Fatalf("%q is read as %q", text, id)
		}
	})
}

func seedVersion(command string) *state.Version {
	return state.NewVersion(state.Version{Job: seedJob, Number: 1, Spec: &job.Spec{
		Name: seedJob.Name, Kind: job.Workflow, Schedule: "@daily", Template: job.Template{Command: command, Env: map[string]string{"A": "1"}},
		Steps: []job.Step{{Name: "a"}, {Name: "b", Needs: []string{"a"}, Template: job.Template{Env: map[string]string{"B": "2"}}}},
	}})
}

// records returns all that a state holds, apart from its control record.
func records(s *state.State) (all []state.Record) {
	all = appendAll(all, slices.Collect(s.AllJobs()))
	all = appendAll(all, slices.Collect(s.Versions(seedJob)))
	all = appendAll(all, slices.Collect(s.AllRuns()))
	all = appendAll(all, slices.Collect(s.TasksFrom(state.TaskID{})))
	all = appendAll(all, slices.Collect(s.Agents("")))
	all = appendAll(all, slices.Collect(s.Intents()))
	return appendAll(all, slices.Collect(s.Events(0)))
}

func appendAll[R state.Record](all []state.Record, more []R) []state.Record {
	for _, record := range more {
		all = append(all, record)
	}
	return all
}

// rewritten returns the entries that would store a state's records again.
func rewritten(s *state.State) (entries []state.Entry) {
	for _, record := range records(s) {
		if v, ok := record.(*state.Version); ok {
			record = state.NewVersion(*v)
		}
		entries = append(entries, entriesOf(state.Change{Record: record})...)
	}
	return entries
}

// A step is spelled in 3 bytes, and with its stage takes over 1,000.
var loadCost = cost.Limit{PerByte: 1500}

func FuzzStoredRecord(f *testing.F) {
	for _, record := range []state.Record{
		&state.Control{}, &state.Receipt{ID: "r/1"}, &state.Event{Seq: 1, Message: "m"}, seedVersion("run"),
		&state.Job{Key: seedJob, Kind: job.Service, Version: 1, Deploy: &state.Deploy{State: state.Deploying}},
		&state.Run{Job: seedJob, Number: 1, State: state.RunRunning, Final: &state.Counts{}},
		&state.Task{ID: seedTask, State: state.Running, Agent: "a", Host: "h", Ports: []uint16{80}, Version: 1},
		&state.Agent{ID: "a/1", Host: "h", Rack: "r", Attributes: map[string][]string{"k": {"v"}}},
		&state.Intent{Target: state.Target{Scope: state.RackScope, Name: "r 1"}, Want: state.Freeze},
	} {
		entry := entriesOf(state.Change{Record: record})[0]
		f.Add(entry.Key, entry.Value)
	}
	f.Add("task/"+seedTask.String(), make([]byte, 24)) // format 1
	f.Add("clock", []byte("{}"))
	f.Add("version/"+seedJob.String()+"/2/spec", entriesOf(state.Change{Record: seedVersion("run")})[0].Value)
	f.Add("version/"+seedJob.String()+"/01/spec", entriesOf(state.Change{Record: seedVersion("run")})[0].Value)
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		s := state.New()
		var err error
		loadCost.Check(t, len(key)+len(value), func() { err = s.Load(state.Entry{Key: key, Value: value}) })
		if err != nil {
			for damaged := range s.Damaged() {
				if damaged == key {
					return
				}
			}
			t.Fatalf("it is not listed as damaged: %v", err)
		}
		if err := s.Check(); err != nil {
			t.Fatal(err)
		}
		once := rewritten(s)
		// Under any other key, the record could never be replaced or deleted.
		if len(once) > 0 && once[len(once)-1].Key != key {
			t.Fatalf("it would be stored as %q", once[len(once)-1].Key)
		}
		if twice := rewritten(load(t, state.New(), once)); !reflect.DeepEqual(once, twice) {
			t.Fatalf("%q is loaded and stored as %q", once, twice)
		}
	})
}

func TestDeletingAMisspelledKeyLeavesTheRecord(t *testing.T) {
	s := load(t, state.New(), entriesOf(state.Change{Record: &state.Job{Key: seedJob}}))
	if load(t, s, []state.Entry{{Key: "job/web.1.7"}}).JobByKey(seedJob) == nil {
		t.Error("the job is gone")
	}
}

func TestASpecLargerThanTheCompressorsWindowLoads(t *testing.T) {
	command := strings.Repeat("run ", 3<<20)
	s := load(t, state.New(), entriesOf(state.Change{Record: seedVersion(command)}))
	if s.Version(seedJob, 1).Spec.Command != command {
		t.Error("its command differs")
	}
}

func FuzzCompressedVersion(f *testing.F) {
	entries := entriesOf(state.Change{Record: seedVersion(strings.Repeat("run ", 5000))})
	part, head := entries[0], entries[1]
	f.Add(part.Value)
	f.Add([]byte("\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x20\x01\x00\x00")) // an empty frame that claims 512 MiB
	f.Fuzz(func(t *testing.T, packed []byte) {
		s := load(t, state.New(), []state.Entry{{Key: part.Key, Value: packed}})
		var err error
		// Four bytes of zstd can stand for 128 KiB, which a spec that repeats itself does need.
		cost.Limit{Fixed: 32 << 20, PerByte: 256 << 10}.Check(t, len(packed), func() { err = s.Load(head) })
		if loaded := s.Version(seedJob, 1) != nil; loaded != (err == nil) {
			t.Fatalf("loaded: %v, with the error %v", loaded, err)
		}
	})
}
