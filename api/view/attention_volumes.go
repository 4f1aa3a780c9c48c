package view

import (
	"fmt"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/state"
)

// destroyPatience is how long Mesos may take to delete a volume on a live host.
const destroyPatience = 5 * time.Minute

// addVolumes lists one item for each job and kind of trouble. It speaks of the first instance, and counts the others.
func (l *attentionList) addVolumes() {
	type subject struct {
		kind v1.AttentionKind
		job  string
	}
	var order []subject
	troubled := map[subject][]*state.Reservation{}
	for r := range l.reservations("") {
		if key := (subject{l.volumeTrouble(r), r.ID.Job}); key.kind != "" {
			if troubled[key] = append(troubled[key], r); len(troubled[key]) == 1 {
				order = append(order, key)
			}
		}
	}
	for _, key := range order {
		item := l.describeVolumeTrouble(key.kind, troubled[key][0])
		if others := len(troubled[key]) - 1; others > 0 {
			item.Detail += fmt.Sprintf(" (and likewise for %s)", wording.Count(others, "other instance"))
		}
		l.add(item)
	}
}

// volumeTrouble returns the kind of attention that a reservation needs, if any.
func (l *attentionList) volumeTrouble(r *state.Reservation) v1.AttentionKind {
	switch l.volumeState(r) {
	case v1.VolumeMissing:
		return v1.VolumesMissing
	case v1.VolumeHostLost:
		j := l.State.Job(r.ID.Job)
		if j != nil && !j.Stopped && r.ID.Instance < j.Instances && l.State.VolumePolicy(r.Host, r.Rack) != state.StopInPlace && !l.State.Forfeited(r) {
			return v1.VolumesHostLost
		}
	case v1.VolumeDestroying:
		if !l.hostLost(r) && l.now.Since(max(r.Since, l.State.Agent(r.Agent).Since)) > destroyPatience {
			return v1.DestroyStalled
		}
	default:
	}
	return ""
}

func (l *attentionList) describeVolumeTrouble(kind v1.AttentionKind, r *state.Reservation) v1.Attention {
	item, host := v1.Attention{Kind: kind, Job: r.ID.Job}, wording.ShortHost(r.Host, l.HostSuffix)
	destroy := wording.Command("volume destroy", volumeIDs(r)...)
	switch kind {
	case v1.VolumesMissing:
		item.Detail = fmt.Sprintf("%s is registered, and no longer has the volumes of instance %d", host, r.ID.Instance)
		item.Next = "check that host's disks and its agent's work directory; if the data is gone for good, " + destroy + " lets the instance start empty"
	case v1.VolumesHostLost:
		item.Detail = fmt.Sprintf("instance %d waits for %s, which is lost and has its volumes", r.ID.Instance, host)
		item.Next = "bring the host back; if the data is gone for good, " + destroy + " lets the instance start empty"
	default:
		item.Detail = fmt.Sprintf("the volumes of instance %d are still on %s, %s after they were to be destroyed", r.ID.Instance, host, wording.Span(l.now.Since(r.Since)))
		item.Next = "check that Mesos offers that host, and that its ACLs let Berth's principal destroy volumes and unreserve resources; the master's log gives any refusal"
	}
	return item
}
