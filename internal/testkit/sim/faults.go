package sim

import (
	"slices"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// The longest that each of these takes.
const (
	maxLatency        = 2 * time.Second
	maxFreeze         = 4 * time.Second
	maxReregistration = 8 * time.Second
)

type fault uint8

const (
	crashBeforeCommit fault = iota
	crashInsideCommit
	crashAfterCommit
	crashAmongEffects
	freezeInCommit
	splitCommit
	commitLost
	commitAnswerLost
	commitTimesOut
	clockSkew
	lateMessage
	callLost
	callFails
	launchRefused
	updateLost
	updateRepeated
	eventLost
	commandRepeated
	batchTaskFails
	operationFails

	// The rest are injected at planned times.
	leaderCrash
	leaderFreeze
	leaderDeposed
	leaderHandsOver
	streamBreaks
	masterRestart
	masterSlowsDown
	replicasDown
	etcdDown
	mastersDown
	launchesDropped
	taskCrash
	taskFailsChecks
	mesosDrains
	maintenance
	agentDiesWithMaster
	agentCutOff
	agentReboots
	agentReplaced
	racksCutOff
	faultKinds
)

// faults gives each fault its name and, unless it is planned, its chance at each opportunity.
// One that hinders can keep a sound version from being deployed in time. The loss of Berth, etcd or a master cannot.
var faults = [faultKinds]struct {
	name    string
	chance  float64
	hinders bool
}{
	crashBeforeCommit: {name: "crash before a commit", chance: 0.006},
	crashInsideCommit: {name: "crash inside a split commit", chance: 0.08},
	crashAfterCommit:  {name: "crash after a commit", chance: 0.006},
	crashAmongEffects: {name: "crash among effects", chance: 0.008},
	freezeInCommit:    {name: "freeze during a commit", chance: 0.002},
	splitCommit:       {name: "split commit", chance: 0.4},
	commitLost:        {name: "transaction lost", chance: 0.02},
	commitAnswerLost:  {name: "transaction's answer lost", chance: 0.02},
	commitTimesOut:    {name: "commit outcome never learned", chance: 0.004},
	clockSkew:         {name: "wrong clock", chance: 0.7},
	lateMessage:       {name: "late message", chance: 0.02, hinders: true},
	callLost:          {name: "call lost", chance: 0.05, hinders: true},
	callFails:         {name: "call fails", chance: 0.008},
	launchRefused:     {name: "launch refused", chance: 0.02, hinders: true},
	updateLost:        {name: "update lost", chance: 0.03, hinders: true},
	updateRepeated:    {name: "update repeated", chance: 0.05},
	eventLost:         {name: "master's event lost", chance: 0.15, hinders: true},
	commandRepeated:   {name: "answered command repeated", chance: 0.3},
	operationFails:    {name: "operation on a reservation fails", chance: 0.15, hinders: true},
	batchTaskFails:    {name: "batch task fails", chance: 0.2},

	leaderCrash:         {name: "leader crash"},
	leaderFreeze:        {name: "leader freeze"},
	leaderDeposed:       {name: "live leader deposed"},
	leaderHandsOver:     {name: "handover"},
	streamBreaks:        {name: "stream breaks"},
	masterRestart:       {name: "master restart"},
	masterSlowsDown:     {name: "master slow to list agents"},
	replicasDown:        {name: "outage of every replica"},
	etcdDown:            {name: "outage of etcd"},
	mastersDown:         {name: "outage of every master"},
	launchesDropped:     {name: "every launch dropped", hinders: true},
	taskCrash:           {name: "task crash", hinders: true},
	taskFailsChecks:     {name: "task fails its checks", hinders: true},
	mesosDrains:         {name: "Mesos drains an agent", hinders: true},
	maintenance:         {name: "maintenance window", hinders: true},
	agentDiesWithMaster: {name: "agent stays among the recovered", hinders: true},
	agentCutOff:         {name: "agent cut off", hinders: true},
	agentReboots:        {name: "agent reboots", hinders: true},
	agentReplaced:       {name: "agent returns under a new ID", hinders: true},
	racksCutOff:         {name: "two racks cut off", hinders: true},
}

// enables picks a different part of the faults for each run, so that the common ones do not hide the rest.
func (w *world) enables(f fault, share float64) bool {
	if f == operationFails && !w.Features {
		return false
	}
	switch w.Mix {
	case Operations:
		return f >= agentCutOff && w.chance(share)
	case Outages:
		return f >= replicasDown && f <= mastersDown || f == clockSkew && w.chance(share)
	}
	return f == splitCommit || w.chance(share)
}

func (w *world) planFaults() {
	if w.Mix == Restore {
		w.planRestore()
	}
	var planned []fault
	share := pick(w, 0.25, 0.5, 0.8)
	for f := range faultKinds {
		if w.enabled[f] = w.enables(f, share); w.enabled[f] && f >= leaderCrash {
			planned = append(planned, f)
		}
	}
	for range min(2*len(planned), w.random.IntN(10)) {
		f := pick(w, planned...)
		// Most come while a command is being carried out, or shortly before one.
		near := pick(w, w.operator.busyAt...) + pick(w, w.upTo(50*time.Millisecond), w.upTo(4*time.Second), -w.upTo(8*time.Second))
		w.plan(min(max(pick(w, near, near, w.upTo(faultPhase)), 0), faultPhase-1), func() { w.inject(f) })
	}
}

// happens decides whether a fault takes this opportunity.
func (w *world) happens(f fault) bool {
	if w.calm || !w.enabled[f] || !w.chance(faults[f].chance) {
		return false
	}
	w.note(f)
	return true
}

func (w *world) note(f fault) {
	w.coverage[faults[f].name]++
	w.log("fault", faults[f].name)
	if faults[f].hinders {
		w.checker.noteHindrance()
	}
}

func (w *world) inject(f fault) {
	w.note(f)
	switch m := w.master; f {
	case replicasDown, etcdDown, mastersDown:
		w.beginOutage(f)
	case masterRestart:
		m.restart(w.upTo(3 * time.Second))
	case launchesDropped:
		m.dropsUntil = w.now + w.upTo(5*time.Second)
	case masterSlowsDown:
		m.surveyTime = w.upTo(4 * time.Second)
	case agentDiesWithMaster:
		w.busyHost().agent.lose(f, w.upTo(150*time.Second))
		m.restart(w.upTo(3 * time.Second))
	case taskCrash, taskFailsChecks:
		w.injectIntoTask(f)
	case agentCutOff, agentReboots, agentReplaced:
		w.loseAgent(f)
	case mesosDrains:
		w.busyHost().agent.drain(w.upTo(20 * time.Second))
	case maintenance:
		w.busyHost().planMaintenance(w.upTo(40 * time.Second))
	case racksCutOff:
		spared, outage := pick(w, racks...), w.upTo(25*time.Second)
		for _, h := range m.hosts {
			if h.rack != spared {
				h.agent.lose(agentCutOff, outage)
			}
		}
	default:
		if l := w.leader(); l != nil {
			l.inject(f)
		}
	}
}

// loseAgent at times has the agent return while every replica is down, so that a cold start meets its strays.
func (w *world) loseAgent(f fault) {
	outage := w.upTo(25 * time.Second)
	w.busyHost().agent.lose(f, outage)
	if f == agentCutOff && w.enabled[replicasDown] && w.now+outage < w.calmAt() && w.chance(0.3) {
		w.after(outage-time.Millisecond, func() { w.inject(replicasDown) })
	}
}

func (l *leader) inject(f fault) {
	switch {
	case f == leaderCrash:
		l.stop()
	case f == leaderFreeze:
		l.freeze()
	case f == leaderHandsOver:
		l.run(l.handOver)
	case f == leaderDeposed:
		l.whenElectable(l.takeOver)
	case l.connection != nil:
		c := l.connection
		c.run(func() { c.End(errClosed) })
	}
}

// busyHost mostly picks a host that runs something.
func (w *world) busyHost() *host {
	if running := slices.Collect(w.master.running); len(running) > 0 && w.chance(0.7) {
		return pick(w, running...).agent.host
	}
	return pick(w, w.master.hosts...)
}

func (w *world) injectIntoTask(f fault) {
	running := slices.Collect(w.master.running)
	if len(running) == 0 {
		return
	}
	switch p := pick(w, running...); {
	case f == taskFailsChecks:
		p.failChecks(w.upTo(8 * time.Second))
	case p.stage.Revocable:
		p.end(pb.TaskState_TASK_GONE, pb.TaskStatus_REASON_CONTAINER_PREEMPTED)
	default:
		p.crash()
	}
}
