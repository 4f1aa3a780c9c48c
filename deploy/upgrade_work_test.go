package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
)

// The work stands still in the middle for lack of room, until finishWork adds an agent:
//
//   - web has replaced one of its three instances, since only one of version 2 fits on the host "fast".
//   - db cannot leave the host "roomy", which is being decommissioned.
//   - flow has finished its first step, runs its second for ever, and waits to place its third.
//
// slow has started a task of version 2 that never proves itself, so both of its old tasks must stay.
var (
	firstAgents = []local.Agent{
		{Host: "plain", Rack: "r1", Resources: "cpus:4;mem:1024"},
		{Host: "fast", Rack: "r2", Resources: "cpus:19.5;mem:1024"},
		{Host: "roomy", Rack: "r3", Resources: "cpus:0.4;mem:9000"},
	}
	lastAgent = local.Agent{Host: "large", Rack: "r1", Resources: "cpus:100;mem:100000"}
)

const (
	upgradedWeb  = "{name: web, instances: 3, command: serve, resources: {cpus: %d, mem: 32}, deploy: {min_healthy: 200ms}}"
	upgradedSlow = "{name: slow, instances: 2, command: serve %d, resources: {cpus: 0.5, mem: 32}, deploy: {min_healthy: 1000h, deadline: 2000h}}"
	upgradedRest = `
{name: db, command: serve, resources: {cpus: 0.1, mem: 8000}, deploy: {min_healthy: 200ms}}
---
name: flow
kind: workflow
resources: {cpus: 0.5, mem: 32}
steps:
  - {name: first, command: "true"}
  - {name: endless, command: serve, needs: [first]}
  - {name: heavy, command: "true", needs: [first], resources: {cpus: 20, mem: 32}}
  - {name: last, command: "true", needs: [heavy]}
`
	idleService = "{name: %s, instances: 0, command: serve, resources: {cpus: 0.1, mem: 32}}"
	// launchesToFinish are two of web, one of db and two of flow.
	launchesToFinish = 5
)

func (u *upgrade) job(name string) v1.Job { return must(u.api.Job(u.t.Context(), name))(u.t) }

func (u *upgrade) beginWork() {
	t := u.t
	for _, file := range []string{fmt.Sprintf(upgradedWeb, 2), fmt.Sprintf(upgradedSlow, 1), upgradedRest, fmt.Sprintf(idleService, "keyed"), fmt.Sprintf(idleService, "counter")} {
		submit(t, u.api, file)
	}
	eventually(t, "the first tasks run", func() bool { return must(u.api.Status(t.Context()))(t).Tasks.Running == 7 })
	submit(t, u.api, fmt.Sprintf(upgradedWeb, 10)+"\n---\n"+fmt.Sprintf(upgradedSlow, 2))
	must(u.api.AgentAction(t.Context(), "roomy", v1.Decommission, v1.MachineOptions{}))(t)
	eventually(t, "the work stands still", func() bool {
		tasks := must(u.api.Status(t.Context()))(t).Tasks
		return tasks.Running == 8 && tasks.Pending == 3 && tasks.Launching+tasks.Killing == 0 && u.job("web").Deploy.Proven == 1 &&
			u.job("web").Deploy.Outdated == 2 && u.job("slow").Counts.Running == 3 && u.job("flow").Counts.Finished == 1
	})
}

func (u *upgrade) finishWork() {
	t := u.t
	must(u.Local.AddAgent(lastAgent))(t)
	eventually(t, "the deploy is done", func() bool { return u.job("web").Deploy.State == v1.Deployed })
	eventually(t, "the drain is done", func() bool { return must(u.api.Agent(t.Context(), "roomy"))(t).State == v1.Decommissioned })
	eventually(t, "the workflow has taken its last step", func() bool { return u.job("flow").Counts.Finished == 3 })
	if slow := u.job("slow"); slow.Deploy.State != v1.Deploying || slow.Deploy.Proven != 0 {
		t.Errorf("the deploy that cannot have proven anything is %+v", slow.Deploy)
	}
}

