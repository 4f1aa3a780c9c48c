package e2e

import (
	"maps"
	"slices"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// web is a service of HTTP servers that answer with their version. None may be unavailable.
func (w *world) web(version string, instances int, more ...fields) fields {
	return w.spec("service", "web", instances, "exec "+program("workload")+" serve", append([]fields{{
		"env": fields{"WORK": w.work, "VERSION": version}, "ports": 1,
		"placement": fields{"rack_sensitive": true, "patience": "forever"},
		"health":    fields{"http": "/", "interval": "500ms", "timeout": "1m", "grace": "2m"},
		"budget":    fields{"max_unavailable": 0, "max_surge": 3},
		"deploy":    fields{"min_healthy": "200ms"}, "drain_delay": "3s",
	}}, more...)...)
}

func TestADecommissionADeployAndALeaderKillTogetherFailNoRequest(t *testing.T) {
	w := start(t, 3)
	w.submit(w.web("old", 6))
	old := w.settled("web", 6)
	w.expect("the preview moves the rack's share", mentions(w.berth("rack", "decommission", "r1", "--dry-run"), "2 tasks would move"))
	load := w.sendTraffic("web")

	drained := w.background("rack", "decommission", "r1", "--wait")
	w.await("the drain has begun", func() error { return equal(w.agent("agent-1").Intent != nil, true) })
	w.submit(w.web("new", 6))
	w.killLeader()
	w.await("an old server has ended", func() error {
		return equal(slices.ContainsFunc(old, func(s started) bool { return !s.alive() }), true)
	})
	w.killLeader()
	w.expect("the rack is reported empty", mentions(drained(), "r1 is decommissioned and empty"))
	w.expect("the rack is empty", equal(slices.Contains(w.hosts("web"), "agent-1"), false))
	w.await("the deploy is over", func() error { return equal(w.job("web").Deploy.State, v1.Deployed) })
	w.settled("web", 6)

	w.expectNoOutage(load, 6)
	w.expect("both versions served", equal(slices.Sorted(maps.Keys(load.answers)), []string{"new", "old"}))
	w.expect("no old server is left", equal(slices.ContainsFunc(old, started.alive), false))
	w.expect("the other racks share the service", equal(w.hosts("web"),
		[]string{"agent-2", "agent-2", "agent-2", "agent-3", "agent-3", "agent-3"}))
}

func TestABadDeployRollsBackAndFailsNoRequest(t *testing.T) {
	w := start(t, 1)
	w.submit(w.web("good", 2), "--wait")
	good := w.settled("web", 2)
	load := w.sendTraffic("web")

	broken := w.web("broken", 2)
	w.expect("run says what happened", mentions(w.exits(1, w.file(broken), "run", "-", "--wait"), "rolled back"))

	w.expect("only the good servers are left", equal(w.settled("web", 2), good))
	w.expect("the broken version was tried", atLeast(len(w.masterTasks("web")), 3))
	w.expect("the good version is current", equal(w.job("web").Spec.Env["VERSION"], "good"))
	w.expectNoOutage(load, 2)
	w.expect("only the good version served", equal(slices.Collect(maps.Keys(load.answers)), []string{"good"}))
}
