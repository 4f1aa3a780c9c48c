package api

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// rights gives the least role of each route, and what a token with a prefix gets, whatever its role:
// "own" for its own jobs only, "part" for the part that concerns it, "never".
func rights() map[string][2]string {
	table := map[string][2]string{
		"GET /healthz": {"", "part"}, "GET /readyz": {"", "part"},
		"GET /metrics": {"read", "never"}, "GET /v1/backup": {"admin", "never"},
		"POST /v1/replicas/{id}/forget": {"operate", "never"},
		"POST /v1/leader/resign":        {"admin", "never"}, "POST /v1/leader/crash": {"admin", "never"},
		"POST /v1/pause": {"operate", "never"}, "POST /v1/resume": {"operate", "never"},
		"PUT /v1/jobs/{name}": {"deploy", "own"}, "DELETE /v1/jobs/{name}": {"deploy", "own"}, "POST /v1/tasks/{id}/kill": {"deploy", "own"},
		"POST /v1/volumes/destroy": {"deploy", "own"},
		"GET /openapi.json":        {"read", "part"},
	}
	for _, path := range strings.Fields("status identity jobs tasks volumes agents agents/{name} slaves slaves/{name} racks racks/{name} events event-log endpoints prometheus/targets") {
		table["GET /v1/"+path] = [2]string{"read", "part"}
	}
	for _, path := range strings.Fields("jobs/{name} jobs/{name}/versions jobs/{name}/versions/{number} jobs/{name}/runs jobs/{name}/runs/{number} tasks/{id} tasks/{id}/logs tasks/{id}/usage volumes/{id}") {
		table["GET /v1/"+path] = [2]string{"read", "own"}
	}
	for _, verb := range strings.Fields("scale restart rebalance rollback promote abort stop start trigger retry") {
		table["POST /v1/jobs/{name}/"+verb] = [2]string{"deploy", "own"}
	}
	for _, verb := range strings.Fields("decommission freeze activate gone forget") {
		for _, path := range strings.Fields("agents/{name} slaves/{name} racks/{name} machines") {
			table["POST /v1/"+path+"/"+verb] = [2]string{"operate", "never"}
		}
	}
	return table
}

// example returns a well-formed request of a route, about a job and one of its tasks.
func example(pattern, name, task string) (line, body string) {
	volume := name + ".0.00000001.data"
	switch {
	case strings.Contains(pattern, "/volumes/"):
		task = volume
	case strings.Contains(pattern, "/racks/"):
		name = "r1"
	case !strings.Contains(pattern, "/jobs/"):
		name = "agent-1"
	}
	switch {
	case strings.HasPrefix(pattern, "PUT"):
		body = once
	case strings.HasSuffix(pattern, "/scale"):
		body = `{"instances": 1}`
	case strings.HasSuffix(pattern, "/destroy"):
		body = `{"volumes": ["` + volume + `"]}`
	case strings.Contains(pattern, "/machines/"):
		body = `{"racks": ["r1"]}`
	}
	return strings.NewReplacer("{name}", name, "{id}", task, "{number}", "1").Replace(pattern), body
}

func TestEveryRouteIsInTheTableOfRights(t *testing.T) {
	f, table := start(t), rights()
	for pattern := range f.operations() {
		if _, listed := table[pattern]; !listed {
			t.Errorf("%s is missing from the table", pattern)
		}
	}
	same(t, len(table), len(f.operations()))
}

func TestEveryRouteAdmitsExactlyTheRolesThatItShould(t *testing.T) {
	roles := []string{"", "read", "deploy", "operate", "admin"}
	for pattern, right := range rights() {
		t.Run(pattern, func(t *testing.T) {
			f := start(t)
			f.put("other", once)
			f.put("team-job", once)
			line, body := example(pattern, "other", f.tasks(v1.TaskQuery{Job: "other"})[0].ID)
			ownLine, ownBody := example(pattern, "team-job", f.tasks(v1.TaskQuery{Job: "team-job"})[0].ID)
			admitted := func(o outcome) {
				t.Helper()
				if o.status >= 300 && o.status != 409 && !strings.Contains(o.body, "there is no job") && !strings.Contains(o.body, "there is no volume") {
					t.Errorf("%s: %d %s", o.line, o.status, o.body)
				}
			}

			before, _ := f.Watch()
			least := slices.Index(roles, right[0])
			for i, token := range roles[:least] {
				f.send(token, line, body).is(map[bool]int{true: 401, false: 403}[i == 0])
			}
			if least > 0 {
				same(t, f.send("unknown", line, body).is(401).header.Get("WWW-Authenticate"), `Bearer realm="berth"`)
			}
			if right[1] != "part" {
				f.send("team", line, body).is(403, "prefix")
			}
			if after, _ := f.Watch(); after != before || f.term != 0 {
				t.Error("a refused request changed something")
			}

			if right[1] != "never" {
				admitted(f.send("team", ownLine, ownBody).lacks(`"other`))
			}
			for _, token := range roles[least:] {
				admitted(f.send(token, line, body))
			}
		})
	}
}

