package api

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const everywhere = `{instances: 4, command: x, resources: {cpus: 3, mem: 64}, deploy: {min_healthy: 0s}}`

func TestUseAndRoomCountTheSameAgents(t *testing.T) {
	f := start(t)
	f.put("web", everywhere)
	f.lose("S1")
	rack := must(f.Rack(f.ctx, "r1"))(t)
	same(t, []float64{rack.Used.CPUs, rack.Total.CPUs}, []float64{3, 4})
	must(f.RackAction(f.ctx, "r2", v1.Decommission, v1.MachineOptions{}))(t)
	status := must(f.Client.Status(f.ctx))(t)
	same(t, []float64{status.Used.CPUs, status.Total.CPUs}, []float64{9, 10})
}

func TestADrainTellsMovesFromKillsAndNamesWhoSetTheDeadline(t *testing.T) {
	f := start(t)
	must(f.RackAction(f.ctx, "r2", v1.Freeze, v1.MachineOptions{}))(t)
	f.put("web", web)
	f.put("pinned", strings.Replace(inR1, "instances: 2", "instances: 3", 1))
	f.put("once", once)
	must(f.RackAction(f.ctx, "r2", v1.Activate, v1.MachineOptions{}))(t)
	must(f.RackAction(f.ctx, "r1", v1.Decommission, v1.MachineOptions{}))(t)
	f.endRun("once", protocol.Finished)
	f.send("operate", "POST /v1/racks/r1/decommission", `{"deadline": "1m", "on_deadline": "kill"}`).is(200, `"actor":"admin"`, `"deadline_actor":"operate"`)
	f.pass(2 * time.Minute)
	same(t, wording.Drain(must(f.Rack(f.ctx, "r1"))(t).Drain), "2 moved, 3 killed at the deadline, 1 ended, 0 remaining")
	events := must(f.Events(f.ctx, v1.EventQuery{Type: "rack", Tail: 3}))(t).Items
	same(t, each(events[:2], func(e v1.Event) string { return e.Actor + ": " + e.Message }), []string{
		"operate: rack r1 has a deadline of 1m, and what is left then is killed",
		"operate: rack r1 has 3 tasks left at its deadline: what is left is killed",
	})
}

func TestARunKeepsItsCountWhenTheJobsIsChanged(t *testing.T) {
	f := start(t)
	f.put("nightly", nightly)
	f.trigger("nightly")
	for _, task := range f.tasks(v1.TaskQuery{})[:3] {
		f.end(task, protocol.Finished)
	}
	f.put("nightly", strings.Replace(nightly, "instances: 4", "instances: 2", 1))
	done, expected := wording.Progress(must(f.Job(f.ctx, "nightly"))(t))
	same(t, []int{done, expected}, []int{3, 4})
}

func TestStatesSayWhatThingsAre(t *testing.T) {
	f := start(t)
	f.put("web", strings.Replace(web, "{", "{health: {tcp: true}, ", 1))
	task := f.tasks(v1.TaskQuery{})[0]
	f.pass(time.Second, &protocol.Update{Task: task.ID, Agent: task.Agent, Phase: protocol.Running, Health: state.Healthy})
	same(t, must(f.Task(f.ctx, task.ID))(t).Health, "healthy")
	f.send("admin", "POST /v1/jobs/web/scale", `{"instances": 0}`).is(200, `"state":"suspended"`)
	f.pass(time.Second)
	f.send("read", "GET /v1/tasks/"+task.ID, "").is(200, `"state":"killed"`).lacks(`"health":`)

	f.put("flow", `{kind: workflow, resources: {cpus: 0.1, mem: 32}, steps: [{name: a, command: x}, {name: b, command: x}, {name: c, needs: [a], command: x}]}`)
	f.end(f.tasks(v1.TaskQuery{Job: "flow", Step: "b"})[0], protocol.Failed)
	must(f.JobAction(f.ctx, "flow", v1.Stop, v1.Note{}))(t)
	f.pass(time.Second)
	same(t, each(must(f.Run(f.ctx, "flow", 1))(t).Steps, func(s v1.RunStep) v1.JobState { return s.State }), []v1.JobState{v1.JobStopped, v1.JobFailed, v1.JobStopped})

	f.with(func() { f.agents[0].Deactivated = true })
	f.pass(time.Minute)
	f.send("read", "GET /v1/agents?state=deactivated", "").is(200, `"id":"S1"`).lacks("S2")
}

