package sim

import (
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// deployFailures is how often a version must truly fail before its deploy may end ahead of the deadline.
	deployFailures = 3
	// deadlineSlack covers the time between a decision and its commit, and a leader that learns late of a lost stream.
	deadlineSlack = 2*maxLatency + maxFreeze
	// hindranceLasts is how long after a hindrance a sound version may still be held up by it.
	hindranceLasts = 30 * time.Second
)

// jobHistory is what the checks remember of a job.
type jobHistory struct {
	// progressAt is the working time at which its deploy began, or last had a further instance proven.
	progressAt time.Duration
	// failures counts the processes that have truly failed, and the checks that have, by program.
	failures map[string]int
	// failed holds the programs whose deploy failed, and that nobody has named since.
	failed map[string]bool
	// countBefore is the count that a rollback must restore, or -1 if the operator has made that unclear.
	countBefore int32
	// peak is the highest count since the service last had no more instances than it should.
	peak int32
	// mostNeeded is the most versions that have been in use at once.
	mostNeeded int
}

func (c *checker) history(key state.JobKey) *jobHistory {
	if c.jobs[key] == nil {
		c.jobs[key] = &jobHistory{failures: map[string]int{}, failed: map[string]bool{}, countBefore: -1}
	}
	return c.jobs[key]
}

func program(args []string) string { return strings.Join(args, " ") }

// programOf returns "" for a version that is no longer stored.
func (c *checker) programOf(key state.JobKey, number int32) string {
	if version := c.state.Version(key, number); version != nil {
		return program(version.Spec.Args)
	}
	return ""
}

// elapse counts time in which Berth can act: a leader runs, is subscribed and can commit, and no brake is on.
func (c *checker) elapse(passed time.Duration) {
	if l := c.leader(); l != nil && l.connection != nil && !c.master.down() && !c.etcd.down() && c.state.Control().Brake == nil {
		c.workingTime += passed
	}
}

// noteHindrance notes something that can truly keep a sound version from running.
func (c *checker) noteHindrance() { c.hinderedAt = c.workingTime }

// hindered reports whether a host is closed or away, or batch work competes for the room.
func (c *checker) hindered() bool {
	for range c.state.Intents() {
		return true
	}
	for _, h := range c.master.hosts {
		if a := h.agent; a.cutOff || a.draining || len(a.executors) > 0 {
			return true
		}
	}
	for j := range c.state.AllJobs() {
		if j.Kind.Finishes() {
			for run := range c.state.Runs(j.Key) {
				if run.State.Active() {
					return true
				}
			}
		}
	}
	return false
}

// noteFailure counts a task that has truly ended unasked, failed a check or been refused.
func (c *checker) noteFailure(launch *launchRecord) {
	if !launch.task.Batch() {
		c.history(launch.task.ID.Job).failures[program(launch.stage.Args)]++
	}
}

// failsNow reports whether a change that no command made gives up on a deploy or a rollback.
func failsNow(old, j *state.Job) bool {
	return old.Deploy.Active() && old.Deploy.State != j.Deploy.State && (j.Deploy.State == state.RollingBack || j.Deploy.State == state.DeployHeld)
}

func (c *checker) checkDeploy(old, j *state.Job, command *scheduler.Command) {
	h := c.history(j.Key)
	if c.state.RunCounts(j.Key, 0).Holders <= j.Instances && !j.Deploy.Active() {
		h.peak = 0
	}
	_, most := c.counts(j)
	h.peak = max(h.peak, most)
	switch {
	case command != nil:
		c.noteCommand(h, old, j, command)
	case old == nil || j.Deploy == nil:
	case failsNow(old, j):
		c.coverage["deploys "+string(j.Deploy.State)]++
		c.checkDeployFailure(h, old, j)
	case old.Deploy.State != j.Deploy.State:
		c.coverage["deploys "+string(j.Deploy.State)]++
		c.checkDeployEnd(j)
	case j.Deploy.Proven > old.Deploy.Proven:
		h.progressAt = c.workingTime
	}
}