// checkServes has one replica alone pass a write and some questions on to the leader.
func (u *upgrade) checkServes(replica *devcluster.Replica) {
	t := u.t
	api := must(client.New(client.Config{Addrs: []string{replica.URL}, Token: u.Token}))(t)
	defer api.Close()
	submit(t, api, fmt.Sprintf(idleService, "through-"+replica.ID))
	if web := must(api.Job(t.Context(), "web"))(t); web.WaitingUnknown || len(web.Waiting) == 0 {
		t.Errorf("%s does not say why web waits: %+v", replica.ID, web)
	}
	if drain := must(api.Agent(t.Context(), "roomy"))(t).Drain; len(drain.Blocked) != 1 {
		t.Errorf("%s does not say what blocks the drain: %+v", replica.ID, drain)
	}
	spec := must(job.Parse([]byte("{name: tried, instances: 2, command: serve, resources: {cpus: 0.1, mem: 32}}")))(t)[0]
	if preview := must(api.PutJob(t.Context(), spec, client.PutOptions{DryRun: true}))(t).Preview; preview.Start != 2 || !preview.Fits {
		t.Errorf("%s previews %+v", replica.ID, preview)
	}
	spec = must(job.Parse([]byte("{name: newer, instances: 0, image: app, args: [serve], docker: {entrypoint: none}, resources: {cpus: 0.1, mem: 32}}")))(t)[0]
	if _, err := api.PutJob(t.Context(), spec, client.PutOptions{}); !client.HasStatus(err, http.StatusConflict) {
		t.Errorf("%s passed on a field that the release would drop: %v", replica.ID, err)
	}
}

// restartWithKey sends the same request each time, and returns the version that the job has after it.
func (u *upgrade) restartWithKey() int {
	t := u.t
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, u.leader().URL+"/v1/jobs/keyed/restart", nil))(t)
	request.Header.Set("Authorization", "Bearer "+u.Token)
	request.Header.Set(v1.IdempotencyHeader, "once")
	request.Close = true
	status, body, err := exchange(http.DefaultClient, request)
	var result v1.JobResult
	if err != nil || status >= http.StatusMultipleChoices || json.Unmarshal([]byte(body), &result) != nil {
		t.Fatalf("restarting: %d %s %v", status, body, err)
	}
	return u.job("keyed").Version
}

// user restarts one job again and again, and reads it back. Each restart adds a version, so a lost or repeated one shows.
type user struct {
	*upgrade
	rounds  atomic.Int32
	slowest time.Duration
	stop    func()
}

func (u *upgrade) keepWorking() *user {
	w := &user{upgrade: u}
	var stopping atomic.Bool
	var working sync.WaitGroup
	w.stop = func() { stopping.Store(true); working.Wait() }
	u.t.Cleanup(w.stop)
	working.Go(func() {
		for ctx := u.t.Context(); !stopping.Load() && pause.For(ctx, 20*time.Millisecond) == nil; {
			began := time.Now()
			_, writeErr := u.api.JobAction(ctx, "counter", v1.Restart, v1.Note{})
			counter, readErr := u.api.Job(ctx, "counter")
			if want := int(w.rounds.Add(1)) + 1; writeErr != nil || readErr != nil || counter.Version != want {
				u.t.Errorf("the user wrote (%v) and read (%v) version %d, want %d", writeErr, readErr, counter.Version, want)
				return
			}
			w.slowest = max(w.slowest, time.Since(began))
		}
	})
	w.awaitRounds()
	return w
}

func (w *user) awaitRounds() {
	from := w.rounds.Load()
	eventually(w.t, "the user has worked", func() bool { return w.rounds.Load() > from+2 || w.t.Failed() })
}

func (w *user) checkWrites() {
	if version := w.job("counter").Version; version != int(w.rounds.Load())+1 {
		w.t.Errorf("%d restarts led to version %d", w.rounds.Load(), version)
	}
	w.t.Logf("%d writes; the slowest, with its read, took %v", w.rounds.Load(), w.slowest)
}
