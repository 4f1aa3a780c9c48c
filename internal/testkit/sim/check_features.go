package sim

import (
	"regexp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

func (h *host) value(attribute string) string {
	return map[string]string{job.HostAttribute: h.name, job.RackAttribute: h.rack, "zone": h.zone}[attribute]
}

// allowedBy applies a placement's racks and patterns.
func (h *host) allowedBy(placement job.Placement) bool {
	matches := func(pattern, value string) bool { return must(regexp.MatchString("^"+pattern+"$", value)) }
	return (placement.Racks == nil || slices.Contains(placement.Racks, h.rack)) && !slices.ContainsFunc(placement.Rules, func(r job.Rule) bool {
		return r.Like != "" && !matches(r.Like, h.value(r.Attribute)) || r.Unlike != "" && matches(r.Unlike, h.value(r.Attribute))
	})
}

// checkRules checks a launch against the rules that the operator wrote, and that a system job has one task on a host.
func (c *checker) checkRules(task *state.Task) {
	written, h := c.operator.original(task.ID.Job.Name), c.master.byID[task.Agent].host
	if !h.allowedBy(written.Placement) {
		c.fail("rules", "%s is launched on %s, which its placement does not allow", task.ID, h.name)
	}
	rules := written.Placement.Rules
	if task.System {
		rules = []job.Rule{{Attribute: job.HostAttribute, MaxPer: 1}}
	}
	for _, r := range rules {
		beside := 0
		for other := range c.state.JobTasks(task.ID.Job) {
			a := c.master.byID[other.Agent]
			if !other.State.Placed() || c.state.Agent(a.id) == nil || task.System && a.mayBeGivenUp() && a.id != task.Agent {
				continue
			}
			if a.host.value(r.Attribute) == h.value(r.Attribute) {
				beside++
			}
		}
		if c.coverage["launches under a rule"]++; r.MaxPer > 0 && beside > r.MaxPer && !c.restored {
			c.fail("rules", "%s makes %d tasks in %s %s", task.ID, beside, r.Attribute, h.value(r.Attribute))
		}
	}
}

// checkSystemTask checks that a system task leaves the budget only with its host, and is stopped for a drain only as the last there.
func (c *checker) checkSystemTask(old, task *state.Task) {
	a := c.master.byID[task.Agent]
	if !old.Released && task.Released && task.State != state.Killing && !task.State.Ended() && !c.closed(a.host) && !a.mayBeGivenUp() && !a.everDrained {
		c.fail("P6", "%s no longer counts, and its host is in service", task.ID)
	}
	if old.State == state.Killing || task.State != state.Killing || !old.Released || task.Cause == state.NoCause {
		return
	}
	if c.coverage["system tasks stopped: "+task.Cause.String()]++; !c.calledFor(task.ID.String(), task) {
		c.fail("P2", "%s is stopped, for the cause %q, which nothing calls for", task.ID, task.Cause)
	}
	for other := range c.state.AgentTasks(a.id) {
		if !other.System && task.Cause == state.ByDrainStop {
			c.fail("drain", "%s is stopped before %s", task.ID, other.ID)
		}
	}
}

// canaryTally is how many instances have a version that is not promoted yet.
type canaryTally struct{ version, instances int32 }

func (c *checker) countCanaries() (tallies map[state.JobKey]canaryTally) {
	for j := range c.state.Jobs("") {
		if !j.Deploy.OnCanaries() {
			continue
		}
		tally := canaryTally{version: j.Version}
		for task := range c.state.JobTasks(j.Key) {
			if own := c.state.Version(j.Key, task.Version); (!task.Released || task.System && task.State.Placed() && task.State != state.Killing) && own != nil && own.Generation == c.state.Version(j.Key, j.Version).Generation {
				tally.instances++
			}
		}
		if tallies == nil {
			tallies = map[state.JobKey]canaryTally{}
		}
		tallies[j.Key] = tally
	}
	return tallies
}

// checkCanaries checks that a group gives the new version to no more instances than the operator's share, at the most instances that a job can have.
func (c *checker) checkCanaries(before map[state.JobKey]canaryTally) {
	after := c.countCanaries()
	for j := range c.state.Jobs("") {
		was, is := before[j.Key], after[j.Key]
		if is.version != was.version || is.instances <= was.instances {
			continue
		}
		most := c.operator.original(j.Key.Name).Deploy.Canaries(c.history(j.Key).peak)
		if c.coverage["canaries made"]++; is.instances > min(most, j.Deploy.Canaries) {
			c.fail("canary", "%s has %d canaries", j.Key.Name, is.instances)
		}
	}
}

// checkPromotion checks a promotion that no command has made.
func (c *checker) checkPromotion(old *state.Job) {
	c.coverage["canaries promoted by time"]++
	after := c.operator.original(old.Key.Name).Deploy.PromoteAfter
	if after == nil || old.Deploy.HeldAt == 0 || old.Deploy.HeldAt.After(*after).Since(state.At(c.trueTime())) > c.slack() {
		c.fail("canary", "%s is promoted before its time", old.Key.Name)
	}
}
