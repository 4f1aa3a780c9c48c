package scheduler_test

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const checked = "health: {command: check, interval: 1s, failures: 3}"

func TestWithNothingToLaunchNoOffersAreHeldAndOffersAreSuppressed(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 3")
	overview := w.ask(scheduler.Query{Overview: true}).Overview
	w.want("running", w.alive("web"), 3)
	w.want("offers held", overview.Offers, 0)
	w.want("suppressed", w.suppressed, true)
}

func TestALostReviveIsFollowedByAnother(t *testing.T) {
	w := newWorld(t, "r1")
	w.pass(time.Second)
	w.dropOnce(protocol.Revive{})
	w.try(scheduler.Command{Put: &scheduler.PutJob{Spec: w.spec("name: web")}})
	w.want("running before the repeat", w.alive("web"), 0)
	w.pass(2 * time.Second)
	w.want("running", w.alive("web"), 1)
}

func TestATaskLargerThanAnyAgentSaysSoAndBlocksNoOther(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: huge, resources: {cpus: 64, mem: 100}")
	w.put("name: web")
	w.wantWaiting("huge", placement.InsufficientCPUs, "64")
	w.want("running", w.alive("web"), 1)
	w.pass(90 * time.Second)
	w.want("offers held", w.ask(scheduler.Query{Overview: true}).Overview.Offers, 0)
}

func TestChangingOnlyTheCountRestartsNothingAndLeavingItOutKeepsIt(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2")
	w.want("version", w.put("name: web, instances: 4").Version, 1)
	w.want("changed", w.put("name: web").Changed, false)
	w.put("name: web, drain_delay: 1s")
	w.want("running", w.alive("web"), 4)
	w.want("launches", w.launches, 4)
}

func TestScalingDownKeepsRacksEven(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.do(machines(scheduler.Freeze, rack("r2"), rack("r3")))
	w.put("name: web, instances: 3, placement: {rack_sensitive: true}")
	w.do(machines(scheduler.Activate, rack("r2"), rack("r3")))
	w.put("name: web, instances: 9, placement: {rack_sensitive: true}")
	w.put("name: web, instances: 3, placement: {rack_sensitive: true}")
	w.wantWaiting("web", placement.Budget, "scales down once its new instances")
	w.pass(time.Minute)
	w.want("racks", w.byRack("web"), "map[r1:1 r2:1 r3:1]")
}

func TestRebalanceEvensRacksWithinTheBudget(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.do(machines(scheduler.Freeze, rack("r2"), rack("r3")))
	w.put("name: web, instances: 4, placement: {rack_sensitive: true}")
	w.do(machines(scheduler.Activate, rack("r2"), rack("r3")))
	w.keepServing("web", 4)
	w.act(scheduler.Rebalance, "web")
	w.pass(time.Minute)
	w.want("racks", w.byRack("web"), "map[r1:2 r2:1 r3:1]")
	w.want("a second rebalance changes something", w.act(scheduler.Rebalance, "web").Changed, false)
}

func TestTheReplacementOfATaskThatIsSlowToExitStartsInItsRackAtOnce(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put("name: web, instances: 3, placement: {rack_sensitive: true}")
	w.slowExit = true
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: w.tasks("web")[1].ID.String()}})
	w.want("killing", len(w.tasks("web", state.Killing)), 1)
	w.want("racks", w.byRack("web"), "map[r1:1 r2:1 r3:1]")
}

func TestInstancesThatFailForEightHoursStayBounded(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put("name: web, instances: 10, command: crash")
	w.always = func() {
		if c := w.state.TotalCounts(); c.Live() > 10 || c.Records() > 50 {
			t.Fatalf("counts grew to %+v", c)
		}
	}
	w.pass(8 * time.Hour)
	w.wantWaiting("web", placement.Backoff, "its process ended")
	if w.launches < 900 || w.launches > 1100 {
		t.Fatalf("%d launches, want about one an instance every 5 minutes", w.launches)
	}
}

func TestWhenEveryCheckFailsAtOnceKillsArePaced(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put("name: web, instances: 6, " + checked)
	for _, p := range w.processesOf("web", nil) {
		w.sicken(p)
	}
	w.pass(time.Second)
	w.want("kills before the third failure", w.kills, 0)
	w.pass(5 * time.Second)
	w.failover()
	w.pass(2 * time.Second)
	w.want("kills after 8 s", w.kills, 1)
	w.pass(time.Minute)
	w.want("kills in the end", w.kills, 6)
	w.want("healthy", w.counts("web").Healthy, 6)
}

func TestADeployReplacesEveryTaskWithinTheBudgetAcrossAFailover(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 4, ports: 1, " + checked)
	w.keepServing("web", 4)
	w.put("name: web, command: serve-2, ports: 1, " + checked)
	w.pass(12 * time.Second)
	w.failover()
	w.pass(time.Minute)
	w.want("deploy", w.state.Job("web").Deploy.State, state.Deployed)
	w.want("launches", w.launches, 8)
	w.want("running", w.alive("web"), 4)
}

