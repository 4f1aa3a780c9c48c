package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// noteStart begins every task's command.
const noteStart = `echo "$BERTH_JOB $BERTH_INSTANCE $BERTH_ATTEMPT $BERTH_TASK_ID $BERTH_HOST ${PORT:-0} $$ $PPID" >> "$WORK/starts"` + "\n"

// started is one line that noteStart wrote.
type started struct {
	job, task, host                      string
	instance, attempt, port, pid, parent int
}

func (s started) alive() bool { return !errors.Is(syscall.Kill(s.pid, 0), syscall.ESRCH) }

// untilOpen is a command that waits for world.open.
func untilOpen(gate string) string {
	return `until [ -e "$WORK/gate-` + gate + `" ]; do sleep 0.1; done` + "\n"
}

func (w *world) open(gate any) {
	w.check(os.WriteFile(filepath.Join(w.work, fmt.Sprint("gate-", gate)), nil, 0o644))
}

func (w *world) spec(kind, name string, instances int, command string, more ...fields) fields {
	job := fields{
		"kind": kind, "name": name, "instances": instances, "command": noteStart + command,
		"resources": fields{"cpus": 0.1, "mem": 32}, "env": fields{"WORK": w.work},
	}
	for _, extra := range more {
		maps.Copy(job, extra)
	}
	return job
}

func (w *world) batch(name string, instances int, command string, more ...fields) fields {
	return w.spec("batch", name, instances, command, more...)
}

// idle is a service that does nothing, spread evenly over the racks that are in service.
func (w *world) idle(name string, instances int, more ...fields) fields {
	spread := fields{"placement": fields{"rack_sensitive": true, "patience": "forever"}}
	return w.spec("service", name, instances, "exec sleep 3600", append([]fields{spread}, more...)...)
}

// inRack pins a job.
func inRack(rack string) fields { return fields{"placement": fields{"racks": []string{rack}}} }

// lines reads a file that tasks append to.
func (w *world) lines(name string) []string {
	w.t.Helper()
	text, err := os.ReadFile(filepath.Join(w.work, name))
	if !errors.Is(err, fs.ErrNotExist) {
		w.check(err)
	}
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

// starts lists, in order, every process that a job has had; or that all have had, if job is empty.
func (w *world) starts(job string) (all []started) {
	w.t.Helper()
	for _, line := range w.lines("starts") {
		var s started
		_, err := fmt.Sscan(line, &s.job, &s.instance, &s.attempt, &s.task, &s.host, &s.port, &s.pid, &s.parent)
		w.check(err)
		if job == "" || s.job == job {
			all = append(all, s)
		}
	}
	return all
}

func (w *world) living(job string) []started {
	return slices.DeleteFunc(w.starts(job), func(s started) bool { return !s.alive() })
}

// hosts lists where a job's processes live, in order of name.
func (w *world) hosts(job string) (hosts []string) {
	for _, s := range w.living(job) {
		hosts = append(hosts, s.host)
	}
	slices.Sort(hosts)
	return hosts
}

// settled waits until a service has exactly n processes, and Berth has them healthy. It returns them.
func (w *world) settled(job string, n int) []started {
	w.t.Helper()
	w.await(job+" has settled", func() error {
		counts := w.job(job).Counts
		return cmp.Or(equal(counts.Healthy, n), equal(counts.Killing+counts.Launching, 0), equal(len(w.living(job)), n))
	})
	return w.living(job)
}

// expectUntouched checks that these processes are all that their service has ever had, and that they run on.
func (w *world) expectUntouched(before []started) {
	w.t.Helper()
	job := before[0].job
	// A batch job that is submitted now ends after any kill or launch that the leader has already decided on.
	w.awaitReconciled()
	probe := fmt.Sprint("probe-", len(w.starts("")))
	w.submit(w.batch(probe, 1, ""))
	w.awaitJob(probe, v1.JobFinished)

	w.expect("no other process started", equal(w.starts(job), before))
	w.expect("no process ended", equal(w.living(job), before))
	w.expect("Berth has them running", equal(w.job(job).Counts, v1.Counts{Running: len(before), Healthy: len(before)}))
	w.await("the master has only those", func() error {
		return equal(w.masterStates(job), map[string]int{"TASK_RUNNING": len(before)})
	})
}

// expectEachOnce checks that each of n instances has had exactly one process.
func (w *world) expectEachOnce(job string, n int) {
	w.t.Helper()
	runs := make([]int, n)
	for _, s := range w.starts(job) {
		runs[s.instance]++
		w.expect(s.task+" is a first attempt", equal(s.attempt, 1))
	}
	w.expect("each instance of "+job+" ran once", equal(runs, slices.Repeat([]int{1}, n)))
}

// tasks lists the states and messages of a job's tasks.
func (w *world) tasks(job string) (lines []string) {
	w.t.Helper()
	list, err := w.api.Tasks(w.ctx(), v1.TaskQuery{Job: job})
	w.check(err)
	for _, task := range list.Items {
		lines = append(lines, fmt.Sprint(task.State, ": ", task.Message))
	}
	return lines
}
