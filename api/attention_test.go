package api

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/backend"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const nightly = `{kind: batch, instances: 4, schedule: "0 3 * * *", command: work, resources: {cpus: 0.1, mem: 32}}`

var attentionSeries = regexp.MustCompile(`berth_attention\{berth_job="[^"]*",kind="(\w+)",severity="\w+",subject="([^"]*)"\} 1`)

func kindAndSubject(item v1.Attention) string {
	return strings.TrimSpace(string(item.Kind) + " " + item.Subject())
}

// needs checks the list of the status, that each item says what to do, and that the metrics have the same list.
func (f *fixture) needs(want ...string) []v1.Attention {
	f.t.Helper()
	items := must(f.Client.Status(f.ctx))(f.t).Attention
	same(f.t, each(items, kindAndSubject), want)
	same(f.t, slices.IndexFunc(items, func(item v1.Attention) bool { return item.Next == "" || item.Detail == "" }), -1)
	scraped := each(attentionSeries.FindAllStringSubmatch(f.send("read", "GET /metrics", "").body, -1), func(m []string) string { return strings.TrimSpace(m[1] + " " + m[2]) })
	same(f.t, slices.Sorted(slices.Values(scraped)), slices.Sorted(slices.Values(want)))
	return items
}

// needsAfter is needs at a time ahead of the core's clock, if nothing happened meanwhile.
func (f *fixture) needsAfter(d time.Duration, want ...string) {
	f.t.Helper()
	v := view.View{State: must(f.Read(f.ctx))(f.t), Token: auth.Token{Role: auth.Read}, Leader: f.memory}
	same(f.t, each(v.Status(f.ctx, f.memory.Status(f.ctx), f.now.Add(d)).Attention, kindAndSubject), want)
}

// lose has Mesos give up agents, and report their tasks as unreachable.
func (f *fixture) lose(ids ...string) {
	var events []protocol.Event
	for _, id := range ids {
		events = append(events, protocol.AgentLost{Agent: id})
		for _, task := range f.tasks(v1.TaskQuery{Host: id, Live: true}) {
			events = append(events, &protocol.Update{Task: task.ID, Agent: id, Phase: protocol.Unreachable})
		}
	}
	f.with(func() {
		f.agents = slices.DeleteFunc(f.agents, func(a protocol.SurveyedAgent) bool { return slices.Contains(ids, a.ID) })
	})
	f.pass(time.Second, events...)
}

func (f *fixture) endRun(name string, phase protocol.Phase) {
	for _, task := range f.tasks(v1.TaskQuery{Job: name, Live: true}) {
		f.end(task, phase)
	}
}

func (f *fixture) trigger(name string) {
	must(f.JobAction(f.ctx, name, v1.Trigger, v1.Note{}))(f.t)
	f.pass(time.Second)
}

func TestADeadRackAndTheBatchTasksOnItNeedAttentionUntilItsDeathIsConfirmed(t *testing.T) {
	f := start(t)
	f.put("report", `{kind: batch, command: work, resources: {cpus: 1, mem: 32}, placement: {racks: [r1, r2], prefer_hosts: [agent-1]}}`)
	f.needs()
	f.lose("S1")
	f.needs("agents_lost r1", "unreachable report")
	f.lose("S2")
	items := f.needs("rack_lost r1", "unreachable report")
	same(t, strings.Contains(items[1].Detail, "berth agent gone agent-1"), true)
	must(f.RackAction(f.ctx, "r1", v1.Gone, v1.MachineOptions{}))(t)
	f.pass(time.Minute)
	f.needs()
}

func TestAnAgentThatWasEmptiedMayBeSwitchedOff(t *testing.T) {
	f := start(t)
	must(f.AgentAction(f.ctx, "S1", v1.Decommission, v1.MachineOptions{}))(t)
	f.lose("S1")
	f.needs()
}

func TestAFailingScheduleNeedsAttentionAndHasSeriesUntilARunSucceeds(t *testing.T) {
	f := start(t)
	f.put("nightly", strings.Replace(nightly, "instances: 4", "instances: 1", 1))
	f.send("read", "GET /metrics", "").is(200, `berth_job_last_success_timestamp_seconds{berth_job="nightly",kind="batch"} 0`, "berth_job_next_run").lacks("berth_job_last_run")
	f.trigger("nightly")
	f.endRun("nightly", protocol.Finished)
	succeeded := must(f.Run(f.ctx, "nightly", 1))(t).EndedAt
	const failures = 25 // enough to push the success out of the history
	for range failures {
		f.trigger("nightly")
		f.endRun("nightly", protocol.Failed)
	}
	item := f.needs("run_failed nightly")[0]
	failed := f.tasks(v1.TaskQuery{Job: "nightly", Run: 1 + failures})[0].ID
	same(t, []any{item.Task, strings.Contains(item.Detail, "in a row"), strings.Contains(item.Next, "berth logs --failed "+item.Job)}, []any{failed, true, true})
	same(t, must(f.Job(f.ctx, "nightly"))(t).LastFailure.Task, failed)
	f.send("read", "GET /v1/jobs/nightly/runs/1", "").is(404)
	f.send("read", "GET /metrics", "").is(200, `berth_job_last_run_success{berth_job="nightly",kind="batch"} 0`,
		fmt.Sprintf(`berth_job_last_success_timestamp_seconds{berth_job="nightly",kind="batch"} %g`, succeeded.Sub(time.Unix(0, 0)).Seconds()))
	f.trigger("nightly")
	f.needs("run_failed nightly")
	f.endRun("nightly", protocol.Finished)
	f.needs()
}

