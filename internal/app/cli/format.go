package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

// Toned colours the state of anything by how welcome it is.
func Toned[T ~string](state T) screen.Styled {
	tone := screen.Notice
	switch state {
	case "running", "active", "healthy", "finished", "deployed":
		tone = screen.Good
	case "failed", "lost", "dead", "unhealthy", "unreachable", "rolled_back", "paused":
		tone = screen.Bad
	case "stopped", "killed", "skipped", "decommissioned":
		tone = screen.Faint
	}
	return tone.On(string(state))
}

// Count gives "1 task" or "2 tasks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

type amount struct {
	n    int
	word string
}

// tally gives "2 running, 1 failed", without what there is none of.
func tally(amounts ...amount) string {
	var parts []string
	for _, a := range amounts {
		if a.n > 0 {
			parts = append(parts, strconv.Itoa(a.n)+" "+a.word)
		}
	}
	if parts == nil {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func tallyTasks(c v1.Counts) string {
	return tally(amount{c.Running, "running"}, amount{c.Unhealthy, "of them unhealthy"}, amount{c.Pending, "pending"},
		amount{c.Launching, "launching"}, amount{c.Killing, "killing"}, amount{c.Unreachable, "unreachable"},
		amount{c.Finished, "finished"}, amount{c.Failed, "failed"}, amount{c.Killed, "killed"}, amount{c.Lost, "lost"},
		amount{c.Retried, "retried"})
}

func tallyMachines(c v1.MachineCounts) string {
	return tally(amount{c.Active, "active"}, amount{c.Frozen, "frozen"}, amount{c.Decommissioning, "decommissioning"},
		amount{c.Decommissioned, "decommissioned"}, amount{c.Dead, "dead"})
}

func liveTasks(c v1.Counts) int {
	return c.Pending + c.Launching + c.Running + c.Killing + c.Unreachable
}

// phrase joins the parts that are not empty.
func phrase(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// labelled puts a label before text, unless there is no text.
func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}

// span gives a length of time in its largest sensible unit.
func span(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/(24*time.Hour))
}

func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return span(time.Since(t))
}

// moment gives a time as the clock shows it, and as a distance from now.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	clock := t.Local().Format(time.DateTime + " MST")
	if ahead := time.Until(t); ahead > time.Second {
		return clock + " (in " + span(ahead) + ")"
	}
	return clock + " (" + age(t) + " ago)"
}

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func size(mib float64) string { return units.BytesSize(mib * units.MiB) }

func resources(r v1.Resources) string {
	text := number(r.CPUs) + " cpus, " + size(r.Mem) + " mem"
	if r.Disk > 0 {
		text += ", " + size(r.Disk) + " disk"
	}
	if r.GPUs > 0 {
		text += ", " + number(r.GPUs) + " gpus"
	}
	return text
}

func cpuUse(used, total v1.Resources) string { return number(used.CPUs) + "/" + number(total.CPUs) }
func memUse(used, total v1.Resources) string { return size(used.Mem) + "/" + size(total.Mem) }

func joinPorts(ports []uint16) string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = strconv.Itoa(int(port))
	}
	return strings.Join(texts, ",")
}

// why gives the reason for a wait as a sentence.
func why(w v1.Waiting) string {
	if w.Tasks == 0 || w.Reason == "BUDGET" || w.Reason == "BATCH_RUNNING" { // these name their own subject
		return fmt.Sprintf("%s (%s)", w.Detail, w.Reason)
	}
	return fmt.Sprintf("%s%s waiting: %s (%s)", Count(w.Tasks, "task"), labelled(" of step ", w.Step), w.Detail, w.Reason)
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
