package store_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// loader is a Sink that only records the keys of one load.
type loader struct {
	keys []string
	done context.CancelFunc
}

func (l *loader) Reset()                 {}
func (l *loader) Trouble(error)          {}
func (l *loader) Publish(store.Position) { l.done() }
func (l *loader) Apply(changes []store.Change) {
	for _, change := range changes {
		l.keys = append(l.keys, change.Key)
	}
}

func loadKeys(t testing.TB, client *etcd.Client) []string {
	ctx, cancel := context.WithCancel(t.Context())
	l := &loader{done: cancel}
	if err := store.New(client).Mirror(ctx, store.Position{}, l); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	return l.keys
}

func TestALoadGivesEveryKeyOnceInOrder(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	must(takeOver(t, client).Commit(t.Context(), manyKeys(4500, 1)))(t)
	if keys := loadKeys(t, client); !slices.IsSorted(keys) || len(keys) != 4500 || len(slices.Compact(keys)) != 4500 {
		t.Fatalf("loaded %d keys, sorted: %v", len(keys), slices.IsSorted(keys))
	}
}

func TestAMirrorFollowsAndResumesWithoutLoadingAgain(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	c := takeOver(t, client)
	var r replica
	stop := r.follow(t, client)
	r.reach(t, store.Position{})
	r.reach(t, commit(t, c, set("a", "1"), set("b", "1")))
	stop()
	at := commit(t, c, store.Change{Key: "a"}, set("c", ""))
	stop = r.follow(t, client)
	wantData(t, r.reach(t, at), map[string]string{"b": "1", "c": ""})
	stop()
	compact(t, client)
	stop = r.follow(t, client)
	r.await(t, "the mirror watches", func() bool { return r.trouble == nil })
	r.reach(t, commit(t, c, set("d", "1")))
	if stop(); r.loads != 1 {
		t.Fatalf("the mirror loaded %d times", r.loads)
	}
}

func TestNothingDeletedComesBackAfterACompaction(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	c := takeOver(t, client)
	var r replica
	stop := r.follow(t, client)
	r.reach(t, commit(t, c, set("a", "1"), set("b", "1")))
	stop()
	at := commit(t, c, store.Change{Key: "a"})
	compact(t, client)
	r.follow(t, client)
	wantData(t, r.reach(t, at), map[string]string{"b": "1"})
}

func TestAChangeOutsideACommitMakesTheMirrorLoadAgain(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	var r replica
	r.follow(t, client)
	r.reach(t, commit(t, takeOver(t, client), set("a", "1")))
	write(t, client, etcd.Put(client.Key("store/data/a"), []byte("edited")))
	r.await(t, "the edit is mirrored", func() bool { return r.published["a"] == "edited" })
}

func TestAMirrorMarksAnEtcdThatWentBackInTime(t *testing.T) {
	for name, commitsSince := range map[string]int{"behind": 0, "level": 2, "ahead": 9} {
		t.Run("the other history is "+name, func(t *testing.T) {
			t.Parallel()
			cluster := etcdtest.Start(t, 1)
			client := cluster.Client()
			c := takeOver(t, client)
			commit(t, c, set("kept", "1"))
			snapshot := cluster.Snapshot()
			var r replica
			stop := r.follow(t, client)
			commit(t, c, set("lost", "1"))
			r.reach(t, commit(t, c, set("lost", "2")))
			stop()

			cluster.RollBack(snapshot)
			awaitEtcd(t, client)
			unaware := takeOver(t, client)
			for range commitsSince {
				commit(t, unaware, set("kept", "1"))
			}
			r.follow(t, client)
			r.await(t, "the marker is mirrored", func() bool { return r.published[store.RestoredKey] != "" && !hasKey(r.published, "lost") })
			if _, err := unaware.Commit(t.Context(), nil); !errors.Is(err, store.ErrFenced) {
				t.Fatalf("a writer that has not seen the marker got %v", err)
			}
		})
	}
}

func TestANewerFormatIsRefusedAtTheStartAndWhenItAppears(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	var running replica
	running.follow(t, client)
	running.reach(t, commit(t, takeOver(t, client), set("a", "1")))
	write(t, client, etcd.Put(client.Key("store/format"), []byte("99")))
	running.await(t, "the mirror has stopped", func() bool { return errors.Is(running.trouble, store.ErrNewerFormat) })
	if err := store.New(client).Mirror(t.Context(), store.Position{}, &replica{}); !errors.Is(err, store.ErrNewerFormat) {
		t.Fatalf("got %v", err)
	}
}

func TestCommitsAndMirrorsOutliveAnyOneMember(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 3)
	var links []*etcdtest.Link
	var urls []string
	for _, endpoint := range cluster.Endpoints() {
		links = append(links, etcdtest.NewLink(t, endpoint))
		urls = append(urls, links[len(links)-1].URL())
	}
	c := takeOver(t, etcdtest.Open(t, etcd.Config{Endpoints: urls}))
	var r replica
	r.follow(t, etcdtest.Open(t, etcd.Config{Endpoints: urls}))
	r.reach(t, commit(t, c, set("a", "1")))
	for _, link := range links {
		link.Freeze()
		r.reach(t, commit(t, c, set("a", "frozen")))
		link.Mend()
	}
	cluster.Stop(cluster.Leader())
	if at := commit(t, c, set("a", "killed")); r.reach(t, at)["a"] != "killed" || at.Number != 5 {
		t.Fatalf("five commits reached number %d", at.Number)
	}
}

func BenchmarkLoadAMillionKeys(b *testing.B) {
	client := etcdtest.Start(b, 1).Client()
	must(takeOver(b, client).Commit(b.Context(), manyKeys(1_000_000, 200)))(b)
	for b.Loop() {
		loadKeys(b, client)
	}
}
