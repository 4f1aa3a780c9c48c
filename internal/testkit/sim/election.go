package sim

import "time"

// leader returns the holder of the fence, or nil if that does not run.
func (w *world) leader() *leader {
	if n := len(w.leaders); n > 0 && !w.leaders[n-1].deposed() && !w.leaders[n-1].stopped {
		return w.leaders[n-1]
	}
	return nil
}

func (l *leader) deposed() bool { return l.term != l.etcd.fence.Revision }

// whenElectable waits until both a replica and etcd are up.
func (w *world) whenElectable(do func()) {
	if wait := max(w.replicasUpAt, w.etcd.upAt) - w.now; wait > 0 {
		w.after(wait+w.upTo(time.Second), func() { w.whenElectable(do) })
	} else {
		do()
	}
}

// takeOver moves the fence. The old leader runs on until a commit or the election tells it.
func (w *world) takeOver() {
	if old := w.leader(); old != nil {
		old.after(w.upTo(3*time.Second), pick(w, old.stop, old.pulse))
		old.after(3*time.Second, old.stop)
	}
	w.etcd.fence.Revision++
	l := &leader{world: w, term: w.etcd.fence.Revision}
	w.log("etcd", "the fence goes to", l)
	w.after(w.latency(), func() {
		w.whenElectable(func() {
			if !l.deposed() {
				l.start()
			}
		})
	})
}

// challenge has a standby take over unless the leader is back by then.
func (l *leader) challenge() {
	l.world.after(l.upTo(time.Second), func() {
		l.whenElectable(func() {
			if !l.deposed() && (l.stopped || l.frozen || l.loop.Pulse(l.trueTime())) {
				l.takeOver()
			}
		})
	})
}

// pulse stands for the heartbeats, which are too many to simulate each. A stalled leader sends none.
func (l *leader) pulse() {
	if stalled := l.loop.Pulse(l.trueTime()); stalled {
		l.coverage["stalls"]++
		l.challenge()
	}
}

// handOver ends the term on purpose, once the commit in flight has ended.
func (l *leader) handOver() {
	l.leaving = true
	if committing := l.loop.Stop(); !committing {
		l.stop()
	}
}

func (l *leader) stop() {
	l.log(l, "stops")
	l.stopped = true
	l.events.Delete(l.timer)
	if l.connection != nil {
		l.connection.End(errClosed)
	}
	l.challenge()
}

func (l *leader) crashes(f fault) bool {
	if !l.stopped && l.happens(f) {
		l.stop()
	}
	return l.stopped
}

func (l *leader) mayFreeze() {
	if l.happens(freezeInCommit) {
		l.freeze()
	}
}

func (l *leader) freeze() {
	if l.frozen {
		return
	}
	l.frozen = true
	l.challenge()
	l.world.after(l.upTo(maxFreeze), func() {
		l.log(l, "thaws")
		overdue := l.overdue
		l.frozen, l.overdue = false, nil
		for _, do := range overdue {
			l.run(do)
		}
	})
}

// run does something in the leader's process, as soon as that runs.
func (l *leader) run(do func()) {
	if l.frozen {
		l.overdue = append(l.overdue, do)
	} else if !l.stopped {
		do()
	}
}

func (l *leader) after(wait time.Duration, do func()) event {
	return l.world.after(wait, func() { l.run(do) })
}
