package ui

import (
	"cmp"
	"maps"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// drainPreview sums up a preview by job, since a rack may hold thousands of tasks.
type drainPreview struct {
	*v1.DrainPreview
	Jobs some[*jobMoves]
}

type jobMoves struct {
	Job                      string
	Moving, Finishing, Unfit int
	Why                      string
	hosts                    map[string]bool
}

// Hosts lists where the tasks would go.
func (m *jobMoves) Hosts() some[string] {
	const named = 3
	return first(named, slices.SortedFunc(maps.Keys(m.hosts), naturally))
}

func summarize(preview *v1.DrainPreview) *drainPreview {
	byJob := map[string]*jobMoves{}
	for _, move := range preview.Moves {
		m := byJob[move.Job]
		if m == nil {
			m = &jobMoves{Job: move.Job, hosts: map[string]bool{}}
			byJob[move.Job] = m
		}
		switch {
		case move.Why != nil:
			m.Unfit, m.Why = m.Unfit+1, move.Why.Detail
		case move.Finishes:
			m.Finishing++
		default:
			m.Moving++
			if move.ToHost != "" {
				m.hosts[move.ToHost] = true
			}
		}
	}
	worstFirst := slices.SortedFunc(maps.Values(byJob), func(a, b *jobMoves) int {
		return cmp.Or(cmp.Compare(b.Unfit, a.Unfit), cmp.Compare(a.Job, b.Job))
	})
	return &drainPreview{preview, first(maxPreviewJobs, worstFirst)}
}
