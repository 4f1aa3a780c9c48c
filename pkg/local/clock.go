package local

import (
	"math"
	"time"

	"github.com/berth-scheduler/berth/internal/base/agenda"
)

const (
	never       = time.Duration(math.MaxInt64)
	longestWait = 100 * 365 * 24 * time.Hour // keeps sums of durations from overflowing
)

// clock serves every deadline of the cluster with one timer.
type clock struct {
	now    func() time.Duration
	alarms agenda.Agenda[*alarm, time.Duration]
	timer  *time.Timer
	armed  time.Duration // when the timer fires
}

type alarm struct {
	at   time.Duration
	ring func()
}

// start makes the clock call wake, which must take the lock and call runDue, whenever something may be due.
func (a *clock) start(wake func()) {
	origin := time.Now()
	a.now = func() time.Duration { return time.Since(origin) }
	a.timer, a.armed = time.AfterFunc(never, wake), never
}

func (a *clock) stop() {
	a.timer.Stop()
	a.timer = nil
}

// after arranges for ring to run with the lock held.
func (a *clock) after(wait time.Duration, ring func()) *alarm {
	next := &alarm{at: a.now() + min(wait, longestWait), ring: ring}
	a.alarms.Set(next, next.at)
	a.arm()
	return next
}

// cancel accepts nil, and alarms that have rung.
func (a *clock) cancel(old *alarm) {
	if old != nil {
		a.alarms.Remove(old)
	}
}

func (a *clock) arm() {
	if next := a.alarms.Next(never); a.timer != nil && next < a.armed {
		a.armed = next
		a.timer.Reset(next - a.now())
	}
}

func (a *clock) runDue() {
	for now := a.now(); a.timer != nil; {
		next, due := a.alarms.Pop(now)
		if !due {
			break
		}
		next.ring()
	}
	a.armed = never
	a.arm()
}

// seconds converts the seconds of a Mesos message.
func seconds(s float64) time.Duration {
	return time.Duration(max(0, min(s, longestWait.Seconds())) * float64(time.Second))
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
