package sim

import (
	"bytes"
	"slices"
	"strings"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// freeLosses is how many launches in a row may be lost before the next waits for at least firstBackoff.
	freeLosses   = 5
	firstBackoff = 500 * time.Millisecond
	// wakeRounding is how much later than it must the core may ask to be woken: it counts in whole milliseconds.
	wakeRounding = 3 * time.Millisecond
)

// checkCall checks that what a call rests on is stored by the time that it leaves.
func (c *checker) checkCall(call protocol.Call) {
	switch call := call.(type) {
	case protocol.Connect:
		if call.FrameworkID != c.state.Control().FrameworkID {
			c.fail("P2", "framework %s is not the stored one", call.FrameworkID)
		}
	case protocol.Launch:
		c.noteLaunch(call)
	case protocol.Kill:
		main, _ := state.CutMember(call.Task)
		if task := c.tasks[main]; !c.restored && task.State != state.Killing && !task.State.Ended() {
			c.fail("P4", "%s is killed while it is stored as %s", call.Task, task.State)
		}
	case protocol.Acknowledge:
		p := c.master.processes[call.Task]
		if !c.restored && p.ended && bytes.Equal(p.latest.uuid, call.UUID) && !endStored(c.tasks[p.main], p.sidecar) {
			c.fail("P4", "the end of %s is acknowledged before it is stored", call.Task)
		}
	case protocol.AnswerInverse:
		if a := c.inverseOffers[call.ID]; call.Accept {
			c.coverage["inverse offers accepted"]++
			if c.closed(a.host) && c.state.Usage(a.id).Tasks > 0 && !c.restored {
				c.fail("P10", "the inverse offer for %s is accepted while tasks are stored there", a.id)
			}
		}
	}
}

func endStored(task *state.Task, member string) bool {
	return task.State.Ended() || task.Group != nil && slices.ContainsFunc(task.Group.Members, func(m state.Member) bool { return m.Name == member && m.State.Ended() })
}

func (c *checker) noteRefused(launches []launch) {
	if launches != nil {
		c.launches[launches[0].main].refused = true
		c.noteFailure(c.launches[launches[0].main])
	}
}

func (c *checker) noteLaunch(call protocol.Launch) {
	for _, a := range call.Tasks {
		id := a.Task.ID.String()
		if stored := c.tasks[id]; stored == nil || stored.Agent != call.Agent.ID {
			c.fail("P4", "%s is launched before that is stored", id)
		}
		if a.Reserving != nil && c.state.Reservation(a.Reserving.ID) == nil && !c.tasks[id].State.Ended() && !c.restored {
			c.fail("P11", "%s is reserved before that is stored", a.Reserving.ID)
		}
		surges := false
		for other := range c.state.SlotTasks(a.Task.ID.Slot) {
			surges = surges || other.Released && other.State == state.Running
		}
		previous := c.lastLaunch[a.Task.ID.Slot]
		launch := &launchRecord{task: a.Task, stage: a.Stage, surges: surges, at: c.now, previous: previous}
		if c.launches[id] = launch; c.tasks[id] != nil && c.tasks[id].State.Ended() {
			continue // a deposed leader sends it late, and its successor has launched the instance again
		}
		if previous != nil && previous.dropped > freeLosses && c.commandedAt < previous.droppedSince && c.now-previous.at < firstBackoff-c.slack() {
			c.fail("backoff", "%s is launched %s after the last of %d launches that were dropped", id, c.now-previous.at, previous.dropped)
		}
		c.lastLaunch[a.Task.ID.Slot] = launch
	}
}

func (c *checker) noteDropped(id string) {
	l := c.launches[id]
	if l.dropped, l.droppedSince = 1, l.at; l.previous != nil && l.previous.dropped > 0 && l.previous.task.Version == l.task.Version && l.previous.task.ID.Attempt == l.task.ID.Attempt {
		l.dropped, l.droppedSince = l.previous.dropped+1, l.previous.droppedSince
	}
}

