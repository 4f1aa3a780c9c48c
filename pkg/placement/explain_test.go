package placement

import (
	"fmt"
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestATaskLargerThanAnyAgentSaysSoAtOnceAndBlocksNoOther(t *testing.T) {
	w := newWorld(t)
	w.fleet(2, 1, large)
	w.submit("huge", 1, stageOf(size(1, 131072), job.Placement{}))
	w.expectWhy("huge", InsufficientMem, "the task is larger than any agent that it may use; 2 agents lack memory: 128 GiB needed, the largest has 64 GiB")
	w.expect(w.Demand(w.now).Waiting, true)
	w.submit("web", 1, small(job.Placement{}))
	w.expect(len(w.cycle()), 1)
}

func TestAgentsThatSendNoOfferAreJudgedByWhatTheyRun(t *testing.T) {
	w := newWorld(t)
	w.fleet(12, 3, size(16, 8192))
	w.submit("db", 12, withExecutor(stageOf(size(1, 3072), job.Placement{Agents: job.Separate}), 1, size(0, 1024)))
	w.cycle()
	w.submit("web", 2, stageOf(size(1, 4096), job.Placement{}))
	w.expectWhy("web", NoOffers, "12 agents should have room for 1 cpu, 4 GiB mem; waiting for an offer from Mesos")
	for a := range w.s.Agents("") {
		w.SetOthers(a.ID, size(0, 3072))
	}
	w.SetOthers("h7", size(0, 2048)) // half of it is the executor's
	w.expect(w.Explain(key("web"), w.now), "[{INSUFFICIENT_MEM 12 agents lack memory: 4 GiB needed, the best has 3 GiB free 2 }]")
}

func TestRevocableAndOrdinaryCPUsAreKeptApart(t *testing.T) {
	w := newWorld(t)
	w.agent("h0", "r", size(2, 1000), func(a *state.Agent) { a.Revocable = size(3, 0) })
	spare := small(job.Placement{})
	spare.Revocable = true
	w.submit("spare", 4, spare)
	w.submit("web", 1, small(job.Placement{}))
	w.cycle()
	w.expectHosts("spare", "h0:3")
	w.expectWhy("spare", InsufficientCPUs, "1 agent lacks revocable cpus: 1 cpu needed, the best has 0 cpus free")
	w.submit("more", 1, stageOf(size(1.5, 100), job.Placement{}))
	w.expectWhy("more", InsufficientCPUs, "1 agent lacks cpus: 1.5 cpus needed, the best has 1 cpu free")
}

func withPorts(ports ...job.Port) *job.Stage {
	stage := small(job.Placement{})
	stage.Ports = ports
	return stage
}

func TestAPortThatIsLackingIsNamedWithTheOfferedRanges(t *testing.T) {
	w := newWorld(t)
	w.fleet(2, 1, large)
	w.submit("outside", 1, withPorts(job.Port{Host: 9090}))
	w.submit("inside", 3, withPorts(job.Port{Host: 31053}))
	w.cycle()
	w.submit("many", 1, withPorts(make(job.Ports, 100)...))
	w.expectWhy("outside", InsufficientPorts, "2 agents lack port 9090: the offered ports are 31000-31099")
	w.expectWhy("inside", InsufficientPorts, "2 agents lack port 31053: it is in use; the offered ports are 31000-31099")
	w.expectWhy("many", InsufficientPorts, "2 agents lack ports: 100 needed, the best has 99 free")
}

func TestEachAgentThatIsOutOfTheQuestionHasItsReason(t *testing.T) {
	w := newWorld(t)
	w.submit("web", 1, small(job.Placement{Racks: []string{"r0", "r1", "r2", "r3"}}))
	w.expectWhy("web", NoOffers, "no agent is registered with Mesos")
	w.fleet(5, 5, large)
	w.want(state.RackScope, "r0", state.Decommission)
	w.want(state.HostScope, "h1", state.Decommission)
	w.want(state.HostScope, "h2", state.Freeze)
	w.SetOthers("h3", size(15.5, 0))
	w.expect(w.Explain(key("web"), w.now), []Waiting{
		{InsufficientCPUs, "1 agent lacks cpus: 1 cpu needed, the best has 0.5 cpus free", 1, ""},
		{RackDecommissioning, "1 agent is out of service with rack r0", 1, ""},
		{AgentDecommissioning, "1 agent is out of service: h1", 1, ""},
		{Frozen, "1 agent is frozen: host h2", 1, ""},
		{RackAffinity, "1 agent is in rack r4, and the job may use only r0, r1, r2 and others", 1, ""},
	})
}

func TestLostAndDeactivatedAgentsAreNamed(t *testing.T) {
	w := newWorld(t)
	w.submit("web", 1, small(job.Placement{}))
	w.agent("h0", "r", large, func(a *state.Agent) { a.Liveness = state.Gone })
	w.expectWhy("web", NoOffers, "1 agent is lost: h0")
	w.agent("h0", "r", large, func(a *state.Agent) { a.Deactivated = true })
	w.expectWhy("web", NoOffers, "1 agent is deactivated in Mesos: h0")
}

func TestTheReasonsOfALargeWorkflowAreBoundedAndCountEveryTask(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(0.5, 1000))
	for step := range int32(1000) {
		stage := small(job.Placement{})
		stage.Name = fmt.Sprint("step", step)
		w.submit("flow", 2, stage, func(t *state.Task) { t.ID.Step = step })
	}
	why := w.Explain(key("flow"), w.now)
	rest := why[len(why)-1]
	w.expect([]any{len(why), why[0].Step, rest.Step, rest.Tasks}, []any{maxNamedSteps + 1, "step0", "", 2 * (1000 - maxNamedSteps)})
}

func TestAShortfallIsInTheUnitOfTheNeed(t *testing.T) {
	for want, mib := range map[string][2]resource.Milli{"3.99 GiB": {4096, 4095}, "1024 MiB": {1500, 1024}, "64 GiB": {1 << 20, 1 << 16}} {
		if got := formatBeside(mib[0]*resource.Unit, resource.Mem, mib[1]*resource.Unit); got != want {
			t.Errorf("%d MiB beside %d MiB reads %s", mib[1], mib[0], got)
		}
	}
}
