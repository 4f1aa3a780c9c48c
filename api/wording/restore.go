package wording

import (
	"strconv"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// TaskVersion is a task's version, which Berth may not know after a restore.
func TaskVersion(version int) string {
	if version == 0 {
		return "unknown"
	}
	return strconv.Itoa(version)
}

// Doubts says what a restored store cannot know of a job, a line each.
func Doubts(h v1.Held) (lines []string) {
	if h.UnknownVersion > 0 {
		lines = append(lines, "treat as outdated "+Count(h.UnknownVersion, "task")+" of "+h.Job+" whose version is unknown, unless you submit that spec again")
	}
	for _, work := range h.MayRepeat {
		lines = append(lines, "start work of "+h.Job+" that may have run since the backup: "+work)
	}
	return lines
}

// Strays names the tasks of Berth's own framework that hold a drain up. It is empty if there are none.
func Strays(strays v1.Strays) string {
	if strays.Count == 0 {
		return ""
	}
	return Count(strays.Count, "task") + " that the store lacks, which only `berth task kill` ends" + Labelled(": ", strings.Join(strays.Tasks, ", "))
}
