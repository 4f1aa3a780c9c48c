package ui_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-scheduler/berth/api/ui"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

const (
	longName = "payments-reconciliation-eu-west-ledger-export-worker-canary"
	sickJobs = `
{name: web, instances: 3, command: echo listening; exec sleep 600, resources: {cpus: 0.5, mem: 64}, placement: {rack_sensitive: true}, deploy: {min_healthy: 0s}}
---
{name: crasher, command: "echo starting; echo 'config.yaml is missing' >&2; exit 3", resources: {cpus: 0.1, mem: 16}, placement: {racks: [r1]}}
---
{name: gate, command: exec sleep 600, resources: {cpus: 0.1, mem: 16}, placement: {racks: [r1]}, deploy: {min_healthy: 0s, on_failure: pause}}
---
{name: nightly, kind: batch, schedule: "30 2 * * *", time_zone: Europe/Berlin, retries: 0, command: "echo 'no database' >&2; exit 1", resources: {cpus: 0.1, mem: 16}, placement: {racks: [r1]}}
---
{name: import, kind: batch, command: "true", resources: {cpus: 0.1, mem: 16}, placement: {racks: [r1]}}
---
{name: ` + longName + `, command: exec sleep 600, resources: {cpus: 0.1, mem: 16}, placement: {racks: [r2]}, deploy: {min_healthy: 0s}}
`
	brokenGate = `{name: gate, command: "echo 'unknown flag' >&2; exit 2", health: {command: "false"}, resources: {cpus: 0.1, mem: 16}, placement: {racks: [r1]}, deploy: {min_healthy: 0s, on_failure: pause}}`
	longImport = `{name: import, kind: batch, command: exec sleep 600, resources: {cpus: 0.1, mem: 16}, placement: {racks: [r1]}}`
)

func (c realCluster) put(text string) {
	must(c.api.PutJob(c.t.Context(), must(job.Parse([]byte(text)))(c.t)[0], client.PutOptions{}))(c.t)
}

func (c realCluster) awaitJob(name string, holds func(v1.Job) bool) {
	c.t.Helper()
	etcdtest.Eventually(c.t, name+" is as the test needs it", func() bool { return holds(must(c.api.Job(c.t.Context(), name))(c.t)) })
}

// startSickCluster has a crash loop, a paused deploy, and a schedule that has failed three times.
func startSickCluster(t *testing.T) realCluster {
	c := startCluster(t, devcluster.Config{}, sickJobs)
	for _, name := range []string{"web", "gate", longName} {
		c.awaitJob(name, func(j v1.Job) bool { return j.Counts.Healthy == j.Instances })
	}
	c.put(brokenGate)
	c.put(longImport)
	for range 3 {
		run := must(c.api.JobAction(t.Context(), "nightly", v1.Trigger, v1.Note{}))(t).StartedRun
		c.awaitJob("nightly", func(j v1.Job) bool { return j.Run == run && j.State == v1.JobFailed })
	}
	c.awaitJob("gate", func(j v1.Job) bool { return j.Deploy.State == v1.DeployPaused })
	return c
}

// loseMachines kills both standbys and the rack r3, and returns the replica that is left.
func (c realCluster) loseMachines() *devcluster.Replica {
	leader := c.leader()
	for _, replica := range c.Replicas {
		if replica != leader {
			replica.Kill()
		}
	}
	for _, agent := range must(c.api.Agents(c.t.Context(), v1.AgentQuery{Rack: "r3"}))(c.t).Items {
		if err := c.Local.KillAgent(agent.Host); err != nil {
			c.t.Fatal(err)
		}
	}
	return leader
}

