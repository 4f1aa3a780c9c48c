package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
)

func (w *world) etcdFlag() string { return "--etcd=" + strings.Join(w.EtcdURLs, ",") }

// serverArgs describes one more replica, with this secret for Mesos.
func (w *world) serverArgs(secret string) []string {
	file := filepath.Join(w.t.TempDir(), "secret")
	w.check(os.WriteFile(file, []byte(secret), 0o600))
	return []string{
		"server", w.etcdFlag(), "--listen=" + etcdtest.FreeAddress(w.t),
		"--mesos=" + w.access.URLs[0], "--mesos-principal=" + w.access.Principal, "--mesos-secret-file=" + file,
	}
}

// awaitEndpoints waits until Berth lists exactly these processes, each with its host and port.
func (w *world) awaitEndpoints(processes []started) {
	w.t.Helper()
	var want []string
	for _, s := range processes {
		want = append(want, fmt.Sprint(s.task, s.host, []int{s.port}))
	}
	w.await("the endpoints are the processes", func() error {
		endpoints, err := w.api.Endpoints(w.ctx(), processes[0].job)
		var got []string
		for _, e := range endpoints.Items {
			got = append(got, fmt.Sprint(e.Task, e.Host, e.Ports))
		}
		return cmp.Or(err, equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))))
	})
}

func TestARestoredStoreAdoptsWhatItFindsAndWaitsToBeResumed(t *testing.T) {
	w := start(t, 2)
	w.submit(w.idle("grown", 2, fields{"ports": 1, "drain_delay": 0}))
	w.submit(w.idle("stopped", 1))
	w.settled("grown", 2)
	w.settled("stopped", 1)
	backup := filepath.Join(t.TempDir(), "backup")
	w.berth("backup", backup)

	w.berth("job", "scale", "grown", "4")
	w.berth("job", "stop", "stopped")
	w.submit(w.idle("newer", 1))
	grown, newer := w.settled("grown", 4), w.settled("newer", 1)
	w.settled("stopped", 0)
	before := w.starts("")
	w.refuses("replicas are running", "restore", backup, w.etcdFlag(), "--replace")
	for _, replica := range w.Replicas {
		replica.Stop()
	}
	w.refuses("--replace", "restore", backup, w.etcdFlag())
	w.berth("restore", backup, w.etcdFlag(), "--replace")
	w.startReplicas()

	w.awaitEndpoints(grown)
	w.await("status lists what resuming would do", func() error {
		status := w.status()
		if status.Brake == nil {
			t.Fatal("the restored store is not paused")
		}
		plan := map[string]string{}
		for _, held := range status.Brake.OnResume {
			plan[held.Job] = fmt.Sprintf("launch %d, kill %d", held.Launch, len(held.Kill))
		}
		return cmp.Or(equal(status.Brake.Cause, "restore"), equal(status.StraysTotal, 1),
			equal(plan, map[string]string{"grown": "launch 0, kill 2", "stopped": "launch 1, kill 0"}))
	})
	w.expect("nothing has started", equal(w.starts(""), before))
	w.expect("nothing has been killed", equal(w.living("grown"), grown))

	w.resume()
	w.settled("grown", 2)
	w.settled("stopped", 1)
	w.expect("only the one launch followed", equal(len(w.starts("")), len(before)+1))
	w.expect("the task of the unknown job is left alone", equal(w.living("newer"), newer))
}

func TestAnEmptyStoreRefusesASecondFrameworkButCanTakeOverTheFirst(t *testing.T) {
	w := start(t, 1)
	framework := w.status().FrameworkID
	w.submit(w.idle("service", 2))
	service := w.settled("service", 2)
	w.killReplicas()

	refusal := w.exits(1, "", append(w.serverArgs(w.access.Secret), "--etcd-prefix=/empty")...)
	w.expect("it says how to take over", cmp.Or(mentions(refusal, "--framework-id"), mentions(refusal, framework)))

	heir := join(t, w.mesos, 1, "--framework-id="+framework)
	heir.await("the tasks are listed as strays", func() error { return equal(heir.status().StraysTotal, 2) })
	if heir.status().Brake != nil {
		heir.berth("resume")
	}
	heir.submit(heir.batch("work", 1, ""))
	heir.awaitJob("work", v1.JobFinished)
	w.expect("there is one framework", equal(w.frameworks(), []string{framework}))
	w.expect("its tasks are left alone", equal(w.living("service"), service))

	heir.berth("task", "kill", heir.status().Strays[0].Task)
	heir.await("the stray that was named ends", func() error { return equal(len(w.living("service")), 1) })
}
