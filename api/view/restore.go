package view

import (
	"fmt"
	"slices"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// The most that is named of one job. A list that is cut short says so.
const (
	maxRepeatLines  = 100
	maxRepeatRanges = 100
)

// withDoubts adds to the preview of a resume what a restored store cannot know.
func (v View) withDoubts(held []v1.Held) []v1.Held {
	listed := make(map[string]int, len(held))
	for i, h := range held {
		listed[h.Job] = i
	}
	for j := range v.State.AllJobs() {
		if j.Deleted || j.Stopped || !v.Token.Covers(j.Key.Name) {
			continue
		}
		unknown, repeats := int(v.State.VersionCounts(j.Key, state.UnknownVersion).Placed()), v.mayRepeat(j)
		if i, known := listed[j.Key.Name]; known {
			held[i].UnknownVersion, held[i].MayRepeat = unknown, repeats
		} else if unknown > 0 || len(repeats) > 0 {
			held = append(held, v1.Held{Job: j.Key.Name, UnknownVersion: unknown, MayRepeat: repeats})
		}
	}
	return held
}

// mayRepeat names the batch work that is still to start. It may have run since the backup, and been forgotten by Mesos.
func (v View) mayRepeat(j *state.Job) (lines []string) {
	for run := range v.State.Runs(j.Key) {
		version := v.State.Version(j.Key, run.Version)
		if version == nil || run.State != state.RunRunning && run.State != state.RunQueued {
			continue
		}
		started := make([][]int32, len(version.Stages))
		for t := range v.State.RunTasks(j.Key, run.Number) {
			if !t.Released && (t.State == state.Finished || t.State.Placed() || t.State.Ended() && t.Round == run.Round) {
				started[t.ID.Step] = append(started[t.ID.Step], t.ID.Instance)
			}
		}
		for step, stage := range version.Stages {
			ranges := gaps(started[step], run.Size(stage))
			switch {
			case ranges == "":
			case len(lines) == maxRepeatLines:
				return append(lines, "and more")
			case stage.Name == "":
				lines = append(lines, fmt.Sprintf("run %d, instances %s", run.Number, ranges))
			default:
				lines = append(lines, fmt.Sprintf("run %d, step %s, instances %s", run.Number, stage.Name, ranges))
			}
		}
	}
	return lines
}

// gaps writes the numbers below size that a sorted list lacks, as in "0-3, 7".
func gaps(taken []int32, size int32) string {
	var ranges []string
	next := int32(0)
	for _, n := range append(slices.Clip(taken), size) {
		switch last := min(n, size) - 1; {
		case last < next:
		case len(ranges) == maxRepeatRanges:
			return strings.Join(ranges, ", ") + " and more"
		case last == next:
			ranges = append(ranges, fmt.Sprint(next))
		default:
			ranges = append(ranges, fmt.Sprint(next, "-", last))
		}
		next = n + 1
	}
	return strings.Join(ranges, ", ")
}
