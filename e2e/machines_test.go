package e2e

import (
	"cmp"
	"net/http"
	"slices"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// awaitMovedOff waits until a service has n processes, and none is on host.
func (w *world) awaitMovedOff(host, job string, n int) {
	w.t.Helper()
	w.await(job+" has left "+host, func() error {
		hosts := w.hosts(job)
		return cmp.Or(equal(slices.Contains(hosts, host), false), equal(len(hosts), n))
	})
	w.settled(job, n)
}

func TestAnAgentDrainedThroughMesosHasItsTasksReplaced(t *testing.T) {
	w := start(t, 1)
	w.submit(w.idle("service", 3))
	w.settled("service", 3)

	id := &pb.AgentID{Value: new(w.agent("agent-1").ID)}
	w.operate(pb.MasterCall_DRAIN_AGENT, &pb.MasterCall{DrainAgent: &pb.MasterCall_DrainAgent{AgentId: id}})

	w.awaitMovedOff("agent-1", "service", 3)
	w.expect("one task was replaced", equal(w.masterStates("service"), map[string]int{"TASK_KILLED": 1, "TASK_RUNNING": 3}))
}

func (w *world) scheduleMaintenance(windows ...*pb.MaintenanceWindow) {
	w.t.Helper()
	w.operate(pb.MasterCall_UPDATE_MAINTENANCE_SCHEDULE, &pb.MasterCall{
		UpdateMaintenanceSchedule: &pb.MasterCall_UpdateMaintenanceSchedule{Schedule: &pb.MaintenanceSchedule{Windows: windows}},
	})
}

func TestAHostIsDrainedAheadOfItsMaintenanceWindow(t *testing.T) {
	w := start(t, 1)
	w.submit(w.idle("service", 3))
	w.settled("service", 3)

	w.scheduleMaintenance(&pb.MaintenanceWindow{
		MachineIds:     []*pb.MachineID{{Hostname: new("agent-1"), Ip: new("127.0.0.1")}},
		Unavailability: &pb.Unavailability{Start: &pb.TimeInfo{Nanoseconds: new(time.Now().Add(10 * time.Minute).UnixNano())}},
	})

	w.awaitMovedOff("agent-1", "service", 3)
	w.awaitAgent("agent-1", v1.Decommissioned)
	w.expect("the host says why", mentions(w.berth("agent", "show", "agent-1"), "maintenance"))
	w.expect("one task was replaced", equal(w.masterStates("service"), map[string]int{"TASK_KILLED": 1, "TASK_RUNNING": 3}))

	w.scheduleMaintenance()
	w.killReplicas() // a new leader reads the schedule at once, and not half a minute later
	w.startReplicas()
	w.submit(w.batch("afterwards", 1, "", inRack("r1")))
	w.awaitJob("afterwards", v1.JobFinished)
	w.awaitAgent("agent-1", v1.Active)
}

func TestAnotherFrameworksTaskKeepsAHostFromBeingReportedEmpty(t *testing.T) {
	w := start(t, 1)
	other := join(t, w.mesos, 1, "--framework-name=other")
	other.submit(other.idle("tenant", 1, inRack("r1")))
	tenant := other.settled("tenant", 1)
	w.submit(w.idle("service", 3))
	w.settled("service", 3)

	w.berth("agent", "decommission", "agent-1", "--wait", "--ignore-other-frameworks")
	w.awaitMovedOff("agent-1", "service", 3)
	w.await("waiting fails, and names the other task", func() error {
		return mentions(w.exits(1, "", "agent", "decommission", "agent-1", "--wait", "--timeout", "500ms"), "other/tenant")
	})
	w.expect("the other task is left alone", equal(other.living("tenant"), tenant))

	emptied := w.background("agent", "decommission", "agent-1", "--wait")
	other.berth("job", "stop", "tenant")
	w.expect("the host is reported empty", mentions(emptied(), "decommissioned and empty"))
	w.expect("that is true", equal(other.living("tenant"), nil))
}

func TestABlockedDrainSaysWhyAndItsDeadlineFailsOrKills(t *testing.T) {
	w := start(t, 1)
	w.submit(w.idle("pinned", 1, inRack("r1")))
	pinned := w.settled("pinned", 1)

	w.expect("the preview warns", mentions(w.berth("rack", "decommission", "r1", "--dry-run"), "1 would not fit"))
	w.refuses("the deadline has passed", "rack", "decommission", "r1", "--deadline", "500ms", "--wait")
	w.expect("the rack names the job", mentions(w.berth("rack", "show", "r1"), "pinned"))
	w.expect("the task stays", equal(w.living("pinned"), pinned))

	forced := w.berth("rack", "decommission", "r1", "--deadline", "100ms", "--on-deadline", "kill", "--wait")
	w.expect("the kill is not passed off as a move", mentions(forced, "killed at the deadline"))
	w.expect("the task is killed", equal(w.living("pinned"), nil))

	w.berth("rack", "activate", "r1")
	w.expect("the service returns", equal(w.settled("pinned", 1)[0].host, "agent-1"))
}

func TestAnAgentThatReturnsAfterItsTasksWereReplacedLeavesOneCopyOfEach(t *testing.T) {
	w := start(t, 1)
	w.submit(w.idle("service", 3, fields{"unreachable": fields{"replace_after": "100ms"}}))
	w.settled("service", 3)
	w.submit(w.batch("work", 1, untilOpen("returned"), fields{"placement": fields{"prefer_hosts": []string{"agent-1"}}}))
	w.await("the batch task runs", func() error { return equal(w.job("work").Counts.Running, 1) })

	w.cutOff("agent-1")
	w.awaitAgent("agent-1", v1.Dead)
	w.await("the replacement runs beside the original", func() error { return equal(len(w.living("service")), 4) })
	w.reconnect("agent-1")
	w.awaitAgent("agent-1", v1.Active)

	var instances []int
	for _, s := range w.settled("service", 3) {
		instances = append(instances, s.instance)
	}
	slices.Sort(instances)
	w.expect("each instance has one copy", equal(instances, []int{0, 1, 2}))
	w.open("returned")
	w.awaitJob("work", v1.JobFinished)
	w.expectEachOnce("work", 1)
}

func TestADeadAgentsBatchTaskRunsAgainOnlyOnceItIsConfirmedGone(t *testing.T) {
	w := start(t, 1)
	prefer := fields{"placement": fields{"prefer_hosts": []string{"agent-1"}}}
	w.submit(w.batch("work", 1, `[ "$BERTH_HOST" != agent-1 ] || exec sleep 3600`, prefer))
	w.await("the task runs", func() error {
		return cmp.Or(equal(w.job("work").Counts.Running, 1), equal(w.hosts("work"), []string{"agent-1"}))
	})
	w.refuses("registered with Mesos", "agent", "gone", "agent-1")
	w.refuses("registered with Mesos", "agent", "forget", "agent-1")

	w.powerDown("agent-1")
	w.awaitAgent("agent-1", v1.Dead)
	w.await("the task is unreachable", func() error { return equal(w.job("work").Counts.Unreachable, 1) })
	w.refuses("may still be running", "agent", "forget", "agent-1")
	w.expectEachOnce("work", 1)

	w.berth("agent", "gone", "agent-1")
	w.awaitJob("work", v1.JobFinished)
	w.expect("it ran once more", equal(len(w.starts("work")), 2))
	w.berth("agent", "forget", "agent-1")
	_, err := w.api.Agent(w.ctx(), "agent-1")
	w.expect("the host is forgotten", equal(client.HasStatus(err, http.StatusNotFound), true))
}

func TestAHostThatAnAutoscalerRemovesIsForgottenByItself(t *testing.T) {
	w := start(t, 1)
	w.submit(w.idle("service", 3))
	w.settled("service", 3)

	w.berth("agent", "decommission", "agent-1", "--wait", "--forget-when-gone")
	w.awaitMovedOff("agent-1", "service", 3)
	w.powerDown("agent-1")

	w.await("the host is forgotten", func() error { return equal(w.status().Agents.Total, agents-1) })
}
