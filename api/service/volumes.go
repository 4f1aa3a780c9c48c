package service

import (
	"cmp"
	"context"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// DestroyVolumes has the data of all of these volumes deleted, or of none. Mesos does that later: the volumes' states tell when.
func (c Caller) DestroyVolumes(ctx context.Context, ids []string, w Write) (v1.DestroyResult, error) {
	if err := cmp.Or(c.admit(Deploy, w), checkNames("volumes", ids...)); err != nil {
		return v1.DestroyResult{}, err
	}
	if len(ids) == 0 || len(ids) > scheduler.MaxDestroyed {
		return v1.DestroyResult{}, failure.BadInput.Errorf("volumes: name between 1 and %d, not %d", scheduler.MaxDestroyed, len(ids))
	}
	for _, id := range ids {
		if _, _, err := c.view(nil).VolumeID(id); err != nil {
			return v1.DestroyResult{}, err
		}
	}
	outcome, v, err := c.submit(ctx, w, scheduler.Command{Destroy: &scheduler.DestroyVolumes{Volumes: ids}})
	if err != nil {
		return v1.DestroyResult{}, err
	}
	volumes := existing(ctx, ids, func(_ context.Context, id string) (v1.Volume, error) { return v.Volume(id) })
	return v1.DestroyResult{Volumes: volumes, Result: v1.Result{Changed: outcome.Changed, Note: outcome.Note}}, nil
}

// withKeptData adds to a write's note that the instances which it ends, those from the first on, keep their volumes.
func withKeptData(note string, v view.View, job string, first int) string {
	return wording.Join("; ", note, wording.KeptData(job, v.KeptVolumes(job, first)))
}

// storedCount returns a job's count as this replica last saw it.
func (c Caller) storedCount(name string) int {
	if j := c.service.Mirror().Job(name); j != nil {
		return int(j.Instances)
	}
	return 0
}
