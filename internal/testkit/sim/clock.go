package sim

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/replica"
)

// clocks is what one leader knows of the time. The production types judge it.
type clocks struct {
	skew time.Duration
	// peers are the errors of the other replicas' clocks. It has heard the first few.
	peers [2]time.Duration
	heard int

	judge replica.Clocks
	term  replica.TermClock
}

var peerNames = [...]string{"b", "c"}

// setClocks may give one of the three replicas a wrong clock, and keep the leader from the others for a while.
// With both peers the majority corrects it. With one the time is disputed. Alone, nothing tells.
func (l *leader) setClocks() {
	c := &l.clocks
	c.heard = len(c.peers)
	if !l.happens(clockSkew) {
		return
	}
	limit := pick(l.world, 100*time.Millisecond, 5*time.Second, 70*time.Second, 3*day)
	*pick(l.world, &c.skew, &c.skew, &c.peers[0]) = l.upTo(2*limit) - limit
	c.heard = pick(l.world, 2, 2, 2, 2, 1, 0)
	l.log(l, "has a clock that is off by", c.skew, "and hears peers that are off by", c.peers[:c.heard])
	l.after(l.upTo(30*time.Second), func() {
		c.heard = len(c.peers)
		if _, err := c.term.Advance(l.judgeClocks().Now); err != nil {
			l.log(l, "steps down:", err)
			l.coverage["terms ended by their clock"]++
			l.stop()
		}
	})
}

func (l *leader) judgeClocks() replica.ClockVerdict {
	c := &l.clocks
	for i, skew := range c.peers[:c.heard] {
		c.judge.Observe(peerNames[i], l.trueTime().Add(skew), l.now, l.now)
	}
	return c.judge.Judge(l.trueTime().Add(c.skew), l.now)
}

// coreTime returns the time that the core is given.
func (l *leader) coreTime() (now time.Time, disputed bool) {
	verdict := l.judgeClocks()
	now = must(l.clocks.term.Advance(verdict.Now))
	wrong := now.Sub(l.trueTime()).Abs()
	if l.clocks.heard == len(l.clocks.peers) && wrong > replica.ClockTolerance {
		l.fail("clock", "%s goes by a time that is off by %s, though two of three clocks are right", l, wrong)
	}
	if wrong > time.Hour {
		l.coverage["steps at a time that is off by hours"]++
	}
	l.checker.clockError = max(l.checker.clockError, wrong)
	return now, verdict.Disputed()
}
