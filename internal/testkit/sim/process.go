package sim

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A task's first argument says how its process behaves. A second one tells versions apart.
const (
	serves        = "serve"
	crashes       = "crash"          // soon after its start
	neverHealthy  = "never-healthy"  // it passes no health check
	exitsLate     = "exit-late"      // it serves for some seconds, and then exits
	unhealthyLate = "unhealthy-late" // it serves for some seconds, and then fails every check
	oversized     = "oversized"      // no agent has the memory that it asks for
	works         = "work"           // it exits 0 after a while
	hangs         = "hang"
	bloats        = "bloat" // it works, given bloatedMem
)

const (
	hostMem    = 4096 * resource.Unit
	bloatedMem = 256 * resource.Unit
	// maxQueuedChecks bounds the failed checks that wait for acknowledgement, so that a long outage costs nothing.
	maxQueuedChecks = 4
)

// process is the true life of one accepted task. It behaves as the launch's message says.
type process struct {
	*world
	launch
	*launchRecord
	agent          *agent
	args           []string
	sharedExecutor *executor
	// A task's main process has its sidecars, and each of those has the main process.
	sidecars    []*process
	mainProcess *process

	arrived, started, dying, ended bool
	killedBy                       pb.TaskStatus_Reason
	forgotten                      bool // by the master

	healthy, everServed bool
	servedAt            time.Duration // when it first served
	failingUntil        time.Duration
	// failedChecks counts those in a row, and mostFailedChecks is the longest such series.
	failedChecks, mostFailedChecks int
	checksSuspended                bool

	unacknowledged    []status
	latest, forwarded status
	resendTimer       event
	toldTerm          int64 // of the last leader that heard of it
}

func newProcess(a *agent, l launch) *process {
	p := &process{world: a.world, launch: l, launchRecord: a.checker.launches[l.main], agent: a, args: l.info.GetCommand().GetArguments()}
	if l.info.Data != nil {
		var data mesos.TaskData
		p.args = must(&data, json.Unmarshal(l.info.Data, &data)).Args
	}
	if p.args[0] == "sh" { // a script that finds the group's volumes, and then runs the arguments
		p.args = p.stage.Member(l.sidecar).Args
	}
	p.latest.state, p.forwarded.state = pb.TaskState_TASK_STAGING, pb.TaskState_TASK_STAGING
	return p
}

func (p *process) alive() bool    { return p.started && !p.ended }
func (p *process) serving() bool  { return p.alive() && p.healthy && !p.dying }
func (p *process) finished() bool { return p.latest.state == pb.TaskState_TASK_FINISHED }

// group returns all the processes of p's task.
func (p *process) group() []*process {
	main := cmp.Or(p.mainProcess, p)
	return append([]*process{main}, main.sidecars...)
}

// anyMember reports whether something holds for one of those.
func (p *process) anyMember(holds func(*process) bool) bool {
	return slices.ContainsFunc(p.group(), holds)
}

// later does something unless the process has ended or is being killed by then.
func (p *process) later(wait time.Duration, do func()) {
	p.after(wait, func() {
		if !p.ended && !p.dying {
			do()
		}
	})
}

func (p *process) arrive() {
	p.arrived = true
	p.later(p.upTo(50*time.Millisecond), p.start)
}

func (p *process) start() {
	p.log(p.agent.id, "starts", p.id, p.args)
	if p.sidecar == "" {
		p.checker.checkStart(p)
		p.checker.checkData(p)
	}
	p.started = true
	p.report(status{state: pb.TaskState_TASK_STARTING})
	p.later(p.upTo(pick(p.world, 2*time.Millisecond, time.Second)), p.run)
}

