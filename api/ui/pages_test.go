package ui_test

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

var linkPattern = regexp.MustCompile(`href="(/ui/[^"]*)"`)

// crawl returns every page that links lead to from the overview. Of tasks' pages it takes a few.
func crawl(v visitor) map[string]string {
	v.t.Helper()
	pages, tasks := map[string]string{}, 0
	for queue := []string{"/ui/"}; len(queue) > 0; queue = queue[1:] {
		address := queue[0]
		if _, seen := pages[address]; seen || strings.HasPrefix(address, "/ui/static/") {
			continue
		}
		if strings.HasPrefix(address, "/ui/tasks/") {
			if tasks++; tasks > 10 {
				continue
			}
		}
		pages[address] = v.page(address)
		for _, match := range linkPattern.FindAllStringSubmatch(pages[address], -1) {
			queue = append(queue, html.UnescapeString(match[1]))
		}
	}
	return pages
}

var small = size{racks: 3, agents: 12, tasks: 16}

func TestEveryLinkLeadsToAPageOnWhichUsersTextStaysText(t *testing.T) {
	f := newFixture(t, small)
	f.change(&state.Agent{ID: "odd", Host: hostile, Rack: "dc 1/" + hostile, Liveness: state.Alive, Attributes: map[string][]string{hostile: {hostile}}})
	escaped := 0
	for address, page := range crawl(f.signIn(admin)) {
		if strings.Contains(page, "<img src=x") || strings.Contains(page, "<script>") {
			t.Errorf("%s holds a user's markup", address)
		}
		if strings.Contains(page, "&lt;img src=x") {
			escaped++
		}
	}
	if escaped < 10 {
		t.Errorf("only %d pages show the text at all", escaped)
	}
	if commands := f.submitted(); len(commands) > 0 {
		t.Errorf("following links submitted %+v", commands[0])
	}
}

func TestAReaderIsOfferedNoActionAndSeesNoEnvValue(t *testing.T) {
	f := newFixture(t, small)
	for address, page := range crawl(f.signIn(reader)) {
		if strings.Contains(page, "hush-") || strings.Contains(page, "/ui/act/") {
			t.Errorf("%s shows a reader an env value or an action", address)
		}
	}
	expect(t, f.signIn(operator).get("/ui/jobs/web/spec"), http.StatusOK, "hush-web:1.9")
	expect(t, f.signIn(operator).get("/ui/jobs/web/history"), http.StatusOK, "hush-web:1.8")
}

func TestATokenWithAPrefixSeesOnlyItsOwnJobs(t *testing.T) {
	v := newFixture(t, small).signIn(shop)
	pages, others := crawl(v), regexp.MustCompile(`\b(web|cache|report)\b`)
	for address, page := range pages {
		_, content, _ := strings.Cut(page, "<main")
		if name := others.FindString(content); name != "" {
			t.Errorf("%s names the job %s", address, name)
		}
	}
	if pages["/ui/act/jobs/scale?name=shop-1"] == "" {
		t.Error("it is not offered to scale its own job")
	}
	task := everyPage(small)["task"]
	for _, address := range []string{"/ui/jobs/web", "/ui/jobs/web/history", "/ui/tasks?job=web", "/ui/events?job=web", task, task + "/log", "/ui/act/jobs/stop?name=web"} {
		expect(t, v.get(address), http.StatusForbidden)
	}
}

func TestPagesSayWhatTheStateHolds(t *testing.T) {
	v, pages := newFixture(t, typical).signIn(admin), everyPage(typical)
	for name, texts := range map[string][]string{
		"overview":  {"below budget", "drain blocked", "2 GiB needed", "lag 2", "node-12: dead", "node-3: frozen", "Last takeover: 217 ms"},
		"service":   {"120 of 120 instances healthy", "40/120 updated, 80 outdated", "Instances by rack"},
		"waiting":   {"Why tasks wait", "INSUFFICIENT_MEM"},
		"history":   {`<del class="bad">web:1.8</del>`, `<ins class="ok">web:1.9</ins>`, "rollback?name=web&amp;number=1"},
		"workflow":  {"publish needs merge, thumbnails, fetch", "5/8"},
		"run":       {"step fetch failed", "retry?name=report&amp;number=1"},
		"task":      {"on node-"},
		"rack":      {"Reason: new switch", "What it waits for", "activate?name=r2"},
		"preview":   {"would not fit", "Decommission anyway"},
		"failovers": {"147 ms", "332 ms"},
	} {
		expect(t, v.get(pages[name]), http.StatusOK, texts...)
	}
}

