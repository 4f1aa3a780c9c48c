package ui

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/natural"
)

// preview finds out what the action would do, if that can be known.
func (c *confirmation) preview(r *request) error {
	switch {
	case c.Verb == "decommission" || c.Verb == "volumes":
		options := v1.MachineOptions{DryRun: true, Volumes: v1.VolumePolicy(c.Form.Volumes)}
		if c.Problem == "" { // the deadline may be what was refused
			options.Deadline, options.OnDeadline = c.Form.Deadline, v1.OnDeadline(c.Form.OnDeadline)
		}
		result, err := r.ActOnMachines(r.Context(), v1.Decommission, c.machineRequest(options), "")
		if err != nil {
			return err
		}
		c.Preview = &drainPreview{result.Preview, result.Note, summarize(result.Preview.Moves)}
	case c.Verb == "resume":
		status, err := r.Status(r.Context())
		if status.Brake != nil {
			c.Held = first(maxPreviewJobs, status.Brake.OnResume)
		}
		return err
	case c.HasPreview() && (c.Field == "" || c.Form.Number != ""):
		result, err := c.actOnJob(r, service.JobWrite{DryRun: true})
		if err != nil {
			return err
		}
		c.JobPreview = &jobPreview{JobResult: result, Changes: first(maxChanges, result.Preview.Diff), Moves: summarize(result.Preview.Moves)}
		if c.Field != "" {
			c.JobPreview.Of = c.Field + ": " + c.Form.Number
		}
	}
	return nil
}

// HasPreview reports whether it is an action on a job that has a dry run.
func (c *confirmation) HasPreview() bool { return c.Kind == jobs && v1.JobVerb(c.Verb).HasDryRun() }

// Unfit reports whether the preview advises against the action.
func (c *confirmation) Unfit() bool {
	return c.Preview != nil && !c.Preview.Fits || c.JobPreview != nil && !c.JobPreview.Preview.Fits
}

type jobPreview struct {
	v1.JobResult
	Of      string // the number that it was made for, since the form's may be edited afterwards
	Changes some[v1.Change]
	Moves   some[*jobMoves]
}

// drainPreview sums up a preview by job, since a rack may hold thousands of tasks.
type drainPreview struct {
	*v1.DrainPreview
	Note string
	Jobs some[*jobMoves]
}

type jobMoves struct {
	Job                      string
	Moving, Finishing, Unfit int
	Stopping, Abandoning     int
	Why                      string
	hosts                    map[string]bool
}

// Hosts lists where the tasks would go.
func (m *jobMoves) Hosts() some[string] {
	const named = 3
	return first(named, slices.SortedFunc(maps.Keys(m.hosts), natural.Compare))
}

func summarize(moves []v1.Move) some[*jobMoves] {
	byJob := map[string]*jobMoves{}
	for _, move := range moves {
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
		case move.Stops:
			m.Stopping++
		default:
			if m.Moving++; move.Abandons {
				m.Abandoning++
			}
			if move.ToHost != "" {
				m.hosts[move.ToHost] = true
			}
		}
	}
	worstFirst := slices.SortedFunc(maps.Values(byJob), func(a, b *jobMoves) int {
		return cmp.Or(cmp.Compare(b.Unfit, a.Unfit), natural.Compare(a.Job, b.Job))
	})
	return first(maxPreviewJobs, worstFirst)
}
