package mesos

import (
	"slices"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

// FingerprintLabel is the label that holds a task's state.Fingerprint. It follows the job's own labels.
const FingerprintLabel = "berth.fingerprint"

// runLabels are the labels of the tasks of one stage in one run.
type runLabels struct {
	due  state.Time
	list *pb.Labels
}

func (b *blueprint) taskLabels(key string, due state.Time) *pb.Labels {
	if b.lastLabels.list == nil || b.lastLabels.due != due {
		label := &pb.Label{Key: new(FingerprintLabel), Value: new(state.Fingerprint(key, b.whole, due))}
		b.lastLabels = runLabels{due, &pb.Labels{Labels: append(slices.Clip(b.labels.GetLabels()), label)}}
	}
	return b.lastLabels.list
}

// fingerprintOf is empty for a task that a release before store format 2 launched.
func fingerprintOf(labels *pb.Labels) string { return labelValue(labels, FingerprintLabel) }

// labelValue returns the last value that a key has, or "".
func labelValue(labels *pb.Labels, key string) string {
	for _, label := range slices.Backward(labels.GetLabels()) {
		if label.GetKey() == key {
			return label.GetValue()
		}
	}
	return ""
}
