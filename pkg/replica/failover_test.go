package replica

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

func TestLeadershipGoesThereAndBackAndNoTaskIsTouched(t *testing.T) {
	t.Parallel()
	c := newCluster(t).patient().start(2)
	a, standbys := c.settle(c.nodes...)
	b := standbys[0]
	c.run(b, service("first", 3), 3)
	c.check(b.depose(t.Context(), false))
	if !b.leads() {
		t.Fatal("Resign returned before the standby led")
	}
	c.run(a, service("second", 2), 5)
	c.check(b.depose(t.Context(), false))
	if !a.leads() {
		t.Fatal("leadership did not come back")
	}
	c.run(a, service("third", 1), 6)
	c.wantUntouched(6)
}

func TestEachLeaderInTurnCanGoAndWorkCarriesOn(t *testing.T) {
	for name, fault := range map[string]func(*node){
		"killed":     (*node).die,
		"terminated": (*node).terminate,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t).start(3)
			leader, standbys := c.settle(c.nodes...)
			for i := range int32(2) {
				fault(leader)
				c.run(standbys[0], service(fmt.Sprint("job", i), 2), 2*i+2)
				leader, standbys = c.settle(standbys...)
			}
			c.wantUntouched(4)
		})
	}
}

func TestALaunchThatWasCommittedAndNeverSentRunsOnceAsItsFirstAttempt(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	leader, standbys := c.settle(c.nodes...)
	c.master.DropCalls(pb.SchedulerCall_ACCEPT, 1000)
	c.submit(leader, c.putCommand("{name: once, kind: batch, retries: 0, command: sleep 1000, resources: {cpus: 1, mem: 32}}"))
	c.await("the launch is committed", func() bool {
		s, _ := standbys[0].Watch()
		return s.TotalCounts().Launching == 1
	})
	leader.die()
	c.master.DropCalls(pb.SchedulerCall_ACCEPT, 0)
	c.awaitRunning(standbys[0], 1)
	c.wantUntouched(1)
	s, _ := standbys[0].Watch()
	for task := range s.JobTasks(s.Job("once").Key) {
		if task.ID.Attempt != 1 {
			t.Errorf("task %s is attempt %d", task.ID, task.ID.Attempt)
		}
	}
}

func TestAFrozenLeaderThatResumesDoesNothingOfItsOwn(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	old, standbys := c.settle(c.nodes...)
	c.run(old, service("web", 2), 2)
	old.everyLink((*etcdtest.Link).Freeze)
	// The old core decides to kill both tasks, in a term that is about to end.
	var stale <-chan response
	if l := old.leading.Load().leader; l != nil {
		stale = l.inbox.submit(&scheduler.Command{ID: "stale", Job: &scheduler.JobAction{Name: "web", Verb: scheduler.Delete}})
	}
	c.run(standbys[0], service("new", 1), 3)
	old.everyLink((*etcdtest.Link).Mend)
	c.settle(c.nodes...)
	c.run(old, service("after", 1), 4)
	if s, _ := old.Watch(); s.Job("web") == nil || s.Job("new") == nil || len(stale) > 0 {
		t.Fatal("the deposed leader's decision was stored or acknowledged, or it missed its successor's")
	}
	c.wantUntouched(4)
}

func TestALeaderWhoseEtcdIsSlowIsReplacedAndNoTaskIsTouched(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	leader, standbys := c.settle(c.nodes...)
	c.run(leader, service("web", 2), 2)
	leader.toEtcd.Delay(3 * time.Second)
	defer leader.toEtcd.Delay(0)
	c.await("the standby leads", standbys[0].leads)
	c.run(standbys[0], service("new", 1), 3)
	c.wantUntouched(3)
}

func TestAStandbyTakesOverFromALoopThatHangs(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	leader, standbys := c.settle(c.nodes...)
	release := make(chan struct{})
	defer close(release)
	leader.leading.Load().leader.errands <- func() { <-release }
	c.run(standbys[0], service("web", 1), 1)
}

func TestAForwardedTriggerWhoseLeaderDiesBeforeReplyingStartsOneRun(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	leader, standbys := c.settle(c.nodes...)
	c.submit(leader, c.putCommand(`{name: report, kind: batch, schedule: "0 0 29 2 *", overlap: allow, command: sleep 1000, resources: {cpus: 1, mem: 32}}`))
	leader.diesBeforeReplying.Store(true)
	outcome, after := c.submit(standbys[0], &scheduler.Command{Job: &scheduler.JobAction{Name: "report", Verb: scheduler.Trigger}})
	if runs := slices.Collect(after.Runs(after.Job("report").Key)); len(runs) != 1 || runs[0].Number != outcome.Run {
		t.Fatalf("got %d runs and the outcome %+v", len(runs), outcome)
	}
	if leader.diesBeforeReplying.Load() {
		t.Fatal("the trigger did not pass through the leader that was to die")
	}
}

func TestAllReplicasKilledTogetherComeBackAndTouchNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(3)
	c.run(c.nodes[0], service("web", 4), 4)
	for _, n := range c.nodes {
		n.die()
	}
	c.nodes = nil
	leader, _ := c.start(3).settle(c.nodes...)
	c.run(leader, service("new", 1), 5)
	c.wantUntouched(5)
}

func TestLeadershipMovesToTheReplicaThatReachesMesos(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(3)
	leader, standbys := c.settle(c.nodes...)
	standbys[0].toMesos.Cut()
	leader.toMesos.Cut()
	c.run(leader, service("web", 1), 1)
	c.await("the only replica with a link leads", standbys[1].leads)
}

func TestACrashOnRequestNeedsAStandbyAndEndsOneLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(1)
	first, _ := c.settle(c.nodes...)
	for _, err := range []error{first.depose(t.Context(), true), first.depose(t.Context(), false)} {
		if !errors.Is(err, errNoStandby) {
			t.Fatalf("a lone leader answered %v", err)
		}
	}
	leader, standbys := c.start(1).settle(c.nodes...)
	c.check(standbys[0].depose(t.Context(), true))
	c.await("the leader has crashed", func() bool { return leader.Ready() != nil })
	c.run(standbys[0], service("web", 1), 1)
}
