package state

import (
	"math"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
)

// Time is an instant in Unix milliseconds. Zero means that it has not happened.
type Time int64

// Never is later than every instant.
const Never Time = math.MaxInt64

// At converts a time.Time.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Std converts to a time.Time in UTC, and zero to zero.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(t)).UTC()
}

// Add returns the instant d later, and Never for job.Forever.
func (t Time) Add(d time.Duration) Time {
	if d == time.Duration(job.Forever) {
		return Never
	}
	return t + Time(d.Milliseconds())
}

// After is Add for a duration from a spec.
func (t Time) After(d job.Duration) Time { return t.Add(time.Duration(d)) }

// Since returns the time from earlier to t.
func (t Time) Since(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }
