package api

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestAnyFilterAndPageSizeGivesWhatFilteringTheWholeListGives(t *testing.T) {
	f := start(t)
	f.put("web", strings.Replace(web, "instances: 2", "instances: 11", 1))
	f.put("web-2", once)
	f.put("huge", huge)
	f.end(f.tasks(v1.TaskQuery{Job: "web-2"})[0], protocol.Finished)
	must(f.JobAction(f.ctx, "web-2", v1.Trigger, v1.Note{}))(t)
	f.end(f.tasks(v1.TaskQuery{Job: "web"})[3], protocol.Failed)
	all := f.tasks(v1.TaskQuery{})
	rapid.Check(t, func(t *rapid.T) {
		like := rapid.SampledFrom(all).Draw(t, "task")
		maybe := func(value string) string { return rapid.SampledFrom([]string{"", value}).Draw(t, "filter") }
		q := v1.TaskQuery{
			Page: v1.Page{Limit: rapid.IntRange(1, 6).Draw(t, "limit")}, Live: rapid.Bool().Draw(t, "live"),
			Job: maybe(like.Job), State: v1.TaskState(maybe(string(like.State))), Rack: maybe(like.Rack),
			Host:   maybe(rapid.SampledFrom([]string{like.Host, like.Agent, strings.TrimSuffix(like.Host, testSuffix)}).Draw(t, "host")),
			Prefix: maybe(like.ID[:rapid.IntRange(0, len(like.ID)).Draw(t, "prefix")]),
		}
		if q.Job != "" && rapid.Bool().Draw(t, "by run") {
			q.Run = like.Run
		}
		want := slices.DeleteFunc(slices.Clone(all), func(x v1.Task) bool {
			return q.Job != "" && x.Job != q.Job || q.State != "" && x.State != q.State || q.Rack != "" && x.Rack != q.Rack ||
				q.Host != "" && x.Host != like.Host || q.Live && x.State.Ended() || q.Run != 0 && x.Run != q.Run || !strings.HasPrefix(x.ID, q.Prefix)
		})
		id := func(x v1.Task) string { return x.ID }
		if got, err := client.All(f.ctx, f.Tasks, q); err != nil || !slices.Equal(each(got, id), each(want, id)) {
			t.Fatalf("got %v, %v; want %v", each(got, id), err, each(want, id))
		}
	})

	one := v1.Page{Limit: 1}
	same(t, each(must(client.All(f.ctx, f.Jobs, v1.JobQuery{Page: one, Prefix: "web"}))(t), func(j v1.Job) string { return j.Name }), []string{"web", "web-2"})
	agentID := func(a v1.Agent) string { return a.ID }
	same(t, each(must(client.All(f.ctx, f.Agents, v1.AgentQuery{Page: one}))(t), agentID), []string{"S1", "S2", "S3", "S4"})
	same(t, each(must(client.All(f.ctx, f.Agents, v1.AgentQuery{Page: one, Rack: "r2"}))(t), agentID), []string{"S3", "S4"})
	same(t, each(must(client.All(f.ctx, f.Racks, v1.RackQuery{Page: one}))(t), func(r v1.Rack) string { return r.ID }), []string{"r1", "r2"})
	same(t, must(client.All(f.ctx, f.Events, v1.EventQuery{Page: one}))(t), must(f.Events(f.ctx, v1.EventQuery{}))(t).Items)
}

func TestAKilledTaskShowsItsTimeline(t *testing.T) {
	f := start(t)
	f.put("web", web)
	task := f.tasks(v1.TaskQuery{})[0]
	f.send("read", "GET /v1/tasks?job=web&state=running&rack="+task.Rack, "").is(200, `"instance":0,"attempt":1,"state":"running","healthy":true,"recovery":false,"agent":"S`)
	same(t, len(task.Ports), 2)
	must(f.KillTask(f.ctx, task.ID, v1.Note{}))(t)
	f.pass(time.Second)
	got := must(f.Task(f.ctx, task.ID))(t)
	same(t, each(got.Timeline, func(m v1.Moment) string { return m.What }), []string{"created", "launched", "running", "kill due", "killed"})
	same(t, got.Cause, "operator")
}