func (p *process) run() {
	p.report(status{state: pb.TaskState_TASK_RUNNING})
	behaviour := p.args[0]
	switch check := p.info.HealthCheck; {
	case check == nil:
		p.serve()
	case behaviour == neverHealthy:
		// Mesos reports no failure within the grace.
		p.later(duration(check.GetGracePeriodSeconds()), func() { p.failChecks(forever) })
	default:
		p.later(p.upTo(2*time.Second), p.check)
	}
	late := 2*time.Second + p.upTo(pick(p.world, 2*time.Second, 10*time.Second))
	switch {
	case behaviour == crashes, p.task.Batch() && p.happens(batchTaskFails):
		p.later(p.upTo(time.Second), p.crash)
	case behaviour == exitsLate:
		p.later(late, pick(p.world, p.crash, p.finish))
	case behaviour == unhealthyLate:
		p.later(late, func() { p.failChecks(forever) })
	case behaviour == bloats && p.sum(false).Mem < bloatedMem:
		p.later(p.upTo(time.Second), func() { p.end(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_CONTAINER_LIMITATION_MEMORY) })
	case behaviour == works || behaviour == bloats:
		p.later(p.upTo(pick(p.world, time.Second, 8*time.Second)), p.finish)
	}
}

func (p *process) serve() {
	if p.healthy = true; !p.everServed {
		p.everServed, p.servedAt = true, p.now
	}
}

// failChecks has the health check fail for a while, if there is one and it does not fail already.
func (p *process) failChecks(length time.Duration) {
	if p.info.HealthCheck != nil && (p.serving() || length == forever) {
		if p.failingUntil = p.now + length; p.failedChecks == 0 {
			p.check()
		}
	}
}

// check reports each failed health check, and the first that passes.
func (p *process) check() {
	update := status{state: pb.TaskState_TASK_RUNNING, reason: pb.TaskStatus_REASON_TASK_HEALTH_CHECK_STATUS_UPDATED, health: state.Healthy}
	if p.now >= p.failingUntil {
		p.serve()
		p.failedChecks = 0
		p.report(update)
		return
	}
	p.healthy, update.health = false, state.Unhealthy
	p.failedChecks++
	p.mostFailedChecks = max(p.mostFailedChecks, p.failedChecks)
	p.checker.noteFailure(p.launchRecord)
	p.report(update)
	if p.checksSuspended = len(p.unacknowledged) >= maxQueuedChecks; !p.checksSuspended {
		p.checkAgain()
	}
}

func (p *process) checkAgain() { p.later(duration(p.info.HealthCheck.GetIntervalSeconds()), p.check) }

func (p *process) crash()  { p.end(pb.TaskState_TASK_FAILED, noReason) }
func (p *process) finish() { p.end(pb.TaskState_TASK_FINISHED, noReason) }

func (p *process) kill(reason pb.TaskStatus_Reason) {
	switch {
	case p.ended || p.dying || !p.arrived && p.sidecar != "":
	case !p.started:
		p.killedBy = reason
		p.end(pb.TaskState_TASK_KILLED, reason)
	default:
		p.coverage["processes killed"]++
		p.dying, p.killedBy = true, reason
		p.report(status{state: pb.TaskState_TASK_KILLING})
		grace := time.Duration(p.info.KillPolicy.GetGracePeriod().GetNanoseconds())
		p.after(p.upTo(pick(p.world, 5*time.Millisecond, grace)), func() { p.end(pb.TaskState_TASK_KILLED, reason) })
	}
}

func (p *process) end(final pb.TaskState, reason pb.TaskStatus_Reason) {
	if !p.arrived || p.ended {
		return
	}
	p.ended = true
	if final != pb.TaskState_TASK_KILLED {
		p.checker.noteFailure(p.launchRecord)
	}
	p.report(status{state: final, reason: reason})
	p.release()
	if final != pb.TaskState_TASK_FINISHED && reason != pb.TaskStatus_REASON_AGENT_RESTARTED {
		for _, other := range p.group() {
			other.kill(p.killedBy) // as the default executor does
		}
	}
}

// release gives the task's resources back.
func (p *process) release() {
	p.agent.used.take(p.holdings)
	if p.sharedExecutor != nil {
		p.agent.leaveExecutor(p.sharedExecutor)
	}
	p.master.allocateSoon()
}
