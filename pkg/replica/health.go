package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api/backend"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/store"
)

const (
	monitorInterval = time.Second
	// lagLimit is how long a replica may take to get a commit and still be ready.
	lagLimit = 2 * time.Second
	// A standby that has failed to reach Mesos this often in a row counts as cut off from it.
	cutOffProbes = 2
)

// topic is one thing that can be wrong.
type topic int

const (
	stoppingProblem topic = iota
	etcdProblem
	mirrorProblem
	lagProblem
	spaceProblem
	upkeepProblem
	mesosProblem
	clockProblem
	topics
)

var headlines = [topics]string{
	stoppingProblem: "this replica is stopping",
	etcdProblem:     "cannot use etcd",
	mirrorProblem:   "cannot follow the store",
	lagProblem:      "behind the store",
	spaceProblem:    "etcd lacks space",
	upkeepProblem:   "cannot look after etcd's space",
	mesosProblem:    "not subscribed to Mesos",
	clockProblem:    "the clock disagrees",
}

var kinds = [topics]v1.AttentionKind{
	stoppingProblem: v1.ReplicaProblem,
	etcdProblem:     v1.EtcdUnavailable,
	mirrorProblem:   v1.ReplicaProblem,
	lagProblem:      v1.ReplicaProblem,
	spaceProblem:    v1.EtcdSpace,
	upkeepProblem:   v1.EtcdDegraded,
	mesosProblem:    v1.MesosDisconnected,
	clockProblem:    v1.ReplicaProblem,
}

// problems is what is wrong now.
type problems struct {
	log     hclog.Logger
	mu      sync.Mutex
	current [topics]error
}

// set records a problem, or with nil its end, and reports whether it began or ended.
func (p *problems) set(t topic, cause error) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed = (p.current[t] == nil) != (cause == nil)
	if p.current[t] = nil; cause != nil {
		p.current[t] = fmt.Errorf("%s: %w", headlines[t], cause)
	}
	return changed
}

// report is set with one line of log when the problem begins, and one when it ends.
func (p *problems) report(t topic, cause error) {
	switch changed := p.set(t, cause); {
	case changed && cause != nil:
		p.log.Warn(headlines[t], "cause", cause)
	case changed:
		p.log.Info("recovered", "from", headlines[t])
	}
}

// first returns the first of these problems that is present, or nil.
func (p *problems) first(among ...topic) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range among {
		if p.current[t] != nil {
			return p.current[t]
		}
	}
	return nil
}

func (p *problems) list() (all []backend.Problem) {
	for t := range topics {
		if err := p.first(t); err != nil {
			all = append(all, backend.Problem{Kind: kinds[t], Detail: err.Error()})
		}
	}
	return all
}

// Ready returns nil on a leader, and on a standby that is caught up.
func (r *Replica) Ready() error {
	if err := r.problems.first(stoppingProblem, etcdProblem, mirrorProblem, lagProblem); err != nil {
		return err
	}
	if !r.committed.Load().loaded() {
		return errors.New("still loading the store")
	}
	return nil
}

// monitor keeps the problems and etcd's figures up to date.
func (r *Replica) monitor(ctx context.Context) {
	janitor := store.NewJanitor(r.store, r.config.Space)
	var checks sync.WaitGroup
	for _, check := range []func(){func() { r.checkStore(ctx) }, func() { r.checkSpace(ctx, janitor) }, func() { r.checkMesos(ctx) }} {
		checks.Go(func() {
			for check(); r.etcd.Pause(ctx, monitorInterval); {
				check()
			}
		})
	}
	checks.Wait()
}

func (r *Replica) checkStore(ctx context.Context) {
	at, err := r.store.Latest(ctx)
	if ctx.Err() != nil {
		return
	}
	if r.problems.report(etcdProblem, err); err != nil || !r.committed.Load().loaded() {
		return
	}
	lagging, cancel := r.etcd.WithTimeout(ctx, lagLimit)
	defer cancel()
	if _, err = r.committed.await(lagging, at.Number); ctx.Err() == nil {
		r.problems.report(lagProblem, err)
	}
}

// checkMesos finds out whether a standby could do any work if it led. A leader has its subscription to go by.
func (r *Replica) checkMesos(ctx context.Context) {
	if r.leading.Load().leader != nil || r.reachesMesos(ctx) {
		r.failedProbes.Store(0)
	} else {
		r.failedProbes.Add(1)
	}
}

func (r *Replica) checkSpace(ctx context.Context, janitor *store.Janitor) {
	space, err := janitor.Measure(ctx)
	r.space.Store(&space)
	if err == nil {
		r.problems.report(spaceProblem, lackOfSpace(&space))
		// A full etcd cannot elect, so then every replica helps.
		if space.Full || r.leading.Load().leader != nil {
			err = janitor.Tidy(ctx, space)
		}
	}
	if r.problems.first(etcdProblem, mirrorProblem) != nil {
		err = nil // the same cause, already reported
	}
	if ctx.Err() == nil {
		r.problems.report(upkeepProblem, err)
	}
}

func lackOfSpace(space *store.Space) error {
	switch {
	case space.Full:
		return fmt.Errorf("%w (%s is used), so nothing is launched, killed or acknowledged", store.ErrNoSpace, space.Use())
	case space.NearQuota():
		return fmt.Errorf("%s is used, so new jobs are refused", space.Use())
	}
	return nil
}
