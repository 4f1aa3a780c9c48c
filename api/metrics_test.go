package api

import (
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const monitoring = "../deploy/prometheus/"

func TestMetricsAgreeWithTheAlertsAndTheDocsAndHoldNoCallersText(t *testing.T) {
	f := start(t)
	f.put("my-service", web)
	f.put("my-giant", huge)
	f.put("nightly", nightly)
	f.trigger("nightly")
	f.endRun("nightly", protocol.Finished)
	f.send("read", "GET /v1/jobs/my-typo", "").is(404)
	f.send("", "GET /v1/jobs", "").is(401)
	got := f.send("read", "GET /metrics", "").lacks("my-typo").is(200,
		"berth_leader 1", "berth_standbys 1", "berth_jobs_below_budget 1", `berth_tasks{state="running"} 2`, `berth_resources_capacity{resource="cpus"} 16`,
		`berth_http_requests_total{code="404",operation="get-job"} 1`, `berth_http_requests_total{code="401",operation="list-jobs"} 1`)
	rules := string(must(os.ReadFile(monitoring + "alerts.yml"))(t))
	for _, name := range regexp.MustCompile(`berth_\w+`).FindAllString(rules, -1) {
		if name != jobLabel {
			got.is(200, "# TYPE "+name+" ")
		}
	}
	var alerted []string
	for _, match := range regexp.MustCompile(`berth:attention\{kind=~?"([\w|]+)"`).FindAllStringSubmatch(rules, -1) {
		alerted = append(alerted, strings.Split(match[1], "|")...)
	}
	kinds := slices.Sorted(slices.Values(each(v1.AttentionKinds(), func(k v1.AttentionKind) string { return string(k) })))
	same(t, slices.Sorted(slices.Values(alerted)), kinds)
	described, _ := reflect.TypeFor[v1.Attention]().FieldByName("Kind")
	same(t, slices.Sorted(strings.SplitSeq(described.Tag.Get("enum"), ",")), kinds)
	docs := string(must(os.ReadFile("../docs/monitoring.md"))(t))
	for _, match := range regexp.MustCompile(`# TYPE (berth_\w+)`).FindAllStringSubmatch(got.body, -1) {
		if !strings.Contains(docs, "`"+match[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", match[1])
		}
	}
}

func TestPromtoolAcceptsTheMetricsAndTheRules(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed; it comes with Prometheus")
	}
	f := start(t)
	f.put("web", web)
	f.put("huge", huge)
	f.put("nightly", nightly)
	scraped := f.send("read", "GET /metrics", "").is(200).body
	for _, args := range []string{"check metrics", "check rules alerts.yml", "test rules alerts_test.yml", "check config --syntax-only prometheus.yml"} {
		command := exec.CommandContext(f.ctx, "promtool", strings.Fields(args)...)
		command.Dir, command.Stdin = monitoring, strings.NewReader(scraped)
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}
