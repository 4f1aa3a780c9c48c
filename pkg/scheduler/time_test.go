package scheduler_test

import (
	"maps"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// holdUps are the ways in which an hour passes while Berth cannot act.
var holdUps = map[string]func(*world){
	"no replica":      func(w *world) { w.outage(time.Hour) },
	"no Mesos":        func(w *world) { w.withoutMesos(time.Hour) },
	"a frozen leader": func(w *world) { w.now = w.now.Add(time.Hour) },
	"a pause": func(w *world) {
		w.try(scheduler.Command{Brake: &scheduler.SetBrake{On: true}})
		w.pass(time.Hour)
		w.try(scheduler.Command{Brake: &scheduler.SetBrake{}})
	},
}

func TestTimeInWhichBerthCannotActNeitherFailsADeployNorRenewsItsDeadline(t *testing.T) {
	all := maps.Clone(holdUps)
	all["a store that takes nothing"] = func(w *world) {
		for end := w.now.Add(time.Hour); w.now.Before(end); w.now = w.now.Add(200 * time.Millisecond) {
			w.core.Step(w.now, nil)
		}
	}
	for name, holdUp := range all {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "r1", "r2")
			w.put("name: web, instances: 3, " + checked)
			w.put("name: web, command: mute, deploy: {deadline: 1m}, " + checked)
			w.pass(30 * time.Second)
			holdUp(w)
			w.pass(20 * time.Second)
			w.want("after 51 s of its minute", w.state.Job("web").Deploy.State, state.Deploying)
			w.pass(20 * time.Second)
			w.want("after 71 s", w.state.Job("web").Deploy.State, state.RolledBack)
		})
	}
}

func TestOnlyProgressRenewsADeadline(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2, " + checked)
	w.put("name: web, command: mute, deploy: {deadline: 1m}, " + checked)
	for i := range int32(4) {
		w.pass(10 * time.Second)
		w.failover()
		w.do(scheduler.Command{Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Scale, Instances: 3 + i%2}})
		w.put("name: web, command: mute, deploy: {deadline: 1m}, drain_delay: " + []string{"1s", "2s"}[i%2] + ", " + checked)
	}
	w.pass(30 * time.Second)
	w.want("deploy", w.state.Job("web").Deploy.State, state.RolledBack)
}

func TestWaitingForAGraceOrALostAgentFailsNoDeploy(t *testing.T) {
	for name, holdUp := range map[string]func(*world){
		"grace":      func(w *world) { w.stopTime = 4 * time.Minute },
		"lost agent": func(w *world) { w.cut(w.tasks("web", state.Running)[2].Agent) },
	} {
		w := newWorld(t, "r1", "r2", "r3")
		const rest = ", instances: 3, kill_grace: 5m, deploy: {deadline: 30s}, placement: {rack_sensitive: true}"
		w.put("name: web" + rest)
		holdUp(w)
		w.put("name: web, command: serve-2" + rest)
		w.pass(time.Hour)
		w.want(name, w.state.Job("web").Deploy.State, state.Deployed)
	}
}

func TestADeployWhoseAddedInstancesHaveNoRoomStillMeetsItsDeadline(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, instances: 4")
	w.put("name: web, instances: 6, command: serve-2")
	w.pass(11 * time.Minute)
	w.want("deploy and count", []any{w.state.Job("web").Deploy.State, w.state.Job("web").Instances}, "[rolled_back 4]")
}

func TestAConfirmedKillIsNotRepeatedWithinItsGrace(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, kill_grace: 300s")
	w.stopTime = time.Hour
	w.dropOnce(protocol.Kill{})
	w.act(scheduler.Stop, "web")
	w.pass(70 * time.Second)
	w.want("kills, after one was lost", w.kills, 1)
	w.failover()
	w.pass(290 * time.Second)
	w.want("kills within the grace", w.kills, 1)
	w.pass(10 * time.Second)
	w.want("kills after it", w.kills, 2)
}

func TestATaskIsKilledOnlyAfterItsNumberOfFailedChecks(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, health: {command: check, interval: 1s, failures: 2}")
	p := w.processesOf("web", nil)[0]
	for range 2 {
		w.report(p, state.Healthy)
		w.report(p, state.Unhealthy)
		repeated := w.events[len(w.events)-1]
		w.pass(time.Minute)
		w.failover()
		w.emit(repeated)
		w.pass(time.Minute)
	}
	w.want("kills after single failures, each told twice", w.kills, 0)
	w.report(p, state.Unhealthy)
	w.pass(0)
	w.want("kills", w.kills, 1)
}

