package local

import (
	"container/heap"
	"math"
	"time"
)

const (
	never       = time.Duration(math.MaxInt64)
	longestWait = 100 * 365 * 24 * time.Hour // keeps sums of durations from overflowing
)

// agenda serves every deadline of the cluster with one timer.
type agenda struct {
	now    func() time.Duration
	alarms alarms
	timer  *time.Timer
	armed  time.Duration // when the timer fires
}

type alarm struct {
	at    time.Duration
	index int // in the heap, or -1
	ring  func()
}

// start makes the agenda call wake, which must take the lock and call runDue, whenever something may be due.
func (a *agenda) start(wake func()) {
	origin := time.Now()
	a.now = func() time.Duration { return time.Since(origin) }
	a.timer, a.armed = time.AfterFunc(never, wake), never
}

func (a *agenda) stop() {
	a.timer.Stop()
	a.timer = nil
}

// after arranges for ring to run with the lock held.
func (a *agenda) after(wait time.Duration, ring func()) *alarm {
	next := &alarm{at: a.now() + min(wait, longestWait), ring: ring}
	heap.Push(&a.alarms, next)
	a.arm()
	return next
}

// cancel accepts nil, and alarms that have rung.
func (a *agenda) cancel(old *alarm) {
	if old != nil && old.index >= 0 {
		heap.Remove(&a.alarms, old.index)
	}
}

func (a *agenda) arm() {
	if a.timer != nil && len(a.alarms) > 0 && a.alarms[0].at < a.armed {
		a.armed = a.alarms[0].at
		a.timer.Reset(a.armed - a.now())
	}
}

func (a *agenda) runDue() {
	for now := a.now(); a.timer != nil && len(a.alarms) > 0 && a.alarms[0].at <= now; {
		heap.Pop(&a.alarms).(*alarm).ring()
	}
	a.armed = never
	a.arm()
}

type alarms []*alarm

func (h alarms) Len() int           { return len(h) }
func (h alarms) Less(i, j int) bool { return h[i].at < h[j].at }

func (h alarms) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *alarms) Push(x any) {
	x.(*alarm).index = len(*h)
	*h = append(*h, x.(*alarm))
}

func (h *alarms) Pop() any {
	end := len(*h) - 1
	last := (*h)[end]
	(*h)[end], *h, last.index = nil, (*h)[:end], -1
	return last
}

// seconds converts the seconds of a Mesos message.
func seconds(s float64) time.Duration {
	return time.Duration(max(0, min(s, longestWait.Seconds())) * float64(time.Second))
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