func TestTheFailureOfAJobWithoutAScheduleIsListedForADay(t *testing.T) {
	f := start(t)
	f.put("once", once)
	f.endRun("once", protocol.Failed)
	f.needsAfter(23*time.Hour, "run_failed once")
	f.needsAfter(25 * time.Hour)
}

func TestScheduledTimesThatAreSkippedQueuedOverdueOrMissedNeedAttention(t *testing.T) {
	for _, overlap := range []string{"skip", "queue"} {
		t.Run(overlap, func(t *testing.T) {
			f := start(t)
			f.put("slow", `{kind: batch, schedule: "*/5 * * * *", overlap: `+overlap+`, command: work, resources: {cpus: 0.1, mem: 32}}`)
			f.needsAfter(7*time.Minute, "schedule_missed slow")
			f.pass(12 * time.Minute)
			f.needsAfter(0, "schedule_missed slow")
		})
	}
	t.Run("missed", func(t *testing.T) {
		f := start(t)
		f.put("nightly", strings.Replace(nightly, "{", "{catch_up: none, ", 1))
		must(f.Pause(f.ctx, v1.Note{}))(t)
		f.pass(must(f.Job(f.ctx, "nightly"))(t).NextRun.Sub(f.now) + time.Hour)
		must(f.Resume(f.ctx, v1.Note{}))(t)
		f.pass(time.Second)
		f.needsAfter(0, "schedule_missed nightly")
		f.trigger("nightly")
		f.needsAfter(0)
	})
}

func TestAServiceThatKeepsFailingIsListedAlsoWhileItRunsAndCountsItsRestarts(t *testing.T) {
	f := start(t)
	f.put("web", strings.Replace(web, "instances: 2", "instances: 1", 1))
	for range 2 {
		f.endRun("web", protocol.Failed)
	}
	same(t, must(f.Job(f.ctx, "web"))(t).Counts.Healthy, 1)
	f.needsAfter(0, "restarting web")
	f.needsAfter(11 * time.Minute)
	must(f.JobAction(f.ctx, "web", v1.Restart, v1.Note{}))(t)
	f.pass(time.Minute)
	f.send("read", "GET /metrics", "").is(200, `berth_job_restarts_total{berth_job="web",kind="service"} 2`,
		`berth_job_instances_wanted{berth_job="web",kind="service"} 1`, `berth_job_instances_healthy{berth_job="web",kind="service"} 1`)
}

func TestAServiceThatFailsEveryFewMinutesIsListed(t *testing.T) {
	f := start(t)
	f.put("web", strings.Replace(web, "instances: 2", "instances: 1", 1))
	for _, want := range [][]string{nil, {"restarting web"}} {
		f.pass(3 * time.Minute)
		f.endRun("web", protocol.Failed)
		f.pass(time.Minute)
		f.needsAfter(0, want...)
	}
}

func TestARunThatGoesOnAfterATaskHasFailedForGoodIsListed(t *testing.T) {
	f := start(t)
	f.put("pair", `{kind: batch, instances: 2, command: work, resources: {cpus: 0.1, mem: 32}}`)
	f.end(f.tasks(v1.TaskQuery{Job: "pair"})[0], protocol.Failed)
	same(t, f.needs("run_failed pair")[0].Detail, "run 1 goes on, but 1 task failed with no retry left")
}

func TestTheControlPlanesProblemsAreInTheSameList(t *testing.T) {
	f := start(t)
	f.put("huge", huge)
	f.with(func() {
		f.problems = []backend.Problem{{Kind: v1.ReplicaDown, Replica: "c d", Detail: "it has stopped"}, {Kind: v1.EtcdUnavailable, Detail: "no quorum"}}
	})
	items := f.needs("etcd_unavailable", "below_budget huge", "replica_down c d")
	same(t, []bool{strings.Contains(items[1].Detail, "mem"), strings.Contains(items[2].Next, "`berth replica forget 'c d'`")}, []bool{true, true})
}

func TestASlowCrashLoopIsListedWithoutABreak(t *testing.T) {
	f := start(t)
	f.put("web", strings.Replace(web, "instances: 2", "instances: 1", 1))
	f.endRun("web", protocol.Failed)
	for range 3 {
		f.pass(6 * time.Minute)
		f.endRun("web", protocol.Failed)
		f.needsAfter(9*time.Minute, "restarting web")
	}
	for range 4 {
		f.pass(10 * time.Second)
		f.endRun("web", protocol.Failed)
	}
	f.needsAfter(0, "below_budget web", "restarting web")
}

func TestRunsThatAreAlwaysReplacedAreListed(t *testing.T) {
	f := start(t)
	f.put("hung", `{kind: batch, schedule: "@every 1m", overlap: replace, command: work, resources: {cpus: 0.1, mem: 32}}`)
	for range 200 {
		f.passWithOffers(time.Second)
	}
	f.passWithOffers(time.Duration(90-f.now.Second()) * time.Second)
	f.needsAfter(0, "schedule_missed hung")
	f.send("read", "GET /metrics", "").is(200, `berth_job_last_run_success{berth_job="hung",kind="batch"} 0`)
	f.endRun("hung", protocol.Finished)
	f.needsAfter(0)
}

func TestARunThatAKillHasFailedLeadsToThatTask(t *testing.T) {
	f := start(t)
	f.put("once", once)
	task := f.tasks(v1.TaskQuery{})[0]
	must(f.KillTask(f.ctx, task.ID, v1.Note{}))(t)
	f.pass(2 * time.Second)
	item := f.needs("run_failed once")[0]
	same(t, []any{item.Task, strings.Count(item.Next, "--failed")}, []any{task.ID, 1})
}
