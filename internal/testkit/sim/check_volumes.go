package sim

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

// instanceName names an instance as its volumes do, which outlive a deleted job.
type instanceName struct {
	job    string
	number int32
}

// volumes includes those of its executor, which is where a task group has them.
func (p *process) volumes() []string {
	if p.sharedExecutor != nil {
		return p.reserved.plus(p.sharedExecutor.reserved).volumes()
	}
	return p.reserved.volumes()
}

func (c *checker) checkDestroy(volumes []string) {
	for _, id := range volumes {
		if c.coverage["volumes destroyed"]++; !c.destroyed[id] {
			c.fail("P11", "%s is destroyed, and no operator has asked for that", id)
		}
	}
}

// checkData checks that an instance starts on the volumes that it last had, unless an operator has destroyed or abandoned those.
func (c *checker) checkData(p *process) {
	volumes, name := p.volumes(), instanceName{p.task.ID.Job.Name, p.task.ID.Instance}
	if len(volumes) != len(p.stage.PersistentVolumes()) {
		c.fail("P11", "%s starts with the volumes %s", p.id, volumes)
	}
	last := c.lastOnVolumes[name]
	if volumes == nil || last != nil && last.at > p.at {
		return
	}
	switch c.lastOnVolumes[name] = p; {
	case last == nil || c.restored:
	case slices.Equal(last.volumes(), volumes):
		c.coverage["starts on the same volumes"]++
	case c.destroyed[last.volumes()[0]] || slices.ContainsFunc(c.abandoned, last.agent.host.within):
		c.coverage["starts on new volumes"]++
	default:
		c.fail("P11", "%s starts on %s, and its data is in %s", p.id, volumes, last.volumes())
	}
}

func (c *checker) checkReservation(r *state.Reservation) {
	current := 0
	for other := range c.state.JobReservations(r.ID.Job) {
		if other.ID.Instance == r.ID.Instance && other.Phase == state.Current {
			current++
		}
	}
	if current > 1 {
		c.fail("P11", "instance %d of %s has %d current reservations", r.ID.Instance, r.ID.Job, current)
	}
}

// unconvergedReservation compares what each host truly has reserved with the records.
func (w *world) unconvergedReservation() string {
	for _, h := range w.master.hosts {
		left := h.checkpointed.reserved
		for r := range w.checker.state.AgentReservations(h.agent.id) {
			if r.Phase == state.Destroyed {
				continue
			} else if !r.Kept() {
				return fmt.Sprintf("%s is still %s", r.ID, r.Phase)
			}
			own, parts := reserved{}, left.parts()
			i := slices.IndexFunc(parts, func(p part) bool { return p.volume == r.ID.Volume(r.Volumes[0].Name) })
			for _, p := range parts {
				if i >= 0 && p.reservation == parts[i].reservation {
					own[p] = left[p]
				}
			}
			// One that is idle grows only with its next launch.
			sized := own.besideVolumes() == r.Wanted || r.Wanted.Covers(own.besideVolumes()) && w.checker.state.UserOf(r) == nil
			if left = left.minus(own); len(own.volumes()) != len(r.Volumes) || !sized {
				return fmt.Sprintf("%s is stored as %s, and Mesos has %s with %+v", r.ID, describe(r), own.volumes(), own.besideVolumes())
			}
		}
		if len(left) > 0 {
			return fmt.Sprintf("%s has %s and %+v reserved, which Berth does not know", h.name, left.volumes(), left.besideVolumes())
		}
	}
	return ""
}
