package api

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

func TestAJobIsCreatedFromYAMLAndTheSameSpecAsJSONChangesNothing(t *testing.T) {
	f := start(t)
	f.send("deploy", "PUT /v1/jobs/web", web).is(201, `"created":true`, `"changed":true`)
	f.pass(time.Second)
	f.send("read", "GET /v1/jobs/web", "").is(200, `"name":"web","kind":"service","state":"running"`, `"waiting":[]`,
		`"pending":0,"launching":0,"running":2,"healthy":2`, `"finished":0,"failed":0`)
	again := must(f.PutJob(f.ctx, must(f.Job(f.ctx, "web"))(t).Spec, client.PutOptions{}))(t)
	same(t, []any{again.Changed, again.Version}, []any{false, 1})
	same(t, len(f.asked), 0)

	same(t, must(f.DeleteJob(f.ctx, "web", v1.Note{Reason: "tidy"}))(t).Changed, true)
	f.send("read", "GET /v1/jobs/web", "").is(404, "no job named")
	f.send("read", "GET /v1/tasks?job=web", "").is(200, `{"items":[],"next":""}`)
	f.send("read", "GET /v1/event-log?type=job.delete", "").is(200, `"actor":"admin","reason":"tidy"`)
}

func TestIfMatchGuardsEveryWriteToAJob(t *testing.T) {
	f := start(t)
	f.send("admin", "PUT /v1/jobs/web", web, "If-Match", "*").is(412)
	stale := f.send("admin", "PUT /v1/jobs/web", web).header.Get("ETag")
	fresh := f.send("admin", "POST /v1/jobs/web/scale", `{"instances": 3}`, "If-Match", stale).is(200).header.Get("ETag")
	same(t, f.send("admin", "GET /v1/jobs/web", "").header.Get("ETag"), fresh)
	for line, body := range map[string]string{"PUT /v1/jobs/web": web, "PUT /v1/jobs/web?dry_run=true": web, "DELETE /v1/jobs/web": "", "POST /v1/jobs/web/stop": ""} {
		f.send("admin", line, body, "If-Match", stale).is(412)
		f.send("admin", line, body, "If-Match", `""`).is(400, "If-Match")
	}
	f.send("admin", "PUT /v1/jobs/web", web, "If-Match", "W/"+fresh).is(200, `"changed":true`)
}

func TestAnIdempotencyKeyHoldsForOneTokenAndOneRequest(t *testing.T) {
	f := start(t)
	f.put("a", once)
	f.put("b", once)
	for _, step := range []struct {
		token, job, key string
		run             int
	}{{"admin", "a", "k", 2}, {"admin", "a", "k", 2}, {"deploy", "a", "k", 3}, {"admin", "b", "k", 2}, {"admin", "a", "", 4}, {"admin", "a", "", 5}} {
		f.send(step.token, "POST /v1/jobs/"+step.job+"/trigger", "", v1.IdempotencyHeader, step.key).is(200, fmt.Sprintf(`"started_run":%d`, step.run))
	}
	f.send("read", "GET /v1/jobs/b/runs/2", "").is(200)

	f.put("web", web)
	f.put("web", strings.Replace(web, "serve", "serve-2", 1))
	for range 2 {
		f.send("admin", "POST /v1/jobs/web/rollback", "", v1.IdempotencyHeader, "k").is(200, `"version":3`, `"command":"serve"`)
	}
	for range 2 {
		f.send("admin", "DELETE /v1/jobs/web", "", v1.IdempotencyHeader, "k").is(200)
	}
}

func TestADryRunShowsTheDiffAndTheFitAndStoresNothing(t *testing.T) {
	f := start(t)
	f.put("web", web)
	before, _ := f.Watch()
	spec := must(job.ParseOne([]byte(strings.NewReplacer("instances: 2,", "", "mem: 64", "mem: 1TiB").Replace(web)), "web"))(t)
	got := must(f.PutJob(f.ctx, spec, client.PutOptions{DryRun: true}))(t)
	same(t, got.Preview.Diff, []v1.Change{{Path: "resources.mem", Old: "64MiB", New: "1024GiB"}})
	same(t, []any{got.Changed, got.Preview.Fits, got.Preview.Unfit[0].Reason}, []any{true, false, "INSUFFICIENT_MEM"})
	f.send("deploy", "PUT /v1/jobs/new?dry_run=true", web).is(200, `"created":true`, `"start":2`, `"fits":true`)
	if after, _ := f.Watch(); after != before {
		t.Error("something was stored")
	}
}

