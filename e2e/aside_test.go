package e2e

import (
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

var poisonLabel = fields{"labels": fields{scheduler.PoisonLabel: "panic"}}

func (w *world) leaderMetric(name string) float64 {
	w.t.Helper()
	leader, err := w.Leader(w.ctx())
	w.check(err)
	metrics, err := w.Metrics(w.ctx(), leader)
	w.check(err)
	value, found := metrics[name]
	if !found {
		w.t.Fatalf("there is no metric %s", name)
	}
	return value
}

func TestAJobThatIsSetAsideShowsItsCauseAndTheWayOnEverywhere(t *testing.T) {
	t.Parallel()
	w := join(t, nil, 1, "--drill-poison=true")
	w.submit(w.idle("web", agents))
	before := w.settled("web", agents)

	shown := map[string]string{
		"run --wait":          w.exits(1, w.file(w.idle("web", agents, poisonLabel)), "run", "-", "--wait"),
		"a batch job's wait":  w.exits(1, w.file(w.batch("once", 1, "", poisonLabel)), "run", "-", "--wait"),
		"decommission --wait": w.exits(1, "", "rack", "decommission", "r1", "--wait"),
	}
	w.berth("rack", "activate", "r1")
	w.berth("job", "delete", "once")
	shown["the job"], shown["job show"] = w.job("web").SetAside, w.berth("job", "show", "web")
	shown["its reasons"] = w.awaitWaiting("web", "SET_ASIDE")
	shown["status"], _ = w.try("", "status")
	browser := w.signIn(w.URLs()[0], w.Token)
	for _, page := range []string{"/ui/", "/ui/jobs", "/ui/jobs/web"} {
		shown[page], _ = w.fetch(browser, page, nil)
	}
	for place, text := range shown {
		w.expect(place+" gives the cause", mentions(text, "the job is poisoned"))
		w.expect(place+" gives the way on", mentions(text, "submit it again"))
	}
	w.await("the log gives the cause", func() error { return mentions(w.replicaLogs(), "web is set aside") })
	w.expect("it comes first in the status", equal(w.status().Attention[0].Kind, v1.JobSetAside))
	w.expect("the metric counts it", equal(w.leaderMetric("berth_jobs_set_aside"), 1))
	w.expectUntouched(before)

	w.submit(w.idle("web", agents), "--wait")
	w.expect("a sound version ends it", equal(w.job("web").SetAside, ""))
	w.expect("the metric follows", equal(w.leaderMetric("berth_jobs_set_aside"), 0))
}

func TestTheDrillsLabelDoesNothingUnderDefaultSettings(t *testing.T) {
	t.Parallel()
	w := join(t, nil, 1)
	w.submit(w.batch("once", 1, "", poisonLabel), "--wait")
	w.expectEachOnce("once", 1)
}