func TestAFastClockLeavesNothingBehind(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: nightly, kind: batch, schedule: '30 2 * * *', overlap: allow, resources: {cpus: 0.1, mem: 10}")
	w.put("name: web, ports: 1")
	w.put("name: old, ports: 1, drain_delay: 30s")
	w.skew = 24 * time.Hour
	w.failover()
	w.exitAll("web", protocol.Failed)
	w.try(scheduler.Command{Job: &scheduler.JobAction{Name: "old", Verb: scheduler.Stop}})
	drain := machines(scheduler.Decommission, host(w.tasks("nightly")[0].Host))
	drain.Machine.Deadline = time.Minute
	w.try(drain)

	w.skew = 0
	w.failover()
	w.pass(2 * time.Minute)
	w.want("web, old, and the drain's failure", []any{w.alive("web"), w.alive("old"), w.state.Intent(drain.Machine.Targets[0]).Failed()}, "[1 0 true]")
	w.pass(72 * time.Hour)
	var started []string
	for run := range w.state.Runs(w.state.Job("nightly").Key) {
		started = append(started, run.ScheduledAt.Std().Format("Jan 2 15:04")+" at "+run.StartedAt.Std().Format("15:04"))
	}
	w.want("runs, each time once", started, "[Jan 5 02:30 at 12:00 Jan 6 02:30 at 02:30 Jan 7 02:30 at 02:30]")
}

func TestALeaderWhoseClockIsDisputedMovesNoTimeBack(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: often, kind: batch, schedule: '@every 1m', overlap: allow, resources: {cpus: 0.1, mem: 10}")
	w.pass(5 * time.Minute)
	w.skew, w.disputed = -time.Hour, true
	w.failover()
	w.pass(10 * time.Minute)
	w.want("runs", w.state.Job("often").LastRun, 5)
}

func TestAnAgentThatANewMasterNeverHearsFromIsLostAfterNinetySeconds(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put("name: web, instances: 3, placement: {rack_sensitive: true}")
	w.agent("a1").recovered, w.agent("a1").lost = true, true
	w.withoutMesos(time.Second)
	w.do(machines(scheduler.Decommission, rack("r2")))
	w.pass(time.Minute)
	w.want("host and launches", []any{w.hostState("h1"), w.launches}, "[unheard 3]")
	w.wantWaiting("web", placement.Budget, "until Mesos has confirmed")
	w.failover()
	w.pass(30 * time.Second)
	w.want("host and healthy tasks", []any{w.hostState("h1"), w.counts("web").Unreachable}, "[dead 1]")
	w.failover()
	w.pass(3 * time.Minute)
	w.want("racks", w.byRack("web"), "map[r3:3]")
}

func TestAnOutageOfTheMastersDoesNotUseUpAnAgentsTimeToRegister(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 2, placement: {rack_sensitive: true}")
	w.agent("a1").recovered, w.agent("a1").lost = true, true
	w.withoutMesos(time.Second)
	w.pass(time.Second)
	w.withoutMesos(time.Hour)
	w.pass(time.Minute)
	w.want("a minute after the outage", w.hostState("h1"), state.Unheard)
	w.pass(time.Minute)
	w.want("after two", w.hostState("h1"), state.Dead)
}

func TestAnUnheardAgentCanBeConfirmedGone(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.crowd("name: work, kind: batch", rack("r2"))
	w.agent("a1").recovered, w.agent("a1").lost = true, true
	w.withoutMesos(time.Second)
	w.do(machines(scheduler.MarkGone, host("h1")))
	w.pass(time.Minute)
	w.want("racks and host", []any{w.byRack("work"), w.hostState("h1")}, "[map[r2:1] dead]")
}

func TestAMasterFailoverRestartsNothing(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 4")
	for _, a := range w.agents {
		a.recovered, a.lost = true, true
	}
	w.withoutMesos(12 * time.Second)
	w.pass(70 * time.Second)
	for _, a := range w.agents {
		a.recovered, a.lost = false, false
	}
	w.pass(time.Hour)
	w.want("host, launches and kills", []any{w.hostState("h1"), w.launches, w.kills}, "[active 4 0]")
}

func TestAnAgentThatFitsAWaitingJobIsUsedAtOnce(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web, placement: {racks: [r2]}")
	w.pass(10 * time.Minute)
	w.join("a2", "h2", "r2")
	w.pass(0)
	w.want("running", w.alive("web"), 1)
}

func TestADrainEndsAlthoughEachSurveyIsOvertakenByTheNext(t *testing.T) {
	w := newWorld(t, "r1")
	w.drop = func(call protocol.Call) bool {
		survey, slow := call.(protocol.Survey)
		if slow {
			w.timers.Set(new(func() { w.survey(survey) }), w.now.Add(3500*time.Millisecond).UnixNano())
		}
		return slow
	}
	w.do(machines(scheduler.Decommission, rack("r1")))
	w.pass(10 * time.Second)
	w.want("counted", w.state.Intent(rack("r1")).Surveyed, true)
}

func TestATimeThatRanDoesNotRunAgainUnderASlowClockOnceItsRunIsPruned(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: tick, kind: batch, schedule: '* * * * *', command: crash, retries: 0")
	w.pass(30 * time.Minute)
	w.outage(time.Hour)
	w.pass(30 * time.Minute)
	launches := w.launches
	w.skew = -115 * time.Minute
	w.failover()
	w.pass(20 * time.Minute)
	w.want("launches while the clock repeats the first half hour", w.launches, launches)
}
