package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/local"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// awaitWaiting waits until a job gives this reason, and returns the detail.
func (w *world) awaitWaiting(job, reason string) (detail string) {
	w.t.Helper()
	w.await(job+" waits for "+reason, func() error {
		waiting := w.job(job).Waiting
		for _, wait := range waiting {
			if detail = wait.Detail; wait.Reason == reason {
				return nil
			}
		}
		return fmt.Errorf("it waits for %+v", waiting)
	})
	return detail
}

// awaitQuiet waits until a job waits, and Berth has then held no offer for a second. Berth is idle from then on.
func (w *world) awaitQuiet(job string) {
	w.t.Helper()
	quiet := time.Now()
	w.await("Berth is quiet", func() error {
		if w.status().Mesos.Offers > 0 || len(w.job(job).Waiting) == 0 {
			quiet = time.Now()
		}
		return equal(time.Since(quiet) > time.Second, true)
	})
}

// Without offers, Berth would learn of the agent only from its next survey, which is 30 s after the last.
func TestAWaitingJobStartsAsSoonAsAnAgentThatFitsIsReactivated(t *testing.T) {
	w := start(t, 1)
	id := &pb.AgentID{Value: new(w.agent("agent-1").ID)}
	w.operate(pb.MasterCall_DEACTIVATE_AGENT, &pb.MasterCall{DeactivateAgent: &pb.MasterCall_DeactivateAgent{AgentId: id}})
	w.killReplicas() // a new leader surveys at once
	w.startReplicas()
	w.submit(w.batch("waiting", 1, "", inRack("r1")))
	w.awaitQuiet("waiting")

	w.operate(pb.MasterCall_REACTIVATE_AGENT, &pb.MasterCall{ReactivateAgent: &pb.MasterCall_ReactivateAgent{AgentId: id}})
	w.awaitStart("waiting", "the reactivation", time.Now(), 15*time.Second)
}

func TestAWaitingJobStartsAsSoonAsAnAgentThatFitsJoins(t *testing.T) {
	e := startEnsemble(t, ensembleOptions{})
	e.submit(e.batch("waiting", 1, "", inRack("r4")))
	e.awaitQuiet("waiting")

	if e.real != nil {
		e.real.AddAgent("r4")
	} else {
		_, err := e.local.AddAgent(local.Agent{Host: "agent-4", Rack: "r4"})
		e.check(err)
	}
	e.awaitStart("waiting", "the agent joined", time.Now(), 15*time.Second)
}

func TestAnInverseOfferIsAcceptedOnceItsHostIsEmpty(t *testing.T) {
	w := start(t, 1)
	w.submit(w.idle("service", 3, quickMoves))
	w.settled("service", 3)
	w.await("Berth asks for no offers", func() error { return equal(w.status().Mesos.Suppressed, true) })

	w.scheduleMaintenance(&pb.MaintenanceWindow{
		MachineIds:     []*pb.MachineID{{Hostname: new("agent-1"), Ip: new("127.0.0.1")}},
		Unavailability: &pb.Unavailability{Start: &pb.TimeInfo{Nanoseconds: new(time.Now().Add(10 * time.Minute).UnixNano())}},
	})

	w.await("the master has Berth's consent", func() error {
		var answers []pb.InverseOfferStatus_Status
		status := w.operate(pb.MasterCall_GET_MAINTENANCE_STATUS, &pb.MasterCall{}).GetGetMaintenanceStatus().GetStatus()
		for _, machine := range status.GetDrainingMachines() {
			for _, answer := range machine.GetStatuses() {
				answers = append(answers, answer.GetStatus())
			}
		}
		return equal(answers, []pb.InverseOfferStatus_Status{pb.InverseOfferStatus_ACCEPT})
	})
	w.expect("the host was empty by then", equal(strings.Contains(fmt.Sprint(w.hosts("service")), "agent-1"), false))
}

func (w *world) limitCPUs(role string, cpus float64) {
	if !mesostest.Available() {
		w.check(w.Local.SetQuota(role, map[string]float64{"cpus": cpus}))
		return
	}
	w.askMasterIn("application/json", http.MethodPost, "/api/v1", fmt.Appendf(nil,
		`{"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": [{"role": %q, "limits": {"cpus": {"value": %v}}}]}}`, role, cpus))
}

func TestAJobThatItsRolesQuotaHoldsBackNamesTheQuota(t *testing.T) {
	t.Parallel()
	w := join(t, newMesos(t), 1, "--roles=team")
	w.limitCPUs("team", 2)
	oneCPU := fields{"resources": fields{"cpus": 1, "mem": 32}}
	w.submit(w.spec("service", "first", 2, "exec sleep 3600", oneCPU))
	w.settled("first", 2)
	w.killReplicas() // a new leader surveys at once
	w.startReplicas()

	second := w.batch("second", 1, "", oneCPU)
	w.await("the preview names the quota", func() error {
		preview, _ := w.try(w.file(second), "run", "-", "--dry-run")
		return mentions(preview, "quota")
	})
	w.submit(second)
	detail := w.awaitWaiting("second", "ROLE_QUOTA")
	w.expect("the reason names the role and the amount", cmp.Or(mentions(detail, "team"), mentions(detail, "2 cpus")))

	w.berth("job", "stop", "first")
	w.awaitJob("second", v1.JobFinished)
}

func TestADrainEndsThoughEverySurveyOutlastsTheNext(t *testing.T) {
	t.Parallel()
	w := join(t, nil, 1)
	w.submit(w.idle("service", 3, quickMoves))
	w.settled("service", 3)
	w.Local.DelayAgentList(3500 * time.Millisecond)

	w.expect("the drain ends", mentions(w.berth("agent", "decommission", "agent-1", "--wait"), "empty"))
	w.awaitMovedOff("agent-1", "service", 3)
}
