package replica

import (
	"reflect"
	"testing"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

// eagerCore has always decided one more change.
type eagerCore struct{ taken []*scheduler.Batch }

func (c *eagerCore) Take() *scheduler.Batch {
	batch := &scheduler.Batch{Groups: [][]state.Change{{{Record: &state.Control{}}}}}
	c.taken = append(c.taken, batch)
	return batch
}

func TestAGateReleasesOneBatchForEachCommitAndNoneAfterAFailure(t *testing.T) {
	core := &eagerCore{}
	gate := NewGate(core, false)
	for i := range 2 {
		_, began := gate.Begin()
		if _, again := gate.Begin(); !began || again {
			t.Fatalf("began %v, and again while in flight %v", began, again)
		}
		if gate.Finish(nil) != core.taken[i] {
			t.Fatal("another batch was released")
		}
	}
	gate.Begin()
	released := gate.Finish(store.ErrUnknownOutcome)
	if _, began := gate.Begin(); released != nil || began {
		t.Fatal("the gate is open after a failure")
	}
}

func TestTheRestoreMarkerIsClearedLastInTheFirstCommitOnly(t *testing.T) {
	gate := NewGate(&eagerCore{}, true)
	first, _ := gate.Begin()
	gate.Finish(nil)
	second, _ := gate.Begin()
	if want := append(second.Groups(), []store.Change{{Key: store.RestoredKey}}); len(want) != 2 || !reflect.DeepEqual(first.Groups(), want) {
		t.Fatalf("got %q, then %q", first.Groups(), second.Groups())
	}
}
