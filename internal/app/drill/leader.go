package drill

import (
	"context"
	"errors"
	"net/http"
	"syscall"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/pkg/client"
)

// leaderFault is one way to lose the leader. Drills, measurements and the soak share them.
type leaderFault struct {
	// deed and mending follow the replica's name in a timeline.
	deed, mending string
	// inject returns once the replica can no longer start a new task.
	inject, mend func(context.Context, *rig, *devcluster.Replica) error
	// survives is set if the process outlives its term.
	survives bool
	// listedAs are the kinds of which the status must list one for the victim, until the mending.
	listedAs []v1.AttentionKind
	// event must say who asked, where the fault is an order and leaves nothing to list.
	event string
}

var (
	replicaDown = []v1.AttentionKind{v1.ReplicaDown}

	resignation = &leaderFault{
		deed: "is asked to resign", survives: true, event: "leader.resign",
		inject: func(ctx context.Context, r *rig, _ *devcluster.Replica) error {
			// A resignation is refused while the standbys lag, as they can on a busy machine.
			var failure error
			err := await(ctx, "the leader resigns", func(ctx context.Context) error {
				if _, failure = r.api.Resign(ctx); client.HasStatus(failure, http.StatusConflict) {
					return failure
				}
				return nil
			})
			return errors.Join(err, failure)
		},
	}
	termination = &leaderFault{
		deed: "gets SIGTERM", mending: "is started again", listedAs: replicaDown,
		inject: func(ctx context.Context, r *rig, victim *devcluster.Replica) error {
			if err := victim.Signal(syscall.SIGTERM); err != nil {
				return err
			}
			return r.history.awaitSuccessor(ctx, victim.ID)
		},
		mend: startAgain,
	}
	crash = &leaderFault{
		deed: "is killed with SIGKILL", mending: "is started again", listedAs: replicaDown,
		inject: signal(syscall.SIGKILL), mend: startAgain,
	}
	freeze = &leaderFault{
		deed: "is frozen with SIGSTOP", mending: "wakes", survives: true, listedAs: replicaDown,
		inject: signal(syscall.SIGSTOP), mend: signal(syscall.SIGCONT),
	}
	etcdPartition = &leaderFault{
		deed: "hears nothing more from etcd", mending: "reaches etcd again, and its delayed requests arrive", survives: true,
		// It reports the fault itself until its registration in etcd expires.
		listedAs: []v1.AttentionKind{v1.EtcdUnavailable, v1.ReplicaDown},
		inject: func(_ context.Context, r *rig, victim *devcluster.Replica) error {
			for _, l := range r.etcdLinks[victim.ID] {
				l.Freeze()
			}
			return nil
		},
		mend: func(_ context.Context, r *rig, victim *devcluster.Replica) error {
			for _, l := range r.etcdLinks[victim.ID] {
				l.Mend()
			}
			return nil
		},
	}
	mesosPartition = &leaderFault{
		deed: "has its link to Mesos cut", mending: "reaches Mesos again", survives: true, listedAs: []v1.AttentionKind{v1.ReplicaProblem},
		inject: func(_ context.Context, r *rig, victim *devcluster.Replica) error {
			for _, l := range r.mesosLinks[victim.ID] {
				l.Cut()
			}
			return nil
		},
		mend: func(_ context.Context, r *rig, victim *devcluster.Replica) error {
			for _, l := range r.mesosLinks[victim.ID] {
				l.Mend()
			}
			return nil
		},
	}
)

func signal(s syscall.Signal) func(context.Context, *rig, *devcluster.Replica) error {
	return func(_ context.Context, _ *rig, victim *devcluster.Replica) error { return victim.Signal(s) }
}

// startAgain waits for the process to end by itself first.
func startAgain(ctx context.Context, _ *rig, victim *devcluster.Replica) error {
	err := await(ctx, victim.ID+" has exited", func(context.Context) error {
		if victim.PID() != 0 {
			return errors.New("it still runs")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return victim.Start()
}

// apply makes the fault, calls meanwhile, and mends the fault once another replica leads.
func (f *leaderFault) apply(ctx context.Context, r *rig, victim *devcluster.Replica, meanwhile func(context.Context) error) error {
	if err := f.inject(ctx, r, victim); err != nil {
		return err
	}
	if err := meanwhile(ctx); err != nil || f.mend == nil {
		return err
	}
	if err := r.history.awaitSuccessor(ctx, victim.ID); err != nil {
		return err
	}
	return f.mend(ctx, r, victim)
}

// drill applies the fault to the leader of a calm cluster.
func (f *leaderFault) drill(ctx context.Context, t *trial) error {
	victim, err := t.calm(ctx)
	if err != nil {
		return err
	}
	return t.depose(ctx, f, victim)
}

// depose looks at what Berth reports only once the takeover has been timed.
func (t *trial) depose(ctx context.Context, f *leaderFault, victim *devcluster.Replica) (err error) {
	expectReport := func(ctx context.Context) { t.observer().expectListed(ctx, symptomOf(victim.ID, f.listedAs...)) }
	if f.event != "" && !t.ignoresStatus {
		order, err := t.observer().beforeOrder(ctx, f.event, victim.ID)
		if err != nil {
			return err
		}
		expectReport = func(ctx context.Context) { t.observer().expectAttributed(ctx, order) }
	}
	t.survived = t.survived || f.survives
	t.strike("the leader, %s, %s", victim.ID, f.deed)
	err = f.apply(ctx, t.rig, victim, func(ctx context.Context) error {
		err := t.probe(ctx)
		if err == nil {
			expectReport(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	if f.mend != nil {
		t.note("%s %s", victim.ID, f.mending)
	}
	return nil
}
