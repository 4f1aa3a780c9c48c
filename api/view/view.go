// Package view turns stored records into the API's values, as one token may see them.
// Its errors have a failure.Kind.
package view

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// askPatience is how long a read waits for the leader before it answers without.
const askPatience = time.Second

// Leader answers what the stored state cannot.
type Leader interface {
	Ask(ctx context.Context, query scheduler.Query) (scheduler.Answer, error)
}

// View is one state, seen by one token.
type View struct {
	State      *state.State
	Token      auth.Token
	HostSuffix string
	// Leader is asked why work waits. If it is nil, those parts stay empty.
	Leader Leader
}

// Quiet returns the same view, but one that asks the leader nothing.
func (v View) Quiet() View {
	v.Leader = nil
	return v
}

func (v View) ask(ctx context.Context, query scheduler.Query) (answer scheduler.Answer, heard bool) {
	if v.Leader == nil {
		return answer, false
	}
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	answer, err := v.Leader.Ask(ctx, query)
	return answer, err == nil
}

// pageBytes bounds the text in a page of items that differ much in size, such as specs. The item that passes it is the last.
const pageBytes = 2 << 20

// paged takes one page from records that already start after the cursor.
func paged[R any](records iter.Seq[R], limit int, cursor func(R) string) (page []R, next string) {
	return pagedBySize(records, limit, cursor, func(R) int { return 0 })
}

// pagedBySize is paged, but also ends the page once it is large.
func pagedBySize[R any](records iter.Seq[R], limit int, cursor func(R) string, sizeOf func(R) int) (page []R, next string) {
	limit, size := cmp.Or(limit, v1.DefaultLimit), 0
	for record := range records {
		if len(page) == limit || size > pageBytes {
			return page, cursor(page[len(page)-1])
		}
		page, size = append(page, record), size+sizeOf(record)
	}
	return page, ""
}

func where[R any](records iter.Seq[R], keep func(R) bool) iter.Seq[R] {
	return func(yield func(R) bool) {
		records(func(r R) bool { return !keep(r) || yield(r) })
	}
}

// convert never returns nil, so that an empty list is [] in JSON.
func convert[R, T any](records []R, to func(R) T) []T {
	items := make([]T, len(records))
	for i, record := range records {
		items[i] = to(record)
	}
	return items
}

// matches reports whether a value passes a filter, which all do if it is not set.
func matches[T comparable](filter, value T) bool {
	var unset T
	return filter == unset || filter == value
}

func badCursor(after string) error {
	return failure.BadInput.Errorf("after: %q is not a cursor that this list gave as next", after)
}

// instant leaves out a time that never comes.
func instant(t state.Time) time.Time {
	if t == state.Never {
		return time.Time{}
	}
	return t.Std()
}

func resources(a resource.Amounts) v1.Resources {
	const unit = float64(resource.Unit)
	return v1.Resources{CPUs: float64(a.CPUs) / unit, Mem: float64(a.Mem) / unit, Disk: float64(a.Disk) / unit, GPUs: float64(a.GPUs) / unit}
}

func counts(c state.Counts) (tally v1.Counts) {
	addCounts(&tally, c)
	return tally
}

func addCounts(sum *v1.Counts, c state.Counts) {
	sum.Pending += int(c.Pending)
	sum.Launching += int(c.Launching)
	sum.Running += int(c.Running)
	sum.Healthy += int(c.Healthy)
	sum.Unhealthy += int(c.Unhealthy)
	sum.Killing += int(c.Killing)
	sum.Unreachable += int(c.Unreachable)
	sum.Finished += int(c.Finished)
	sum.Failed += int(c.Failed)
	sum.Killed += int(c.Killed)
	sum.Lost += int(c.Lost)
	sum.Retried += int(c.Retried)
}

func waiting(w placement.Waiting) v1.Waiting {
	return v1.Waiting{Reason: string(w.Reason), Detail: w.Detail, Tasks: w.Tasks, Step: w.Step}
}