func TestThePagesOfASickClusterTellTheTruth(t *testing.T) {
	t.Parallel()
	b, c := newBrowser(t), startSickCluster(t)
	address := c.Replicas[0].URL + "/ui/"
	b.open(ui.SignInLink(c.Replicas[0].URL, c.Token))
	b.sees("#pulse", "Live")
	for _, part := range []struct {
		name string
		test func(browser, realCluster, string)
	}{
		{"the cause is one click away", causeIsOneClickAway},
		{"a task shows its use", taskShowsItsUse},
		{"an action that changes nothing says why", nothingChangedSaysWhy},
		{"a stale freeze is refused, and the drain takes a deadline", staleFreezeIsRefused},
		{"a handover whose answer is lost runs once", lostHandoverRunsOnce},
		{"the overview names dead replicas, a dead rack and a failing schedule", overviewNamesEachFault},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.test(browser{t, b.ctx}, realCluster{c.Cluster, t, c.api}, address) }) {
			return
		}
	}
}

func causeIsOneClickAway(b browser, c realCluster, address string) {
	b.open(address + "jobs/nightly")
	b.sees("#failure", "in run 3")
	b.keys("#failure a", enter)
	b.sees("#log-stderr", "no database")
	b.open(address + "jobs/gate")
	b.keys("#deploy-failure a", enter)
	b.sees("#log-stderr", "unknown flag")

	// The brake holds the crash loop at a pending task.
	must(c.api.Pause(b.t.Context(), v1.Note{}))(b.t)
	c.awaitJob("crasher", func(j v1.Job) bool { return j.Counts.Pending == 1 && j.LastFailure != nil })
	b.open(address + "tasks?job=crasher&state=pending")
	b.keys("tbody a", enter)
	b.keys("#failure a", enter)
	b.sees("#log-stderr", "config.yaml is missing")
	b.sees("#log", "starting")
	must(c.api.Resume(b.t.Context(), v1.Note{}))(b.t)
}

func taskShowsItsUse(b browser, _ realCluster, address string) {
	b.open(address + "jobs/web")
	b.keys("#tasks td a", enter)
	b.sees("#usage", "64 MiB")
	b.assert("/of 64 MiB in use|Linux/.test(document.getElementById('usage').innerText)")
}

func nothingChangedSaysWhy(b browser, c realCluster, address string) {
	ended := must(c.api.Job(b.t.Context(), "nightly"))(b.t).LastFailure.Task
	must(c.api.RackAction(b.t.Context(), "r1", v1.Freeze, v1.MachineOptions{}))(b.t)
	for action, why := range map[string]string{
		"jobs/rollback?name=web&number=1": "version 1", "jobs/start?name=nightly": "it is not stopped", "jobs/rebalance?name=web": "evenly spread",
		"tasks/kill?name=" + ended: "already", "agents/activate?name=agent-1": "stays out of service",
	} {
		b.open(address + "act/" + action)
		b.keys("#confirm button", enter)
		b.sees("#outcome h1", "Nothing changed")
		b.sees("#outcome [role=alert]", why)
		b.assert("document.activeElement.innerText === 'Continue' && document.getElementById('toast').innerText === ''")
	}
	must(c.api.RackAction(b.t.Context(), "r1", v1.Activate, v1.MachineOptions{}))(b.t)

	c.awaitJob("import", func(j v1.Job) bool { return j.Counts.Running == 1 })
	b.open(address + "jobs/import/history")
	b.follow("/ui/act/jobs/rollback?name=import&number=1")
	b.sees("main", "a run that is under way is killed")
	b.sees("#preview", "1 would stop")
}

func staleFreezeIsRefused(b browser, c realCluster, address string) {
	b.open(address + "act/racks/freeze?name=r2")
	must(c.api.RackAction(b.t.Context(), "r2", v1.Decommission, v1.MachineOptions{Note: v1.Note{Reason: "new switch"}}))(b.t)
	b.keys("#confirm button", enter)
	b.sees("[role=alert]", "out of date")
	b.sees("#in-force", "decommission")

	b.open(address + "racks/r2")
	b.sees(".heading .state", "decommissioning")
	b.follow("/ui/act/racks/deadline?name=r2")
	b.keys("[name=deadline]", "2h"+enter)
	b.sees("#outcome", "The deadline is set")
	b.sees("#outcome", "it now has a deadline of 2h")
	b.keys("#outcome a", enter)
	b.sees("#intent", "Deadline: in ")
	b.sees("#intent", "Reason: new switch")
}