func TestAPrefixHidesOtherJobsFromEveryList(t *testing.T) {
	f := start(t)
	for _, name := range []string{"alien", "team-web", "zalien"} {
		f.put(name, strings.Replace(web, "cpus: 1", "cpus: 0.5", 1))
		f.put(name+"-huge", huge)
	}
	f.send("admin", "POST /v1/pause", "").is(200)
	f.send("admin", "POST /v1/machines/decommission", `{"racks": ["r1", "r2"]}`).is(200)
	f.pass(2 * time.Second)
	for _, path := range strings.Fields("jobs jobs?after=a tasks tasks?prefix=a tasks?host=agent-1&live=true status event-log endpoints prometheus/targets racks") {
		f.send("admin", "GET /v1/"+path, "").is(200, "alien")
		f.send("team", "GET /v1/"+path, "").is(200).lacks("alien")
	}
	for _, path := range strings.Fields("jobs tasks status event-log endpoints prometheus/targets racks") {
		f.send("team", "GET /v1/"+path, "").is(200, "team-web")
	}
	for _, path := range strings.Fields("tasks? events? event-log? endpoints? endpoints?tag=x& prometheus/targets?") {
		f.send("team", "GET /v1/"+path+"job=alien", "").is(403)
	}
	status := must(f.as("team").Status(f.ctx))(t)
	same(t, []int{status.Jobs.Total, status.Tasks.Running}, []int{2, 2})
}

func TestAPrefixHidesOtherJobsFromReasonsPreviewsProblemsAndAgents(t *testing.T) {
	f := start(t)
	const whole = `{instances: 4, command: x, resources: {cpus: 3, mem: 64}, priority: 9}`
	f.put("alien", whole)
	f.put("alien-next", whole)
	f.pass(10 * time.Minute) // room is now held back for it
	f.put("team-web", web)
	f.pass(time.Second, &protocol.Update{Task: "team-", Agent: "S1", Phase: protocol.Running})
	f.with(func() {
		if f.stored = f.stored.Snapshot(); f.stored.Load(state.Entry{Key: "job/alien.1", Value: []byte("?")}) == nil {
			t.Error("the record was decoded")
		}
	})
	f.send("admin", "GET /v1/status", "").is(200, "job/alien.1")
	for line, body := range map[string]string{
		"GET /v1/status": "", "GET /v1/jobs/team-web": "", "PUT /v1/jobs/team-new?dry_run=true": whole,
		"POST /v1/jobs/team-web/restart?dry_run=true": "", "POST /v1/jobs/team-web/scale?dry_run=true": `{"instances": 99}`,
	} {
		f.send("team", line, body).is(200).lacks("alien")
	}
	f.send("team", "GET /v1/status", "").is(200, `"strays_total":0`)
	own := len(f.tasks(v1.TaskQuery{Job: "team-web", State: v1.TaskRunning}))
	onAgents, onRacks := 0, 0
	for _, agent := range must(f.as("team").Agents(f.ctx, v1.AgentQuery{}))(t).Items {
		onAgents += agent.Tasks
	}
	for _, rack := range must(f.as("team").Racks(f.ctx, v1.RackQuery{}))(t).Items {
		onRacks += rack.Tasks
	}
	same(t, []int{onAgents, onRacks}, []int{own, own})
}

func TestNoRouteShowsAReaderAnEnvValue(t *testing.T) {
	f := start(t)
	for _, value := range []string{"hush-1", "hush-2"} {
		f.put("job", `{kind: batch, instances: 2, command: x, env: {A: `+value+`}, resources: {cpus: 1, mem: 64}}`)
		f.put("web", strings.Replace(web, "hush-1", value, 1))
	}
	task := f.tasks(v1.TaskQuery{Job: "job", Live: true})[0]
	f.end(task, protocol.Failed)
	for pattern := range f.operations() {
		for _, name := range []string{"job", "web"} {
			line, body := example(pattern, name, task.ID)
			f.send("read", line, body).lacks("hush")
		}
	}
}