const inR1 = `{instances: 2, command: x, resources: {cpus: 1, mem: 64}, placement: {racks: [r1]}, deploy: {min_healthy: 0s}}`

func TestADrainSaysWhatWouldMoveWhatBlocksItAndWhenTheRackIsEmpty(t *testing.T) {
	f := start(t)
	must(f.RackAction(f.ctx, "r2", v1.Freeze, v1.MachineOptions{}))(t)
	f.put("web", web)
	f.put("pinned", inR1)
	must(f.RackAction(f.ctx, "r2", v1.Activate, v1.MachineOptions{}))(t)
	f.with(func() { f.agents[0].Foreign = state.Foreign{Count: 1, Names: []string{"spark/7"}} })

	dry := must(f.RackAction(f.ctx, "r1", v1.Decommission, v1.MachineOptions{DryRun: true}))(t)
	same(t, []any{dry.State, dry.Preview.Fits, dry.Preview.Moving, dry.Preview.Unfit}, []any{v1.Active, false, 2, 2})

	f.send("operate", "POST /v1/racks/r1/decommission", `{"reason": "new switch", "deadline": "10m"}`).
		is(200, `"state":"decommissioning"`, `"actor":"operate","reason":"new switch"`, `"on_deadline":"fail"`, `"changed":true`)
	f.send("operate", "POST /v1/racks/r1/decommission", "").is(200, `"changed":false`)
	f.pass(time.Minute)
	drain := must(f.Rack(f.ctx, "r1"))(t).Drain
	same(t, []any{drain.Moved, drain.Remaining, drain.Blocked[0].Job, drain.Failed}, []any{2, 2, "pinned", false})
	f.send("read", "GET /v1/status", "").is(200, `"kind":"drain_blocked","rack":"r1"`)
	f.pass(10 * time.Minute)
	f.send("read", "GET /v1/status", "").is(200, `"kind":"drain_failed","rack":"r1"`)
	f.send("read", "GET /metrics", "").is(200, `berth_drains{state="failed"} 1`, "berth_drain_remaining_tasks 2")

	must(f.DeleteJob(f.ctx, "pinned", v1.Note{}))(t)
	f.pass(10 * time.Minute)
	rack := must(f.Rack(f.ctx, "r1"))(t)
	same(t, rack.State, v1.Decommissioned)
	same(t, *rack.Drain, v1.Drain{Moved: 2, Ended: 2, Blocked: []v1.Blocker{}, Foreign: v1.Foreign{Counted: true, Count: 1, Names: []string{"spark/7"}}})
	same(t, must(f.Agent(f.ctx, "agent-2"))(t).Drain.Empty, true)
}

func TestADeadAgentKeepsItsIntentUntilItIsForgotten(t *testing.T) {
	f := start(t)
	f.send("operate", "POST /v1/slaves/agent-1/freeze", "").is(200, `"id":"S1","host":"agent-1.example.test","rack":"r1","state":"frozen"`)
	f.send("operate", "POST /v1/agents/S1/forget", "").is(409)
	f.with(func() { f.agents = f.agents[1:] })
	f.pass(time.Second, protocol.AgentLost{Agent: "S1"})
	f.send("read", "GET /v1/agents?state=dead", "").is(200, `"id":"S1"`, `"liveness":"missing"`, `"want":"freeze"`).lacks("S2")
	same(t, must(f.AgentAction(f.ctx, "S1", v1.Gone, v1.MachineOptions{}))(t).Liveness, "gone")
	f.send("operate", "POST /v1/agents/agent-1/forget", "").is(200, `"changed":true`)
	f.send("read", "GET /v1/agents/agent-1", "").is(404, "agent-1")
}

