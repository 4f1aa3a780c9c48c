package e2e

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

func (w *world) awaitLog(task, text string) {
	w.t.Helper()
	w.await("the log, or the cause for its absence, is shown", func() error {
		output, _ := w.try("", "logs", task)
		return mentions(output, text)
	})
}

func TestALostAgentIsNamedAsTheCauseAndItsTaskAndLogComeBackWithIt(t *testing.T) {
	w := start(t, 1)
	w.submit(w.spec("service", "pinned", 1, "echo first words; exec sleep 3600", inRack("r1"), fields{"unreachable": fields{"replace_after": "1h"}}))
	pinned := w.settled("pinned", 1)
	task := pinned[0].task
	w.awaitLog(task, "first words\n")
	lost := func() {
		w.t.Helper()
		w.awaitAgent("agent-1", v1.Dead)
		w.await("the task is unreachable", func() error { return equal(w.job("pinned").Counts, v1.Counts{Unreachable: 1}) })
		shown := w.berth("task", "show", task)
		w.expect("the task names its state and its host", cmp.Or(mentions(shown, "unreachable"), mentions(shown, "agent-1")))
		w.await("the job names the cause", func() error { return mentions(w.berth("job", "show", "pinned"), "cannot be reached, agent-1") })
		w.expect("the status asks for attention", mentions(w.berth("status"), "Needs attention"))
		refusal := w.exits(1, "", "logs", task)
		w.expect("the log's absence is explained", cmp.Or(mentions(refusal, "agent-1"), mentions(refusal, "the agent is unreachable for Mesos too")))
	}

	w.cutOff("agent-1")
	lost()
	w.reconnect("agent-1")
	w.awaitAgent("agent-1", v1.Active)
	w.expectUntouched(pinned)
	w.expect("the log is back", mentions(w.berth("logs", task), "first words\n"))

	w.powerDown("agent-1")
	lost()
}

func TestALogWhoseSandboxTheAgentHasRemovedSaysSo(t *testing.T) {
	t.Parallel()
	var m *mesos
	if mesostest.Available() {
		m = startRealMesos(t, mesostest.Options{Resources: agentResources, AgentFlags: []string{"--gc_delay=1secs"}})
	}
	w := join(t, m, 1)
	for name, more := range map[string]fields{"alone": {}, "shared": {"executor": fields{"slots": 2}}} {
		w.submit(w.batch(name, 1, "echo first words\n"+untilOpen(name), more))
		w.await("the task runs", func() error { return equal(len(w.living(name)), 1) })
		w.awaitLog(name, "first words\n")
		w.open(name)
		w.awaitJob(name, v1.JobFinished)
		if m == nil {
			for _, task := range w.Local.Tasks() {
				w.check(os.RemoveAll(task.Sandbox))
			}
		}
		w.awaitLog(name, "the agent has removed its sandbox")
		w.refuses("--gc_delay", "logs", "--stderr", "-f", name)
	}
}

func TestAFailedFetchIsNamedAndItsLogSaysWhichFile(t *testing.T) {
	t.Parallel()
	w := join(t, newMesos(t), 1, "--allow-fetch="+root)
	absent := w.work + "/absent"
	for name, more := range map[string]fields{"alone": {}, "shared": {"executor": fields{"slots": 2}}} {
		w.submit(w.batch(name, 1, "", more, fields{"fetch": []string{absent}}))
		w.awaitJob(name, v1.JobFailed)
		w.expect("the cause is the fetch", mentions(fmt.Sprint(w.tasks(name)), "a fetch failed"))
		w.expect("the log names the file", mentions(w.berth("logs", "--stderr", name), absent))
	}
}
