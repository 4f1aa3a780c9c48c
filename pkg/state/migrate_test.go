package state_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/testkit/format1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// storedClock is far ahead of any wall clock that runs these tests.
	storedClock state.Time = 4_000_000_000_000
	deployStart            = storedClock - 60_000
	givenUp                = "given up while its agent could not be reached; it is killed if it returns"
)

var webKey = state.JobKey{Name: "web", UID: 1}

// webVersion has the default min_healthy, 5 s.
func webVersion(number, generation int32, origin string) *state.Version {
	specs, err := job.Parse([]byte("{name: web, command: serve, resources: {cpus: 1, mem: 64}}"))
	if err != nil {
		panic(err)
	}
	return state.NewVersion(state.Version{Job: webKey, Number: number, Generation: generation, Origin: origin, Spec: specs[0]})
}

func webJob(deploy state.DeployState, from, to int32) *state.Job {
	j := &state.Job{Key: webKey, Kind: job.Service, Version: 1}
	if deploy != "" {
		j.Deploy = &state.Deploy{State: deploy, From: from, To: to, StartedAt: deployStart}
	}
	return j
}

// webTask was made and last changed so long before the stored clock.
func webTask(attempt int32, is state.TaskState, health state.Health, age time.Duration) *state.Task {
	at := storedClock.Add(-age)
	return &state.Task{
		ID:      state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: webKey}}, Attempt: attempt, Launch: uuid.UUID{1}},
		Version: 1, State: is, Health: health, Begun: true, Need: resource.Amounts{CPUs: 500, Mem: 256_000},
		Agent: "6f1c2d3e-4a5b-4c6d-8e7f-0a1b2c3d4e5f-S12", Host: "node12.example.org", Rack: "r1", Ports: []uint16{31000},
		CreatedAt: at, LaunchedAt: at, StartedAt: at, ChangedAt: at,
	}
}

func loadFormat1(t *testing.T, records ...state.Record) *state.State {
	return load(t, state.New(), append(format1.Encode(records...), format1.Clock(storedClock)))
}

func TestTaskRecordsOfFormat1AreReadInEveryState(t *testing.T) {
	for is := range state.Lost + 1 {
		for run, message := range []string{"", givenUp, "", givenUp} {
			task := webTask(1, is, state.Healthy, 0)
			task.ID.Run, task.Message = int32(run/2), message
			read := loadFormat1(t, task).Task(task.ID)
			task.MayLive, task.Unproven = is == state.Lost && message == givenUp, is == state.Pending && !task.Batch()
			if !reflect.DeepEqual(read, task) {
				t.Errorf("want %+v\nread %+v", task, read)
			}
		}
	}
}

func TestMigrationMarksTheTasksThatHadYetToProveThemselves(t *testing.T) {
	ready := func(age time.Duration) *state.Task { return webTask(2, state.Running, state.Healthy, age) }
	awaited := func(age time.Duration) *state.Task { return webTask(2, state.Running, state.Awaited, age) }
	for name, test := range map[string]struct {
		deploy      state.DeployState
		predecessor state.TaskState
		task        *state.Task
		want        bool
	}{
		"just ready in a deploy":            {state.Deploying, state.Killed, ready(4 * time.Second), true},
		"just ready in a rollback":          {state.RollingBack, state.Killed, ready(0), true},
		"not ready in a paused deploy":      {state.DeployHeld, state.Killed, awaited(30 * time.Second), true},
		"ready for min_healthy":             {state.Deploying, state.Running, ready(5 * time.Second), false},
		"not ready since before the deploy": {state.Deploying, state.Killed, awaited(time.Hour), false},
		"just ready after the deploy":       {state.Deployed, state.Killed, ready(0), false},
		"just ready in a drain":             {"", state.Running, ready(0), true},
		"launching in a drain":              {"", state.Running, webTask(2, state.Launching, state.Awaited, time.Hour), true},
		"just ready after a crash":          {"", state.Failed, ready(0), false},
		"ended in a deploy":                 {state.Deploying, state.Running, webTask(2, state.Failed, state.Awaited, 0), false},
	} {
		predecessor := webTask(1, test.predecessor, state.Awaited, 0)
		predecessor.Released = true
		s := loadFormat1(t, webJob(test.deploy, 1, 2), webVersion(1, 1, ""), predecessor, test.task)
		s.Migrate()
		if got := s.Task(test.task.ID).Unproven; got != test.want || s.Task(predecessor.ID).Unproven {
			t.Errorf("%s: unproven is %v, and for its predecessor %v", name, got, s.Task(predecessor.ID).Unproven)
		}
	}
}

