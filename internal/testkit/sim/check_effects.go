package sim

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// checkCall checks that what a call rests on is stored by the time that it leaves.
func (g *ledger) checkCall(call protocol.Call) {
	g.checkHeld(call)
	switch call := call.(type) {
	case protocol.Connect:
		if call.FrameworkID != g.state.Control().FrameworkID {
			g.fail("P2", "framework %s is not the stored one", call.FrameworkID)
		}
	case protocol.Launch:
		g.checkLaunch(call)
	case protocol.Kill:
		if task := g.tasks[call.Task]; task.State != state.Killing && !task.State.Ended() && !g.rewound {
			g.fail("P4", "%s is killed while it is stored as %s", call.Task, task.State)
		}
	case protocol.Acknowledge:
		p := g.master.processes[call.Task]
		if p.ended && bytes.Equal(p.latest.UUID, call.UUID) && !g.tasks[call.Task].State.Ended() && !g.rewound {
			g.fail("P4", "the end of %s is acknowledged before it is stored", call.Task)
		}
	}
}

func (g *ledger) checkLaunch(call protocol.Launch) {
	var left goods
	for _, id := range call.Offers {
		o := g.master.offers[id]
		if o.spent || o.agent.id != call.Agent.ID {
			g.fail("P7", "offer %s is used twice, or for another agent", id)
		}
		o.spent, left = true, left.plus(o.goods)
	}
	claim := func(task state.TaskID, takes resource.Pool, need resource.Amounts, ports []uint16) {
		taken := g.goodsOf(takes)
		if !left.covers(taken) {
			g.fail("P7", "%s asks for %v, and %v is left of its offers", task, taken, left)
		}
		if taken.sum(false).Plus(taken.sum(true)) != need || slices.ContainsFunc(ports, func(port uint16) bool { return taken.ports&(1<<(port-firstPort)) == 0 }) {
			g.fail("P7", "%s asks for %v, and needs %+v and the ports %v", task, taken, need, ports)
		}
		left = left.minus(taken)
	}
	sharers := map[*placement.Executor]int{}
	for _, a := range call.Tasks {
		if stored := g.tasks[a.Task.ID.String()]; stored == nil || stored.Agent != call.Agent.ID {
			g.fail("P4", "%s is launched before that is stored", a.Task.ID)
		}
		if len(a.Ports) != len(a.Stage.Ports) || (g.goodsOf(a.Takes).sum(true).CPUs > 0) != a.Stage.Revocable {
			g.fail("P7", "%s gets the wrong number of ports, or the wrong tier of cpus", a.Task.ID)
		}
		claim(a.Task.ID, a.Takes, a.Task.Need, a.Ports)
		if a.Stage.Executor == nil {
			continue
		}
		if sharers[a.Executor]++; sharers[a.Executor] == 1 {
			g.coverage["shared executors"]++
			claim(a.Task.ID, a.Executor.Takes, a.Stage.Executor.Resources.Amounts(), a.Executor.Ports)
		} else if sharers[a.Executor] > a.Stage.Executor.Slots {
			g.fail("P7", "the executor of %s has more tasks than slots", a.Task.ID)
		}
	}
}

// checkAtRest looks at a leader that has committed everything and means to sleep. Either look touches the core, and could
// make up for something that it forgot, so each is taken only at times.
func (l *leader) checkAtRest(wake time.Duration) {
	if !l.deposed() && l.chance(0.25) {
		l.checkReasons()
	}
	if !l.chance(0.2) {
		return
	}
	early := min(wake-time.Millisecond, l.upTo(4*time.Second))
	due := l.now + early
	l.setAlarm(early, func() {
		if l.now == due { // else it was frozen meanwhile
			l.coverage["early steps"]++
			l.core.Step(l.wallClock(), nil)
			if batch := l.core.Take(); batch != nil {
				l.fail("wake", "%s would sleep %s longer, and has work: %s", l, wake-early, describe(batch))
			}
		}
		l.setAlarm(max(due+wake-early-l.now, 0), l.step)
	})
}

// checkReasons checks that each job with a waiting task, and each drain with a task that stays, says why.
func (l *leader) checkReasons() {
	var query scheduler.Query
	stored := l.ledger.state
	for task := range stored.TasksFrom(state.TaskID{}) {
		if waits := task.State == state.Pending || task.State == state.Unreachable && !task.Released; waits && !slices.Contains(query.Waiting, task.ID.Job.Name) {
			query.Waiting = append(query.Waiting, task.ID.Job.Name)
		}
		intent := stored.Governing(task.Host, task.Rack)
		if task.State == state.Running && intent != nil && intent.Want == state.Decommission && !slices.Contains(query.Blocked, intent.Target) {
			query.Blocked = append(query.Blocked, intent.Target)
		}
	}
	answer := l.core.Snapshot().Answer(query)
	for _, name := range query.Waiting {
		l.checkReason(name, answer.Waiting[name])
	}
	for i, target := range query.Blocked {
		var reasons []placement.Waiting
		for _, blocker := range answer.Blocked[i] {
			reasons = append(reasons, blocker.Waiting)
		}
		l.checkReason("the drain of "+target.String(), reasons)
	}
}

func (l *leader) checkReason(subject string, reasons []placement.Waiting) {
	l.coverage["waits explained"]++
	if len(reasons) == 0 {
		l.fail("P8", "%s waits, and does not say why", subject)
	}
	for _, why := range reasons {
		shortage := strings.HasPrefix(string(why.Reason), "INSUFFICIENT") || why.Reason == placement.Budget
		if why.Reason == "" || why.Detail == "" || shortage && !strings.ContainsAny(why.Detail, "0123456789") {
			l.fail("P8", "%s waits with no reason or no amount: %+v", subject, why)
		}
	}
}
