package ui_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

func TestAJobActionIsPreviewedForTheNumberThatWasTyped(t *testing.T) {
	f := newFixture(t, small)
	v := f.signIn(operator)
	expect(t, v.get("/ui/act/jobs/restart?name=web"), http.StatusOK, "It does not fit.", "12 agents lack memory", "Restart anyway")
	expect(t, v.post("/ui/act/jobs/scale?name=web", url.Values{"number": {"9"}, "preview": {"true"}}), http.StatusOK, "Preview for instances: 9", "2 tasks would start")
	if commands := f.submitted(); len(commands) > 0 {
		t.Errorf("submitted: %+v", commands[0])
	}
}

func TestTheLeadersNoteAndAnActionWithoutEffectStayOnThePage(t *testing.T) {
	f := newFixture(t, small)
	v := f.signIn(operator)
	f.outcome = state.Outcome{Changed: true, Note: "it runs <version> 2"}
	expect(t, v.post("/ui/act/jobs/retry?name=report", url.Values{"number": {"1"}, "latest": {"true"}}), http.StatusOK, "The run goes on.", "it runs &lt;version&gt; 2")
	if c := f.submitted()[0].Job; c.Run != 1 || !c.Latest {
		t.Errorf("the retry is %+v", c)
	}
	f.outcome = state.Outcome{}
	expect(t, v.post("/ui/act/jobs/rebalance?name=web", nil), http.StatusOK, "Nothing changed.")
}

func TestAPausedDeployShowsTheWayOn(t *testing.T) {
	f := newFixture(t, small)
	web := *f.stored.Load().Job("web")
	web.Deploy, web.Failed = &state.Deploy{State: state.DeployHeld, From: 1, To: 2, Message: "it crashed"}, []int32{2}
	f.change(&web)
	v := f.signIn(operator)
	for _, address := range []string{"/ui/", "/ui/jobs", "/ui/jobs/web"} {
		expect(t, v.get(address), http.StatusOK, "<code>berth job restart web</code> tries it again, and <code>berth job rollback web</code> returns to version 1")
	}
	expect(t, v.get("/ui/jobs/web"), http.StatusOK, "/ui/act/jobs/rollback?name=web&amp;number=1")
	expect(t, v.get("/ui/jobs/web/history"), http.StatusOK, "deploy failed")
}

func TestSkippedTimesAreCountedInTheirRun(t *testing.T) {
	f := newFixture(t, small)
	now := state.At(time.Now())
	f.change(&state.Run{Job: f.stored.Load().Job("report").Key, Number: 3, Version: 1, State: state.RunSkipped, ScheduledAt: now, AlsoSkipped: 19, LastSkippedAt: now})
	for _, address := range []string{"runs", "runs/3"} {
		expect(t, f.signIn(reader).get("/ui/jobs/report/"+address), http.StatusOK, "20 scheduled times skipped")
	}
}
