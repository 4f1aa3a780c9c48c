package scheduler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func poisoned(fields, how string) string {
	return fmt.Sprintf("%s, labels: {%s: %s}", fields, scheduler.PoisonLabel, how)
}

func (w *world) countEvents(kind string) (n int) {
	for e := range w.state.Events(0) {
		if e.Type == kind {
			n++
		}
	}
	return n
}

func TestAJobWhosePlanningFailsIsSetAsideForEveryLeaderAndOthersCarryOn(t *testing.T) {
	for how, cause := range map[string]string{"panic": "the job is poisoned", "spin": "it read more than"} {
		t.Run(how, func(t *testing.T) {
			w := newWorld(t, "r1", "r2")
			w.put("name: web, instances: 2")
			w.put(poisoned("name: web, instances: 3", how))
			w.wantWaiting("web", placement.SetAside, cause)
			w.put("name: other, instances: 2")
			w.failover()
			w.pass(time.Hour)
			w.wantWaiting("web", placement.SetAside, "submit it again")
			w.want("web, other, kills and events", []int{w.alive("web"), w.alive("other"), w.kills, w.countEvents("job.set_aside")}, "[2 2 0 1]")

			w.put("name: web, instances: 3")
			w.pass(time.Minute)
			w.want("the cause and the tasks once it is replaced", []any{w.state.Job("web").SetAside, w.alive("web")}, "[ 3]")
		})
	}
}

func TestAJobThatIsSetAsideCanBeStoppedAndDeleted(t *testing.T) {
	for _, fields := range []string{"name: it, instances: 2", "name: it, instances: 2, kind: batch, schedule: '* * * * *'"} {
		for _, verb := range []scheduler.JobVerb{scheduler.Stop, scheduler.Delete} {
			w := newWorld(t, "r1")
			w.put(fields)
			w.pass(90 * time.Second)
			w.put(poisoned(fields, "panic"))
			w.want("tasks before", w.alive("it"), 2)
			w.act(verb, "it")
			w.pass(time.Minute)
			w.want("tasks after "+string(verb), w.alive("it"), 0)
			w.want("jobs after "+string(verb), w.state.JobCount() == 0, verb == scheduler.Delete)
		}
	}
}

func TestTheTasksOfAJobThatIsSetAsideAreStillFollowed(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put("name: web, instances: 3")
	w.put(poisoned("name: web, instances: 3", "panic"))
	w.exit(w.tasks("web")[0], protocol.Failed, protocol.Other)
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: w.tasks("web")[1].ID.String()}})
	w.pass(time.Minute)
	w.want("processes, ready and pending tasks", []any{w.alive("web"), w.counts("web").Healthy, w.counts("web").Pending}, "[1 1 2]")

	left := w.tasks("web", state.Running)[0]
	w.do(machines(scheduler.Decommission, host(left.Host)))
	blockers := w.ask(scheduler.Query{Blocked: []state.Target{host(left.Host)}}).Blocked[0]
	w.want("what holds the drain up", blockers[0].Reason, placement.SetAside)
	drain := machines(scheduler.Decommission, host(left.Host))
	drain.Machine.Deadline, drain.Machine.KillAtDeadline = time.Second, true
	w.do(drain)
	w.want("processes after the operator's deadline", w.alive("web"), 0)
}

func TestSubmittingTheSameSpecTriesAJobAgain(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(poisoned("name: web", "panic"))
	w.want("changed", w.put(poisoned("name: web", "panic")).Changed, true)
	w.want("times set aside", w.countEvents("job.set_aside"), 2)
}

func TestAPreviewOfAPoisonedJobSaysSoAndChangesNothing(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	for _, how := range []string{"panic", "spin"} {
		preview := w.ask(scheduler.Query{Put: w.spec(poisoned("name: web", how))}).Put
		w.want("reason", preview.Unfit[0].Reason, placement.SetAside)
	}
	w.pass(time.Second)
	w.want("cause", w.state.Job("web").SetAside, "")
}

// No hook is involved here: the stored task names a step that its job lacks.
func TestAnInconsistentRecordSetsOnlyItsJobAside(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: web")
	odd := *w.tasks("web")[0]
	odd.ID.Step, odd.State = 7, state.Unreachable
	entry := state.Encode(nil, []state.Change{{Record: &odd}})[0][0]
	w.stored[entry.Key] = entry.Value
	w.unchecked = true
	w.failover()
	w.put("name: other")
	if cause := w.state.Job("web").SetAside; !strings.Contains(cause, "index out of range") || w.alive("other") != 1 {
		t.Fatalf("web is set aside for %q, and other has %d tasks", cause, w.alive("other"))
	}
	w.act(scheduler.Delete, "web")
	w.pass(time.Minute)
	w.want("processes", w.alive("web"), 0)
}