func TestMigrationListsTheVersionsThatFailed(t *testing.T) {
	// Version 1 is pruned, 2 was rolled back, and 4 changed only a setting.
	versions := []state.Record{webVersion(2, 2, ""), webVersion(3, 1, "automatic rollback to 1"), webVersion(4, 1, ""), webVersion(5, 5, ""), webVersion(6, 6, "")}
	for deploy, want := range map[state.DeployState]string{
		state.Deploying: "[2]", state.Deployed: "[2]", state.DeployHeld: "[2 5 6]", state.RollingBack: "[2 5 6]", state.RolledBack: "[2 5 6]",
	} {
		s := loadFormat1(t, append(versions, webJob(deploy, 3, 6))...)
		s.Migrate()
		if got := fmt.Sprint(s.Job("web").Failed); got != want {
			t.Errorf("%s: got %s, want %s", deploy, got, want)
		}
	}
}

func TestAStoreWhoseClockIsDamagedIsStillMigrated(t *testing.T) {
	s := load(t, state.New(), format1.Encode(webJob(state.DeployHeld, 1, 2), webVersion(2, 2, "")))
	if err := s.Load(state.Entry{Key: "clock", Value: []byte("{")}); err == nil {
		t.Fatal("no error")
	}
	s.Migrate()
	if damaged := maps.Collect(s.Damaged()); len(damaged) > 0 || len(s.Job("web").Failed) != 1 {
		t.Fatalf("damaged: %v, failed versions: %v", damaged, s.Job("web").Failed)
	}
}

func TestAMigrationThatStopsAfterAnyGroupIsFinishedByTheNext(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		deploy := rapid.SampledFrom([]state.DeployState{"", state.Deploying, state.RollingBack, state.DeployHeld}).Draw(t, "deploy")
		records := []state.Record{webJob(deploy, 1, 2), webVersion(1, 1, ""), webVersion(2, 2, "")}
		for i := range int32(12) {
			is := state.TaskState(rapid.IntRange(0, int(state.Lost)).Draw(t, "state"))
			task := webTask(i, is, state.Healthy, time.Duration(rapid.IntRange(0, 90).Draw(t, "age"))*time.Second)
			task.ID.Instance, task.Released, task.Message = i/2, rapid.Bool().Draw(t, "released"), givenUp
			records = append(records, task)
		}
		old := append(format1.Encode(records...), format1.Clock(storedClock))
		want := load(t, state.New(), old)
		whole := want.Migrate()
		for stored := range len(whole) + 1 {
			entries := slices.Concat(old, entriesOf(slices.Concat(whole[:stored]...)...))
			rest := load(t, state.New(), entries).Migrate()
			got := load(t, state.New(), append(entries, entriesOf(slices.Concat(rest...)...)...))
			if len(rest) != len(whole)-stored || got.Migrate() != nil || indexes(got) != indexes(want) || !reflect.DeepEqual(got.Job("web"), want.Job("web")) {
				t.Fatalf("after %d of %d groups, %d more gave\n%s\nwant\n%s", stored, len(whole), len(rest), indexes(got), indexes(want))
			}
		}
	})
}

func BenchmarkTaskRecord(b *testing.B) {
	task := webTask(1, state.Running, state.Healthy, 0)
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			state.Encode(nil, []state.Change{{Record: task}})
		}
	})
	for name, entries := range map[string][]state.Entry{"load": entriesOf(state.Change{Record: task}), "load format 1": format1.Encode(task)} {
		b.Run(name, func(b *testing.B) {
			for s := state.New(); b.Loop(); {
				load(b, s, entries)
			}
			b.ReportMetric(float64(len(entries[0].Value)), "bytes")
		})
	}
}
