package drivertest

import (
	"slices"
	"testing"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// PlaceReserved puts one instance of a job with persistent volumes on an offer: on the first reservation in it, or else on a new one.
func PlaceReserved(t testing.TB, offer protocol.Offer, file string) protocol.Launch {
	t.Helper()
	launch := Place(t, offer, file, 1)
	a := &launch.Tasks[0]
	a.Takes = slices.DeleteFunc(a.Takes, func(part resource.Part) bool { return part.Kind != resource.Ports })
	need := a.Task.Need
	if a.Executor != nil {
		a.Executor.Takes, need = nil, need.Plus(a.Stage.Executor.Resources.Amounts())
	}
	if len(offer.Reserved) > 0 {
		held := offer.Reserved[0]
		a.Reserving = &placement.Reserving{Reserved: held, Reserve: need.Minus(held.Amounts)}
	} else {
		id := state.ReservationID{Job: a.Task.ID.Job.Name, UID: a.Task.ID.Launch.ID() | 1}
		a.Reserving = &placement.Reserving{Reserved: state.Reserved{ID: id, Role: offer.Role, Principal: principal, Label: 1}, Create: true, Reserve: need}
		for _, v := range a.Stage.PersistentVolumes() {
			space, found := resource.DiskSpace{Kind: v.Disk, Size: resource.Milli(v.Size)}, true
			if v.Disk != resource.RootDisk {
				space, found = offer.Disks.Find(v.Disk, space.Size)
			}
			if !found {
				t.Fatalf("%+v does not fit %+v", v, offer.Disks)
			}
			a.Reserving.Volumes = append(a.Reserving.Volumes, state.Volume{Name: v.Name, DiskSpace: space})
		}
	}
	a.Reserving.Amounts, a.Task.Reservation = need.Max(a.Reserving.Amounts), a.Reserving.ID.UID
	return launch
}

// Survey returns the master's list, with all tasks.
func (f *Framework) Survey() protocol.Surveyed {
	f.t.Helper()
	f.Call(protocol.Survey{WithTasks: true, WithOwn: true})
	return Next[protocol.Surveyed](f)
}
