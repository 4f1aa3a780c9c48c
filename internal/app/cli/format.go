package cli

import (
	"strconv"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

// Toned colours the state of anything by how welcome it is.
func Toned[T ~string](state T) screen.Styled {
	tone := screen.Notice
	switch state {
	case "running", "active", "healthy", "finished", "deployed", "in_use":
		tone = screen.Good
	case "failed", "lost", "dead", "unhealthy", "unreachable", "rolled_back", "paused", "missing", "host_lost":
		tone = screen.Bad
	case "stopped", "suspended", "killed", "skipped", "decommissioned", "idle", "destroyed":
		tone = screen.Faint
	}
	return tone.On(string(state))
}

func tallyTasks(c v1.Counts) string { return wording.Tally(wording.TaskStates(c)) }

func tallyMachines(c v1.MachineCounts) string { return wording.Tally(wording.MachineStates(c)) }

func liveTasks(c v1.Counts) int {
	return c.Pending + c.Launching + c.Running + c.Killing + c.Unreachable
}

func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return wording.Span(time.Since(t))
}

// moment gives a time as the clock shows it, and as a distance from now.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime+" MST") + " (" + wording.Ago(t) + ")"
}

func cpuUse(used, total v1.Resources) string {
	return wording.CPUs(used.CPUs) + "/" + wording.CPUs(total.CPUs)
}
func memUse(used, total v1.Resources) string {
	return wording.SizeOutOf(used.Mem, "/", total.Mem)
}

func joinPorts(ports []uint16) string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = strconv.Itoa(int(port))
	}
	return strings.Join(texts, ",")
}

// showChanges prints a diff between specs.
func showChanges(out *screen.Screen, changes []v1.Change) {
	for _, change := range changes {
		switch {
		case change.Old == "":
			out.Linef("  %s %s: %s", screen.Good.On("+"), change.Path, change.New)
		case change.New == "":
			out.Linef("  %s %s: %s", screen.Bad.On("-"), change.Path, change.Old)
		default:
			out.Linef("  %s %s: %s -> %s", screen.Notice.On("~"), change.Path, change.Old, change.New)
		}
	}
}