func TestAPrefixBoundsSecretsAlsoOnRollback(t *testing.T) {
	f := start(t)
	with := func(extra string) string { return `{command: x, resources: {cpus: 1, mem: 64}, ` + extra + `}` }
	for _, spec := range []string{
		with("secrets: {A: root-key}"),
		with("image: a, docker: {login: root-key}"),
		`{kind: workflow, resources: {cpus: 1, mem: 64}, steps: [{name: a, command: x, secrets: {A: root-key}}]}`,
	} {
		f.send("team", "PUT /v1/jobs/team-a", spec).is(403, "root-key")
		f.send("team", "PUT /v1/jobs/team-a?dry_run=true", spec).is(403, "root-key")
	}
	f.put("team-a", with("secrets: {A: root-key}"))
	f.send("team", "PUT /v1/jobs/team-a", with("secrets: {A: team-key}")).is(200)
	f.send("team", "POST /v1/jobs/team-a/rollback", "").is(403, "root-key")
	f.send("team", "POST /v1/jobs/team-a/rollback", `{"version": 1}`).is(403, "root-key")
	f.send("deploy", "POST /v1/jobs/team-a/rollback", "").is(200, "root-key")
}

func TestThePolicyBindsEvenAnAdminAndAlsoARollback(t *testing.T) {
	f := start(t)
	asRoot := `{command: x, user: root, resources: {cpus: 1, mem: 64}}`
	f.send("admin", "PUT /v1/jobs/a", asRoot).is(403, "root", "allowed users")

	lenient := *f
	lenient.server = New(service.New(f.memory, service.Config{Tokens: f.server.service.Tokens, Policy: job.Policy{Users: []string{"root"}}})).(*server)
	lenient.http = lenient.listen()
	lenient.put("a", asRoot)
	f.put("a", web)
	f.send("admin", "POST /v1/jobs/a/rollback", "").is(403, "allowed users")
}

func TestReadersSeeNoEnvValues(t *testing.T) {
	f := start(t)
	flow := `{kind: workflow, env: {A: hush-1}, resources: {cpus: 1, mem: 64}, steps: [{name: a, command: x, env: {B: hush-1}}]}`
	for name, spec := range map[string]string{"web": web, "flow": flow} {
		f.put(name, spec)
		f.put(name, strings.ReplaceAll(spec, "hush-1", "hush-2"))
		for _, path := range []string{"", "/" + name, "/" + name + "/versions", "/" + name + "/versions/1", "/" + name + "/versions/2"} {
			f.send("read", "GET /v1/jobs"+path, "").is(200).lacks("hush")
			f.send("deploy", "GET /v1/jobs"+path, "").is(200, "hush")
		}
	}
	f.send("read", "GET /v1/jobs/web", "").is(200, `"KEY":"(hidden)"`)
}

func TestAWithdrawnTokenLosesItsOpenStreams(t *testing.T) {
	f := start(t)
	f.put("web", web)
	streams := []io.Reader{
		f.open("read", "GET /v1/events", "").Body,
		f.open("read", "GET /v1/tasks/"+f.tasks(v1.TaskQuery{})[0].ID+"/logs?follow=true", "").Body,
	}
	f.check(os.WriteFile(f.tokenFile, []byte("tokens: []"), 0o600))
	f.check(f.server.service.Tokens.Reload())
	for _, stream := range streams {
		_, _ = io.Copy(io.Discard, stream)
	}
	f.check(f.ctx.Err())
	if _, err := f.as("read").Identity(f.ctx); !client.HasStatus(err, 401) {
		t.Errorf("got %v", err)
	}
}

func TestAdminsHearOfATokenFileThatCannotBeRead(t *testing.T) {
	f := start(t)
	f.check(os.WriteFile(f.tokenFile, []byte("tokens: 1"), 0o600))
	if f.server.service.Tokens.Reload() == nil {
		t.Fatal("the file was taken")
	}
	f.send("admin", "GET /v1/status", "").is(200, "earlier tokens stay in force")
	f.send("read", "GET /v1/status", "").is(200).lacks("tokens.yaml")
}

func TestAReaderFindsNoFetchCredentialInStderrFromAnyOffset(t *testing.T) {
	f := start(t)
	const uri = "https://me:hush-1@files.test/a.tgz?key=hush-2"
	f.put("a", `{command: x, resources: {cpus: 1, mem: 64}, fetch: ["`+uri+`"]}`)
	id := f.tasks(v1.TaskQuery{})[0].ID
	f.with(func() { f.output[id+"stderr"] = "Fetching " + uri + " failed\n" })
	const masked = "Fetching https://*********@files.test/a.tgz?********** failed\n"
	route := "GET /v1/tasks/" + id + "/logs?stream=stderr"
	for offset := range len(masked) {
		same(t, f.send("read", route+"&offset="+strconv.Itoa(offset), "").body, masked[offset:])
	}
	same(t, f.send("read", route+"&tail=1", "").body, masked)
	f.send("deploy", route, "").is(200, uri)
}
