package sim

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// floorSamples bounds the cost of checking the floor in a large service: of that many instances or more, one kill in
// instances/floorSamples is checked.
const floorSamples = 64

func isMove(cause state.Cause) bool {
	return cause == state.ByDeploy || cause == state.ByDecommission || cause == state.ByRebalance || cause == state.ByCancel
}

// budget returns a service's limits at a count, as the operator wrote them.
func (c *checker) budget(j *state.Job, count int32) (unavailable, surge int32) {
	u, s := c.operator.original(j.Key.Name).Budget.Resolve(int(count))
	return int32(u), int32(s)
}

// counts returns the fewest and the most instances that a service may have. While a failed deploy is paused,
// that is anything between the job's count and those before it.
func (c *checker) counts(j *state.Job) (least, most int32) {
	least, most = j.Instances, j.Instances
	for v := range c.state.Versions(j.Key) {
		if slices.Contains(j.Failed, j.Version) && v.Number > j.Deploy.From {
			least, most = min(least, v.PreviousInstances), max(most, v.PreviousInstances)
		}
	}
	return least, most
}

// checkSurge checks a move that starts its replacement first.
func (c *checker) checkSurge(task *state.Task) {
	j := c.state.JobByKey(task.ID.Job)
	_, count := c.counts(j)
	if j.Deploy != nil && j.Deploy.Keep > count {
		count = max(count, min(j.Deploy.Keep, c.history(j.Key).peak))
	}
	_, surge := c.budget(j, count)
	counts := c.state.RunCounts(j.Key, 0)
	if live := counts.Live() - counts.Unreachable; live > count+surge {
		c.fail("P6", "moving %s makes %d tasks, for %d instances and a surge of %d", task.ID, live, count, surge)
	}
}

// checkChosenKill checks that Berth may give up a task that works.
func (c *checker) checkChosenKill(before, victim *state.Task) {
	j := c.state.JobByKey(victim.ID.Job)
	c.coverage["budgeted kills"]++
	if victim.Cause == state.ByScale && victim.Reservation != 0 {
		// The operator's count says which instances stay, however they are.
	} else if j.Instances < 2*floorSamples || c.random.Int32N(j.Instances) < floorSamples {
		c.checkFloor(j, before, victim)
	}
	if victim.Cause == state.ByScale {
		c.checkKept(j, victim)
	}
	if victim.Cause == state.ByScale || victim.Cause == state.ByDrainStop {
		return
	}
	for next := range c.state.SlotTasks(victim.ID.Slot) {
		if next.ID.Attempt < victim.ID.Attempt && next.Ready() {
			return // the victim was itself a replacement, and the task that it was to replace serves on
		}
		if !next.Released && next.ID.Attempt > victim.ID.Attempt && !next.Available() {
			c.checkReplacement(victim, next)
		}
	}
}

// checkFloor counts the processes that serve once a chosen kill is committed. One that has stopped serving still counts
// if this leader has heard of it, and the bad news is yet to come. For a task that the budget counted on, only those
// count that have truly proven themselves.
func (c *checker) checkFloor(j *state.Job, before, victim *state.Task) {
	count, _ := c.counts(j)
	unavailable, _ := c.budget(j, count)
	minHealthy := time.Duration(*c.operator.original(j.Key.Name).Deploy.MinHealthy)
	serving := int32(0)
	for task := range c.state.JobTasks(j.Key) {
		if task.State.Ended() || task.State == state.Killing || task.System && task.Released {
			continue
		}
		p := c.master.processes[task.ID.String()]
		if p == nil || p.anyMember(func(m *process) bool { return !m.serving() }) && (!p.everServed || !task.Ready() || p.toldTerm < c.writer.term) {
			continue
		}
		if !before.Available() || !p.surges || c.now-p.servedAt >= minHealthy-c.slack() {
			serving++
		}
	}
	if serving < count-unavailable {
		c.fail("P6", "killing %s (%s) leaves %d of %d instances serving, and %d may be unavailable", victim.ID, victim.Cause, serving, count, unavailable)
	}
}

// checkKept checks that a deploy which lowers the count gives up no instance for a version that can never serve.
func (c *checker) checkKept(j *state.Job, victim *state.Task) {
	h, spec := c.history(j.Key), c.state.Spec(j)
	hopeless := spec.Args[0] == oversized || spec.Args[0] == neverHealthy && spec.Health != nil
	if hopeless && j.Instances > 0 && j.Deploy != nil && j.Deploy.State == state.Deploying && c.state.RunCounts(j.Key, 0).Holders < h.countBefore {
		c.fail("P6", "%s is given up for a lower count, and the version that has it has not proven itself", victim.ID)
	}
}

// checkReplacement checks a replacement for which a working task is stopped before it has proven itself.
func (c *checker) checkReplacement(victim, next *state.Task) {
	c.coverage["kills before the replacement is proven"]++
	spec := c.state.Version(next.ID.Job, next.Version).Spec
	if c.history(next.ID.Job).failed[program(spec.Args)] {
		c.fail("P6", "%s is traded for %s, whose version has failed", victim.ID, next.ID)
	}
	open := slices.ContainsFunc(c.master.agents, func(a *agent) bool {
		return !c.closed(a.host) && (len(spec.Placement.Racks) == 0 || slices.Contains(spec.Placement.Racks, a.host.rack))
	})
	if next.State == state.Pending && (spec.Args[0] == oversized || !open) {
		c.fail("P6", "%s is traded for %s, which has no room", victim.ID, next.ID)
	}
}

// checkExclusive checks that with a max_surge of 0 no other process of the instance runs, unless its agent has been cut off.
func (c *checker) checkExclusive(p *process) {
	slot := p.task.ID.Slot
	if surge := c.operator.original(slot.Job.Name).Budget.MaxSurge; *surge != (job.Share{}) {
		return
	}
	c.coverage["starts without surge"]++
	for _, earlier := range c.started[slot] {
		// Where p was given up before it started, it is p's agent that was cut off.
		if earlier.anyMember((*process).alive) && !earlier.agent.mayBeGivenUp() && (!p.agent.mayBeGivenUp() || earlier.task.ID.Attempt < p.task.ID.Attempt) {
			c.fail("max_surge", "%s starts while %s runs", p.id, earlier.id)
		}
	}
}
