package sim

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/store"
)

// unfenced shows etcd whichever fence it wants to see.
type unfenced struct{ *link }

func (u unfenced) Transact(ctx context.Context, txn store.Txn) (store.Outcome, error) {
	txn.Fence = u.etcd.fence
	return u.link.Transact(ctx, txn)
}

// sendEarly lets the calls of one type leave as their commit begins.
func sendEarly[C protocol.Call](l *leader, batch *scheduler.Batch) {
	batch.Calls = slices.DeleteFunc(batch.Calls, func(call protocol.Call) bool {
		_, early := call.(C)
		if early {
			l.send(batch.Stream, call)
		}
		return early
	})
}

func replyEarly(l *leader, batch *scheduler.Batch) {
	for _, reply := range batch.Replies {
		l.operator.answered(reply)
	}
	batch.Replies = nil
}

func withoutBudget(spec job.Spec) *job.Spec {
	if spec.Kind == job.Service {
		spec.Budget = &job.Budget{MaxUnavailable: &job.Share{Value: 100, Percent: true}, MaxSurge: spec.Budget.MaxSurge}
	}
	return &spec
}

func TestEachPlantedFaultIsCaught(t *testing.T) {
	for _, planted := range []struct {
		name          string
		tamper        tamper
		check, detail string
	}{
		{"no fence", tamper{transactor: func(k *link) store.Transactor { return unfenced{k} }}, "P4", "after it was deposed"},
		{"acknowledge before commit", tamper{batch: sendEarly[protocol.Acknowledge]}, "P4", "acknowledged before it is stored"},
		{"launch before commit", tamper{batch: sendEarly[protocol.Launch]}, "P4", "launched before that is stored"},
		{"reply before commit", tamper{batch: replyEarly}, "P1", "answered, and not stored"},
		{"no budget", tamper{spec: withoutBudget}, "P6", "instances serving"},
	} {
		t.Run(planted.name, func(t *testing.T) {
			for seed := range uint64(2000) {
				if _, v := Run(seed, Options{tamper: planted.tamper}); v != nil {
					if v.Check != planted.check || !strings.Contains(v.Detail, planted.detail) {
						t.Fatalf("seed %d fails for another cause: %s", seed, v)
					}
					t.Logf("seed %d: %s", seed, v)
					return
				}
			}
			t.Fatal("no seed notices")
		})
	}
}
