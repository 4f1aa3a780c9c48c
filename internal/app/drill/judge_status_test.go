package drill

import (
	"errors"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
)

func showing(items ...v1.Attention) statusAnswer {
	return statusAnswer{status: &v1.Status{Attention: items}}
}

func TestTheStatusMustNameTheFaultAndThenBeClear(t *testing.T) {
	var (
		oversized = v1.Attention{Kind: v1.BelowBudget, Job: oversizedJob}
		down      = v1.Attention{Kind: v1.ReplicaDown, Replica: "a", Detail: "a has stopped"}
		noAnswer  = statusAnswer{err: errors.New("refused")}
	)
	during := func(a statusAnswer) observation { return &listing{a, symptomOf("a", v1.ReplicaDown)} }
	after := func(a statusAnswer) observation {
		c := afterWorkload()
		c.statusAnswer = a
		return &c
	}
	order := func(event v1.Event) observation {
		return &attribution{eventType: "leader.resign", leader: "a", actor: "admin", after: 7, event: event}
	}
	named, cleared := during(showing(oversized, down)), after(showing(oversized))
	connected := statusAnswer{status: &v1.Status{Mesos: v1.Mesos{Connected: true}, Attention: []v1.Attention{{Kind: v1.MesosDisconnected}}}}
	for _, c := range []struct {
		name          string
		fault, ending observation
		want          Outcome
		says          string
	}{
		{"named and cleared", named, cleared, Held, "lists replica_down a; the status is clear"},
		{"no fault was looked for", cleared, cleared, NotTested, ""},

		{"nothing was listed", during(showing()), cleared, Violated, "did not list replica_down a; it listed nothing"},
		{"another kind was listed", during(showing(v1.Attention{Kind: v1.ReplicaProblem, Replica: "a", Detail: "lags"})), cleared, Violated, "it listed replica_problem a (lags)"},
		{"another replica was listed", during(showing(v1.Attention{Kind: v1.ReplicaDown, Replica: "b"})), cleared, Violated, "it listed replica_down b"},
		{"there was no status during the fault", during(noAnswer), cleared, Violated, "could not be read: refused"},
		{"a frozen master passed for connected", &listing{connected, symptomOf("", v1.MesosDisconnected)}, cleared, Violated, "is connected"},

		{"the fault stayed listed", named, after(showing(oversized, down)), Violated, "went on listing replica_down a (a has stopped)"},
		{"another job was below its budget", named, after(showing(oversized, v1.Attention{Kind: v1.BelowBudget, Job: serviceJob})), Violated, "below_budget web"},
		{"the oversized job had another fault", named, after(showing(oversized, v1.Attention{Kind: v1.JobSetAside, Job: oversizedJob})), Violated, "set_aside oversized"},
		{"the list was emptied", named, after(showing()), Violated, "did not list below_budget oversized"},
		{"there was no status afterwards", named, after(noAnswer), Violated, "could not be read: refused"},

		{"no replica answered", &unavailability{statusAnswer{err: client.ErrUnavailable}}, cleared, Held, "asking for the status fails"},
		{"a dead cluster passed for healthy", &unavailability{showing()}, cleared, Violated, "it listed nothing"},
		{"the request failed for another cause", &unavailability{noAnswer}, cleared, Violated, "refused"},

		{"the event named who asked", order(v1.Event{Seq: 8, Actor: "admin", Message: "a hands over"}), cleared, Held, "names admin"},
		{"the event named nobody", order(v1.Event{Seq: 8, Message: "a hands over"}), cleared, Violated, `by ""`},
		{"the event named another leader", order(v1.Event{Seq: 8, Actor: "admin", Message: "b resigns"}), cleared, Violated, "b resigns"},
		{"the event was an earlier order's", order(v1.Event{Seq: 7, Actor: "admin", Message: "a hands over"}), cleared, Violated, "no leader.resign event"},

		{"an agent without power passed for active", &powerLoss{agents: []v1.Agent{{Host: "h", State: v1.Active}}}, cleared, Violated, "shown as active"},
		{"a dead task stayed in the endpoints", &powerLoss{
			agents: []v1.Agent{{Host: "h", State: v1.Dead}}, endpoints: []v1.Endpoint{{Host: "other"}, {Host: "h"}},
		}, cleared, Violated, "among the endpoints"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := soundEvidence()
			e.reports = []observation{c.fault, c.ending}
			if v := judge(e)[9]; v.Outcome != c.want || !strings.Contains(v.Detail, c.says) {
				t.Errorf("the verdict is %+v, want %s with %q", v, c.want, c.says)
			}
		})
	}
}

func TestALiveDrillAcceptsOnlyEarlierItemsAndTheReplicaThatItCrashed(t *testing.T) {
	old := v1.Attention{Kind: v1.WorkWaiting, Job: "old"}
	for _, c := range []struct {
		name, crashed string
		standbys      int
		after         v1.Attention
		violated      bool
	}{
		{"an earlier item", "", 2, old, false},
		{"an earlier item of etcd, now from another replica", "", 2, v1.Attention{Kind: v1.EtcdDegraded, Replica: "b"}, false},
		{"the same kind for another job", "", 2, v1.Attention{Kind: v1.WorkWaiting, Job: "new"}, true},
		{"a new item without a subject", "", 2, v1.Attention{Kind: v1.BrakeHeld}, true},
		{"the crashed replica", "a", 2, v1.Attention{Kind: v1.ReplicaDown, Replica: "a"}, false},
		{"a replica that only resigned", "", 2, v1.Attention{Kind: v1.ReplicaDown, Replica: "a"}, true},
		{"another replica", "a", 2, v1.Attention{Kind: v1.ReplicaDown, Replica: "b"}, true},
		{"the only standby took over", "a", 1, v1.Attention{Kind: v1.NoStandby}, false},
		{"the second standby is not caught up", "a", 2, v1.Attention{Kind: v1.NoStandby}, true},
	} {
		before := v1.Status{
			Leader: "a", Attention: []v1.Attention{old, {Kind: v1.EtcdDegraded, Replica: "a"}},
			Replicas: []v1.Replica{{ID: "a", CaughtUp: true}, {ID: "b", CaughtUp: true}, {ID: "c", CaughtUp: c.standbys == 2}},
		}
		afterwards := afterLive(before, c.crashed)
		afterwards.statusAnswer = showing(c.after)
		var v Verdict
		if afterwards.check(&v); (v.Outcome == Violated) != c.violated {
			t.Errorf("%s: the verdict is %+v", c.name, v)
		}
	}
}
