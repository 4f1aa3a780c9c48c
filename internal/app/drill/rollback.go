package drill

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/state"
)

// lateTasks is the size of the batch job that runs between the snapshot and the restore.
const lateTasks = 4

// rollback is the evidence of a restored etcd.
type rollback struct {
	// brake is what the status showed once the cluster was whole again.
	brake *v1.Brake
	// Between these revisions nobody had resumed.
	restored, resumed int64
	// A scheduled time in this span may have run in the lost history, so Berth must not make up for it.
	since, until time.Time
}

// excuses reports whether a scheduled time may stay without a run. It accepts nil.
func (r *rollback) excuses(tick time.Time) bool {
	return r != nil && !tick.Before(r.since) && !tick.After(r.until)
}

// etcdRollback leaves no task running that the snapshot lacks, so only etcd itself can show what has happened.
func etcdRollback(ctx context.Context, t *trial) (err error) {
	// A freeze keeps a batch job waiting in the snapshot.
	closed := v1.MachineRequest{Racks: []string{drainedRack}}
	if _, err := t.api.MachineAction(ctx, v1.Freeze, closed); err != nil {
		return err
	}
	late, err := t.submit(ctx, "late", fmt.Sprintf("kind: batch\ninstances: %d\nplacement: {racks: [%s]}\n", lateTasks, drainedRack)+marking, lateTasks)
	if err != nil {
		return err
	}
	scheduled, err := t.api.JobBrief(ctx, scheduledJob)
	if err != nil {
		return err
	}
	t.rollback = &rollback{since: scheduled.NextRun}
	kept, err := t.history.lastCommit(ctx)
	if err != nil {
		return err
	}
	file := filepath.Join(t.marks.dir, "snapshot")
	if err := t.Etcd.Save(ctx, file); err != nil {
		return err
	}
	t.note("etcd's snapshot is taken, while %s waits for the frozen rack %s", late, drainedRack)
	if err := t.runLate(ctx, late, closed); err != nil {
		return err
	}

	t.strike("all replicas are killed with SIGKILL, and etcd is restored from the snapshot")
	if err := t.restoreEtcd(ctx, file, kept); err != nil {
		return err
	}
	if err := t.resumeAfterRollback(ctx, closed); err != nil {
		return err
	}
	return t.probe(ctx)
}

// runLate makes the history that will be lost: the job finishes, and a scheduled time passes.
func (t *trial) runLate(ctx context.Context, late string, closed v1.MachineRequest) error {
	if _, err := t.api.MachineAction(ctx, v1.Activate, closed); err != nil {
		return err
	}
	err := await(ctx, late+" has finished", func(ctx context.Context) error {
		j, err := t.api.JobBrief(ctx, late)
		if err == nil && j.State != v1.JobFinished {
			err = errors.New("it is " + string(j.State))
		}
		return err
	})
	if err != nil {
		return err
	}
	t.note("the rack is activated, and %s finishes", late)
	return pause.For(ctx, outage)
}

func (t *trial) restoreEtcd(ctx context.Context, file string, kept int64) (err error) {
	for _, replica := range t.Replicas {
		if err := crash.inject(ctx, t.rig, replica); err != nil {
			return err
		}
	}
	if t.rollback.restored, err = t.history.rewind(ctx, kept, func() error { return t.Etcd.Restore(ctx, file) }); err != nil {
		return err
	}
	for _, replica := range t.Replicas {
		err = errors.Join(err, startAgain(ctx, t.rig, replica))
	}
	t.note("all replicas are started again")
	return err
}

// resumeAfterRollback does what an operator would: it repeats the write that was lost, and resumes.
func (t *trial) resumeAfterRollback(ctx context.Context, closed v1.MachineRequest) (err error) {
	if _, err := t.calm(ctx); err != nil {
		return err
	}
	if status := t.observer().expectListed(ctx, symptomOf("", v1.BrakeHeld)).status; status != nil && status.Brake != nil {
		t.rollback.brake, t.rollback.until = status.Brake, status.Brake.Since
		t.note("Berth is paused: %s", status.Brake.Reason)
	}
	if _, err := t.api.MachineAction(ctx, v1.Activate, closed); err != nil {
		return err
	}
	// Berth gets the time to launch something that it should not.
	if err := pause.For(ctx, 2*outage); err != nil {
		return err
	}
	if t.rollback.resumed, err = t.history.lastCommit(ctx); err != nil {
		return err
	}
	t.note("the rack is activated again, and Berth is resumed")
	return await(ctx, "Berth can be resumed", func(ctx context.Context) error {
		_, err := t.api.Resume(ctx, v1.Note{})
		return err
	})
}

func checkRollback(e *evidence, v *Verdict) (finding string) {
	if b := e.rollback.brake; b == nil || b.Cause != string(state.Restored) {
		v.violate("etcd was restored from a snapshot, and the status did not say so")
	}
	for _, m := range e.messages(launch) {
		if m.committed > e.rollback.restored && m.committed <= e.rollback.resumed {
			v.violate("%s was launched on the restored store before anybody had resumed", m.task)
		}
	}
	return "Berth pauses for the restore, and launches nothing until the resume"
}
