package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func (f *fixture) caller(token string) service.Caller {
	c := must(f.server.service.Admit(token + secretSuffix))(f.t)
	f.t.Cleanup(c.Done)
	return c
}

func errorOf[T any](_ T, err error) error { return err }

// A front end other than /v1 has neither its guard nor its schemas.
func TestTheServiceItselfChecksRightsAndInput(t *testing.T) {
	f := start(t)
	f.put("web", web)
	before, _ := f.Watch()
	ctx, spec, task := f.ctx, must(job.ParseOne([]byte(once), "web"))(t), f.tasks(v1.TaskQuery{})[0].ID
	read, deploy, operate, team := f.caller("read"), f.caller("deploy"), f.caller("operate"), f.caller("team")
	rack, stop, none := v1.MachineRequest{Racks: []string{"r1"}}, service.JobAction{Verb: v1.Stop}, service.JobWrite{}
	act := func(a service.JobAction, w service.JobWrite) error { return errorOf(deploy.ActOnJob(ctx, "web", a, w)) }
	drain := func(options v1.MachineOptions, racks ...string) error {
		return errorOf(operate.ActOnMachines(ctx, v1.Decommission, v1.MachineRequest{Racks: racks, MachineOptions: options}, ""))
	}
	for kind, errs := range map[failure.Kind][]error{
		failure.Forbidden: {
			errorOf(read.PutJob(ctx, spec, none)), errorOf(team.PutJob(ctx, spec, none)),
			errorOf(read.ActOnJob(ctx, "web", stop, none)), errorOf(team.ActOnJob(ctx, "web", stop, none)),
			errorOf(read.DeleteJob(ctx, "web", none)), errorOf(team.DeleteJob(ctx, "web", none)),
			errorOf(read.KillTask(ctx, task, none.Write)), errorOf(team.KillTask(ctx, task, none.Write)),
			errorOf(deploy.ActOnMachines(ctx, v1.Freeze, rack, "")), errorOf(team.ActOnMachines(ctx, v1.Freeze, rack, "")),
			errorOf(deploy.SetBrake(ctx, true, "", none.Write)), errorOf(team.SetBrake(ctx, true, "", none.Write)),
			errorOf(operate.Resign(ctx, service.Write{})), errorOf(operate.Crash(ctx, service.Write{})), operate.Backup(ctx, io.Discard), team.Backup(ctx, io.Discard),
			team.CopyLog(ctx, io.Discard, task, v1.LogQuery{}, nil),
		},
		failure.BadInput: {
			act(stop, service.JobWrite{Write: service.Write{Reason: strings.Repeat("x", 1001)}}),
			act(stop, service.JobWrite{Write: service.Write{Key: strings.Repeat("x", 257)}}),
			act(stop, service.JobWrite{DryRun: true}), errorOf(deploy.DeleteJob(ctx, "web", service.JobWrite{DryRun: true})),
			act(service.JobAction{Verb: v1.Scale, Instances: job.MaxInstances + 1}, none),
			act(service.JobAction{Verb: v1.Rollback, Version: -1}, none), act(service.JobAction{Verb: v1.Retry, Run: -1}, none),
			act(service.JobAction{Verb: "delete"}, service.JobWrite{DryRun: true}),
			drain(v1.MachineOptions{Deadline: "1h", OnDeadline: "wait"}, "r1"), drain(v1.MachineOptions{}, make([]string, 501)...),
			read.CopyLog(ctx, io.Discard, task, v1.LogQuery{Stream: "other"}, nil), read.CopyLog(ctx, io.Discard, task, v1.LogQuery{Offset: -1}, nil),
		},
	} {
		for i, err := range errs {
			if failure.KindOf(err) != kind {
				t.Errorf("call %d of kind %d: %v", i, kind, err)
			}
		}
	}
	if after, _ := f.Watch(); after != before {
		t.Error("something was stored")
	}
}

func TestADryRunNamesMissingSecretsThatTheTokenMayUse(t *testing.T) {
	var checked []string
	f := start(t, func(c *service.Config) {
		c.CheckSecret = func(name string) error {
			if checked = append(checked, name); name == "team-there" {
				return nil
			}
			return errors.New("there is no secret " + name)
		}
	})
	with := func(secrets string) string {
		return `{command: serve, resources: {cpus: 1, mem: 64}, secrets: {` + secrets + `}}`
	}
	f.send("team", "PUT /v1/jobs/team-a?dry_run=true", with("A: team-there")).is(200, `"fits":true`).lacks("missing_secrets")
	f.send("team", "PUT /v1/jobs/team-a?dry_run=true", with("A: team-there, B: team-lost")).
		is(200, `"fits":false`, `"missing_secrets":[{"name":"team-lost","detail":"there is no secret team-lost"}]`)
	f.send("team", "PUT /v1/jobs/team-a?dry_run=true", with("A: other")).is(403)
	same(t, checked, []string{"team-there", "team-lost", "team-there"})
}

// oldLeader passes over the parts of a query that the first release does not know.
type oldLeader struct{ *memory }

func (l oldLeader) Ask(ctx context.Context, query scheduler.Query) (scheduler.Answer, error) {
	query.Job = nil
	return l.memory.Ask(ctx, query)
}

// serveFrom returns the same fixture with another backend behind its routes.
func (f *fixture) serveFrom(b backend.Backend) *fixture {
	other := *f
	other.server = New(service.New(b, f.server.service.Config)).(*server)
	other.http = other.listen()
	return &other
}

