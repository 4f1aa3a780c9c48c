package sim

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/pkg/replica"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// maxIdleSteps is how often in a row the core may ask for a step at once, with no event in between.
const maxIdleSteps = 50

// leader is one term of the loop that joins core, gate, committer and driver.
type leader struct {
	*world
	term int64
	skew time.Duration

	core      *scheduler.Core
	gate      *replica.Gate
	committer *store.Committer
	link      *link
	ctx       context.Context
	// taken is the batch whose commit is in flight, and takenLate says that another led by then.
	taken     *scheduler.Batch
	takenLate bool

	inbox     []protocol.Event
	alarm     int // only the latest one rings
	idleSteps int

	stopped, frozen bool
	overdue         []func() // what came up while it was frozen

	stream  *stream
	streams protocol.Stream
}

func (l *leader) String() string { return "leader-" + strconv.FormatInt(l.term, 10) }

// leader returns the holder of the fence, or nil if that does not run.
func (w *world) leader() *leader {
	if n := len(w.leaders); n > 0 && !w.leaders[n-1].deposed() && !w.leaders[n-1].stopped {
		return w.leaders[n-1]
	}
	return nil
}

func (l *leader) deposed() bool { return l.term != l.etcd.fence.Revision }

// takeOver moves the fence. The old leader runs on for a while, unless a commit tells it sooner.
func (w *world) takeOver() {
	if old := w.leader(); old != nil {
		old.after(0, func() { old.after(w.upTo(3*time.Second), old.stop) })
	}
	w.etcd.fence.Revision++
	l := &leader{world: w, term: w.etcd.fence.Revision}
	w.log("etcd", "the fence goes to", l)
	w.after(w.latency(), func() {
		if !l.deposed() {
			l.start()
		}
	})
}

// challenge has a standby take over unless the leader is back by then.
func (l *leader) challenge() {
	wait := l.upTo(time.Second)
	if !l.calm && l.chance(0.05) {
		wait = l.upTo(150 * time.Second) // every replica is down
	}
	l.world.after(wait, func() {
		if !l.deposed() && (l.stopped || l.frozen) {
			l.takeOver()
		}
	})
}

func (l *leader) start() {
	l.coverage["terms"]++
	l.leaders = append(l.leaders, l)
	if l.happens(clockSkew) {
		limit := pick(l.world, 100*time.Millisecond, 5*time.Second, 70*time.Second)
		l.skew = l.upTo(2*limit) - limit
	}
	l.log(l, "starts with a clock that is off by", l.skew)
	stored := l.etcd.decode()
	l.ledger.checkDecoded(stored)
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], l.random.Uint64())
	term := scheduler.Term{Leader: l.String(), Restored: l.etcd.data[store.RestoredKey] != nil, Random: rand.NewChaCha8(seed)}
	core, err := scheduler.New(scheduler.Config{}, stored, term, l.wallClock())
	if err != nil {
		l.fail("P2", "%s cannot start: %v", l, err)
	}
	l.core, l.gate, l.link = core, replica.NewGate(l, term.Restored), &link{leader: l}
	l.ctx, l.link.giveUp = context.WithCancel(context.Background())
	var transactor store.Transactor = l.link
	if l.tamper.transactor != nil {
		transactor = l.tamper.transactor(l.link)
	}
	l.committer = store.NewCommitter(transactor, l.etcd.fence, l.etcd.at, func() string { return strconv.Itoa(l.nextSerial()) })
	l.step()
}

func (l *leader) wallClock() time.Time { return l.epoch.Add(l.now + l.skew) }

func (l *leader) stop() {
	l.log(l, "stops")
	l.stopped = true
	if l.stream != nil {
		l.stream.breakOff()
	}
	l.challenge()
}

func (l *leader) crashes(f fault) bool {
	if l.happens(f) {
		l.stop()
	}
	return l.stopped
}

func (l *leader) freeze() {
	if l.frozen {
		return
	}
	l.frozen = true
	l.challenge()
	l.world.after(l.upTo(4*time.Second), func() {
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

func (l *leader) after(wait time.Duration, do func()) { l.world.after(wait, func() { l.run(do) }) }

// receive puts an event in the inbox. Those that arrive close together share a step.
func (l *leader) receive(event protocol.Event) {
	l.log(l, "<-", event)
	if l.inbox = append(l.inbox, event); len(l.inbox) == 1 {
		l.setAlarm(l.upTo(4*time.Millisecond), l.step)
	}
}

func (l *leader) setAlarm(wait time.Duration, do func()) {
	l.alarm++
	alarm := l.alarm
	l.after(wait, func() {
		if l.alarm == alarm {
			do()
		}
	})
}

// step is one turn of the loop. Only events, the end of a commit and Wake lead to the next.
func (l *leader) step() {
	l.coverage["steps"]++
	events := l.inbox
	l.inbox = nil
	l.core.Step(l.wallClock(), events)
	l.beginCommit()
	wake := l.core.Wake()
	if l.idleSteps++; wake > 0 || len(events) > 0 {
		l.idleSteps = 0
	} else if l.idleSteps > maxIdleSteps {
		l.fail("wake", "%s spins", l)
	}
	l.setAlarm(wake, l.step)
	if l.taken == nil && wake > time.Millisecond {
		l.checkAtRest(wake)
	}
}

// Take implements replica.Decider.
func (l *leader) Take() *scheduler.Batch {
	l.taken, l.takenLate = l.core.Take(), l.deposed()
	if l.taken != nil && l.tamper.batch != nil {
		l.tamper.batch(l, l.taken)
	}
	return l.taken
}

func (l *leader) beginCommit() {
	commit, begun := l.gate.Begin()
	if !begun || l.crashes(crashBeforeCommit) {
		return
	}
	l.coverage["commits"]++
	l.after(l.latency(), func() {
		err := l.commit(commit.Groups())
		if !l.stopped && !l.crashes(crashAfterCommit) {
			l.after(l.latency(), func() { l.finishCommit(err) })
			l.mayFreeze()
		}
	})
	l.mayFreeze()
}

func (l *leader) mayFreeze() {
	if l.happens(freezeInCommit) {
		l.freeze()
	}
}

// commit stores the groups. These are far too small for the committer to split, so it cuts between them itself.
func (l *leader) commit(encoded [][]store.Change) error {
	// The group that clears the mark of a restore has no records.
	groups := make([][]state.Change, len(encoded))
	for copy(groups, l.taken.Groups); ; {
		n := len(groups)
		if n > 1 && l.happens(splitCommit) {
			n = 1 + l.random.IntN(n-1)
		}
		l.link.groups = groups[:n]
		_, err := l.committer.Commit(l.ctx, encoded[:n])
		if groups, encoded = groups[n:], encoded[n:]; err == nil && len(groups) == 0 {
			l.ledger.published = l.taken.State
		}
		if err != nil || len(groups) == 0 || l.crashes(crashInsideCommit) {
			return err
		}
	}
}

func (l *leader) finishCommit(result error) {
	batch := l.gate.Finish(result)
	if batch == nil {
		l.log(l, "steps down:", result)
		l.stop()
		return
	}
	if l.takenLate {
		l.fail("P4", "%s acts on what it decided after it was deposed", l)
	}
	l.taken = nil
	for _, call := range batch.Calls {
		if l.crashes(crashAmongEffects) {
			return
		}
		l.send(batch.Stream, call)
	}
	for _, reply := range batch.Replies {
		if l.crashes(crashAmongEffects) {
			return
		}
		l.operator.answered(reply)
	}
	if l.beginCommit(); !l.stopped {
		l.run(l.step)
	}
}
