package store_test

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/google/uuid"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// write changes etcd behind the store's back, and returns the revision.
func write(t testing.TB, client *etcd.Client, ops ...*pb.RequestOp) int64 {
	t.Helper()
	// A repeat of an unguarded write would move the revision, so only one member is asked, once.
	return must(etcd.CallMember(t.Context(), client.Members()[0], func(ctx context.Context, conn *grpc.ClientConn) (*pb.TxnResponse, error) {
		return pb.NewKVClient(conn).Txn(ctx, &pb.TxnRequest{Success: ops}, grpc.WaitForReady(true))
	}))(t).Header.Revision
}

func awaitEtcd(t testing.TB, client *etcd.Client) {
	t.Helper()
	etcdtest.Eventually(t, "etcd serves", func() bool {
		_, err := store.New(client).Latest(t.Context())
		return err == nil
	})
}

func compact(t testing.TB, client *etcd.Client) {
	t.Helper()
	revision := write(t, client, etcd.Put("other", nil))
	must(etcd.CallMember(t.Context(), client.Members()[0], func(ctx context.Context, conn *grpc.ClientConn) (*pb.CompactionResponse, error) {
		return pb.NewKVClient(conn).Compact(ctx, &pb.CompactionRequest{Revision: revision})
	}))(t)
}

// takeOver fences any earlier writer and returns a new one.
func takeOver(t testing.TB, client *etcd.Client) *store.Committer {
	return takeOverThrough(t, client, store.New(client))
}

func takeOverThrough(t testing.TB, client *etcd.Client, through store.Transactor) *store.Committer {
	t.Helper()
	key := client.Key("leader")
	fence := store.Fence{Key: key, Revision: write(t, client, etcd.Put(key, nil))}
	return store.NewCommitter(through, fence, must(store.New(client).Latest(t.Context()))(t), uuid.NewString)
}

func commit(t testing.TB, c *store.Committer, group ...store.Change) store.Position {
	t.Helper()
	return must(c.Commit(t.Context(), [][]store.Change{group}))(t)
}

func set(key, value string) store.Change { return store.Change{Key: key, Value: []byte(value)} }

// manyKeys returns n groups of one change each.
func manyKeys(n, valueBytes int) (groups [][]store.Change) {
	for i := range n {
		groups = append(groups, []store.Change{{Key: fmt.Sprintf("task/%07d", i), Value: make([]byte, valueBytes)}})
	}
	return groups
}

func apply(data map[string]string, changes []store.Change) {
	for _, change := range changes {
		if change.Value == nil {
			delete(data, change.Key)
		} else {
			data[change.Key] = string(change.Value)
		}
	}
}

// replica is a Sink that keeps a map.
type replica struct {
	mu        sync.Mutex
	working   map[string]string
	published map[string]string
	at        store.Position
	loads     int
	trouble   error
}

func (r *replica) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *replica) Reset()                 { r.locked(func() { r.working = map[string]string{}; r.loads++ }) }
func (r *replica) Apply(c []store.Change) { r.locked(func() { apply(r.working, c) }) }
func (r *replica) Trouble(err error)      { r.locked(func() { r.trouble = err }) }
func (r *replica) Publish(at store.Position) {
	r.locked(func() { r.published, r.at = maps.Clone(r.working), at })
}

// follow mirrors the store from the replica's position until stop is called or the test ends.
func (r *replica) follow(t testing.TB, client *etcd.Client) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	from := r.at
	var running sync.WaitGroup
	running.Go(func() { r.Trouble(store.New(client).Mirror(ctx, from, r)) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func (r *replica) await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	etcdtest.Eventually(t, what, func() (ok bool) {
		r.locked(func() { ok = holds() })
		return ok
	})
}

func (r *replica) reach(t testing.TB, at store.Position) (data map[string]string) {
	t.Helper()
	r.await(t, "the mirror has caught up", func() bool {
		data = r.published
		return data != nil && r.at.Sequence == at.Sequence
	})
	return data
}

// stored loads the whole store.
func stored(t testing.TB, client *etcd.Client) map[string]string {
	t.Helper()
	var r replica
	defer r.follow(t, client)()
	return r.reach(t, must(store.New(client).Latest(t.Context()))(t))
}

func wantData(t testing.TB, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("got %.300q, want %.300q", got, want)
	}
}