func TestATaskLeavesTheEndpointsADrainDelayBeforeItsKill(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, ports: 1, drain_delay: 5s")
	w.put("name: worker, drain_delay: 5s")
	w.act(scheduler.Stop, "worker")
	w.act(scheduler.Stop, "web")
	w.want("ready, web and worker processes", []int{int(w.counts("web").Healthy), w.alive("web"), w.alive("worker")}, "[0 1 0]")
	w.pass(4 * time.Second)
	w.want("web processes", w.alive("web"), 0)
	w.act(scheduler.Start, "web")
	w.want("web processes after a start", w.alive("web"), 1)
}

func TestABadDeployRollsBackWithoutTouchingTheOldTasks(t *testing.T) {
	for _, command := range []string{"crash", "sick"} {
		w := newWorld(t, "r1", "r2")
		w.put("name: web, instances: 3, " + checked)
		before := w.processesOf("web", nil)
		w.keepServing("web", 3)
		w.put("name: web, command: " + command + ", deploy: {deadline: 30s}, " + checked)
		w.pass(time.Minute)
		j := w.state.Job("web")
		w.want("deploy", j.Deploy.State, state.RolledBack)
		w.want("command", w.state.Spec(j).Command, "serve")
		w.want("processes", w.processesOf("web", nil), before)
	}
}

func TestADeployThatChangesTheRackCompletes(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.put("name: web, instances: 2, placement: {racks: [a], rack_sensitive: true}")
	w.put("name: web, placement: {racks: [b], rack_sensitive: true}")
	w.pass(time.Minute)
	w.want("racks", w.byRack("web"), "map[b:2]")
}

func TestADeployWithNoFirstStepSaysWhatWouldAllowOne(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2, placement: {agents: separate}")
	w.put("name: web, command: serve-2, placement: {agents: separate}")
	w.wantWaiting("web", placement.Budget, "no first step is possible")
	w.wantWaiting("web", placement.Budget, "max_unavailable to 1")
	w.keepServing("web", 1)
	w.put("name: web, command: serve-2, placement: {agents: separate}, budget: {max_unavailable: 1}")
	w.pass(time.Minute)
	w.want("deploy", w.state.Job("web").Deploy.State, state.Deployed)
}

func TestRollbackAndRestartMakeVersions(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	w.put("name: web, command: serve-2")
	w.pass(time.Minute)
	w.want("version", w.act(scheduler.Rollback, "web").Version, 3)
	w.pass(time.Minute)
	w.act(scheduler.Restart, "web")
	w.pass(time.Minute)
	w.want("command", w.state.Stage(w.tasks("web", state.Running)[0]).Command, "serve")
	w.want("launches", w.launches, 4)
}

func TestADeletedJobLeavesNoRecordAndItsNameIsFreeAtOnce(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 2")
	old := w.state.Job("web").Key
	w.slowExit = true
	w.act(scheduler.Delete, "web")
	w.want("created", w.put("name: web, kind: batch").Created, true)
	w.slowExit = false
	w.pass(time.Minute)
	for key := range w.stored {
		if strings.Contains(key, old.String()) {
			t.Fatalf("%s is still stored", key)
		}
	}
	w.want("processes", w.alive("web"), 1)
}

func TestAPreviewOfAnUpdateCountsTasksAndSaysWhatDoesNotFit(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 2")
	preview := w.ask(scheduler.Query{Put: w.spec("name: web, instances: 6, command: serve-2")}).Put
	w.want("start, stop and unfit", []int{preview.Start, preview.Stop, preview.Unfit[0].Tasks}, "[6 2 3]")
	w.pass(time.Minute)
	w.want("launches", w.launches, 2)
}

func TestARefusedCommandNamesItsCauseAndChangesNoJob(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	before := *w.state.Job("web")
	for cause, cmd := range map[string]scheduler.Command{
		"cannot become a batch": {Put: &scheduler.PutJob{Spec: w.spec("name: web, kind: batch")}},
		"has changed since":     {Put: &scheduler.PutJob{Spec: w.spec("name: web, instances: 5"), IfMatch: "old"}},
		`no job "wbe"`:          {Job: &scheduler.JobAction{Name: "wbe", Verb: scheduler.Stop}},
		"is a service":          {Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Trigger}},
		"no earlier version":    {Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Rollback}},
		"-1 is not between":     {Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Scale, Instances: -1}},
		`no task "x"`:           {Kill: &scheduler.KillTask{ID: "x"}},
		`no agent or host "h9"`: machines(scheduler.Decommission, host("h1"), host("h9")),
		"is registered":         machines(scheduler.Forget, host("h1")),
		"may be running":        machines(scheduler.MarkGone, host("h1")),
	} {
		if refusal := w.try(cmd).Refusal; refusal == nil || !strings.Contains(refusal.Message, cause) {
			t.Errorf("got %v, want a refusal with %q", refusal, cause)
		}
	}
	w.want("job", *w.state.Job("web"), before)
	w.want("host", w.hostState("h1"), state.Active)
}
