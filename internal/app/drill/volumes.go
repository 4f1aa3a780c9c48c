package drill

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

// volumeFacts is what Berth and the master say of persistent volumes at one time.
type volumeFacts struct {
	listed []v1.Volume
	held   []mesos.Reservation
}

func (r *rig) readVolumes(ctx context.Context) (facts *volumeFacts, err error) {
	facts = &volumeFacts{}
	if facts.listed, err = client.All(ctx, r.api.Volumes, v1.VolumeQuery{}); err == nil {
		facts.held, err = r.master.Reservations(ctx)
	}
	return facts, err
}

// standingSettled returns nil once the master runs a task of the system job on each host, and one on each volume.
func (r *rig) standingSettled(ctx context.Context) error {
	hosts, err := r.api.Status(ctx)
	if err != nil {
		return err
	}
	listed, err := r.master.Tasks(ctx)
	running := map[string]int{}
	for _, task := range listed {
		if task.State == "TASK_RUNNING" {
			running[parse(task.ID).Job.Name]++
		}
	}
	if want := hosts.Agents.Total - hosts.Agents.Dead; err != nil || running[systemJob] != want || running[volumeJob] != volumeInstances {
		return cmp.Or(err, fmt.Errorf("the master runs %d of %d tasks of %s, and %d of %d of %s", running[systemJob], want, systemJob, running[volumeJob], volumeInstances, volumeJob))
	}
	return nil
}

func checkVolumes(e *evidence, v *Verdict) {
	if e.volumesBefore == nil || e.volumesAfter == nil {
		v.tested(false, "the volumes were not examined")
		return
	}
	byInstance, unheld := map[int][]string{}, map[string]string{}
	for _, volume := range e.volumesAfter.listed {
		byInstance[volume.Instance], unheld[volume.ID] = append(byInstance[volume.Instance], volume.ID), volume.Host
	}
	for instance := range volumeInstances {
		if ids := byInstance[instance]; len(ids) != 1 {
			v.violate("instance %d of %s has the volumes %q", instance, volumeJob, ids)
		}
	}
	for _, r := range e.volumesAfter.held {
		if len(r.Volumes) == 0 {
			v.violate("%s holds the reservation %q, with no volume", r.Host, r.ID)
		}
		for _, id := range r.Volumes {
			if unheld[id] != r.Host {
				v.violate("%s holds the volume %s, which Berth does not list there", r.Host, id)
			}
			delete(unheld, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(unheld)) {
		v.violate("Berth lists the volume %s, which Mesos does not hold", id)
	}
	for _, old := range e.volumesBefore.listed {
		if !slices.Contains(byInstance[old.Instance], old.ID) {
			v.violate("instance %d of %s no longer has its volume %s", old.Instance, volumeJob, old.ID)
		}
	}
	v.tested(true, "volumes that are the same as before, one for each instance, and all that Mesos has reserved: %d", len(e.volumesAfter.listed))
}
