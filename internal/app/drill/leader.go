package drill

import (
	"context"
	"errors"
	"net/http"
	"syscall"
	"time"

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
	// target is the most that the median takeover should take.
	target time.Duration
}

var (
	resignation = &leaderFault{
		deed: "is asked to resign", survives: true, target: 100 * time.Millisecond,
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
		deed: "gets SIGTERM", mending: "is started again", target: 100 * time.Millisecond,
		inject: func(ctx context.Context, r *rig, victim *devcluster.Replica) error {
			if err := victim.Signal(syscall.SIGTERM); err != nil {
				return err
			}
			return r.history.awaitSuccessor(ctx, victim.ID)
		},
		mend: startAgain,
	}
	crash = &leaderFault{
		deed: "is killed with SIGKILL", mending: "is started again", target: 250 * time.Millisecond,
		inject: signal(syscall.SIGKILL), mend: startAgain,
	}
	freeze = &leaderFault{
		deed: "is frozen with SIGSTOP", mending: "wakes", survives: true, target: time.Second,
		inject: signal(syscall.SIGSTOP), mend: signal(syscall.SIGCONT),
	}
	etcdPartition = &leaderFault{
		deed: "hears nothing more from etcd", mending: "reaches etcd again, and its delayed requests arrive", survives: true,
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
		deed: "has its link to Mesos cut", mending: "reaches Mesos again", survives: true,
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

func (t *trial) depose(ctx context.Context, f *leaderFault, victim *devcluster.Replica) error {
	t.survived = t.survived || f.survives
	t.strike("the leader, %s, %s", victim.ID, f.deed)
	if err := f.apply(ctx, t.rig, victim, t.probe); err != nil {
		return err
	}
	if f.mend != nil {
		t.note("%s %s", victim.ID, f.mending)
	}
	return nil
}
