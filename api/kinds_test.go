package api

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const (
	shipper = `{kind: system, command: ship, resources: {cpus: 0.1, mem: 32}, ports: 1, deploy: {min_healthy: 0s}, drain_delay: 0s}`
	trial   = `{instances: 3, command: serve, secrets: {A: team-key}, env: {V: one}, resources: {cpus: 0.1, mem: 32}, deploy: {canary: 1, min_healthy: 0s}}`
	proxied = `{command: serve, resources: {cpus: 1, mem: 64}, ports: [http], deploy: {min_healthy: 0s},
  sidecars: [{name: proxy, command: relay, secrets: {KEY: proxy-key}, resources: {cpus: 0.1, mem: 32}, ports: [admin]}]}`
)

func TestASystemJobCountsOnlyItsHostsInService(t *testing.T) {
	f := start(t)
	f.put("shipper", shipper)
	f.send("read", "GET /v1/jobs?kind=system", "").is(200, `"instances":4`)
	f.send("deploy", "POST /v1/jobs/shipper/scale", `{"instances": 1}`).is(409, "system job")
	f.send("operate", "POST /v1/racks/r1/freeze", "").is(200)
	f.pass(10 * time.Minute)
	j := must(f.Job(f.ctx, "shipper"))(t)
	same(t, []any{j.Instances, j.Counts.Healthy, j.InstanceCounts().Healthy, j.BelowBudget}, []any{2, 4, 2, false})
	f.needsAfter(0)
	same(t, len(must(f.Endpoints(f.ctx, "shipper"))(t).Items), 4)
	f.send("read", "GET /metrics", "").is(200, `berth_job_instances_wanted{berth_job="shipper",kind="system"} 2`, `berth_job_instances_healthy{berth_job="shipper",kind="system"} 2`).
		lacks("berth_job_last_success")

	// The tasks on frozen hosts make up for none that fail on the others.
	f.send("operate", "POST /v1/pause", "").is(200)
	for _, task := range f.tasks(v1.TaskQuery{Rack: "r2", Live: true}) {
		f.end(task, protocol.Failed)
	}
	f.send("read", "GET /v1/jobs?below_budget=true", "").is(200, "shipper")
	f.send("read", "GET /v1/status", "").is(200, "0 of 2 instances are healthy")

	f.put("nowhere", strings.Replace(shipper, "ports: 1", "placement: {rules: [{attribute: host, like: none}]}", 1))
	f.send("read", "GET /v1/jobs/nowhere", "").is(200, "RULE_NOT_MATCHING")
	f.send("read", "GET /v1/status", "").is(200, `"kind":"waiting","job":"nowhere"`)
}

func (f *fixture) versionsServing(job string) (versions []int) {
	f.t.Helper()
	return each(must(f.Endpoints(f.ctx, job))(f.t).Items, func(e v1.Endpoint) int { return e.Version })
}

func TestACanaryWaitsQuietlyUntilItIsPromotedOrAborted(t *testing.T) {
	f := start(t)
	f.put("web", trial)
	f.send("deploy", "POST /v1/jobs/web/promote", "").is(409, "has no canary")
	f.send("deploy", "POST /v1/jobs/web/abort", "").is(409, "no unfinished deploy")
	f.put("web", strings.Replace(trial, "one", "two", 1))
	f.pass(time.Hour)
	j := must(f.Job(f.ctx, "web"))(t)
	same(t, []any{j.Deploy.State, j.Deploy.Canaries, j.Deploy.PromoteAt, j.Deploy.Deadline, j.Waiting[0].Reason, j.BelowBudget, f.versionsServing("web")},
		[]any{v1.DeployCanary, 1, time.Time{}, time.Time{}, "CANARY", false, []int{2, 1, 1}})
	f.needsAfter(0)
	f.send("read", "GET /metrics", "").is(200, "berth_deploys_canary 1")
	f.send("deploy", "POST /v1/jobs/web/promote?dry_run=true", "").is(200, `"start":2,"stop":2`)
	f.send("deploy", "POST /v1/jobs/web/abort?dry_run=true", "").is(200, `"start":1,"stop":1`, `"old":"two","new":"one"`)
	f.send("deploy", "POST /v1/jobs/web/promote", "", "If-Match", `"old"`).is(412)

	for range 2 {
		f.send("deploy", "POST /v1/jobs/web/abort", `{"reason": "slow"}`, v1.IdempotencyHeader, "k").is(200, `"changed":true`, `"aborted":true`)
	}
	f.send("read", "GET /v1/status", "").is(200).lacks("deploy_failed")
	f.pass(time.Minute)
	f.send("read", "GET /v1/jobs/web", "").is(200, `"state":"rolled_back"`)

	f.put("web", strings.NewReplacer("one", "three", "canary: 1", "canary: 1, promote_after: 1h").Replace(trial))
	d := must(f.Job(f.ctx, "web"))(t).Deploy
	same(t, d.PromoteAt.Sub(d.StartedAt).Round(time.Minute), time.Hour)
	must(f.JobAction(f.ctx, "web", v1.Promote, v1.Note{}))(t)
	f.pass(time.Minute)
	same(t, f.versionsServing("web"), []int{4, 4, 4})
}