func TestWhatAnOldLeaderCannotDoIsUnavailable(t *testing.T) {
	f := start(t)
	f.put("web", web)
	f.put("batch", once)
	f.end(f.tasks(v1.TaskQuery{Job: "batch"})[0], protocol.Failed)
	old := f.serveFrom(oldLeader{f.memory})
	before, _ := f.Watch()
	old.send("deploy", "POST /v1/jobs/web/restart?dry_run=true", "").is(503, "older release")
	old.send("deploy", "POST /v1/jobs/batch/retry", `{"latest": true}`).is(503, "older release")
	if after, _ := f.Watch(); after != before {
		t.Error("something was stored")
	}
	old.send("deploy", "POST /v1/jobs/batch/retry", "").is(200, `"started_run":1`)
}

// withRecords returns the same fixture, over its present state with some records replaced.
func (f *fixture) withRecords(records ...state.Record) *fixture {
	stored, _ := f.Watch()
	stored = stored.Snapshot()
	for _, record := range records {
		stored.Apply(state.Change{Record: record})
	}
	return f.serveFrom(fixed{&memory{stored: stored}})
}

func TestTheHealthOfTasksOnAnUnheardAgentIsUnknown(t *testing.T) {
	f := start(t)
	f.put("web", strings.Replace(web, "{", "{placement: {agents: separate}, ", 1))
	task := f.tasks(v1.TaskQuery{})[0]
	stored, _ := f.Watch()
	agent := *stored.Agent(task.Agent)
	agent.UnheardSince = state.At(time.Now())
	f = f.withRecords(&agent)
	f.send("read", "GET /v1/jobs/web", "").is(200, `"running":2,"healthy":1,"unhealthy":0,"unheard":1`).lacks("below_budget")
	f.send("read", "GET /v1/tasks/"+task.ID, "").is(200, `"healthy":false,"health":"unknown"`)
	f.send("read", "GET /v1/agents?state=unheard", "").is(200, task.Host, "unheard_since")
	f.send("read", "GET /v1/status", "").is(200, `"kind":"unheard"`, "1 agent, so the health of 1 task is not known")
	f.send("read", "GET /v1/endpoints", "").is(200, task.ID)
	f.send("read", "GET /metrics", "").is(200, "berth_tasks_unheard 1", `berth_agents{state="unheard"} 1`)
	f.send("team", "GET /v1/status", "").is(200, `"healthy":0,"unhealthy":0,"unheard":0`)

	// Among many agents, the job's tasks are walked in place of the agents.
	many := []state.Record{&agent}
	for i := range 100 {
		many = append(many, &state.Agent{ID: fmt.Sprint("idle-", i), Host: fmt.Sprint("idle-", i), Liveness: state.Alive})
	}
	f.withRecords(many...).send("read", "GET /v1/jobs/web", "").is(200, `"running":2,"healthy":1,"unhealthy":0,"unheard":1`)
}

func TestHistoryShowsCountsAndFailuresAndRunsTheirSkippedTimes(t *testing.T) {
	f := start(t)
	f.put("batch", once)
	stored, _ := f.Watch()
	j := *stored.Job("batch")
	j.Failed = []int32{2}
	spec := stored.Version(j.Key, 1).Spec
	f = f.withRecords(&j,
		state.NewVersion(state.Version{Job: j.Key, Number: 2, Spec: spec, Instances: 2, PreviousInstances: 6}),
		state.NewVersion(state.Version{Job: j.Key, Number: 3, Spec: spec}), // as format 1 has it
		&state.Run{Job: j.Key, Number: 2, Version: 1, State: state.RunSkipped, ScheduledAt: 1000, AlsoSkipped: 19, LastSkippedAt: 20_000})
	f.send("read", "GET /v1/jobs/batch/versions/2", "").is(200, `"failed":true`, `"diff":[{"path":"instances","old":"6","new":"2"}]`)
	f.send("read", "GET /v1/jobs/batch/versions/3", "").is(200, `"diff":[]`).lacks("failed")
	f.send("read", "GET /v1/jobs/batch/runs/2", "").is(200, `"skipped_times":20,"last_skipped_at"`)
}

func TestADryRunOfAnActionSaysWhatItWouldDoAndStoresNothing(t *testing.T) {
	f := start(t)
	f.put("web", web)
	f.put("web", strings.NewReplacer("instances: 2", "instances: 3", "serve", "other").Replace(web))
	before, _ := f.Watch()

	scale := must(f.PreviewScale(f.ctx, "web", 20))(t)
	same(t, scale.Preview.Diff, []v1.Change{{Path: "instances", Old: "3", New: "20"}})
	same(t, []any{scale.Instances, scale.Preview.Start, scale.Preview.Fits}, []any{3, 17, false})
	restart := must(f.PreviewJobAction(f.ctx, "web", v1.Restart))(t).Preview
	same(t, []any{restart.Start, restart.Stop, restart.Fits, len(restart.Diff)}, []any{3, 3, true, 0})
	f.send("deploy", "POST /v1/jobs/web/rollback?dry_run=true", "").is(200, `"path":"command"`, `"note":"the count goes back from 3 to 2`, `"start":2,"stop":3`)

	f.send("deploy", "POST /v1/jobs/web/restart?dry_run=true", "", "If-Match", "old").is(412)
	f.send("deploy", "POST /v1/jobs/nothing/restart?dry_run=true", "").is(404)
	f.send("deploy", "POST /v1/jobs/web/stop?dry_run=true", "").is(400, "stop has no dry run")
	f.send("team", "POST /v1/jobs/web/restart?dry_run=true", "").is(403)
	if after, _ := f.Watch(); after != before {
		t.Error("something was stored")
	}
}
