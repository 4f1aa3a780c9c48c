package drill

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
)

// LiveDrills returns the drills that the admin API can carry out. The first is the gentlest.
func LiveDrills() []Drill {
	return slices.DeleteFunc(All(), func(d Drill) bool { return d.measured != resignation && d.measured != crash })
}

// Target is a running cluster that is fit for a live drill.
type Target struct {
	Actor  string
	Status v1.Status
}

// String names the cluster.
func (t Target) String() string {
	var urls []string
	for _, replica := range t.Status.Replicas {
		urls = append(urls, replica.URL)
	}
	return fmt.Sprintf("Framework %s (%s) at %s", t.Status.Mesos.FrameworkName, t.Status.FrameworkID, strings.Join(urls, ", "))
}

// Inspect changes nothing, and fails if the cluster could not bear the loss of its leader.
func Inspect(ctx context.Context, api *client.Client) (Target, error) {
	identity, err := api.Identity(ctx)
	if err != nil {
		return Target{}, err
	}
	if identity.Role != "admin" {
		return Target{}, fmt.Errorf("a live drill needs an admin token, and %s has the role %s", identity.Name, identity.Role)
	}
	status, err := api.Status(ctx)
	if err != nil {
		return Target{}, err
	}
	return Target{identity.Name, status}, fitness(status)
}

func fitness(status v1.Status) error {
	var lacks []string
	need := func(met bool, lack string) {
		if !met {
			lacks = append(lacks, lack)
		}
	}
	need(status.Etcd.Quorum, "etcd has no quorum")
	need(status.Leader != "", "there is no leader")
	need(slices.ContainsFunc(status.Replicas, func(r v1.Replica) bool { return r.ID != status.Leader && r.CaughtUp }), "no standby is caught up")
	need(status.Mesos.Connected, "the leader is not subscribed to Mesos")
	if len(lacks) > 0 {
		return errors.New("the cluster is not fit for a drill, and was not touched: " + strings.Join(lacks, "; "))
	}
	return nil
}

// Live carries out one of the LiveDrills. It inspects the cluster again, since confirming may have taken long.
// It submits no task, and has only the API's word, so it judges only P2 and P10.
func Live(ctx context.Context, api *client.Client, d Drill) (*Report, error) {
	target, err := Inspect(ctx, api)
	if err != nil {
		return nil, err
	}
	report := &Report{Began: time.Now(), Cluster: target.String()}
	before, err := client.All(ctx, api.Tasks, v1.TaskQuery{State: v1.TaskRunning, Page: v1.Page{Limit: v1.MaxLimit}})
	if err != nil {
		return nil, err
	}
	l := &liveDrill{api: api, Result: Result{
		Name: d.Name, Description: d.Description, LeaderBefore: target.Status.Leader,
		Verdicts: untested("a live drill adds no work of its own"), Live: &LiveFacts{Actor: target.Actor, TasksBefore: target.Status.Tasks},
	}}
	depose, deed, crashed := api.Resign, "resign", ""
	if d.measured == crash {
		depose, deed, crashed, l.Description = api.Crash, "crash", l.LeaderBefore, "The leader's process exits at once, on request."
	}
	order, err := l.observer().beforeOrder(ctx, "leader."+deed, l.LeaderBefore)
	if err != nil {
		return nil, err
	}
	fault := time.Now()
	l.timeline.note(fault, "%s orders the leader, %s, to %s", target.Actor, l.LeaderBefore, deed)
	if err = l.failOver(ctx, fault, depose); err == nil {
		err = l.compare(ctx, before)
	}
	if err != nil {
		l.Error = err.Error()
	} else {
		l.judgeReports(ctx, order, target.Status, crashed)
	}
	l.Timeline = l.timeline.from(fault)
	report.Drills = []Result{l.Result}
	report.finish()
	return report, nil
}

type liveDrill struct {
	Result
	api      *client.Client
	timeline timeline
	reports  []observation
}

func (l *liveDrill) observer() observer {
	return observer{client: l.api, timeline: &l.timeline, reports: &l.reports}
}

// judgeReports cannot expect a crashed replica to be listed, because its supervisor may start it again at once.
func (l *liveDrill) judgeReports(ctx context.Context, order *attribution, before v1.Status, crashed string) {
	l.observer().expectAttributed(ctx, order)
	whole := before.AttentionTotal < v1.MaxListed
	if whole {
		l.observer().expectClear(ctx, afterLive(before, crashed))
	}
	verdict := &l.Verdicts[9]
	if checkReports(&evidence{reports: l.reports}, verdict); !whole && verdict.Outcome == Held {
		verdict.Outcome = NotTested
		verdict.Detail = fmt.Sprintf("%d items needed attention before, and the status lists only %d, so a new one might not show", before.AttentionTotal, v1.MaxListed)
	}
}

func (l *liveDrill) failOver(ctx context.Context, fault time.Time, depose func(context.Context) (v1.Handover, error)) error {
	handover, err := depose(ctx)
	if err != nil {
		return err
	}
	if handover.Leader != "" {
		l.timeline.note(time.Now(), "%s leads", handover.Leader)
	}
	return await(ctx, "a successor has reconciled its tasks with Mesos", func(ctx context.Context) error {
		status, err := l.api.Status(ctx)
		if err != nil || status.Leader == "" || !status.Mesos.Connected || status.Leader == handover.Previous && handover.Leader == "" {
			return errors.Join(err, fmt.Errorf("none is subscribed: %q", status.Problems))
		}
		if l.LeaderAfter, l.Live.TasksAfter = status.Leader, status.Tasks; l.Takeover == 0 {
			l.Takeover = millis(time.Since(fault))
			l.timeline.note(time.Now(), "%s is subscribed to Mesos", status.Leader)
		}
		if status.Mesos.Reconciling > 0 {
			return fmt.Errorf("%d jobs are left", status.Mesos.Reconciling)
		}
		l.timeline.note(time.Now(), "every task is reconciled")
		return nil
	})
}

// compare looks up each task that ran before and no longer does.
func (l *liveDrill) compare(ctx context.Context, before []v1.Task) error {
	after, err := client.All(ctx, l.api.Tasks, v1.TaskQuery{State: v1.TaskRunning, Page: v1.Page{Limit: v1.MaxLimit}})
	if err != nil {
		return err
	}
	still := make(map[string]bool, len(after))
	for _, task := range after {
		still[task.ID] = true
	}
	var left []v1.Task
	for _, task := range before {
		if still[task.ID] {
			continue
		}
		now, err := l.api.Task(ctx, task.ID)
		if err != nil && !client.HasStatus(err, http.StatusNotFound) {
			return err
		}
		left = append(left, now)
	}
	judgeLive(len(before), left, &l.Verdicts[1])
	return nil
}

// judgeLive takes the tasks that stopped running. One that is no longer stored is the zero value.
func judgeLive(before int, left []v1.Task, v *Verdict) {
	unknown := 0
	for _, task := range left {
		if task.ID == "" {
			unknown++
		} else if (task.State == v1.TaskKilled || task.State == v1.TaskKilling || task.State == v1.TaskLost) && task.Cause == "" {
			v.violate("%s is %s, and nothing asked for that: %s", task.ID, task.State, task.Message)
		}
	}
	v.tested(before > len(left), "by Berth's API, %d of %d running tasks still run; %d stopped for causes of their own, and %d are no longer stored",
		before-len(left), before, len(left)-unknown, unknown)
}
