package view

import (
	"context"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

const maxForeignNames = 10

// drains returns the intents to decommission that still have tasks to move.
func (v View) drains() []*state.Intent {
	var open []*state.Intent
	for i := range v.State.Intents() {
		if i.Want == state.Decommission && v.State.UsageOf(i.Target).Tasks > 0 {
			open = append(open, i)
		}
	}
	return open
}

// drain returns the progress of a host or rack under the intent that governs it, or nil if that is no decommission.
func (v View) drain(target state.Target, i *state.Intent) *v1.Drain {
	if i == nil || i.Want != state.Decommission {
		return nil
	}
	d := &v1.Drain{Blocked: []v1.Blocker{}, Foreign: v1.Foreign{Counted: i.Surveyed}}
	for a := range v.State.AgentsOf(target) {
		d.Remaining += int(v.State.Usage(a.ID).Tasks)
		if a.Liveness != state.Alive {
			continue
		}
		d.Foreign.Count += a.Foreign.Count
		d.Strays.Count += a.Foreign.Strays
		for _, id := range a.Foreign.StrayIDs {
			if len(d.Strays.Tasks) < maxForeignNames && v.Token.Covers(id) {
				d.Strays.Tasks = append(d.Strays.Tasks, id)
			}
		}
		if room := maxForeignNames - len(d.Foreign.Names); v.Token.Prefix == "" {
			d.Foreign.Names = append(d.Foreign.Names, a.Foreign.Names[:min(room, len(a.Foreign.Names))]...)
		}
	}
	if (i.Target.Scope == state.RackScope) == (target.Scope == state.RackScope) {
		d.Killed, d.Stopped, d.Ended = int(i.Killed), int(i.Stopped), int(i.Ended)
		d.Moved = max(int(i.Tasks)-d.Gone()-d.Remaining, 0)
	}
	d.Failed = i.Failed() && d.Remaining > 0
	d.Empty = d.Remaining == 0 && d.Foreign.Counted && d.Foreign.Count+d.Strays.Count == 0
	return d
}

// drainSet gathers the drains that one question to the leader will explain.
type drainSet struct {
	targets []state.Target
	drains  []*v1.Drain
}

func (s *drainSet) add(target state.Target, d *v1.Drain) {
	if d != nil && d.Remaining > 0 {
		s.targets, s.drains = append(s.targets, target), append(s.drains, d)
	}
}

func (v View) addBlockers(ctx context.Context, set drainSet) {
	if len(set.targets) == 0 {
		return
	}
	answer, _ := v.ask(ctx, scheduler.Query{Blocked: set.targets})
	v.fillBlockers(set, answer)
}

func (v View) fillBlockers(set drainSet, answer scheduler.Answer) {
	for i, d := range set.drains {
		if d.BlockedUnknown = i >= len(answer.Blocked); d.BlockedUnknown {
			continue
		}
		for _, b := range answer.Blocked[i] {
			if v.Token.Covers(b.Job) {
				d.Blocked = append(d.Blocked, v1.Blocker{Job: b.Job, Waiting: waiting(b.Waiting)})
			}
		}
	}
}

// DrainPreview describes the leader's answer to a dry run of a decommission.
func DrainPreview(moves []scheduler.Move) *v1.DrainPreview {
	preview := &v1.DrainPreview{}
	preview.Moves = convert(moves, func(m scheduler.Move) v1.Move {
		item := v1.Move{Task: m.Task, Job: m.Job, FromHost: m.FromHost, ToHost: m.ToHost, ToRack: m.ToRack, Finishes: m.Finishes, Stops: m.Stops, Abandons: m.Abandons}
		switch {
		case m.Why != nil:
			item.Why = new(waiting(*m.Why))
			if preview.Unfit++; m.Why.Reason == placement.VolumePinned {
				preview.Pinned++
			}
		case m.Finishes:
			preview.Finishing++
		case m.Stops:
			item.ToHost, item.ToRack = "", ""
			preview.Stopping++
		default:
			if preview.Moving++; m.Abandons {
				preview.Abandoning++
			}
		}
		return item
	})
	preview.Fits = preview.Unfit == 0
	return preview
}