// checkAccept checks an ACCEPT as the master reads it: against its offers, and against what its tasks are to run.
func (c *checker) checkAccept(offers []*pb.OfferID, operations []operation) {
	var left holdings
	for _, id := range offers {
		o := c.master.offers[id.GetValue()]
		if o.spent || slices.ContainsFunc(operations, func(op operation) bool {
			return op.launches != nil && op.launches[0].info.AgentId.GetValue() != o.agent.id
		}) {
			c.fail("P7", "offer %s is used twice, or for another agent", o.id)
		}
		o.spent = true
		left.add(o.holdings)
	}
	claim := func(what string, taken holdings) {
		if !left.covers(taken) {
			c.fail("P7", "%s asks for %v and %+v, and %v and %+v are left of its offers", what, taken.resources, taken.reserved.besideVolumes(), left.resources, left.reserved.besideVolumes())
		}
		left.take(taken)
	}
	sharers := map[string]int{}
	for _, o := range operations {
		if o.launches == nil {
			claim("an operation", o.from)
			left.add(o.to)
			continue
		}
		l, taken := o.launches[0], holdings{}
		task, stage := c.launches[l.main].task, c.launches[l.main].stage
		for _, member := range o.launches {
			taken.add(member.holdings)
		}
		if len(task.Ports) != len(stage.Ports) || (l.sum(true).CPUs > 0) != stage.Revocable || (l.executor != nil) != (stage.Executor != nil) || len(o.launches) != 1+len(stage.Sidecars) {
			c.fail("P7", "%s gets the wrong number of ports, tier of cpus, executor or sidecars", l.id)
		}
		need := task.Need
		if l.executor != nil {
			id := l.executor.ExecutorId.GetValue()
			if sharers[id]++; sharers[id] == 1 {
				c.coverage["shared executors"]++
				taken.add(c.master.readHoldings(l.executor.Resources))
				need = need.Plus(stage.Executor.Resources.Amounts())
			} else if sharers[id] > stage.Executor.Slots {
				c.fail("P7", "the executor of %s has more tasks than slots", l.id)
			}
		}
		got := taken.sum(false).Plus(taken.sum(true))
		if stage.HasPersistentVolumes() {
			got = taken.reserved.besideVolumes()
		}
		if claim(l.id, taken); got != need || slices.ContainsFunc(task.Ports, func(port uint16) bool { return taken.ports&(1<<(port-firstPort)) == 0 }) {
			c.fail("P7", "%s asks for %+v, and needs %+v and the ports %v", l.id, got, need, task.Ports)
		}
	}
}

// checkAtRest looks at a leader that has committed everything and means to sleep. An early step could make up for
// something that the core forgot, so it is taken only at times.
func (l *leader) checkAtRest(wake time.Duration) {
	if !l.deposed() && l.chance(0.1) {
		l.checkReasons()
		l.checkAttention()
	}
	if !l.chance(0.2) {
		return
	}
	early := min(wake-wakeRounding, l.upTo(4*time.Second))
	due, heard := l.now+early, l.clocks.heard
	l.setTimer(early, func() {
		// It may have been frozen meanwhile, or have learnt another time.
		if l.core.asleep = l.now == due && !l.inboxReady && !l.committing && l.clocks.heard == heard; l.core.asleep {
			l.coverage["early steps"]++
		}
		l.step()
		l.core.asleep = false
	})
}

// checkReasons checks that each job with a waiting task, and each drain with a task that stays, says why.
func (l *leader) checkReasons() {
	var query scheduler.Query
	stored := l.checker.state
	for task := range stored.TasksFrom(state.TaskID{}) {
		if waits := task.State == state.Pending || task.State == state.Unreachable && !task.Released; waits && !slices.Contains(query.Waiting, task.ID.Job.Name) && !stored.JobByKey(task.ID.Job).Deleted {
			query.Waiting = append(query.Waiting, task.ID.Job.Name)
		}
		intent := stored.Governing(task.Host, task.Rack)
		if task.State == state.Running && !task.System && intent != nil && intent.Want == state.Decommission && !slices.Contains(query.Blocked, intent.Target) {
			query.Blocked = append(query.Blocked, intent.Target)
		}
	}
	if len(query.Waiting)+len(query.Blocked) == 0 {
		return
	}
	answer := l.core.answer(query)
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
