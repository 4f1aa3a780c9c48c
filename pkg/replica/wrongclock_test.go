package replica

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

// skewed gives the replica with this ID a clock that is off by the returned amount. Elections stay patient.
func (c *cluster) skewed(id string, by time.Duration) *atomic.Int64 {
	skew := new(atomic.Int64)
	skew.Store(int64(by))
	c.configure = func(config *Config) {
		if config.Etcd.TimeScale = 3; config.ID == id {
			config.Now = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
		}
	}
	return skew
}

// wantStamp has the leader store a job, and checks how far from the true time it is stamped.
func (c *cluster) wantStamp(via *node, name string, off time.Duration) {
	c.t.Helper()
	before := time.Now().Add(off - ClockTolerance)
	_, after := c.submit(via, c.putCommand(service(name, 0)))
	if stamp := after.Job(name).CreatedAt.Std(); stamp.Before(before) || stamp.After(time.Now().Add(off+ClockTolerance)) {
		c.t.Fatalf("job %s is stamped %v from now, want %v", name, time.Until(stamp), off)
	}
}

func (c *cluster) awaitNoProblem(via *node) {
	c.t.Helper()
	c.await("the status has no problem", func() bool { return len(via.Status(c.t.Context()).Problems) == 0 })
}

func TestALeaderWhoseClockIsWrongIsNamedAndGoesByTheOthers(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	skew := c.skewed("r3", day)
	first, _ := c.settle(c.start(2).nodes...)
	c.run(first, service("web", 2), 2)
	wrong := c.start(1).nodes[2]
	c.awaitProblem(first, "r3: the clock disagrees: it is 24h0m0s ahead of the other replicas'")

	// The others are remembered, so the wrong clock loses even when it is the last.
	c.nodes[0].die()
	c.nodes[1].die()
	c.settle(wrong)
	c.wantStamp(wrong, "fast", 0)
	skew.Store(int64(-day))
	c.wantStamp(wrong, "slow", 0)
	c.awaitProblem(wrong, "24h0m0s behind")

	stored, _ := wrong.Watch()
	if slices.ContainsFunc(slices.Collect(stored.Events(0)), func(e *state.Event) bool { return time.Since(e.At.Std()).Abs() > time.Hour }) {
		t.Error("an event has the wrong clock's time")
	}
	c.wantUntouched(2)
}

func TestAReplicaLearnsTheOthersClocksBeforeItsFirstTerm(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.skewed("r3", day)
	leader, _ := c.settle(c.start(2).nodes...)
	wrong := c.start(1).nodes[2]
	c.check(leader.leading.Load().leader.leave(t.Context(), new(wrong.election.Self())))
	c.await("the new replica leads", wrong.leads)
	c.wantStamp(wrong, "first", 0)
}

func TestALeaderWhoseSlowClockIsDisputedMovesNoStoredTime(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.skewed("r2", -day)
	right, _ := c.settle(c.start(1).nodes...)
	c.run(right, service("web", 1), 1)
	before, _ := right.Watch()
	slow := c.start(1).nodes[1]
	c.awaitProblem(right, "r2: the clock disagrees")
	right.die()
	c.settle(slow)
	c.run(slow, service("later", 1), 2)
	if after, _ := slow.Watch(); after.Job("web").UpdatedAt != before.Job("web").UpdatedAt {
		t.Fatalf("a job's time was moved by %v", after.Job("web").UpdatedAt.Since(before.Job("web").UpdatedAt))
	}
}

func TestTwoClocksThatDisagreeAreReportedUntilAThirdSettlesIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	skew := c.skewed("r1", day)
	wrong, _ := c.settle(c.start(1).nodes...)
	c.run(wrong, service("web", 2), 2)
	term := wrong.leading.Load().leader.term
	second := c.start(1).nodes[1]
	c.awaitProblem(second, "r1: the clock disagrees: it is 24h0m0s ahead of another replica's, and no majority")
	c.awaitProblem(second, "r2: the clock disagrees: it is 24h0m0s behind another replica's, and no majority")
	c.wantStamp(second, "disputed", day)

	c.start(1)
	c.await("the term that ran a day ahead has ended", func() bool { return term.Confirm(t.Context()) != nil })
	c.settle(c.nodes...)
	c.wantStamp(second, "settled", 0)
	c.await("no job or task is dated in the future", func() bool {
		s, _ := second.Watch()
		now := state.At(time.Now())
		return max(s.Job("web").UpdatedAt, s.Job("disputed").UpdatedAt) <= now &&
			!slices.ContainsFunc(slices.Collect(s.TasksFrom(state.TaskID{})), func(t *state.Task) bool { return t.ChangedAt > now })
	})

	skew.Store(0)
	c.awaitNoProblem(second)
	c.wantUntouched(2)
}