func lostHandoverRunsOnce(b browser, c realCluster, _ string) {
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(must(url.Parse(c.Replicas[0].URL))(b.t))
		r.Out.Host = r.In.Host
	}}
	var sent atomic.Int32
	b.open(serve(b.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || sent.Add(1) > 1 {
			proxy.ServeHTTP(w, r)
			return
		}
		proxy.ServeHTTP(httptest.NewRecorder(), r)
		http.Error(w, "the answer is lost", http.StatusBadGateway)
	})) + "/ui/failovers")
	before := c.leader()
	b.follow("/ui/act/cluster/resign?name=")
	b.keys("[name=reason]", "kernel update"+enter)
	b.until("document.body.innerText.includes('The leader has resigned')")
	events := must(c.api.Events(b.t.Context(), v1.EventQuery{Type: "leader.resign"}))(b.t).Items
	if len(events) != 1 || events[0].Actor == "" || events[0].Reason != "kernel update" || c.leader() == before {
		b.t.Errorf("%s led before, and the handovers are %+v", before.ID, events)
	}
	b.open("about:blank") // so that the proxy can close
}

func overviewNamesEachFault(b browser, c realCluster, _ string) {
	b.open(c.loseMachines().URL + "/ui/")
	b.keys("#attention summary", enter)
	b.until("document.querySelectorAll('#attention [data-key^=replica_down]').length === 2")
	b.lists("#control .state.bad", "down,down")
	b.sees("[data-key='rack_lost r3']", "no live agent")
	b.sees("[data-key='run_failed nightly']", "3 in a row")
	b.sees("[data-key='drain_blocked r2']", longName)
	b.assert("!document.body.innerText.includes('Nothing needs attention')")
}

// TestScreenshotsOfASickCluster also walks each page with Tab, and writes down where the focus goes.
func TestScreenshotsOfASickCluster(t *testing.T) {
	wantScreenshots(t)
	b, c := newBrowser(t), startSickCluster(t)
	must(c.api.RackAction(t.Context(), "r2", v1.Decommission, v1.MachineOptions{Note: v1.Note{Reason: strings.Repeat("The switch is replaced. ", 30)}}))(t)
	must(c.api.Resign(t.Context()))(t)
	home := c.loseMachines().URL
	b.open(home + "/ui/signin")
	b.photographInEachLook("signin")
	b.open(ui.SignInLink(home, c.Token))
	b.lists("#control .state.bad", "down,down")
	taskOf := func(name string, state v1.TaskState) string {
		return "tasks/" + must(c.api.Tasks(t.Context(), v1.TaskQuery{Job: name, State: state}))(t).Items[0].ID
	}
	var order bytes.Buffer
	for name, path := range map[string]string{
		"overview": "", "jobs": "jobs", "tasks": "tasks", "racks": "racks", "agents": "agents", "events": "events", "failovers": "failovers",
		"crash-loop": "jobs/crasher", "paused": "jobs/gate", "history": "jobs/gate/history", "spec": "jobs/gate/spec", "long": "jobs/" + longName,
		"schedule": "jobs/nightly", "runs": "jobs/nightly/runs", "run": "jobs/nightly/runs/3", "drain": "racks/r2", "dead-rack": "racks/r3", "agent": "agents/agent-3",
		"task": taskOf("web", v1.TaskRunning), "failed-task": taskOf("nightly", v1.TaskFailed), "missing": "jobs/none",
		"deadline": "act/racks/deadline?name=r2", "decommission": "act/racks/decommission?name=r1", "rollback": "act/jobs/rollback?name=import&number=1",
	} {
		b.open(home + "/ui/" + path)
		b.until("document.getElementById('pulse').innerText === 'Live' && !document.body.innerText.includes('Measuring')")
		b.photographInEachLook(name)
		fmt.Fprintf(&order, "%s: %s\n", name, strings.Join(b.walk(), " | "))
	}
	if err := os.WriteFile(filepath.Join(*screenshots, "focus.txt"), order.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
}
