package sim

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/replica"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// commitTimeout is how long a leader waits for etcd before it steps down.
const commitTimeout = 10 * time.Second

// leader is one term. It stands in for the goroutines and timers around the production loop and session.
type leader struct {
	*world
	term   int64
	clocks clocks

	core      *checkedCore
	inbox     *replica.Inbox
	loop      *replica.Loop
	committer *store.Committer
	client    *etcdClient
	session   *mesos.Session
	// connection is nil unless the session has a stream.
	connection *connection

	timer      event
	inboxReady bool // a step is on its way
	committing bool

	stopped, frozen, leaving bool
	overdue                  []func() // what came up while it was frozen
}

func (l *leader) String() string { return "leader-" + strconv.FormatInt(l.term, 10) }

func (l *leader) start() {
	l.coverage["terms"]++
	l.leaders = append(l.leaders, l)
	l.setClocks()
	stored := l.etcd.decode()
	l.checker.checkDecoded(stored)
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], l.random.Uint64())
	term := scheduler.Term{Leader: l.String(), Restored: l.etcd.data[store.RestoredKey] != nil, Cold: l.cold, Random: rand.NewChaCha8(seed)}
	l.cold = false
	l.core = newCheckedCore(l, stored, term)

	l.client = newEtcdClient(l)
	var transactor store.Transactor = l.client
	if l.planted.transactor != nil {
		transactor = l.planted.transactor(l.client)
	}
	l.committer = store.NewCommitter(transactor, l.etcd.fence, l.etcd.at, func() string { return strconv.Itoa(l.nextSerial()) })
	l.inbox = replica.NewInbox(l.stepSoon)
	l.session = mesos.NewSession(mesos.Config{Roles: []string{role}}, l.trueTime(), l.inbox.Add)
	l.loop = replica.NewLoop(replica.LoopConfig{
		Core: l.core, Inbox: l.inbox, Outputs: l, At: l.etcd.at, Restored: term.Restored,
		IdleCheck: replica.IdleCheck, StallLimit: election.StallLimit,
	}, l.trueTime())
	l.operator.leaderStarted()
	l.step()
}

// stepSoon lets the events that arrive close together share a step.
func (l *leader) stepSoon() {
	if !l.inboxReady {
		l.inboxReady = true
		l.after(l.upTo(4*time.Millisecond), func() {
			l.inboxReady = false
			l.step()
		})
	}
}

func (l *leader) step() { l.loop.Step(l.trueTime()) }

// SetTimer implements replica.Outputs.
func (l *leader) SetTimer(wait time.Duration) {
	l.setTimer(wait, l.step)
	if !l.committing && !l.inboxReady && wait > wakeRounding {
		l.checkAtRest(wait)
		if l.chance(0.02) {
			l.after(replica.IdleCheck+l.upTo(time.Second), l.pulse)
		}
	}
}

func (l *leader) setTimer(wait time.Duration, do func()) {
	l.events.Delete(l.timer)
	l.timer = l.after(wait, do)
}

// Store implements replica.Outputs.
func (l *leader) Store(commit replica.Commit) {
	l.committing = true
	l.coverage["commits"]++
	if l.crashes(crashBeforeCommit) {
		return
	}
	giveUpAt := l.now + commitTimeout
	var reachEtcd func()
	reachEtcd = func() {
		if l.etcd.down() && l.now < giveUpAt {
			l.after(min(l.etcd.upAt, giveUpAt)-l.now, reachEtcd)
			return
		}
		at, err := l.commit(commit.Groups())
		if !l.crashes(crashAfterCommit) {
			l.after(l.latency(), func() { l.committed(at, err) })
			l.mayFreeze()
		}
	}
	l.after(l.latency(), reachEtcd)
	l.mayFreeze()
}

// commit stores the groups. It cuts between them itself, so that it knows the records of each transaction.
func (l *leader) commit(encoded [][]store.Change) (store.Position, error) {
	// The group that clears the mark of a restore has no records.
	groups, batch := make([][]state.Change, len(encoded)), l.core.taken
	if batch != nil {
		copy(groups, batch.Groups)
	}
	for {
		n := groupsInOneTransaction(encoded)
		if n > 1 && l.happens(splitCommit) {
			n = 1 + l.random.IntN(n-1)
		}
		at, err := l.client.commit(encoded[:n], groups[:n])
		if groups, encoded = groups[n:], encoded[n:]; err == nil && len(groups) == 0 && batch != nil {
			l.checker.published = batch.State
		}
		if err != nil || len(groups) == 0 {
			return at, err
		}
		if l.crashes(crashInsideCommit) {
			return at, context.Canceled
		}
	}
}

// groupsInOneTransaction stays far enough below etcd's limits for the committer to split nothing.
func groupsInOneTransaction(groups [][]store.Change) int {
	changes := 0
	for i, group := range groups {
		if changes += len(group); changes > store.MaxGroupChanges/4 && i > 0 {
			return i
		}
	}
	return len(groups)
}

func (l *leader) committed(at store.Position, result error) {
	l.committing = false
	if err := l.loop.Committed(l.trueTime(), at, result); (err != nil || l.leaving) && !l.stopped {
		l.log(l, "steps down:", err)
		l.stop()
	}
}

// Publish implements replica.Outputs.
func (l *leader) Publish(published *state.State, at store.Position) {
	if at == l.etcd.at && published.TotalCounts() != l.checker.state.TotalCounts() {
		l.fail("P10", "%s shows readers %+v, and %+v is stored", l, published.TotalCounts(), l.checker.state.TotalCounts())
	}
}

// Send implements replica.Outputs.
func (l *leader) Send(stream protocol.Stream, calls []protocol.Call) {
	if l.core.takenLate {
		l.fail("P4", "%s acts on what it decided after it was deposed", l)
	}
	l.core.taken = nil
	l.send(stream, calls)
}

func (l *leader) send(stream protocol.Stream, calls []protocol.Call) {
	for _, call := range calls {
		l.log(l, "->", call)
		l.checker.checkCall(call)
	}
	if connect := l.session.Send(l.trueTime(), stream, calls); connect {
		l.subscribe()
	}
}

// submit passes an operator's command to the loop.
func (l *leader) submit(command *scheduler.Command) {
	l.inbox.Submit(command, func(reply scheduler.Reply, _ uint64) {
		if !l.crashes(crashAmongEffects) {
			l.operator.answered(reply)
		}
	})
}
