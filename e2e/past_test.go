package e2e

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// backUp returns the function that restores the store as it is now, and starts the replicas on it.
func (w *world) backUp() (restore func()) {
	backup := filepath.Join(w.t.TempDir(), "backup")
	w.berth("backup", backup)
	return func() {
		for _, replica := range w.Replicas {
			replica.Stop()
		}
		w.berth("restore", backup, w.etcdFlag(), "--replace")
		w.startReplicas()
	}
}

// resume waits until a restored store has been compared with Mesos.
func (w *world) resume() {
	w.t.Helper()
	w.await("Berth can be resumed", func() error {
		_, err := w.api.Resume(w.ctx(), v1.Note{})
		return err
	})
}

func (w *world) awaitOnResume(want ...v1.Held) {
	w.t.Helper()
	w.await("status lists what resuming would do", func() error {
		held := w.status().Brake.OnResume
		for i := range held {
			held[i].Kill = slices.Repeat([]string{"task"}, len(held[i].Kill))
		}
		slices.SortFunc(held, func(a, b v1.Held) int { return cmp.Compare(a.Job, b.Job) })
		return equal(held, want)
	})
}

func TestAfterARestoreTasksOfALaterVersionAreKnownToDiffer(t *testing.T) {
	w := start(t, 1)
	version := func(name, mode string) fields {
		return w.idle(name, 2, fields{"env": fields{"WORK": w.work, "MODE": mode}, "deploy": fields{"min_healthy": 0}, "drain_delay": 0})
	}
	w.submit(version("kept", "old"), "--wait")
	w.submit(version("moved", "old"), "--wait")
	restore := w.backUp()
	w.submit(version("kept", "new"), "--wait")
	w.submit(version("moved", "new"), "--wait")
	kept, moved := w.settled("kept", 2), w.settled("moved", 2)

	restore()
	outdated := func(job string) v1.Held {
		return v1.Held{Job: job, Launch: 2, Kill: []string{"task", "task"}, UnknownVersion: 2}
	}
	w.awaitOnResume(outdated("kept"), outdated("moved"))
	w.expect("the task's version is shown as unknown", mentions(w.berth("task", "show", kept[0].task), "version unknown"))
	w.expect("status says so", mentions(w.berth("status"), "2 tasks of moved whose version is unknown"))
	w.submit(version("kept", "new"))
	w.awaitOnResume(outdated("moved"))

	w.resume()
	w.await("the outdated tasks have ended", func() error { return equal(slices.ContainsFunc(moved, started.alive), false) })
	w.settled("moved", 2)
	w.expect("the tasks whose spec was submitted again run on", equal(w.living("kept"), kept))
	w.expect("nothing else has started", cmp.Or(equal(len(w.starts("kept")), 4), equal(len(w.starts("moved")), 6)))
}

func TestAfterARestoreFinishedWorkIsKeptOrNamed(t *testing.T) {
	w := start(t, 1)
	// Each task fills the rack's one agent, and waits for a gate of its own.
	w.submit(w.batch("work", 5, untilOpen("$BERTH_INSTANCE"), inRack("r1"), fields{"resources": fields{"cpus": 3, "mem": 32}}))
	w.await("the first task runs", func() error { return equal(w.job("work").Counts.Running, 1) })
	restore := w.backUp()
	for instance := range 3 {
		w.open(instance)
	}
	w.await("the master has three results, and the fourth task runs", func() error {
		completed := w.operate(pb.MasterCall_GET_TASKS, &pb.MasterCall{}).GetGetTasks().GetCompletedTasks()
		return cmp.Or(equal(len(completed), 3), equal(len(w.starts("work")), 4))
	})

	restore()
	w.awaitOnResume(v1.Held{Job: "work", Launch: 1, MayRepeat: []string{"run 1, instances 4"}})
	w.expect("status names it", mentions(w.berth("status"), "may have run since the backup: run 1, instances 4"))
	page, _ := w.fetch(w.signIn(w.URLs()[0], w.Token), "/ui/act/cluster/resume", nil)
	w.expect("so does the dashboard", mentions(page, "run 1, instances 4"))
	w.resume()
	w.open(3)
	w.open(4)
	w.awaitJob("work", v1.JobFinished)
	w.expect("each instance has started once", equal(len(w.starts("work")), 5))
}

func TestAStrayHoldsUpADecommissionAndIsNamed(t *testing.T) {
	w := start(t, 1)
	restore := w.backUp()
	w.submit(w.idle("later", 1, inRack("r1")))
	stray := w.settled("later", 1)[0]
	restore()
	w.resume()

	output := w.exits(1, "", "rack", "decommission", "r1", "--wait", "--ignore-other-frameworks", "--deadline", "3s")
	w.expect("the stray is named", cmp.Or(mentions(output, stray.task), equal(strings.Contains(output, "empty"), false)))
	w.await("status lists it", func() error { return equal(w.status().StraysTotal, 1) })
	w.berth("task", "kill", stray.task)
	w.await("the rack is empty", func() error {
		rack, err := w.api.Rack(w.ctx(), "r1")
		w.check(err)
		return equal(rack.Drain.Empty, true)
	})
	w.expect("the stray has ended", equal(stray.alive(), false))
}
