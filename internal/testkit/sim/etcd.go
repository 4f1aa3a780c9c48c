package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
)

var errNoAnswer = errors.New("etcd did not answer")

// etcd holds keys and bytes behind a fence and a sequence.
type etcd struct {
	*world
	fence store.Fence // its revision is the leader's term
	at    store.Position
	data  map[string][]byte

	// A standby's mirror, with the writes that it has yet to load.
	mirror  *state.State
	watched []store.Change
}

func newEtcd(w *world) *etcd {
	return &etcd{world: w, fence: store.Fence{Key: "leader"}, data: map[string][]byte{}, mirror: state.New()}
}

// apply carries a transaction out. groups are the records that it was encoded from.
func (e *etcd) apply(txn store.Txn, from *leader, groups [][]state.Change) store.Outcome {
	if txn.Fence != e.fence || txn.Prev != e.at.Sequence {
		e.log("etcd", "refuses a transaction of", from)
		return store.Outcome{Stored: e.at}
	}
	if txn.Next != txn.Prev {
		e.at = store.Position{Sequence: txn.Next, Revision: e.at.Revision + 1}
		for _, change := range txn.Changes {
			if e.data[change.Key] = change.Value; change.Value == nil {
				delete(e.data, change.Key)
			}
		}
		e.watched = append(e.watched, txn.Changes...)
		e.ledger.commit(from, groups)
	}
	return store.Outcome{Applied: true, Stored: e.at}
}

// decode returns the state as a standby has it: from following the writes or, at times, from loading every key.
func (e *etcd) decode() *state.State {
	if e.mirror == nil || e.chance(0.2) {
		e.mirror, e.watched = state.New(), nil
		for _, key := range slices.Sorted(maps.Keys(e.data)) {
			e.watched = append(e.watched, store.Change{Key: key, Value: e.data[key]})
		}
	}
	for _, change := range e.watched {
		if change.Key == store.RestoredKey {
			continue
		}
		if err := e.mirror.Load(state.Entry(change)); err != nil {
			e.fail("P1", "%v", err)
		}
	}
	e.watched = e.watched[:0]
	return e.mirror.Snapshot()
}

// link is one leader's way to etcd.
type link struct {
	*leader
	groups [][]state.Change // of the transaction that is being sent
	giveUp context.CancelFunc
}

// Transact implements store.Transactor.
func (k *link) Transact(_ context.Context, txn store.Txn) (store.Outcome, error) {
	switch {
	case k.happens(commitLost):
		k.strayCopy(txn)
		return store.Outcome{}, errNoAnswer
	case k.happens(commitTimesOut):
		k.strayCopy(txn)
		k.giveUp()
		return store.Outcome{}, errNoAnswer
	}
	outcome := k.etcd.apply(txn, k.leader, k.groups)
	if !k.happens(commitAnswerLost) {
		return outcome, nil
	}
	if k.chance(0.15) {
		k.takeOver()
	}
	return store.Outcome{}, errNoAnswer
}

// strayCopy has a transaction that was given up for lost arrive after all.
func (k *link) strayCopy(txn store.Txn) {
	groups := k.groups
	k.world.after(k.upTo(500*time.Millisecond), func() { k.etcd.apply(txn, k.leader, groups) })
}
