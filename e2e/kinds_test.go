package e2e

import (
	"fmt"
	"slices"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// versions lists those of a job's running tasks, in order.
func (w *world) versions(job string) (versions []int) {
	w.t.Helper()
	list, err := w.api.Tasks(w.ctx(), v1.TaskQuery{Job: job, State: v1.TaskRunning})
	w.check(err)
	for _, task := range list.Items {
		versions = append(versions, task.Version)
	}
	slices.Sort(versions)
	return versions
}

func TestVolumesSystemJobsRulesCanariesAndSidecarsRunTogether(t *testing.T) {
	t.Parallel()
	w := join(t, newMesos(t), 1, "--roles=data")
	quick := fields{"deploy": fields{"min_healthy": "50ms"}, "drain_delay": "0s"}
	sidecar := func(command string) fields {
		return fields{"sidecars": []fields{{"name": "helper", "command": command, "resources": fields{"cpus": 0.1, "mem": 32}}}}
	}
	shipper := w.spec("system", "shipper", 0, "exec sleep 3600", quick)
	delete(shipper, "instances")
	web := func(version string) fields {
		return w.spec("service", "web", 2, "exec sleep 3600 # "+version, fields{
			"drain_delay": "0s", "deploy": fields{"min_healthy": "50ms", "canary": 1},
			"placement": fields{"rules": []fields{{"attribute": "host", "unlike": ".*-3"}, {"attribute": "rack", "spread": true}}, "patience": "forever"},
		})
	}
	w.submit(shipper)
	w.submit(w.spec("service", "db", 1, "echo $BERTH_ATTEMPT >>data/starts; echo kept $(wc -l <data/starts); exec sleep 3600", quick,
		fields{"volumes": []fields{{"name": "data", "size": 10}}}))
	w.submit(w.batch("helped", 1, untilOpen("helper"), sidecar(`touch "`+w.work+`/gate-helper"; exec sleep 3600`)))
	w.submit(w.batch("hindered", 1, "exec sleep 3600", sidecar("exit 3")))
	w.submit(web("first"), "--wait")

	w.settled("shipper", agents)
	w.settled("web", 2)
	w.expect("the system job is on each host", equal(slices.Sorted(slices.Values(w.hosts("shipper"))), []string{"agent-1", "agent-2", "agent-3"}))
	w.expect("the rules hold", equal(slices.Sorted(slices.Values(w.hosts("web"))), []string{"agent-1", "agent-2"}))
	w.awaitJob("helped", v1.JobFinished)
	w.awaitJob("hindered", v1.JobFailed)
	w.expect("the failure names the sidecar", mentions(fmt.Sprint(w.tasks("hindered")), "sidecar helper"))

	w.submit(web("second"))
	w.await("the deploy holds at its canary", func() error { return equal(string(w.job("web").Deploy.State), "canary") })
	w.await("one instance is new", func() error { return equal(w.versions("web"), []int{1, 2}) })
	w.berth("job", "promote", "web", "--wait")
	w.await("both are new", func() error { return equal(w.versions("web"), []int{2, 2}) })

	kept := func(starts string) func() error {
		return func() error { output, _ := w.try("", "logs", "db"); return mentions(output, "kept "+starts) }
	}
	w.await("the database has started", kept("1"))
	w.berth("job", "restart", "db")
	w.await("it has found its data", kept("2"))
	w.awaitSameReservations()
	w.destroyVolumes("db")
}
