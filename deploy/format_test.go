package deploy

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/format1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

var writeSample = flag.Bool("write-sample", false, "make the present store format's sample anew; never for a format that has been released")

func samplePath(format int) string { return fmt.Sprintf("testdata/format-%d.backup", format) }

// The second version of web is too large for any agent, which holds its deploy and the drain where they are.
const (
	sampleService = "{name: web, instances: 3, command: serve, env: {MODE: live}, resources: {cpus: %d, mem: 64}, ports: [{name: http}], " +
		"health: {tcp: true}, placement: {rack_sensitive: true}, deploy: {deadline: 1000h}}"
	sampleWork = `
{name: flaky, kind: batch, command: exit 3, retries: 1, resources: {cpus: 0.1, mem: 32}}
---
{name: nightly, kind: batch, command: "true", schedule: "30 2 * * *", time_zone: Europe/Berlin, resources: {cpus: 0.1, mem: 32}}
---
name: report
kind: workflow
resources: {cpus: 0.1, mem: 32}
steps:
  - {name: count, command: "true", inputs: [a, b], executor: {slots: 2}}
  - {name: merge, command: "true", needs: [count]}
---
{name: large, instances: 0, command: serve, resources: {cpus: 0.1, mem: 32}, env: {TEXT: %s}}
`
)

var sampleText = strings.Repeat("large", 10_000)

func makeSample(t *testing.T) {
	_, api := startCluster(t, devcluster.Config{Replicas: 1, Local: local.Config{Simulate: true, Agents: 3}})
	ctx := t.Context()
	submit(t, api, fmt.Sprintf(sampleService, 1)+"\n---"+fmt.Sprintf(sampleWork, sampleText))
	must(api.JobAction(ctx, "nightly", v1.Trigger, v1.Note{}))(t)
	awaitEndpoints(t, api, "web", 3)
	eventually(t, "all runs have ended", func() bool {
		tasks := must(api.Status(ctx))(t).Tasks
		return tasks.Finished == 4 && must(api.Job(ctx, "flaky"))(t).State == v1.JobFailed
	})
	submit(t, api, fmt.Sprintf(sampleService, 100))
	must(api.RackAction(ctx, "r1", v1.Decommission, v1.MachineOptions{Note: v1.Note{Reason: "new switch"}, Deadline: "1000h"}))(t)
	must(api.AgentAction(ctx, "agent-2", v1.Freeze, v1.MachineOptions{}))(t)
	file := must(os.Create(samplePath(store.Format)))(t)
	check(t, api.Backup(ctx, file))
	check(t, file.Close())
}

// copied is a mirror's sink that takes one copy.
type copied struct {
	*state.State
	values map[string][]byte
	done   context.CancelFunc
}

func (c *copied) Reset()                 { c.State, c.values = state.New(), map[string][]byte{} }
func (c *copied) Publish(store.Position) { c.done() }
func (c *copied) Trouble(error)          {}

func (c *copied) Apply(changes []store.Change) {
	for _, change := range changes {
		if change.Key != store.RestoredKey {
			c.values[change.Key] = change.Value
			_ = c.Load(state.Entry(change)) // Damaged lists the failures
		}
	}
}

func TestABackupOfEachFormatIsRestoredAndOpened(t *testing.T) {
	t.Parallel()
	if *writeSample {
		makeSample(t)
	}
	for format := 1; format <= store.Format; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			t.Parallel()
			checkSample(t, format)
		})
	}
}

func checkSample(t *testing.T, format int) {
	urls := etcdtest.Start(t, 1).Endpoints()
	succeeds(t, command(t, nil, "berth", "restore", samplePath(format), "--etcd", urls[0]))
	ctx, done := context.WithTimeout(t.Context(), patience)
	defer done()
	stored := &copied{done: done}
	_ = store.New(etcdtest.Open(t, etcd.Config{Endpoints: urls})).Mirror(ctx, store.Position{}, stored) // it ends by done
	if damaged := maps.Collect(stored.Damaged()); len(damaged) > 0 {
		t.Fatalf("records cannot be read: %v", damaged)
	}
	if diff := cmp.Diff(sampleSummary, summarize(stored.State)); diff != "" {
		t.Errorf("the sample reads differently (-want +got):\n%s", diff)
	}
	if due := stored.Snapshot().Migrate() != nil; due != (format < store.Format) {
		t.Errorf("a migration is due: %v", due)
	}
	checkNoFieldIsLost(t, stored, format)

	_, api := startCluster(t, devcluster.Config{Replicas: 1, EtcdURLs: urls, Local: local.Config{Simulate: true}})
	checkOpened(t, api, stored.Control().FrameworkID)
}

var sampleSummary = []string{
	"job flaky: batch, version 1, deploying false",
	"run 1: failed",
	"task: failed, version 1, attempt 1, 0 ports",
	"task: failed, version 1, attempt 2, 0 ports",
	"job large: service, version 1, deploying false",
	"job nightly: batch, version 1, deploying false",
	"run 1: finished",
	"task: finished, version 1, attempt 1, 0 ports",
	"job report: workflow, version 1, deploying false",
	"run 1: finished",
	"task: finished, version 1, attempt 1, 0 ports",
	"task: finished, version 1, attempt 1, 0 ports",
	"task: finished, version 1, attempt 1, 0 ports",
	"job web: service, version 2, deploying true",
	"task: pending, version 2, attempt 2, 0 ports",
	"task: running, version 1, attempt 1, 1 ports",
	"task: running, version 1, attempt 1, 1 ports",
	"task: running, version 1, attempt 1, 1 ports",
	"agent agent-1 in r1: decommissioning",
	"agent agent-2 in r2: frozen",
	"agent agent-3 in r3: active",
	`host agent-2: freeze by admin, ""`,
	`rack r1: decommission by admin, "new switch"`,
}

func summarize(s *state.State) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for j := range s.Jobs("") {
		add("job %s: %s, version %d, deploying %v", j.Key.Name, j.Kind, j.Version, j.Deploy.Active())
		for run := range s.Runs(j.Key) {
			add("run %d: %s", run.Number, run.State)
		}
		first := len(lines)
		for task := range s.JobTasks(j.Key) {
			add("task: %v, version %d, attempt %d, %d ports", task.State, task.Version, task.ID.Attempt, len(task.Ports))
		}
		slices.Sort(lines[first:]) // which instance moves first differs between samples
	}
	for agent := range s.Agents("") {
		add("agent %s in %s: %v", agent.Host, agent.Rack, s.AgentState(agent))
	}
	for intent := range s.Intents() {
		add("%s %s: %v by %s, %q", intent.Target.Scope, intent.Target.Name, intent.Want, intent.Actor, intent.Reason)
	}
	return lines
}

// checkNoFieldIsLost writes each record again. A field that was renamed or dropped would read as empty, with no error.
func checkNoFieldIsLost(t *testing.T, stored *copied, format int) {
	changes := []state.Change{{Record: stored.Control()}}
	add := func(record state.Record) { changes = append(changes, state.Change{Record: record}) }
	for j := range stored.AllJobs() {
		add(j)
		for version := range stored.Versions(j.Key) {
			add(state.NewVersion(*version))
		}
	}
	each(stored.AllRuns(), add)
	each(stored.TasksFrom(state.TaskID{}), add)
	each(stored.Agents(""), add)
	each(stored.Intents(), add)
	each(stored.Events(0), add)
	if format == 1 {
		delete(stored.values, "clock") // the migration drops it
	}
	kinds := map[string]bool{}
	for key := range stored.values {
		kind, rest, _ := strings.Cut(key, "/")
		if kind == "receipt" {
			add(stored.Receipt(must(url.PathUnescape(rest))(t)))
		} else if strings.Contains(rest, "/part-") {
			kind = "part"
		}
		kinds[kind] = true
	}
	if got := slices.Sorted(maps.Keys(kinds)); fmt.Sprint(got) != "[agent control event intent job part receipt run task version]" {
		t.Errorf("the sample holds only %v", got)
	}
	entries := slices.Concat(state.Encode(nil, changes)...)
	if len(entries) != len(stored.values) {
		t.Errorf("%d of %d keys were read", len(entries), len(stored.values))
	}
	for _, entry := range entries {
		if id, isTask := state.TaskOfKey(entry.Key); isTask && format == 1 {
			entry = format1.Encode(stored.Task(id))[0]
		}
		if format == 1 && strings.HasSuffix(entry.Key, "/spec") && len(stored.values[entry.Key]) == 1 {
			continue // it kept all of a large version in the parts, whose fields the small versions show
		}
		// A part is compressed, and another release of the compressor may do that otherwise.
		if !strings.Contains(entry.Key, "/part-") && !bytes.Equal(entry.Value, stored.values[entry.Key]) {
			t.Errorf("%s was stored as\n%q, and would now be\n%q", entry.Key, stored.values[entry.Key], entry.Value)
		}
	}
}

func each[R state.Record](records iter.Seq[R], visit func(state.Record)) {
	for record := range records {
		visit(record)
	}
}

func checkOpened(t *testing.T, api *client.Client, frameworkID string) {
	ctx := t.Context()
	if status := must(api.Status(ctx))(t); status.FrameworkID != frameworkID || status.Jobs.Total != 5 || status.Brake == nil || status.Brake.Cause != "restore" {
		t.Errorf("the restored cluster's status is %+v", status)
	}
	if large := must(api.Job(ctx, "large"))(t); large.Spec.Env["TEXT"] != sampleText {
		t.Errorf("the large spec has %d bytes of its text", len(large.Spec.Env["TEXT"]))
	}
	if events := must(api.Events(ctx, v1.EventQuery{Type: "rack.decommission"}))(t).Items; len(events) == 0 || events[0].Reason != "new switch" {
		t.Errorf("the drain's events are %+v", events)
	}
}
