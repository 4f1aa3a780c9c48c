package sim

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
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
	updateLost
	updateRepeated
	newsLost
	commandRepeated
	batchTaskFails

	// The rest strike at planned times.
	leaderCrash
	leaderFreeze
	leaderDeposed
	streamBreaks
	masterRestart
	taskCrash
	taskSickens
	mesosDrains
	maintenance
	agentCutOff
	agentReboots
	agentReplaced
	racksCutOff
	faultKinds
)

// faults gives each fault its name and, unless it is planned, its chance at each opportunity.
var faults = [faultKinds]struct {
	name   string
	chance float64
}{
	crashBeforeCommit: {name: "crash before a commit", chance: 0.006},
	crashInsideCommit: {name: "crash inside a split commit", chance: 0.08},
	crashAfterCommit:  {name: "crash after a commit", chance: 0.006},
	crashAmongEffects: {name: "crash among effects", chance: 0.005},
	freezeInCommit:    {name: "freeze during a commit", chance: 0.002},
	splitCommit:       {name: "split commit", chance: 0.4},
	commitLost:        {name: "transaction lost", chance: 0.02},
	commitAnswerLost:  {name: "transaction's answer lost", chance: 0.02},
	commitTimesOut:    {name: "commit outcome never learned", chance: 0.004},
	clockSkew:         {name: "clock skew", chance: 0.7},
	lateMessage:       {name: "late message", chance: 0.02},
	callLost:          {name: "call lost", chance: 0.05},
	callFails:         {name: "call fails", chance: 0.005},
	updateLost:        {name: "update lost", chance: 0.03},
	updateRepeated:    {name: "update repeated", chance: 0.05},
	newsLost:          {name: "master's news lost", chance: 0.15},
	commandRepeated:   {name: "answered command repeated", chance: 0.3},
	batchTaskFails:    {name: "batch task fails", chance: 0.2},

	leaderCrash:   {name: "leader crash"},
	leaderFreeze:  {name: "leader freeze"},
	leaderDeposed: {name: "live leader deposed"},
	streamBreaks:  {name: "stream breaks"},
	masterRestart: {name: "master restart"},
	taskCrash:     {name: "task crash"},
	taskSickens:   {name: "task sickens"},
	mesosDrains:   {name: "Mesos drains an agent"},
	maintenance:   {name: "maintenance window"},
	agentCutOff:   {name: "agent cut off"},
	agentReboots:  {name: "agent reboots"},
	agentReplaced: {name: "agent returns under a new ID"},
	racksCutOff:   {name: "two racks cut off"},
}

// planFaults enables a different part of the faults in each run, so that the common ones do not hide the rest.
func (w *world) planFaults() {
	if w.Mix == Restore {
		w.planRestore()
	}
	var planned []fault
	share := pick(w, 0.25, 0.5, 0.8)
	for f := range faultKinds {
		w.enabled[f] = w.chance(share) && (w.Mix != Operations || f >= agentCutOff) || w.Mix != Operations && f == splitCommit
		if w.enabled[f] && f >= leaderCrash {
			planned = append(planned, f)
		}
	}
	for range min(2*len(planned), w.random.IntN(9)) {
		f := pick(w, planned...)
		// Most strike while a command is being carried out, or shortly before one.
		near := pick(w, w.operator.busyAt...) + pick(w, w.upTo(50*time.Millisecond), w.upTo(4*time.Second), -w.upTo(8*time.Second))
		w.after(min(max(pick(w, near, near, w.upTo(stormLength)), 0), stormLength-1), func() {
			w.note(f)
			w.strike(f)
		})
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
}

func (w *world) strike(f fault) {
	m := w.master
	switch f {
	case masterRestart:
		m.restart()
	case taskCrash, taskSickens:
		w.strikeTask(f)
	case agentCutOff, agentReboots, agentReplaced:
		w.busyHost().agent.lose(f, w.upTo(25*time.Second))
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
	case leaderDeposed:
		w.takeOver()
	default:
		if l := w.leader(); l != nil {
			l.strike(f)
		}
	}
}

func (l *leader) strike(f fault) {
	switch {
	case f == leaderCrash:
		l.stop()
	case f == leaderFreeze:
		l.freeze()
	case l.stream != nil:
		l.stream.breakOff()
	}
}

// busyHost mostly picks a host that runs something.
func (w *world) busyHost() *host {
	if running := slices.Collect(w.master.running); len(running) > 0 && w.chance(0.7) {
		return pick(w, running...).agent.host
	}
	return pick(w, w.master.hosts...)
}

func (w *world) strikeTask(f fault) {
	running := slices.Collect(w.master.running)
	if len(running) == 0 {
		return
	}
	switch p := pick(w, running...); {
	case f == taskSickens:
		p.sicken(w.upTo(8 * time.Second))
	case p.Stage.Revocable:
		p.end(protocol.Gone, protocol.Preempted)
	default:
		p.crash()
	}
}
