package cli

import (
	"fmt"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/placement"
)

// shownMoves bounds a preview's table on a terminal.
const shownMoves = 50

// showPreview describes a dry run of a write to a job. Would is what the job would be, if the write changes it.
func (s *session) showPreview(result v1.JobResult, would string) {
	name, preview := screen.Strong.On(result.Name), result.Preview
	if result.Changed {
		s.Out.Linef("%s would be %s", name, would)
		showChanges(s.Out, preview.Diff)
		s.showMoves(preview.Moves, false)
		s.Out.Linef("  %s %s", wording.JobPreview(preview), verdict(preview.Fits, wording.JobVerdict(preview)))
	} else {
		s.Out.Linef("%s would not change", name)
	}
	for _, hindrance := range wording.JobHindrances(preview) {
		s.Out.Linef("  %s", screen.Notice.On(hindrance))
	}
	s.showNote(result.Note)
}

// showNote passes on what the leader has to say of a write or a dry run.
func (s *session) showNote(note string) {
	if note != "" {
		s.say.Prosef("Note: %s", screen.Notice.On(note))
	}
}

// showOutcome says what an action did, or why it changed nothing.
func (s *session) showOutcome(changed bool, note string, show func()) {
	if !changed {
		s.say.Prosef("%s", wording.Unchanged(note))
		return
	}
	show()
	s.showNote(note)
}

func verdict(good bool, text string) screen.Styled {
	if good {
		return screen.Good.On(text)
	}
	return screen.Bad.On(text)
}

// showMoves lists where tasks would go, those that would not fit first.
func (s *session) showMoves(all []v1.Move, deadlineKills bool) {
	unfit := func(m v1.Move) bool { return m.Why != nil }
	moves := slices.DeleteFunc(slices.Clone(all), func(m v1.Move) bool { return !unfit(m) })
	moves = append(moves, slices.DeleteFunc(slices.Clone(all), unfit)...)
	if s.Out.IsTerminal() {
		moves = moves[:min(len(moves), shownMoves)]
	}
	if len(moves) > 0 {
		table := s.Out.Table("TASK", "FROM", "TO")
		for _, move := range moves {
			table.Row(shortID(move.Task), move.FromHost, destination(move, deadlineKills))
		}
		table.Print()
		s.Out.Linef("")
	}
	if rest := len(all) - len(moves); rest > 0 {
		s.Out.Linef("%d more are not shown; --json lists them all.", rest)
	}
}

func (s *session) showDrainPreview(preview *v1.DrainPreview) {
	s.showMoves(preview.Moves, preview.KillsAtDeadline)
	s.Out.Prosef("%s %s", wording.DrainPreview(preview), verdict(preview.Fits, wording.DrainVerdict(preview)))
}

func destination(move v1.Move, deadlineKills bool) screen.Styled {
	switch {
	case move.Why != nil && deadlineKills:
		return screen.Bad.On(fmt.Sprintf("killed at the deadline: %s (%s)", move.Why.Detail, move.Why.Reason))
	case move.Finishes && deadlineKills:
		return screen.Notice.On("killed at the deadline, unless it has finished")
	case move.Why != nil && move.Why.Reason == string(placement.VolumePinned):
		return screen.Bad.On(fmt.Sprintf("stays: %s (%s)", move.Why.Detail, move.Why.Reason))
	case move.Why != nil:
		return screen.Bad.On(fmt.Sprintf("nowhere: %s (%s)", move.Why.Detail, move.Why.Reason))
	case move.Finishes:
		return screen.Faint.On("left to finish")
	case move.Stops:
		return screen.Notice.On("stops")
	case move.Abandons:
		return screen.Notice.On(move.ToHost + wording.Labelled(" in ", move.ToRack) + ", on empty volumes")
	}
	return screen.Plain.On(move.ToHost + wording.Labelled(" in ", move.ToRack))
}
