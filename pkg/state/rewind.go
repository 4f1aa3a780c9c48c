package state

import (
	"cmp"
	"slices"
)

// A leader whose clock was fast leaves records whose past lies in the future. Each Rewound method returns
// a copy with its times moved back by that error, so that what was to last a minute still does; or nil if
// the record shows no such error.

// clockTolerance is how far, in milliseconds, the clocks of two leaders may differ without anything being moved.
const clockTolerance Time = 5000

// rewind moves back those times that lie after now, by as much as latest does. A deadline goes with
// the time that it was set at, since one record may hold the times of several clocks.
func rewind(now, latest Time, times ...*Time) {
	for _, t := range times {
		if *t > now && *t != Never && latest > now {
			*t -= latest - now
		}
	}
}

// Rewound undoes a fast clock.
func (t *Task) Rewound(now Time) *Task {
	latest := max(t.CreatedAt, t.LaunchedAt, t.StartedAt, t.ChangedAt, t.SignalledAt)
	if latest <= now+clockTolerance {
		return nil
	}
	next := *t
	rewind(now, latest, &next.CreatedAt, &next.NotBefore, &next.LaunchedAt, &next.StartedAt, &next.ChangedAt, &next.KillAt, &next.SignalledAt)
	return &next
}

// Rewound undoes a fast clock. The schedule goes on from now.
func (j *Job) Rewound(now Time) *Job {
	latest := max(j.UpdatedAt, j.LastTick)
	if j.Deploy != nil {
		latest = max(latest, j.Deploy.CountedAt, j.Deploy.HeldAt)
	}
	if len(j.HealthKills) > 0 {
		latest = max(latest, slices.Max(j.HealthKills))
	}
	if latest <= now+clockTolerance {
		return nil
	}
	next := *j
	next.LastTick, next.HealthKills = min(j.LastTick, now), nil
	rewind(now, latest, &next.CreatedAt, &next.UpdatedAt)
	if j.Deploy != nil {
		next.Deploy = new(*j.Deploy)
		rewind(now, latest, &next.Deploy.StartedAt)
		next.Deploy.HeldAt = min(j.Deploy.HeldAt, now)
		rewind(now, j.Deploy.CountedAt, &next.Deploy.CountedAt, &next.Deploy.Deadline)
	}
	return &next
}

// Rewound undoes a fast clock. The scheduled time stays, because it names the run.
func (r *Run) Rewound(now Time) *Run {
	latest := max(r.TriggeredAt, r.StartedAt, r.EndedAt)
	if latest <= now+clockTolerance {
		return nil
	}
	next := *r
	rewind(now, latest, &next.TriggeredAt, &next.StartedAt, &next.EndedAt)
	return &next
}

// Rewound undoes a fast clock.
func (a *Agent) Rewound(now Time) *Agent {
	latest := max(a.Since, a.UnheardSince)
	if latest <= now+clockTolerance {
		return nil
	}
	next := *a
	rewind(now, latest, &next.Since, &next.UnheardSince)
	return &next
}

// Rewound undoes a fast clock.
func (i *Intent) Rewound(now Time) *Intent {
	latest := max(i.Since, i.DeadlineSetAt, i.EmptiedAt)
	if latest <= now+clockTolerance {
		return nil
	}
	next := *i
	rewind(now, latest, &next.Since, &next.EmptiedAt)
	rewind(now, cmp.Or(i.DeadlineSetAt, i.Since), &next.DeadlineSetAt, &next.Deadline)
	return &next
}

// Rewound undoes a fast clock.
func (c *Control) Rewound(now Time) *Control {
	latest := max(c.ResumedAt, c.RestoredAt)
	if c.Brake != nil {
		latest = max(latest, c.Brake.Since)
	}
	if latest <= now+clockTolerance {
		return nil
	}
	next := *c
	rewind(now, latest, &next.ResumedAt, &next.RestoredAt)
	if c.Brake != nil {
		next.Brake = new(*c.Brake)
		rewind(now, latest, &next.Brake.Since)
	}
	return &next
}
