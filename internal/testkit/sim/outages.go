package sim

import "time"

const (
	day = 24 * time.Hour
	// forever outlasts every run.
	forever = 1000 * day
)

// beginOutage takes every replica, etcd or every master down: for a moment, or for longer than any deadline, delay or
// schedule. The rest of the fault phase waits for its end.
func (w *world) beginOutage(f fault) {
	length := w.upTo(pick(w, 5*time.Second, time.Minute, time.Minute, 5*time.Minute, time.Hour, 3*day))
	w.log("fault", "it lasts", length)
	if length > time.Hour {
		w.coverage["outages of over an hour"]++
	}
	w.postponed += length
	switch f {
	case replicasDown:
		w.replicasUpAt, w.cold = max(w.replicasUpAt, w.now+length), true
		for _, l := range w.leaders {
			if !l.stopped {
				l.stop()
			}
		}
	case etcdDown:
		w.etcd.upAt = max(w.etcd.upAt, w.now+length)
		if l := w.leader(); l != nil {
			// An idle leader finds out through its check of the fence.
			l.after(1100*time.Millisecond, l.pulse)
			l.after(2200*time.Millisecond, l.pulse)
		}
	default:
		w.master.restart(length)
	}
}

// afterOutages does something once the fault phase has run for this long, not counting outages.
func (w *world) afterOutages(at time.Duration, do func()) {
	postponed := w.postponed
	w.after(at+postponed-w.now, func() {
		if w.postponed == postponed {
			do()
		} else {
			w.afterOutages(at, do)
		}
	})
}

// plan does something at a time in the fault phase. Some things do not wait for an outage, and so happen during it.
func (w *world) plan(at time.Duration, do func()) {
	if w.chance(0.25) {
		w.after(at-w.now, do)
	} else {
		w.afterOutages(at, do)
	}
}

// calmAt is when the fault phase ends, unless another outage comes.
func (w *world) calmAt() time.Duration { return faultPhase + w.postponed }