func TestAWorkflowIsDrawnBeforeItsFirstRun(t *testing.T) {
	f := newFixture(t, empty)
	w := &world{State: f.stored.Load(), t: t}
	w.addJob(0, `{name: flow, kind: workflow, schedule: "0 3 * * *", command: x, resources: {cpus: 1, mem: 64}, steps: [{name: b, needs: [a]}, {name: a, instances: 3}]}`)
	expect(t, f.signIn(reader).get("/ui/jobs/flow"), http.StatusOK, "No run yet", "b needs a", "0/3")
}

func TestADrainAtItsBudgetsPaceNeedsAttentionOnlyOnceNothingMoves(t *testing.T) {
	f := newFixture(t, small)
	f.blocker = placement.Waiting{Reason: placement.Budget, Detail: "1 task waits to move"}
	v := f.signIn(reader)
	expect(t, v.get("/ui/"), http.StatusOK, "drain blocked")

	replacement := *slices.Collect(f.stored.Load().JobTasks(state.JobKey{Name: "cache", UID: 1}))[0]
	replacement.LaunchedAt = state.At(time.Now())
	f.change(&replacement)
	if strings.Contains(v.page("/ui/"), "drain blocked") {
		t.Error("a drain that has just launched a task is called blocked")
	}
	expect(t, v.get("/ui/racks/r2"), http.StatusOK, "1 task waits to move")
}

func TestAttentionBeyondTheFirstFewIsFoldedAway(t *testing.T) {
	f := newFixture(t, small)
	w := &world{State: f.stored.Load(), t: t}
	for i := range 150 {
		w.addJob(1, serviceSpec(fmt.Sprintf("idle-%03d", i), "idle:1"))
	}
	open, folded, _ := strings.Cut(f.signIn(reader).page("/ui/"), "<details>")
	if strings.Count(open, "below budget") != 6 || strings.Count(folded, "below budget") != 94 || !strings.Contains(folded, "the first 100") {
		t.Errorf("the page lists %d, and folds %d away", strings.Count(open, "below budget"), strings.Count(folded, "below budget"))
	}
}

func TestAnEmptyClusterHasEveryPage(t *testing.T) {
	v := newFixture(t, empty).signIn(admin)
	for _, address := range everyPage(empty) {
		v.page(address)
	}
	expect(t, v.get("/ui/"), http.StatusOK, "No agents yet", "berth run FILE")
}

func TestPagingShowsEachEventOnce(t *testing.T) {
	const events = 120
	v, next := newFixture(t, size{racks: 2, agents: events, tasks: 8}).signIn(reader), regexp.MustCompile(`href="([^"]*)">Next page`)
	var seen, want []string
	for address := []string{"", "/ui/events"}; address != nil; {
		page := v.page(html.UnescapeString(address[1]))
		for _, row := range regexp.MustCompile(`<tr data-key="(\d+)"`).FindAllStringSubmatch(page, -1) {
			seen = append(seen, row[1])
		}
		address = next.FindStringSubmatch(page)
	}
	for seq := events; seq > 0; seq-- {
		want = append(want, fmt.Sprint(seq))
	}
	if !slices.Equal(seen, want) {
		t.Errorf("the pages list %v", seen)
	}
}

