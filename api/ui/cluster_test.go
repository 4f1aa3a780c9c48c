package ui_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/berth-scheduler/berth/api/ui"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/app/server"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
)

// TestMain lets a dev cluster run this program as its replicas.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "server" {
		os.Exit(m.Run())
	}
	settings := &server.Settings{}
	err := settings.Flags().Parse(os.Args[2:])
	if err == nil {
		err = server.Run(context.Background(), settings, "test")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// realCluster has etcd, three replicas in their own processes, and agents that run tasks.
type realCluster struct {
	*devcluster.Cluster
	t   *testing.T
	api *client.Client
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func startCluster(t *testing.T, config devcluster.Config, jobs string) realCluster {
	c := realCluster{Cluster: must(devcluster.Start(t.Context(), config))(t), t: t}
	t.Cleanup(func() { c.Close() })
	c.api = must(c.Client())(t)
	t.Cleanup(func() { c.api.Close() })
	for _, spec := range must(job.Parse([]byte(jobs)))(t) {
		must(c.api.PutJob(t.Context(), spec, client.PutOptions{}))(t)
	}
	return c
}

func (c realCluster) leader() *devcluster.Replica { return must(c.Leader(c.t.Context()))(c.t) }

// gatedJobs has a service whose tasks become healthy only while the gate is there, and a task that prints another file as it grows.
const gatedJobs = `
name: web
instances: 6
command: sleep 600
resources: {cpus: 0.5, mem: 64}
placement: {rack_sensitive: true}
health: {command: "test -f ready || { test -f %[1]s/gate && touch ready; }", interval: 200ms, grace: 10m}
budget: {max_surge: 2}
deploy: {min_healthy: 0s}
---
name: talker
command: tail -f %[1]s/said
resources: {cpus: 0.1, mem: 32}
placement: {racks: [r3]}
labels: {note: %[2]q}
`

func TestARackIsDecommissionedFromThePageAcrossTheDeathOfItsReplica(t *testing.T) {
	t.Parallel()
	b, dir := newBrowser(t), t.TempDir()
	write := func(name, text string) {
		file := must(os.OpenFile(dir+"/"+name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644))(t)
		defer file.Close()
		must(file.WriteString(text))(t)
	}
	write("gate", "")
	write("said", "first line\n")
	c := startCluster(t, devcluster.Config{}, fmt.Sprintf(gatedJobs, dir, hostile))
	home := c.leader()

	link := ui.SignInLink(home.URL, c.Token)
	b.open(link)
	b.sees("#picture", "agent-6")
	b.assert("document.cookie === '' && location.hash === '' && (window.neverReloaded = true)")
	for _, entry := range run(b, chromedp.NavigationEntries()).Entries {
		if strings.Contains(entry.URL, "ticket") || strings.Contains(link, c.Token) {
			t.Errorf("the history holds %s", entry.URL)
		}
	}
	b.follow("/ui/jobs")
	b.follow("/ui/jobs/web")
	b.sees("#progress", "6 of 6 instances healthy")

	if err := os.Remove(dir + "/gate"); err != nil {
		t.Fatal(err)
	}
	b.follow("/ui/racks/r1")
	b.follow("/ui/act/racks/decommission?name=r1")
	b.sees("#preview", "Everything fits. 2 tasks would move")
	if rack := must(c.api.Rack(t.Context(), "r1"))(t); rack.State != v1.Active {
		t.Fatalf("the preview left the rack %s", rack.State)
	}
	b.keys("[name=reason]", "new switch"+enter)
	b.sees("#intent", "2 tasks left")

	home.Kill()
	b.sees("#away", "goes on through")
	write("gate", "")
	b.sees(".heading .state", "decommissioned")
	b.sees("#intent", "2 moved")
	b.sees("#intent", "Reason: new switch")

	t.Log("links and actions work while the replica in the address bar is dead")
	b.follow("/ui/act/racks/activate?name=r1")
	b.keys("#confirm button", enter)
	b.sees(".heading .state", "active")
	b.follow("/ui/events")
	b.follow("/ui/failovers")
	b.sees("tbody tr", " ms")

	t.Log("a log goes on, with each line once and as text, when that replica returns and then hangs")
	b.follow("/ui/jobs")
	b.follow("/ui/jobs/talker")
	b.sees("#labels", hostile)
	b.keys("#tasks td a", enter)
	b.sees("#log", "first line")
	write("said", hostile+"\n")
	b.sees("#log", hostile)
	if err := home.Start(); err != nil {
		t.Fatal(err)
	}
	b.until("document.getElementById('away').hidden")
	if err := home.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	write("said", "dernière ligne\n")
	b.until("document.getElementById('log').textContent === %q", "first line\n"+hostile+"\ndernière ligne\n")
	b.assert("neverReloaded && !document.getElementById('injected') && document.title !== 'injected'")

	for _, replica := range c.Replicas {
		if log := string(must(os.ReadFile(replica.LogPath))(t)); strings.Contains(log, c.Token) || strings.Contains(log, "ticket") {
			t.Errorf("the log of %s holds the token or the link", replica.ID)
		}
	}
}

const showJobs = `
{name: web, instances: 24, command: sleep 600, resources: {cpus: 2, mem: 4GiB}, placement: {rack_sensitive: true, agents: optimistic}, ports: 1, drain_delay: 1s}
---
{name: search, instances: 9, command: sleep 600, resources: {cpus: 1, mem: 16GiB}, placement: {rack_sensitive: true}, ports: 1, drain_delay: 2s}
---
{name: checkout, instances: 12, command: sleep 600, resources: {cpus: 1.5, mem: 2GiB}, placement: {rack_sensitive: true}, ports: 1, drain_delay: 1s}
---
{name: mailer, instances: 3, command: sleep 600, resources: {cpus: 0.5, mem: 512MiB}}
---
{name: nightly-report, kind: batch, schedule: "30 2 * * *", command: "true", resources: {cpus: 1, mem: 1GiB}}
`

// TestScreenshotOfADecommission takes the picture for docs/images/dashboard.png.
func TestScreenshotOfADecommission(t *testing.T) {
	wantScreenshots(t)
	b, c := newBrowser(t), startCluster(t, devcluster.Config{Local: local.Config{Racks: 3, Agents: 18}}, showJobs)
	b.emulate("light", 1360, 700)
	b.open(ui.SignInLink(c.Replicas[0].URL, c.Token))
	b.sees(".figures", "48 healthy")
	dead := c.leader()
	dead.Kill()
	c.leader()
	if err := dead.Start(); err != nil {
		t.Fatal(err)
	}
	b.until("document.getElementById('away').hidden && document.querySelectorAll('#control .state.wait').length === 2")
	must(c.api.AgentAction(t.Context(), "agent-18", v1.Freeze, v1.MachineOptions{Note: v1.Note{Reason: "disk errors"}}))(t)
	must(c.api.RackAction(t.Context(), "r2", v1.Decommission, v1.MachineOptions{Note: v1.Note{Reason: "new switch"}}))(t)
	b.until("parseInt(document.querySelector('[data-key=r2] footer').innerText.match(/(\\d+) moved/)[1]) > 5")
	b.photograph("dashboard", chromedp.CaptureScreenshot())
}
