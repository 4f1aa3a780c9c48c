package placement

import (
	"iter"

	"github.com/berth-scheduler/berth/internal/base/fault"
	"github.com/berth-scheduler/berth/pkg/state"
)

// failure is a panic in the work on one queue. While there is one, nothing is placed.
type failure struct {
	job   state.JobKey
	cause string
}

// guard runs work that sets serving as it goes, and reports whether it came to its end.
// If not, all that was derived is dropped, since it may be half changed.
func (p *Placer) guard(work func()) bool {
	p.serving = nil
	cause := fault.Catch(work)
	if cause != "" && p.serving == nil {
		panic(cause) // no job is to blame
	} else if cause != "" {
		p.failures = append(p.failures, failure{p.serving.Job, cause})
		p.invalidate()
	}
	return cause == ""
}

// HasFailures reports whether TakeFailures has anything.
func (p *Placer) HasFailures() bool { return len(p.failures) > 0 }

// TakeFailures yields the jobs that made the placer panic, with the cause. The caller must withdraw their pending tasks.
func (p *Placer) TakeFailures() iter.Seq2[state.JobKey, string] {
	return func(yield func(state.JobKey, string) bool) {
		for len(p.failures) > 0 && yield(p.failures[0].job, p.failures[0].cause) {
			p.failures = p.failures[1:]
		}
	}
}
