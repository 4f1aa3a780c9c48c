package drill

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

func taskID(job string, run, instance, attempt int) string {
	return fmt.Sprintf("%s.00000001.%d-0-%d.%d.%032d", job, run, instance, attempt, 0)
}

func web(instance, attempt int) string { return taskID(serviceJob, 0, instance, attempt) }

func violated(verdicts []Verdict) string {
	var names []string
	for _, v := range verdicts {
		if v.Outcome == Violated {
			names = append(names, v.Promise)
		}
	}
	return strings.Join(names, " ")
}

var (
	noon         = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	batchTask    = taskID("batch", 1, 0, 1)
	restoreBrake = &v1.Brake{Cause: "restore"}
)

// soundEvidence is of a drill in which a was deposed at revision 20, and one task was launched before and one after.
func soundEvidence() *evidence {
	e := &evidence{
		writes: []write{{"batch", 1, 2}}, ticks: []time.Time{noon}, survived: true,
		closures: []closure{{[]string{"closed"}, 15, 40}},
		starts:   []start{{task: batchTask}, {task: taskID("batch", 1, 1, 1)}, {taskID(scheduledJob, 7, 0, 1), noon}},
		terms:    []term{{leader: "a", until: 20}, {leader: "b"}},
		traffic: []message{
			{kind: launch, replica: "a", task: batchTask, committed: 10, host: "closed", asked: holding{"cpus": 100}, offered: holding{"cpus": 100}},
			{kind: launch, replica: "b", task: taskID("batch", 1, 1, 1), committed: 30, host: "open"},
		},
		versions:      map[string]int{"batch": 1},
		pendingBefore: []v1.Task{{ID: "first", Attempt: 1}, {ID: "second", Attempt: 1}},
		waiting:       []v1.Waiting{{Reason: "INSUFFICIENT_MEM", Detail: "900 GiB needed"}},
	}
	for i := range serviceInstances {
		e.before = append(e.before, mesos.Task{ID: web(i, 1), State: "TASK_RUNNING", Agent: fmt.Sprint("agent", i)})
	}
	volumes := func() *volumeFacts {
		return &volumeFacts{
			listed: []v1.Volume{{ID: "a.data", Host: "h"}, {ID: "b.data", Instance: 1, Host: "h"}},
			held:   []mesos.Reservation{{ID: "a", Host: "h", Volumes: []string{"a.data"}}, {ID: "b", Host: "h", Volumes: []string{"b.data"}}},
		}
	}
	e.volumesBefore, e.volumesAfter = volumes(), volumes()
	e.after, e.pendingAfter = slices.Clone(e.before), slices.Clone(e.pendingBefore)
	return e
}

func (e *evidence) send(kind messageKind, task string) {
	e.traffic = append(e.traffic, message{kind: kind, replica: "b", task: task, committed: 30})
}

func TestSoundEvidenceHoldsAndUntestedPromisesAreMarked(t *testing.T) {
	outcomes := func(e *evidence) (all []Outcome) {
		for _, v := range judge(e) {
			all = append(all, v.Outcome)
		}
		return all
	}
	e := soundEvidence()
	if got := outcomes(e); !slices.Equal(got, []Outcome{Held, Held, Held, Held, Held, NotTested, Held, Held, NotTested, NotTested, Held}) {
		t.Errorf("the outcomes are %q", got)
	}
	e.survived, e.closures, e.moved = false, nil, true
	e.send(kill, web(0, 1))
	if got := outcomes(e); !slices.Equal(got, []Outcome{Held, Held, Held, NotTested, NotTested, Held, Held, Held, NotTested, NotTested, Held}) {
		t.Errorf("the outcomes are %q", got)
	}
}

func TestEachCheckCatchesDoctoredEvidence(t *testing.T) {
	for _, c := range []struct {
		name, violated string
		doctor         func(*evidence)
	}{
		{"an acknowledged job is missing", "P1", func(e *evidence) { delete(e.versions, "batch") }},
		{"a put took effect twice", "P1", func(e *evidence) { e.versions["batch"] = 2 }},
		{"a trigger took effect twice", "P1", func(e *evidence) { e.starts = append(e.starts, start{task: taskID("batch", 2, 0, 1)}) }},
		{"two triggers gave one run", "P1", func(e *evidence) { e.writes = append(e.writes, e.writes[0]) }},
		{"an acknowledged run never ran", "P1 P3", func(e *evidence) { e.writes = append(e.writes, write{"batch", 2, 1}) }},

		{"a service's task was killed", "P2", func(e *evidence) { e.send(kill, web(0, 1)) }},
		{"a batch task was killed", "P2", func(e *evidence) { e.send(kill, batchTask) }},
		{"a task was replaced", "P2", func(e *evidence) { e.after[0].ID = web(0, 2) }},
		{"a task on a lost agent was replaced", "", func(e *evidence) { e.after[0].ID, e.lost = web(0, 2), map[string]bool{"agent0": true} }},
		{"a second process started", "P2", func(e *evidence) { e.starts = append(e.starts, start{task: web(0, 2)}) }},
		{"two copies run", "P2", func(e *evidence) { e.after = append(e.after, mesos.Task{ID: web(0, 2), State: "TASK_RUNNING"}) }},
		{"pending tasks changed places", "P2", func(e *evidence) { slices.Reverse(e.pendingAfter) }},
		{"a pending task used an attempt", "P2", func(e *evidence) { e.pendingAfter[0].Attempt++ }},

		{"an attempt started twice", "P3", func(e *evidence) { e.starts = append(e.starts, e.starts[0]) }},
		{"an instance got a second attempt", "P3", func(e *evidence) { e.starts = append(e.starts, start{task: taskID("batch", 1, 0, 2)}) }},
		{"an instance was forgotten", "P3", func(e *evidence) { e.starts = e.starts[1:] }},
		{"a tick ran twice", "P3", func(e *evidence) { e.starts = append(e.starts, start{taskID(scheduledJob, 8, 0, 1), noon}) }},
		{"a tick was forgotten", "P3", func(e *evidence) { e.ticks = append(e.ticks, noon.Add(time.Second)) }},

		{"a volume was replaced", "P11", func(e *evidence) { e.volumesBefore.listed[0].ID = "old.data" }},
		{"an instance has two volumes", "P11", func(e *evidence) { e.volumesAfter.listed[1].Instance = 0 }},
		{"Mesos has lost a volume", "P11", func(e *evidence) { e.volumesAfter.held = e.volumesAfter.held[:1] }},
		{"a reservation is unknown", "P11", func(e *evidence) { e.volumesAfter.held = append(e.volumesAfter.held, mesos.Reservation{ID: "c"}) }},
		{"a restore went unnoticed", "P10", func(e *evidence) { e.rollback = &rollback{} }},
		{"a restored store launched", "P10", func(e *evidence) { e.rollback = &rollback{brake: restoreBrake, restored: 25, resumed: 35} }},
		{"a tick ran again after a restore", "P3", func(e *evidence) {
			e.rollback = &rollback{brake: restoreBrake, since: noon, until: noon}
			e.starts = append(e.starts, e.starts[2])
		}},
		{"a tick fell into a restore", "", func(e *evidence) {
			e.rollback = &rollback{brake: restoreBrake, since: noon, until: noon.Add(time.Second)}
			e.ticks = append(e.ticks, noon.Add(time.Second))
		}},

		{"a launch was never stored", "P4", func(e *evidence) { e.traffic[0].committed = 0 }},
		{"a deposed leader stored a launch", "P4", func(e *evidence) { e.traffic[1].replica = "a" }},
		{"a standby launched", "P4", func(e *evidence) { e.traffic[1].replica = "c" }},
		{"an end was acknowledged and not stored", "P4", func(e *evidence) { e.traffic = append(e.traffic, message{kind: ackEnd, replica: "a"}) }},

		{"a closed host got a launch", "P5", func(e *evidence) { e.traffic[1].host = "closed" }},
		{"a host got a launch once it was open", "", func(e *evidence) { e.traffic[1].host, e.traffic[1].committed = "closed", 41 }},

		{"two tasks were down at once", "P6", func(e *evidence) { e.moved = true; e.send(kill, web(0, 1)); e.send(kill, web(1, 1)) }},
		{"a killed task was counted as running", "P6", func(e *evidence) {
			e.moved = true
			e.send(kill, web(0, 1))
			e.send(running, web(0, 1))
			e.send(kill, web(1, 1))
		}},
		{"the second kill waited for a replacement", "", func(e *evidence) {
			e.moved = true
			e.send(kill, web(0, 1))
			e.send(running, web(0, 2))
			e.send(kill, web(1, 1))
		}},

		{"a launch asked for too much", "P7", func(e *evidence) { e.traffic[0].asked["cpus"]++ }},
		{"a launch had no offer", "P7", func(e *evidence) { e.traffic[0].offered = nil }},

		{"no reason was given", "P8", func(e *evidence) { e.waiting = nil }},
		{"the reason had no amount", "P8", func(e *evidence) { e.waiting[0].Detail = "not enough memory" }},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := soundEvidence()
			c.doctor(e)
			result := Result{Verdicts: judge(e)}
			if got := violated(result.Verdicts); got != c.violated || result.Failed() != (got != "") {
				t.Errorf("violated are %q, want %q: %+v", got, c.violated, result.Verdicts)
			}
		})
	}
}