func TestABadAddressIsAnsweredWithItsCause(t *testing.T) {
	v := newFixture(t, small).signIn(admin)
	for address, cause := range map[string]string{
		"/ui/nothing": "no page at /ui/nothing", "/ui/jobs/nope": "no job named", "/ui/racks/nope": "no rack named", "/ui/agents/nope": "no agent or host",
		"/ui/jobs/report/runs/9": "keeps no run 9", "/ui/act/jobs/explode?name=web": "not something to do", "/ui/act/racks/freeze?name=nope": "no rack named",
	} {
		expect(t, v.get(address), http.StatusNotFound, cause)
	}
	for address, cause := range map[string]string{
		"/ui/tasks?after=x": "not a cursor", "/ui/events?after=x": "not the number of an event", "/ui/tasks?job=report&run=-1": "not a whole number",
		"/ui/tasks?state=asleep": "not one of pending", "/ui/act/jobs/stop": "does not name",
	} {
		expect(t, v.get(address), http.StatusBadRequest, cause)
	}
}

func TestAReplicaWithoutEtcdShowsWhatItLastSawAndSaysSo(t *testing.T) {
	f := newFixture(t, small)
	f.cutOff.Store(true)
	answer := f.signIn(reader).get("/ui/jobs")
	expect(t, answer, http.StatusOK, "cannot read etcd", "shop-1")
	if health := answer.Header().Get("Berth-Dashboard"); health != "stale" {
		t.Errorf("the script is told %q", health)
	}
}

func TestNoPageGrowsWithTheNumberOfTasks(t *testing.T) {
	few, many := size{racks: 3, agents: 12, tasks: 2_000}, size{racks: 3, agents: 12, tasks: 40_000}
	before, after := newFixture(t, few).signIn(admin), newFixture(t, many).signIn(admin)
	digits := regexp.MustCompile(`[\d,]+`)
	for name, address := range everyPage(few) {
		was, is := digits.ReplaceAllString(before.page(address), ""), digits.ReplaceAllString(after.page(address), "")
		if len(is) > len(was)+len(was)/20 {
			t.Errorf("%s grows from %d to %d bytes, digits aside", name, len(was), len(is))
		}
	}
}

func TestHugeSpecsAndWorkflowsAreCutShort(t *testing.T) {
	f := newFixture(t, small)
	var steps, inputs strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&steps, "{name: s%d},", i)
		fmt.Fprintf(&inputs, "{value: part-%d},", i)
	}
	w := &world{State: f.stored.Load(), t: t}
	flow := w.addJob(0, "{name: flow, kind: workflow, command: x, resources: {cpus: 1, mem: 64}, steps: ["+steps.String()+"]}")
	w.put(&state.Run{Job: flow.Key, Number: 1, Version: 1, State: state.RunRunning})
	w.addJob(2000, "{name: scan, kind: batch, command: x, resources: {cpus: 1, mem: 64}}", "{name: scan, kind: batch, command: x, resources: {cpus: 1, mem: 64}, inputs: ["+inputs.String()+"]}")
	v := f.signIn(admin)
	for _, address := range []string{"flow", "flow/spec", "flow/runs/1", "scan/spec", "scan/history"} {
		if page := v.page("/ui/jobs/" + address); len(page) > 40_000 {
			t.Errorf("%s has %d bytes", address, len(page))
		}
	}
	expect(t, v.get("/ui/jobs/flow"), http.StatusOK, "And 1,950 more")
	expect(t, v.get("/ui/jobs/scan/spec"), http.StatusOK, "cut short")
}

