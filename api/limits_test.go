package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// limits changes those of a replica with two cores.
func limits(change func(*limit.Config)) func(*service.Config) {
	return func(c *service.Config) {
		c.Limits = limit.Defaults(2)
		change(&c.Limits)
	}
}

// labelled is a service whose spec has about so many KiB.
func labelled(instances, kib int) string {
	var labels strings.Builder
	for i := range kib {
		fmt.Fprintf(&labels, "l%d: %s, ", i, strings.Repeat("x", 1000))
	}
	return fmt.Sprintf("{instances: %d, command: x, ports: 1, resources: {cpus: 0.01, mem: 32}, labels: {%s}}", instances, labels.String())
}

func (o outcome) saysWhenToReturn(texts ...string) {
	o.t.Helper()
	if o.is(429, append(texts, `"retry_after":`)...); o.header.Get("Retry-After") == "" {
		o.t.Errorf("%s has no Retry-After", o.line)
	}
}

func TestNoLongTextBecomesACommandOrComesBackInAnError(t *testing.T) {
	f := start(t)
	f.put("web", web)
	before, _ := f.Watch()
	refuse := func(line, body string, headers ...string) {
		t.Helper()
		if o := f.send("admin", line, body, headers...).is(400); len(o.body) > 32<<10 {
			t.Errorf("%.100s: the error has %d bytes", line, len(o.body))
		}
	}
	huge, long, name := strings.Repeat("<", 300_000), strings.Repeat("x", 5000), strings.Repeat("x", service.MaxNameLength+1)
	for _, field := range []string{`"racks": ["%s"]`, `"agents": ["%s"]`, `"racks": ["r1"], "%s": 1`, `"racks": "%s"`,
		`"racks": ["r1"], "reason": "%s"`, `"racks": ["r1"], "deadline": "%s"`, `"racks": ["r1"], "on_deadline": "%s"`} {
		for _, verb := range []string{"freeze", "decommission", "decommission?dry_run=true"} {
			refuse("POST /v1/machines/"+verb, "{"+fmt.Sprintf(field, huge)+"}")
		}
	}
	for pattern, op := range f.operations() {
		line, body := example(pattern, "web", "id")
		if len(op.Security) > 0 {
			refuse(line+"?"+long+"=1", body)
		}
		for _, p := range op.Parameters {
			switch p.In {
			case "query":
				refuse(line+"?"+p.Name+"="+strings.Repeat(long, 10), body)
			case "header":
				if !strings.Contains(line, "/kill") {
					refuse(line, body, p.Name, long)
				}
			case "path":
				filled := map[bool]string{true: long, false: name}[op.Method == http.MethodGet]
				line, _ := example(strings.Replace(pattern, "{"+p.Name+"}", filled, 1), "web", "id")
				refuse(line, body)
			}
		}
	}
	if after, _ := f.Watch(); after != before {
		t.Error("something was stored")
	}
}

func TestATokenPastItsRateGets429AndTheClientWaits(t *testing.T) {
	f := start(t, limits(func(c *limit.Config) { c.Requests = limit.Rate{PerSecond: 1, Burst: 1} }))
	o := f.send("deploy", "GET /v1/jobs", "")
	for o.status == 200 {
		o = f.send("deploy", "GET /v1/jobs", "")
	}
	o.saysWhenToReturn("1 requests a second")
	f.send("read", "GET /v1/jobs", "").is(200)
	same(t, must(f.as("deploy").Identity(f.ctx))(t).Name, "deploy")
}

func TestABodyIsRefusedUnreadPastTheTokensLimits(t *testing.T) {
	f := start(t, limits(func(c *limit.Config) { c.Upload = limit.Rate{PerSecond: 1, Burst: 150 << 10} }))
	f.send("deploy", "PUT /v1/jobs/a", labelled(0, 100)).is(201)
	f.send("deploy", "PUT /v1/jobs/b", labelled(0, 100)).saysWhenToReturn("large bodies")
	f.send("deploy", "PUT /v1/jobs/b", once).is(201)
	f.send("operate", "PUT /v1/jobs/c", labelled(0, 100)).is(201)

	// A small body that stands for a large spec counts as that.
	aliased := `{command: x, resources: {cpus: 1, mem: 64}, labels: {l: &a ` + strings.Repeat("x", 2000)
	for i := range 50 {
		aliased += fmt.Sprintf(", l%d: *a", i)
	}
	f.send("deploy", "PUT /v1/jobs/d", aliased+"}}").saysWhenToReturn("large bodies")

	unread := iotest.ErrReader(io.ErrNoProgress)
	same(t, failure.KindOf(errorOf(f.caller("deploy").Receive(unread, 1<<20, 1<<20))), failure.TooMany)
	same(t, failure.KindOf(errorOf(f.caller("team").Receive(unread, 1<<20+1, 1<<20))), failure.TooLarge)
}