func TestTheOrderOfMarksDoesNotChangeAVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e, want := soundEvidence(), ""
		if repeated := rapid.SliceOfN(rapid.SampledFrom(e.starts), 0, 2).Draw(t, "repeated"); len(repeated) > 0 {
			e.starts, want = append(e.starts, repeated...), "P3"
		}
		e.starts = rapid.Permutation(e.starts).Draw(t, "order")
		if got := violated(judge(e)); got != want {
			t.Errorf("violated are %q, want %q", got, want)
		}
	})
}

func TestTheTapCountsReservationsPortsAndExecutors(t *testing.T) {
	cpus := func(amount float64, roles ...string) *pb.Resource {
		r := &pb.Resource{Name: new("cpus"), Scalar: &pb.Value_Scalar{Value: &amount}}
		for _, role := range roles {
			r.Reservations = append(r.Reservations, &pb.Resource_ReservationInfo{Role: &role})
		}
		return r
	}
	ports := func(begin, end uint64) *pb.Resource {
		return &pb.Resource{Name: new("ports"), Ranges: &pb.Value_Ranges{Range: []*pb.Value_Range{{Begin: &begin, End: &end}}}}
	}
	for want, c := range map[string]struct{ task, executor []*pb.Resource }{
		"":                             {[]*pb.Resource{cpus(1), cpus(0.5, "web"), ports(10, 11)}, []*pb.Resource{cpus(0.5, "web")}},
		"cpus: 2 asked, 1 offered":     {[]*pb.Resource{cpus(2)}, nil},
		"cpus: 1.1 asked, 1 offered":   {[]*pb.Resource{cpus(1)}, []*pb.Resource{cpus(0.1)}},
		"ports 12: 1 asked, 0 offered": {[]*pb.Resource{ports(11, 12)}, nil},
		"cpus reserved for db: 1 asked, 0 offered": {[]*pb.Resource{cpus(1, "db")}, nil},
	} {
		tap, id := newTap(), &pb.OfferID{Value: new("offer")}
		tap.hearEvent(&pb.SchedulerEvent{Offers: &pb.SchedulerEvent_Offers{Offers: []*pb.Offer{{Id: id, Resources: []*pb.Resource{cpus(1), cpus(1, "web"), ports(10, 11)}}}}})
		group := &pb.Operation_LaunchGroup{Executor: &pb.ExecutorInfo{Resources: c.executor}, TaskGroup: &pb.TaskGroupInfo{Tasks: []*pb.TaskInfo{{Resources: c.task}}}}
		tap.hearAccept("a", &pb.SchedulerCall_Accept{OfferIds: []*pb.OfferID{id}, Operations: []*pb.Operation{{LaunchGroup: group}}})
		m := tap.take()[0]
		if got := strings.Join(m.asked.beyond(m.offered), "; "); got != want {
			t.Errorf("the excess is %q, want %q", got, want)
		}
	}
}

func TestALiveDrillRefusesAClusterThatCouldNotBearIt(t *testing.T) {
	for lack, spoil := range map[string]func(*v1.Status){
		"no quorum":      func(s *v1.Status) { s.Etcd.Quorum = false },
		"no standby":     func(s *v1.Status) { s.Replicas[1].CaughtUp = false },
		"no leader":      func(s *v1.Status) { s.Leader = "" },
		"not subscribed": func(s *v1.Status) { s.Mesos.Connected = false },
	} {
		status := v1.Status{
			Leader: "a", Replicas: []v1.Replica{{ID: "a", CaughtUp: true}, {ID: "b", CaughtUp: true}},
			Etcd: v1.Etcd{Quorum: true}, Mesos: v1.Mesos{Connected: true},
		}
		must(t, fitness(status))
		spoil(&status)
		if err := fitness(status); err == nil || !strings.Contains(err.Error(), lack) {
			t.Errorf("with %s, the error is %v", lack, err)
		}
	}
}

func TestALiveDrillBlamesFailoverOnlyForEndsWithoutACause(t *testing.T) {
	for want, left := range map[Outcome][]v1.Task{
		Held:     {{ID: "a", State: v1.TaskFinished}, {ID: "b", State: v1.TaskKilled, Cause: "deploy"}, {}},
		Violated: {{ID: "a", State: v1.TaskKilled}},
	} {
		var v Verdict
		if judgeLive(10, left, &v); v.Outcome != want {
			t.Errorf("the verdict is %+v, want %s", v, want)
		}
	}
}
