package placement

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A task with persistent volumes takes all but its ports from a reservation, which its launch makes or adjusts.

// anyRole is the role for which Mesos reserves nothing.
const anyRole = "*"

// rootSpace sums the volumes that go on the root disk.
func rootSpace(volumes []job.Volume) (sum resource.Amounts) {
	for _, v := range volumes {
		if v.Disk == resource.RootDisk {
			sum.Disk += resource.Milli(v.Size)
		}
	}
	return sum
}

// allot finds space for new volumes, the largest first. If there is none for one, it returns that.
func allot(wanted []job.Volume, disks resource.Disks) (volumes []state.Volume, left resource.Disks, lacking *job.Volume) {
	volumes = make([]state.Volume, len(wanted))
	order := make([]int, len(wanted))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return int(wanted[b].Size - wanted[a].Size) })
	for _, i := range order {
		v := &wanted[i]
		space, found := resource.DiskSpace{Kind: v.Disk, Size: resource.Milli(v.Size)}, true
		if v.Disk != resource.RootDisk {
			space, found = disks.Find(v.Disk, space.Size)
			disks = disks.Minus(space)
		}
		if !found {
			return nil, nil, v
		}
		volumes[i] = state.Volume{Name: v.Name, DiskSpace: space}
	}
	return volumes, disks, nil
}

// canReserve reports whether a task of a class that makes volumes could make them of a pool and an offer's disks. It is true of other classes.
func (c *class) canReserve(pool resource.Pool, o *offer) bool {
	if c.volumes == nil {
		return true
	}
	_, _, lacking := allot(c.volumes, o.disks)
	return lacking == nil && pool.Reservable().Covers(c.whole.Amounts)
}

// whyNoReservation completes a sentence about an agent whose offer has the amounts for a task, which canReserve refuses.
func (c *class) whyNoReservation(o *offer) string {
	if _, _, v := allot(c.volumes, o.disks); v != nil {
		return fmt.Sprintf("a free %s disk of %s for the volume %s", v.Disk, v.Size, v.Name)
	}
	return fmt.Sprintf("unreserved resources to reserve with the volumes: %s needed", c.whole.Amounts)
}

// holds returns what an offer has of a reservation, which may be nil, and whether a task with some need can start on that.
// Part of a reservation may be offered before the rest, and the rest must not be reserved a second time.
func (o *offer) holds(r *state.Reservation, need resource.Amounts) (resource.Amounts, bool) {
	switch {
	case r == nil:
		return resource.Amounts{}, false
	case o.estimated:
		return r.Amounts, !r.Missing && !o.agent.Unheard()
	}
	for i := range o.reserved {
		if offered := &o.reserved[i]; offered.ID == r.ID {
			return offered.Amounts, offered.HasAll(r.Volumes) && offered.Amounts.Covers(r.Amounts.Min(need))
		}
	}
	return resource.Amounts{}, false
}

// mergeReserved adds what a further offer holds of reservations. It changes only its own copies.
func mergeReserved(all, more []state.Reserved) []state.Reserved {
	for _, r := range more {
		if i := slices.IndexFunc(all, func(o state.Reserved) bool { return o.ID == r.ID }); i >= 0 {
			all[i].Amounts, all[i].Volumes = all[i].Amounts.Plus(r.Amounts), slices.Concat(all[i].Volumes, r.Volumes)
		} else {
			all = append(all, r)
		}
	}
	return all
}

// reserve takes of an offer what a task's reservation lacks.
func (ps *pass) reserve(q *queue, o *offer, t *state.Task) *Reserving {
	need, taken := t.Need.Plus(q.class.overhead), q.class.whole.Amounts
	use := &Reserving{Create: true, Reserve: need}
	if r := ps.state.ReservationOf(t); r != nil {
		held, _ := o.holds(r, need)
		use = &Reserving{Reserved: r.Reserved, Reserve: need.Minus(held)}
		use.Amounts, taken = r.Amounts.Max(need), use.Reserve
	} else {
		use.ID, use.Role, use.Amounts = t.ReservationID(), o.role, need
		use.Volumes, o.disks, _ = allot(q.class.volumes, o.disks)
	}
	o.pool.Reserve(taken)
	ps.charge(taken, use.Role)
	return use
}
