package store

import "time"

// Age lets d pass for the revision that waits to be compacted.
func (j *Janitor) Age(d time.Duration) { j.candidateTime = j.candidateTime.Add(-d) }