func TestAnActionOnSeveralMachinesActsOnAllOrNone(t *testing.T) {
	f := start(t)
	for _, line := range []string{"POST /v1/agents/nope/freeze", "POST /v1/racks/nope/activate", "POST /v1/racks/nope/decommission?dry_run=true", "GET /v1/racks/nope"} {
		f.send("operate", line, "").is(404, "nope")
	}
	f.send("operate", "POST /v1/machines/freeze", `{"agents": ["agent-1", "nope"]}`).is(404, "nope")
	same(t, must(f.Client.Status(f.ctx))(t).Agents, v1.MachineCounts{Total: 4, Active: 4})
	got := must(f.MachineAction(f.ctx, v1.Freeze, v1.MachineRequest{Agents: []string{"agent-1"}, Racks: []string{"r2"}}))(t)
	same(t, []v1.MachineState{got.Agents[0].State, got.Racks[0].State}, []v1.MachineState{v1.Frozen, v1.Frozen})
	same(t, must(f.Client.Status(f.ctx))(t).Agents, v1.MachineCounts{Total: 4, Active: 1, Frozen: 3})
}

func TestStatusShowsTheBrakeAndWhatResumingWouldDo(t *testing.T) {
	f := start(t)
	must(f.Pause(f.ctx, v1.Note{Reason: "upgrade"}))(t)
	f.put("web", web)
	status := must(f.Client.Status(f.ctx))(t)
	same(t, status.Brake.OnResume, []v1.Held{{Job: "web", Launch: 2}})
	same(t, each(status.Attention, func(a v1.Attention) v1.AttentionKind { return a.Kind }), []v1.AttentionKind{v1.BrakeHeld, v1.BelowBudget})

	must(f.Resume(f.ctx, v1.Note{}))(t)
	f.pass(time.Second, &protocol.Update{Task: "unheard-of", Agent: "S1", Phase: protocol.Running})
	f.send("read", "GET /v1/status", "").is(200, `"leader":"a"`, `-berth"`, `{"id":"a","url":"http://a","pid":1,"version":"1","leader":true`,
		`"problems":[]`, `"attention":[{"kind":"strays"`, `"used":{"cpus":2,"mem":128`, `"strays":[{"task":"unheard-of","agent":"S1"}]`).lacks("brake")
}

func TestWithoutEtcdReadsAreUnavailableButStatusAndMetricsAnswer(t *testing.T) {
	f := start(t)
	f.put("web", web)
	var backup bytes.Buffer
	f.check(f.Client.Ready(f.ctx))
	f.check(f.Client.Backup(f.ctx, &backup))
	same(t, backup.String(), "the store")

	f.with(func() {
		f.noEtcd, f.stored = true, f.stored.Snapshot()
		if f.stored.Load(state.Entry{Key: "nonsense", Value: []byte("?")}) == nil {
			t.Error("the record was decoded")
		}
	})
	f.send("read", "GET /v1/jobs", "").is(503, "no quorum")
	f.send("", "GET /readyz", "").is(503)
	f.send("", "GET /healthz", "").is(200)
	f.send("read", "GET /v1/status", "").is(200, "may be out of date", `"running":2`, `"damaged":[{"key":"nonsense"`)
	f.send("read", "GET /metrics", "").is(200, "berth_ready 0", "berth_damaged_records 1")
	if f.Client.Backup(f.ctx, &backup) == nil {
		t.Error("a backup that failed halfway passed for a whole")
	}
}

func TestResignAndCrashNameBothLeaders(t *testing.T) {
	f := start(t)
	same(t, fmt.Sprint(must(f.Resign(f.ctx))(t), must(f.Crash(f.ctx))(t)), "{a b} {b a}")
}

func TestAnOptionalBodyMayBeNull(t *testing.T) {
	f := start(t)
	f.put("web", web)
	f.send("admin", "POST /v1/racks/r1/freeze", "null").is(200, "frozen")
	f.send("admin", "POST /v1/jobs/web/scale", "null").is(400)
	f.send("admin", "DELETE /v1/jobs/web", "null").is(200)
}