func (c *checker) noteCommand(h *jobHistory, old, j *state.Job, command *scheduler.Command) {
	if old == nil || old.Version == j.Version {
		if old != nil && command.Job != nil && command.Job.Verb == scheduler.Scale {
			h.countBefore = -1
		}
		return
	}
	if !old.Deploy.Active() || c.programOf(j.Key, old.Version) != c.programOf(j.Key, j.Version) {
		h.progressAt = c.workingTime
	}
	if h.countBefore = old.Instances; old.Deploy != nil && (old.Deploy.Active() || old.Deploy.State == state.DeployHeld) {
		h.countBefore = -1
	}
	// A rollback that leaves the choice to Berth names nothing.
	if command.Put != nil || command.Job.Verb != scheduler.Rollback || command.Job.Version != 0 {
		delete(h.failed, c.programOf(j.Key, j.Version))
	}
}

// checkDeployFailure checks that a rollback or a pause has a cause. Either the version has truly failed several times,
// or Berth has had the whole deadline to work in, and something truly stood in the way.
func (c *checker) checkDeployFailure(h *jobHistory, old, j *state.Job) {
	spec := c.state.Version(j.Key, old.Version).Spec
	tried, deadline := program(spec.Args), time.Duration(c.operator.original(j.Key.Name).Deploy.Deadline)
	worked := c.workingTime - h.progressAt
	// A clock that jumps within a term can use up a little of the deadline.
	slack := deadlineSlack + min(c.slack(), deadline/4)
	inTheWay := spec.Args[0] != serves || c.hindered() || c.hinderedAt >= h.progressAt-hindranceLasts || !c.fitsWithSurge(old, spec)
	switch {
	case h.failures[tried] >= deployFailures:
	case worked < deadline-slack:
		c.fail("rollback", "the deploy of %s fails after Berth has had %s of its %s: %s", j.Key.Name, worked, deadline, j.Deploy.Message)
	case !inTheWay:
		c.fail("rollback", "the deploy of %s fails though its version is sound and nothing stood in the way: %s", j.Key.Name, j.Deploy.Message)
	}
	if old.Deploy.State == state.Deploying && tried != c.programOf(j.Key, j.Deploy.From) {
		h.failed[tried] = true
	}
	if j.Deploy.State == state.RollingBack && h.countBefore >= 0 && j.Instances != h.countBefore && j.Kind != job.System {
		c.fail("rollback", "%s is rolled back to %d instances, and had %d", j.Key.Name, j.Instances, h.countBefore)
	}
	h.progressAt = c.workingTime
}

// fitsWithSurge reports whether an empty cluster has a host for each task that the budget allows.
func (c *checker) fitsWithSurge(j *state.Job, spec *job.Spec) bool {
	count := int(c.history(j.Key).peak)
	_, surge := spec.Budget.Resolve(count)
	return spec.Placement.Agents != job.Separate || count+surge <= len(c.master.hosts)
}

// checkDeployEnd checks that a deploy which is reported as done has left no other program in service, and that its own has served.
func (c *checker) checkDeployEnd(j *state.Job) {
	want, served := c.programOf(j.Key, j.Version), j.Instances == 0
	for task := range c.state.JobTasks(j.Key) {
		p := c.master.processes[task.ID.String()]
		if p == nil || task.State.Ended() || task.State == state.Killing || task.System && task.Released {
			continue
		}
		if program(p.args) != want {
			c.fail("P10", "the deploy of %s is reported as %s, and %s runs %q", j.Key.Name, j.Deploy.State, p.id, p.args)
		}
		served = served || p.everServed
	}
	if !served {
		c.fail("P10", "the deploy of %s is reported as %s, and none of its tasks has served", j.Key.Name, j.Deploy.State)
	}
}

// checkNotFailed checks a service's task that is being launched.
func (c *checker) checkNotFailed(task *state.Task) {
	if launched := c.programOf(task.ID.Job, task.Version); c.history(task.ID.Job).failed[launched] {
		c.fail("failed version", "%s is launched with %q, whose deploy failed, and which nobody has named since", task.ID, launched)
	}
}