func TestOnlyJobsThatMayWaitAreAskedAboutAndASilentLeaderFailsNoRead(t *testing.T) {
	f := start(t)
	f.put("web", web)
	f.put("huge", huge)
	jobs := must(f.Jobs(f.ctx, v1.JobQuery{}))(t).Items
	same(t, []any{jobs[0].State, jobs[0].Waiting[0].Reason, jobs[0].BelowBudget, jobs[1].BelowBudget}, []any{v1.JobPending, "INSUFFICIENT_MEM", true, false})
	same(t, f.asked[0].Waiting, []string{"huge"})

	f.with(func() { f.noLeader = true })
	f.send("read", "GET /v1/jobs/huge", "").is(200, `"waiting":[],"waiting_unknown":true`)
	f.send("read", "GET /v1/status", "").is(200, "leader did not answer")
}

func TestADeployShowsItsProgressAndTheHistoryItsDiffs(t *testing.T) {
	f := start(t)
	f.put("web", web)
	f.put("web", strings.NewReplacer("serve", "serve-2", "min_healthy: 0s", "min_healthy: 1m").Replace(web))
	d := must(f.JobBrief(f.ctx, "web"))(t).Deploy
	same(t, []any{d.State, d.From, d.To, d.Updated, d.Outdated}, []any{v1.Deploying, 1, 2, 1, 2})
	f.send("read", "GET /v1/jobs/web?brief=true", "").is(200, `"reason":"BUDGET"`).lacks(`"spec"`)
	f.pass(5 * time.Minute)
	same(t, must(f.Job(f.ctx, "web"))(t).Deploy.State, v1.Deployed)

	must(f.RollbackJob(f.ctx, "web", v1.RollbackRequest{Version: 1}))(t)
	page := must(f.Versions(f.ctx, "web", v1.Page{Limit: 2}))(t)
	same(t, each(page.Items, func(v v1.Version) string { return fmt.Sprint(v.Number, v.Current, v.Diff[0]) }),
		[]string{"3 true {command serve-2 serve}", "2 false {command serve serve-2}"})
	same(t, must(f.Versions(f.ctx, "web", v1.Page{After: page.Next}))(t).Items[0].Number, 1)
	same(t, must(f.Version(f.ctx, "web", 2))(t).Spec.Command, "serve-2")

	same(t, must(f.ScaleJob(f.ctx, "web", v1.ScaleRequest{Instances: 0}))(t).Instances, 0)
	same(t, must(f.JobAction(f.ctx, "web", v1.Stop, v1.Note{}))(t).State, v1.JobStopped)
}

func TestARunShowsItsStepsAndItsShareOfLocalTasks(t *testing.T) {
	f := start(t)
	f.put("report", `{kind: workflow, resources: {cpus: 1, mem: 64}, placement: {patience: 0s}, steps: [
  {name: count, command: x, inputs: [{value: a, prefer_hosts: [agent-3]}, {value: b, prefer_hosts: [nowhere]}]},
  {name: merge, command: x, needs: [count]}]}`)
	for _, task := range f.tasks(v1.TaskQuery{Job: "report", Run: 1, Step: "count"}) {
		f.end(task, protocol.Finished)
	}
	f.end(f.tasks(v1.TaskQuery{Job: "report", Step: "merge"})[0], protocol.Failed)
	run := must(f.Runs(f.ctx, "report", v1.Page{}))(t).Items[0]
	same(t, each(run.Steps, func(s v1.RunStep) string { return fmt.Sprint(s.Name, " ", s.State, s.Needs, s.Instances) }),
		[]string{"count finished[] 2", "merge failed[count] 1"})
	same(t, run.Locality, &v1.Locality{Local: 1, Placed: 2, Share: 0.5})
	f.send("read", "GET /v1/jobs?kind=workflow&state=failed", "").is(200, `"instances":3`, `"share":0.5`)

	same(t, must(f.RetryJob(f.ctx, "report", v1.RetryRequest{}))(t).StartedRun, 1)
	same(t, must(f.Run(f.ctx, "report", 1))(t).State, v1.RunRunning)
}

