package store_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	smallQuota = 4 << 20
	fillBytes  = 100_000
)

// fill commits under the keys that name gives until etcd refuses.
func fill(t *testing.T, client *etcd.Client, name func(int) string) {
	t.Helper()
	c, i := takeOver(t, client), 0
	etcdtest.Eventually(t, "etcd is full", func() bool {
		i++
		_, err := c.Commit(t.Context(), [][]store.Change{{{Key: name(i), Value: make([]byte, fillBytes)}}})
		return errors.Is(err, store.ErrNoSpace)
	})
}

func awaitFull(t *testing.T, janitor *store.Janitor) (space store.Space) {
	t.Helper()
	etcdtest.Eventually(t, "the alarm is raised", func() bool {
		space = must(janitor.Measure(t.Context()))(t)
		return space.Full && space.NearQuota()
	})
	return space
}

// recoversFromOldRevisions also runs against an installed etcd.
func recoversFromOldRevisions(t *testing.T, client *etcd.Client) {
	fill(t, client, func(int) string { return "same" })
	handsOff := store.NewJanitor(store.New(client), store.SpaceConfig{Quota: smallQuota, NoCompaction: true})
	if err := handsOff.Tidy(t.Context(), awaitFull(t, handsOff)); err != nil {
		t.Fatal(err)
	}
	janitor := store.NewJanitor(store.New(client), store.SpaceConfig{Quota: smallQuota})
	if err := janitor.Tidy(t.Context(), awaitFull(t, janitor)); err != nil {
		t.Fatal(err)
	}
	if space := must(janitor.Measure(t.Context()))(t); space.NearQuota() || space.Quota != smallQuota {
		t.Fatalf("after tidying: %+v", space)
	}
	commit(t, takeOver(t, client), set("a", "1"))
}

func TestAnEtcdFullOfOldRevisionsRecoversUnlessCompactionIsOff(t *testing.T) {
	t.Parallel()
	recoversFromOldRevisions(t, etcdtest.Start(t, 1, etcdtest.WithQuota(smallQuota)).Client())
}

func TestAnEtcdFullOfLiveDataKeepsItsAlarmAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1, etcdtest.WithQuota(smallQuota)).Client()
	fill(t, client, func(i int) string { return fmt.Sprint(i) })
	janitor := store.NewJanitor(store.New(client), store.SpaceConfig{})
	if err := janitor.Tidy(t.Context(), awaitFull(t, janitor)); err == nil || !strings.Contains(err.Error(), "--quota-backend-bytes") {
		t.Fatalf("got %v", err)
	}
	awaitFull(t, janitor)
}

func TestHistoryIsCompactedOnlyUnderPressure(t *testing.T) {
	t.Parallel()
	client := etcdtest.Start(t, 1).Client()
	c, janitor := takeOver(t, client), store.NewJanitor(store.New(client), store.SpaceConfig{})
	var r replica
	stop := r.follow(t, client)
	r.reach(t, commit(t, c, set("a", "1")))
	// A mirror that was away loads again exactly when the history was compacted.
	for _, step := range []struct {
		usedPercent int64
		loads       int
	}{{40, 1}, {60, 1}, {90, 2}} {
		stop()
		var at store.Position
		for range 3 {
			at = commit(t, c, set("a", "2"))
			if err := janitor.Tidy(t.Context(), store.Space{Used: step.usedPercent, Quota: 100}); err != nil {
				t.Fatal(err)
			}
		}
		stop = r.follow(t, client)
		r.reach(t, at)
		if stop(); r.loads != step.loads {
			t.Fatalf("at %d%% the mirror had loaded %d times", step.usedPercent, r.loads)
		}
	}
}
