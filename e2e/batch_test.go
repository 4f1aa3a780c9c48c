package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

func TestTheWordCountExampleIsRightThoughTheLeaderIsKilled(t *testing.T) {
	w := start(t, 3)
	example, err := os.ReadFile("../examples/wordcount.yaml")
	w.check(err)
	file := filepath.Join(w.work, "wordcount.yaml")
	w.check(os.WriteFile(file, []byte(strings.ReplaceAll(string(example), "/tmp/", w.work+"/")), 0o600))

	finished := w.background("run", file, "--wait")
	w.await("counting has begun", func() error { return atLeast(len(w.masterTasks("count.wordcount")), 1) })
	w.killLeader()
	finished()

	counts := map[string]int{}
	for _, input := range w.job("wordcount").Spec.Steps[1].Inputs {
		for word := range strings.FieldsSeq(strings.ToLower(input.Value)) {
			counts[strings.Trim(word, ".,")]++
		}
	}
	merge := w.masterTasks("merge.wordcount")
	w.check(equal(len(merge), 1))
	printed := w.berth("logs", merge[0].GetTaskId().GetValue())
	for word, count := range counts {
		w.expect("the count is right", mentions("\n"+printed, fmt.Sprintf("\n%d %s\n", count, word)))
	}
	w.expect("the commonest word is there", equal(counts["the"], 16))
	w.expect("each input was counted once", equal(w.masterStates("count.wordcount"), map[string]int{"TASK_FINISHED": 8}))
}

// shareExecutors runs six instances at once on one agent, of which the last fails at its first attempt.
func (w *world) shareExecutors(executor fields) {
	executor["slots"] = 3
	command := untilOpen("all") + `echo "$GREETING" >> "$WORK/greetings"; [ "$BERTH_INSTANCE.$BERTH_ATTEMPT" != 5.1 ]`
	w.submit(w.batch("work", 6, command, inRack("r1"), fields{"executor": executor, "retries": 1}))
	w.await("all six run", func() error { return equal(len(w.living("work")), 6) })
	shares := map[string]int{}
	for _, task := range w.masterTasks("work") {
		shares[task.GetExecutorId().GetValue()]++
	}
	w.expect("there are two executors", equal(len(shares), 2))
	for _, tasks := range shares {
		w.expect("each has three tasks", equal(tasks, 3))
	}

	w.open("all")
	w.awaitJob("work", v1.JobFinished)
	w.expect("only the one that failed ran again", equal(w.masterStates("work"), map[string]int{"TASK_FAILED": 1, "TASK_FINISHED": 6}))
	w.expect("seven processes started", equal(len(w.starts("work")), 7))

	w.submit(w.batch("whole-agent", 1, "", inRack("r1"), fields{"resources": fields{"cpus": 4, "mem": 4096}}))
	w.awaitJob("whole-agent", v1.JobFinished) // so the executors have given their resources back
}

func TestInstancesShareTheDefaultExecutorAndKeepTheirOwnResults(t *testing.T) {
	start(t, 1).shareExecutors(fields{})
}

func TestACustomExecutorIsFetchedAndGetsItsTasksWithTheirSettings(t *testing.T) {
	w := start(t, 1)
	w.shareExecutors(fields{
		"fetch": []fields{{"uri": program("workload"), "executable": true}}, "command": "exec ./workload executor",
		"settings": fields{"GREETING": "ahoy"},
	})
	w.expect("the settings arrived", equal(w.lines("greetings"), slices.Repeat([]string{"ahoy"}, 7)))
	parents := map[int]bool{}
	for _, s := range w.starts("work")[:6] {
		parents[s.parent] = true
	}
	w.expect("two processes ran the six tasks", equal(len(parents), 2))
}

func TestARevocableJobRunsWhereOrdinaryCpusAreUsedUp(t *testing.T) {
	w := start(t, 1)
	w.submit(w.idle("owner", 1, inRack("r1"), fields{"resources": fields{"cpus": 4, "mem": 32}}))
	w.settled("owner", 1)

	w.submit(w.batch("ordinary", 1, "", inRack("r1")))
	w.submit(w.batch("scavenger", 2, "", inRack("r1"), fields{"revocable": true, "resources": fields{"cpus": 1, "mem": 32}}))
	w.awaitJob("scavenger", v1.JobFinished)

	w.expectEachOnce("scavenger", 2)
	for _, task := range w.masterTasks("scavenger") {
		revocable := func(r *pb.Resource) bool { return r.GetName() == "cpus" && r.Revocable != nil }
		w.expect("its cpus are revocable", equal(slices.ContainsFunc(task.GetResources(), revocable), true))
	}
	w.expect("the ordinary job waits", equal(w.starts("ordinary"), nil))
	w.await("it says why", func() error { return mentions(fmt.Sprint(w.job("ordinary").Waiting), "INSUFFICIENT_CPUS") })
}

func TestEachScheduledTimeRunsOnceAcrossLeaderKills(t *testing.T) {
	w := start(t, 3)
	w.submit(w.batch("tick", 1, `echo "$BERTH_SCHEDULED_TIME" >> "$WORK/ticks"`,
		fields{"schedule": "* * * * * *", "overlap": "allow", "catch_up": "all"}))
	for range 2 {
		before := len(w.lines("ticks"))
		w.await("two more ticks have run", func() error { return atLeast(len(w.lines("ticks")), before+2) })
		w.killLeader()
	}
	last := time.Now().Add(time.Second).UTC()

	w.await("every second up to now has run", func() error {
		ticks := slices.Sorted(slices.Values(w.lines("ticks")))
		w.check(equal(slices.Compact(slices.Clone(ticks)), ticks))
		at, err := time.Parse(time.RFC3339, ticks[0])
		w.check(err)
		for ; at.Before(last); at = at.Add(time.Second) {
			if !slices.Contains(ticks, at.Format(time.RFC3339)) {
				return fmt.Errorf("%s is not among %s", at, ticks)
			}
		}
		return nil
	})
}