func TestBadRequestsNameTheirCauseAndChangeNothing(t *testing.T) {
	f := start(t)
	f.put("web", web)
	before, _ := f.Watch()
	for _, c := range []struct {
		line, body string
		status     int
		cause      string
	}{
		{"PUT /v1/jobs/a", "", 400, "text is empty"},
		{"PUT /v1/jobs/a", "command: x\nresourses: {}", 400, "line 2"},
		{"PUT /v1/jobs/a", `{"name": "b", "command": "x"}`, 400, "differs"},
		{"PUT /v1/jobs/a", strings.Repeat(" ", job.MaxBytes+1), 413, "too large"},
		{"PUT /v1/jobs/a?dryrun=true", web, 400, "query.dryrun: unknown"},
		{"PUT /v1/jobs/a?dry_run", web, 400, "needs a value"},
		{"PUT /v1/jobs/a?dry_run=yes", web, 400, "query.dry_run"},
		{"PUT /v1/jobs/a?x=1;dry_run=true", web, 400, "malformed"},
		{"DELETE /v1/jobs/web?dry_run=true", "", 400, "query.dry_run: unknown"},
		{"POST /v1/jobs/web/scale", "{}", 400, "instances"},
		{"POST /v1/jobs/web/scale", `{"instances": -1}`, 400, "instances: -1"},
		{"POST /v1/jobs/web/scale", `{"instances": 4294967297}`, 400, "body.instances"},
		{"POST /v1/jobs/web/stop", `{"force": true}`, 400, "body.force"},
		{"POST /v1/jobs/web/stop", `{`, 400, "JSON"},
		{"POST /v1/jobs/web/rollback", "", 409, "no earlier version"},
		{"POST /v1/jobs/web/rollback", `{"version": 7}`, 404, "no version 7"},
		{"POST /v1/racks/r1/freeze?dry_run=true", "", 400, "for decommission"},
		{"POST /v1/racks/r1/decommission", `{"deadline": "soon"}`, 400, "deadline"},
		{"POST /v1/racks/r1/decommission", `{"on_deadline": "kill"}`, 400, "needs a deadline"},
		{"POST /v1/racks/r1/decommission", `{"deadline": "1h", "on_deadline": "maybe"}`, 400, "fail, kill"},
		{"POST /v1/machines/freeze", "{}", 400, "at least one"},
		{"POST /v1/tasks/x/kill", "", 404, "not a Berth task ID"},
		{"GET /v1/tasks?state=busy", "", 400, "busy"},
		{"GET /v1/tasks?state=running&state=failed", "", 400, "2 times"},
		{"GET /v1/tasks?after=x", "", 400, "not a cursor"},
		{"GET /v1/tasks?run=1", "", 400, "give job"},
		{"GET /v1/agents?after=x", "", 400, "not a cursor"},
		{"GET /v1/jobs?limit=10001", "", 400, "10000"},
		{"GET /v1/jobs/web/runs/1", "", 404, "no run 1"},
		{"GET /v1/events?after=x", "", 400, "not a cursor"},
		{"GET /v1/endpoints?wait=1s", "", 400, "needs tag"},
		{"GET /v1/endpoints?tag=x&wait=1h", "", 400, "limit"},
		{"GET /v1/pause", "", 405, "takes POST"},
		{"POST /v1/racks/r1/explode", "", 404, "no route"},
	} {
		f.send("admin", c.line, c.body).is(c.status, c.cause)
	}
	if after, _ := f.Watch(); after != before {
		t.Error("something was stored")
	}
}

func TestTheOpenAPIDocumentDescribesSpecsAsTheyAreWrittenAndReturned(t *testing.T) {
	f := start(t)
	schema := f.operations()["PUT /v1/jobs/{name}"].RequestBody.Content["application/json"].Schema
	short := `{"name": "short", "kind": "batch", "command": "x", "resources": {"cpus": 0.5, "mem": 64, "disk": "1GiB"}, "ports": 2, "fetch": ["https://a.test/b"],
  "inputs": ["a", {"value": "b"}], "schedule": "@daily", "catch_up": "2h", "placement": {"patience": "forever"}}`
	same(t, f.violations(schema, short), nil)
	f.send("admin", "PUT /v1/jobs/short", short).is(201, "next_run")
	same(t, len(f.violations(schema, `{"name": "a", "kind": "cron", "comand": "x", "kill_grace": [10]}`)), 3)
	for _, ports := range []string{`{"count": 3}`, `["http", 8080, "53/udp", {"name": "admin"}]`, `8080`} {
		brief := `{"name": "brief", "command": "x", "resources": {"cpus": "500m", "mem": 64}, "kill_grace": 10, "ports": ` + ports + `}`
		same(t, f.violations(schema, brief), nil)
		f.send("admin", "PUT /v1/jobs/brief?dry_run=true", brief).is(200)
	}

	files := must(filepath.Glob("../examples/*.y*ml"))(t)
	for _, file := range files {
		for _, spec := range must(job.Parse(must(os.ReadFile(file))(t)))(t) {
			same(t, f.violations(schema, string(must(json.Marshal(spec))(t))), nil)
		}
	}
	if len(files) == 0 {
		t.Error("no example was checked")
	}
	if document := must(f.OpenAPI(f.ctx))(t); strings.Contains(string(document), "://") {
		t.Error("the document refers to another site")
	}
}
