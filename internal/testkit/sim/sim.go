// Package sim runs Berth's production logic against models of etcd and Mesos, on one goroutine and a simulated
// clock. Everything follows from a seed, so a failure replays exactly.
//
// The core, the leader's loop (replica.Loop), the commits (store.Committer), the records' codec and the Mesos driver
// (mesos.Session) are the real ones; only their goroutines, timers and sockets are replaced. The simulated master
// reads and writes Mesos's protobuf messages. The election is a model: a fence that moves.
//
// A run has two phases. In the fault phase an operator gives commands while leaders, links, etcd, the master and
// agents fail. In the calm phase everything is repaired, and the cluster must converge. Throughout, each committed
// group, each call and each process start is checked against Berth's promises, by what the model knows to be true.
//
//	go test ./internal/testkit/sim -run TestFaults -seeds 0-99999    a range of seeds
//	go test ./internal/testkit/sim -run TestFaults -seeds 42 -v      one seed, with its trace
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/tidwall/btree"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/store"
)

const (
	// faultPhase is how long commands and faults go on, not counting outages.
	faultPhase = 45 * time.Second
	// maxEvents ends a run that keeps busy without getting anywhere.
	maxEvents = 5_000_000
)

// Mix chooses a run's workload and faults.
type Mix uint8

// The mixes.
const (
	// Faults has every kind of job, command and fault.
	Faults Mix = iota
	// Operations has services that are drained, deployed and scaled, and no fault but the loss of agents.
	Operations
	// LargeJobs is Faults with one job so large that the core must pace its work.
	LargeJobs
	// Restore is Faults in which the store goes back to a backup. From then on, the checks that rest on history are off.
	Restore
	// Outages has services that are deployed and scaled while Berth, etcd or the masters are down, and no other fault.
	Outages
)

// Options are the settings of a run.
type Options struct {
	Mix Mix
	// Features adds persistent volumes, system jobs, sidecars, canaries and rules to the mix.
	Features bool
	// Trace, if set, gets a line for everything that happens. It does not change the run.
	Trace io.Writer

	planted plantedFault
	// fillHistory has the operator do in every run what it otherwise does in a few.
	fillHistory bool
}

// plantedFault lets a test come between the parts, to show that the checks notice. Each may be nil.
type plantedFault struct {
	transactor func(*etcdClient) store.Transactor
	spec       func(*job.Spec)
	// events and now change what a step is told; batch and answer, what the core has decided and said.
	events func(*leader, []protocol.Event) []protocol.Event
	now    func(*leader, time.Time) time.Time
	batch  func(*leader, *scheduler.Batch)
	answer func(*scheduler.Answer)
	term   func(*scheduler.Term)
	wake   func(time.Duration) time.Duration
	// attention changes what the status lists.
	attention func([]v1.Attention) []v1.Attention
}

// Coverage counts what happened in a run, by name.
type Coverage map[string]int

// Violation is the first check that a run failed.
type Violation struct {
	Check  string // a promise, such as "P2", or another short name
	At     time.Duration
	Detail string
}

func (v *Violation) String() string { return fmt.Sprintf("%s at %s: %s", v.Check, v.At, v.Detail) }

// world is one run.
type world struct {
	Options
	random   *rand.Rand
	epoch    time.Time
	now      time.Duration
	events   *btree.BTreeG[event]
	serial   int
	coverage Coverage
	enabled  [faultKinds]bool
	// postponed is how much later the fault phase ends for its outages.
	postponed time.Duration
	calm      bool
	done      bool

	etcd     *etcd
	checker  *checker
	master   *master
	operator *operator
	leaders  []*leader // in the order of their terms
	// replicasUpAt ends an outage of every replica, after which the first leader starts cold.
	replicasUpAt time.Duration
	cold         bool
}

// event is something that is to happen. Those of one moment happen in the order in which they were scheduled.
type event struct {
	at     time.Duration
	serial int
	do     func()
}

func (e event) before(other event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

// Run plays one seed to its end, or to its first violation.
func Run(seed uint64, options Options) (coverage Coverage, violation *Violation) {
	w := &world{
		Options: options, random: rand.New(rand.NewPCG(seed, uint64(options.Mix))), coverage: Coverage{}, cold: true,
		events: btree.NewBTreeGOptions(event.before, btree.Options{NoLocks: true}),
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *Violation:
			coverage, violation = w.coverage, cause
		default:
			coverage, violation = w.coverage, &Violation{"panic", w.now, fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	w.epoch = time.Date(2030, time.March, 1, 12, 0, w.random.IntN(60), 0, time.UTC)
	w.etcd, w.checker = newEtcd(w), newChecker(w)
	w.master = newMaster(w)
	w.operator = newOperator(w)
	w.planFaults()
	w.takeOver()
	w.afterOutages(faultPhase, w.beginCalm)
	for n := 0; !w.done; n++ {
		if n == maxEvents {
			w.fail("convergence", "still busy after %d events", n)
		}
		next, _ := w.events.PopMin()
		w.checker.elapse(next.at - w.now)
		w.now = next.at
		next.do()
	}
	return w.coverage, nil
}

func (w *world) fail(check, format string, args ...any) {
	panic(&Violation{check, w.now, fmt.Sprintf(format, args...)})
}

// trueTime is what a clock that is right shows.
func (w *world) trueTime() time.Time { return w.epoch.Add(w.now) }

func (w *world) after(wait time.Duration, do func()) event {
	e := event{w.now + max(wait, 0), w.nextSerial(), do}
	w.events.Set(e)
	return e
}

func (w *world) nextSerial() int {
	w.serial++
	return w.serial
}

// fifo is a link that keeps its messages in order. It holds the latest arrival.
type fifo time.Duration

func (w *world) inOrder(link *fifo, do func()) {
	*link = max(*link, fifo(w.now+w.latency()))
	w.after(time.Duration(*link)-w.now, do)
}

// latency is how long one message travels.
func (w *world) latency() time.Duration {
	if w.happens(lateMessage) {
		return w.upTo(maxLatency)
	}
	return time.Millisecond + w.upTo(4*time.Millisecond)
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(max(limit, 1))))
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// must is for what only a fault of the simulation or of the code under test can make fail. Run reports the panic.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
