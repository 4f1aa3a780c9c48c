// Package sim runs the real core, codec, gate and commit logic against models of etcd and Mesos,
// on one goroutine and a simulated clock. Everything follows from a seed, so a failure replays exactly.
//
// A run has two phases. In the storm an operator gives commands while leaders, links, the master and
// agents fail. In the calm everything is mended, and the cluster must converge. Throughout, each
// committed group, each effect and each process start is checked against the promises P1 to P8,
// by what the model knows to be true.
//
//	go test ./internal/testkit/sim -run TestStorms -seeds 0-99999    a range of seeds
//	go test ./internal/testkit/sim -run TestStorms -seeds 42 -v      one seed, with its trace
package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/store"
)

const (
	stormLength = 45 * time.Second
	// maxHappenings ends a run that keeps busy without getting anywhere.
	maxHappenings = 5_000_000
)

// Mix chooses a run's workload and faults.
type Mix uint8

// The mixes.
const (
	// Storm has every kind of job, command and fault.
	Storm Mix = iota
	// Operations has services that are drained, deployed and scaled, and no fault but the loss of agents.
	Operations
	// Crowd is a storm with one job so large that the core must pace its work.
	Crowd
	// Restore is a storm in which the store goes back to a backup. From then on, the checks that rest on history are off.
	Restore
)

// Options are the settings of a run.
type Options struct {
	Mix Mix
	// Trace, if set, gets a line for everything that happens. It does not change the run.
	Trace io.Writer

	tamper tamper
}

// tamper lets a test come between the parts, to show that the checks notice. Each may be nil.
type tamper struct {
	transactor func(*link) store.Transactor
	batch      func(*leader, *scheduler.Batch)
	spec       func(job.Spec) *job.Spec
}

// Coverage counts what happened in a run, by name.
type Coverage map[string]int

// Violation is the first check that a run failed.
type Violation struct {
	Check  string // P1 to P8, "wake", "convergence" or "panic"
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
	agenda   agenda
	serial   int
	coverage Coverage
	enabled  [faultKinds]bool
	calm     bool
	done     bool

	etcd     *etcd
	ledger   *ledger
	master   *master
	operator *operator
	leaders  []*leader // in the order of their terms
}

// Run plays one seed to its end, or to its first violation.
func Run(seed uint64, options Options) (coverage Coverage, violation *Violation) {
	w := &world{Options: options, random: rand.New(rand.NewPCG(seed, uint64(options.Mix))), coverage: Coverage{}}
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
	w.etcd, w.ledger = newEtcd(w), newLedger(w)
	w.master = newMaster(w)
	w.operator = newOperator(w)
	w.planFaults()
	w.after(stormLength, w.beginCalm)
	w.takeOver()
	for n := 0; !w.done; n++ {
		if n == maxHappenings {
			w.fail("convergence", "still busy after %d happenings", n)
		}
		next := heap.Pop(&w.agenda).(*happening)
		w.now = next.at
		next.do()
	}
	return w.coverage, nil
}

func (w *world) fail(check, format string, args ...any) {
	panic(&Violation{check, w.now, fmt.Sprintf(format, args...)})
}

func (w *world) after(wait time.Duration, do func()) {
	heap.Push(&w.agenda, &happening{w.now + wait, w.nextSerial(), do})
}

func (w *world) nextSerial() int {
	w.serial++
	return w.serial
}

// lane keeps messages in the order in which they were sent. It holds the latest arrival.
type lane time.Duration

func (w *world) inOrder(l *lane, do func()) {
	*l = max(*l, lane(w.now+w.latency()))
	w.after(time.Duration(*l)-w.now, do)
}

// latency is how long one message travels.
func (w *world) latency() time.Duration {
	if w.happens(lateMessage) {
		return w.upTo(2 * time.Second)
	}
	return time.Millisecond + w.upTo(4*time.Millisecond)
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit)))
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

type happening struct {
	at     time.Duration
	serial int
	do     func()
}

// agenda is a heap of what is to happen.
type agenda []*happening

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(*happening)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