func TestActionsBecomeTheCommandsThatWereConfirmed(t *testing.T) {
	f := newFixture(t, small)
	v := f.signIn(operator)
	last := func(address string, form url.Values, next string) int {
		t.Helper()
		answer := v.post("/ui/act/"+address, form)
		if expect(t, answer, http.StatusSeeOther); answer.Header().Get("Location") != next {
			t.Errorf("%s leads to %s", address, answer.Header().Get("Location"))
		}
		return len(f.submitted()) - 1
	}
	at := last("racks/decommission?name=r1", url.Values{"reason": {"new power"}, "deadline": {" 30m "}, "on_deadline": {"kill"}}, "/ui/racks/r1")
	if c := f.submitted()[at]; c.Actor != "ops" || c.Reason != "new power" || c.Machine.Targets[0].String() != "rack r1" || c.Machine.Deadline.Minutes() != 30 || !c.Machine.KillAtDeadline {
		t.Errorf("the decommission is %+v with %+v", c, c.Machine)
	}
	at = last("jobs/scale?name=web", url.Values{"number": {"7"}}, "/ui/jobs/web")
	if c := f.submitted()[at].Job; c.Name != "web" || c.Verb != "scale" || c.Instances != 7 {
		t.Errorf("the scaling is %+v", c)
	}
	at = last("jobs/rollback?name=web", url.Values{"number": {"1"}}, "/ui/jobs/web")
	if c := f.submitted()[at].Job; c.Verb != "rollback" || c.Version != 1 {
		t.Errorf("the rollback is %+v", c)
	}
	at = last("jobs/delete?name=web", nil, "/ui/jobs")
	if c := f.submitted()[at].Job; c.Verb != "delete" {
		t.Errorf("the deletion is %+v", c)
	}
	at = last("cluster/pause", nil, "/ui/")
	if c := f.submitted()[at].Brake; !c.On {
		t.Errorf("the pause is %+v", c)
	}
	once, again := last("jobs/trigger?name=report", url.Values{"key": {"k"}}, "/ui/jobs/report"), last("jobs/trigger?name=report", url.Values{"key": {"k"}}, "/ui/jobs/report")
	if ids := f.submitted(); ids[once].ID != ids[again].ID {
		t.Error("a form that is sent twice would take effect twice")
	}
}

func TestARefusedActionChangesNothingAndKeepsWhatWasTyped(t *testing.T) {
	f := newFixture(t, small)
	v := f.signIn(operator)
	expect(t, v.post("/ui/act/racks/decommission?name=r1", url.Values{"deadline": {"soon"}, "reason": {"new power"}}), http.StatusBadRequest, "is not a time above zero", `value="new power"`)
	expect(t, v.post("/ui/act/jobs/scale?name=web", url.Values{"number": {""}}), http.StatusBadRequest, "enter a number")
	expect(t, v.post("/ui/act/jobs/scale?name=web", url.Values{"number": {"1.5"}}), http.StatusBadRequest, "neither a count")
	expect(t, v.post("/ui/act/cluster/resign", nil), http.StatusForbidden, "needs the role admin")
	expect(t, f.signIn(reader).post("/ui/act/jobs/stop?name=web", nil), http.StatusForbidden, "needs the role deploy")
	expect(t, f.signIn(shop).post("/ui/act/jobs/stop?name=web", nil), http.StatusForbidden, "outside the prefix")
	expect(t, f.signIn(shop).post("/ui/act/racks/freeze?name=r1", nil), http.StatusForbidden, "needs the role operate")
	if commands := f.submitted(); len(commands) > 0 {
		t.Errorf("submitted: %+v", commands[0])
	}
}

func TestOpenPagesShareADrawingUntilAWriteAndNotAcrossTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, small)
		refresh := func(secret string, drawings int32) {
			t.Helper()
			before := f.surveys.Load()
			for range 20 {
				expect(t, f.signIn(secret).get("/ui/", "Berth-Pass", "any"), http.StatusOK)
			}
			if got := f.surveys.Load() - before; got != drawings {
				t.Errorf("20 pages were drawn %d times, not %d", got, drawings)
			}
		}
		refresh(admin, 1)
		refresh(admin, 0)
		refresh(shop, 1)
		f.change(&state.Event{Seq: 1 << 30, Type: "job.scale"})
		refresh(admin, 1)
		time.Sleep(time.Second)
		refresh(admin, 1)
	})
}

// BenchmarkPages renders each page of a cluster of 10,000 agents and 100,000 tasks. The leader's answers are made up.
func BenchmarkPages(b *testing.B) {
	for _, s := range []size{large, {racks: 3, agents: large.agents, tasks: large.tasks}} {
		v, pages := newFixture(b, s).signIn(admin), everyPage(s)
		for _, name := range slices.Sorted(maps.Keys(pages)) {
			b.Run(fmt.Sprintf("racks=%d/%s", s.racks, name), func(b *testing.B) {
				var page string
				for b.Loop() {
					page = v.page(pages[name])
				}
				b.ReportMetric(float64(len(page))/1000, "kB")
			})
		}
	}
}
