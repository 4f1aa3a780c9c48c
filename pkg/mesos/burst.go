package mesos

import (
	"sync"
	"time"
)

const (
	// A burst is commits that each launch this many tasks, with less than burstGap between them.
	burstTasks = 200
	burstGap   = 60 * time.Millisecond
	// maxBurstHold is far below the 10 s after which Mesos repeats an update.
	maxBurstHold = 500 * time.Millisecond
)

// burst holds acknowledgements back at the start of many launches. Each brings another
// update to store, and a master takes them slowly, so they would slow the launches that follow.
type burst struct {
	mu          sync.Mutex
	began, ends time.Time
}

func (b *burst) note(launches int, now time.Time) {
	if launches < burstTasks {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.After(b.ends) {
		b.began = now
	}
	b.ends = now.Add(burstGap)
}

// left returns how much longer acknowledgements wait, unless more launches come.
func (b *burst) left(now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(b.ends.Sub(now), b.began.Add(maxBurstHold).Sub(now))
}
