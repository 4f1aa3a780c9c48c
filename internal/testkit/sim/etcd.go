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
	upAt  time.Duration // the end of its latest outage

	// A standby's mirror, with the writes that it has yet to load.
	mirror  *state.State
	watched []store.Change
}

func newEtcd(w *world) *etcd {
	return &etcd{world: w, fence: store.Fence{Key: "leader"}, data: map[string][]byte{}, mirror: state.New()}
}

func (e *etcd) down() bool { return e.now < e.upAt }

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
		e.checker.commit(from, groups)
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

// etcdClient is one leader's way to etcd.
type etcdClient struct {
	*leader
	ctx    context.Context
	giveUp context.CancelFunc
	groups [][]state.Change // of the transaction that is being sent
}

func newEtcdClient(l *leader) *etcdClient {
	c := &etcdClient{leader: l}
	c.ctx, c.giveUp = context.WithCancel(context.Background())
	return c
}

func (c *etcdClient) commit(encoded [][]store.Change, groups [][]state.Change) (store.Position, error) {
	c.groups = groups
	return c.committer.Commit(c.ctx, encoded)
}

// Transact implements store.Transactor.
func (c *etcdClient) Transact(_ context.Context, txn store.Txn) (store.Outcome, error) {
	switch {
	case c.etcd.down(), c.happens(commitTimesOut):
		c.giveUp()
		fallthrough
	case c.happens(commitLost):
		c.deliverLate(txn)
		return store.Outcome{}, errNoAnswer
	}
	outcome := c.etcd.apply(txn, c.leader, c.groups)
	if !c.happens(commitAnswerLost) {
		return outcome, nil
	}
	if c.chance(0.15) {
		c.takeOver()
	}
	return store.Outcome{}, errNoAnswer
}

// deliverLate has a transaction that was given up for lost arrive after all.
func (c *etcdClient) deliverLate(txn store.Txn) {
	groups := c.groups
	c.world.after(max(c.etcd.upAt-c.now, 0)+c.upTo(500*time.Millisecond), func() {
		if !c.etcd.down() {
			c.etcd.apply(txn, c.leader, groups)
		}
	})
}

// confirmFence is the check that comes before a SUBSCRIBE.
func (c *etcdClient) confirmFence() error {
	switch {
	case c.etcd.down():
		return errNoAnswer
	case c.deposed():
		return store.ErrFenced
	}
	return nil
}
