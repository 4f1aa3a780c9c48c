package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

func TestACommandForManyHostsFitsOneCommitOrIsRefused(t *testing.T) {
	w := newWorld(t, slices.Repeat([]string{"r1"}, scheduler.MaxTargets)...)
	cmd := machines(scheduler.Decommission)
	for i := range scheduler.MaxTargets {
		cmd.Machine.Targets = append(cmd.Machine.Targets, host(fmt.Sprint("h", i+1)))
	}
	cmd.Reason = strings.Repeat("電", 1000)
	w.want("refusal and host", []any{w.try(cmd).Refusal.Kind, w.hostState("h1")}, "[bad_input active]")
	cmd.Reason = strings.Repeat("x", 1000)
	w.do(cmd)
	w.want("host", w.hostState("h1"), state.Decommissioned)
}

func TestAnOldDrainCountsOtherFrameworksTasksAgainWhenItEmpties(t *testing.T) {
	w := newWorld(t, "r1")
	w.put("name: work, kind: batch")
	w.do(machines(scheduler.Decommission, host("h1")))
	w.pass(time.Hour + time.Minute)
	w.agent("a1").Foreign.Count = 1
	w.exitAll("work", protocol.Finished)
	w.pass(0)
	w.want("other tasks", w.state.Agent("a1").Foreign.Count, 1)
}