func TestAnActionThatChangesNothingSaysWhy(t *testing.T) {
	f := start(t)
	f.put("web", strings.Replace(web, "{", "{placement: {rack_sensitive: true}, ", 1))
	f.put("once", once)
	ended := f.tasks(v1.TaskQuery{Job: "once"})[0]
	f.end(ended, protocol.Finished)
	must(f.RackAction(f.ctx, "r2", v1.Freeze, v1.MachineOptions{}))(t)
	for _, c := range [][3]string{
		{"jobs/web/rollback", `{"version": 1}`, "has the spec that the job has now"},
		{"jobs/web/scale", `{"instances": 2}`, "has 2 instances already"},
		{"jobs/web/scale", `{"instances": 0, "relative": true}`, "has 2 instances already"},
		{"jobs/web/rebalance", "", "evenly spread"},
		{"jobs/once/start", "", "berth job trigger once"},
		{"tasks/" + ended.ID + "/kill", "", "has ended already, as finished"},
		{"agents/agent-3/activate", "", "under the freeze of rack r2 by admin"},
		{"agents/agent-1/activate", "", "neither frozen nor decommissioned"},
		{"racks/r2/freeze", "", "frozen already"},
		{"resume", "", "not paused"},
	} {
		f.send("admin", "POST /v1/"+c[0], c[1]).is(200, `"changed":false`, c[2])
	}
	f.send("admin", "POST /v1/jobs/once/stop", "").is(200, `"changed":true`)
	f.send("admin", "POST /v1/jobs/once/start", "").is(200, `"changed":true`, "nothing starts, because run 1 has finished")
}

func TestAnActionSaysWhatElseItDoes(t *testing.T) {
	f := start(t)
	f.put("once", once)
	f.put("once", strings.Replace(once, "work", "other", 1))
	for _, query := range []string{"?dry_run=true", ""} {
		f.send("admin", "POST /v1/jobs/once/rollback"+query, "").is(200, "run 2 is stopped and its tasks are killed, and run 3 starts")
	}

	f.put("web", web)
	f.send("admin", "POST /v1/jobs/web/scale", `{"instances": 3, "relative": true}`).is(200, `"instances":5`)
	f.send("admin", "POST /v1/jobs/web/scale", `{"instances": -6, "relative": true}`).is(400, "web has 5")
	f.send("admin", "POST /v1/jobs/web/scale", `{"instances": -1}`).is(400)
	f.send("admin", "PUT /v1/jobs/web", web).is(200, "had been scaled to 5, and the file sets its count to 2")
	f.send("admin", "PUT /v1/jobs/web", strings.Replace(web, "instances: 2", "instances: 3", 1)).is(200).lacks("had been scaled")
}

func TestAFreezeThatIsOutOfDateIsRefusedAndAFreshOneSaysWhatItCancels(t *testing.T) {
	f := start(t)
	f.put("pinned", inR1)
	host := f.tasks(v1.TaskQuery{})[0].Host
	rack, agent := must(f.Rack(f.ctx, "r1"))(t), must(f.Agent(f.ctx, host))(t)
	f.send("operate", "POST /v1/racks/r1/decommission", "").is(200)
	f.send("admin", "POST /v1/racks/r1/freeze", `{"if_match": "`+rack.Tag+`"}`).is(412, "decommission of rack r1 by operate")
	f.send("admin", "POST /v1/agents/"+host+"/freeze", `{"if_match": "`+agent.Tag+`"}`).is(412)
	f.send("admin", "POST /v1/agents/"+host+"/freeze", "").is(200, "still move")
	rack = must(f.Rack(f.ctx, "r1"))(t)
	f.pass(time.Minute)
	f.send("admin", "POST /v1/racks/r1/freeze", `{"if_match": "`+rack.Tag+`"}`).is(200, "cancels its decommission by operate")
}

func TestAHostThatReturnsUnderANewIDHasOneRow(t *testing.T) {
	f := start(t)
	again := f.agents[0]
	again.ID = "S5"
	f.lose("S1")
	f.with(func() { f.agents = append(f.agents, again) })
	f.pass(time.Minute)
	f.send("read", "GET /v1/agents", "").is(200, `"id":"S5"`).lacks(`"id":"S1"`)
	same(t, must(f.Client.Status(f.ctx))(t).Agents, v1.MachineCounts{Total: 4, Active: 4})
	f.needs()
	f.send("operate", "POST /v1/agents/S1/forget", "").is(200, `"changed":true`)
	f.send("read", "GET /v1/agents/S1", "").is(404)
	f.send("read", "GET /v1/agents/agent-1", "").is(200, `"id":"S5"`)
}