func TestWhatAnAbortBringsBackMustBeAllowed(t *testing.T) {
	f := start(t)
	f.put("team-web", strings.Replace(trial, "team-key", "root-key", 1))
	f.put("team-web", trial)
	f.send("team", "POST /v1/jobs/team-web/abort", "").is(403, "root-key")
	f.send("team", "POST /v1/jobs/team-web/abort?dry_run=true", "").is(403, "root-key")
	f.send("team", "POST /v1/jobs/team-web/promote", "").is(200)
}

func TestASidecarHasItsOwnStateLogAndPorts(t *testing.T) {
	f := start(t, func(c *service.Config) { c.CheckSecret = func(name string) error { return errNoSecret(name) } })
	f.send("deploy", "PUT /v1/jobs/web?dry_run=true", proxied).is(200, `"missing_secrets":[{"name":"proxy-key"`)
	f.put("web", proxied)
	task := f.tasks(v1.TaskQuery{})[0]
	same(t, task.Members, []v1.Member{{State: v1.TaskRunning, Ports: task.Ports[:1]}, {Name: "proxy", State: v1.TaskRunning, Ports: task.Ports[1:]}})
	same(t, must(f.Endpoints(f.ctx, "web"))(t).Items[0].NamedPorts, map[string]uint16{"http": task.Ports[0], "admin": task.Ports[1]})

	path, sidecar := "GET /v1/tasks/"+task.ID, task.ID+"~proxy"
	f.with(func() { f.output[task.ID+"stdout"], f.output[sidecar+"stdout"] = "from main", "from proxy" })
	f.send("read", path+"/logs", "").is(200, "from main")
	f.send("read", path+"/logs?sidecar=proxy", "").is(200, "from proxy")
	f.send("read", path+"~proxy/logs", "").is(200, "from proxy")
	f.send("read", path+"/logs?sidecar=../x", "").is(404, "only proxy")
	f.send("read", path+"~proxy/logs?sidecar=other", "").is(400)
	same(t, []string{must(f.Task(f.ctx, sidecar))(t).ID, f.tasks(v1.TaskQuery{Prefix: sidecar})[0].ID}, []string{task.ID, task.ID})

	f.end(v1.Task{ID: sidecar, Agent: task.Agent}, protocol.Failed)
	failure := must(f.Job(f.ctx, "web"))(t).LastFailure
	same(t, []string{failure.Task, failure.Sidecar}, []string{task.ID, "proxy"})

	next := f.tasks(v1.TaskQuery{Live: true})[0]
	f.end(next, protocol.Failed)
	same(t, must(f.Task(f.ctx, next.ID))(t).SidecarAtFault, "")
	f.pass(5 * time.Second)
	last := f.tasks(v1.TaskQuery{Live: true})[0]
	f.send("deploy", "POST /v1/tasks/"+last.ID+"~proxy/kill", "").is(200, `"changed":true`)
}

type errNoSecret string

func (e errNoSecret) Error() string { return "there is no secret " + string(e) }