func TestABodyOfUnknownLengthIsReadUpToItsLimit(t *testing.T) {
	f := start(t)
	for _, size := range []int{0, 1, 512, 513, 1 << 20} {
		text := strings.Repeat("x", size)
		same(t, string(must(f.caller("deploy").Receive(strings.NewReader(text), -1, 1<<20))(t)) == text, true)
	}
	same(t, failure.KindOf(errorOf(f.caller("deploy").Receive(strings.NewReader(strings.Repeat("x", 1<<20+1)), -1, 1<<20))), failure.TooLarge)
}

func TestATokenWithoutMemoryGetsNoLargeAnswerAndItsWriteIsNotMade(t *testing.T) {
	f := start(t, limits(func(c *limit.Config) { c.ReservedMemory = 0 }))
	f.put("large", labelled(1, 100))
	slowReader := must(f.server.service.Admit("deploy" + secretSuffix))(t)
	f.check(slowReader.Answer(1 << 30))
	f.send("deploy", "GET /v1/jobs/large", "").saysWhenToReturn("in memory")
	f.send("deploy", "POST /v1/jobs/large/stop", "").saysWhenToReturn("in memory")
	f.send("deploy", "GET /v1/jobs/large?brief=true", "").is(200, `"state":"running"`)
	f.send("read", "GET /v1/jobs/large", "").is(200, "l99")
	slowReader.Done()
	f.send("deploy", "POST /v1/jobs/large/stop", "").is(200, "l99")
}

func TestAPageOfLargeSpecsEndsEarly(t *testing.T) {
	f := start(t)
	for i := range 6 {
		f.put(fmt.Sprint("job-", i), labelled(0, 500))
	}
	page := must(f.Jobs(f.ctx, v1.JobQuery{}))(t)
	same(t, []any{len(page.Items), page.Next}, []any{5, "job-4"})
}

func TestTheHistoryOfAHugeJobTakesTheTurnOfALargeBody(t *testing.T) {
	f := start(t, limits(func(c *limit.Config) { c.Lanes[limit.Large].Patience = 0 }))
	f.put("small", once)
	f.put("huge", `{kind: batch, schedule: "0 0 1 1 *", command: x, resources: {cpus: 1, mem: 64}, inputs: [`+strings.Repeat(strings.Repeat("x", 1000)+",", 1100)+`]}`)
	f.send("read", "GET /v1/jobs/huge/versions", "").is(200)
	f.check(f.caller("deploy").BeginParsing(f.ctx, 1<<20))
	f.send("read", "GET /v1/jobs/huge/versions", "").saysWhenToReturn("large jobs")
	f.send("read", "GET /v1/jobs/small/versions", "").is(200)
}

// slowLeader holds every question until it is let go.
type slowLeader struct {
	*memory
	asked, release chan struct{}
}

func (l slowLeader) Ask(ctx context.Context, query scheduler.Query) (scheduler.Answer, error) {
	if query.Put != nil && query.Put.Name == "slow" || len(query.Waiting) > 0 {
		l.asked <- struct{}{}
		<-l.release
	}
	return l.memory.Ask(context.WithoutCancel(ctx), query)
}

func TestWhatWaitsForTheLeaderHoldsUpOnlyTheSameTokensDryRuns(t *testing.T) {
	f := start(t, limits(func(c *limit.Config) { c.Lanes[limit.Preview].Patience = time.Millisecond }))
	f.put("huge", huge)
	leader := slowLeader{f.memory, make(chan struct{}), make(chan struct{})}
	f = f.serveFrom(leader)
	statuses := make(chan int)
	for line, body := range map[string]string{"PUT /v1/jobs/slow?dry_run=true": once, "GET /v1/jobs/huge": ""} {
		go func() { statuses <- f.send("deploy", line, body).status }()
		<-leader.asked
	}
	f.send("deploy", "PUT /v1/jobs/a?dry_run=true", once).saysWhenToReturn("dry runs under way")
	f.send("operate", "PUT /v1/jobs/a?dry_run=true", once).is(200)
	f.send("deploy", "PUT /v1/jobs/a", once).is(201)
	f.send("deploy", "GET /v1/tasks", "").is(200)
	close(leader.release)
	same(t, []int{<-statuses, <-statuses}, []int{200, 200})
}
